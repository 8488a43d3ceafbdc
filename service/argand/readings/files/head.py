"""This module finds the head of a table: its separator, its column names, and the line where its rows begin."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, takewhile
from statistics import median_high

from argand.model.settings import MAX_FEATURES
from argand.readings.fields import kind_of_text
from argand.readings.files.errors import FileError
from argand.readings.files.lines import NumberedLine
from argand.readings.files.numbers import is_number, is_text, values_by_mark
from argand.readings.files.records import SPACES, NumberedRow, split_line, split_records
from argand.readings.files.settings import FileSettings
from argand.readings.names import MACHINE_NAMES, normalised, why_not_a_sensor
from argand.readings.reading import quoted
from argand.readings.times import CLOCK, DATE
from argand.readings.values import BOOLEAN_WORDS, UNIT

# Commas and spaces come last because they also occur inside the numbers and dates of other tables.
SEPARATORS = ("\t", ";", "|", ",", SPACES)
ONE_COLUMN = "\x1f"  # A table with one column is given this separator, which text does not contain.
HEAD_LINES = 200  # The first row of numbers must be within this many lines.
SEPARATOR_LINES = 40  # The separator is judged by the last so many of those lines.
MAX_COLUMNS = 8 * MAX_FEATURES
_UNIT = re.compile(
    rf"[(\[].*[)\]]|.*[°%µμ²³].*|\w{{1,4}}/\w{{1,4}}|deg ?\w*|units?|volts?|rn|{UNIT.pattern}", re.IGNORECASE
)
ANNOTATIONS = ("#group", "#datatype", "#default")  # InfluxDB writes such lines above each of its tables.


class NoRows(FileError):
    """The lines so far hold no row of the table. More lines may."""


@dataclass(frozen=True)
class Head:
    separator: str
    names: list[str]  # There is one for each column. It is empty if the column has no name.
    first_line: int
    sample: list[NumberedRow]  # These are the first rows that have a cell for each column.
    notes: list[str]


def find_head(lines: list[NumberedLine], settings: FileSettings) -> Head:
    """Find the table in a file's first lines, below any titles, or raise `NoRows`."""
    if not (lines := [line for line in lines if not line[1].startswith(ANNOTATIONS)]):
        raise NoRows("it has annotations, and no table")
    separator = _separator([line for _, line in lines[:HEAD_LINES][-SEPARATOR_LINES:]], settings)
    records = [record for record in split_records(lines, separator) if not is_blank(record[1])]
    if records and (width := median_high(len(cells) for _, cells in records)) > MAX_COLUMNS:
        raise FileError(f"{width} columns are more than the limit of {MAX_COLUMNS}, or {MAX_FEATURES} features")
    above = _start_of_longest_table(records)
    start = above + _first_full_row(records[above : above + HEAD_LINES])
    header = None if settings.header == "no" else _header(records, above, start, settings.header == "yes")
    notes = []
    if header is None:
        while start and _starts_with_value(records[start - 1][1]):
            start -= 1
        names, titles, rows = [], records[:start], records[start:]
        notes.append("No header, so the columns are numbered; use --header yes if the first row names them.")
    else:
        names, titles, rows = _names(records[header][1], separator), records[:header], records[header + 1 :]
        about = list(takewhile(lambda row: not has_values(row[1]), records[header + 1 : start]))
        if any(_is_units(cells) for _, cells in about):
            for line, cells in about:
                content = "a row of units" if _is_units(cells) else "more about the columns"
                notes.append(f"Skipped line {line}: {content}.")
                del rows[0]
    if titles:
        notes.insert(0, f"Skipped {len(titles)} line(s) above the table, starting with {quoted(lines[0][1])}.")
    if not rows:
        raise NoRows(f"there are no rows below the header on line {records[-1][0]}")
    names = _name_every_column(names, rows, dict(lines)[rows[0][0]].startswith('"'))
    sample = [(line, fitted) for line, cells in rows if (fitted := fit(cells, len(names)))]
    if not any(_is_measurement(cell) for _, cells in sample for cell in cells):
        raise NoRows(_mismatch(records[start], len(names)))
    return Head(separator, names, rows[0][0], sample, notes)


