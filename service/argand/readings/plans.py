"""This module caches plans, so that one is made only for the first message of each shape."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from argand.readings import names
from argand.readings.column_walk import ColumnWalk
from argand.readings.fields import Field, Kind, Outline, Walk, fields_in, time_probe
from argand.readings.formats.envelopes import STANDARD, Envelope
from argand.readings.plan import Plan, decide
from argand.readings.settings import ReadingSettings

MAX_CACHED_FIELDS = 100_000  # The cache is emptied when its shapes and plans have this many fields in all.


class _Shape(NamedTuple):
    """A shape has the plans for one outline. They differ by the kinds of the few fields that are probed."""

    outline: Outline
    fields: list[Field]
    probes: dict[int, Callable[[Any], Kind]]  # Each tells a field's kind from its value, and is listed by its place.
    plans: dict[tuple[Kind, ...], Plan]


class Plans:
    def __init__(self, settings: ReadingSettings, carry: str | None, unused: Mapping[str, str]) -> None:
        self._settings, self._carry, self._unused = settings, carry, unused
        self._shapes: dict[tuple[Envelope, Outline], _Shape] = {}
        self._cached_fields = 0

    def find(self, message: dict[str, Any], envelope: Envelope, opens_lists: bool = False) -> tuple[Plan, list[Any]]:
        """Return the plan, and the message's values with a None after them.

        With `opens_lists`, a list of objects is read as more fields, and not as a possible batch.
        """
        shape, kinds, values = self._shape_of(message, envelope, opens_lists)
        return shape.plans.get(kinds) or self._add_plan(shape, kinds, envelope), values

    def find_columns(self, messages: Sequence[Any], example: int, envelope: Envelope) -> ColumnWalk | None:
        """Return the values of many messages as `find` does, but in columns.

        The messages whose plan is not that of the row `example` are in the walk's `fallback` rows.
        """
        shape, kinds, _ = self._shape_of(messages[example], envelope, False)
        walk = ColumnWalk(example, self._settings.time_format)
        walk.follow(messages, shape.outline, self._features_field(envelope))
        if example in walk.fallback:  # One of its objects stands for a single value, such as a decimal.
            return None
        walk.mask_fallback_rows()
        for (place, probe), kind in zip(shape.probes.items(), kinds, strict=True):
            walk.expect(walk.columns[place], probe, kind)
        walk.columns.append([None] * len(messages))
        return walk

    def _shape_of(
        self, message: dict[str, Any], envelope: Envelope, opens_lists: bool
    ) -> tuple[_Shape, tuple[Kind, ...], list[Any]]:
        walk = Walk(self._settings.time_format, opens_lists)
        outline = walk.outline(message, 1, self._features_field(envelope))
        shape, values = self._shapes.get((envelope, outline)) or self._add_shape(envelope, outline), walk.values
        kinds = tuple([probe(values[place]) for place, probe in shape.probes.items()])
        values.append(None)
        return shape, kinds, values

    def _features_field(self, envelope: Envelope) -> str | None:
        """Return the name of the member that holds a standard message's features, if all of them are to be read."""
        return "features" if envelope is STANDARD and not self._settings.feature else None

    def _add_shape(self, envelope: Envelope, outline: Outline) -> _Shape:
        """Cache a new shape. Nulls are probed only where they may affect the plan, or gaps would multiply the plans."""
        fields, settings = list(fields_in(outline)), self._settings
        value_names = {*names.ANY_VALUES, names.normalised(settings.value)}
        all_matter = any(
            each.kind in ("packed", "list") or names.normalised(each.parts[-1]) in value_names for each in fields
        )
        probes = {
            each.place: probe
            for each in fields
            if (probe := _probe_for(each.parts, each.kind, settings.time_format, all_matter))
            and not (envelope is STANDARD and each.parts[0] == "features")
        }
        self._make_room(len(fields))
        return self._shapes.setdefault((envelope, outline), _Shape(outline, fields, probes, {}))

    def _add_plan(self, shape: _Shape, kinds: tuple[Kind, ...], envelope: Envelope) -> Plan:
        probed = dict(zip(shape.probes, kinds, strict=True))
        fields = [replace(each, kind=probed[each.place]) if each.place in probed else each for each in shape.fields]
        self._make_room(len(fields))
        return shape.plans.setdefault(kinds, decide(fields, envelope, self._settings, self._carry, self._unused))

    def _make_room(self, fields: int) -> None:
        self._cached_fields += fields + 1
        if self._cached_fields > MAX_CACHED_FIELDS:
            self._shapes, self._cached_fields = {}, 0


@lru_cache(maxsize=4096)
def _probe_for(
    parts: tuple[str, ...], kind: Kind, time_format: str | None, null_matters: bool
) -> Callable[[Any], Kind] | None:
    probe = time_probe(parts, kind, time_format)
    return probe or (_notice_null if kind == "number" and (null_matters or _is_label(parts[-1])) else None)


def _notice_null(value: Any) -> Kind:
    return "empty" if value is None else "number"


def _is_label(name: str) -> bool:
    return names.normalised(name) in names.MACHINE_NAMES or bool(names.why_not_a_sensor(name))
