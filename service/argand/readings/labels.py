"""This module reads a reading's labels, which are its source, id, key and time, and any field carried as text."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from argand.readings.plan import Plan, Slot
from argand.readings.reading import MAX_TEXT_LENGTH, Rejected, Source, clean_key, quoted
from argand.readings.settings import ReadingSettings
from argand.readings.times import epoch_ms, from_parts, lacks_zone

# A Kafka key like this names a row or a record, so a field outranks it. Kafka Connect's converters write a primary key
# in one of the first three ways, and the fourth is a UUID.
_IS_OPAQUE = re.compile(r"\{|Struct\{|\0|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$").match


class Labels(Struct, gc=False):
    """These are a reading's labels. A record inherits those of whatever it came in, and its own fields replace them."""

    source: Source
    key: str | None = None
    ts: int | None = None
    id: str | int | None = None
    carried: str | None = None


class LabelReader(NamedTuple):
    """It reads one label. `read` takes the inherited label, and then the record's values at the `places`."""

    name: Literal["id", "key", "ts", "carried"]
    places: list[int]
    read: Callable[..., Any]


def label_readers(plan: Plan, settings: ReadingSettings) -> list[LabelReader]:
    """Return a reader for each label that the plan has fields for. One record and a column of them are read alike."""

    def is_strict(slot: Slot) -> bool:
        """Say whether a bad value in the field rejects its record. In a field that was only guessed, it is skipped."""
        return not {settings.key or "key", settings.id or "id"}.isdisjoint((slot.name, slot.path))

    readers = []
    if plan.id:
        readers.append(LabelReader("id", [plan.id.place], partial(_read_name, "id", is_strict(plan.id))))
    if plan.key:
        places = [slot.place for _, slot in plan.key]
        readers.append(LabelReader("key", places, partial(_read_key, plan, is_strict(plan.key[0][1]))))
    if plan.time:
        places = [slot.place for slot in plan.time.values()]
        readers.append(LabelReader("ts", places, _time_reader(plan, settings.time_format)))
    if plan.carried:
        readers.append(LabelReader("carried", [plan.carried.place], _read_carried))
    return readers


def label(role: str, value: Any) -> str | int:
    """Return a key, an id or a sensor's name as it is, or reject it unless it is short text or a whole number."""
    if type(value) is str:
        if len(value) > MAX_TEXT_LENGTH:
            raise Rejected("too_large", f"the {role} is longer than {MAX_TEXT_LENGTH} characters")
        return value
    if type(value) is int and abs(value) < 2**63:
        return value
    raise Rejected("bad_field", f"the {role} must be text or a 64-bit whole number, not {quoted(value)}")


def _read_name(role: str, is_strict: bool, outer: str | int | None, value: Any) -> str | int | None:
    if type(value) is float and value.is_integer():  # pandas makes floats of whole numbers that have gaps.
        value = int(value)
    if value is None or not (is_strict or type(value) in (str, int)):
        return outer
    return label(role, value)


def _read_key(plan: Plan, is_strict: bool, outer: str | None, *parts: Any) -> str | None:
    if not (outer is None or plan.outranks_kafka_key or _IS_OPAQUE(outer)):
        return outer
    if len(parts) == 1:
        own = _read_name("key", is_strict, None, parts[0])
        return outer if own is None else clean_key(str(own))
    texts = [before + ("" if part is None else str(part)) for (before, _), part in zip(plan.key, parts, strict=True)]
    return str(label("key", clean_key("".join(texts))))


def _time_reader(plan: Plan, time_format: str | None) -> Callable[..., int | None]:
    is_guess, zone_ms, names = plan.is_time_a_guess, plan.zone_ms, list(plan.time)

    def read_time(outer: int | None, first: Any, *others: Any) -> int | None:
        if first is None or (is_guess and outer is not None):
            return outer
        ms = from_parts(names, (first, *others), time_format) if others else epoch_ms(first, time_format)
        return ms - zone_ms if zone_ms and lacks_zone(others[-1] if others else first) else ms

    return read_time


def _read_carried(outer: str | None, value: Any) -> str | None:
    return outer if value is None else str(value)
