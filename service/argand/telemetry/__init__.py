"""Counters, samples and views of what has been committed, for the HTTP endpoints."""
