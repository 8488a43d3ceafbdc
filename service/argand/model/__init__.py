"""This package holds the mathematics: the published methods as modules, and what the service runs as packages."""
