"""This package serves two options of `argand map`: `--failures` scores its alarms, and `--report` writes the page."""
