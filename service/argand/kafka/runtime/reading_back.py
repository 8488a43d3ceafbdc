"""This module reads partitions up to known offsets.

Transaction markers and compaction leave gaps, so only the reader's position tells when to stop.
"""

import asyncio
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Protocol

from argand.kafka.ports import Cluster, Partition, Reader
from argand.readings.reading import Record

POLL_S = 0.05
STALL_DEADLINE_S = 75  # This is longer than an abandoned transaction can hold back a read_committed reader.


class Collector(Protocol):
    def add(self, records: Iterable[Record]) -> None: ...


async def read_range(cluster: Cluster, partition: Partition, start: int, end: int, into: Collector) -> None:
    if start < end:
        async with cluster.reader({partition: start}) as reader:
            while await reader.position(partition) < end:
                into.add(await _advance(reader, partition))


class Rereader:
    """This reads the input again for a replay. The slices of each partition must be asked for in order."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._read_ahead = reader, defaultdict[Partition, list[Record]](list)

    async def read(self, partition: Partition, end: int) -> list[Record]:
        """Return the partition's next records that still exist, up to but not including the offset `end`."""
        waiting = self._read_ahead[partition]
        while await self._reader.position(partition) < end:
            waiting += await _advance(self._reader, partition)
        count = bisect_left(waiting, end, key=lambda record: record.offset)
        self._read_ahead[partition] = waiting[count:]
        return waiting[:count]


async def _advance(reader: Reader, partition: Partition) -> Sequence[Record]:
    """Poll until the position moves, which it can do with no records."""
    position = await reader.position(partition)
    async with asyncio.timeout(STALL_DEADLINE_S):
        while True:
            records = (await reader.poll(POLL_S, only=[partition])).get(partition, ())
            if records or await reader.position(partition) > position:
                return records