def _mismatch(row: NumberedRow, width: int) -> str:
    """Return the error message for a row that does not fit the header."""
    line, cells = row
    if width == 1 and is_number(",".join(cells)):
        return f"line {line}: {quoted(','.join(cells))} is one number with --decimal comma and two with --header no"
    return f"line {line} has {len(cells)} cells, but the header has {width}; use --header no if that is a title"


def is_date(cell: str) -> bool:
    return bool(DATE.fullmatch(cell.strip()))


def has_values(cells: list[str]) -> bool:
    return any(is_number(cell) or is_date(cell) for cell in cells)


def is_header(cells: list[str]) -> bool:
    """Say whether a row among others has only names, which all differ."""
    return len(set(cells)) == len(cells) > 1 and all(map(is_text, cells)) and not has_values(cells)


def is_blank(cells: list[str]) -> bool:
    return bool(cells) and not "".join(cells).strip()


def fit(cells: list[str], width: int) -> list[str] | None:
    """Return the row without its empty trailing cells, or None unless that leaves a cell for each column."""
    return cells[:width] if len(cells) == width or is_blank(cells[width:]) else None


def _separator(lines: list[str], settings: FileSettings) -> str:
    """Return the first separator that finds numbers in over half as many lines as the best one does."""
    rows = {separator: sum(_splits_into_numbers(line, separator) for line in lines) for separator in SEPARATORS}
    rows[ONE_COLUMN] = sum(is_number(line.strip('"')) for line in lines)
    if settings.decimal == "comma" and rows[ONE_COLUMN] >= rows[","]:
        del rows[","]
    most = max(rows.values())
    return next(separator for separator, count in rows.items() if count * 2 > most or not most)


def _splits_into_numbers(line: str, separator: str) -> bool:
    cells = split_line(line, separator)[:MAX_FEATURES]
    if len(cells) < 2 or cells[0].endswith((",", ";")):  # The split is only at padding after the real separator.
        return False
    if separator != SPACES:
        return any(map(_is_measurement, cells))
    return sum(map(is_number, cells)) * 2 > sum(not (is_date(cell) or CLOCK.fullmatch(cell)) for cell in cells)


def _is_measurement(cell: str) -> bool:
    """Say whether a cell is a number, or JSON that may hold some."""
    return is_number(cell) or (cell.endswith("}") and kind_of_text(cell, None) == "packed")


def _start_of_longest_table(records: list[NumberedRow]) -> int:
    """Return the index at which the longest table begins, so that a short summary above the readings is skipped.

    Each further table begins with a header below a blank line.
    """
    starts = [
        at for at in range(1, len(records)) if records[at][0] > records[at - 1][0] + 1 and is_header(records[at][1])
    ]
    starts = [at for at in starts if any(has_values(cells) for _, cells in records[:at])]
    if not starts or any(records[starts[0]][1] == cells for _, cells in records[: starts[0]]):
        return 0
    return max(pairwise([0, *starts, len(records)]), key=lambda table: table[1] - table[0])[0]


def _first_full_row(records: list[NumberedRow]) -> int:
    """Return the index of the first record with most of a usual row's numbers, unlike a title such as `Rate,100`."""
    counts = [sum(map(_is_measurement, cells)) for _, cells in records]
    if not any(counts):
        raise NoRows("found no row with a number in it; expected a table of numbers or JSON Lines")
    usual = median_high(count for count in counts if count)
    full = [index for index, count in enumerate(counts) if count * 2 > usual]
    width = median_high(len(records[index][1]) for index in full)

    def is_preamble(cells: list[str]) -> bool:
        """Say whether a line is wider than the table and mostly text, as one with a logger's serial numbers is."""
        return len(cells) > width and not _starts_with_value(cells) and 2 * sum(map(is_text, cells)) > len(cells)

    return next(index for index in full if not is_preamble(records[index][1]))


