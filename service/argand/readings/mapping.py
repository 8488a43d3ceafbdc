"""The one mapping from decoded fields to readings, for topics and files alike."""

import math
from array import array
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from argand.readings import debezium
from argand.readings.features import read_features, value_of
from argand.readings.names import MACHINE_FIELDS, SENSOR_FIELDS, TIME_FIELDS, is_no_sensor, may_be_time
from argand.readings.paths import ENVELOPES, Opened, is_chosen, lookup, numbers_in, open_envelope
from argand.readings.reading import MAX_TEXT_LENGTH, Entry, Layout, Reading, Rejected, Source, layout_of, quoted
from argand.readings.settings import ReadingSettings
from argand.readings.shapes import COMPANIONS, NOT_SENSORS, SHAPES, Pair, either_or, is_good, pairs_in
from argand.readings.times import epoch_ms, plausible_ms

MAX_BATCH_ITEMS = 20_000
OPC_UA_FIELDS = frozenset({"Quality", "DataType"})  # that Telegraf writes beside a node's one value
ROW_KEY_STARTS = ("{", "Struct{", "\0")  # as Connect's converters write a primary key
SOURCE_TIME_FIELDS = ("__source_ts_ms", "ts_ms")


class Piece(NamedTuple):
    sensor: str
    value: Any
    named_by: str  # the field that tells it from the machine's other sensors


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
        self._machine_fields = ("key", *MACHINE_FIELDS, *filter(None, [settings.key]))
        self._about_the_sensor = {*SENSOR_FIELDS, "quality", (settings.sensor or "").removeprefix("tags.")}

    def entries(self, message: Any, source: Source, key: str | None = None, ts: int | None = None) -> list[Entry]:
        """One entry for a message, or one for each item of a batch. `key` and `ts` are the record's own."""
        if type(message) is dict and "features" not in message and (listed := self._listed_pairs(message)):
            return self._updates(message, *listed, source, key, ts)
        items = message.get("metrics") if type(message) is dict and "features" not in message else message
        if not (type(items) is list and (not items or isinstance(items[0], dict | Rejected))):
            return [self._entry(message, source, key, ts)]
        if len(items) > MAX_BATCH_ITEMS:
            return [Rejected("too_large", f"the batch has more than {MAX_BATCH_ITEMS} items")]
        if items is message and (listed := self._listed_pairs({"": items})):
            return self._updates({}, *listed, source, key, ts)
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
        key = key if own_key is None else _key_label(own_key)
        return Reading(
            layout, values, own_id, key, ts if own_ts is None else epoch_ms(own_ts, self._settings.time_format), source
        )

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
        is_deleted = type(message.body) is dict and message.body.get("__deleted") in (True, "true")
        if is_deleted or (message.body is None and message.body_path.endswith(("after.", "payload."))):
            return None
        own_id = message.find(self._settings.id or "id")
        own_id = None if own_id is None else _label("id", own_id)
        piece = self._piece(message)
        key, ts = self._key(message, key, piece), self._time(message, ts)
        if piece is None:
            if not (features := self._features(message)) and type(message.body) is dict and [] in message.body.values():
                return None  # a list of what has changed, when nothing has
            return Reading(*read_features(features), own_id, key, ts, source)
        if not self._is_wanted(piece.sensor):
            return None
        layout, values = Layout.shared(1, (piece.sensor,), False), array("d", [value_of(piece.sensor, piece.value)])
        return Reading(layout, values, own_id, key, ts, source, is_piecemeal=True)

    def _is_wanted(self, sensor: str) -> bool:
        settings = self._settings
        return sensor not in settings.ignore and (
            sensor in settings.feature if settings.feature else not sensor.startswith(NOT_SENSORS)
        )

    def _listed_pairs(self, message: dict[str, Any]) -> tuple[list[Any], Pair] | None:
        """A list of one machine's sensors by name. Items that are whole messages make a batch instead."""
        for name, items in message.items():
            if type(items) is list and items and type(first := items[0]) is dict and name not in self._left_out:
                is_batch = name in ("", "metrics") and not first.keys().isdisjoint(SENSOR_FIELDS)
                stands_alone = is_batch or self._settings.sensor or not first.keys().isdisjoint(self._machine_fields)
                pairs = [] if stands_alone else pairs_in(tuple(first), self._settings.value, is_listed=bool(name))
                for pair in pairs:
                    is_sure = name or not pair.shape.may_name_machine
                    if is_sure and type(first[pair.name]) is str and self._is_alone(first, pair):
                        return items, pair
                if name == "metrics" and "alias" in first and "name" not in first:
                    return items, Pair("name", "value", None, SHAPES[0])
        return None

    def _updates(
        self, message: dict[str, Any], items: list[Any], pair: Pair, source: Source, key: str | None, ts: int | None
    ) -> list[Entry]:
        """One reading for the list, or several where it has a sensor more than once."""
        rounds: list[tuple[dict[str, float], list[int]]] = [({}, [])]
        above = Opened(message, "", (message,))
        try:
            if len(items) > MAX_BATCH_ITEMS:
                raise Rejected("too_large", f"the list has more than {MAX_BATCH_ITEMS} items")
            key, ts = self._key(above, key, None), self._time(above, ts)
            own_id = None if (own_id := above.find(self._settings.id or "id")) is None else _label("id", own_id)
            beside = numbers_in({n: v for n, v in message.items() if v is not items}, "", self._left_out)
            rounds[0][0].update({n: value_of(n, v) for n, v in beside.items() if self._is_wanted(n) and v is not None})
            for item in items:
                if type(item) is not dict or item.get(pair.name) is None:
                    raise Rejected("bad_field", f"an item of the list has no {pair.name!r}; turn aliases off")
                name, value = str(_label("sensor", item[pair.name])), item.get(pair.value)
                if self._is_wanted(name) and type(value) not in (dict, list):
                    rounds += [({}, [])] * (name in rounds[-1][0])
                    is_known = is_good(item.get(pair.quality), pair.quality) and not item.get("isNull")
                    rounds[-1][0][name] = value_of(name, value) if is_known else math.nan
                    rounds[-1][1].extend(filter(None, [self._time(Opened(item, "", (item,)), None)]))
            entries: list[Entry] = []
            for place, (values, times) in enumerate(rounds):
                layout, at = (
                    layout_of(len(values), tuple(values), False),
                    replace(source, item=place if rounds[1:] else None),
                )
                update = Reading(layout, array("d", values.values()), own_id, key, max(times, default=ts), at)
                entries.append(replace(update, is_piecemeal=True, ends_round=True) if values else None)
            return entries
        except Rejected as rejected:
            return [rejected.detached()]

    def _features(self, message: Opened) -> Any:
        if message.body_path == "after." and type(message.body) is dict and self._settings.format != "avro":
            for name, value in message.body.items():
                if name not in self._left_out and not is_no_sensor(name) and is_chosen(name, self._settings):
                    debezium.check_for_decimals(name, value)
        if not self._settings.feature:
            if message.body_path == "features.":
                return self._standard_features(message.body)
            return numbers_in(message.body, "", self._left_out) if type(message.body) is dict else message.body
        features: dict[str, Any] = {}
        for path in self._settings.feature:
            if debezium.is_scaled(node := message.find(path)):
                node = debezium.decimal(node["value"], node["scale"])
            if type(node) in (dict, list):
                prefix = "" if f"{path}." == message.body_path else f"{path}."
                features |= numbers_in(node, prefix, self._left_out)
            else:
                features[path.removeprefix(message.body_path)] = node
        return features

    def _piece(self, message: Opened) -> Piece | None:
        """If this is a message with just one sensor."""
        settings, body = self._settings, message.body
        if path := settings.sensor:
            name = str(_label(f"sensor field {quoted(path)}", message.find(path)))
            return Piece(name, message.find(settings.value) if is_good(message.find("quality")) else None, path)
        if type(body) is not dict:
            return None
        is_telegraf = message.body_path == "fields."
        fields = message.scopes[1] | body if is_telegraf else body
        for pair in pairs_in(tuple(fields), settings.value):
            is_taken = pair.name in self._left_out or pair.value in settings.feature
            if type(fields[pair.name]) is str and pair.value in body and not is_taken and self._is_alone(body, pair):
                if pair.shape.may_name_machine and is_telegraf:  # its tags tell series apart already
                    continue
                if pair.shape.may_name_machine and not settings.key and message.first(self._machine_fields) is None:
                    raise Rejected("bad_field", either_or(pair.name))
                is_known = is_good(fields.get(pair.quality), pair.quality)
                return Piece(
                    str(_label("sensor", fields[pair.name])), body[pair.value] if is_known else None, pair.name
                )
        if is_telegraf and "Quality" in body and len(names := body.keys() - OPC_UA_FIELDS) <= 1:  # a field a line
            name = str(_label("sensor", names.pop())) if names else NOT_SENSORS[0]
            return Piece(name, body.get(name) if is_good(body["Quality"]) else None, "id")
        return None

    def _is_alone(self, fields: dict[str, Any], pair: Pair) -> bool:
        """Whether the pair's value is the one measurement."""
        others = {name: value for name, value in fields.items() if name not in pair and name.lower() not in COMPANIONS}
        return pair.shape.is_certain or all(each is None for each in numbers_in(others, "", self._left_out).values())

    def _key(self, message: Opened, record_key: str | None, piece: Piece | None) -> str | None:
        key = message.find(self._settings.key or "key")
        # One sensor's Kafka key often names the sensor, and a database's names the row. Those outrank no field.
        is_of_row = message.body_path.endswith("after.") or (record_key or "").startswith(ROW_KEY_STARTS)
        may_guess = (record_key is None or piece or is_of_row) and not self._settings.key
        if key is None and may_guess and message.body_path != "features.":
            if type(named := message.first(MACHINE_FIELDS)) in (str, int):
                key = named
            elif record_key is None:
                key = lookup(message.body, "deviceInfo.devEui") if type(message.body) is dict else None
                key = key or message.series({*self._about_the_sensor, piece.named_by} if piece else ())
        return record_key if key is None else _key_label(key)

    def _time(self, message: Opened, record_ts: int | None) -> int | None:
        time_format = self._settings.time_format
        if (ts := message.find(self._settings.time or "ts")) is not None:
            return epoch_ms(ts, time_format)
        if self._settings.time:
            return record_ts
        # Debezium's own `ts_ms` is when it got round to the change.
        is_change = message.body_path.endswith("after.")
        named = Opened(None, "", message.scopes[-1:]).first(TIME_FIELDS) if is_change else message.first(TIME_FIELDS)
        for ts in (named, message.find("source.ts_ms") if is_change else None, message.first(SOURCE_TIME_FIELDS)):
            if ts is not None:
                with suppress(Rejected):  # the name was only a guess
                    return epoch_ms(ts, time_format)
        guesses = (
            plausible_ms(value, time_format)
            for scope in message.scopes
            for name, value in scope.items()
            if may_be_time(name)
        )
        return max(filter(None, guesses), default=record_ts)


def _key_label(value: Any) -> str:
    return str(_label("key", value)).strip(" ")


def _label(field: str, value: Any) -> str | int:
    if type(value) is str:
        if len(value) > MAX_TEXT_LENGTH:
            raise Rejected("too_large", f"the {field} is longer than {MAX_TEXT_LENGTH} characters")
        return value
    if type(value) is int and abs(value) < 2**63:
        return value
    raise Rejected("bad_field", f"the {field} must be text or a 64-bit whole number, not {quoted(value)}")
