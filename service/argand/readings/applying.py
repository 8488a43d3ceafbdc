"""This module applies a plan to one record's values. A table's rows and messages both become readings here."""

import re
from array import array
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from msgspec import Struct

from argand.readings import names
from argand.readings.features import finite_cells, read_features, read_one_by_one, units_in, value_of
from argand.readings.fields import MAX_FIELDS, SHORT_TEXT
from argand.readings.plan import Plan, Slot
from argand.readings.reading import MAX_TEXT_LENGTH, Layout, Reading, Rejected, Source, clean_key, quoted
from argand.readings.settings import ReadingSettings
from argand.readings.times import epoch_ms, from_parts, lacks_zone

MAX_QUALITIES_NOTED = 5
FED_SENSOR_FIELDS = ("sensor", "tagname")  # `feed` writes these, and has chosen its sensors already.
# Kafka Connect's converters write a row's primary key in one of the first three ways. A UUID often names the record.
_IS_OPAQUE = re.compile(r"\{|Struct\{|\0|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$").match

Observer = Callable[[Plan, Sequence[Any]], bool]  # It is shown each record's plan and values, until it returns False.


class Labels(Struct, gc=False):
    """These are what a reading has beside its values. A record begins with those of whatever it came in."""

    source: Source
    key: str | None = None
    ts: int | None = None
    id: str | int | None = None
    carried: str | None = None


