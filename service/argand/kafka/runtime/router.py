"""The router decodes a shard's records, and gives each to the engine or forwards it to another shard.

A key's map, alarms and held values live in one *home* shard, whatever partitions its readings arrive on. A shard
forwards a record for another home to that shard's partition of the *inbox* topic, inside its own transaction. Each
inbox record is a *parcel* of many input records.
"""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct, msgpack

from argand.engine.engine import Engine
from argand.engine.output import Output
from argand.engine.settings import READINGS_A_MAP
from argand.kafka.client.partitioning import partition_for
from argand.kafka.decoding import Decoding
from argand.kafka.ports import POLL_RECORDS, Partition
from argand.kafka.runtime.decoded import Decoded, interleave
from argand.kafka.runtime.faults import Faults
from argand.kafka.runtime.state_topic import RecordId
from argand.kafka.runtime.topics import Topics
from argand.readings.columns import Readings, joined
from argand.readings.messages import MessageReader
from argand.readings.reading import Entry, Reading, Record, Rejected

PARCEL_BYTES = 256 * 1024
STEP_ITEMS = 20_000  # Decoding stops after the record that brings the number of entries to this.
MAX_MAPS_PER_STEP = 10_000  # A step holds up the group's heartbeat, so it must end well within the session timeout.

Headers = Sequence[tuple[str, bytes | None]]


def step_records(map_groups: int) -> int:
    """Return how many records a step may take. A call on a map is costly, so more maps get larger steps."""
    return POLL_RECORDS + READINGS_A_MAP * min(map_groups, MAX_MAPS_PER_STEP)


class Forwarded(Struct, array_like=True, gc=False):
    """This is an input record as it travels in a parcel."""

    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers


_unpack = msgpack.Decoder(list[Forwarded]).decode


class Processed(NamedTuple):
    records: list[Record]  # the record that each outcome came from
    output: Output
    to_forward: defaultdict[int, list[Record]]  # by home shard
    has_poison_record: bool  # A replay would fail on that record, so the commit must be a checkpoint.
    without_schema: list[RecordId]  # the records that were rejected for want of a schema


