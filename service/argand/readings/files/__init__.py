"""This package reads files: tables, workbooks, JSON, Influx line protocol and Parquet. `opening.py` is the way in."""
