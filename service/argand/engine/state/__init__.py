"""What is stored: the snapshot, its encoding, and the migrations from each released format."""
