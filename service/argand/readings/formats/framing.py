"""This module finds the schema's id that a serializer for a Schema Registry has put in a record.

Confluent's writes a zero and a four-byte id, or a one and a GUID, either in front of the value or in a header.
Apicurio's writes an eight-byte id in a header. As in their deserializers, a header outranks the value's first bytes.
"""

from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

from argand.readings.reading import Record, Rejected, quoted

CONFLUENT_HEADER = "__value_schema_id"
ID_HEADERS = (CONFLUENT_HEADER, "apicurio.value.contentId", "apicurio.value.globalId")
APICURIO_TYPE_HEADER = "apicurio.protobuf.type"
KEY_ID_HEADERS = ("__key_schema_id", "apicurio.key.contentId", "apicurio.key.globalId")
PREFIX_BYTES = {b"\0": 5, b"\1": 17}  # A prefix's first byte tells its length.


class ApicurioId(NamedTuple):
    """Apicurio numbers a schema in two ways, and the same number may be a different schema in each."""

    kind: str  # It is "globalId" or "contentId".
    number: int

    def __str__(self) -> str:
        return f"{self.number} (Apicurio's {self.kind})"


SchemaId = int | UUID | ApicurioId


class WithHeaders(bytes):
    """This is a message whose schema id is in its record's headers. It carries those headers to the decoder."""

    headers: dict[str, bytes]


def message_of(record: Record) -> bytes:
    """Return a record's value, with the headers attached if they hold its schema's id."""
    headers = {name: value for name, value in record.headers if value is not None} if record.headers else None
    if not headers or headers.keys().isdisjoint(ID_HEADERS):
        return record.value or b""
    message = WithHeaders(record.value or b"")
    message.headers = headers
    return message


def key_of(record: Record) -> bytes | None:
    """Return a record's key, with a zero in front if a header has its schema's id. The zero marks it as serialized."""
    if record.key is not None and record.headers and any(name in KEY_ID_HEADERS for name, _ in record.headers):
        return b"\0" + record.key
    return record.key


def is_framed(message: bytes) -> bool:
    """Say whether a message comes with a schema's id."""
    return isinstance(message, WithHeaders) or len(message) >= PREFIX_BYTES.get(message[:1], len(message) + 1)


def body_of(message: bytes) -> bytes:
    return message if isinstance(message, WithHeaders) else message[PREFIX_BYTES.get(message[:1], 0) :]


def schema_id(message: bytes) -> SchemaId:
    if not isinstance(message, WithHeaders):
        if (found := _confluent_id(message)) is None:
            raise Rejected("malformed", "the message has no schema id, either in its first bytes or in a header")
        return found
    name = next(name for name in ID_HEADERS if name in message.headers)
    header = message.headers[name]
    if name == CONFLUENT_HEADER:
        if (found := _confluent_id(header)) is not None:
            return found
    elif len(header) == 8 and (number := int.from_bytes(header, signed=True)) >= 0:
        return ApicurioId(name.rpartition(".")[2], number)
    raise Rejected("malformed", f"the header {name} is {quoted(header)}, which is not a schema id")


def _confluent_id(data: bytes) -> int | UUID | None:
    """Return the id at the start of the data, or None if there is none."""
    return _id_in(data[: PREFIX_BYTES.get(data[:1], 0)])


@lru_cache(maxsize=256)
def _id_in(prefix: bytes) -> int | UUID | None:
    if not is_framed(prefix):
        return None
    if prefix[0]:
        return UUID(bytes=prefix[1:])
    return number if (number := int.from_bytes(prefix[1:], signed=True)) >= 0 else None
