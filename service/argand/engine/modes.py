"""The record of a machine's change of mode."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from argand.engine.results import Result
from argand.readings.reading import Source


class ModeChange(Struct, gc=False):
    key: str | None
    map: str
    left: int | None
    entered: int | None
    left_name: str | None
    entered_name: str | None
    ts: int | None
    lasted_ms: int | None
    lasted_readings: int
    source: Source | None


class ModeReporter(Struct):
    """For one map, whose clusters have these `names`."""

    map: str
    names: Mapping[int, str]

    def changes(self, results: Sequence[Result], stays: NDArray[np.float64]) -> list[ModeChange]:
        """Each of the `stays` is the row that ended it, the mode left, and its milliseconds and readings."""
        map_id, name_of = self.map, self.names.get
        return [
            ModeChange(
                r.key, map_id, None if left < 0 else left, r.mode, name_of(left), name_of(r.mode or -1), r.ts,
                None if ms < 0 else ms, readings, r.source,
            )
            for row, left, ms, readings in _whole(stays)
            for r in [results[row]]
        ]  # fmt: skip

    def ending(self, key: str | None, stay: tuple[int, float, int], ts: int | None) -> ModeChange:
        """The change to no mode, that no reading made."""
        mode, ms, readings = stay
        left, lasted_ms = None if mode < 0 else mode, None if math.isnan(ms) else max(int(ms), 0)
        return ModeChange(key, self.map, left, None, self.names.get(mode), None, ts, lasted_ms, readings, None)


def _whole(stays: NDArray[np.float64]) -> list[list[int]]:
    """A time that is not known becomes −1."""
    stays[:, 2] = np.fmax(np.maximum(stays[:, 2], 0), -1)
    return list(stays.astype(np.int64).tolist())
