"""This module makes a plan, which says which field is the key, the time, a feature, a sensor's name and so on.

A plan is made once for each shape of input, from the options and from the fields' names and kinds. A table's columns
get the same plan as a message's fields, so a map that was learned from a file fits its topic. A plan never depends on
earlier records, so a replay reads the same.
"""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter
from typing import Any, Literal

from msgspec import Struct

from argand.model.settings import MAX_FEATURES
from argand.readings import names
from argand.readings.fields import Field, Kind
from argand.readings.formats import debezium
from argand.readings.formats.envelopes import STANDARD, Envelope
from argand.readings.names import normalised
from argand.readings.reading import Layout, Rejected, layout_of, quoted
from argand.readings.settings import ReadingSettings
from argand.readings.times import PARTS, heading_zone_ms, is_plausible_time

Role = Literal["feature", "key", "time", "id", "sensor", "value", "quality", "left out"]

MANY_READINGS = 10  # A message with this many times or rows is a history, and not one reading.
WEAKEST_RANK = 5  # `_time_rank` gives this to a field whose value looks like a time, but whose name does not.
NUMERIC, TIMES = ("number", "quoted", "quoted or encoded", "part", "empty"), ("time", "day", "unread date")
FLUX_COLUMNS = ("result", "table")  # InfluxDB begins each row of a CSV file with these.
# These say why a field of each kind is left out.
REASONS: dict[Kind, str] = dict.fromkeys(("time", "day", "unread date", "clock"), "another time")
REASONS |= {"packed": "JSON in text, which --feature would read", "encoded": "base64", "list": "a list"}
_IN_DATA_VALUE = re.compile(r"(?i:(\.(value|body))+$)")  # OPC UA puts a value inside one or two objects.
_IN_OPC_UA_OBJECT = re.compile(r"(?i:value(\.(value|body))+|status_?(code)?\.(code|symbol))")
_QUALITY_BESIDE = re.compile(r"(?i:(.+\.)(quality|status(?:_?code)?)(\.code|\.symbol)?)")


class Slot(Struct, eq=False, gc=False):
    """A slot is a field with its place among a record's values, and the role that the plan gives it."""

    place: int
    kind: Kind
    path: str
    name: str  # This is its path from inside the envelope.
    parts: tuple[str, ...]  # These are the parts of the name.
    is_direct: bool  # It is at the top of the message or of its envelope, and not in a nested object.
    is_in_body: bool  # It is in the part of the envelope that holds the measurements.
    role: Role = "left out"
    reason: str | None = None  # This says why it is left out.


@dataclass(slots=True, eq=False)
class Plan:
    """A plan says how to read every record of one shape."""

    slots: list[Slot]
    # With one sensor a record, the first feature that is known is its value.
    features: list[Slot] = field(default_factory=list)
    layout: Layout | None = None
    pick: Callable[[Sequence[Any]], Sequence[Any]] = itemgetter(slice(0))  # It returns the features' values.
    qualities: list[tuple[Slot, Slot]] = field(default_factory=list)  # Each pairs a feature with its quality field.
    sensor: Slot | None = None  # This field holds the sensor's name.
    is_partial: bool = False  # Each record has one sensor.
    key: list[tuple[str, Slot]] = field(default_factory=list)  # Each part of the key comes with the text before it.
    is_key_a_guess: bool = True  # The key is neither the field of `--key` nor one called `key`.
    outranks_kafka_key: bool = False
    time: dict[str, Slot] = field(default_factory=dict)  # This has a `date`, or the parts that `from_parts` joins.
    zone_ms: int = 0
    is_time_a_guess: bool = False  # Only its value suggests it, so a Kafka record's own time is preferred.
    unread_time: list[Slot] = field(default_factory=list)  # This would be the time, given the right --time-format.
    id: Slot | None = None
    carried: Slot | None = None  # This field comes with each reading as text.
    packed: Slot | None = None  # The measurements are in this field's text.
    lists: list[Slot] = field(default_factory=list)  # These are lists of objects, which may hold readings or sensors.
    matched: set[str] = field(default_factory=set)  # These are the field names in options that were found.
    problem: Rejected | None = None  # If set, every record of this shape is rejected with it.
    label_readers: list[Any] | None = None  # These are made when the plan is first applied.


