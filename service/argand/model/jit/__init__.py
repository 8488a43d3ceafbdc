"""How kernels are declared and cached, and the vector and matrix helpers that they share."""
