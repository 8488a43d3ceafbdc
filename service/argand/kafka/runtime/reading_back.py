"""Reads partitions up to known offsets. Markers and compaction leave gaps, so only positions tell when to stop."""

import asyncio
from bisect import bisect_left
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Protocol

from argand.kafka.ports import Cluster, Partition, Reader
from argand.kafka.runtime.state_topic import Slice
from argand.readings.reading import Record

POLL_S = 0.05
STALL_DEADLINE_S = 75  # longer than an abandoned transaction can hold back a read_committed reader


class Collector(Protocol):
    def add(self, records: Iterable[Record]) -> None: ...


async def read_range(cluster: Cluster, partition: Partition, start: int, end: int, into: Collector) -> None:
    if start < end:
        async with cluster.reader({partition: start}) as reader:
            while await reader.position(partition) < end:
                into.add(await _advance(reader, partition))


async def reread(reader: Reader, slices: Sequence[Slice]) -> AsyncIterator[tuple[Slice, Sequence[Record]]]:
    """Yield what is left of each slice's records, a poll at a time. An empty slice comes once."""
    read_ahead: defaultdict[Partition, Sequence[Record]] = defaultdict(tuple)
    for piece in slices:
        partition, is_done = piece.partition, False
        while not is_done:
            if not read_ahead[partition] and await reader.position(partition) < piece.end:
                read_ahead[partition] = await _advance(reader, partition)
            count = bisect_left(waiting := read_ahead[partition], piece.end, key=lambda record: record.offset)
            read_ahead[partition] = waiting[count:]
            is_done = count < len(waiting) or await reader.position(partition) >= piece.end
            yield piece, waiting[:count]
            await asyncio.sleep(0)


async def _advance(reader: Reader, partition: Partition) -> Sequence[Record]:
    """Poll until the position moves, which it can do with no records."""
    position = await reader.position(partition)
    async with asyncio.timeout(STALL_DEADLINE_S):
        while True:
            records = (await reader.poll(POLL_S, only=partition)).get(partition, ())
            if records or await reader.position(partition) > position:
                return records
