"""The map that the service learns: landmarks, scaling, projection and the neuron's rules."""
