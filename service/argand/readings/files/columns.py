"""What each column of a table is for, judged by its name and its first values."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from argand.model.settings import MAX_FEATURES
from argand.readings.files.dates import CLOCK, TimeSpelling, is_date, time_spelling
from argand.readings.files.errors import FileError
from argand.readings.files.head import Head
from argand.readings.files.numbers import is_number, is_unknown, meanings
from argand.readings.names import ID_NAME, TIME_NAME
from argand.readings.reading import quoted
from argand.readings.settings import ReadingSettings

_INDEX_NAME = re.compile(r"|Unnamed: \d+")
_LABEL_NAME = re.compile(r"(.*[ _])?(label|class|target|category|anomaly|changepoint|fault)", re.IGNORECASE)
MAX_NAMES_LISTED = 40
MIN_ROWS_TO_JUDGE = 10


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
    features: list[Column] = field(default_factory=list)
    texts: list[Column] = field(default_factory=list)
    id: Column | None = None
    key: Column | None = None
    carried: Column | None = None
    time: list[Column] = field(default_factory=list)  # one, or a date and a time of day
    spell_time: TimeSpelling = str
    notes: list[str] = field(default_factory=list)


def choose_columns(head: Head, settings: ReadingSettings, carry: str | None) -> Columns:
    every = _columns(head)
    chosen = Columns(key=_named(every, settings.key, "--key") if settings.key else None)
    ignored = {_named(every, name, "--ignore").index for name in settings.ignore}
    free = [column for column in every if column.index not in ignored and column is not chosen.key]
    chosen.carried = _named(every, carry, "--color") if carry else None
    chosen.id = next((column for column in free if column.name.lower() == "id"), None)
    chosen.key = chosen.key or next((column for column in free if column.name.lower() == "key"), None)
    chosen.time, chosen.spell_time = _time([column for column in free if column is not chosen.id])
    uses = {"Time": chosen.time, "Key": [chosen.key] if chosen.key else [], "Id": [chosen.id] if chosen.id else []}
    uses["Colour"] = [chosen.carried] if chosen.carried else []
    used = {column.index for columns in uses.values() for column in columns}

    left_out: dict[str, list[Column]] = {}
    for column in every:
        if column.index in used or not (column.is_named or column.values or not any(head.names)):
            continue
        reason = "ignored" if column.index in ignored else _why_no_feature(column, head)
        if reason is None:
            chosen.features.append(column)
        else:
            left_out.setdefault(reason, []).append(column)
    chosen.texts = left_out.get("text", [])

    if len(chosen.features) > MAX_FEATURES:
        raise FileError(f"{len(chosen.features)} feature columns are more than the limit of {MAX_FEATURES}")
    reasons = [f"Left out ({reason}): {_listed(columns)}." for reason, columns in left_out.items()]
    if not chosen.features:
        raise FileError(" ".join([f"none of the columns is a feature: {_listed(every)}.", *reasons]))
    chosen.notes = [
        f"Features ({len(chosen.features)}): {_listed(chosen.features)}.",
        *(f"{use}: {_listed(columns)}." for use, columns in uses.items() if columns),
        *reasons,
        *(
            f"Warning: the feature {quoted(column.name)} {doubt}; --ignore {quoted(column.name)} leaves it out."
            for column in chosen.features
            if (doubt := _doubt(column, is_last=column is every[-1]))
        ),
    ]
    return chosen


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


def _named(columns: list[Column], name: str, option: str) -> Column:
    matches = [column for column in columns if column.name == name] or [
        column for column in columns if column.name.lower() == name.strip().lower()
    ]
    if len(matches) != 1:
        raise FileError(f"{option} {quoted(name)} matches no column; the columns are {_listed(columns)}")
    return matches[0]


def _time(columns: list[Column]) -> tuple[list[Column], TimeSpelling]:
    candidates = [column for column in columns if TIME_NAME.fullmatch(column.name) or _holds_dates(column)]
    for column in sorted(candidates, key=lambda column: (column.name != "ts", not TIME_NAME.fullmatch(column.name))):
        if spelling := time_spelling(column.values, any_number=column.name == "ts"):
            is_day = _holds_dates(column) and not any(":" in value for value in column.values)
            clocks = [other for other in columns if abs(other.index - column.index) == 1 and _holds_clocks(other)]
            return [column, *clocks[:1]] if is_day else [column], spelling
    return [], str


def _holds_dates(column: Column) -> bool:
    return sum(map(is_date, column.values)) * 2 > len(column.values) and not column.is_numeric()


def _holds_clocks(column: Column) -> bool:
    return sum(bool(CLOCK.fullmatch(value)) for value in column.values) * 2 > len(column.values)


def _why_no_feature(column: Column, head: Head) -> str | None:
    if TIME_NAME.fullmatch(column.name) or _holds_dates(column):
        return "a second time, or one that cannot be read without guessing; ISO 8601 always can"
    if column.index == 0 and any(head.names) and _INDEX_NAME.fullmatch(head.names[0]):
        return "row names"
    if ID_NAME.fullmatch(column.name) or column.name.lower() == "key":
        return "an identifier"
    return None if column.is_numeric() else "text"


def _doubt(column: Column, is_last: bool) -> str | None:
    if _LABEL_NAME.fullmatch(column.name):
        return "looks like a label"
    if not column.values:
        return "has no value in the first rows"
    numbers = [min(values.values(), key=abs) for value in column.values if (values := meanings(value))]
    if len(numbers) < MIN_ROWS_TO_JUDGE:
        return None
    distinct = set(numbers)
    if len(distinct) * 2 > len(numbers) and all(before <= after for before, after in pairwise(numbers)):
        return "only rises, like a counter"
    if is_last and len(distinct) * 4 < len(numbers) and distinct <= set(range(-1, 11)):
        return "looks like a label"
    return None


def _listed(columns: list[Column]) -> str:
    names = ", ".join(quoted(column.name) for column in columns[:MAX_NAMES_LISTED])
    return names if len(columns) <= MAX_NAMES_LISTED else f"{names} and {len(columns) - MAX_NAMES_LISTED} more"
