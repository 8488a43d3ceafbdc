"""This package reruns the experiments of G. M. Georgiou and K. Voigt.

Their paper is "Self-Organizing Maps with a Single Neuron" (IJCNN 2013). The package needs the `paper` extra.
"""
