"""Finds a file that holds one machine after another, in a column that was not recognised as the key.

The check of a file's first rows cannot see this, because most or all of them are of the first machine.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from argand.readings.files.errors import FileError
from argand.readings.plan import shell_quoted
from argand.readings.reading import quoted

ROWS_BEHIND = 50  # The time has started again if this many rows in a row are older than the latest one.


def opening_names(columns: dict[str, list[str]]) -> dict[str, str]:
    """Return the first text of each column that begins with a long run of it, and never returns to it."""
    names = {}
    for name, column in columns.items():
        count = column.count(column[0])
        if count > ROWS_BEHIND and len(set(column[:count])) == 1:
            names[name] = column[0]
    return names


class RestartCheck:
    """Refuses a file whose time starts again just where a text that had been constant changes.

    `first_names` has the texts that could name the first machine, and `texts_in` finds those fields in one record.
    """

    def __init__(self, first_names: dict[str, str], texts_in: Callable[[int, Any], dict[str, str]]) -> None:
        self._first_names, self._texts_in = first_names, texts_in
        self._latest_ms = -math.inf
        self._latest: tuple[Sequence[int], Sequence[Any], int] = (), (), 0  # The latest record's block, and its row.
        self._rows_behind = 0

    def follow(self, times: Sequence[int | None], lines: Sequence[int], records: Sequence[Any]) -> None:
        for row, time_ms in enumerate(times):
            if time_ms is None:
                continue
            if time_ms >= self._latest_ms:
                self._latest_ms, self._latest, self._rows_behind = time_ms, (lines, records, row), 0
                continue
            self._rows_behind += 1
            if self._rows_behind == ROWS_BEHIND:
                self._compare_with_latest(self._texts_in(lines[row], records[row]))

    def _compare_with_latest(self, after: dict[str, str]) -> None:
        lines, records, row = self._latest
        before = self._texts_in(lines[row], records[row])
        for name, text in self._first_names.items():
            if before.get(name) == text and after.get(name, text) != text:
                raise FileError(
                    f"the time starts again after line {lines[row]}, where {quoted(name)} changes: give --key "
                    f"{shell_quoted(name)} if it names the machine, or --ignore {shell_quoted(name)} to pool the rows"
                )
