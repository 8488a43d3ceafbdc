"""This module holds Kohonen's self-organising map, after Rao (1995, chapter 11). It does not scale its input."""

import math
from typing import Literal

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

from argand.model.jit.kernels import batch_loop, kernel
from argand.model.jit.records import Floats
from argand.model.map.competition import (
    BOX,
    GAUSSIAN,
    MEXICAN_HAT,
    fill_neighbourhood,
    most_aligned,
    move_neurons,
    nearest,
    normalise,
)
from argand.model.map.scaling import LARGEST_VALUE
from argand.model.schedules import ExponentialDecay, Schedule, as_schedule

WEIGHTINGS = {"box": BOX, "gaussian": GAUSSIAN, "mexican_hat": MEXICAN_HAT}
TIME_CONSTANT = 1000.0  # readings, for the default schedules
_TABLE = numba.float64[:, ::1]


@kernel
def _winner(weights: Floats, x: Floats, by_dot: bool, scores: Floats) -> int:
    return most_aligned(weights, x, scores) if by_dot else nearest(weights, x, math.inf, scores)


@batch_loop(_TABLE, _TABLE, numba.boolean, numba.int64[::1], is_optional=True)
def _find_winners(weights: Floats, rows: Floats, by_dot: bool, winners: NDArray[np.int64]) -> None:
    scores = np.empty(weights.shape[1])
    for i in range(len(rows)):
        winners[i] = _winner(weights, rows[i], by_dot, scores)


@batch_loop(
    _TABLE, _TABLE, numba.float64[::1], numba.float64[::1], numba.int64, numba.int64, numba.boolean, is_optional=True
)
def _learn(
    weights: Floats, rows: Floats, gains: Floats, radii: Floats, columns: int, weighting: int, by_dot: bool
) -> None:
    scratch = np.empty(weights.shape[1])
    for i in range(len(rows)):
        fill_neighbourhood(scratch, columns, _winner(weights, rows[i], by_dot, scratch), radii[i], weighting)
        move_neurons(weights, rows[i], math.inf, gains[i], scratch)
        if by_dot:
            normalise(weights, scratch)


