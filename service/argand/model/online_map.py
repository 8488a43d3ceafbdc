"""A map that learns from a stream, one update for each reading."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from argand.model.grid import Grid
from argand.model.neurons import QuadraticNeuron
from argand.model.settings import ModelSettings


class Placements(NamedTuple):
    """Where each reading fell, before the neuron learned from it."""

    re: NDArray[np.float64]
    im: NDArray[np.float64]
    error: NDArray[np.float64]
    warming: NDArray[np.bool_]


class OnlineMap:
    """The paper's rule on standardised unit-length input."""

    def __init__(self, settings: ModelSettings, features: int, is_complex: bool) -> None:
        width = features * (2 if is_complex else 1)
        parts = np.random.default_rng(settings.seed).uniform(-1, 1, (2, width + 1, width + 1))
        grid = Grid(settings.grid_spacing, settings.grid_limit)
        self._neuron = QuadraticNeuron((parts[0] + 1j * parts[1]) * grid.limit, grid, 0.05)
        self._moments = np.zeros((3, width))

    def step(self, rows: NDArray[np.float64]) -> Placements:
        """Place each row, then learn from it."""
        return self._run(rows, learn=True)

    def locate(self, rows: NDArray[np.float64]) -> Placements:
        """Place each row and change nothing."""
        return self._run(rows, learn=False)

    def state(self) -> dict[str, np.ndarray]:
        """Return everything needed to go on exactly."""
        return {"weights": self._neuron.weights.view(np.float64).copy(), "moments": self._moments.copy()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Go on from what `state` returned."""
        self._neuron.weights = state["weights"].copy().view(np.complex128)
        self._moments = state["moments"].copy()

    def _run(self, rows: NDArray[np.float64], learn: bool) -> Placements:
        placed = Placements(np.empty(len(rows)), np.empty(len(rows)), np.empty(len(rows)), np.empty(len(rows), bool))
        count, mean, square = self._moments
        for i, row in enumerate(rows):
            offset = np.nan_to_num(np.clip(row, -1e100, 1e100) - mean)
            x = np.append(np.clip(offset / np.sqrt(square / (count + 1) + 1e-200), -8, 8), len(row) ** 0.5)
            x /= np.linalg.norm(x)
            y = self._neuron.output(x)
            point = self._neuron.grid.snap(y)
            placed.re[i], placed.im[i], placed.error[i] = point.real, point.imag, abs(point - y)
            placed.warming[i] = count[0] < 400
            if learn:
                self._neuron.learn_one(x)
                count += 1
                mean += offset / count
                square += offset**2 * (1 - 1 / count)
        return placed


def compile_kernels() -> None:
    """Run a reading through a map, so that the first real one does not wait."""
    OnlineMap(ModelSettings(), 1, False).step(np.zeros((1, 1)))
