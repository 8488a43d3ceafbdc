"""This package holds everything that is kept for each machine: its table, its monitors and its incidents."""
