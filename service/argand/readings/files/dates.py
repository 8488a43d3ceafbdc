"""A column of dates or times, read only where that takes no guessing."""

import re
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from argand.readings.files.numbers import is_number, meanings
from argand.readings.names import EPOCH_MS_RANGE
from argand.readings.reading import Rejected
from argand.readings.times import EPOCH, SPREADSHEET, epoch_ms

# Rewrites a cell for `epoch_ms`, and passes on what it cannot read for that to reject.
TimeSpelling = Callable[[str], str]

SPREADSHEET_DAYS = 32_874, 73_051  # 1990 to 2100
CLOCK = re.compile(r"(\d{1,2}):(\d\d(?::\d\d(?:[.,]\d+)?)?) ?([ap]m)? ?(z|utc|gmt|[+-][\d:]+)?", re.IGNORECASE)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:[\d:.+Z-]+")
_DATE = re.compile(r"(\d{1,4}|[A-Za-z]{3,9})([-/. ])(\d{1,2}|[A-Za-z]{3,9}),?\2(\d{1,4})(?:[ T,]+(.+))?")
_YEAR_FIRST = re.compile(r"\d\d([-/])(0\d|1[0-2])\1([0-2]\d|3[01])(\D.*)?")
_HEADING_ZONE = re.compile(r"(?:GMT|UTC) ?([+-])(\d\d?)(?::?(\d\d))?")
_OWN_ZONE = re.compile(r":[\d.,]+ ?(Z|UTC|GMT|[+-][\d:]+)$")
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTHS = {name: str(number) for number, name in enumerate(_MONTH_NAMES, 1)}


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell.strip()))


def zone_ms(name: str, cells: list[str]) -> int:
    """The offset in a heading such as `Date Time, GMT-05:00`, for times that have no zone of their own."""
    if not (zone := _HEADING_ZONE.search(name)) or any(is_number(cell) or _OWN_ZONE.search(cell) for cell in cells):
        return 0
    return int(f"{zone[1]}60000") * (60 * int(zone[2]) + int(zone[3] or 0))


def time_spelling(cells: list[str], any_number: bool, time_format: str | None = None) -> TimeSpelling | None:
    """The way to read most of these cells, if there is just one."""
    if time_format is None and all(map(_may_be_day_count, cells)):
        if not _are_day_counts(cells):
            return None
        time_format = SPREADSHEET
    if time_format:
        spell = partial(_by_format, time_format=time_format)
        return spell if 2 * sum(spell(cell) != cell for cell in cells) > len(cells) else None
    spellings = [partial(_as_iso, day_first=day_first) for day_first in (None, True, False)]
    counts = [sum(_is_time(spell(cell), any_number) for cell in cells) for spell in spellings]
    most = max(counts)
    # 14/03/26 could as well be a day of 2014.
    may_start_with_year = counts[0] < most and all(map(_YEAR_FIRST.fullmatch, cells))
    is_order_in_doubt = counts[0] < counts[1] == counts[2] or may_start_with_year
    return None if not most or most * 2 < len(cells) or is_order_in_doubt else spellings[counts.index(most)]


def _by_format(cell: str, time_format: str) -> str:
    try:
        ms = epoch_ms(cell.replace(",", ".") if time_format == SPREADSHEET else cell, time_format)
    except Rejected:
        return cell
    return (EPOCH + timedelta(milliseconds=ms)).isoformat()


def _are_day_counts(cells: list[str]) -> bool:
    """Seconds would not have so many decimals, nor would those always come to whole 86,400ths."""
    seconds = [min(meanings(cell).values()) * 86_400 for cell in cells]
    is_long = any(len(re.split("[.,]", cell)[-1]) > 5 for cell in cells)
    return is_long and len(cells) > 2 and all(abs(each - round(each)) < 0.1 for each in seconds)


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
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year  # as POSIX has it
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
