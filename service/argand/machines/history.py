"""A bounded memory of each machine's values, of what they should have been, and of its modes. No verdict depends on it.

A reading's *place* is its time. With none, it is the place of the last reading that had one, or else its number.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from argand.machines.table import MachineTable
from argand.model.jit.kernels import batch_loop, kernel
from argand.model.jit.records import Floats
from argand.model.map.state import NO_CLUSTER

LATEST, EARLIER, STRIDE = 40, 40, 32  # the latest readings are all kept, and of those before them one in a stride
MODES_KEPT = 12
BUCKETS = 64  # of an incident's readings
WRONG_CLOCK = 1000  # times the span of most places; one so far from them is left out

TIMELINE = np.dtype(
    [
        ("readings", "i8"),
        ("changes", "i8"),
        ("has_time", "?"),
        ("places", "f8", LATEST + EARLIER),
        ("modes", "i8", MODES_KEPT),
        ("entered_at", "f8", MODES_KEPT),
    ],
    align=True,
)
POINTS = np.dtype([("points", "f4", (LATEST + EARLIER, 2))])  # a sensor's values, each with the usual one

Records: TypeAlias = Any  # whose fields are attributes in compiled code
_VECTOR, _TABLE, _INDICES = numba.float64[::1], numba.float64[:, ::1], numba.int64[::1]


class Recording(NamedTuple):
    """A row for each reading. The last two have a column for each sensor."""

    places: NDArray[np.float64]
    values: NDArray[np.float64]
    usual: NDArray[np.float64]

    def points(self, sensor: int) -> NDArray[np.float64]:
        return np.column_stack([self.places, self.values[:, sensor], self.usual[:, sensor]])


@batch_loop(
    *(numba.from_dtype(TIMELINE)[::1], numba.from_dtype(POINTS)[:, ::1], _INDICES, _INDICES),
    *(_VECTOR, _TABLE, _TABLE, numba.int64, numba.int64),
    allocates=False,
)
def history_loop(
    timelines: Records,
    sensors: Records,
    machines: NDArray[np.int64],
    modes: NDArray[np.int64],
    places: Floats,
    values: Floats,
    usual: Floats,
    start: int,
    end: int,
) -> None:
    for i in range(start, end):
        if machines[i] < 0:
            continue
        own, points = timelines[machines[i]], sensors[machines[i]]
        if not math.isnan(places[i]):
            own.has_time = True
        else:
            places[i] = own.places[(own.readings - 1) % LATEST] if own.has_time else own.readings + 1.0
        for tier in range(1 + (own.readings % STRIDE == 0)):
            slot = LATEST + own.readings // STRIDE % EARLIER if tier else own.readings % LATEST
            own.places[slot] = places[i]
            for j in range(len(points)):
                points[j].points[slot, 0], points[j].points[slot, 1] = values[i, j], usual[i, j]
        if modes[i] != (own.modes[(own.changes - 1) % MODES_KEPT] if own.changes else NO_CLUSTER):
            own.modes[own.changes % MODES_KEPT], own.entered_at[own.changes % MODES_KEPT] = modes[i], places[i]
            own.changes += 1
        own.readings += 1


@kernel
def keep(kept: Floats, bucket: int, place: float, value: float, usual: float, is_first: bool) -> None:
    """A bucket holds its point that is furthest from what was usual, so that no spike is lost."""
    if is_first or abs(value - usual) > abs(kept[bucket, 1] - kept[bucket, 2]) or math.isnan(kept[bucket, 1]):
        kept[bucket, 0], kept[bucket, 1], kept[bucket, 2] = place, value, usual


@batch_loop(_TABLE, numba.int64, _INDICES, numba.int64, _VECTOR, _TABLE, _TABLE, allocates=False)
def condensing_loop(
    kept: Floats, count: int, rows: NDArray[np.int64], sensor: int, places: Floats, values: Floats, usual: Floats
) -> None:
    """Add points to the `count` that `kept` stands for. When its buckets are full, they merge in pairs."""
    size = 1
    while size * BUCKETS < count:
        size *= 2
    for i in rows:
        if count == size * BUCKETS:
            size *= 2
            for old in range(BUCKETS):
                place, value, expected, kept[old, 0] = kept[old, 0], kept[old, 1], kept[old, 2], math.nan
                keep(kept, old // 2, place, value, expected, old % 2 == 0)
        keep(kept, count // size, places[i], values[i, sensor], usual[i, sensor], count % size == 0)
        keep(kept, BUCKETS, places[i], values[i, sensor], usual[i, sensor], True)  # the latest is kept too
        count += 1


def condensed(kept: bytes, count: int, more: Recording, rows: NDArray[np.int64], sensor: int) -> bytes:
    """Points of three numbers each, which stand for `count` readings and then for these rows."""
    table = np.frombuffer(kept).reshape(BUCKETS + 1, 3).copy() if kept else np.full((BUCKETS + 1, 3), math.nan)
    condensing_loop()(table, count, rows, sensor, *more)
    return table.tobytes()


def in_order(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """By place, with none twice and none from a wrong clock."""
    points = points[~np.isnan(points[:, 0])]
    points = points[sorted({point.tobytes(): n for n, point in enumerate(points)}.values())]
    points = points[np.argsort(points[:, 0], kind="stable")]
    if len(points) < 10:
        return points
    early, late = points[[len(points) // 10, -1 - len(points) // 10], 0]
    return points[abs(points[:, 0] - early) <= WRONG_CLOCK * (late - early)] if late > early else points


class History:
    """For the machines of one map."""

    def __init__(self, table: MachineTable) -> None:
        self.timelines = table.declare("timelines", np.zeros((), TIMELINE), per="machine", since_format=2)
        self.sensors = table.declare("history", np.array((math.nan,), POINTS), per="sensor", since_format=2)

    def step(
        self, readings: Recording, machines: NDArray[np.int64], modes: NDArray[np.int64], start: int, end: int
    ) -> None:
        """Take some of the rows, and fill in the places that they lack."""
        shape = len(machines), len(self.sensors.blank)
        if not (readings.values.shape == readings.usual.shape == shape and len(readings.places) == len(modes) >= end):
            raise ValueError(f"expected {shape[0]} rows of {shape[1]} values")  # the kernels check no bounds
        history_loop()(self.timelines.array, self.sensors.array, machines, modes, *readings, start, end)

    def forget(self, sensor: int) -> None:
        self.sensors.array[:, sensor] = self.sensors.blank[0]

    def recording(self, machine: int | None) -> Recording:
        """Return what is kept of a machine, oldest first. Nothing is kept of one that is not watched."""
        if machine is None:
            return Recording(np.empty(0), *np.empty((2, 0, len(self.sensors.blank))))
        timeline = self.timelines.array[machine]
        count = int(timeline["readings"])
        latest = np.arange(max(count - LATEST, 0), count)
        strides = np.arange(max(-(-count // STRIDE) - EARLIER, 0), -(-(count - len(latest)) // STRIDE))
        slots = np.concatenate([LATEST + strides % EARLIER, latest % LATEST])
        values, usual = self.sensors.array["points"][machine][:, slots].T.astype(np.float64, order="C")
        return Recording(timeline["places"][slots], values, usual)

    def recent_modes(self, machine: int | None) -> list[tuple[int, float]]:
        """Return each with the place at which it was entered, oldest first."""
        if machine is None:
            return []
        timeline = self.timelines.array[machine]
        slots = np.arange(max(timeline["changes"] - MODES_KEPT, 0), timeline["changes"]) % MODES_KEPT
        return list(zip(timeline["modes"][slots].tolist(), timeline["entered_at"][slots].tolist(), strict=True))
