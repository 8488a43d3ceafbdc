"""This package holds the map that the service learns: its landmarks, its scaling and the neuron's rules."""
