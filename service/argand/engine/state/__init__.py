"""This package defines what is stored: the snapshot, its encoding, and the migrations from each released format."""
