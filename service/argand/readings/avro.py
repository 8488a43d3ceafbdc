"""Avro in Confluent's framing: a zero byte, the schema's id in four bytes, then the value.

fastavro trusts what it reads, so each schema is vetted first. Under one that passes, no message can
recurse, and none can repeat a value without spending a byte on it.
"""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from io import BytesIO
from typing import Any

import msgspec
from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from argand.readings.paths import MAX_DEPTH, MAX_FIELDS
from argand.readings.reading import Rejected, quoted
from argand.readings.times import EPOCH

HEADER_BYTES = 5
MAX_DECIMAL_BYTES = 128
MAX_SCHEMA_TYPES = 8 * MAX_FIELDS  # a nullable field has three, and Debezium has each field twice

# Times that fastavro would leave as numbers, which would then pass for features.
NANOSECONDS_IN = {
    "timestamp-nanos": 1,
    "local-timestamp-nanos": 1,
    "io.debezium.time.NanoTimestamp": 1,
    "io.debezium.time.MicroTimestamp": 10**3,
    "io.debezium.time.Timestamp": 10**6,
}

Schema = dict[str, Any] | Rejected  # or why its messages cannot be read


def schema_id(message: bytes) -> int | None:
    """None unless the message has the framing."""
    if len(message) < HEADER_BYTES or message[0] != 0:
        return None
    number = int.from_bytes(message[1:HEADER_BYTES], signed=True)
    return number if number >= 0 else None


def decode_avro(schemas: Mapping[int, Schema], message: bytes) -> Any:
    """`schemas` must have the message's id."""
    if (number := schema_id(message)) is None:
        raise Rejected("malformed", "the message does not begin with a zero byte and a schema id, as Avro's must")
    if isinstance(schema := schemas[number], Rejected):
        raise Rejected(schema.kind, f"schema {number} {schema.reason}")
    body = BytesIO(message[HEADER_BYTES:])
    try:
        wrapped: Any = schemaless_reader(body, schema)
    except Exception as error:  # fastavro has no one error for bad bytes
        raise Rejected("malformed", f"the message does not fit schema {number}: {quoted(error)}") from None
    if body.read(1):
        raise Rejected("malformed", f"the message goes on past the end of schema {number}")
    return wrapped["value"]


def read_schema(text: str, references: Sequence[str] = ()) -> Schema:
    """Each of `references` comes after those that it uses."""
    named: dict[str, Any] = {}
    try:
        for reference in references:
            parse_schema(msgspec.json.decode(reference), named)
        # Only a parsed record carries its named types along, so every schema is put inside one.
        field = {"name": "value", "type": msgspec.json.decode(text)}
        schema: Any = parse_schema({"type": "record", "name": "ArgandMessage", "fields": [field]}, named)
        _Vetting(named).takes_bytes(schema, 0, False)
    except Rejected as rejected:
        return rejected.detached()
    except Exception as error:  # nor for a bad schema
        return Rejected("malformed", f"is not an Avro schema: {quoted(error)}")
    return dict(schema)


class _Vetting:
    """One walk through a parsed schema, which also gives its logical types the readers below."""

    def __init__(self, named: Mapping[str, Any]) -> None:
        self._named, self._room = named, MAX_SCHEMA_TYPES

    def takes_bytes(self, node: Any, depth: int, repeats: bool) -> bool:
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
            _choose_reader(node)
            return bool(node["size"] > 0 if kind == "fixed" else kind != "null")
        if repeats and not all(parts):
            raise Rejected("too_large", "repeats a value that takes no bytes, so a message could be endless")
        return any(parts)


def _choose_reader(node: dict[str, Any]) -> None:
    logical = node.get("logicalType") or node.get("connect.name")
    if logical == "uuid":
        node.pop("logicalType", None)  # as text, it can be a key or an id
    elif logical == "decimal":
        node["logicalType"] = "argand-decimal"
    elif logical in NANOSECONDS_IN:
        node.update(logicalType="argand-time", unit_ns=NANOSECONDS_IN[logical])


def _read_decimal(data: bytes, schema: Any, _reader_schema: Any) -> float:
    """Python's Decimal takes quadratic time over a long one."""
    if len(data) > MAX_DECIMAL_BYTES:
        raise ValueError("a decimal is too long")
    return float(f"{int.from_bytes(data, signed=True)}e{-schema.get('scale', 0)}")


def _read_time(count: int, schema: Any, _reader_schema: Any) -> Any:
    return EPOCH + timedelta(microseconds=count * schema["unit_ns"] // 1000)


LOGICAL_READERS["bytes-argand-decimal"] = LOGICAL_READERS["fixed-argand-decimal"] = _read_decimal
LOGICAL_READERS["long-argand-time"] = _read_time
