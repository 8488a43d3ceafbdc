"""Tables, lines of messages and Parquet, as people save them: bytes in, readings out."""
