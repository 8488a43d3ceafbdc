"""This module holds the learning rule of Georgiou and Voigt (IJCNN 2013), which all their neurons share.

Each neuron's output is a weighted sum of terms made from its input, y = Σ w_i · t_i. So one rule serves them all:
with d = snap(y) and ε = d − y, gradient descent on E = ½ Σ |ε|² is Δw_i = α · ε · conj(t_i).
"""

import cmath
import math
from abc import ABC, abstractmethod

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from argand.model.grid import Axis, Grid, snap_between
from argand.model.schedules import Schedule, as_schedule

Complexes = NDArray[np.complex128]

# A step moves y by α · ε · ‖t‖², so it overshoots once α‖t‖² > 2. The paper's own runs do that and often survive.
# So a step counts as divergence only if it lands this many grid widths from its target, or cells on an infinite grid.
RUNAWAY = 100


class DivergenceError(OverflowError):
    """The learning rate is too high for the size of the input. The weights are as they were before the call."""


class GridNeuron(ABC):
    """A neuron that learns by moving its output towards the nearest grid point.

    `learning_rate` is a number, or a schedule over the number of finished passes.
    With `batch`, a pass sums the updates of all rows and applies them together.
    """

    def __init__(
        self, weights: ArrayLike, grid: Grid | None = None, learning_rate: float | Schedule = 0.001, batch: bool = False
    ) -> None:
        self.weights: Complexes = np.array(weights, dtype=np.complex128)
        self._check_shape(self.weights.shape)
        if not self.weights.size or not np.isfinite(self.weights).all():
            raise ValueError("the weights must be finite, and there must be at least one")
        self.grid = grid or Grid()
        self.learning_rate = learning_rate
        self.batch = batch
        self.passes = 0
        self._rate()

    @abstractmethod
    def _check_shape(self, shape: tuple[int, ...]) -> None:
        """Raise ValueError unless the weights may have this shape."""

    @abstractmethod
    def _terms(self, x: Complexes) -> Complexes:
        """For each row of `x`, return what each weight is multiplied by."""

    def output(self, x: ArrayLike) -> complex:
        """Return y, before snapping."""
        return complex(self.outputs(np.asarray(x)[None])[0])

    def outputs(self, rows: ArrayLike) -> Complexes:
        """Return y for each row, before snapping."""
        return _weighted_sums(self._table(rows), self.weights.ravel())

    def transform_one(self, x: ArrayLike) -> complex:
        """Return the grid point that `x` maps to."""
        return self.grid.snap(self.output(x))

    def error(self, rows: ArrayLike) -> float:
        """Return E = ½ Σ |d − y|² over the rows."""
        y = self.outputs(rows)
        return float((abs(self.grid.snap_many(y) - y) ** 2).sum() / 2)

    def learn_one(self, x: ArrayLike) -> None:
        """Take the paper's three steps: compute y, take d = snap(y), and update the weights."""
        self._descend_together(self._table(np.asarray(x)[None]))

    def learn_pass(self, rows: ArrayLike) -> None:
        """Learn from every row once, and advance the learning rate's schedule."""
        (self._descend_together if self.batch else self._descend_in_turn)(self._table(rows))
        self.passes += 1

    def scale(self, factor: complex) -> None:
        """Multiply every output by `factor`, by multiplying the weights. The grid stays where it is."""
        if not cmath.isfinite(factor):
            raise ValueError(f"the factor must be finite, not {factor}")
        self.weights = self.weights * factor

    def turn(self, radians: float) -> None:
        """Turn every output anticlockwise about the origin."""
        self.scale(cmath.exp(1j * radians))

    def _descend_together(self, terms: Complexes) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            y = _weighted_sums(terms, self.weights.ravel())
            desired = self.grid.snap_many(y)
            weights = self.weights.ravel() + self._rate() * (desired - y) @ terms.conj()
            before, after = abs(desired - y), abs(desired - _weighted_sums(terms, weights))
            self._adopt(weights, bool((after <= self._reach()).all() or after @ after <= before @ before < math.inf))

    def _descend_in_turn(self, terms: Complexes) -> None:
        weights = self.weights.flatten()
        self._adopt(weights, _online_pass(weights, terms, self._rate(), *self.grid.axes, self._reach()))

    def _adopt(self, weights: Complexes, is_stable: bool) -> None:
        if not is_stable or not np.isfinite(weights).all():
            raise DivergenceError(f"the weights diverged: scale the input or lower learning_rate={self._rate()}")
        self.weights = weights.reshape(self.weights.shape)

    def _reach(self) -> float:
        """Return how far from its target a step may land before it counts as divergence."""
        return float(RUNAWAY * (self.grid.width if 0 < self.grid.width < math.inf else self.grid.spacing))

    def _rate(self) -> float:
        rate = float(as_schedule(self.learning_rate)(self.passes))
        if not 0 <= rate < math.inf:
            raise ValueError(f"the learning rate must be finite and not negative, not {rate}")
        return rate

    def _table(self, rows: ArrayLike) -> Complexes:
        """Check the rows, and return the terms of each."""
        x = np.array(rows, dtype=np.complex128, order="C")
        if x.shape[1:] != self.weights.shape[:1]:
            raise ValueError(f"expected {len(self.weights)} values in each input, not an array of shape {x.shape[1:]}")
        if not np.isfinite(x).all():
            raise ValueError("every value must be finite")
        with np.errstate(over="ignore", invalid="ignore"):  # learning reports this as divergence
            return self._terms(x).reshape(len(x), self.weights.size)


def _weighted_sums(terms: Complexes, weights: Complexes) -> Complexes:
    """Return Σ w_i · t_i for each row. BLAS would start threads that cost more than these small sums."""
    sums: Complexes = np.einsum("ni,i->n", terms, weights)
    return sums


@njit(error_model="numpy")  # type: ignore[untyped-decorator]
def _online_pass(weights: Complexes, terms: Complexes, rate: float, re: Axis, im: Axis, reach: float) -> bool:
    """Update `weights` after each row. Return False at the first step that runs away."""
    for row in range(len(terms)):
        t, y, gain = terms[row], 0j, 0.0
        for i in range(len(t)):
            y += weights[i] * t[i]
            gain += rate * (t[i].real ** 2 + t[i].imag ** 2)
        error = complex(snap_between(y.real, *re), snap_between(y.imag, *im)) - y
        if not (gain <= 2 or abs(error) * (gain - 1) <= reach):
            return False
        for i in range(len(t)):
            weights[i] += rate * error * t[i].conjugate()
    return True
