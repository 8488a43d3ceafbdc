"""This is the page's database. Each module writes and reads its own tables, and `database.py` joins them up."""
