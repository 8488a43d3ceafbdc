"""Commands, and the wiring between the other packages."""
