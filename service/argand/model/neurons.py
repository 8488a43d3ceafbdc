"""The quadratic neuron of Georgiou and Voigt (IJCNN 2013) as published: no scaling and no bias term."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from argand.model.grid import Grid


class QuadraticNeuron:
    """A neuron with output y = x*Ax, which learns by moving y towards the nearest grid point.

    >>> neuron = QuadraticNeuron([[0.123 + 0.2j]], grid=Grid(spacing=0.1, limit=1.0), learning_rate=0.5)
    >>> neuron.transform_one([1.0])
    (0.1+0.2j)
    """

    def __init__(self, weights: ArrayLike, grid: Grid | None = None, learning_rate: float = 0.001) -> None:
        self.weights: NDArray[np.complex128] = np.array(weights, dtype=np.complex128)
        if self.weights.ndim != 2 or self.weights.shape[0] != self.weights.shape[1]:
            raise ValueError(f"the weights must be a square matrix, not of shape {self.weights.shape}")
        if not np.isfinite(self.weights).all():
            raise ValueError("the weights must be finite")
        if not 0 <= learning_rate < np.inf:
            raise ValueError(f"the learning rate must be finite and not negative, not {learning_rate}")
        self.grid = grid or Grid()
        self.learning_rate = learning_rate

    def output(self, x: ArrayLike) -> complex:
        """Return y = Σ conj(x_j) · a_jk · x_k, before snapping."""
        vector = self._vector(x)
        return complex(vector.conj() @ self.weights @ vector)

    def transform_one(self, x: ArrayLike) -> complex:
        """Return the grid point that `x` maps to."""
        return self.grid.snap(self.output(x))

    def learn_one(self, x: ArrayLike) -> None:
        """Compute y, take d = snap(y), and add α · (d − y) · x_j · conj(x_k) to each a_jk."""
        vector = self._vector(x)
        with np.errstate(over="ignore", invalid="ignore"):
            y = self.output(vector)
            weights = self.weights + self.learning_rate * (self.grid.snap(y) - y) * np.outer(vector, vector.conj())
        if not np.isfinite(weights).all():
            raise OverflowError(f"the weights diverged: scale the input or lower learning_rate={self.learning_rate}")
        self.weights = weights

    def _vector(self, x: ArrayLike) -> NDArray[np.complex128]:
        vector = np.asarray(x, dtype=np.complex128)
        if vector.shape != self.weights.shape[:1]:
            raise ValueError(f"expected {len(self.weights)} values, not an array of shape {vector.shape}")
        if not np.isfinite(vector).all():
            raise ValueError("every value must be finite")
        return vector
