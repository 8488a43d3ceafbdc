"""These are the answers of the `/api` routes, as plain data. A report holds the same ones."""
