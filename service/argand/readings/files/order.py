"""Rows with one sensor each that are grouped by sensor, as historians often export them."""

import pickle
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import chain

from msgspec.structs import astuple

from argand.readings.files.errors import FileError
from argand.readings.reading import Entry, Layout, Line, Reading, Rejected

MAX_SENSORS_WATCHED = 10_000

Rows = Iterator[tuple[Line, Entry]]


class SensorOrder:
    def __init__(self) -> None:
        self._rows: Counter[tuple[str | None, object]] = Counter()  # by machine and sensor
        self._latest_repeat_ms: dict[str | None, int] = {}
        self.goes_back_at: Line | None = None

    def follow(self, line: Line, entry: Entry) -> None:
        """Look for a sensor's first row that is older than the third or a later row of another."""
        if (
            self.goes_back_at
            or not isinstance(entry, Reading)
            or entry.ts is None
            or len(self._rows) >= MAX_SENSORS_WATCHED
        ):
            return
        self._rows[sensor := (entry.key, entry.layout)] += 1
        if self._rows[sensor] > 2:
            self._latest_repeat_ms[entry.key] = entry.ts
        if self._rows[sensor] == 1 and entry.ts < self._latest_repeat_ms.get(entry.key, entry.ts):
            self.goes_back_at = line


def in_time_order(rows: Rows, notes: list[str], can_wait: bool) -> Rows:
    """A file is sorted if it needs to be. A pipe may never end, so it only gets a warning."""
    for first in rows:
        if isinstance(first[1], Reading):
            rows = chain([first], rows)
            is_pieces = first[1].is_piecemeal and not first[1].ends_round
            yield from rows if not is_pieces else _sorted(rows, notes) if can_wait else _watched(rows, notes)
            return
        yield first


def _watched(rows: Rows, notes: list[str]) -> Rows:
    order = SensorOrder()
    for row in rows:
        order.follow(*row)
        yield row
    if order.goes_back_at:
        notes.append(
            f"Warning: the time goes back on {order.goes_back_at}, where another sensor begins. Rows that are grouped "
            "by sensor do not make true vectors; give them as a file, and not through a pipe, to have them sorted."
        )


def _sorted(rows: Rows, notes: list[str]) -> Rows:
    order, failures = SensorOrder(), list[FileError]()

    def packed() -> Iterator[tuple[int | None, bytes]]:
        ts = None
        try:
            for line, entry in rows:
                order.follow(line, entry)
                ts = entry.ts if isinstance(entry, Reading) and entry.ts is not None else ts
                kept = (entry.kind, entry.reason, entry.item) if isinstance(entry, Rejected) else entry
                yield ts, pickle.dumps((line, kept))
        except FileError as error:  # the rows before it still count
            failures.append(error)

    try:
        with closing(sqlite3.connect("")) as table:  # a private file, which spills to TMPDIR
            table.execute("CREATE TABLE rows (ts, row)")
            table.executemany("INSERT INTO rows VALUES (?, ?)", packed())
            notes += ["Sorted by time, as its rows were grouped by sensor."] * bool(order.goes_back_at)
            for (row,) in table.execute(f"SELECT row FROM rows ORDER BY {'ts, ' * bool(order.goes_back_at)}rowid"):
                line, entry = pickle.loads(row)
                if isinstance(entry, Reading):
                    entry.layout = Layout.shared(*astuple(entry.layout))
                yield line, Rejected(*entry) if type(entry) is tuple else entry
    except sqlite3.Error as error:
        raise FileError(f"cannot sort the rows in a temporary file (see TMPDIR): {error}") from None
    if failures:
        raise failures[0]
