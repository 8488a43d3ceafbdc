"""This module splits many similar messages into columns of values, by the outline of one example.

It works on a column at a time, and only checks which messages have that outline, and so the example's plan. The others
are the `fallback` rows, which the caller reads one by one.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, overload

import numpy as np

from argand.readings.columns import Column, as_objects, flattened, taken
from argand.readings.fields import NUMBERS, Kind, Outline, as_scalar, kind_of_member
from argand.readings.reading import Rejected

# Every message is padded to the example's width, so without a limit one wide example could take any amount of memory.
MAX_CELLS = 1_000_000


class ColumnarMessages(Sequence[dict[str, Any]]):
    """These messages came as columns, as Parquet's do. A message lacks each `optional` field that is null."""

    def __init__(self, names: Sequence[str], columns: list[Column], optional: frozenset[str]) -> None:
        self.names, self.columns, self.optional = tuple(names), columns, optional

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for row in zip(*map(as_objects, self.columns), strict=True):
            message = dict(zip(self.names, row, strict=True))
            for name in self.optional:
                if message[name] is None:
                    del message[name]
            yield message

    @overload
    def __getitem__(self, rows: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, rows: slice) -> "ColumnarMessages": ...
    def __getitem__(self, rows: int | slice) -> "dict[str, Any] | ColumnarMessages":
        if isinstance(rows, slice):
            return ColumnarMessages(self.names, [taken(column, rows) for column in self.columns], self.optional)
        return next(iter(self[rows : rows + 1 or None]))


class ColumnWalk:
    """It does for many messages what `Walk` does for one, and has a column in the place of each value."""

    def __init__(self, example: int, time_format: str | None) -> None:
        """`example` is the row of the message whose outline the others are checked against."""
        self.columns: list[Column] = []
        self.fallback: set[int] = set()
        self._example, self._kind_of = example, partial(kind_of_member, time_format=time_format)

    def follow(self, nodes: Sequence[Any], outline: Outline, features_field: str | None = None) -> None:
        """Add a column for each value in the outline. The kinds inside the member `features_field` are not checked."""
        names, start, *others = outline
        kinds = dict(zip(others[::2], others[1::2], strict=True))
        members = self._members(nodes, names)
        self.columns += members
        for place, column in enumerate(members, start):
            kind = kinds.get(place, "number")
            if kind == "vector":
                continue
            if type(kind) is not tuple:
                if kind != "number" or not _are_numbers(column):
                    self.expect(column, self._kind_of, kind)
            elif features_field and features_field == names[place - start]:
                self.columns += self._members(as_objects(column), kind[0])
            else:
                if kind[0] and type(kind[0]) is tuple and "scale" in kind[0]:
                    self.expect(column, lambda node: type(node) is dict and as_scalar(node) is node, True)
                self.follow(as_objects(column), kind)

    def expect(self, column: Column, probe: Callable[[Any], Kind | bool | None], expected: Kind | bool) -> None:
        """Add to `fallback` each row for whose value `probe` does not return the `expected` answer."""
        values = as_objects(column)
        distinct = set(values) if set(map(type, values)) in ({str}, {int}) else values
        if list(map(probe, distinct)).count(expected) < len(distinct):
            self.fallback.update(row for row, value in enumerate(values) if probe(value) != expected)

    def mask_fallback_rows(self) -> None:
        """Give the fallback rows the example's values, so that a column has only the kind that its readers expect."""
        if not self.fallback:
            return
        for place, column in enumerate(self.columns):
            if not isinstance(column, np.ndarray):
                self.columns[place] = masked = list(column)
                for row in self.fallback:
                    masked[row] = column[self._example]

    def lists_in(self, column: Column) -> list[Column]:
        """Split a column of lists into a column for each index. A list must be as long as the example's."""
        lists = as_objects(column)
        return self._members(lists, len(lists[self._example]))

    def _members(self, nodes: Sequence[Any], names: tuple[str, ...] | int) -> list[Column]:
        """Return a column for each member of objects that have these names, or of lists that have this length."""
        if isinstance(nodes, ColumnarMessages) and nodes.names == names:
            for name, column in zip(nodes.names, nodes.columns, strict=True):
                if name in nodes.optional:
                    self.fallback.update(row for row, value in enumerate(column) if value is None)
            return list(nodes.columns)
        kind, describe, width = (list, len, names) if isinstance(names, int) else (dict, tuple, len(names))
        if (len(self.columns) + width) * len(nodes) > MAX_CELLS:
            raise Rejected("too_large", "the messages are too wide to be read together")
        nodes = list(nodes)
        if set(map(type, nodes)) != {kind} or list(map(describe, nodes)).count(names) < len(nodes):
            for row, node in enumerate(nodes):
                if type(node) is not kind or describe(node) != names:
                    self.fallback.add(row)
                    nodes[row] = _blank(names)
        cells = flattened(nodes if kind is list else map(dict.values, nodes))
        return [cells[place::width] for place in range(width)]


def _blank(names: tuple[str, ...] | int) -> Any:
    """Return a stand-in for an object or a list that does not fit, so that the columns stay in step."""
    return [0.0] * names if isinstance(names, int) else dict.fromkeys(names, 0.0)


def _are_numbers(column: Column) -> bool:
    with suppress(TypeError, OverflowError):  # Adding is the quickest way to tell, unless there are nulls.
        return isinstance(column, np.ndarray) or type(sum(column)) in NUMBERS
    return NUMBERS.issuperset(map(type, column))