class KohonenMap:
    """A line or a rectangle of neurons. For each reading x, every neuron moves by α · h · (x − w).

    `shape` is a line's length, or (rows, columns). The winner is the nearest neuron, or with `winner="dot"` the one
    with the largest w · x, where readings and weights are kept at unit length. `weighting` gives h from a neuron's
    distance to the winner. `learning_rate` and `radius` are numbers, or schedules over the count of readings.
    By default they decay from 0.5 to 0.01, and from a third of the longer side to 0.5.

    >>> line = KohonenMap(3, features=1, learning_rate=0.5, radius=0)
    >>> line.weights = [[[0.0], [1.0], [2.0]]]
    >>> line.learn_one([3.0])
    >>> line.weights.ravel().tolist(), line.transform_one([3.0])
    ([0.0, 1.0, 2.5], (2+0j))
    """

    def __init__(
        self,
        shape: int | tuple[int, int],
        features: int,
        *,
        winner: Literal["nearest", "dot"] = "nearest",
        weighting: Literal["box", "gaussian", "mexican_hat"] = "gaussian",
        learning_rate: float | Schedule | None = None,
        radius: float | Schedule | None = None,
        seed: int = 0,
    ) -> None:
        sides = (1, *np.atleast_1d(shape).tolist())
        if len(sides) not in (2, 3) or min(*sides, features) < 1:
            raise ValueError(f"a map needs one or two sides of at least 1, and a feature, not {shape} and {features}")
        if winner not in ("nearest", "dot"):
            raise ValueError(f"the winner must be 'nearest' or 'dot', not {winner!r}")
        if weighting not in WEIGHTINGS:
            raise ValueError(f"the weighting must be one of {list(WEIGHTINGS)}, not {weighting!r}")
        self.shape: tuple[int, int] = (sides[-2], sides[-1])
        self.features = features
        if learning_rate is None:
            learning_rate = ExponentialDecay(0.5, 0.01, TIME_CONSTANT)
        if radius is None:
            radius = ExponentialDecay(max(max(self.shape) / 3, 0.5), 0.5, TIME_CONSTANT)
        self.learning_rate, self.radius = as_schedule(learning_rate), as_schedule(radius)
        self.seen = 0
        self._by_dot, self._weighting = winner == "dot", WEIGHTINGS[weighting]
        self.weights = np.random.default_rng(seed).uniform(-1, 1, (*self.shape, features))

    @property
    def weights(self) -> NDArray[np.float64]:
        """A copy of the weights, of shape (rows, columns, features). Assign to it to choose the starting weights."""
        return self._weights.T.reshape(*self.shape, self.features).copy()

    @weights.setter
    def weights(self, weights: ArrayLike) -> None:
        if np.shape(weights) != (*self.shape, self.features):
            raise ValueError(f"expected weights of shape {(*self.shape, self.features)}, not {np.shape(weights)}")
        self._weights: NDArray[np.float64] = self._table(np.reshape(weights, (-1, self.features))).T.copy()

    def learn_one(self, x: ArrayLike) -> None:
        """Move the winner for `x` and its neighbours."""
        self.learn_pass(np.asarray(x)[None])

    def transform_one(self, x: ArrayLike) -> complex:
        """Return the winner's cell, as column + i · row."""
        return complex(self.transform_many(np.asarray(x)[None])[0])

    def learn_pass(self, rows: ArrayLike) -> None:
        """Learn from each row in order, as `learn_one` would. If this raises, the map is unchanged."""
        table, weights = self._table(rows), self._weights.copy()
        counts = range(self.seen, self.seen + len(table))
        gains, radii = values = np.array([list(map(self.learning_rate, counts)), list(map(self.radius, counts))], float)
        if not ((values >= 0) & (values < np.inf)).all():
            raise ValueError("the learning rate and the radius must be finite and not negative")
        _learn()(weights, table, gains, radii, self.shape[1], self._weighting, self._by_dot)
        if not np.abs(weights).max() <= 2 * LARGEST_VALUE:  # The Mexican hat can repel neurons without bound.
            raise OverflowError(f"the weights diverged: lower learning_rate={gains.max()}")
        self._weights, self.seen = weights, counts.stop

    def transform_many(self, rows: ArrayLike) -> NDArray[np.complex128]:
        """Return each row's winning cell, as column + i · row."""
        row, column = np.divmod(self._winners(self._table(rows)), self.shape[1])
        return np.asarray(column + 1j * row, np.complex128)

    def error(self, rows: ArrayLike) -> float:
        """Return the quantisation error: the mean distance from each row to its winner's weights."""
        table = self._table(rows)
        return float(np.linalg.norm(table - self._weights.T[self._winners(table)], axis=1).mean())

    def _winners(self, table: NDArray[np.float64]) -> NDArray[np.int64]:
        winners = np.empty(len(table), np.int64)
        _find_winners()(self._weights, table, self._by_dot, winners)
        return winners

    def _table(self, rows: ArrayLike) -> NDArray[np.float64]:
        if np.iscomplexobj(rows):
            raise ValueError("a Kohonen map takes real values: give each part of a complex one as a feature")
        table = np.array(rows, np.float64, order="C")
        if table.ndim != 2 or table.shape[1] != self.features:  # the kernels check no bounds
            raise ValueError(f"expected rows of {self.features} values, not an array of shape {table.shape}")
        if not (np.abs(table) <= LARGEST_VALUE).all():
            raise ValueError(f"every value must be finite and within ±{LARGEST_VALUE}")
        if self._by_dot:
            lengths = np.linalg.norm(table, axis=1, keepdims=True)
            if not lengths.all():
                raise ValueError("a vector of length zero has no direction to compare")
            table /= lengths
        return table