def _header(records: list[NumberedRow], top: int, start: int, is_certain: bool) -> int | None:
    """Return the index of the header, which best puts names above the numbers of the first full row, or None.

    The table begins at `top`, and its first full row is at `start`. `is_certain` says that it has a header.
    """
    row = records[start][1]
    numeric = [index for index, cell in enumerate(row) if _is_measurement(cell)]

    def merit(index: int) -> tuple[int, bool, bool, bool]:
        line, cells = records[index]
        named = _names_above(numeric, cells)
        if _filled_width(cells) == _filled_width(row) - 1:  # It may be R's header, which starts at the second column.
            named = max(named, _names_above([column - 1 for column in numeric], cells))
        is_next_to_table = records[index + 1][0] == line + 1
        names = [cell for cell in cells if cell.strip()]
        return named, 2 * len(set(names)) > len(names), len(cells) >= _filled_width(row), is_next_to_table

    candidates = [index for index in range(top, start) if not any(map(is_date, records[index][1][:1]))]
    # In a tie the first is the header, and the others are units or bad rows. With one column the last is, because a
    # title looks the same as a header.
    best = max(reversed(candidates) if len(row) == 1 else candidates, key=merit, default=None)
    if best is not None and merit(best)[0] * 2 > len(numeric):
        return best
    above = records[start - 1][1] if start - 1 in candidates else []
    if is_certain:
        return start - 1 if _filled_width(above) >= len(row) else start
    if _is_numbered_header(row, records[start + 1 : start + 2]):
        return start
    # A header that is too short for its rows is an error to report, not a title to skip.
    is_short_header = (len(above) > 1 or is_number(",".join(row))) and above and all(map(is_text, above))
    return start - 1 if is_short_header else None


def _starts_with_value(cells: list[str]) -> bool:
    return bool(cells) and (not is_text(cells[0]) or is_date(cells[0]))


def _names_above(numeric: list[int], cells: list[str]) -> int:
    """Count the numeric columns that these cells name. A word such as `on`, elsewhere a value, counts as a name."""
    words = [is_text(cell) or cell.strip().lower() in BOOLEAN_WORDS for cell in cells]
    named = {index for index, cell in enumerate(cells) if words[index] and not is_date(cell)}
    if len(cells) > 1 and 1 in named and not cells[0].strip():
        named.add(0)  # An index column has no name.
    return len(named.intersection(numeric))


def _is_numbered_header(cells: list[str], following: list[NumberedRow]) -> bool:
    """Say whether a row is 0, 1, 2..., as pandas names unnamed columns. An empty cell comes first above its index."""
    names = cells if cells[0] else cells[1:]
    if len(names) < 2 or names != [str(index) for index in range(len(names))]:
        return False
    return not cells[0] or any("." in cell for _, row in following for cell in row)


def _is_units(cells: list[str]) -> bool:
    if cells and not "".join(cells).strip("- "):
        return True
    return not has_values(cells) and any(_UNIT.fullmatch(cell.strip()) for cell in cells if is_text(cell))


def _names(cells: list[str], separator: str) -> list[str]:
    names = [" ".join(cell.split()) for cell in cells[: _filled_width(cells)]]
    # NumPy writes its header as a comment.
    if names[:1] == ["#"] and separator == SPACES:
        return names[1:]
    if names:
        names[0] = names[0].removeprefix("# ")
    return names


def _filled_width(cells: list[str]) -> int:
    """Return the number of cells up to the last one that is not blank."""
    return next((len(cells) - index for index, cell in enumerate(reversed(cells)) if cell.strip()), 0)


def _name_every_column(names: list[str], rows: list[NumberedRow], starts_with_quote: bool) -> list[str]:
    """Return a name for each column, which is empty where the header has none."""
    if not names:
        width = Counter(len(cells) for _, cells in rows if cells).most_common(1)[0][0]
        return [""] * max(_filled_width(cells) for _, cells in rows if len(cells) == width)
    row_names = [cells[0] for _, cells in rows if _filled_width(cells) == len(names) + 1]
    # If the first name is that of a time or a label, and the second cell is a number, then it names the first cell.
    is_in_place = bool(why_not_a_sensor(names[0]) or normalised(names[0]) in MACHINE_NAMES) and all(
        is_number(cells[1]) and not is_number(cells[0]) for _, cells in rows if len(cells) > 1
    )
    if len(row_names) * 2 > len(rows) and not is_in_place and (starts_with_quote or _are_row_names(row_names)):
        return ["", *names]  # R writes no header cell above its row names.
    return names


def _are_row_names(cells: list[str]) -> bool:
    """Say whether the cells are consecutive numbers or distinct texts."""
    if all(map(is_number, cells)):
        numbers = [max(values_by_mark(cell).values()) for cell in cells]
        return len(cells) > 2 and all(after == before + 1 for before, after in pairwise(numbers))
    return len(set(cells)) == len(cells) > 1 and all(map(is_text, cells))
