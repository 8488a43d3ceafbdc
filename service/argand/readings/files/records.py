"""This module splits a table's lines into cells."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator

from argand.readings.files.lines import NumberedLine

# A row has the line on which it starts, and its cells. It has no cells if its quoting is broken.
NumberedRow = tuple[int, list[str]]

SPACES = " "  # As a separator, this stands for any run of white space.
MAX_LINES_IN_RECORD = 20  # A quoted cell may span at most this many lines.
_PADDED_QUOTE = re.compile(r'" +(?=[,;|\t]|$)')


def split_line(line: str, separator: str) -> list[str]:
    """Return a line's cells, or none at all if its quoting is broken."""
    if '"' not in line:
        return line.split(None if separator == SPACES else separator)
    return _split_quoted([line.rstrip(SPACES)], separator) or _split_quoted([_PADDED_QUOTE.sub('"', line)], separator)


def split_records(
    lines: Iterable[NumberedLine], separator: str, later: Iterable[list[NumberedLine]] = ()
) -> Iterator[NumberedRow]:
    """Yield the rows in some lines. A quoted cell may span lines, but a stray quote spoils only its own line.

    Where such a cell runs past the last line, batches of `later` lines are taken, and all of those are split too.
    """
    ahead, batches = deque(lines), iter(later)
    while ahead:
        number, line = ahead.popleft()
        cells = split_line(line, separator)
        if not cells and line.count('"') % 2:
            cells = _split_spanning(line, ahead, batches, separator)
        yield number, cells


def _split_spanning(
    first: str, ahead: deque[NumberedLine], later: Iterator[list[NumberedLine]], separator: str
) -> list[str]:
    lines = [first]
    for taken in range(MAX_LINES_IN_RECORD - 1):
        if taken == len(ahead):
            if (following := next(filter(None, later), None)) is None:
                break
            ahead += following
        lines.append(ahead[taken][1])
        if '"' in lines[-1] and (cells := _split_quoted(lines, separator)):
            for _ in lines[1:]:
                ahead.popleft()
            return cells
    return []


def _split_quoted(lines: list[str], separator: str) -> list[str]:
    ended = [line + "\n" for line in lines]
    try:
        return next(csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return []
