"""Finds fields in a decoded message by their paths, such as `vib.rms` or `spectrum.0`."""

from collections.abc import Container, Iterable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from argand.readings import debezium
from argand.readings.names import is_no_sensor, may_be_time
from argand.readings.reading import MAX_TEXT_LENGTH, Rejected, quoted
from argand.readings.settings import ReadingSettings
from argand.readings.shapes import is_good
from argand.readings.times import plausible_ms
from argand.readings.values import number_in

ENVELOPES = ("", "features.", "fields.", "payload.", "after.", "payload.after.")
MAX_DEPTH = 32
MAX_FIELDS = 8192


class Opened(NamedTuple):
    """A message taken out of its envelope."""

    body: Any  # the part with the measurements; None for a deleted row
    body_path: str
    scopes: tuple[Any, ...]  # where a path may begin

    def find(self, path: str) -> Any:
        for scope in self.scopes:
            if (value := lookup(scope, path)) is not None:
                return value
        return None

    def first(self, names: Iterable[str]) -> Any:
        for name in names:
            for scope in self.scopes:
                if (value := scope.get(name)) is not None:
                    return value
        return None

    def at_paths(self, paths: dict[str, str]) -> Iterator[Any]:
        """The values at these paths, given by their first parts so that a message with none costs little."""
        return (self.find(path) for root, path in paths.items() if root in self.scopes[0])

    def series(self, left_out: Container[str]) -> str | None:
        """Telegraf's name for what was measured: the measurement and its tags."""
        if self.body_path != "fields.":
            return None
        name, tags = self.scopes[0].get("name"), self.scopes[1]
        kept = sorted(tag for tag in tags if tag not in left_out and type(tags[tag]) not in (dict, list))
        return ",".join([name if type(name) is str else "", *(f"{tag}={tags[tag]}" for tag in kept)]) or None


def open_envelope(message: dict[str, Any]) -> Opened:
    """Knows the standard reading, Telegraf, Kafka Connect and Debezium. Any other message is its own body."""
    if "features" in message:
        features = message["features"]
        return Opened(features, "features.", (message, features) if type(features) is dict else (message,))
    if type(fields := message.get("fields")) is dict and type(tags := message.get("tags", {})) is dict:
        return Opened(fields, "fields.", (message, tags, fields))
    body: Any = message
    path, scopes, schema = "", [message], None
    if "schema" in body and "payload" in body:
        body, path, schema = body["payload"], "payload.", body["schema"]
        if type(body) is not dict:
            return Opened(body, path, (message,))
        scopes.append(body := debezium.with_decimals(body, schema))
    if "op" in body and ("after" in body or lookup(body, "source.connector")):  # a truncation has no row
        body, path = body.get("after"), f"{path}after."
        if type(body) is dict:
            row_schema = next((each for each in debezium.fields_in(schema) if each["field"] == "after"), None)
            scopes.append(body := debezium.with_decimals(body, row_schema))
    # A full path must find the decoded value too.
    return Opened(body, path, (*scopes,) if schema is None else (_rebuilt(scopes), *scopes[1:]))


def _rebuilt(scopes: list[dict[str, Any]]) -> dict[str, Any]:
    if len(scopes) > 2:
        scopes[1] = scopes[1] | {"after": scopes[2]}
    return scopes[0] | {"payload": scopes[1]}


def is_chosen(name: str, settings: ReadingSettings) -> bool:
    """Whether a feature of this name can still come of a message under these options."""

    def is_within(paths: Iterable[str]) -> bool:
        return any(f"{envelope}{name}.".startswith(f"{path}.") for path in paths for envelope in ENVELOPES)

    return not is_within(settings.ignore) and (not settings.feature or is_within(settings.feature))


def lookup(node: Any, path: str) -> Any:
    """None if there is no such field. A name may itself have dots in it."""
    if type(node) is dict and path in node:
        return node[path]
    name, _, rest = path.partition(".")
    if type(node) is dict:
        child = node.get(name)
    else:
        child = node[int(name)] if type(node) is list and name.isdecimal() and int(name) < len(node) else None
    return lookup(child, rest) if rest and child is not None else child


def numbers_in(node: Any, prefix: str, left_out: Container[str]) -> dict[str, Any]:
    """Every number, number in quotes and null below an object or a list, by path, except times, ids and metadata."""
    found: dict[str, Any] = {}
    _collect(node, prefix, left_out, found, 1, MAX_FIELDS)
    return found


def _collect(node: Any, prefix: str, left_out: Container[str], found: dict[str, Any], depth: int, room: int) -> int:
    if depth > MAX_DEPTH:
        raise Rejected("too_large", f"the message is nested more than {MAX_DEPTH} deep")
    if (room := room - len(node)) < 0:
        raise Rejected("too_large", f"the message has more than {MAX_FIELDS} fields")
    for name, value in node.items() if type(node) is dict else zip(map(str, range(len(node))), node, strict=True):
        if len(path := prefix + name) > MAX_TEXT_LENGTH:
            raise Rejected("too_large", f"the field {quoted(path)} has a path of over {MAX_TEXT_LENGTH} characters")
        if path in left_out or is_no_sensor(name) or (may_be_time(name) and plausible_ms(value)):
            continue
        kind = type(value)
        if kind is float or kind is int or kind is bool or value is None:
            found[path] = value
        elif debezium.is_scaled(value):
            found[path] = debezium.decimal(value["value"], value["scale"])
        elif kind is dict and "quality" in value and "value" in value:
            known = {"value": value["value"] if is_good(value["quality"]) else None}
            rest = {name: each for name, each in value.items() if name != "quality"}
            room = _collect(rest | known, f"{path}.", left_out, found, depth + 1, room)
        elif kind is dict or kind is list:
            room = _collect(value, f"{path}.", left_out, found, depth + 1, room)
        elif kind is Decimal:
            found[path] = float(value)
        elif kind is str and (number := number_in(value)) is not None:
            found[path] = number
    return room
