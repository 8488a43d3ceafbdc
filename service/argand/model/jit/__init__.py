"""This package declares, compiles and caches the Numba kernels, and holds the numerical helpers that they share."""
