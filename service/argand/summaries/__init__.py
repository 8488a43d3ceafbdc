"""Summaries are compact records of what an engine has read, and are all that the page knows of it.

This package makes them, without any I/O.
"""
