"""This module decodes Protobuf messages into the fields that their JSON would have, given compiled descriptors."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import lru_cache
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from argand.readings.formats import debezium
from argand.readings.formats.framing import (
    APICURIO_TYPE_HEADER,
    CONFLUENT_HEADER,
    PREFIX_BYTES,
    WithHeaders,
    body_of,
    is_framed,
)
from argand.readings.reading import Rejected, listed, quoted
from argand.readings.times import EPOCH

_WRAPPERS = "google/protobuf/wrappers.proto"
_NO_NUMBERS = (FieldDescriptor.CPPTYPE_STRING, FieldDescriptor.CPPTYPE_ENUM, FieldDescriptor.CPPTYPE_MESSAGE)


class Types:
    """These are the message types of some compiled files. Each file must come after those that it imports."""

    def __init__(self, files: Sequence[Any]) -> None:
        self._pool = DescriptorPool()
        try:
            self._files = [self._pool.AddSerializedFile(file.SerializeToString()) for file in files]
        except TypeError as error:
            raise Rejected("malformed", f"is incomplete; protoc needs --include_imports ({quoted(error)})") from None
        if not self._files or not files[-1].message_type:
            raise Rejected("malformed", "declares no message type")
        self._top = [self._files[-1].message_types_by_name[each.name] for each in files[-1].message_type]
        self._by_name = {each.full_name: each for file in self._files for each in _nested(file.message_types_by_name)}

    @classmethod
    def of_set(cls, descriptor_set: bytes) -> "Types":
        try:
            return cls(FileDescriptorSet.FromString(descriptor_set).file)
        except DecodeError:
            raise Rejected("malformed", "is not a descriptor set; make one with protoc --descriptor_set_out") from None

    def named(self, name: str | None) -> Any:
        """Return the type with this name, or with no name the last file's only type that no other type contains."""
        if name is None:
            parts = {field.message_type for each in self._by_name.values() for field in each.fields}
            found = [each for each in self._top if each not in parts]
        else:
            found = [each for full, each in self._by_name.items() if f".{full}".endswith(f".{name}")]
            found = [each for each in found if each.full_name == name or each in self._top] or found
        if len(found) != 1:
            choices = listed(each.full_name for each in self._top)
            raise Rejected("malformed", f"has the types {choices}; name one of them with --message-type")
        return found[0]

    def decode(self, message: bytes, descriptor: Any = None) -> dict[str, Any]:
        """Decode a message as the given type, or else as the one that its registry's serializer names."""
        if not is_framed(message):
            return self.decode_as(descriptor, message)
        headers, body = message.headers if isinstance(message, WithHeaders) else {}, bytes(body_of(message))
        try:
            if header := headers.get(CONFLUENT_HEADER):
                indexes = header[PREFIX_BYTES.get(header[:1], 0) :]
                named = self._by_indexes(indexes or b"\0")[0]
            elif len(body) > 2 and body[1] == 0x0A and body[2] == body[0] - 2:  # Apicurio puts the type's name first.
                named, body = descriptor or self.named(body[3 : body[0] + 1].decode()), body[body[0] + 1 :]
            elif headers:
                name = headers.get(APICURIO_TYPE_HEADER)
                named = descriptor or (self.named(name.decode()) if name else self._top[0])
            else:
                named, body = self._by_indexes(body)
        except (IndexError, UnicodeDecodeError, Rejected):
            raise Rejected("malformed", "the message names a type that its schema does not have") from None
        return self.decode_as(descriptor or named, body)

    def decode_as(self, descriptor: Any, body: bytes, with_defaults: bool = True) -> dict[str, Any]:
        try:
            return _fields(GetMessageClass(descriptor).FromString(body), with_defaults)
        except DecodeError:
            raise Rejected(
                "malformed", f"the message does not fit the Protobuf type {quoted(descriptor.name)}"
            ) from None

    def _by_indexes(self, data: bytes) -> tuple[Any, bytes]:
        """Return the type that Confluent's message indexes name, and the bytes after them.

        The indexes are a count and then the type's position at each level of nesting. A count of 0 means the first
        type.
        """
        count, start = _zigzag(data, 0)
        found, level = self._top[0], self._top
        for _ in range(count):
            index, start = _zigzag(data, start)
            found = level[index]
            level = found.nested_types
        return found, data[start:]


def _zigzag(data: bytes, start: int) -> tuple[int, int]:
    """Read a zigzag varint of one or two bytes that is not negative. Return it, and the position after it."""
    if data[start] < 0x80:
        number, end = data[start], start + 1
    else:
        number, end = data[start] - 0x80 | data[start + 1] << 7, start + 2
    if number % 2:
        raise IndexError(number)
    return number // 2, end


def _nested(types: Any) -> Iterator[Any]:
    for each in types.values():
        yield each
        yield from _nested(each.nested_types_by_name)


def _fields(message: Any, with_defaults: bool) -> dict[str, Any]:
    fields = _defaults(message.DESCRIPTOR).copy() if with_defaults else {}
    for field, value in message.ListFields():
        if field.message_type and field.message_type.GetOptions().map_entry:
            inner = field.message_type.fields_by_name["value"]
            fields[field.name] = {str(key): _value(inner, value[key], with_defaults) for key in sorted(value)}
        elif field.is_repeated:
            fields[field.name] = [_value(field, each, with_defaults) for each in value]
        else:
            fields[field.name] = _value(field, value, with_defaults) if field.cpp_type in _NO_NUMBERS else value
    return fields


@lru_cache(maxsize=1024)
def _defaults(descriptor: Any) -> dict[str, Any]:
    """Return what each field is when it is absent. proto3 omits zeros, so that is zero, or None for an optional field.

    Every field is listed, so that the order of the features is that of the schema.
    """
    defaults: dict[str, Any] = {}
    for field in descriptor.fields:
        if field.has_presence:
            defaults[field.name] = None
        else:
            defaults[field.name] = [] if field.is_repeated else _value(field, field.default_value, True)
    return defaults


def _value(field: Any, value: Any, with_defaults: bool) -> Any:
    if field.enum_type:
        return named.name if (named := field.enum_type.values_by_number.get(value)) else f"unknown {value}"
    if not (kind := field.message_type):
        return value
    if kind.full_name == "google.protobuf.Timestamp":
        try:
            return EPOCH + timedelta(seconds=value.seconds, microseconds=value.nanos // 1000)
        except OverflowError:
            return f"out of range: {value.seconds}"
    if kind.full_name == "google.protobuf.Duration":
        return value.seconds + value.nanos / 1e9
    if kind.full_name == "confluent.type.Decimal":
        return debezium.decimal(value.value, value.scale)
    if kind.file.name == "google/protobuf/struct.proto":
        try:
            return MessageToDict(value)
        except Exception:  # The library raises several kinds of error for a value that JSON lacks, such as NaN.
            return None
    return value.value if kind.file.name == _WRAPPERS else _fields(value, with_defaults)
