"""This module makes the records that are published when a machine changes its mode."""

import math
from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from argand.readings.batch import Batch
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
    """This makes the records for one map, whose clusters have these `names`."""

    map: str
    names: Mapping[int, str]

    def changes(self, batch: Batch, modes: NDArray[np.int64], stays: NDArray[np.float64]) -> list[ModeChange]:
        """Return a record for each of the `stays`: the row that ended it, its mode, its time and its readings."""
        stays[:, 2] = np.fmax(np.maximum(stays[:, 2], 0), -1)  # A time that is not known becomes −1.
        rows, *ended = stays.astype(np.int64).T
        causes, map_id, name_of = batch.take(rows), self.map, self.names.get
        return [
            ModeChange(
                key, map_id, None if left < 0 else left, None if entered < 0 else entered, name_of(left),
                name_of(entered), ts, None if ms < 0 else ms, readings, source,
            )
            for key, ts, source, entered, left, ms, readings in zip(
                causes.keys.tolist(), causes.timestamps(), causes.sources.tolist(), modes[rows].tolist(),
                *[column.tolist() for column in ended], strict=True,
            )
        ]  # fmt: skip

    def ending(self, key: str | None, stay: tuple[int, float, int], ts: int | None) -> ModeChange:
        """Return the record that ends a stay with no reading as its cause, and with no mode after it."""
        mode, ms, readings = stay
        left, lasted_ms = None if mode < 0 else mode, None if math.isnan(ms) else max(int(ms), 0)
        return ModeChange(key, self.map, left, None, self.names.get(mode), None, ts, lasted_ms, readings, None)
