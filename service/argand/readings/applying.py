"""This module applies a plan to one record's values. A table's rows and messages both become readings here."""

from array import array
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from msgspec.structs import replace

from argand.readings import names
from argand.readings.columns import Column, LabelColumns, Readings, apply_distinct, apply_each, as_objects
from argand.readings.features import (
    finite_floats,
    read_feature_columns,
    read_features,
    read_one_by_one,
    units_in,
    value_of,
)
from argand.readings.fields import MAX_FIELDS, MAX_SHORT_TEXT
from argand.readings.labels import LabelReader, Labels, label, label_readers
from argand.readings.plan import Plan, Slot
from argand.readings.reading import Layout, Reading, Source, layout_of
from argand.readings.settings import ReadingSettings

MAX_QUALITIES_NOTED = 5  # A file's summary names at most this many bad qualities.
# `argand feed` names sensors in these, and has already left out the metadata.
FED_SENSOR_FIELDS = ("sensor", "tagname")

Observer = Callable[[Plan, Sequence[Any]], bool]  # It is shown each record's plan and values, until it returns False.


class Applier:
    """An applier makes readings by their plans, and notes how the fields were used."""

    def __init__(self, settings: ReadingSettings, observe: Observer | None = None) -> None:
        self._settings, self.observe = settings, observe
        # These record what has been seen so far, for the summary of a file. No reading depends on them.
        self.uses: dict[str, Slot] = {}
        self.matched: set[str] = set()
        self.unread_time: str | None = None
        self.sensors: dict[str, bool] = {}  # This says of each sensor's name whether it is wanted.
        self.bad_qualities: dict[str, Source] = {}  # This says where each bad quality was first seen.

    def reading(
        self, plan: Plan, values: Sequence[Any], outer: Labels, features: Sequence[Any] | None = None
    ) -> Reading | None:
        """Make a record's reading, or return None if its one sensor is left out.

        `outer` has the labels that the record came with. A table passes the `features` that it has read from its cells.
        """
        own = self.labels(plan, values, outer)
        labels = own.id, own.key, own.ts, own.source, own.carried
        if plan.problem:
            raise plan.problem.detached()
        raw = plan.pick(values) if features is None else features
        if plan.qualities:
            raw = self._without_bad(plan, values, raw, own.source)
        if plan.is_partial:
            if not (found := self._name_and_value(plan, values, raw)):
                return None
            sensor, value = found
            layout, cells = Layout.shared(1, (sensor,), False), array("d", [value_of(sensor, value)])
            units = units_in([sensor], [value]) if type(value) is str else None
            return Reading(layout, cells, *labels, True, units=units)
        if plan.layout is None:
            layout, cells = read_features(raw[0] if raw else [])
            return Reading(layout, cells, *labels)
        if (finite := finite_floats(raw)) is not None:
            return Reading(plan.layout, finite, *labels)
        layout, cells = read_one_by_one(raw, plan.layout.names)
        return Reading(layout, cells, *labels, units=units_in(layout.names or (), raw))

    def name_and_value(self, plan: Plan, values: Sequence[Any], source: Source) -> tuple[str, Any] | None:
        """Return the name and the value in a record of one sensor, if that sensor is wanted."""
        return self._name_and_value(plan, values, self._without_bad(plan, values, plan.pick(values), source))

    def readings(
        self, plan: Plan, columns: Sequence[Column], features: Sequence[Column], outer: LabelColumns, fallback: set[int]
    ) -> Readings:
        """Read many records of a plan that `suits_columns`. Rows that must be read singly are added to `fallback`."""
        own = outer._asdict()
        for name, places, read in self._label_readers(plan):
            apply = apply_distinct if name == "key" else apply_each
            own[name] = apply(read, fallback, own[name], *[as_objects(columns[place]) for place in places])
        for by in {by for _, by in plan.qualities}:
            verdicts = apply_distinct(partial(is_good, field=by.parts[-1]), fallback, as_objects(columns[by.place]))
            fallback.update(row for row, is_usable in enumerate(verdicts) if not is_usable)
        layout = plan.layout or layout_of(len(features), None, False)
        return Readings(layout, read_feature_columns(features, fallback), LabelColumns(**own))

    def suits_columns(self, plan: Plan) -> bool:
        """Say whether a plan's records can be read as columns: each is one whole reading, and no observer needs it."""
        return bool(plan.features) and not (
            self.observe or plan.problem or plan.packed or plan.lists or plan.is_partial
        )

    def labels(self, plan: Plan, values: Sequence[Any], outer: Labels) -> Labels:
        """Return the `outer` labels updated from the record's own fields, and show the record to the observer."""
        readers, own = self._label_readers(plan), replace(outer)
        if self.observe and not self.observe(plan, values):
            self.observe = None
        for name, places, read in readers:
            setattr(own, name, read(getattr(own, name), *map(values.__getitem__, places)))
        return own

    def is_wanted(self, sensor: str, named_by: str = "") -> bool:
        """Say whether a sensor that is named in the field `named_by` is a feature, and note the answer."""
        settings = self._settings
        if sensor in settings.ignore or settings.feature:
            is_wanted = sensor not in settings.ignore and sensor in settings.feature
        else:
            is_wanted = not (names.SYSTEM_TAG.match if named_by in FED_SENSOR_FIELDS else names.is_metadata)(sensor)
        if len(self.sensors) < MAX_FIELDS:
            self.sensors[sensor] = is_wanted
        return is_wanted

    def _name_and_value(self, plan: Plan, values: Sequence[Any], raw: Sequence[Any]) -> tuple[str, Any] | None:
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

    def _without_bad(self, plan: Plan, values: Sequence[Any], raw: Sequence[Any], source: Source) -> Sequence[Any]:
        """Return the features' values, with None in place of each one whose quality is bad."""
        bad = {slot: values[by.place] for slot, by in plan.qualities if not is_good(values[by.place], by.parts[-1])}
        if not bad:
            return raw
        if len(self.bad_qualities) < MAX_QUALITIES_NOTED:
            self.bad_qualities.setdefault(str(next(iter(bad.values()))).lower(), source)
        return [None if slot in bad else value for slot, value in zip(plan.features, raw, strict=True)]

    def _label_readers(self, plan: Plan) -> list[LabelReader]:
        if plan.label_readers is None:
            plan.label_readers = label_readers(plan, self._settings)
            self.note(plan)
        return plan.label_readers

    def note(self, plan: Plan) -> None:
        """Record how a plan uses its fields, for the summary of a file."""
        self.matched |= plan.matched
        if plan.unread_time and not plan.time:
            self.unread_time = plan.unread_time[0].name
        if len(self.uses) >= MAX_FIELDS:
            return
        for slot in [*plan.features, *plan.time.values(), *plan.slots]:
            if slot.place >= 0 and (slot.name not in self.uses or self.uses[slot.name].role == "left out"):
                self.uses[slot.name] = slot


def is_good(quality: Any, field: str = "") -> bool:
    """Say whether a value with this quality can be used.

    A small number passes, since 0 is good in OPC UA and bad in OPC DA, unless the name of its `field` tells the vendor.
    """
    return quality is None or _is_good(str(quality)[:MAX_SHORT_TEXT], type(quality) in (int, float), field)


@lru_cache(maxsize=256)
def _is_good(quality: str, is_number: bool, field: str) -> bool:
    if not quality:
        return True
    text, field = quality.lower(), names.normalised(field)
    if field in names.GOOD_CODES:
        return text in names.GOOD_CODES[field]
    if text.isdecimal():
        return len(text) <= 10 and int(text) < 2**30  # OPC UA's two highest bits mean "uncertain" and "bad".
    if field == "status":  # This may be the machine's own state, so only OPC UA's words count as bad.
        return not text.startswith(("bad", "uncertain"))
    return is_number or text.startswith(("good", "ok", "true", "the operation succeeded"))
