"""Kafka records to readings, and back."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from argand.readings.framing import body_of, is_framed, key_of, message_of
from argand.readings.mapping import FieldMapping
from argand.readings.plain import read_plain
from argand.readings.reading import MAX_MESSAGE_BYTES, MAX_TEXT_LENGTH, Entry, Offset, Reading, Record, Rejected
from argand.readings.settings import ReadingSettings

# Bytes to one message's fields, or to a list of them for a batch. It raises only `Rejected`.
Decode = Callable[[bytes], Any]

_decode = msgspec.json.Decoder().decode
_decode_huge = msgspec.json.Decoder(float_hook=float).decode
_TEXT_OR_NOT_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|-?(?:NaN|Infinity|nan|inf)', re.DOTALL)


def decode_json(message: bytes) -> Any:
    try:
        try:
            return _decode(message)
        except msgspec.DecodeError:  # JSON Schema's framing, and the numbers that JSON lacks
            return _decode_huge(_TEXT_OR_NOT_FINITE.sub(lambda found: found[1] or b"null", body_of(message)))
    except RecursionError:
        raise Rejected("too_large", "the JSON is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if is_framed(message) and not body_of(message).startswith(b'{"'):
            reason = "has a schema id and no JSON: Avro needs --format avro, and Protobuf is not supported"
            raise Rejected("malformed", f"the message {reason}") from None
        raise Rejected("malformed", f"the message is not JSON: {error}") from None


class MessageReader:
    def __init__(self, settings: ReadingSettings, decode: Decode = decode_json) -> None:
        self._mapping, self._decode, self._key_header = FieldMapping(settings), decode, settings.key_header
        self._has_key_field = bool(settings.key)
        self._may_be_plain = settings == ReadingSettings()
        self._is_avro = settings.format == "avro"

    def read(self, records: Iterable[Record], enough: float = math.inf) -> tuple[list[Record], list[Entry]]:
        """At least one entry for each record, beside the record that each entry came from.

        It stops after the batch that brings `enough` entries.
        """
        origins: list[Record] = []
        entries: list[Entry] = []
        expects_plain = self._may_be_plain
        for record in records:
            if expects_plain and (reading := read_plain(record)) is not None:
                entries.append(reading)
                origins.append(record)
                continue
            # A topic of another kind should not pay for a failed attempt on every record.
            expects_plain = self._may_be_plain and b'"features"' in (record.value or b"")
            try:
                found = self._entries(record)
            except Rejected as rejected:
                found = [rejected.detached()]
            entries += found
            origins += [record] * len(found)
            if len(entries) >= enough:
                break
        return origins, entries

    def _entries(self, record: Record) -> Sequence[Entry]:
        if (message := record.value) is None:
            return [None]
        if len(message) > MAX_MESSAGE_BYTES:
            raise Rejected("too_large", f"the message is larger than the limit of {MAX_MESSAGE_BYTES} bytes")
        header = dict(record.headers).get(self._key_header) if self._key_header else None
        key = _key_text(key_of(record) if self._is_avro else record.key)  # results carry it, whatever names the machine
        key = key if header is None else _key_text(header)
        message = message_of(record) if record.headers else message
        fields, source = self._decode(message), Offset(record.partition, record.offset)
        entries = self._mapping.entries(fields, source, key, record.timestamp)
        if header is not None and not self._has_key_field:  # an option outranks a field that was only guessed
            for entry in entries:
                if isinstance(entry, Reading):
                    entry.key = key
        return entries


def _key_text(key: bytes | None) -> str | None:
    if key is None:
        return None
    if len(key) > MAX_TEXT_LENGTH:
        raise Rejected("too_large", f"the Kafka key is longer than {MAX_TEXT_LENGTH} bytes")
    return key.decode(errors="backslashreplace").strip(" ")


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
    if reading.ends_round and layout.names:
        pairs = zip(layout.names, features, strict=True)
        return msgspec.json.encode(fields | {"values": [{"tagname": name, "value": value} for name, value in pairs]})
    if reading.is_piecemeal and layout.names:
        return msgspec.json.encode(fields | {"sensor": layout.names[0], "value": features[0]})
    fields["features"] = dict(zip(layout.names, features, strict=True)) if layout.names else features
    return msgspec.json.encode(fields)  # NaN becomes null
