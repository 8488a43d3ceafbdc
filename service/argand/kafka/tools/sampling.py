"""This module samples a topic's newest records for `argand peek`. It joins no group and creates nothing."""

import math
import time
from collections import deque

from argand.kafka.ports import Cluster, Partition, Refused
from argand.readings.reading import Record

POLL_S = 0.2
MAX_SAMPLE_BYTES = 64 * 1024 * 1024


async def newest_records(cluster: Cluster, name: str, count: int, timeout_s: float) -> tuple[list[Record], bool]:
    """Return about `count` records, and whether that sample was completed within the limits of time and size.

    Each partition that has any records gives an equal share, oldest first.
    """
    async with cluster.admin() as admin:
        if not (topic := await admin.topic(name)):
            raise Refused(f"there is no topic {name}; --topic names another")
        extents = await admin.extents(topic.every_partition())
    if not (extents := {partition: extent for partition, extent in extents.items() if extent.start < extent.end}):
        return [], True
    share = math.ceil(count / len(extents))
    # A transaction's marker takes an offset, so as few as every second offset may be a record.
    starts = {partition: max(start, end - 2 * share) for partition, (start, end) in extents.items()}
    kept: dict[Partition, deque[Record]] = {partition: deque(maxlen=share) for partition in extents}
    async with cluster.reader(starts) as reader:
        deadline_s, size, unfinished = time.monotonic() + timeout_s, 0, list(extents)
        while unfinished and time.monotonic() < deadline_s and size < MAX_SAMPLE_BYTES:
            for partition, records in (await reader.poll(POLL_S)).items():
                kept[partition] += [record for record in records if record.offset < extents[partition].end]
            size = sum(len(record.value or b"") for records in kept.values() for record in records)
            unfinished = [p for p in unfinished if await reader.position(p) < extents[p].end]
    return [record for records in kept.values() for record in records], not unfinished