class Applier:
    def __init__(self, settings: ReadingSettings, observe: Observer | None = None) -> None:
        self._settings, self.observe = settings, observe
        # A bad value in one of these rejects its record. In a field that was only guessed, it is skipped.
        self._strict = {settings.key or "key", settings.id or "id"}
        # These say what has been met so far, for the summary of a file. No reading depends on them.
        self.uses: dict[str, Slot] = {}
        self.matched: set[str] = set()
        self.unread_time: str | None = None
        self.sensors: dict[str, bool] = {}  # This says whether each is wanted.
        self.bad_qualities: dict[str, Source] = {}

    def reading(
        self, plan: Plan, values: Sequence[Any], outer: Labels, features: Sequence[Any] | None = None
    ) -> Reading | None:
        """Return None for a sensor that is left out. A table has read its `features` from their cells already."""
        own = self.labels(plan, values, outer)
        labels = own.id, own.key, own.ts, own.source, own.carried
        if plan.problem:
            raise plan.problem.detached()
        raw = plan.pick(values) if features is None else features
        if plan.qualities:
            raw = self._without_bad(plan, values, raw, own.source)
        if plan.is_piecemeal:
            if not (piece := self._piece(plan, values, raw)):
                return None
            sensor, value = piece
            layout, cells = Layout.shared(1, (sensor,), False), array("d", [value_of(sensor, value)])
            units = units_in([sensor], [value]) if type(value) is str else None
            return Reading(layout, cells, *labels, True, units=units)
        if plan.layout is None:
            layout, cells = read_features(raw[0] if raw else [])
            return Reading(layout, cells, *labels)
        if (finite := finite_cells(raw)) is not None:
            return Reading(plan.layout, finite, *labels)
        layout, cells = read_one_by_one(raw, plan.layout.names)
        return Reading(layout, cells, *labels, units=units_in(layout.names or (), raw))

    def piece(self, plan: Plan, values: Sequence[Any], source: Source) -> tuple[str, Any] | None:
        """Return the name and the value in a record of one sensor, if that sensor is wanted."""
        return self._piece(plan, values, self._without_bad(plan, values, plan.pick(values), source))

    def labels(self, plan: Plan, values: Sequence[Any], outer: Labels) -> Labels:
        if not plan.is_noted:
            self.note(plan)
        if self.observe and not self.observe(plan, values):
            self.observe = None
        key, ts, own_id, carried = outer.key, outer.ts, outer.id, outer.carried
        if plan.id and (own := self._label("id", plan.id, values)) is not None:
            own_id = own
        if plan.key and (key is None or plan.outranks_kafka_key or _IS_OPAQUE(key)):
            key = self._key(plan, values, key)
        if plan.time and (ts is None or not plan.is_time_a_guess):
            ts = self._time(plan, values, ts)
        if plan.carried and (own := values[plan.carried.place]) is not None:
            carried = str(own)
        return Labels(outer.source, key, ts, own_id, carried)

    def is_wanted(self, sensor: str, named_by: str = "") -> bool:
        settings = self._settings
        if sensor in settings.ignore or settings.feature:
            is_wanted = sensor not in settings.ignore and sensor in settings.feature
        else:
            is_wanted = not (names.SYSTEM_TAG.match if named_by in FED_SENSOR_FIELDS else names.is_metadata)(sensor)
        if len(self.sensors) < MAX_FIELDS:
            self.sensors[sensor] = is_wanted
        return is_wanted

    def _piece(self, plan: Plan, values: Sequence[Any], raw: Sequence[Any]) -> tuple[str, Any] | None:
        if plan.sensor:
            name, named_by = str(label("sensor", values[plan.sensor.place])), plan.sensor.name
        elif plan.features:
            name, named_by = plan.features[0].name, ""
        else:
            return None
        if not self.is_wanted(name, named_by):
            return None
        for value in raw:
            if value is not None:
                return name, value
        return name, None

    def _key(self, plan: Plan, values: Sequence[Any], outer: str | None) -> str | None:
        if len(plan.key) == 1:
            own = self._label("key", plan.key[0][1], values)
            return outer if own is None else clean_key(str(own))
        parts = [
            before + str(values[slot.place] if values[slot.place] is not None else "") for before, slot in plan.key
        ]
        return str(label("key", clean_key("".join(parts))))

    def _time(self, plan: Plan, values: Sequence[Any], outer: int | None) -> int | None:
        if len(plan.time) == 1 and not plan.zone_ms:
            time = values[plan.time["date"].place]
            return outer if time is None else epoch_ms(time, self._settings.time_format)
        parts, time_format = [values[slot.place] for slot in plan.time.values()], self._settings.time_format
        if parts[0] is None:
            return outer
        ms = epoch_ms(parts[0], time_format) if len(parts) == 1 else from_parts(list(plan.time), parts, time_format)
        return ms - plan.zone_ms if plan.zone_ms and lacks_zone(parts[-1]) else ms

    def _label(self, role: str, slot: Slot, values: Sequence[Any]) -> str | int | None:
        if type(value := values[slot.place]) is str:
            return label(role, value)
        if type(value) is float and value.is_integer():  # pandas makes floats of whole numbers that have gaps.
            value = int(value)
        if value is None or (type(value) is not int and self._strict.isdisjoint((slot.name, slot.path))):
            return None
        return label(role, value)

    def _without_bad(self, plan: Plan, values: Sequence[Any], raw: Sequence[Any], source: Source) -> Sequence[Any]:
        bad = {slot: values[by.place] for slot, by in plan.qualities if not is_good(values[by.place], by.parts[-1])}
        if not bad:
            return raw
        if len(self.bad_qualities) < MAX_QUALITIES_NOTED:
            self.bad_qualities.setdefault(str(next(iter(bad.values()))).lower(), source)
        return [None if slot in bad else value for slot, value in zip(plan.features, raw, strict=True)]

    def note(self, plan: Plan) -> None:
        plan.is_noted = True
        self.matched |= plan.matched
        if plan.unread_time and not plan.time:
            self.unread_time = plan.unread_time[0].name
        for slot in [*plan.features, *plan.time.values(), *plan.slots] if len(self.uses) < MAX_FIELDS else ():
            if slot.place >= 0 and (slot.name not in self.uses or self.uses[slot.name].role == "left out"):
                self.uses[slot.name] = slot


def is_good(quality: Any, field: str = "") -> bool:
    """A small number says nothing, since 0 is good in OPC UA and bad in OPC DA, unless the field tells whose it is."""
    return quality is None or _is_good(str(quality)[:SHORT_TEXT], type(quality) in (int, float), field)


@lru_cache(maxsize=256)
def _is_good(quality: str, is_number: bool, field: str) -> bool:
    if not quality:
        return True
    text, field = quality.lower(), names.bare(field)
    if field in names.GOOD_CODES:
        return text in names.GOOD_CODES[field]
    if text.isdecimal():
        return len(text) <= 10 and int(text) < 2**30  # OPC UA's two highest bits mean "uncertain" and "bad".
    if field == "status":  # This may as well be the machine's own state.
        return not text.startswith(("bad", "uncertain"))
    return is_number or text.startswith(("good", "ok", "true", "the operation succeeded"))


def label(role: str, value: Any) -> str | int:
    if type(value) is str:
        if len(value) > MAX_TEXT_LENGTH:
            raise Rejected("too_large", f"the {role} is longer than {MAX_TEXT_LENGTH} characters")
        return value
    if type(value) is int and abs(value) < 2**63:
        return value
    raise Rejected("bad_field", f"the {role} must be text or a 64-bit whole number, not {quoted(value)}")
