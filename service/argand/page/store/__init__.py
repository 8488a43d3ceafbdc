"""This is the page's database. Each module writes and reads its own tables, and `schema.sql` explains them."""
