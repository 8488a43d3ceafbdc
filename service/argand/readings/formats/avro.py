"""This module decodes messages whose schemas are in a registry. It reads Avro itself, and hands on Protobuf and JSON.

fastavro trusts what it reads, so each Avro schema is checked first. Under one that passes, no message can recurse, and
none can repeat a value without spending a byte on it. Beyond that, whatever can be read is read, and a bad value costs
only its own field.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from io import BytesIO
from typing import Any, Final, Literal
from uuid import UUID

from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from argand.readings.fields import MAX_DEPTH, MAX_FIELDS
from argand.readings.formats.framing import SchemaId, WithHeaders, body_of, schema_id
from argand.readings.formats.json_text import decode_json
from argand.readings.reading import Rejected, quoted
from argand.readings.times import EPOCH

MAX_DECIMAL_BYTES = 128  # A longer decimal is unknown.
MAX_SCHEMA_TYPES = 8 * MAX_FIELDS  # A nullable field has three types, and Debezium has each field twice.

# These types become times, because one that was left as a number would pass for a feature.
NANOSECONDS_IN = {
    "timestamp-millis": 10**6,
    "local-timestamp-millis": 10**6,
    "timestamp-micros": 10**3,
    "local-timestamp-micros": 10**3,
    "timestamp-nanos": 1,
    "local-timestamp-nanos": 1,
    "io.debezium.time.NanoTimestamp": 1,
    "io.debezium.time.MicroTimestamp": 10**3,
    "io.debezium.time.Timestamp": 10**6,
}

JSON: Final = "JSON"  # This stands for any JSON Schema, since JSON can be read without its schema.
Schema = dict[str, Any] | Literal["JSON"] | Callable[[bytes], Any] | Rejected  # A Protobuf schema is its decoder.


def decode_avro(schemas: Mapping[SchemaId, Schema], message: bytes) -> Any:
    """Decode a message by the schema that its id names, which must be in `schemas`."""
    if isinstance(schema := schemas[number := schema_id(message)], Rejected):
        raise Rejected(schema.kind, f"schema {number} {schema.reason}")
    if callable(schema):
        return schema(message)
    if isinstance(schema, str):
        return decode_json(bytes(body_of(message)))
    if isinstance(message, WithHeaders) and message.headers.get("apicurio.value.encoding") == b"JSON":
        raise Rejected(
            "malformed", "the message is in Avro's JSON encoding; set apicurio.registry.avro.encoding=BINARY"
        )
    body = BytesIO(body_of(message))
    try:
        wrapped: Any = schemaless_reader(body, schema, handle_unicode_errors="backslashreplace")
    except Exception as error:  # fastavro raises many kinds of error for bad bytes.
        raise Rejected("malformed", f"the message does not fit schema {number}: {quoted(error)}") from None
    if body.read(1):
        raise Rejected("malformed", f"the message goes on past the end of schema {number}")
    return wrapped["value"]


def read_schema(text: str, references: Sequence[str] = ()) -> Schema:
    """Parse and check an Avro schema, or return its rejection. Each of `references` comes after those that it uses."""
    named: dict[str, Any] = {}
    try:
        for reference in references:
            parse_schema(_for_reading(json.loads(reference)), named)
        # Only a parsed record carries its named types along, so every schema is put inside one.
        field = {"name": "value", "type": _for_reading(json.loads(text))}
        schema: Any = parse_schema({"type": "record", "name": "ArgandMessage", "fields": [field]}, named)
        _SchemaCheck(named).takes_bytes(schema, 0, False)
    except Rejected as rejected:
        return rejected.detached()
    except Exception as error:  # fastavro raises many kinds of error for a bad schema.
        return Rejected("malformed", f"is not an Avro schema: {quoted(error)}")
    return dict(schema)


class _SchemaCheck:
    """It walks a parsed schema once, and rejects one under which a short message could take any time to read."""

    def __init__(self, named: Mapping[str, Any]) -> None:
        self._named, self._room = named, MAX_SCHEMA_TYPES

    def takes_bytes(self, node: Any, depth: int, repeats: bool) -> bool:
        """Say whether every value of this type takes at least one byte. `repeats` is true inside an array or a map."""
        self._room -= 1
        if depth > MAX_DEPTH or self._room < 0:
            raise Rejected("too_large", f"is recursive, nested more than {MAX_DEPTH} deep, or has too many fields")
        if isinstance(node, str):
            return self.takes_bytes(self._named[node], depth, repeats) if node in self._named else node != "null"
        if isinstance(node, list):
            for branch in node:
                self.takes_bytes(branch, depth, repeats)
            return True
        kind = node["type"]
        if kind in ("record", "error"):
            parts = [self.takes_bytes(field["type"], depth + 1, repeats) for field in node["fields"]]
        elif kind in ("array", "map"):
            repeats = True
            parts = [self.takes_bytes(node["items" if kind == "array" else "values"], depth + 1, repeats)]
        else:
            return bool(node["size"] > 0 if kind == "fixed" else kind != "null")
        if repeats and not all(parts):
            raise Rejected("too_large", "repeats a value that takes no bytes, so a message could be endless")
        return any(parts)


def _for_reading(node: Any) -> Any:
    """Strip a schema to what decoding needs, since registries accept defaults and precisions that fastavro refuses."""
    if isinstance(node, list):
        return [_for_reading(branch) for branch in node]
    if not isinstance(node, dict):
        return node
    kept = {name: node[name] for name in ("type", "name", "namespace", "size", "symbols") if name in node}
    kept |= {name: _for_reading(node[name]) for name in ("items", "values") if name in node}
    if "fields" in node:
        kept["fields"] = [{"name": field["name"], "type": _for_reading(field["type"])} for field in node["fields"]]
    for logical in (node.get("logicalType"), node.get("connect.name")):
        if (reader := f"{node['type']}-{logical}") in _READERS:
            scale = node.get("scale", node.get("connect.parameters", {}).get("scale", 0))
            return kept | {"logicalType": "argand", "reader": reader, "scale": scale}
    return kept


def _read_logical(data: Any, schema: Any, _reader_schema: Any) -> Any:
    """Convert a value of a logical type. One out of range, such as PostgreSQL's `infinity`, becomes text."""
    try:
        return _READERS[schema["reader"]](data, schema)
    except (ValueError, OverflowError, LookupError, TypeError):
        return f"out of range: {quoted(data)}"


