"""What each column of a table is for, judged by its name and its first values."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from argand.model.settings import MAX_FEATURES
from argand.readings.files.dates import CLOCK, TimeSpelling, is_date, time_spelling
from argand.readings.files.errors import FileError
from argand.readings.files.fields import Role, listed
from argand.readings.files.head import Head
from argand.readings.files.numbers import is_number, is_unknown
from argand.readings.names import ID_NAME, MACHINE_FIELDS, METADATA_NAME, TIME_NAME, may_be_time
from argand.readings.reading import quoted
from argand.readings.settings import ReadingSettings
from argand.readings.shapes import COMPANIONS, QUALITY_FIELDS, TYPED_VALUES, VALUES, bare, either_or, pairs_in
from argand.readings.times import plausible_ms

FLUX_COLUMNS = ("result", "table")  # with which InfluxDB begins each row
_INDEX_NAME = re.compile(r"|Unnamed: \d+")


@dataclass(frozen=True)
class Column:
    index: int
    name: str
    is_named: bool
    values: list[str]  # the known ones in the sample

    def is_numeric(self) -> bool:
        """A vote, so that no odd row decides. A repeated fault code does not outvote varied numbers either."""
        numbers: list[str] = []
        texts: list[str] = []
        for value in self.values:
            (numbers if is_number(value) else texts).append(value)
        return len(numbers) >= len(texts) or len(set(numbers)) > len(set(texts))


@dataclass
class Columns:
    every: list[Column]
    features: list[Column] = field(default_factory=list)  # with one sensor a row, the column of values
    texts: list[Column] = field(default_factory=list)
    id: Column | None = None
    key: Column | None = None
    sensor: Column | None = None
    tags: list[Column] = field(default_factory=list)  # with no key, InfluxDB's series names the machine
    quality: Column | None = None
    carried: Column | None = None
    time: list[Column] = field(default_factory=list)  # one, or a date and a time of day
    spell_time: TimeSpelling = str
    notes: list[str] = field(default_factory=list)

    def roles(self) -> dict[Role, list[Column]]:
        """The uses that some column has."""
        single: dict[Role, Column | None] = {
            "key": self.key,
            "id": self.id,
            "sensor": self.sensor,
            "quality": self.quality,
        }
        roles: dict[Role, list[Column]] = {"time": self.time, "key": self.tags}
        roles |= {role: [column] for role, column in single.items() if column}
        roles["value" if self.sensor else "feature"] = self.features
        return {role: columns for role, columns in roles.items() if columns}


def choose_columns(head: Head, settings: ReadingSettings, carry: str | None) -> Columns:
    chosen = _choose_labels(_columns(head), settings, carry)
    every = chosen.every
    _choose_sensor(chosen, head, settings)
    if not chosen.key and (_is_flux(head) or (chosen.sensor and chosen.sensor.name == "_field")):
        chosen.tags = [c for c in [*_unused(chosen, head), *filter(None, [chosen.id])] if _is_tag(c, chosen)]
        chosen.tags = [c for c in chosen.tags if c.name not in (*settings.ignore, *settings.feature, settings.id)]
    if settings.feature and not chosen.sensor:
        picked = {column.index: column for name in settings.feature for column in _group(every, name, "--feature")}
        chosen.features = list(picked.values())
    # With one sensor a row, a name that is no column's is a sensor's.
    ignored = {
        column.index
        for name in settings.ignore
        for column in (_matching(every, name) if chosen.sensor else _group(every, name, "--ignore"))
    }
    if not chosen.sensor:
        chosen.features = [column for column in chosen.features if column.index not in ignored]

    left_out: dict[str, list[Column]] = {}
    for column in _unused(chosen, head):
        reason = "ignored" if column.index in ignored else _why_no_feature(column, head)
        if reason is None and not (settings.feature or chosen.sensor):
            chosen.features.append(column)
        else:
            left_out.setdefault(reason or "not chosen", []).append(column)
    chosen.texts = [] if settings.feature or chosen.sensor else left_out.get("text", [])

    if len(chosen.features) > MAX_FEATURES:
        raise FileError(f"{len(chosen.features)} feature columns are more than the limit of {MAX_FEATURES}")
    reasons = [f"Left out ({reason}): {_listed(columns)}." for reason, columns in left_out.items()]
    if not chosen.features:
        raise FileError(" ".join([f"none of the columns is a feature: {_listed(every)}.", *reasons]))
    chosen.notes = [
        "One sensor a row." if chosen.sensor else f"Features ({len(chosen.features)}): {_listed(chosen.features)}.",
        *(f"{role.capitalize()}: {_listed(columns)}." for role, columns in chosen.roles().items() if role != "feature"),
        *([f"Labels: {quoted(chosen.carried.name)}."] if chosen.carried else []),
        *reasons,
    ]
    return chosen


def _choose_labels(every: list[Column], settings: ReadingSettings, carry: str | None) -> Columns:
    """The key, the id and the time: as the options say, or else by name among the columns that no option names."""
    chosen = Columns(every)
    chosen.key = _named(every, settings.key, "--key") if settings.key else None
    chosen.id = _named(every, settings.id, "--id") if settings.id else None
    chosen.carried = _named(every, carry, "--color, --teach or --failures") if carry else None
    named = [*settings.ignore, *settings.feature, settings.key, settings.id, settings.time, settings.sensor]
    taken = {column.index for name in named if name for column in _matching(every, name)}
    free = [column for column in every if column.index not in taken]
    chosen.id = chosen.id or _first(free, ["id"])
    chosen.key = chosen.key or _first(free, ["key", *MACHINE_FIELDS])
    if not settings.time:
        chosen.time, chosen.spell_time = _time(
            [column for column in free if column is not chosen.id], settings.time_format
        )
        return chosen
    time = _named(every, settings.time, "--time")
    spelling = time_spelling(time.values, True, settings.time_format) if time.values else str
    if spelling is None:
        example = quoted(time.values[0])
        raise FileError(
            f"--time {quoted(time.name)} has {example}, which cannot be read without guessing; give --time-format"
        )
    chosen.time, chosen.spell_time = _with_clock(time, free), spelling
    return chosen


def _choose_sensor(chosen: Columns, head: Head, settings: ReadingSettings) -> None:
    """As in a message, the usual names mean one sensor a row only if the value is the row's one measurement."""
    free = _unused(chosen, head)
    ignored = [column for name in settings.ignore for column in _matching(free, name)]
    free = [column for column in free if column not in ignored]
    measured = [c for c in free if c.values and not _why_no_feature(c, head) and bare(c.name) not in COMPANIONS]
    if settings.sensor:
        sensor = _named(chosen.every, settings.sensor, "--sensor")
        usual = _first(free, VALUES) if settings.value == "value" else None
        value = usual or _named(chosen.every, settings.value, "--value")
    else:
        by_name = {column.name: column for column in free}
        pairs = [
            pair
            for pair in pairs_in(tuple(by_name), settings.value)
            if pair.shape.may_be_numbered or not by_name[pair.name].is_numeric()
            if pair.value not in settings.feature
            if pair.shape.is_certain or all(column.name in (pair.name, pair.value) for column in measured)
        ]
        if not pairs or (pairs[0].shape.may_name_machine and not chosen.key):
            _refuse_to_pool(chosen, free, measured, settings)
            return
        sensor, value = by_name[pairs[0].name], by_name[pairs[0].value]
    chosen.sensor, chosen.features = sensor, [value]
    chosen.quality = next((c for name in QUALITY_FIELDS for c in free if bare(c.name) == name), None)
    if bare(value.name) in TYPED_VALUES:
        chosen.features = [column for column in free if bare(column.name) in TYPED_VALUES]


