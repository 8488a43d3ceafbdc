"""These modules compute the answers of the `/api` routes, as plain data. A report embeds the same answers."""
