"""The page is the web interface, which shows a whole fleet and its history.

It never reads the engine. It builds a SQLite database from the records of `argand.summaries`, and answers from that.
"""