def key_or_sensor_advice(name: str) -> str:
    argument = shell_quoted(name)
    return f"{name!r} could name the machine or the sensor: give --key {argument} or --sensor {argument}"


def shell_quoted(name: str) -> str:
    """Write a field's name as the user would type it in a shell."""
    return shlex.quote(name) if name.isprintable() else repr(name)


def decide(
    fields: Iterable[Field], envelope: Envelope, settings: ReadingSettings, carry: str | None, unused: Mapping[str, str]
) -> Plan:
    """Make the plan for these fields.

    The field `carry` comes with each reading as text, and is not a feature. Nor are the fields in `unused`, which maps
    their names to the reasons.
    """
    slots = [Slot(each.place, each.kind, *_located(each.parts, envelope)) for each in fields]
    planner = _Planner(slots, envelope, settings)
    try:
        planner.leave_out(carry, unused)
        planner.choose_time()
        planner.choose_labels()
        planner.choose_sensor()
        planner.choose_series_key()
        planner.choose_features()
    except Rejected as problem:
        planner.plan.problem = problem.detached()
    return planner.plan


@lru_cache(maxsize=4096)
def _located(parts: tuple[str, ...], envelope: Envelope) -> tuple[str, str, tuple[str, ...], bool, bool]:
    """Return a slot's `path`, `name`, `parts`, `is_direct` and `is_in_body`."""
    path = ".".join(parts)
    is_in_body = f"{path}.".startswith(envelope.body)
    scope = envelope.body if is_in_body else max(filter(path.startswith, envelope.scopes), key=len, default=None)
    inner = parts[(scope or "").count(".") :] or parts
    return path, ".".join(inner), inner, len(inner) == 1 and scope in envelope.scopes, is_in_body


@lru_cache(maxsize=4096)
def _why_not_by_name(parts: tuple[str, ...], is_direct: bool) -> str | None:
    """Return the reason why a field with this path is not a feature by default, or None if it may be one."""
    if reason := next(filter(None, map(names.why_not_a_sensor, parts)), None):
        return reason
    if normalised(parts[0]) in names.MACHINE_NAMES and (is_direct or parts[0].islower()):
        return "an identifier"
    return "metadata" if f"{'.'.join(parts)}.".startswith(tuple(f"{path}." for path in names.METADATA_PATHS)) else None


