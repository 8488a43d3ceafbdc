"""Times, as epoch milliseconds."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from argand.readings.names import EPOCH_MS_RANGE
from argand.readings.reading import Rejected, quoted

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The size of an epoch number tells its unit, for every date from March 1973 to the year 5138.
SECONDS_END, MILLISECONDS_END, MICROSECONDS_END, NANOSECONDS_END = 10**11, 10**14, 10**17, 10**20
FIRST_MS, LAST_MS = -62_135_596_800_000, 253_402_300_799_999  # the years 1 to 9999
SPREADSHEET, SPREADSHEET_EPOCH_DAYS = "spreadsheet", 25_569
UNITS_MS = {"days": 86_400_000, "hours": 3_600_000, "minutes": 60_000, "seconds": 1000, "ms": 1}


def epoch_ms(time: Any, time_format: str | None = None) -> int:
    """Read ISO 8601 (UTC unless it gives a zone), or epoch seconds, ms, µs or ns, or else the format given."""
    if type(time) is int and time_format is None and 0 <= time < MILLISECONDS_END:  # the commonest, at once
        return time * 1000 if time < SECONDS_END else time
    if not FIRST_MS <= (ms := _read(time) if time_format is None else _read_as(time, time_format)) <= LAST_MS:
        raise Rejected("bad_field", f"the time {quoted(time)} is outside the years 1 to 9999")
    return ms


def iso_time(ms: int) -> str:
    """To the second. A Kafka record's own time can be any number, and one beyond the calendar is shown as it is."""
    if not FIRST_MS <= ms <= LAST_MS:
        return f"{ms} ms"
    return (EPOCH + timedelta(milliseconds=ms)).isoformat(timespec="seconds").replace("+00:00", "Z")


def plausible_ms(time: Any, time_format: str | None = None) -> int | None:
    """For a field that may be something else."""
    try:
        return ms if (ms := epoch_ms(time, time_format)) in EPOCH_MS_RANGE else None
    except Rejected:
        return None


def _read_as(time: Any, time_format: str) -> int:
    try:
        if time_format == SPREADSHEET:  # to the second, as day counts are written with few digits
            return 1000 * round((float(time) - SPREADSHEET_EPOCH_DAYS) * 86_400)
        return _since_epoch(time if isinstance(time, datetime) else datetime.strptime(str(time), time_format))
    except (ValueError, TypeError, OverflowError, re.error):
        raise Rejected("bad_field", f"the time {quoted(time)} does not fit --time-format {time_format}") from None


def _read(time: Any) -> int:
    try:
        if type(time) is str:
            if not time.replace(".", "", 1).isdigit():
                return _since_epoch(datetime.fromisoformat(time.removesuffix(" UTC")))
            time = float(time) if "." in time else int(time)
        if isinstance(time, datetime):
            return _since_epoch(time)
        if type(time) in (int, float):
            return _from_number(time)
    except ValueError:
        pass
    raise Rejected("bad_field", f"the time {quoted(time)} is neither ISO 8601 nor an epoch number")


def _since_epoch(moment: datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(milliseconds=1)


def _from_number(time: float) -> int:
    size = abs(time)
    if size < SECONDS_END:
        return round(time * 1000)
    if size < MILLISECONDS_END:
        return int(time)
    if size < MICROSECONDS_END:
        return int(time // 1000)
    if size < NANOSECONDS_END:
        return int(time // 1_000_000)
    raise ValueError(time)


def span_text(ms: float) -> str:
    unit = next((unit for unit, size in UNITS_MS.items() if ms >= 2 * size), "ms")
    return f"{ms / UNITS_MS[unit]:,.{int(ms < 10 * UNITS_MS[unit])}f} {unit}"
