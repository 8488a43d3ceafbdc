"""This module has the 'snap' rule, which is the update of Georgiou and Voigt on scaled input of unit length."""

import math

import numpy as np
from numpy.typing import NDArray

from argand.model.jit.kernels import kernel
from argand.model.jit.linalg import clamp
from argand.model.jit.records import Floats

# A step moves y by α · ε · ‖x‖⁴, so with ‖x‖ = 1 any rate below 2 is stable. This is the paper's largest rate.
LEARNING_RATE = 0.01

Complexes = NDArray[np.complex128]


@kernel
def unit_input(scaled: Floats, bound: float, is_complex: bool, x: Complexes) -> None:
    """Form x = (1, reading) / ‖(1, reading)‖. Without the constant, opposite readings would share an output."""
    x[0], square = 1.0, 1.0
    for j in range(1, len(x)):
        if is_complex:
            x[j] = complex(clamp(scaled[2 * j - 2], bound), clamp(scaled[2 * j - 1], bound))
        else:
            x[j] = clamp(scaled[j - 1], bound)
        square += x[j].real ** 2 + x[j].imag ** 2
    for j in range(len(x)):
        x[j] *= 1.0 / math.sqrt(square)


@kernel
def quadratic_form(weights: Complexes, x: Complexes) -> complex:
    """Return y = Σ conj(x_j) · a_jk · x_k."""
    y = 0j
    for j in range(len(x)):
        row = 0j
        for k in range(len(x)):
            row += weights[j, k] * x[k]
        y += x[j].conjugate() * row
    return y


@kernel
def descend(weights: Complexes, x: Complexes, error: complex) -> None:
    """Add α · ε · x_j · conj(x_k) to each a_jk."""
    for j in range(len(x)):
        step = LEARNING_RATE * error * x[j]
        for k in range(len(x)):
            weights[j, k] += step * x[k].conjugate()


@kernel
def linear_form(weights: Complexes, x: Complexes) -> complex:
    """Return y = Σ w_j · x_j."""
    y = 0j
    for j in range(len(x)):
        y += weights[j] * x[j]
    return y


@kernel
def descend_linear(weights: Complexes, x: Complexes, error: complex) -> None:
    """Add α · ε · conj(x_j) to each w_j."""
    for j in range(len(x)):
        weights[j] += LEARNING_RATE * error * x[j].conjugate()
