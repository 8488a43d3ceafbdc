"""The page shows a whole fleet and its history. It knows only what summaries have told it, and keeps that in SQLite."""
