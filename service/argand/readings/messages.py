"""Kafka records to readings, and back."""

import math
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from argand.readings.mapping import FieldMapping
from argand.readings.reading import MAX_MESSAGE_BYTES, MAX_TEXT_LENGTH, Offset, Reading, Record, Rejected

_decode = msgspec.json.Decoder().decode
_NOT_FINITE = re.compile(rb"[\[,:]\s*-?(NaN|Infinity)\s*[\],}]")


def decode_json(message: bytes) -> Any:
    if len(message) > MAX_MESSAGE_BYTES:
        raise Rejected("too_large", f"the message is larger than the limit of {MAX_MESSAGE_BYTES} bytes")
    try:
        return _decode(message)
    except RecursionError:
        raise Rejected("too_large", "the JSON is nested too deeply") from None
    except msgspec.ValidationError:
        raise Rejected("not_finite", "a number is too large for a 64-bit float") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if found := _NOT_FINITE.search(message):
            raise Rejected("not_finite", f"a value is {found[1].decode()}; send null for an unknown value") from None
        raise Rejected("malformed", f"the message is not JSON: {error}") from None


def read_records(records: Iterable[Record], mapping: FieldMapping) -> list[Reading | Rejected]:
    entries: list[Reading | Rejected] = []
    for record in records:
        try:
            fields, source = decode_json(record.value or b""), Offset(record.partition, record.offset)
            entries.append(mapping.reading(fields, source, _key_text(record.key), record.timestamp))
        except Rejected as rejected:
            entries.append(rejected.with_traceback(None))
    return entries


def _key_text(key: bytes | None) -> str | None:
    if key is None:
        return None
    if len(key) > MAX_TEXT_LENGTH:
        raise Rejected("too_large", f"the Kafka key is longer than {MAX_TEXT_LENGTH} bytes")
    return key.decode(errors="backslashreplace")


def encode_reading(reading: Reading) -> bytes:
    """The standard message, which reads back as the same reading."""
    layout = reading.layout
    features: list[Any] = reading.values.tolist()
    if layout.is_complex:
        pairs = zip(features[::2], features[1::2], strict=True)
        features = [None if math.isnan(pair[0]) else pair for pair in pairs]
    fields = {name: value for name in ("id", "key", "ts") if (value := getattr(reading, name)) is not None}
    if reading.ts is not None and abs(reading.ts) < 10**11:
        fields["ts"] = reading.ts / 1000  # a number this small is read as seconds
    fields["features"] = dict(zip(layout.names, features, strict=True)) if layout.names else features
    return msgspec.json.encode(fields)  # NaN becomes null
