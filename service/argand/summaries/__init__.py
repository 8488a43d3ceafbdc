"""Summaries are all that the page knows of an engine. They are small, and this package makes them without any I/O."""
