"""A batch holds readings as columns, which is the only form in which the engine sees them."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import accumulate, chain, pairwise
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

from argand.readings.columns import Readings
from argand.readings.reading import Layout, Line, Offset, Reading, Source

Group = TypeVar("Group", bound=Hashable)
Objects = NDArray[np.object_]
RowIndex = slice | NDArray[np.int64] | list[int]


class Batch(Struct, gc=False):
    """Every field but `cells` has one entry for each reading. None of them is ever changed."""

    cells: NDArray[np.float64]  # The values of all readings lie end to end, since their layouts may differ.
    starts: NDArray[np.int64]  # This is where each reading's values begin among the cells.
    layouts: Objects
    keys: Objects
    ids: Objects
    held: Objects  # These are the names of the sensors whose values only repeat an earlier message.
    times_ms: NDArray[np.float64]  # NaN is a reading with no time.
    sent_ms: NDArray[np.float64]  # This is the time of each reading's Kafka record, or NaN.
    sources: Objects  # The engine only copies these, and the ids, to results and alerts.
    partitions: NDArray[np.int64]  # A file counts as partition 0.
    positions: NDArray[np.int64]  # This is each reading's row in the original batch, which `take` preserves.
    faults: Objects  # Each is None, or the `Marked` fault of which the reading is an example.

    @classmethod
    def of(cls, readings: Sequence[Reading], sent_ms: Sequence[int] | None = None) -> "Batch":
        if isinstance(readings, Readings):
            return cls._of_columns(readings, sent_ms)

        def column(name: str) -> Objects:
            return np.fromiter(map(attrgetter(name), readings), object, len(readings))

        values = [reading.values for reading in readings]
        widths = np.fromiter(map(len, values), np.int64, len(values))
        return cls(
            np.frombuffer(bytearray().join(values)),
            widths.cumsum() - widths,
            column("layout"),
            column("key"),
            column("id"),
            column("held"),
            np.array([reading.ts for reading in readings], np.float64),
            *_origin_columns([reading.source for reading in readings], sent_ms),
            np.arange(len(readings)),
            column("fault"),
        )

    @classmethod
    def _of_columns(cls, readings: Readings, sent_ms: Sequence[int] | None) -> "Batch":
        labels, count = readings.labels, len(readings)
        positions = np.arange(count)
        layouts, held, faults = np.empty((3, count), object)  # NumPy fills these with None.
        layouts[:], held[:] = readings.layout, frozenset()
        return cls(
            readings.table.ravel(),
            readings.layout.width * positions,
            layouts,
            np.fromiter(labels.key, object, count),
            np.fromiter(labels.id, object, count),
            held,
            np.array(labels.ts, np.float64),
            *_origin_columns(labels.source, sent_ms),
            positions,
            faults,
        )

    @classmethod
    def of_table(cls, layout: Layout, table: NDArray[np.float64], key: str | None) -> "Batch":
        """Make a batch of one machine's readings, which have no ids, times or sources."""
        make_columns = _columns_of_one if len(table) == 1 else _plain_columns
        return cls(table.ravel(), *make_columns(layout, key, len(table)))

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: RowIndex) -> "Batch":
        if type(rows) is slice and rows.start == 0 and rows.stop >= len(self.starts):
            return self
        cells, *columns = astuple(self)
        return Batch(cells, *[column[rows] for column in columns])

    def grouped_by(self, column: Sequence[Group]) -> list[tuple[Group, "Batch"]]:
        """Return the readings that have each value of a column, with the values in the order of their first rows."""
        groups = rows_by_group(column)
        # To reorder all the rows once and then slice each group is far quicker than to index each group's rows.
        gathered = self.take(np.fromiter(chain.from_iterable(groups.values()), np.int64, len(column)))
        bounds = pairwise(accumulate(map(len, groups.values()), initial=0))
        return [(value, gathered.take(slice(*own))) for value, own in zip(groups, bounds, strict=True)]

    def sole_layout(self) -> Layout | None:
        """Return the layout that all the readings have, if they have the same."""
        layouts = self.layouts.tolist()
        return layouts[0] if layouts.count(layouts[0]) == len(layouts) else None

    def table(self, layout: Layout) -> NDArray[np.float64]:
        """Return a new table with a row for each reading. They must all have this layout."""
        width, step = layout.width, self.cells.itemsize
        if len(self.cells) == width:
            return self.cells[None].copy()
        # This view has a row that begins at every cell, so one look-up copies all the readings' rows.
        windows: NDArray[np.float64] = np.ndarray(
            (len(self.cells) - width + 1, width), float, self.cells, 0, (step, step)
        )
        return windows[self.starts]

    def values(self, row: int) -> list[float]:
        start = self.starts[row]
        return list(self.cells[start : start + self.layouts[row].width].tolist())

    def timestamp(self, row: int) -> int | None:
        return None if math.isnan(time_ms := self.times_ms[row]) else int(time_ms)

    def timestamps(self) -> list[int | None]:
        if not math.isnan(self.times_ms.sum()):
            return list(self.times_ms.astype(np.int64).tolist())
        return [None if math.isnan(time_ms) else int(time_ms) for time_ms in self.times_ms.tolist()]


def rows_by_group(column: Sequence[Group]) -> dict[Group, list[int]]:
    """Return the rows that have each value of a column, with the values in the order of their first rows."""
    groups: defaultdict[Group, list[int]] = defaultdict(list)
    for row, value in enumerate(column):
        groups[value].append(row)
    return groups


def _origin_columns(
    sources: list[Source], sent_ms: Sequence[int] | None
) -> tuple[NDArray[np.float64], Objects, NDArray[np.int64]]:
    """Return a batch's `sent_ms`, `sources` and `partitions`."""
    partitions = [source.partition if type(source) is Offset else 0 for source in sources]
    return (
        np.full(len(sources), np.nan) if sent_ms is None else np.array(sent_ms, np.float64),
        np.fromiter(sources, object, len(sources)),
        np.fromiter(partitions, np.int64, len(partitions)),
    )


def _plain_columns(layout: Layout, key: str | None, count: int) -> tuple[Any, ...]:
    """Return all of a batch's fields but `cells`, for readings that have only a layout and a key."""
    (layouts, keys, ids, held, sources, faults), positions = np.empty((6, count), object), np.arange(count)
    layouts[:], keys[:], held[:], sources[:] = layout, key, frozenset(), Line(0)
    times_ms, partitions = np.full(count, np.nan), np.zeros(count, np.int64)
    starts = layout.width * positions
    return starts, layouts, keys, ids, held, times_ms, times_ms, sources, partitions, positions, faults


# The library often learns one reading at a time, and making its columns would take longer than learning it.
_columns_of_one = lru_cache(maxsize=64)(_plain_columns)
