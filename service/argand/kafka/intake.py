"""From a shard's records to its engine's outcomes.

With a map for each key, a key has one home shard, whatever partitions its readings arrive on. A shard
passes a record for another home to that shard's partition of the inbox topic, inside its own transaction.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, msgpack

from argand.engine.engine import Engine
from argand.engine.results import Result
from argand.kafka.partitioning import partition_for
from argand.kafka.ports import KeyAndValue, Partition
from argand.kafka.topics import Topics
from argand.readings.mapping import FieldMapping
from argand.readings.messages import read_records
from argand.readings.reading import Reading, Record, Rejected
from argand.readings.settings import ReadingSettings

PARCEL_BYTES = 256 * 1024


class Forwarded(Struct, array_like=True, gc=False):
    """An input record, whole. An inbox record is a parcel of these."""

    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


_unpack = msgpack.Decoder(list[Forwarded]).decode


class Processed(NamedTuple):
    records: Sequence[Record]  # the one that each outcome came from
    outcomes: list[Result | Rejected]
    skipped: int
    strays: dict[int, list[Record]]  # by home shard


class Intake:
    def __init__(self, topics: Topics, shard: int, fields: ReadingSettings, engine: Engine) -> None:
        self._topics, self._shard, self._engine = topics, shard, engine
        self._mapping = FieldMapping(fields)

    def process(self, partition: Partition, records: Sequence[Record]) -> Processed:
        if partition.topic != self._topics.input.name:
            records = [forwarded for parcel in records for forwarded in _unpack(parcel.value or b"")]
        messages = [record for record in records if record.value is not None]
        skipped = len(records) - len(messages)
        entries = read_records(messages, self._mapping)
        strays: dict[int, list[Record]] = {}
        if self._topics.inbox and partition.topic == self._topics.input.name:
            messages, entries, strays = self._set_strays_aside(messages, entries)
        return Processed(messages, self._engine.process(entries), skipped, strays)

    def _set_strays_aside(
        self, records: list[Record], entries: list[Reading | Rejected]
    ) -> tuple[list[Record], list[Reading | Rejected], dict[int, list[Record]]]:
        by_home: defaultdict[int, list[Record]] = defaultdict(list)
        kept, shards = [], self._topics.shards
        for record, entry in zip(records, entries, strict=True):
            home = self._shard if isinstance(entry, Rejected) or entry.key is None else partition_for(entry.key, shards)
            by_home[home].append(record)
            if home == self._shard:
                kept.append(entry)
        return by_home.pop(self._shard, []), kept, by_home


def parcels(records: Sequence[Record]) -> Iterator[KeyAndValue]:
    """Many records to one, which makes the second trip through Kafka far cheaper than the first."""
    parcel, size = [], 0
    for record in records:
        parcel.append(Forwarded(record.partition, record.offset, record.timestamp, record.key, record.value))
        size += 32 + len(record.key or b"") + len(record.value or b"")
        if size >= PARCEL_BYTES or record is records[-1]:
            yield None, msgpack.encode(parcel)
            parcel, size = [], 0
