"""This module reads times in their many written forms as epoch milliseconds, and writes times for people."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from argand.readings.reading import Rejected, quoted

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The size of an epoch number tells its unit, for every date from March 1973 to the year 5138.
SECONDS_END, MILLISECONDS_END, MICROSECONDS_END, NANOSECONDS_END = 10**11, 10**14, 10**17, 10**20
FIRST_MS, LAST_MS = -62_135_596_800_000, 253_402_300_799_999  # These are the years 1 to 9999.
# These are the years 1990 to 2100. A number outside them is more often an uptime, a day count or a date in digits.
EPOCH_MS_RANGE = range(631_152_000_000, 4_102_444_800_000)
SPREADSHEET_EPOCH_DAYS = 25_569  # This is a spreadsheet's day count for 1 January 1970.
ORDERS = ("dmy", "mdy", "ymd")  # As a time format, one of these gives only the order of a date's numbers.
UNITS_MS = {"days": 86_400_000, "hours": 3_600_000, "minutes": 60_000, "seconds": 1000, "ms": 1}

CLOCK = re.compile(
    r"(\d{1,2})[:.]((?<=:)\d\d(?::\d\d(?:[.,]\d+)?)?|\d\d\.\d\d) ?([ap]m)? ?(?:z|utc|gmt|[a-z]{0,5}([+-][\d:]+))?",
    re.IGNORECASE,
)
DATE = re.compile(r"(\d{1,4}|[A-Za-z]{3,9})([-/. ])(\d{1,2}|[A-Za-z]{3,9}),?\2(\d{1,4})(?:[ T,]+(.+))?")
# A time may be split over fields with these names and ranges. A day of the year replaces the month and the day.
PARTS = {
    "year": (re.compile(r"(?i:#?(year|yr|yy|yyyy))"), range(1900, 2100)),
    "month": (re.compile(r"(?i:month|mon?|mnth|mm)"), range(1, 13)),
    "day": (re.compile(r"(?i:day|dd|dy)"), range(1, 32)),
    "day of the year": (re.compile(r"(?i:doy|day[ _]?of[ _]?year|julian[ _]?day)"), range(1, 367)),
    "hour": (re.compile(r"(?i:hour|hr|hh)"), range(25)),
    "minute": (re.compile(r"(?i:minute|min|mn|mm)"), range(60)),
    "second": (re.compile(r"(?i:second|sec|ss)"), range(61)),
}
_NAIVE_EPOCH = EPOCH.replace(tzinfo=None)
_MILLISECOND = timedelta(milliseconds=1)
_HEADING_ZONE = re.compile(r"(?:GMT|UTC) ?([+-])(\d\d?)(?::?(\d\d))?")
_NO_ZONE = re.compile(r"[^:]*(:[\d:.,]+ ?([AaPp][Mm])?)?")
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTHS = {name: str(number) for number, name in enumerate(_MONTH_NAMES, 1)}


def epoch_ms(time: Any, time_format: str | None = None) -> int:
    """Read a date (UTC unless it gives a zone) or a number of epoch seconds, ms, µs or ns, or follow `time_format`."""
    if type(time) is int and time_format is None and 0 <= time < MILLISECONDS_END:
        return time * 1000 if time < SECONDS_END else time
    try:
        ms = _read_text(time, time_format) if type(time) is str else _read(time, time_format)
    except (ValueError, TypeError, OverflowError, re.error):
        if time_format:
            raise Rejected("bad_field", f"the time {quoted(time)} does not fit --time-format {time_format}") from None
        raise Rejected("bad_field", f"the time {quoted(time)} cannot be read; give --time-format") from None
    if not FIRST_MS <= ms <= LAST_MS:
        raise Rejected("bad_field", f"the time {quoted(time)} is outside the years 1 to 9999")
    return ms


def time_or_none(time: Any, time_format: str | None = None) -> int | None:
    try:
        return epoch_ms(time, time_format)
    except Rejected:
        return None


def is_plausible_time(time: Any, time_format: str | None = None) -> bool:
    """Say whether a value, which may be something else, can be read as a time from 1990 to 2100."""
    try:
        return epoch_ms(time, time_format) in EPOCH_MS_RANGE
    except Rejected:
        return False


def from_parts(parts: Sequence[str], values: Sequence[Any], time_format: str | None) -> int:
    """Join a time that is given in several fields. Each part is `date`, `clock` or one of `PARTS`."""
    given = dict(zip(parts, values, strict=True))
    try:
        if "date" in given:
            ms = epoch_ms(given.pop("date"), time_format)
        else:
            year, month, day = (int(float(given.pop(part, 1))) for part in ("year", "month", "day"))
            ms = _since_epoch(datetime(year, month, day, tzinfo=UTC))
        if clock := given.pop("clock", None):
            ms += _read(f"1970-01-01 {clock}", None)
        numbers = {part: float(value or 0) for part, value in given.items()}
        ms += round(UNITS_MS["days"] * (numbers.pop("day of the year", 1) - 1))
        return epoch_ms((ms + sum(UNITS_MS[f"{part}s"] * number for part, number in numbers.items())) / 1000)
    except (ValueError, TypeError, OverflowError):
        raise Rejected("bad_field", f"{quoted(list(values))} is not a time") from None


def heading_zone_ms(name: str) -> int:
    """Return the offset from UTC in a column's heading such as `Date Time, GMT-05:00`, or 0 if it has none."""
    zone = _HEADING_ZONE.search(name)
    return int(f"{zone[1]}60000") * (60 * int(zone[2]) + int(zone[3] or 0)) if zone else 0


