"""This package profiles a sample of input for `argand peek` and `argand map`, without loading the model."""
