"""A short cut for a flat or a Telegraf message that is like an earlier one but for its values, its time and its id.

`FieldMapping` decides what such a message means from its names and its other fields, so the same ones get the same
decision. A precedent is only ever taken from that decision, and whatever is in doubt goes the long way.
"""

import math
from array import array
from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

from argand.readings.names import MACHINE_FIELDS, TIME_FIELDS, is_no_sensor, may_be_time
from argand.readings.reading import MAX_TEXT_LENGTH, Reading, Rejected, Source
from argand.readings.settings import ReadingSettings
from argand.readings.shapes import TYPED_VALUES, bare, pairs_in
from argand.readings.times import epoch_ms

MAX_FORMS, MAX_PRECEDENTS = 64, 50_000
MAX_FORM_LENGTH, MAX_CONTEXT_LENGTH = 65_536, 512  # characters
_SCALARS = frozenset({str, int, float, bool, type(None)})

Fields = dict[str, Any]
Getter = Callable[[Fields], tuple[Any, ...]]


class Form(NamedTuple):
    """The roles of the fields of messages that have the same names."""

    value_names: tuple[str, ...]
    values: Getter  # from the body, which is Telegraf's `fields` or else the message
    context: Getter  # the rest of the body
    time: str | None
    id: str | None


class Precedents:
    def __init__(self, settings: ReadingSettings) -> None:
        self._settings = settings
        self._forms: dict[tuple[str, ...], Form] = {}
        self._readings: dict[tuple[Any, ...], Reading] = {}

    def recall(self, message: Fields, source: Source, key: str | None, ts: int | None) -> Reading | None:
        body = fields if type(fields := message.get("fields")) is dict else message
        if not (form := self._forms.get((*message,) if body is message else (*message, "", *body))):
            return None
        try:
            like = self._readings[_context(form, message, body, key)]
            values = array("d", numbers := form.values(body))
            ts = epoch_ms(message[form.time], self._settings.time_format) if form.time else ts
            if not math.isfinite(sum(numbers)) or (form.id and not _is_label(message[form.id])):
                return None
        except (KeyError, TypeError, AttributeError, OverflowError, Rejected):
            return None
        own_id = message[form.id] if form.id else like.id
        return Reading(like.layout, values, own_id, like.key, ts, source, None, like.is_piecemeal)

    def note(self, message: Fields, key: str | None, ts: int | None, reading: Reading) -> None:
        body = fields if type(fields := message.get("fields")) is dict else message
        tags = {} if body is message else message.get("tags")
        if type(tags) is not dict or not _SCALARS.issuperset(map(type, [*body.values(), *tags.values()])):
            return
        if "" in message or (body is not message and any(map(may_be_time, [*tags, *body]))):  # it might outrank
            return
        names = (*message,) if body is message else (*message, "", *body)
        if not (form := self._forms.get(names) or self._new_form(names, message, body, tags, reading)):
            return
        context = _context(form, message, body, key)
        if self._bears_out(form, body, tags, reading) and (form.time or reading.ts == ts):
            if len(self._readings) >= MAX_PRECEDENTS:
                self._readings.clear()
            if _SCALARS.issuperset(context[-1]) and len(repr(context[1:-1])) <= MAX_CONTEXT_LENGTH:
                self._readings[context] = Reading(
                    reading.layout,
                    array("d"),
                    reading.id,
                    reading.key,
                    None,
                    reading.source,
                    None,
                    reading.is_piecemeal,
                )

    def _new_form(
        self, names: tuple[str, ...], message: Fields, body: Fields, tags: Fields, reading: Reading
    ) -> Form | None:
        settings, is_flat = self._settings, body is message
        times = [name for name in ([settings.time] if settings.time else TIME_FIELDS) if name in message]
        time, id_name = next(iter(times), None), settings.id or "id"
        value_names = (self._value_of_pair(tags | body),) if reading.is_piecemeal else reading.layout.names or ("",)
        roles = {path.rpartition(".")[2] for path in (settings.key, settings.sensor, settings.id) if path}
        # Such a field names the sensor whenever its value is whole.
        roles.update(pair.name for pair in pairs_in((*body,), settings.value) if pair.shape.may_be_numbered)
        has_other_use = any(
            name not in body or name in (*roles, *MACHINE_FIELDS, time) or is_no_sensor(name) or may_be_time(name)
            for name in value_names
        )
        is_known_shape = is_flat or message.keys() == {"name", "tags", "fields", time}
        if has_other_use or not is_known_shape or sum(map(len, names)) > MAX_FORM_LENGTH:
            return None
        if (not time and (settings.time or any(map(may_be_time, names)))) or time in (*roles, settings.value):
            return None
        is_id_free = id_name in message and id_name not in (settings.key, settings.sensor, *MACHINE_FIELDS, "key")
        is_passed_on = is_id_free and (is_no_sensor(id_name) or settings.id) and not pairs_in(names, settings.value)
        own_id = id_name if is_flat and is_passed_on else None
        rest = [name for name in body if name not in value_names and not (is_flat and name in (time, own_id))]
        if len(self._forms) >= MAX_FORMS:
            self._forms.clear()
            self._readings.clear()
        return self._forms.setdefault(names, Form(value_names, _getter(*value_names), _getter(*rest), time, own_id))

    def _value_of_pair(self, fields: Fields) -> str:
        """The field that has one sensor's value, or no name if that is in doubt."""
        if self._settings.sensor:
            return self._settings.value
        values = {pair.value for pair in pairs_in((*fields,), self._settings.value)}
        return values.pop() if len(values) == 1 and bare(*values) not in TYPED_VALUES else ""

    def _bears_out(self, form: Form, body: Fields, tags: Fields, reading: Reading) -> bool:
        """Whether the long way took the values from where the form has them."""
        if not tags.keys().isdisjoint(form.value_names):
            return False
        if reading.is_piecemeal:
            is_same_form = form.value_names == (self._value_of_pair(tags | body),)
        else:
            is_same_form = form.value_names == reading.layout.names
        return is_same_form and tuple(reading.values) == form.values(body)


def _context(form: Form, message: Fields, body: Fields, key: str | None) -> tuple[Any, ...]:
    """All else that a decision can rest on. The types come last, since 1, 1.0 and true are equal."""
    rest = form.context(body)
    if body is not message:
        rest = (message["name"], *rest, *message["tags"], *message["tags"].values())
    return id(form), key, rest, (*map(type, rest),)


def _getter(*names: str) -> Getter:
    return itemgetter(*names) if len(names) > 1 else lambda fields: (fields[names[0]],) if names else ()


def _is_label(value: Any) -> bool:
    return len(value) <= MAX_TEXT_LENGTH if type(value) is str else type(value) is int and abs(value) < 2**63
