"""Readings in; results and checkpoints out. Deterministic, with no I/O and no clock."""
