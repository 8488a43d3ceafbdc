"""The one mapping from decoded fields to readings, for topics and files alike."""

import math
from array import array
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from argand.readings.features import read_features
from argand.readings.names import MACHINE_FIELDS, SENSOR_FIELDS, TIME_FIELDS
from argand.readings.paths import ENVELOPES, Opened, numbers_in, open_envelope
from argand.readings.reading import MAX_TEXT_LENGTH, Entry, Layout, Reading, Rejected, Source, quoted
from argand.readings.settings import ReadingSettings
from argand.readings.times import epoch_ms

MAX_BATCH_ITEMS = 20_000


class FieldMapping:
    def __init__(self, settings: ReadingSettings) -> None:
        self._settings = settings
        roles = {path for path in (settings.key, settings.time, settings.id) if path}
        self._takes_short_cut = not (roles or settings.feature or settings.sensor)
        # A path may be given from the top of the message or from its body, so each is kept in both forms.
        self._left_out = {
            path.removeprefix(envelope)
            for path in (*roles, *settings.ignore, *MACHINE_FIELDS)
            for envelope in ENVELOPES
        }
        self._not_standard_features = self._left_out.difference(MACHINE_FIELDS).union(settings.ignore, roles, ["key"])
        self._about_the_sensor = {*SENSOR_FIELDS, "quality", (settings.sensor or "").removeprefix("tags.")}
        self._not_other_sensors = {*self._left_out, *self._about_the_sensor, settings.value}

    def entries(self, message: Any, source: Source, key: str | None = None, ts: int | None = None) -> list[Entry]:
        """One entry for a message, or one for each item of a batch. `key` and `ts` are the record's own."""
        items = message.get("metrics") if type(message) is dict and "features" not in message else message
        if not (type(items) is list and (not items or isinstance(items[0], dict | Rejected))):
            return [self._entry(message, source, key, ts)]
        if len(items) > MAX_BATCH_ITEMS:
            return [Rejected("too_large", f"the batch has more than {MAX_BATCH_ITEMS} items")]
        if len(items) <= 1:
            return [self._entry(items[0], source, key, ts) if items else None]
        entries = [self._entry(item, replace(source, item=place), key, ts) for place, item in enumerate(items)]
        return [entry.at(place) if isinstance(entry, Rejected) else entry for place, entry in enumerate(entries)]

    def reading(self, fields: Any, source: Source, key: str | None = None, ts: int | None = None) -> Reading | None:
        """None where there is nothing to map: a deleted row, or a sensor that the options leave out."""
        if type(fields) is list:
            fields = {"features": fields}
        elif type(fields) is not dict:
            raise Rejected("bad_field", f"a reading is an object or a list, not {quoted(fields)}")
        if not (self._takes_short_cut and "features" in fields):
            return self._by_paths(open_envelope(fields), source, key, ts)
        layout, values = read_features(self._standard_features(fields["features"]))
        if len(fields) == 1:
            return Reading(layout, values, None, key, ts, source)
        own_id, own_key, own_ts = fields.get("id"), fields.get("key"), fields.get("ts")
        own_id = None if own_id is None else _label("id", own_id)
        key = key if own_key is None else str(_label("key", own_key))
        return Reading(layout, values, own_id, key, ts if own_ts is None else epoch_ms(own_ts), source)

    def _entry(self, fields: Any, source: Source, key: str | None, ts: int | None) -> Entry:
        try:
            return fields if isinstance(fields, Rejected) else self.reading(fields, source, key, ts)
        except Rejected as rejected:
            return rejected.detached()

    def _standard_features(self, features: Any) -> Any:
        if type(features) is dict and not self._not_standard_features.isdisjoint(features):
            return {name: value for name, value in features.items() if name not in self._not_standard_features}
        return features

    def _by_paths(self, message: Opened, source: Source, key: str | None, ts: int | None) -> Reading | None:
        if message.body is None and message.body_path.endswith(("after.", "payload.")):
            return None
        own_id = message.find(self._settings.id or "id")
        own_id = None if own_id is None else _label("id", own_id)
        sensor = self._sensor(message)
        key, ts = self._key(message, key, is_piecemeal=sensor is not None), self._time(message, ts)
        if sensor is None:
            return Reading(*read_features(self._features(message)), own_id, key, ts, source)
        if sensor in self._settings.ignore or sensor not in (self._settings.feature or [sensor]):
            return None
        value = message.find(self._settings.value)
        layout, values = Layout.shared(1, (sensor,), False), array("d", [math.nan])
        if value is not None and _is_good(message.find("quality")):
            layout, values = read_features({sensor: value})
        if layout.is_complex:
            raise Rejected("bad_field", f"the sensor {quoted(sensor)} has a list, where one number belongs")
        return Reading(layout, values, own_id, key, ts, source, is_piecemeal=True)

    def _features(self, message: Opened) -> Any:
        if not self._settings.feature:
            if message.body_path == "features.":
                return self._standard_features(message.body)
            return numbers_in(message.body, "", self._left_out) if type(message.body) is dict else message.body
        features: dict[str, Any] = {}
        for path in self._settings.feature:
            if type(node := message.find(path)) in (dict, list):
                prefix = "" if f"{path}." == message.body_path else f"{path}."
                features |= numbers_in(node, prefix, self._left_out)
            else:
                features[path.removeprefix(message.body_path)] = node
        return features

    def _sensor(self, message: Opened) -> str | None:
        """The sensor's name, if this is a message with just one."""
        if path := self._settings.sensor:
            return str(_label(f"sensor field {quoted(path)}", message.find(path)))
        value = self._settings.value
        if type(message.body) is not dict or value not in message.body:
            return None
        if type(name := message.first(SENSOR_FIELDS)) is not str:
            return None
        others = numbers_in(message.body, "", self._not_other_sensors).values()
        return str(_label("sensor", name)) if all(other is None for other in others) else None

    def _key(self, message: Opened, record_key: str | None, is_piecemeal: bool) -> str | None:
        key = message.find(self._settings.key or "key")
        # One sensor's Kafka key often names the sensor, so there the machine's own field comes first.
        may_guess = (record_key is None or is_piecemeal) and not self._settings.key
        if key is None and may_guess and message.body_path != "features.":
            if type(named := message.first(MACHINE_FIELDS)) in (str, int):
                key = named
            elif record_key is None:
                key = message.series(self._about_the_sensor if is_piecemeal else ())
        return record_key if key is None else str(_label("key", key))

    def _time(self, message: Opened, record_ts: int | None) -> int | None:
        if (ts := message.find(self._settings.time or "ts")) is not None:
            return epoch_ms(ts)
        if not self._settings.time and (ts := message.first(TIME_FIELDS)) is not None:
            with suppress(Rejected):  # the name was only a guess
                return epoch_ms(ts)
        return record_ts


def _is_good(quality: Any) -> bool:
    """Numbers say nothing here: 0 is good in OPC UA and bad in OPC DA."""
    if type(quality) is str and not quality.isdigit():
        return quality.lower().startswith(("good", "ok")) or not quality
    return quality is not False


def _label(field: str, value: Any) -> str | int:
    if type(value) is str:
        if len(value) > MAX_TEXT_LENGTH:
            raise Rejected("too_large", f"the {field} is longer than {MAX_TEXT_LENGTH} characters")
        return value
    if type(value) is int and abs(value) < 2**63:
        return value
    raise Rejected("bad_field", f"the {field} must be text or a 64-bit whole number, not {quoted(value)}")