def _is_flux(head: Head) -> bool:
    return all(name in head.names[:3] for name in FLUX_COLUMNS)


def _is_tag(column: Column, chosen: Columns) -> bool:
    """In a pivoted table, the numbers are fields."""
    is_label = chosen.sensor or not column.is_numeric()
    return bool(is_label and column.values and column.name not in FLUX_COLUMNS and not _is_time(column))


def _refuse_to_pool(chosen: Columns, free: list[Column], measured: list[Column], settings: ReadingSettings) -> None:
    """One column of values beside one of recurring names holds several series, of machines or of sensors."""
    if chosen.key or settings.feature or len(measured) != 1 or measured[0].name.lower() not in VALUES:
        return
    for column in free:
        is_text = not column.is_numeric() and not _is_time(column) and bare(column.name) not in COMPANIONS
        if (is_text or bare(column.name) == "sensorid") and 1 < len(set(column.values)) < len(column.values):
            raise FileError(either_or(column.name))


def _unused(chosen: Columns, head: Head) -> list[Column]:
    used = {column.index for columns in chosen.roles().values() for column in columns}
    return [
        column
        for column in chosen.every
        if column.index not in used and column is not chosen.carried
        if column.is_named or column.values or not any(head.names)
    ]


def _columns(head: Head) -> list[Column]:
    columns = []
    taken: set[str] = set()
    copies: Counter[str] = Counter()
    for index, given in enumerate(head.names):
        name = stem = given or f"column_{index + 1}"
        while name in taken:
            copies[stem] += 1
            name = f"{stem}_{copies[stem] + 1}"
        taken.add(name)
        values = [cells[index].strip() for _, cells in head.sample if not is_unknown(cells[index])]
        columns.append(Column(index, name, bool(given), values))
    return columns