class _Planner:
    """The planner fills in a plan step by step. The steps depend on each other, in the order that `decide` has."""

    def __init__(self, slots: list[Slot], envelope: Envelope, settings: ReadingSettings) -> None:
        self.plan, self._envelope, self._settings = Plan(slots), envelope, settings
        self._chosen = {name: self._within(name) for name in settings.feature}
        self._named = {name: self._find(name) for name in (settings.key, settings.time, settings.id, settings.sensor)}
        self._ignored = {slot for name in settings.ignore for slot in self._within(name)}
        taken = {*self._named.values(), *self._ignored, *map(self._find, settings.feature)}
        self._free = [slot for slot in slots if slot not in taken]  # No option names these fields.
        self._direct = [(normalised(slot.name), slot) for slot in self._free if slot.is_direct]

    def leave_out(self, carry: str | None, unused: Mapping[str, str]) -> None:
        """Give a reason to each field that is not a feature by default."""
        self.plan.carried = self._find(carry)
        for slot in self.plan.slots:
            if slot in self._ignored:
                slot.reason = "ignored"
            elif slot is self.plan.carried or slot.name in unused:
                slot.reason = "labels" if slot is self.plan.carried else unused[slot.name]
            elif not slot.is_in_body:
                slot.reason = "the envelope"
            elif self._envelope is not STANDARD:
                slot.reason = self._why_no_feature(slot)
            elif slot.name == "key":
                slot.reason = "an identifier"
        self.plan.lists = [slot for slot in self.plan.slots if slot.reason == REASONS["list"]]

    def choose_time(self) -> None:
        """Choose the field or fields with the time, and note any that would be the time given a `--time-format`."""
        plan, given = self.plan, self._settings.time
        candidates = [slot for slot in self._free if slot.kind in TIMES or self._is_named_as_time(slot)]
        candidates = list(filter(None, [self._named[given]])) if given else sorted(candidates, key=self._time_rank)
        declared = [slot for slot in candidates if slot.name == "ts" or slot.path == self._envelope.declared_time]
        is_certain = candidates if given else [slot for slot in declared if slot.kind not in ("clock", "empty")]
        time = next(iter(is_certain or [slot for slot in candidates if slot.kind in ("time", "day")]), None)
        parts = self._time_parts()
        has_date = {"year", "month", "day"} <= parts.keys() or {"year", "day of the year"} <= parts.keys()
        if time and (given or not has_date or self._time_rank(time) < WEAKEST_RANK):
            plan.time = self._with_clock(time)
            if time.kind == "day" and len(plan.time) == 1:
                plan.time |= {part: parts[part] for part in ("hour", "minute", "second") if part in parts}
            plan.is_time_a_guess = not given and self._time_rank(time) == WEAKEST_RANK
            plan.zone_ms = heading_zone_ms([*plan.time.values()][-1].name)
        elif has_date and not given:
            plan.time = {part: slot for part, slot in parts.items() if part != "day of the year" or "day" not in parts}
            clocks = [slot for slot in self._free if slot.kind == "clock" and "hour" not in parts]
            if clocks:
                plan.time["clock"] = clocks[0]
        if has_date:
            for slot in parts.values():
                slot.reason = "another time"
        better = candidates[: candidates.index(time)] if time else candidates
        unread = is_certain or [slot for slot in better if slot.kind == "unread date"] or ([] if plan.time else better)
        if unread and unread[0].kind not in ("time", "day", "empty"):
            plan.unread_time = [*self._with_clock(unread[0]).values()]
            plan.is_time_a_guess |= not (given or plan.time) and self._time_rank(unread[0]) == WEAKEST_RANK
        self._assign("time", *plan.time.values())

    def choose_labels(self) -> None:
        """Choose the key and the id."""
        plan, settings = self.plan, self._settings
        plan.id = self._named[settings.id] if settings.id else self._first(["id"])
        key = self._named[settings.key] if settings.key else self._first(["key"])
        plan.is_key_a_guess = key is None or (key.kind == "empty" and not settings.key)
        if plan.is_key_a_guess and not settings.key:
            at_paths = (slot for path in names.MACHINE_PATHS for slot in self._free if slot.path == path)
            key = self._first(names.MACHINE_NAMES) or next(at_paths, key)
        plan.key = [("", key)] if key else []
        plan.outranks_kafka_key = not plan.is_key_a_guess or self._envelope.is_row
        self._assign("key", key)
        self._assign("id", plan.id)
        for name in (settings.key or "key", *(["id", "ts"] if self._envelope is STANDARD else [])):
            if any(slot.path.startswith(f"{name}.") and len(slot.parts) > 1 for slot in self._free):
                raise Rejected("bad_field", f"the {name} must be text or a number, not an object or a list")

    def choose_sensor(self) -> None:
        """Find out whether this is a record of one sensor, with its name in one field and its value in another."""
        plan, settings = self.plan, self._settings
        spelled = {normalised(slot.parts[0]): slot for slot in reversed(self._scoped())}
        quality = next((spelled[name] for name in names.QUALITIES if name in spelled), None)
        own_values = [normalised(settings.value)] if settings.value != "value" else None
        sensor = value = None
        if settings.sensor:
            value = self._find(settings.value) or next(filter(None, map(spelled.get, own_values or names.VALUES)), None)
            if not (sensor := self._named[settings.sensor]):
                raise Rejected("bad_field", f"there is no field {quoted(settings.sensor)} to name the sensor")
        elif not spelled.keys().isdisjoint(own_values or names.ANY_VALUES):
            sensor, value = next(self._pairs(spelled, own_values, bool(quality)), (None, None))
        if not (value or settings.feature) and (sensor or not spelled.keys().isdisjoint(names.SENSOR_NAMES)):
            for slot in self._free:
                if slot.parts[1:] == ("0",) and normalised(slot.parts[0]) in (own_values or names.VALUES):
                    raise Rejected("bad_field", f"the sensor has a list in {quoted(slot.parts[0])}, and not one number")
        if sensor:
            typed = [spelled[name] for name in names.TYPED_VALUES if name in spelled]
            plan.features = typed if value in typed else list(filter(None, [value]))
            plan.outranks_kafka_key |= bool(plan.key)
        elif self._envelope.tags and quality and quality.name == "Quality":  # Telegraf's OPC UA input writes this.
            own = [slot for slot in plan.slots if slot.is_in_body and slot.name not in ("Quality", "DataType")]
            plan.features, plan.is_partial = (own, True) if len(own) <= 1 else ([], False)
        if sensor or plan.is_partial:
            plan.sensor, plan.is_partial, plan.lists = sensor, True, []
            plan.qualities = [(slot, quality) for slot in plan.features if quality]
            self._assign("sensor", sensor)
            self._assign("value", *plan.features)
            self._assign("quality", quality)

    def choose_series_key(self) -> None:
        """If no field is the key, make one of the measurement and the tags, which name a series in InfluxDB."""
        plan, tags = self.plan, self._envelope.tags
        if plan.key or self._settings.key:
            return
        if tags:
            about_sensor = {"tag", "sensor", "quality", *(["id"] if plan.is_partial and not plan.sensor else [])}
            own = [s for s in self._free if s.path.startswith(tags) and s.is_direct and s is not plan.sensor]
            own = sorted((slot for slot in own if slot.name not in about_sensor), key=lambda slot: slot.name)
            plan.key = [("", slot) for slot in self._free if slot.path == "name"]
            plan.key += [(f",{slot.name}=", slot) for slot in own]
        elif self._is_flux() or (plan.sensor and plan.sensor.name == "_field"):
            own = [slot for slot in self._free if slot.role in ("left out", "id") and slot.name not in FLUX_COLUMNS]
            own = [slot for slot in own if slot.kind not in (*TIMES, "empty") and (plan.sensor or slot.kind == "text")]
            plan.key = [("," if number else "", slot) for number, slot in enumerate(own)]
        self._assign("key", *(slot for _, slot in plan.key))

    def choose_features(self) -> None:
        """Choose the features and their qualities, and fix the layout."""
        plan, settings = self.plan, self._settings
        if not plan.is_partial:
            plan.features = self._chosen_features() if settings.feature else self._usual_features()
            self._assign("feature", *plan.features)
            self._choose_packed()
        self._choose_qualities()
        for slot in plan.slots:
            slot.reason = (slot.reason or "not chosen") if slot.role == "left out" else None
        if (count := len(plan.features)) > MAX_FEATURES:
            raise Rejected("too_large", f"{count} features are more than the limit of {MAX_FEATURES}")
        places = [slot.place for slot in plan.features]
        if places:
            plan.pick = itemgetter(*places) if count > 1 else itemgetter(slice(places[0], places[0] + 1 or None))
        if places and plan.features[0].kind != "vector":
            plan.layout = layout_of(count, tuple(slot.name for slot in plan.features), False)
        if self._envelope.lacks_scales and not plan.packed:
            candidates = plan.features if plan.is_partial or settings.feature else plan.slots
            for slot in candidates:
                if slot.kind.endswith("encoded") and slot.reason in (None, "base64"):
                    raise Rejected("bad_field", f"{quoted(slot.name)} {debezium.NO_SCALE}")

    def _usual_features(self) -> list[Slot]:
        return [slot for slot in self.plan.slots if slot.role == "left out" and not slot.reason]

    def _chosen_features(self) -> list[Slot]:
        """Return the fields that `--feature` names.

        A field that the record lacks is an unknown feature. Its place is -1, where a None follows the record's values.
        """
        features: dict[str, Slot] = {}
        for name, slots in self._chosen.items():
            short = name.removeprefix(self._envelope.body)
            exact = self._find(name)
            if exact:
                slots = [] if exact in self._ignored else [exact]
            elif not slots:
                slots = [Slot(-1, "empty", name, short, (short,), True, True)]
            else:
                slots = [s for s in slots if s.role == "left out" and s not in self._ignored]
                slots = [s for s in slots if self._envelope is STANDARD or not self._why_no_feature(s, name)]
            features |= {slot.name: slot for slot in slots}
        return list(features.values())

    def _choose_packed(self) -> None:
        """Find out whether the measurements are JSON inside a text field, which then replaces the features."""
        plan = self.plan
        is_alone = all(slot.place < 0 or slot.kind == "empty" for slot in plan.features)
        packed = [slot for slot in plan.slots if slot.kind == "packed" and slot.role in ("feature", "left out")]
        packed = [slot for slot in packed if slot.reason != "ignored"]
        bodies = [slot for slot in packed if slot.role == "feature" or normalised(slot.name) in ("payload", "body")]
        plan.packed = next(iter(bodies or (packed if is_alone else [])), None)
        if plan.packed:
            self._assign("left out", *plan.features)
            self._assign("value", plan.packed)
            plan.features = []
        elif not self._settings.feature:
            self._refuse_history()

    def _refuse_history(self) -> None:
        """Reject a message with many times in it, as values or as names, so that a history is not one reading."""
        slots = [slot for slot in self.plan.slots if slot.role != "left out" or slot.reason == "another time"]
        in_lists = [slot for slot in slots if slot.kind in TIMES and any(map(str.isdigit, slot.parts))]
        as_names = {part: slot for slot in slots for part in slot.parts if len(part) >= 10 and is_plausible_time(part)}
        for times in (in_lists, list(as_names.values())):
            if len(times) >= MANY_READINGS:
                remedy = "send a list of rows with a time each, or choose the features of one reading with --feature"
                raise Rejected("bad_field", f"{quoted(times[0].parts[0])} holds {len(times)} times: {remedy}")

    def _choose_qualities(self) -> None:
        """Pair each nested `value` with the quality in the same object, which is then not a feature itself."""
        plan = self.plan
        nested = (slot for slot in plan.features if len(slot.parts) > 1 and _IN_DATA_VALUE.search(slot.name))
        values = {_IN_DATA_VALUE.sub("", slot.name): slot for slot in nested}
        if values and self._envelope is not STANDARD:
            for slot in plan.slots:
                if (quality := _QUALITY_BESIDE.fullmatch(slot.name)) and (value := values.get(quality[1][:-1])):
                    plan.qualities.append((value, slot))
                    slot.role = "quality"
                elif slot.name.endswith(".Type") and _IN_DATA_VALUE.sub("", slot.name.removesuffix(".Type")) in values:
                    slot.role, slot.reason = "left out", "metadata"
        plan.features = [slot for slot in plan.features if slot.role in ("feature", "value")]

    def _pairs(
        self, spelled: dict[str, Slot], own_values: list[str] | None, has_quality: bool
    ) -> Iterator[tuple[Slot, Slot]]:
        """Yield each pair of fields that are a sensor's name and value, if that is the record's only measurement.

        `spelled` has the fields by their normalised names, and `own_values` has the name that `--value` gives, if any.
        """
        envelope, others = self._envelope, [slot for slot in self._usual_features() if slot.kind != "empty"]
        others = [slot for slot in others if names.COMPANIONS.isdisjoint(map(normalised, slot.parts[:2]))]
        for pair in names.NAME_VALUE_PAIRS:
            value = next(filter(None, map(spelled.get, own_values or pair.values)), None)
            is_possible = (envelope.is_listed or not pair.needs_list) and (has_quality or not pair.needs_quality)
            if not (value and value.is_in_body and is_possible) or envelope is STANDARD:
                continue
            for sensor in filter(None, map(spelled.get, pair.names)):
                is_name = sensor.kind != "empty" and (pair.may_be_numbered or sensor.kind not in ("number", "part"))
                if not is_name or not (pair.is_certain or {sensor, value}.issuperset(others)):
                    continue
                if pair.may_name_machine and envelope.tags:  # Telegraf's tags already name the machine.
                    continue
                if pair.may_name_machine and not (self.plan.key or self._settings.key or envelope.is_listed):
                    raise Rejected("bad_field", key_or_sensor_advice(sensor.name))
                if sensor.role == "key":
                    self.plan.key = []
                if sensor.role == "id" and envelope.is_listed:
                    self.plan.id = None
                yield sensor, value

    def _why_no_feature(self, slot: Slot, chosen: str | None = None) -> str | None:
        """Return why a field is not a feature, or None. Below a `chosen` object, only the inner names count."""
        parts = slot.parts[(chosen.removeprefix(self._envelope.body).count(".") + 1) if chosen else 0 :]
        if reason := parts and _why_not_by_name(parts, slot.is_direct):
            return reason
        if slot.name in FLUX_COLUMNS and self._is_flux():
            return "metadata"
        return None if slot.kind in NUMERIC else REASONS.get(slot.kind, "text")

    def _is_flux(self) -> bool:
        """Say whether these are the columns of a CSV file from InfluxDB's query language, Flux."""
        return {slot.name for slot in self.plan.slots[:3]}.issuperset(FLUX_COLUMNS)

    def _is_named_as_time(self, slot: Slot) -> bool:
        return slot.is_direct and names.why_not_a_sensor(slot.name) == "another time"

    def _time_rank(self, slot: Slot) -> float:
        """Rank a field as the reading's time by its name and its position. The lowest rank is the likeliest."""
        is_near = slot.is_direct or (
            len(slot.parts) == 2 and slot.is_in_body and normalised(slot.parts[0]) in names.TIME_NAMES
        )
        if is_near and normalised(slot.parts[0]) in names.TIME_NAMES:
            return names.TIME_NAMES.index(normalised(slot.parts[0])) / len(names.TIME_NAMES)
        if is_near and names.may_be_time(slot.name) and names.READING_TIME_WORD.search(slot.name):
            return 1
        if slot.path in self._envelope.times:
            return 2 + self._envelope.times.index(slot.path) / 2
        if is_near and names.may_be_time(slot.name):
            return 3
        return 4 if slot.path in names.TIME_PATHS else WEAKEST_RANK

    def _with_clock(self, date: Slot) -> dict[str, Slot]:
        """Return the parts of a time: the date and, if that lacks a time of day, the field that has it."""
        clocks = [slot for slot in self._free if slot.kind == "clock" and date.kind in ("day", "unread date")]
        clocks = [slot for slot in clocks if abs(slot.place - date.place) == 1 or normalised(slot.name) == "time"]
        return {"date": date, "clock": clocks[0]} if clocks else {"date": date}

    def _time_parts(self) -> dict[str, Slot]:
        """Return the fields such as `year` and `hour`. A minute needs an hour, and a second needs a minute."""
        parts: dict[str, Slot] = {}
        candidates = [slot for slot in self._free if slot.kind == "part" and slot.is_direct]
        if not candidates:
            return parts
        for part, (pattern, _) in PARTS.items():
            above = {"minute": "hour", "second": "minute"}.get(part)
            own = [slot for slot in candidates if pattern.fullmatch(slot.name.removesuffix("_2"))]
            if (own := [slot for slot in own if slot not in parts.values()]) and (not above or above in parts):
                parts[part] = own[0]
        return parts

    def _scoped(self) -> list[Slot]:
        """Return the free fields that could be a sensor's name, value or quality, also inside OPC UA's objects."""
        # Telegraf's top-level `name` names the measurement, and not a sensor.
        is_outside = self._envelope.tags is not None
        free = [slot for slot in self._free if not (is_outside and "." not in slot.path)]
        return [slot for slot in free if slot.is_direct or (slot.is_in_body and _IN_OPC_UA_OBJECT.fullmatch(slot.name))]

    def _first(self, spellings: Sequence[str]) -> Slot | None:
        """Return the free field with the likeliest of these names, and an empty one only if there is no other."""
        found = [slot for spelling, slot in self._direct if spelling in spellings]
        return min(found, key=lambda slot: (slot.kind == "empty", spellings.index(normalised(slot.name))), default=None)

    def _find(self, name: str | None) -> Slot | None:
        """Return the field that an option names, by its path from the top or from inside the envelope."""
        if name is None:
            return None
        slots = [slot for slot in self.plan.slots if name in (slot.path, slot.name)]
        slots = slots or [slot for slot in self.plan.slots if slot.name.lower() == name.strip().lower()]
        self.plan.matched.update([name] if slots else [])
        return min(slots, key=lambda slot: slot.kind == "empty", default=None)

    def _within(self, name: str) -> list[Slot]:
        """Return the field that an option names, or else all those below it."""
        if exact := self._find(name):
            return [exact]
        slots = [
            slot for slot in self.plan.slots if slot.path.startswith(f"{name}.") or slot.name.startswith(f"{name}.")
        ]
        self.plan.matched.update([name] if slots else [])
        return slots

    def _assign(self, role: Role, *slots: Slot | None) -> None:
        for slot in filter(None, slots):
            slot.role = role
