"""A column of dates or times, read only where that takes no guessing."""

import re
from collections.abc import Callable
from functools import partial

from argand.readings.files.numbers import is_number
from argand.readings.reading import Rejected
from argand.readings.times import epoch_ms

# Rewrites a cell for `epoch_ms`, and passes on what it cannot read for that to reject.
TimeSpelling = Callable[[str], str]

# A number outside 1990 to 2100 is elapsed time, a spreadsheet's day count or a date in digits: not an epoch.
EPOCH_MS_RANGE = range(631_152_000_000, 4_102_444_800_000)
CLOCK = re.compile(r"(\d{1,2}):(\d\d(?::\d\d(?:[.,]\d+)?)?) ?([ap]m)? ?(z|utc|gmt|[+-][\d:]+)?", re.IGNORECASE)
_DATE = re.compile(r"(\d{1,4}|[A-Za-z]{3,9})([-/. ])(\d{1,2}|[A-Za-z]{3,9}),?\2(\d{1,4})(?:[ T,]+(.+))?")
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTHS = {name: str(number) for number, name in enumerate(_MONTH_NAMES, 1)}


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell.strip()))


def time_spelling(cells: list[str], any_number: bool) -> TimeSpelling | None:
    """The way to read most of these cells, if there is just one."""
    spellings: list[TimeSpelling] = [str, partial(_as_iso, day_first=True), partial(_as_iso, day_first=False)]
    as_is, day_first, month_first = ([_instant(spell(cell), any_number) for cell in cells] for spell in spellings)
    unread = [times.count(None) for times in (as_is, day_first, month_first)]
    if not cells or min(unread) * 2 > len(cells):
        return None
    if unread[0] == min(unread):
        return spellings[1] if any(map(is_number, cells)) else _in_evident_order
    if unread[1] == unread[2]:
        return _in_evident_order if day_first == month_first else None
    return spellings[unread.index(min(unread))]


def _in_evident_order(cell: str) -> str:
    """For a column that has not shown whether day or month comes first: a cell where that matters is left unread."""
    if cell[4:5] == "-" and len(cell) >= 19 and cell[13] == ":" and cell[-1] not in "CTMm":
        return cell
    iso = _as_iso(cell, day_first=True)
    return iso if iso == _as_iso(cell, day_first=False) else cell


def _instant(text: str, any_number: bool) -> int | None:
    try:
        instant = epoch_ms(text)
    except Rejected:
        return None
    return instant if any_number or instant in EPOCH_MS_RANGE or not is_number(text) else None


def _as_iso(cell: str, day_first: bool) -> str:
    if not (date := _DATE.fullmatch(cell)):
        return cell.replace(",", ".")
    first, mark, second, third, clock = date.groups()
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif first.isdigit() and (day_first or mark == "." or second.isalpha()):
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    if len(year) != 4:
        return cell
    return f"{year}-{_MONTHS.get(month[:3].lower(), month):0>2}-{day:0>2}T{_as_iso_clock(clock or '0:00')}"


def _as_iso_clock(text: str) -> str:
    if not (clock := CLOCK.fullmatch(text)):
        return text
    hour, rest, half, zone = clock.groups("")
    if half:
        hour = str(int(hour) % 12 + 12 * (half.lower() == "pm"))
    return f"{hour:0>2}:{rest}{'' if zone.isalpha() else zone}"
