"""This module holds many readings of one layout as columns, and has helpers that work on a column at a time."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import repeat
from operator import iadd
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from argand.readings.reading import Entry, Layout, Reading, Rejected, Source

Column = Sequence[Any] | NDArray[Any]  # An array holds only numbers.

# Values of these types can be deduplicated in a set. Others cannot, since 1, 1.0 and True are equal.
_EQUAL_ONLY_IF_SAME = frozenset({str, bytes, int, type(None)})


class LabelColumns(NamedTuple):
    """These are the labels of some records, in the order of a `Reading`'s fields."""

    id: list[str | int | None]
    key: list[str | None]
    ts: list[int | None]
    source: list[Source]
    carried: list[str | None]

    @classmethod
    def of(cls, sources: list[Source]) -> "LabelColumns":
        """Return the labels of records that have only their sources."""
        nothing: list[Any] = [None] * len(sources)
        return cls(nothing, nothing, nothing, sources, nothing)

    def take(self, rows: slice | Sequence[int]) -> "LabelColumns":
        return LabelColumns(*[taken(column, rows) for column in self])


class Readings(Sequence[Reading]):
    """These are whole readings with one layout. A `Reading` is made only for code that asks for one."""

    def __init__(self, layout: Layout, table: NDArray[np.float64], labels: LabelColumns) -> None:
        self.layout, self.table, self.labels = layout, table, labels

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[Reading]:
        cells, width = array("d", self.table.tobytes()), self.layout.width
        rows = [cells[start : start + width] for start in range(0, len(cells), width)]
        return map(Reading, repeat(self.layout), rows, *self.labels)

    @overload
    def __getitem__(self, rows: int) -> Reading: ...
    @overload
    def __getitem__(self, rows: slice) -> "Readings": ...
    def __getitem__(self, rows: int | slice) -> "Reading | Readings":
        return self.take(rows) if isinstance(rows, slice) else next(iter(self.take([rows])))

    def take(self, rows: slice | Sequence[int]) -> "Readings":
        return Readings(self.layout, self.table[rows], self.labels.take(rows))


def joined(parts: Iterable[Sequence[Entry]]) -> Sequence[Entry]:
    """Put entries end to end. They stay columns if all of them are, with the same layout."""
    filled: list[Any] = [part for part in parts if part]
    if len(filled) == 1:
        return filled[0]  # type: ignore[no-any-return]
    if not (filled and all(type(part) is Readings and part.layout is filled[0].layout for part in filled)):
        return flattened(filled)
    labels = LabelColumns._make(map(flattened, zip(*(part.labels for part in filled), strict=True)))
    return Readings(filled[0].layout, np.concatenate([part.table for part in filled]), labels)


def flattened(parts: Iterable[Iterable[Any]]) -> list[Any]:
    return reduce(iadd, parts, [])  # This is several times as fast as `itertools.chain`.


def taken(column: Any, rows: slice | Sequence[int]) -> Any:
    """Return some rows of a list, of an array or of `Readings`."""
    if type(column) is Readings:
        return column.take(rows)
    if isinstance(rows, slice) or isinstance(column, np.ndarray):
        return column[rows]
    return [column[row] for row in rows]


def as_objects(column: Column) -> Sequence[Any]:
    return column.tolist() if isinstance(column, np.ndarray) else column


def apply_each(function: Callable[..., Any], rejected: set[int], *columns: Iterable[Any]) -> list[Any]:
    """Apply a function to each row. Where it raises `Rejected`, that is the result, and the row joins `rejected`."""
    results, remaining = list[Any](), map(function, *columns)
    while True:
        try:
            # If this raises, the list keeps the earlier results, and the iterator goes on after the failure.
            results += remaining
        except Rejected as rejection:
            rejected.add(len(results))
            results.append(rejection.detached())
        else:
            return results


def apply_distinct(function: Callable[..., Any], rejected: set[int], *columns: Sequence[Any]) -> list[Any]:
    """Do as `apply_each` does, but call the function only once for rows that are the same."""
    if not all(_EQUAL_ONLY_IF_SAME.issuperset(map(type, column)) for column in columns):
        return apply_each(function, rejected, *columns)
    rows = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
    distinct, failed = list(set(rows)), set[int]()
    arguments = [distinct] if len(columns) == 1 else zip(*distinct, strict=True)
    result_of = dict(zip(distinct, apply_each(function, failed, *arguments), strict=True))
    results = list(map(result_of.__getitem__, rows))
    if failed:
        rejected.update(row for row, result in enumerate(results) if type(result) is Rejected)
    return results
