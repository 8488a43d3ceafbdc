"""The top of a table: its separator, its column names, and where its rows begin."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high

from argand.readings.files.errors import FileError
from argand.readings.files.lines import NumberedLine
from argand.readings.files.numbers import is_number, is_text
from argand.readings.files.records import SPACES, Record, split_line, split_records
from argand.readings.files.settings import FileSettings
from argand.readings.reading import quoted

# Commas and spaces come last because they also occur inside the numbers and dates of other tables.
SEPARATORS = ("\t", ";", "|", ",", SPACES)
ONE_COLUMN = "\x1f"
HEAD_LINES = 200
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[°%µμ²³].*|\w{1,4}/\w{1,4}|deg ?\w*|units?"
    r"|[kmc]?(m|g|s|v|a|w|wh|hz|pa|bar|n|nm|l)|[cfkh]|sec|min|rpm|ppm|psi|lux|lx|dbm?|hpa",
    re.IGNORECASE,
)


class NoRows(FileError):
    """The lines so far hold no row of the table. More lines may."""


@dataclass(frozen=True)
class Head:
    separator: str
    names: list[str]  # one for each column, empty where it has none
    first_line: int
    sample: list[Record]  # the rows that have a cell for each column
    notes: list[str]


def find_head(lines: list[NumberedLine], settings: FileSettings) -> Head:
    separator = _separator([line for _, line in lines[:HEAD_LINES]], settings)
    records = [record for record in split_records(lines, separator) if not is_blank(record[1])]
    start = _first_full_row(records[:HEAD_LINES])
    header = None if settings.header is False else _header(records, start, bool(settings.header))
    notes = []
    if header is None:
        while start and records[start - 1][1] and not is_text(records[start - 1][1][0]):
            start -= 1
        names, titles, rows = [], records[:start], records[start:]
        notes.append("No header: the columns are column_1, column_2 and so on (--header if the first row names them).")
    else:
        names, titles, rows = _names(records[header][1]), records[:header], records[header + 1 :]
        if header + 1 < start and _is_units(rows[0][1]):
            notes.append(f"Skipped line {rows.pop(0)[0]}: a row of units.")
    if titles:
        notes.insert(0, f"Skipped {len(titles)} line(s) above the table, starting with {quoted(lines[0][1])}.")
    if not rows:
        raise NoRows(f"there are no rows below the header on line {records[-1][0]}")
    names = _name_every_column(names, rows, dict(lines)[rows[0][0]].startswith('"'))
    sample = [(line, fitted) for line, cells in rows if (fitted := fit(cells, len(names)))]
    if not any(is_number(cell) for _, cells in sample for cell in cells):
        line, cells = records[start]
        options = "--decimal comma for one column with decimal commas" if len(names) == 1 else "--no-header for a title"
        raise NoRows(f"line {line} has {len(cells)} cells, but the header above it has {len(names)}; use {options}")
    return Head(separator, names, rows[0][0], sample, notes)


def is_blank(cells: list[str]) -> bool:
    return bool(cells) and not "".join(cells).strip()


def fit(cells: list[str], width: int) -> list[str] | None:
    """The row without its trailing separators, if it has a cell for each column."""
    return cells[:width] if len(cells) == width or is_blank(cells[width:]) else None


def _separator(lines: list[str], settings: FileSettings) -> str:
    rows = {separator: sum(_splits_into_numbers(line, separator) for line in lines[-40:]) for separator in SEPARATORS}
    rows[ONE_COLUMN] = sum(is_number(line.strip('"')) for line in lines[-40:])
    if settings.decimal == "comma" and rows[ONE_COLUMN] >= rows[","]:
        del rows[","]
    most = max(rows.values())
    return next(separator for separator, count in rows.items() if count * 2 > most or not most)


def _splits_into_numbers(line: str, separator: str) -> bool:
    cells = split_line(line, separator)
    numbers = [cell for cell in cells[:100] if is_number(cell) and not cell.endswith(",")]
    if len(cells) < 2 or (separator != "," and cells[0].endswith((",", ";"))):
        return False
    return len(numbers) * 2 > len(cells[:100]) if separator == SPACES else bool(numbers)


def _first_full_row(records: list[Record]) -> int:
    """The first record with most of a usual row's numbers, which a title such as `Rate,100` has not."""
    counts = [sum(map(is_number, cells)) for _, cells in records]
    if not any(counts):
        raise NoRows("found no row with a number in it; expected a table of numbers or JSON Lines")
    usual = median_high(count for count in counts if count)
    return next(index for index, count in enumerate(counts) if count * 2 > usual)


