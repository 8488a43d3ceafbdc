"""This module turns Kafka records into readings."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from argand.readings.applying import Observer
from argand.readings.formats.framing import key_of, message_of
from argand.readings.formats.json_text import decode_json
from argand.readings.formats.plain import read_plain
from argand.readings.formats.sparkplug import topic_in
from argand.readings.mapping import FieldMapping
from argand.readings.plan import argument
from argand.readings.reading import (
    MAX_MESSAGE_BYTES,
    MAX_TEXT_LENGTH,
    Entry,
    Offset,
    Reading,
    Record,
    Rejected,
    clean_key,
)
from argand.readings.settings import ReadingSettings

# Bytes to one message's fields, or to a list of them for a batch. It raises only `Rejected`.
Decode = Callable[[bytes], Any]


class MessageReader:
    def __init__(
        self, settings: ReadingSettings, decode: Decode = decode_json, observe: Observer | None = None
    ) -> None:
        self._mapping = FieldMapping(settings, observe=observe)
        self._decode, self._key_header = decode, settings.key_header
        self._has_key_field, self._ignores_key = bool(settings.key), settings.ignore_kafka_key
        self._may_be_plain = settings == ReadingSettings() and not observe
        self._has_schemas = settings.format in ("avro", "protobuf")
        self._is_sparkplug = settings.format == "sparkplug"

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
        # Results carry the Kafka key, whatever names the machine, so its length is always checked.
        key = _key_text(key_of(record) if self._has_schemas else record.key)
        key = _key_text(header) if header is not None or self._ignores_key else key
        if self._is_sparkplug and not topic_in(key or ""):
            _refuse_unread_topic(record)
        message = message_of(record) if record.headers else message
        fields, source = self._decode(message), Offset(record.partition, record.offset)
        entries = self._mapping.entries(fields, source, key, record.timestamp)
        if header is not None and not self._has_key_field:  # an option outranks a field that was only guessed
            for entry in entries:
                if isinstance(entry, Reading) and not (entry.report and topic_in(key or "")):
                    entry.key = key
        return entries


def _refuse_unread_topic(record: Record) -> None:
    """Only its MQTT topic tells a birth or a command from data."""
    for name, value in record.headers:
        if value and topic_in(value.decode(errors="replace")):
            raise Rejected("bad_field", f"the MQTT topic is in a header; give --key-header {argument(name)}")


def _key_text(key: bytes | None) -> str | None:
    if key is None:
        return None
    if len(key) > MAX_TEXT_LENGTH:
        raise Rejected("too_large", f"the Kafka key is longer than {MAX_TEXT_LENGTH} bytes")
    return clean_key(key.decode(errors="backslashreplace"))