def _read_decimal(data: bytes, schema: Any) -> float:
    """Read a decimal without Python's `Decimal`, which takes quadratic time. A whole one stays an int, to be a key."""
    if len(data) > MAX_DECIMAL_BYTES:
        return math.nan
    digits, scale = int.from_bytes(data, signed=True), int(schema["scale"])
    return digits if scale == 0 and abs(digits) < 2**63 else float(f"{digits}e{-scale}")


def _read_time(count: int, schema: Any) -> datetime:
    return EPOCH + timedelta(microseconds=count * NANOSECONDS_IN[schema["reader"].removeprefix("long-")] // 1000)


def _read_as_fastavro(data: Any, schema: Any) -> Any:
    return LOGICAL_READERS[schema["reader"]](data, schema, None)


# These are listed by type and logical type. A UUID in a string is left as text, so that it can be a key or an id.
_READERS: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(["int-date", "int-time-millis", "long-time-micros"], _read_as_fastavro),
    **dict.fromkeys([f"long-{name}" for name in NANOSECONDS_IN], _read_time),
    **dict.fromkeys(["bytes-decimal", "fixed-decimal", "bytes-org.apache.kafka.connect.data.Decimal"], _read_decimal),
    "record-io.debezium.data.VariableScaleDecimal": lambda data, _: _read_decimal(data["value"], data),
    "fixed-uuid": lambda data, _: str(UUID(bytes=data)),
}
LOGICAL_READERS.update({f"{reader.partition('-')[0]}-argand": _read_logical for reader in _READERS})