def _header(records: list[Record], start: int, is_certain: bool) -> int | None:
    """The record that best puts names above the first full row's numbers."""
    row = records[start][1]
    numeric = [index for index, cell in enumerate(row) if is_number(cell)]

    def merit(index: int) -> tuple[int, bool]:
        line, cells = records[index]
        if _filled_width(cells) == _filled_width(row) - 1:
            named = max(_names_above(numeric, cells), _names_above(numeric, ["", *cells]))
        else:
            named = _names_above(numeric, cells)
        is_set_apart = records[index + 1][0] > line + 1
        return named, not is_set_apart

    candidates = range(start)
    # Of equals the first is the header and the others are units or bad rows, but one cell may as well be a title.
    best = max(reversed(candidates) if len(row) == 1 else candidates, key=merit, default=None)
    if best is not None and merit(best)[0] * 2 > len(numeric):
        return best
    if is_certain or _is_numbered_header(row, records[start + 1 : start + 2]):
        return start
    above = records[start - 1][1] if start else []
    is_too_short = (len(above) > 1 or is_number(",".join(row))) and above and all(map(is_text, above))
    return start - 1 if is_too_short else None


def _names_above(numeric: list[int], cells: list[str]) -> int:
    named = {index for index, cell in enumerate(cells) if is_text(cell)}
    if len(cells) > 1 and 1 in named and not cells[0].strip():
        named.add(0)  # an index column has no name
    return len(named.intersection(numeric))


def _is_numbered_header(cells: list[str], following: list[Record]) -> bool:
    """pandas names unnamed columns 0, 1, 2..., after an empty cell if it writes its index."""
    names = cells if cells[0] else cells[1:]
    if len(names) < 2 or names != [str(index) for index in range(len(names))]:
        return False
    return not cells[0] or any("." in cell for _, row in following for cell in row)


def _is_units(cells: list[str]) -> bool:
    return any(_UNIT.fullmatch(cell.strip()) for cell in cells) and not any(map(is_number, cells))


def _names(cells: list[str]) -> list[str]:
    names = [" ".join(cell.split()) for cell in cells[: _filled_width(cells)]]
    if names and names[0].startswith("# "):  # NumPy writes its header as a comment
        names[0] = names[0][2:]
    return names


def _filled_width(cells: list[str]) -> int:
    return next((len(cells) - index for index, cell in enumerate(reversed(cells)) if cell.strip()), 0)


def _name_every_column(names: list[str], rows: list[Record], starts_with_quote: bool) -> list[str]:
    if not names:
        width = Counter(len(cells) for _, cells in rows if cells).most_common(1)[0][0]
        is_last_used = any(_filled_width(cells) == width for _, cells in rows)
        return [""] * (width if is_last_used else width - 1)
    row_names = [cells[0] for _, cells in rows if _filled_width(cells) == len(names) + 1]
    if len(row_names) * 2 > len(rows) and (starts_with_quote or _are_row_names(row_names)):
        return ["", *names]  # R writes no header cell above its row names
    return names


def _are_row_names(cells: list[str]) -> bool:
    if all(cell.isdecimal() and len(cell) < 19 for cell in cells):
        return len(cells) > 2 and all(int(after) == int(before) + 1 for before, after in pairwise(cells))
    return len(set(cells)) == len(cells) > 1 and all(map(is_text, cells))
