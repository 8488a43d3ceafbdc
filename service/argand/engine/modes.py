"""The record of a machine's change of mode."""

import math
from collections.abc import Mapping

from msgspec import Struct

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

    def change(
        self, key: str | None, stay: tuple[float, float, float], entered: int, ts: int | None, source: Source | None
    ) -> ModeChange:
        """A `stay` is the mode left, with its milliseconds and readings. Mode −1 is none."""
        left, lasted_ms, readings = int(stay[0]), stay[1], int(stay[2])
        return ModeChange(
            key,
            self.map,
            None if left < 0 else left,
            None if entered < 0 else entered,
            self.names.get(left),
            self.names.get(entered),
            ts,
            None if math.isnan(lasted_ms) else max(int(lasted_ms), 0),
            readings,
            source,
        )
