"""The one mapping from decoded fields to readings, for topics and files alike."""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from argand.readings import debezium, names, shapes
from argand.readings.features import read_features, value_of
from argand.readings.names import MACHINE_FIELDS, SENSOR_FIELDS, TIME_FIELDS, is_no_sensor, may_be_time
from argand.readings.paths import ENVELOPES, Opened, is_chosen, numbers_in, open_envelope
from argand.readings.precedents import Precedents
from argand.readings.reading import MAX_TEXT_LENGTH, Entry, Layout, Reading, Rejected, Source, layout_of, quoted
from argand.readings.settings import ReadingSettings
from argand.readings.shapes import COMPANIONS, SHAPES, Pair, bare, either_or, is_good, pairs_in
from argand.readings.times import epoch_ms, plausible_ms

MAX_BATCH_ITEMS = 20_000
OPC_UA_FIELDS = frozenset({"Quality", "DataType"})  # that Telegraf writes beside a node's one value
ROW_KEY_STARTS = ("{", "Struct{", "\0")  # as Connect's converters write a primary key
SOURCE_TIME_FIELDS = ("__source_ts_ms", "ts_ms")
UNWRAPPED_FIELDS = ("__deleted", "__op", "__source_ts_ms", "__table")
STANDARD_SENSOR_FIELDS = ("sensor", "tagname")  # `feed` writes them, and has chosen its sensors already
MACHINE_PATHS, TIME_PATHS = (
    {path.partition(".")[0]: path for path in paths} for paths in (names.MACHINE_PATHS, names.TIME_PATHS)
)
MAX_LIST_DEPTH = 2
_TIMES = frozenset(names.TIME_FIELDS)
NOT_SEARCHED_FOR_LISTS = frozenset({"schema", "before", "after", "fields", "tags", "attributes"})


class Listed(NamedTuple):
    """A list of sensors by name."""

    path: str
    holder: dict[str, Any]
    items: list[Any]
    pair: Pair


class Piece(NamedTuple):
    sensor: str
    value: Any
    named_by: str  # the field that tells it from the machine's other sensors


