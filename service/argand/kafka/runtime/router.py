"""From a shard's records to its engine's outcomes.

A key's map, alarms and held values live in one home shard, whatever partitions its readings arrive on. A shard
passes a record for another home to that shard's partition of the inbox topic, inside its own transaction.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, msgpack

from argand.engine.engine import Engine
from argand.engine.output import Output
from argand.kafka.client.partitioning import partition_for
from argand.kafka.decoding import Decoding
from argand.kafka.ports import KeyAndValue, Partition
from argand.kafka.runtime.topics import Topics
from argand.readings.messages import MessageReader
from argand.readings.reading import Entry, Reading, Record, Rejected

PARCEL_BYTES = 256 * 1024


class Forwarded(Struct, array_like=True, gc=False):
    """An input record, whole. An inbox record is a parcel of these."""

    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


_unpack = msgpack.Decoder(list[Forwarded]).decode


class Processed(NamedTuple):
    records: Sequence[Record]  # the one that each outcome came from
    output: Output
    strays: dict[int, list[Record]]  # by home shard


class RecordRouter:
    def __init__(self, topics: Topics, shard: int, engine: Engine, decoding: Decoding) -> None:
        self._topics, self._shard, self._engine, self._decoding = topics, shard, engine, decoding
        self._reader = MessageReader(decoding.fields, decoding.decode)

    async def process(self, partition: Partition, records: Sequence[Record]) -> Processed:
        is_inbox = partition.topic != self._topics.input.name
        if is_inbox:
            records = [forwarded for parcel in records for forwarded in _unpack(parcel.value or b"")]
        await self._decoding.prepare(records)
        origins, entries = self._reader.read(records)
        if self._topics.inbox is None:
            return Processed(origins, self._engine.process(entries), {})
        # What has no home is settled by the shard that first reads it. A batch may go to several homes.
        own_origins, own_entries = [], []
        strays: defaultdict[int, dict[int, Record]] = defaultdict(dict)
        for record, entry in zip(origins, entries, strict=True):
            home = self._home(entry)
            # Its first shard could read a forwarded record. If it is unreadable now, only this one can say so.
            is_unreadable = type(entry) is Rejected and entry.item is None
            if home == self._shard or (home is None and (is_unreadable or not is_inbox)):
                own_origins.append(record)
                own_entries.append(entry)
            elif home is not None and not is_inbox:
                strays[home][record.offset] = record
        by_home = {home: list(by_offset.values()) for home, by_offset in strays.items()}
        return Processed(own_origins, self._engine.process(own_entries), by_home)

    def _home(self, entry: Entry) -> int | None:
        if type(entry) is not Reading or entry.key is None:
            return None
        return partition_for(entry.key, self._topics.shards)


def parcels(records: Sequence[Record]) -> Iterator[KeyAndValue]:
    """Many records to one, which makes the second trip through Kafka far cheaper than the first."""
    parcel, size = [], 0
    for record in records:
        parcel.append(
            Forwarded(record.partition, record.offset, record.timestamp, record.key, record.value, record.headers)
        )
        size += 32 + len(record.key or b"") + len(record.value or b"")
        size += sum(len(name) + len(value or b"") for name, value in record.headers) if record.headers else 0
        if size >= PARCEL_BYTES or record is records[-1]:
            yield None, msgpack.encode(parcel)
            parcel, size = [], 0
