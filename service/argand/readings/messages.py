"""This module turns Kafka records into readings."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import Any

from argand.readings.applying import Observer
from argand.readings.columns import LabelColumns, Readings, apply_distinct, apply_each, joined
from argand.readings.formats.framing import key_of, message_of
from argand.readings.formats.json_text import decode_json
from argand.readings.formats.sparkplug import topic_in
from argand.readings.mapping import FieldMapping
from argand.readings.plan import shell_quoted
from argand.readings.reading import (
    MAX_MESSAGE_BYTES,
    MAX_TEXT_LENGTH,
    Entry,
    Offset,
    Reading,
    Record,
    Rejected,
    Source,
    clean_key,
)
from argand.readings.settings import ReadingSettings

CHUNK_RECORDS, CHUNK_BYTES = 1000, 512 * 1024  # At most about this much is held decoded at once.

# A decoder turns bytes into one message's fields, or into a list of them for a batch. It raises only `Rejected`.
Decode = Callable[[bytes], Any]


class MessageReader:
    def __init__(
        self, settings: ReadingSettings, decode: Decode = decode_json, observe: Observer | None = None
    ) -> None:
        self._mapping = FieldMapping(settings, observe=observe)
        self._decode, self._key_header = decode, settings.key_header
        self._has_key_field, self._ignores_key = bool(settings.key), settings.ignore_kafka_key
        self._has_schemas = settings.format in ("avro", "protobuf")
        self._is_sparkplug = settings.format == "sparkplug"

    def read(self, records: Sequence[Record], enough: float = math.inf) -> tuple[list[Record], Sequence[Entry]]:
        """Return the record that each entry came from, and the entries. Every record that is read gives at least one.

        Reading stops after the record that brings the number of entries to `enough`.
        """
        origins, parts = list[Record](), list[Sequence[Entry]]()
        for chunk in _chunks(records):
            found = self._read_chunk(chunk)
            if isinstance(found, Readings):
                count = int(min(len(chunk), max(enough - len(origins), 1)))
                origins += chunk[:count]
                parts.append(found if count == len(chunk) else found[:count])
            else:
                for record, entries in zip(chunk, found, strict=True):
                    origins += [record] * len(entries)
                    parts.append(entries)
                    if len(origins) >= enough:
                        break
            if len(origins) >= enough:
                break
        return origins, joined(parts)

    def _read_chunk(self, records: Sequence[Record]) -> Readings | list[list[Entry]]:
        """Decode and read some records. For one that cannot be decoded, its rejection takes the message's place."""
        failed, values = set[int](), [record.value for record in records]
        if self._key_header or self._is_sparkplug or any(map(attrgetter("headers"), records)):
            keys = apply_each(self._key_with_headers, failed, records)
            values = [None if record.value is None else message_of(record) for record in records]
        else:
            keys = apply_distinct(self._key_without_headers, failed, [record.key for record in records])
        if failed or None in values or max(map(len, values)) > MAX_MESSAGE_BYTES:  # type: ignore[arg-type]
            messages = apply_each(self._checked_message, failed, values, keys)
            keys = [None if type(key) is Rejected else key for key in keys]
        else:
            messages = apply_each(self._decode, failed, values)
        sources: list[Source] = [Offset(record.partition, record.offset) for record in records]
        outer = LabelColumns.of(sources)._replace(key=keys, ts=[record.timestamp for record in records])
        found = self._mapping.entries_of_many(messages, outer)
        if not isinstance(found, Readings):
            found = [[None] if value is None else own for value, own in zip(values, found, strict=True)]
        if self._key_header and not self._has_key_field:
            found = [[reading] for reading in found] if isinstance(found, Readings) else found
            for record, key, entries in zip(records, keys, found, strict=True):
                self._follow_header(record, key, entries)
        return found

    def _checked_message(self, value: bytes | None, key: str | Rejected | None) -> Any:
        if value is not None and len(value) > MAX_MESSAGE_BYTES:
            raise Rejected("too_large", f"the message is larger than the limit of {MAX_MESSAGE_BYTES} bytes")
        if type(key) is Rejected:
            return key
        return None if value is None else self._decode(value)

    def _key_without_headers(self, kafka_key: bytes | None) -> str | None:
        key = _key_text(kafka_key)  # Results keep the Kafka key even if it is ignored, so its length is always checked.
        return None if self._ignores_key else key

    def _key_with_headers(self, record: Record) -> str | None:
        key = self._key_without_headers(key_of(record) if self._has_schemas else record.key)
        if (header := self._header(record)) is not None:
            key = _key_text(header)
        if self._is_sparkplug and not topic_in(key or ""):
            _refuse_unread_topic(record)
        return key

    def _header(self, record: Record) -> bytes | None:
        return dict(record.headers).get(self._key_header) if self._key_header else None

    def _follow_header(self, record: Record, key: str | None, entries: list[Entry]) -> None:
        """Give readings the key from `--key-header`, since an option outranks a field that was only guessed."""
        if self._header(record) is None:
            return
        for entry in entries:
            if isinstance(entry, Reading) and not (entry.report and topic_in(key or "")):
                entry.key = key


def _chunks(records: Sequence[Record]) -> Iterator[Sequence[Record]]:
    """Cut records into chunks that are small enough to be held decoded."""
    start, ends = 0, list(accumulate([len(record.value or b"") for record in records], initial=0))
    while start < len(records):
        end = min(bisect_left(ends, ends[start] + CHUNK_BYTES), start + CHUNK_RECORDS)
        yield records[start:end]
        start = end


def _refuse_unread_topic(record: Record) -> None:
    """Reject a record whose MQTT topic is in a header that is not read. Only the topic tells a birth from data."""
    for name, value in record.headers:
        if value and topic_in(value.decode(errors="replace")):
            raise Rejected("bad_field", f"the MQTT topic is in a header; give --key-header {shell_quoted(name)}")


def _key_text(key: bytes | None) -> str | None:
    if key is None:
        return None
    if len(key) > MAX_TEXT_LENGTH:
        raise Rejected("too_large", f"the Kafka key is longer than {MAX_TEXT_LENGTH} bytes")
    return clean_key(key.decode(errors="backslashreplace"))
