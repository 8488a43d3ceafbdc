"""A column of dates or times, read only where that takes no guessing."""

import re
from collections.abc import Callable
from functools import partial

from argand.readings.files.numbers import is_number, meanings
from argand.readings.reading import Rejected
from argand.readings.times import epoch_ms

# Rewrites a cell for `epoch_ms`, and passes on what it cannot read for that to reject.
TimeSpelling = Callable[[str], str]

# A number outside 1990 to 2100 is elapsed time, a spreadsheet's day count or a date in digits: not an epoch.
EPOCH_MS_RANGE = range(631_152_000_000, 4_102_444_800_000)
SPREADSHEET_DAYS = 32_874, 73_051  # the same years
CLOCK = re.compile(r"(\d{1,2}):(\d\d(?::\d\d(?:[.,]\d+)?)?) ?([ap]m)? ?(z|utc|gmt|[+-][\d:]+)?", re.IGNORECASE)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:[\d:.+Z-]+")
_DATE = re.compile(r"(\d{1,4}|[A-Za-z]{3,9})([-/. ])(\d{1,2}|[A-Za-z]{3,9}),?\2(\d{1,4})(?:[ T,]+(.+))?")
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTHS = {name: str(number) for number, name in enumerate(_MONTH_NAMES, 1)}


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell.strip()))


def time_spelling(cells: list[str], any_number: bool) -> TimeSpelling | None:
    """The way to read most of these cells, if there is just one."""
    if all(map(_may_be_day_count, cells)):
        return None
    spellings = [partial(_as_iso, day_first=day_first) for day_first in (None, True, False)]
    counts = [sum(_is_time(spell(cell), any_number) for cell in cells) for spell in spellings]
    most = max(counts)
    is_order_in_doubt = counts[0] < counts[1] == counts[2]
    return None if not most or most * 2 < len(cells) or is_order_in_doubt else spellings[counts.index(most)]


def _may_be_day_count(cell: str) -> bool:
    return any(SPREADSHEET_DAYS[0] <= number < SPREADSHEET_DAYS[1] for number in meanings(cell).values())


def _is_time(text: str, any_number: bool) -> bool:
    try:
        return epoch_ms(text) in EPOCH_MS_RANGE or any_number or not is_number(text)
    except Rejected:
        return False


def _as_iso(cell: str, day_first: bool | None) -> str:
    """Where the order of day and month is not known, a date that depends on it is left as it is."""
    if _ISO.fullmatch(cell) or not (date := _DATE.fullmatch(cell)):
        return cell.replace(",", ".")
    first, mark, second, third, clock = date.groups()
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif first.isalpha():
        month, day, year = first, second, third
    elif second.isalpha() or mark == "." or day_first:
        day, month, year = first, second, third
    elif day_first is False:
        month, day, year = first, second, third
    else:
        return cell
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
