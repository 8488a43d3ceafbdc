"""Reads partitions up to known offsets. Markers and compaction leave gaps, so only positions tell when to stop."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Protocol

from argand.kafka.ports import Admin, Cluster, Partition, Reader
from argand.kafka.runtime.state_topic import Slice, StoredState
from argand.readings.reading import Record

POLL_S = 0.05
STALL_DEADLINE_S = 75  # longer than an abandoned transaction can hold back a read_committed reader


class Collector(Protocol):
    awaits_more: bool  # the records so far end at a place where reading must not stop

    def add(self, records: Iterable[Record]) -> None: ...


async def read_state(cluster: Cluster, admin: Admin, partition: Partition) -> StoredState:
    """All that had committed when this was called. It is final only if the last owner has been fenced."""
    stored = StoredState()
    await read_range(cluster, partition, *(await admin.extents([partition]))[partition], stored)
    return stored


async def read_range(cluster: Cluster, partition: Partition, start: int, end: int, into: Collector) -> None:
    if start < end:
        async with cluster.reader({partition: start}) as reader:
            while await reader.position(partition) < end or into.awaits_more:
                into.add(await _advance(reader, partition))


async def reread(reader: Reader, slices: Sequence[Slice]) -> AsyncIterator[tuple[Slice, list[Record]]]:
    """Yield what is left of each slice's records."""
    read_ahead: defaultdict[Partition, deque[Record]] = defaultdict(deque)
    for piece in slices:
        partition, end = piece.partition, piece.end
        waiting, records = read_ahead[partition], []
        while await reader.position(partition) < end:
            waiting += await _advance(reader, partition)
        while waiting and waiting[0].offset < end:
            records.append(waiting.popleft())
        yield piece, records
        await asyncio.sleep(0)


async def _advance(reader: Reader, partition: Partition) -> Sequence[Record]:
    """Poll until the position moves, which it can do with no records."""
    position = await reader.position(partition)
    async with asyncio.timeout(STALL_DEADLINE_S):
        while True:
            records = (await reader.poll(POLL_S, only=partition)).get(partition, ())
            if records or await reader.position(partition) > position:
                return records