def _matching(columns: list[Column], name: str) -> list[Column]:
    return [column for column in columns if column.name == name] or [
        column for column in columns if column.name.lower() == name.strip().lower()
    ]


def _first(columns: list[Column], names: Iterable[str]) -> Column | None:
    return next((column for name in names for column in _matching(columns, name)), None)


def _named(columns: list[Column], name: str, option: str) -> Column:
    if len(matches := _matching(columns, name)) != 1:
        raise FileError(f"{option} {quoted(name)} matches no column; the columns are {_listed(columns)}")
    return matches[0]


def _group(columns: list[Column], name: str, option: str) -> list[Column]:
    """As in a message, `vib` may stand for `vib.rms` and `vib.peak`."""
    below = [column for column in columns if column.name.startswith(f"{name}.")]
    return below if below and not _matching(columns, name) else [_named(columns, name, option)]


def _time(columns: list[Column], time_format: str | None) -> tuple[list[Column], TimeSpelling]:
    candidates = [column for column in columns if _is_time(column)]
    for column in sorted(candidates, key=lambda column: (column.name != "ts", not TIME_NAME.fullmatch(column.name))):
        if spelling := time_spelling(column.values, column.name == "ts", time_format):
            return _with_clock(column, columns), spelling
    return [], str


def _with_clock(time: Column, columns: list[Column]) -> list[Column]:
    is_day = _holds_dates(time) and not any(":" in value for value in time.values)
    clocks = [other for other in columns if abs(other.index - time.index) == 1 and _holds_clocks(other)]
    return [time, *clocks[:1]] if is_day else [time]


def _is_time(column: Column) -> bool:
    has_epochs = may_be_time(column.name) and column.values and all(map(plausible_ms, column.values))
    return bool(TIME_NAME.fullmatch(column.name) or has_epochs or _holds_dates(column))


def _holds_dates(column: Column) -> bool:
    return sum(map(is_date, column.values)) * 2 > len(column.values) and not column.is_numeric()


def _holds_clocks(column: Column) -> bool:
    return sum(bool(CLOCK.fullmatch(value)) for value in column.values) * 2 > len(column.values)


def _why_no_feature(column: Column, head: Head) -> str | None:
    if _is_time(column):
        return "a second time, or one that cannot be read without guessing; give --time-format"
    if column.index == 0 and any(head.names) and _INDEX_NAME.fullmatch(head.names[0]):
        return "row names"
    if ID_NAME.fullmatch(column.name) or column.name.lower() in ("key", *MACHINE_FIELDS):
        return "an identifier"
    if METADATA_NAME.fullmatch(column.name) or (column.name in FLUX_COLUMNS and _is_flux(head)):
        return "metadata"
    return None if column.is_numeric() else "text"


def _listed(columns: list[Column]) -> str:
    return listed(column.name for column in columns)
