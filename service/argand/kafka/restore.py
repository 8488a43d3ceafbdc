"""Bring an engine back to the last commit: load the checkpoint, then replay input in silence."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence

from argand.kafka.ports import Admin, Cluster, Reader
from argand.kafka.state import Slice, StoredState
from argand.readings.reading import Record

POLL_S = 0.05
STALL_DEADLINE_S = 75  # longer than an abandoned transaction can hold back a read_committed reader


async def read_state(cluster: Cluster, admin: Admin, topic: str, partition: int) -> StoredState:
    """Call this after fencing the last owner, so that the end of the partition is final."""
    start, end = (await admin.extents(topic, [partition]))[partition]
    latest: dict[bytes, bytes] = {}
    if start < end:
        async with cluster.reader(topic, {partition: start}) as reader:
            while await reader.position(partition) < end:
                for record in await _advance(reader, partition):
                    if record.key is not None and record.value is not None:
                        latest[record.key] = record.value
    return StoredState(latest)


async def replay(reader: Reader, slices: Sequence[Slice], ends: Mapping[int, int]) -> AsyncIterator[list[Record]]:
    """Yield what is left of each slice's records. `ends` is where each partition now ends."""
    read_ahead: defaultdict[int, list[Record]] = defaultdict(list)
    for partition, start, end, _ in slices:
        records = read_ahead[partition]
        while await reader.position(partition) < min(end, ends[partition]):
            records += await _advance(reader, partition)
        yield [record for record in records if start <= record.offset < end]
        read_ahead[partition] = [record for record in records if record.offset >= end]


async def _advance(reader: Reader, partition: int) -> Sequence[Record]:
    """Poll until the position moves. It can do so with no records, over markers and compacted gaps."""
    position = await reader.position(partition)
    async with asyncio.timeout(STALL_DEADLINE_S):
        while True:
            records = (await reader.poll(POLL_S, only=partition)).get(partition, ())
            if records or await reader.position(partition) > position:
                return records
