"""This module finds the records in a decoded message, and reads each by its plan.

A message may be one record, a batch of them, a list of sensors by name, or a format such as Sparkplug. Throughout,
`outer` has the labels (source, key, time and id) that a record inherits from whatever it came in.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from argand.model.settings import MAX_FEATURES
from argand.readings.applying import Applier, Observer
from argand.readings.columns import LabelColumns, Readings, taken
from argand.readings.fields import unpacked
from argand.readings.formats import collectd, opc_ua, senml, sparkplug, standard
from argand.readings.formats.envelopes import (
    BODIES,
    FLAT,
    LABELS_ONLY,
    LISTED,
    Envelope,
    is_told_by_shape,
    open_envelope,
    packed_in,
)
from argand.readings.formats.json_text import decode_json
from argand.readings.labels import Labels, label
from argand.readings.names import VALUES, normalised
from argand.readings.plan import MANY_READINGS, TIMES, Plan, Slot, shell_quoted
from argand.readings.plans import Plans
from argand.readings.reading import MAX_BATCH_ITEMS, Entry, Reading, Rejected, Source, quoted
from argand.readings.settings import ReadingSettings
from argand.readings.updates import SensorValue, Update, rounds_of

# A message with none of these fields cannot be in a format that has its own module.
_FORMAT_MARKERS = frozenset({*sparkplug.MARKER_FIELDS, *opc_ua.MARKER_FIELDS, collectd.MARKER_FIELD, standard.REPORT})
MIN_FOR_COLUMNS = 16  # Fewer messages are quicker to read one by one.
# A try at reading by columns is poor if it reads at most this share of the messages. After so many poor tries, the rest
# are read one by one.
POOR_SHARE, MAX_POOR_TRIES = 0.2, 2


class FieldMapping:
    """It turns decoded messages into entries, each of which is a reading, a rejection or None for a skipped record."""

    def __init__(
        self,
        settings: ReadingSettings,
        carry: str | None = None,
        unused: Mapping[str, str] | None = None,
        observe: Observer | None = None,
        max_items: float = MAX_BATCH_ITEMS,
    ) -> None:
        """The field `carry` comes with each reading as text. `unused` maps fields that are left out to the reasons."""
        self.settings, self._max_items = settings, max_items
        self._plans, self.applier = Plans(settings, carry, unused or {}), Applier(settings, observe)

    def entries(self, message: Any, source: Source, key: str | None = None, ts: int | None = None) -> list[Entry]:
        """Return an entry for each reading in a message, and at least one. `key` and `ts` are the Kafka record's."""
        entries = self._entries(message, Labels(source, key, ts))
        if len(entries) <= 1:
            return entries or [None]
        if len(entries) > self._max_items:
            return [Rejected("too_large", f"the batch has more than {self._max_items} items")]
        for place, entry in enumerate(entries):
            if isinstance(entry, Reading):
                entry.source = replace(source, item=place)
            elif entry:
                entry.item = place
        return entries

    def entries_of_many(self, messages: Sequence[Any], outer: LabelColumns) -> Readings | list[list[Entry]]:
        """Return what `entries` would for each message, or one `Readings` if all of them could be read as columns."""
        found: list[Any] = [None] * len(messages)
        rows, own_messages, own_outer, poor_tries = list(range(len(messages))), messages, outer, 0
        while len(rows) >= MIN_FOR_COLUMNS and poor_tries < MAX_POOR_TRIES:
            fallback = set[int]()
            readings = self._read_together(own_messages, own_outer, len(rows) // (2 + poor_tries), fallback)
            if readings and not fallback and len(rows) == len(messages):
                return readings
            poor_tries += not readings or len(fallback) >= (1 - POOR_SHARE) * len(rows)
            if readings:
                for place, reading in enumerate(readings):
                    found[rows[place]] = [reading]
                left = sorted(fallback)
                rows, own_messages, own_outer = taken(rows, left), taken(own_messages, left), own_outer.take(left)
        for row, message, (_, key, ts, source, _) in zip(rows, own_messages, zip(*own_outer, strict=True), strict=True):
            found[row] = self.entries(message, source, key, ts)
        return found

    def _read_together(
        self, messages: Sequence[Any], outer: LabelColumns, example: int, fallback: set[int]
    ) -> Readings | None:
        """Read as columns the messages with the plan of the row `example`, and add the other rows to `fallback`."""
        try:
            opened, envelope = self._opened(first := messages[example], outer.key[example])
            if opened is None or not self.applier.suits_columns(plan := self._plans.find(opened, envelope)[0]):
                return None
            if _may_have_own_format(first) or not is_told_by_shape(first, envelope):
                every = map(self._opened, messages, outer.key)
                messages = [record if own is envelope else None for record, own in every]
            if (walk := self._plans.find_columns(messages, example, envelope)) is None:
                return None
            features = plan.pick(walk.columns)
            if plan.layout is None:
                if type(vector := features[0][example]) is not list or not 0 < len(vector) <= MAX_FEATURES:
                    return None
                features = walk.lists_in(features[0])
        except (Rejected, RecursionError):
            return None
        fallback |= walk.fallback
        return self.applier.readings(plan, walk.columns, features, outer, fallback)

    def _opened(self, message: Any, key: str | None) -> tuple[dict[str, Any] | None, Envelope]:
        """Return a message's record and its envelope. The record is None unless the message is one ordinary record."""
        if type(message) is not dict:
            return None, FLAT
        is_listed = _may_have_own_format(message) and (
            collectd.is_item(message) or standard.REPORT in message or self._updates(message, key) is not None
        )
        return (None, FLAT) if is_listed else open_envelope(message)

    def _updates(self, message: dict[str, Any], key: str | None) -> list[Update] | None:
        """Return the updates in a Sparkplug or OPC UA message, or None if it is neither."""
        updates = sparkplug.updates(message, key, self.applier.is_wanted)
        return opc_ua.updates(message, self.settings) if updates is None else updates

    def _entries(self, message: Any, outer: Labels) -> list[Entry]:
        try:
            return self._read(message, outer)
        except Rejected as rejected:
            return [rejected.detached()]
        except RecursionError:
            return [Rejected("too_large", "the message is nested too deeply")]

    def _read(self, message: Any, outer: Labels, inside: str | None = None) -> list[Entry]:
        """Return a message's entries. If it was JSON in a text field of another message, `inside` names that field."""
        if type(message) is list:
            return self._read_array(message, outer)
        if isinstance(message, Rejected):
            raise message
        if type(message) is not dict:
            raise Rejected("bad_field", f"a reading is an object or a list, not {quoted(message)}")
        if _may_have_own_format(message):
            if collectd.is_item(message):
                return self._read_batch(collectd.sensor_messages(message), outer)
            if standard.REPORT in message:
                return [standard.decode_report(message, outer)]
            if (updates := self._updates(message, outer.key)) is not None:
                return self._read_updates(updates, outer)
        opened, envelope = open_envelope(message)
        if inside and envelope is FLAT:
            opened, envelope = {inside: opened}, packed_in(inside)
        return [None] if opened is None else self._read_record(opened, envelope, outer)

    def _read_record(self, record: dict[str, Any], envelope: Envelope, outer: Labels) -> list[Entry]:
        plan, values = self._plans.find(record, envelope)
        if plan.packed:
            inner, name = decode_json(unpacked(values[plan.packed.place])), plan.packed.parts[-1].replace(".", "_")
            return self._read(inner, self._labels(plan, values, outer), name)
        if plan.lists:
            if (entries := self._read_lists(plan, values, outer)) is not None:
                return entries
            plan, values = self._plans.find(record, envelope, opens_lists=True)
        return [self.applier.reading(plan, values, outer)]

    def _read_array(self, items: list[Any], outer: Labels) -> list[Entry]:
        if items and not isinstance(items[0], dict | Rejected):
            return self._read({"features": items}, outer)
        if senml.is_pack(items) and not self.settings.sensor:
            return self._read_updates([senml.update(items, outer.ts)], outer)
        if (first := self._first_plan(items, FLAT)) and first.sensor and not self._stands_alone(first):
            return rounds_of(list(self._pairs(items, first, outer)), {}, outer, None)
        return self._read_batch(items, outer)

    def _read_batch(self, items: list[Any], outer: Labels) -> list[Entry]:
        self._check_length(items)
        return [entry for item in items for entry in self._entries(item, outer) or [None]]

    def _read_lists(self, plan: Plan, values: list[Any], outer: Labels) -> list[Entry] | None:
        """Read a record's lists of objects as batches or as sensors by name, or return None if they are just fields."""
        beside = {slot.name: values[slot.place] for slot in plan.features if values[slot.place] is not None}
        lists = {slot: values[slot.place] for slot in plan.lists if values[slot.place]}
        if not lists:
            return None if beside else [None]  # A gateway that lists what has changed may send an empty list.
        firsts = {slot: self._first_plan(items, LISTED) for slot, items in lists.items()}
        for slot, first in firsts.items():
            if slot.path == "metrics" and not (first and first.sensor and not self._stands_alone(first)):
                return self._read_batch(lists[slot], outer)
        if named := {slot: first for slot, first in firsts.items() if first and first.sensor}:
            outer = self._labels(plan, values, outer, holders=list(named))
            samples = [sample for slot, first in named.items() for sample in self._pairs(lists[slot], first, outer)]
            return rounds_of(samples, beside, outer, None)
        timed = [slot for slot, first in firsts.items() if first and _has_own_time(first) and not self._is_opened(slot)]
        if not timed or (beside and (self.settings.feature or max(len(lists[slot]) for slot in timed) < MANY_READINGS)):
            return None
        if beside:
            rows, number = shell_quoted(timed[0].name), shell_quoted(next(iter(beside)))
            remedy = f"give --ignore {number} to read the rows, or --ignore {rows} to read the rest"
            raise Rejected("bad_field", f"the message has both a list of timed rows and numbers beside it: {remedy}")
        outer = self._labels(plan, values, outer, holders=timed)
        if len(timed) > 1:
            return rounds_of(
                [each for slot in timed for each in self._series(slot, lists[slot], outer)], {}, outer, None
            )
        shared = _fields_beside(timed, plan, values)
        return self._read_batch([shared | row if type(row) is dict else row for row in lists[timed[0]]], outer)

    def _read_updates(self, updates: list[Update], outer: Labels) -> list[Entry]:
        """Return the readings in some updates. Only `--key` or a field `key` outranks the format's own machine name."""
        entries: list[Entry] = []
        for samples, beside, machine, report in updates:
            self._check_length(samples)
            plan, values = self._plans.find(beside, LABELS_ONLY)
            own = self._labels(plan, values, outer)
            if machine is not None and plan.is_key_a_guess:
                own = replace(own, key=str(label("key", machine)))
            wanted = [each for each in samples if sparkplug.is_alias(each.name) or self.applier.is_wanted(each.name)]
            entries += rounds_of(wanted, {}, own, report)
        return entries

    def _pairs(self, items: list[Any], first: Plan, outer: Labels) -> Iterator[SensorValue]:
        """Yield the wanted sensors of a list in which each item has a name and a value."""
        self._check_length(items)
        named_by, untimed = first.sensor.name if first.sensor else "", replace(outer, ts=None)
        for item in items:
            if type(item) is not dict or item.get(named_by) is None:
                raise Rejected("bad_field", f"an item of the list has no {quoted(named_by)}")
            plan, values = self._plans.find(item, LISTED)
            own = self.applier.labels(plan, values, untimed)
            if not plan.sensor:  # The item has no value, or no single one.
                if self.applier.is_wanted(name := str(label("sensor", item[named_by])), named_by):
                    yield SensorValue(name, None, own.ts, own.key)
            elif found := self.applier.name_and_value(plan, values, outer.source):
                yield SensorValue(*found, own.ts, own.key)

    def _series(self, holder: Slot, rows: list[Any], outer: Labels) -> Iterator[SensorValue]:
        """Yield the values in one of several lists of timed rows, each named after its list."""
        self._check_length(rows)
        for plan, values in (self._plans.find(row, FLAT) for row in rows if type(row) is dict):
            if plan.layout and (reading := self.applier.reading(plan, values, outer)):
                for field, value in zip(reading.layout.names or (), reading.values, strict=False):
                    name = holder.name if normalised(field) in VALUES else f"{holder.name}.{field}"
                    if self.applier.is_wanted(name):
                        yield SensorValue(name, value, reading.ts, reading.key)

    def _labels(self, plan: Plan, values: list[Any], outer: Labels, holders: list[Slot] | None = None) -> Labels:
        """Return a record's labels, including those in the nested objects that contain the lists `holders`."""
        own = self.applier.labels(plan, values, outer)
        for slot in holders or ():
            self.applier.uses.pop(slot.name, None)  # The list is read, so the summary must not call it left out.
        if nested := [slot for slot in holders or () if len(slot.parts) > 1]:
            inner = _fields_beside(nested, plan, values, with_times=True)
            return self.applier.labels(*self._plans.find(inner, LABELS_ONLY), own)
        return own

    def _first_plan(self, items: list[Any], envelope: Envelope) -> Plan | None:
        """Return the plan of a list's first item, or None unless that is a plain object."""
        if not items or type(items[0]) is not dict or open_envelope(items[0])[1] is not FLAT:
            return None
        plan, _ = self._plans.find(items[0], envelope)
        return None if plan.problem and plan.sensor else plan

    def _stands_alone(self, item: Plan) -> bool:
        """Say whether a list's item with one sensor is a message of its own, and not a part of one reading."""
        return bool(self.settings.sensor or item.key or (item.sensor and item.sensor.name in ("tag", "sensor")))

    def _is_opened(self, slot: Slot) -> bool:
        """Say whether `--feature` names this list, or an item of it by its index."""
        return any(f"{name}.".startswith((f"{slot.name}.", f"{slot.path}.")) for name in self.settings.feature)

    def _check_length(self, items: list[Any]) -> None:
        if len(items) > self._max_items:
            raise Rejected("too_large", f"the batch has more than {self._max_items} items")


def is_chosen(name: str, settings: ReadingSettings) -> bool:
    """Say whether `--feature` and `--ignore` allow a feature of this name."""

    def is_within(paths: tuple[str, ...]) -> bool:
        return any(f"{body}{name}.".lower().startswith(f"{path}.".lower()) for path in paths for body in BODIES)

    return not is_within(settings.ignore) and (not settings.feature or is_within(settings.feature))


def _may_have_own_format(message: dict[str, Any]) -> bool:
    return not _FORMAT_MARKERS.isdisjoint(message) and "features" not in message


def _has_own_time(row: Plan) -> bool:
    return bool(row.time and not row.is_time_a_guess) or any(slot.kind in TIMES for slot in row.unread_time)


def _fields_beside(lists: list[Slot], plan: Plan, values: list[Any], with_times: bool = False) -> dict[str, Any]:
    """Return the fields that are no features and share an object with one of these lists."""
    holders = {slot.path.removesuffix(slot.parts[-1]) for slot in lists}
    return {
        slot.parts[-1]: values[slot.place]
        for slot in plan.slots
        if slot.path.removesuffix(slot.parts[-1]) in holders and slot.kind not in ("list", "packed")
        if slot.role != "feature" and (with_times or not (slot.role == "time" or slot.reason == "another time"))
    }