class RecordRouter:
    def __init__(self, topics: Topics, shard: int, engine: Engine, decoding: Decoding, faults: Faults) -> None:
        self._topics, self._shard, self._engine, self._decoding, self._faults = topics, shard, engine, decoding, faults
        self._reader = MessageReader(decoding.fields, decoding.decode)
        self._without_schema: set[RecordId] = set()  # These are decoded, and not yet processed.

    async def decode(
        self, partition: Partition, offered: Sequence[Record], skipped: Set[RecordId] = frozenset()
    ) -> Decoded:
        """Decode the first records, as many as make a step. Those that are to be `skipped` count as tombstones."""
        offered = offered[:1] if self._faults.is_isolating else offered
        if partition.topic == self._topics.input.name:
            origins, entries = await self._read(offered, skipped, max(STEP_ITEMS, len(offered)))
            if len(entries) == len(offered) and origins[-1] is offered[-1]:
                return Decoded(list(offered), [1] * len(offered), entries, origins)
            counts = list(Counter(map(id, origins)).values())
            return Decoded(list(offered[: len(counts)]), counts, entries, origins)
        decoded = Decoded()
        for parcel in offered:
            origins, entries = await self._read(_unpacked(parcel), skipped, math.inf)
            decoded.extend(Decoded([parcel], [len(entries)], entries, origins))
            if len(decoded.entries) >= STEP_ITEMS:
                break
        return decoded

    async def process(self, parts: Sequence[Decoded], order: Sequence[int] = ()) -> Processed:
        """Give the engine the records of one step, in their order."""
        origins, entries = interleave(parts, order)
        has_poison_record = bool(self._faults.poison_records) and any(
            type(entry) is Rejected and entry.kind == "unprocessable" for entry in entries
        )
        done = Processed([], Output([]), defaultdict(list), has_poison_record, [])
        if self._without_schema:
            done.without_schema.extend(sorted(self._without_schema.intersection(map(_record_id, origins))))
            self._without_schema.difference_update(done.without_schema)
        groups = [list(same) for _, same in groupby(origins, id)] if self._faults.is_isolating else [origins]
        start = 0
        for group in groups:
            try:
                own = self._route(group, entries[start : start + len(group)], done.to_forward)
                await self._map(*own, done)
            except Exception as error:
                raise self._faults.blame(list({id(each): each for each in group}.values()), error) from error
            start += len(group)
        return done

    def parcels(self, records: Sequence[Record]) -> Iterator[bytes]:
        """Pack records into parcels, which makes their second trip through Kafka far cheaper than the first."""
        parcel, size, max_bytes = list[Forwarded](), 0, min(PARCEL_BYTES, self._inbox_room())
        for record in records:
            headers = self._headers_of(record)
            record_size = _size(record, headers)
            if parcel and size + record_size > max_bytes:
                yield msgpack.encode(parcel)
                parcel, size = [], 0
            size += record_size
            parcel.append(
                Forwarded(record.partition, record.offset, record.timestamp, record.key, record.value, headers)
            )
        yield msgpack.encode(parcel)

    async def _read(
        self, records: Sequence[Record], skipped: Set[RecordId], enough: float
    ) -> tuple[list[Record], Sequence[Entry]]:
        if skipped:
            records = [_forwarded(each, None) if _record_id(each) in skipped else each for each in records]
        without_schema, is_isolating = await self._decoding.prepare(records), self._faults.is_isolating
        origins, parts = list[Record](), list[Sequence[Entry]]()
        groups = [[record] for record in records] if is_isolating else [records]
        for group in groups:
            rejected = self._faults.poison_records.get(_record_id(group[0])) if is_isolating else None
            try:
                read = (group, [rejected]) if rejected else self._reader.read(group, enough)
            except Exception as error:
                raise self._faults.blame(group, error) from error
            origins += read[0]
            parts.append(read[1])
        if without_schema:
            self._without_schema |= set(map(_record_id, without_schema)).intersection(map(_record_id, origins))
        return origins, joined(parts)

    async def _map(self, origins: Sequence[Record], entries: Sequence[Entry], done: Processed) -> None:
        """Run the entries through the engine. Many new maps are made in parts, so that heartbeats get a turn."""
        outcomes = list(done.output.outcomes)
        size = step_records(self._engine.view.map_group_count)
        if min(len(entries), size) > 2 * POLL_RECORDS and self._engine.view.new_map_groups(entries) > POLL_RECORDS:
            size = POLL_RECORDS
        for start in range(0, len(entries), size):
            if start:
                await asyncio.sleep(0)
            rows = slice(start, start + size)
            output = self._engine.process(entries[rows], [record.timestamp for record in origins[rows]])
            outcomes += output.outcomes
            done.output.add_effects(output)
        done.records.extend(origins)
        done.output.outcomes = outcomes

    def _route(
        self, origins: list[Record], entries: Sequence[Entry], to_forward: defaultdict[int, list[Record]]
    ) -> tuple[list[Record], Sequence[Entry]]:
        """Return this shard's own origins and entries, and add the other shards' records to `to_forward`.

        An entry with no key, such as a rejection, has no home and stays with the shard that first read it.
        """
        if self._topics.inbox is None or (isinstance(entries, Readings) and self._are_at_home(entries.labels.key)):
            return origins, entries
        own_origins, own_entries, room = [], [], self._inbox_room()
        for record, entry in zip(origins, entries, strict=True):
            home, is_inbox = self._home(entry), type(record) is Forwarded
            # A forwarded record was readable where it came from. If it is unreadable here, this shard must reject it.
            is_unreadable = type(entry) is Rejected and entry.item is None
            if home == self._shard or (home is None and (is_unreadable or not is_inbox)):
                own_origins.append(record)
                own_entries.append(entry)
            elif home is None or is_inbox or (to_forward[home] and to_forward[home][-1] is record):
                continue  # a batch may go to several homes, and goes to each once
            elif _size(record, self._headers_of(record)) <= room:
                to_forward[home].append(record)
            elif isinstance(entry, Reading):
                reason = f"it is too large for {self._topics.inbox.name}, through which it must pass to its key's shard"
                own_origins.append(record)
                own_entries.append(Rejected("too_large", reason, entry.source.item))
        return own_origins, own_entries

    def _are_at_home(self, keys: list[str | None]) -> bool:
        return all(key is not None and partition_for(key, self._topics.shards) == self._shard for key in set(keys))

    def _home(self, entry: Entry) -> int | None:
        if type(entry) is not Reading or entry.key is None:
            return None
        return partition_for(entry.key, self._topics.shards)

    def _inbox_room(self) -> int:
        return self._topics.limits[self._topics.inbox.name].record_bytes if self._topics.inbox else 0

    def _headers_of(self, record: Record) -> Headers:
        wanted = self._decoding.headers
        return list({name: value for name, value in record.headers if name in wanted}.items()) if record.headers else ()


def _size(record: Record, headers: Headers) -> int:
    """Return an upper bound on the bytes that a record takes in a parcel."""
    size = 48 + len(record.key or b"") + len(record.value or b"")
    return size + sum(16 + 4 * len(name) + len(value or b"") for name, value in headers) if headers else size


def _record_id(record: Record) -> RecordId:
    return record.partition, record.offset


def _forwarded(record: Record, value: bytes | None) -> Record:
    return Forwarded(record.partition, record.offset, record.timestamp, record.key, value, record.headers)


def _unpacked(parcel: Record) -> Sequence[Record]:
    try:
        return _unpack(parcel.value or b"")
    except (ValueError, RecursionError):  # Another program wrote it, so it is read like an input message.
        return [_forwarded(parcel, parcel.value)]
