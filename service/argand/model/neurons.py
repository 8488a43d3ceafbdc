"""This module holds the neurons of Georgiou and Voigt (IJCNN 2013) as published, with no scaling or bias term."""

import cmath

import numpy as np
from numpy.typing import ArrayLike

from argand.model.grid import Grid
from argand.model.grid_descent import Complexes, GridNeuron
from argand.model.schedules import Schedule


class QuadraticNeuron(GridNeuron):
    """A neuron with the output y = x*Ax = Σ conj(x_j) · a_jk · x_k. It learns by Δa_jk = α · ε · x_j · conj(x_k).

    >>> neuron = QuadraticNeuron([[0.123 + 0.2j]], grid=Grid(spacing=0.1, limit=1.0), learning_rate=0.5)
    >>> neuron.transform_one([1.0])
    (0.1+0.2j)
    """

    def move(self, offset: complex) -> None:
        """Replace A by A + zI, which adds z · ‖x‖² to each output: exactly z for inputs of unit length."""
        if not cmath.isfinite(offset):
            raise ValueError(f"the offset must be finite, not {offset}")
        self.weights = self.weights + offset * np.eye(len(self.weights), dtype=np.complex128)

    def _terms(self, x: Complexes) -> Complexes:
        return _products(x)

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 2 or shape[0] != shape[1]:
            raise ValueError(f"the weights must be a square matrix, not of shape {shape}")


class LinearNeuron(GridNeuron):
    """A neuron with the output y = Σ w_j · x_j. It learns by Δw_j = α · ε · conj(x_j).

    >>> LinearNeuron([0.12, 0.2j], grid=Grid(spacing=0.1, limit=1.0)).transform_one([1.0, 2.0])
    (0.1+0.4j)
    """

    def _terms(self, x: Complexes) -> Complexes:
        return x

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 1:
            raise ValueError(f"the weights must be a vector, not of shape {shape}")


class TwoRealNeurons(GridNeuron):
    """One real neuron for each coordinate: (u·x, v·x) for two vectors, or (xᵀUx, xᵀVx) for two matrices.

    Each descends on its own coordinate's error. Real terms never mix the two parts of a complex weight,
    so the pair is kept as `weights` = u + iv.

    >>> TwoRealNeurons([0.12, 0.0], [0.0, 0.2], grid=Grid(spacing=0.1, limit=1.0)).transform_one([1.0, 2.0])
    (0.1+0.4j)
    """

    def __init__(
        self,
        first: ArrayLike,
        second: ArrayLike,
        grid: Grid | None = None,
        learning_rate: float | Schedule = 0.001,
        batch: bool = False,
    ) -> None:
        u, v = np.asarray(first), np.asarray(second)
        if u.shape != v.shape or np.iscomplexobj(u) or np.iscomplexobj(v):
            raise ValueError("the two neurons' weights must be real and of one shape")
        super().__init__(u + 1j * v, grid, learning_rate, batch)

    def _terms(self, x: Complexes) -> Complexes:
        if x.imag.any():
            raise ValueError("real neurons take real values: give each complex value's two parts separately")
        return x if self.weights.ndim == 1 else _products(x)

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if len(shape) not in (1, 2) or shape[0] != shape[-1]:
            raise ValueError(f"the weights must be vectors or square matrices, not of shape {shape}")


def _products(x: Complexes) -> Complexes:
    """Return conj(x_j) · x_k for each row."""
    return x.conj()[:, :, None] * x[:, None, :]