class FieldMapping:
    def __init__(self, settings: ReadingSettings) -> None:
        self._settings, self._precedents = settings, Precedents(settings)
        roles = {path for path in (settings.key, settings.time, settings.id) if path}
        self._takes_short_cut = not (roles or settings.feature or settings.sensor)
        # A path may be given from the top of the message or from its body, so each is kept in both forms.
        self._left_out = {
            path.removeprefix(envelope)
            for path in (*roles, *settings.ignore, *MACHINE_FIELDS, *names.METADATA_PATHS)
            for envelope in ENVELOPES
        }
        self._not_standard_features = self._left_out.difference(MACHINE_FIELDS).union(settings.ignore, roles, ["key"])
        self._machine_fields = ("key", *MACHINE_FIELDS, *filter(None, [settings.key]))
        self._about_the_sensor = {*SENSOR_FIELDS, "quality", (settings.sensor or "").removeprefix("tags.")}

    def entries(self, message: Any, source: Source, key: str | None = None, ts: int | None = None) -> list[Entry]:
        """One entry for a message, or one for each item of a batch. `key` and `ts` are the record's own."""
        if type(message) is dict and (reading := self._precedents.recall(message, source, key, ts)):
            return [reading]
        if type(message) is dict and "features" not in message and (listed := self._lists(message)):
            return self._updates(message, listed, source, key, ts)
        items = self._items(message) if type(message) is dict and "features" not in message else message
        if not (type(items) is list and (not items or isinstance(items[0], dict | Rejected))):
            return [self._entry(message, source, key, ts)]
        if len(items) > MAX_BATCH_ITEMS:
            return [Rejected("too_large", f"the batch has more than {MAX_BATCH_ITEMS} items")]
        if items is message and (listed := self._lists({"": items})):
            return self._updates({}, listed, source, key, ts)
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
            if type(fields) is not dict:
                return fields if isinstance(fields, Rejected) else self.reading(fields, source, key, ts)
            if source.item is not None and (reading := self._precedents.recall(fields, source, key, ts)):
                return reading
            if (reading := self.reading(fields, source, key, ts)) and "features" not in fields:
                self._precedents.note(fields, key, ts, reading)
            return reading
        except Rejected as rejected:
            return rejected.detached()

    def _items(self, message: dict[str, Any]) -> Any:
        """Telegraf's batch, or a list of rows with a time each and only words beside it. Those go with every row."""
        if "metrics" in message or self._settings.feature:
            return message.get("metrics")
        for name, rows in message.items():
            if type(rows) is list and rows and all(type(row) is dict and not _TIMES.isdisjoint(row) for row in rows):
                beside = {n: value for n, value in message.items() if n != name and n not in _TIMES}
                if name not in self._left_out and not is_no_sensor(name) and not numbers_in(beside, "", self._left_out):
                    return [beside | row for row in rows]
        return None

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
        if not self._is_wanted(piece.sensor, piece.named_by):
            return None
        value = piece.value
        if debezium.is_scaled(value):
            value = debezium.decimal(value["value"], value["scale"])
        elif _lacks_schema(message):
            debezium.check_for_decimals(piece.sensor, value)
        layout, values = Layout.shared(1, (piece.sensor,), False), array("d", [value_of(piece.sensor, value)])
        return Reading(layout, values, own_id, key, ts, source, is_piecemeal=True)

    def _is_wanted(self, sensor: str, named_by: str) -> bool:
        settings = self._settings
        if sensor in settings.ignore or settings.feature:
            return sensor not in settings.ignore and sensor in settings.feature
        return not (shapes.NOT_SENSORS.match if named_by in STANDARD_SENSOR_FIELDS else shapes.is_metadata)(sensor)

    def _lists(self, node: dict[str, Any], prefix: str = "", depth: int = 0) -> list[Listed]:
        found: list[Listed] = []
        for name, child in node.items():
            if type(child) not in (list, dict) or prefix + name in self._left_out or is_no_sensor(name):
                continue
            if type(child) is dict:
                if depth < MAX_LIST_DEPTH and name not in NOT_SEARCHED_FOR_LISTS:
                    found += self._lists(child, f"{prefix}{name}.", depth + 1)
            elif child and type(child[0]) is dict and (pair := self._listed_pair(prefix + name, child[0])):
                found.append(Listed(prefix + name, node, child, pair))
        return found

    def _listed_pair(self, path: str, first: dict[str, Any]) -> Pair | None:
        """None for a batch, whose items are whole messages."""
        stands_alone = not first.keys().isdisjoint((*SENSOR_FIELDS, *self._machine_fields))
        if self._settings.sensor or (stands_alone and path in ("", "metrics")):
            return None
        for pair in pairs_in(tuple(first), self._settings.value, is_listed=bool(path)):
            is_sure = (path or not pair.shape.may_name_machine) and pair.name != self._settings.key
            if is_sure and shapes.is_named(first, pair) and self._is_alone(first, pair):
                return pair
        is_sparkplug = path.endswith("metrics") and not shapes.SPARKPLUG_FIELDS.isdisjoint(map(bare, first))
        return Pair("name", "value", None, SHAPES[0]) if is_sparkplug and first.keys() & {"name", "alias"} else None

    def _updates(
        self, message: dict[str, Any], lists: list[Listed], source: Source, key: str | None, ts: int | None
    ) -> list[Entry]:
        """One reading for each machine, or several where a sensor comes more than once."""
        above = Opened(message, "", (message, *(each.holder for each in lists)))
        try:
            if sum(len(each.items) for each in lists) > MAX_BATCH_ITEMS:
                raise Rejected("too_large", f"the list has more than {MAX_BATCH_ITEMS} items")
            key, ts = self._key(above, key, None), self._time(above, ts)
            own_id = None if (own_id := above.find(self._settings.id or "id")) is None else _label("id", own_id)
            beside = numbers_in(message, "", self._left_out.union(each.path for each in lists))
            beside = {n: value_of(n, v) for n, v in beside.items() if is_chosen(n, self._settings) and v is not None}
            found = [each for listed in lists for each in self._listed_values(listed, key)]
            if len({each[:2] for each in found}) < len(found):  # a history, which may be grouped by sensor
                found.sort(key=lambda each: each[3] or 0)
            rounds: list[tuple[str | None, dict[str, float], list[int]]] = []
            latest: dict[str | None, tuple[dict[str, float], list[int]]] = {}
            for machine, name, value, time in found:
                if machine not in latest or (name in latest[machine][0] and name not in beside):
                    latest[machine] = (dict(beside), [])
                    rounds.append((machine, *latest[machine]))
                latest[machine][0][name] = value
                latest[machine][1].extend(filter(None, [time]))
            entries: list[Entry] = []
            for place, (machine, values, times) in enumerate(rounds or [(key, beside, [])]):
                layout = layout_of(len(values), tuple(values), False)
                at = replace(source, item=place if len(rounds) > 1 else None)
                update = Reading(layout, array("d", values.values()), own_id, machine, max(times, default=ts), at)
                entries.append(replace(update, is_piecemeal=True, ends_round=True) if values else None)
            return entries
        except Rejected as rejected:
            return [rejected.detached()]

    def _listed_values(self, listed: Listed, key: str | None) -> Iterator[tuple[str | None, str, float, int | None]]:
        """The machine, name, value and time of each sensor that is wanted."""
        pair = listed.pair
        machine_fields = (self._settings.key,) if self._settings.key else MACHINE_FIELDS
        for item, name, value in shapes.listed_values(listed.items, pair):
            if name is None:
                raise Rejected("bad_field", f"an item of the list has no {pair.name!r}; turn aliases off")
            name, opened = str(_label("sensor", name)), Opened(item, "", (item,))
            if self._is_wanted(name, pair.name) and type(value) not in (dict, list):
                machine = _key_label(own) if type(own := opened.first(machine_fields)) in (str, int) else key
                yield machine, name, value_of(name, value), self._time(opened, None)

    def _features(self, message: Opened) -> Any:
        if _lacks_schema(message):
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
            if shapes.is_named(fields, pair) and pair.value in body and not is_taken and self._is_alone(body, pair):
                if pair.shape.may_name_machine and is_telegraf:  # its tags tell series apart already
                    continue
                if pair.shape.may_name_machine and not settings.key and message.first(self._machine_fields) is None:
                    raise Rejected("bad_field", either_or(pair.name))
                return Piece(str(_label("sensor", fields[pair.name])), shapes.value_in(fields, pair), pair.name)
        if is_telegraf and "Quality" in body and len(own := body.keys() - OPC_UA_FIELDS) <= 1:  # a field a line
            name = str(_label("sensor", own.pop())) if own else "$RT_"  # which is no sensor's
            return Piece(name, body.get(name) if is_good(body["Quality"]) else None, "id")
        return None

    def _is_alone(self, fields: dict[str, Any], pair: Pair) -> bool:
        """Whether the pair's value is the one measurement."""
        others = {name: value for name, value in fields.items() if name not in pair and bare(name) not in COMPANIONS}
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
                key = next((each for each in message.at_paths(MACHINE_PATHS) if type(each) is str), None)
                key = key or shapes.sparkplug_device(message.find("topic"))
                key = key or message.series({*self._about_the_sensor, piece.named_by} if piece else ())
        return record_key if key is None else _key_label(key)

    def _time(self, message: Opened, record_ts: int | None) -> int | None:
        time_format = self._settings.time_format
        if (ts := message.find(self._settings.time or "ts")) is not None:
            return epoch_ms(ts, time_format)
        if self._settings.time:
            return record_ts
        if message.body_path.endswith("after."):
            # Its dates and times of day are small counts, and its own `ts_ms` is when it got round to the change.
            row = Opened(None, "", ({n: v for n, v in message.scopes[-1].items() if names.ROW_TIME_NAME.match(n)},))
            own = plausible_ms(row.first(TIME_FIELDS), time_format) or self._guessed_time(row)
            return own or plausible_ms(message.find("source.ts_ms") or message.find("ts_ms")) or record_ts
        for ts in (message.first(TIME_FIELDS), message.first(SOURCE_TIME_FIELDS)):
            if ts is not None:
                with suppress(Rejected):  # the name was only a guess
                    return epoch_ms(ts, time_format)
        nested = (plausible_ms(ts, time_format) for ts in message.at_paths(TIME_PATHS) if ts is not None)
        return self._guessed_time(message) or next(filter(None, nested), record_ts)

    def _guessed_time(self, message: Opened) -> int | None:
        guesses = (
            plausible_ms(value, self._settings.time_format)
            for scope in message.scopes
            for name, value in scope.items()
            if may_be_time(name)
        )
        return max(filter(None, guesses), default=None)


def _lacks_schema(message: Opened) -> bool:
    """Whether it is a row from Debezium with nothing to give the scales of its decimals."""
    if type(message.body) is not dict:
        return False
    return message.body_path == "after." or not (message.body_path or message.body.keys().isdisjoint(UNWRAPPED_FIELDS))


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
