"""What `argand peek` works out from a sample, without loading the model."""