def lacks_zone(time: Any) -> bool:
    return type(time) is str and bool(DATE.fullmatch(time) or CLOCK.fullmatch(time)) and bool(_NO_ZONE.fullmatch(time))


def iso_time(ms: int) -> str:
    """Write a time to the second. A Kafka record's own time can be any number, even one beyond the calendar."""
    if not FIRST_MS <= ms <= LAST_MS:
        return f"{ms} ms"
    return (EPOCH + timedelta(milliseconds=ms)).isoformat(timespec="seconds").replace("+00:00", "Z")


def span_text(ms: float) -> str:
    """Write a duration in the largest unit of which it has at least two, such as `3.5 hours`."""
    unit = next((unit for unit, size in UNITS_MS.items() if ms >= 2 * size), "ms")
    return f"{ms / UNITS_MS[unit]:,.{int(ms < 10 * UNITS_MS[unit])}f} {unit}"


def _read(time: Any, time_format: str | None) -> int:
    if isinstance(time, datetime):
        return _since_epoch(time)
    if time_format == "spreadsheet":  # Day counts are written with few digits, so they are good only to the second.
        return 1000 * round((float(str(time).replace(",", ".")) - SPREADSHEET_EPOCH_DAYS) * 86_400)
    if time_format not in (None, "epoch", *ORDERS):
        return _since_epoch(datetime.strptime(str(time), time_format or ""))
    if type(time) is not str:
        return _from_number(time)
    if ":" not in time and (number := time.replace(",", ".")).replace(".", "", 1).isdigit():
        return _from_number(float(number) if "." in number else int(number))
    try:
        return _since_epoch(datetime.fromisoformat(time))
    except ValueError:
        return _since_epoch(datetime.fromisoformat(_as_iso(time.strip(), time_format)))


# A text is read once for its kind and once for its value, and many machines report at the same time.
_read_text = lru_cache(maxsize=4096)(_read)


def _as_iso(text: str, order: str | None) -> str:
    """Rewrite a date in ISO 8601, or raise `ValueError` if that would take a guess at the order of its numbers."""
    if not (date := DATE.fullmatch(text)) or not (clock := CLOCK.fullmatch(date[5] or "0:00")):
        raise ValueError(text)
    first, mark, second, third = date.groups()[:4]
    if len(first) == 4 and first.isdigit():
        order = "ymd"
    elif first.isalpha():
        order = "mdy"
    elif order not in ORDERS and (second.isalpha() or (mark == "." and len(third) == 4)):
        order = "dmy"
    named = dict(zip(order or "", (first, second, third), strict=True))
    year, month, day = named["y"], _MONTHS.get(named["m"][:3].lower(), named["m"]), named["d"]
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year  # POSIX reads a year of two digits in this way.
    hour, rest, half, zone = clock.groups("")
    rest = rest if ":" in rest else rest.replace(".", ":")
    if half:
        hour = str(int(hour) % 12 + 12 * (half.lower() == "pm"))
    return f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}:{rest}{zone}"


def _since_epoch(moment: datetime) -> int:
    return (moment - (EPOCH if moment.tzinfo else _NAIVE_EPOCH)) // _MILLISECOND


def _from_number(time: Any) -> int:
    if type(time) not in (int, float) or not (size := abs(time)) < NANOSECONDS_END:
        raise ValueError(time)
    if size < SECONDS_END:
        return round(float(time) * 1000)
    return int(time // (1 if size < MILLISECONDS_END else 1000 if size < MICROSECONDS_END else 1_000_000))
