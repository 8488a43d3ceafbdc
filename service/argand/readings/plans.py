"""This module finds the plan for a message, and keeps it for the next message of the same shape."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from argand.readings import names
from argand.readings.alike import ColumnWalk
from argand.readings.fields import Field, Kind, Outline, Walk, fields_in, judge_for
from argand.readings.formats.envelopes import STANDARD, Envelope
from argand.readings.plan import Plan, decide
from argand.readings.settings import ReadingSettings

MAX_KEPT_FIELDS = 100_000


class _Shape(NamedTuple):
    outline: Outline
    fields: list[Field]
    probes: dict[int, Callable[[Any], Kind]]  # These tell the kinds that depend on the values at their places.
    plans: dict[tuple[Kind, ...], Plan]


class Plans:
    def __init__(self, settings: ReadingSettings, carry: str | None, unused: Mapping[str, str]) -> None:
        self._settings, self._carry, self._unused = settings, carry, unused
        self._shapes: dict[tuple[Envelope, Outline], _Shape] = {}
        self._kept_fields = 0

    def find(self, message: dict[str, Any], envelope: Envelope, opens_lists: bool = False) -> tuple[Plan, list[Any]]:
        """Return the plan, and the message's values with a None after them."""
        shape, kinds, values = self._shape_of(message, envelope, opens_lists)
        return shape.plans.get(kinds) or self._add_plan(shape, kinds, envelope), values

    def take_apart(self, messages: Sequence[Any], example: int, envelope: Envelope) -> ColumnWalk | None:
        """Return the values of the messages as `find` does, but in columns. Those with another plan are odd."""
        shape, kinds, _ = self._shape_of(messages[example], envelope, False)
        walk = ColumnWalk(example, self._settings.time_format)
        walk.follow(messages, shape.outline, self._whole(envelope))
        if example in walk.odd:  # One of its objects stands for a single value.
            return None
        walk.mask_odd_rows()
        for (place, judge), kind in zip(shape.probes.items(), kinds, strict=True):
            walk.expect(walk.columns[place], judge, kind)
        walk.columns.append([None] * len(messages))
        return walk

    def _shape_of(
        self, message: dict[str, Any], envelope: Envelope, opens_lists: bool
    ) -> tuple[_Shape, tuple[Kind, ...], list[Any]]:
        walk = Walk(self._settings.time_format, opens_lists)
        outline = walk.outline(message, 1, self._whole(envelope))
        shape, values = self._shapes.get((envelope, outline)) or self._add_shape(envelope, outline), walk.values
        kinds = tuple([judge(values[place]) for place, judge in shape.probes.items()])
        values.append(None)
        return shape, kinds, values

    def _whole(self, envelope: Envelope) -> str | None:
        return "features" if envelope is STANDARD and not self._settings.feature else None

    def _add_shape(self, envelope: Envelope, outline: Outline) -> _Shape:
        """A sensor that is null now and then must not multiply the plans, so only nulls that may matter are noticed."""
        fields, settings = list(fields_in(outline)), self._settings
        value_names = {*names.ANY_VALUES, names.bare(settings.value)}
        all_matter = any(
            each.kind in ("packed", "list") or names.bare(each.parts[-1]) in value_names for each in fields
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
        judged = dict(zip(shape.probes, kinds, strict=True))
        fields = [replace(each, kind=judged[each.place]) if each.place in judged else each for each in shape.fields]
        self._make_room(len(fields))
        return shape.plans.setdefault(kinds, decide(fields, envelope, self._settings, self._carry, self._unused))

    def _make_room(self, fields: int) -> None:
        self._kept_fields += fields + 1
        if self._kept_fields > MAX_KEPT_FIELDS:
            self._shapes, self._kept_fields = {}, 0


@lru_cache(maxsize=4096)
def _probe_for(
    parts: tuple[str, ...], kind: Kind, time_format: str | None, null_matters: bool
) -> Callable[[Any], Kind] | None:
    judge = judge_for(parts, kind, time_format)
    return judge or (_notice_null if kind == "number" and (null_matters or _is_label(parts[-1])) else None)


def _notice_null(value: Any) -> Kind:
    return "empty" if value is None else "number"


def _is_label(name: str) -> bool:
    return names.bare(name) in names.MACHINE_NAMES or bool(names.why_no_sensor(name))
