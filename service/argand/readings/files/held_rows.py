"""This module keeps a file's rows until it is known in which order they are wanted."""

import copyreg
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import itemgetter

from msgspec.structs import astuple

from argand.readings.files.sorting import ExternalSort, Item
from argand.readings.reading import Entry, Layout, Line, Reading, Rejected

Row = tuple[Line, Entry]

# The engine compares layouts by identity, and an exception is otherwise pickled without its fields.
copyreg.pickle(Layout, lambda layout: (Layout.shared, astuple(layout)))
copyreg.pickle(Rejected, lambda rejected: (Rejected, (rejected.kind, rejected.reason, rejected.item)))


class HeldRows:
    """It holds rows in an external sort. Each is a plain tuple that starts with its time and its position."""

    def __init__(self) -> None:
        self._sort = ExternalSort()
        self._ts = -(2**63)
        self.count = 0

    def add(self, rows: Sequence[Row]) -> None:
        """Keep the file's next rows. One that has no time stays behind the row above it."""
        items: list[Item] = []
        ts, size = self._ts, 0
        for position, (line, entry) in enumerate(rows, self.count):
            if isinstance(entry, Reading):
                ts = ts if entry.ts is None else entry.ts
                values = entry.values.tobytes()
                size += len(values)
                rest = entry.id, entry.key, entry.ts, entry.source.item, entry.carried
                piece = entry.is_partial, entry.ends_round, entry.units, entry.report
                items.append((ts, position, line.line, entry.layout, values, *rest, *piece))
            else:
                items.append((ts, position, line.line, entry and entry.detached()))
        self._sort.add(items, size)
        self._ts, self.count = ts, self.count + len(rows)

    def by_time(self) -> Iterator[Row]:
        return _rows(self._sort.merged())

    def in_file_order(self) -> Iterator[Row]:
        return _rows(chain.from_iterable(sorted(run, key=itemgetter(1)) for run in self._sort.runs()))


def _rows(items: Iterable[Item]) -> Iterator[Row]:
    nothing = frozenset[str]()
    for each in items:
        line = Line(each[2])
        if len(each) == 4:
            yield line, each[3]
            continue
        _, _, number, layout, values, own_id, key, ts, item, carried, is_partial, ends_round, *more = each
        source = line if item is None else Line(number, item)
        values = array("d", values)
        yield (
            line,
            Reading(layout, values, own_id, key, ts, source, carried, is_partial, nothing, ends_round, None, *more),
        )
