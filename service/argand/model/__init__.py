"""The mathematics: the grid, the quadratic neuron and the rules that train it. Nothing here does I/O."""
