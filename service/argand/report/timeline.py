"""How many readings each machine had in each mode, in bins that widen as the history grows."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from argand.machines.history import in_order
from argand.report.spans import WRONG_CLOCK_MS

MOST_BINS, FEWEST_BINS = 600, 12
MOST_CELLS = 40_000  # bins of all machines together
SLIVER = 0.01  # of the timeline's width

Cell = tuple[str | None, str, int, int | None]  # a key, a map, a bin and a mode


class Timeline:
    def __init__(self) -> None:
        self.width = 1
        self.counts: Counter[Cell] = Counter()
        self.first, self.last = sys.maxsize, -sys.maxsize  # places
        self.length = 0  # once finished: of the history, without the jumps of a wrong clock

    def add(self, readings: Sequence[Cell]) -> None:
        """Each has its place where a cell has its bin."""
        places = [place for _, _, place, _ in readings]
        self.first, self.last = min([self.first, *places]), max([self.last, *places])
        self.counts.update((key, map_id, place // self.width, mode) for key, map_id, place, mode in readings)
        while len({cell[2] for cell in self.counts}) > self._room():
            self._widen({})

    def finish(self, heirs: Mapping[tuple[str, int | None], int | None]) -> int:
        """Give merged modes to their heirs. Return how many readings are left out for a wrong clock."""
        bins = in_order(np.array([[number] for number in {cell[2] for cell in self.counts}], np.float64))[:, 0]
        stretches = np.split(bins, 1 + np.flatnonzero(np.diff(bins) * self.width > WRONG_CLOCK_MS))
        self.length = sum(end - start for start, end in map(self._reach, stretches))
        if self.length < SLIVER * (bins[-1] - bins[0]) * self.width:
            bins = max(stretches, key=len)
        first, last, total = int(bins[0]), int(bins[-1]), self.counts.total()
        self.first, self.last = self._reach(bins)
        self.counts = Counter({cell: count for cell, count in self.counts.items() if first <= cell[2] <= last})
        self._widen(heirs, factor=1 + (last - first) // self._room())
        return total - self.counts.total()

    def _reach(self, bins: NDArray[np.float64]) -> tuple[int, int]:
        return max(self.first, int(bins[0]) * self.width), min(self.last, (int(bins[-1]) + 1) * self.width - 1)

    def _room(self) -> int:
        return min(max(MOST_CELLS // max(len({cell[0] for cell in self.counts}), 1), FEWEST_BINS), MOST_BINS)

    def _widen(self, heirs: Mapping[tuple[str, int | None], int | None], factor: int = 2) -> None:
        old, self.counts, self.width = self.counts, Counter(), self.width * factor
        for (key, map_id, number, mode), count in old.items():
            self.counts[key, map_id, number // factor, heirs.get((map_id, mode), mode)] += count
