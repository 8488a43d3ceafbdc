"""A row summarises some readings of one machine in one mode, by each sensor's lowest, highest and mean value.

Rows merge into coarser rows without losing a peak. So the one method `merged` makes a summary out of readings, a day
out of minutes, and a chart's points out of stored rows.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SECOND_MS, MINUTE_MS, HOUR_MS, DAY_MS = 1000, 60_000, 3_600_000, 86_400_000
NO_MODE = -1

# A row's head is the part that does not depend on its sensors.
HEAD = np.dtype(
    [
        ("series", "<i8"),  # This numbers a machine together with its map and that map's sensors.
        ("mode", "<i8"),
        ("first_ms", "<i8"),
        ("last_ms", "<i8"),
        ("readings", "<i8"),
        ("active_ms", "<f8"),  # This is the time that the machine spent in the mode, without any outage.
        ("novelty", "<f4"),  # This is the highest of the readings.
        ("re", "<f4"),  # This and `im` are the mean position on the map.
        ("im", "<f4"),
    ]
)
TABLES = ("low", "high", "mean", "expected")

Table = NDArray[np.float32]  # A table has a column for each sensor, and NaN where no reading had a value.


class Rows(NamedTuple):
    """These are rows stored by column: an array of heads, and four tables with a line for each head."""

    head: NDArray[np.void]
    low: Table
    high: Table
    mean: Table
    expected: Table  # This is the mean of what the detector expected.

    @classmethod
    def from_bytes(cls, data: bytes, sensor_count: int) -> "Rows":
        records = np.frombuffer(data, _record(sensor_count))
        return cls(records["head"].copy(), *(records[name] for name in TABLES))

    @classmethod
    def joined(cls, parts: "Sequence[Rows]") -> "Rows":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.head)

    def records(self) -> NDArray[np.void]:
        """Return the rows as one structured array, whose bytes `from_bytes` reads."""
        records = np.empty(self.size, _record(self.low.shape[1]))
        for name, part in zip(self._fields, self, strict=True):
            records[name] = part
        return records

    def take(self, chosen: Any) -> "Rows":
        return Rows(*(part[chosen] for part in self))

    def without(self, *fields: str) -> "Rows":
        """Return the rows with these fields of their heads cleared, so that a merge ignores them."""
        head = self.head.copy()
        for field in fields:
            head[field] = 0
        return self._replace(head=head)

    def merged(self, width_ms: int) -> "Rows":
        """Return one row for each series, mode and bucket of this width. They are in the order of series and bucket."""
        order, starts = grouped(self.head, width_ms)
        if len(starts) == self.size:
            return self.take(order)
        old = self.head[order]
        head, weights = old[starts], old["readings"].astype(np.float32)
        for name, combine in _COMBINED.items():
            head[name] = combine.reduceat(old[name], starts)
        for name in ("re", "im"):
            head[name] = np.add.reduceat(old[name] * weights, starts) / head["readings"]
        low = self.low[order]
        # Where each row is one reading, three of the tables are one and the same.
        high, mean = (low if table is self.low else table[order] for table in (self.high, self.mean))
        means = [_weighted_means(table, weights, starts) for table in (mean, self.expected[order])]
        return Rows(head, np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts), *means)


_COMBINED: dict[str, np.ufunc] = {"first_ms": np.minimum, "last_ms": np.maximum, "novelty": np.fmax}
_COMBINED |= {"readings": np.add, "active_ms": np.add}


def grouped(head: NDArray[np.void], width_ms: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return an order of the rows in which those that merge are together, and where each such group starts."""
    keys = np.stack([head["mode"], head["first_ms"] // width_ms, head["series"]])
    order = np.lexsort(keys)
    is_start = np.ones(len(head), np.bool_)
    is_start[1:] = np.diff(keys[:, order]).any(axis=0)
    return order, np.flatnonzero(is_start)


def _weighted_means(table: Table, weights: NDArray[np.float32], starts: NDArray[np.intp]) -> Table:
    """Return the weighted mean of each group of lines, ignoring NaN.

    The sums have 64 bits, or a long one would lose the digits of a sensor that moves little.
    """
    terms, is_unknown = table * weights[:, None].astype(np.float64), np.isnan(table)
    if is_unknown.any():
        terms[is_unknown] = 0
        totals = np.add.reduceat(~is_unknown * weights[:, None], starts, dtype=np.float64)
    else:
        totals = np.add.reduceat(weights, starts, dtype=np.float64)[:, None]
    with np.errstate(invalid="ignore"):
        means: Table = (np.add.reduceat(terms, starts) / totals).astype(np.float32)
    return means


@lru_cache(maxsize=64)
def _record(sensor_count: int) -> np.dtype[np.void]:
    return np.dtype([("head", HEAD), *((name, "<f4", (sensor_count,)) for name in TABLES)])
