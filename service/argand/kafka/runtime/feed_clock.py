"""This module tells a replica's shards how long the whole input, the *feed*, has been running.

A machine is found silent by how long the others have run without it (see `machines/feed.py`), and those may be on other
shards. So each shard commits a *note* of its running time as the metadata of one of the group's offsets, as Kafka
Streams does with its partition time. The time in the notes is passed on only once the group has committed all that was
written up to `GRACE_S` later. A partition or a shard that merely lags therefore makes no machine silent.
"""

import asyncio
import logging
import math
from collections.abc import Mapping

from argand.kafka.ports import Admin, Extent, GroupOffset, Partition, describe
from argand.kafka.runtime.feed_share import Note
from argand.kafka.runtime.topics import Topics
from argand.machines.feed import FeedTime

GRACE_S = 3  # Readings of the same time may still be on their way to other partitions for this long.
CHECK_S = 0.5

log = logging.getLogger(__name__)


class FeedClock:
    def __init__(self, admin: Admin, topics: Topics, group: str) -> None:
        self._admin, self._group = admin, group
        self._inputs, self._inboxes = (
            topics.input.every_partition(),
            topics.inbox.every_partition() if topics.inbox else [],
        )
        self._all = self._inputs + self._inboxes
        # Each shard's note goes with the offset of one of these. With only one partition, there is nothing to compare.
        self.note_partitions = (self._inboxes or self._inputs[:1]) if len(self._all) > 1 else []
        self._notes: dict[int, Note] = {}
        self.time = FeedTime(0, 0)
        self.moved_s = -math.inf  # when a note was last seen to change, by the event loop's clock

    async def run(self) -> None:
        """Keep `time` up to date. A failure only delays the time, so it does not stop the replica."""
        has_failed = False
        while self.note_partitions:
            try:
                await self._advance()
                has_failed = False
            except Exception as error:
                if not has_failed:
                    log.warning("cannot compare the partitions' times for now: %s", describe(error))
                has_failed = True
                await asyncio.sleep(GRACE_S)

    async def notes(self) -> Mapping[int, Note]:
        """Read the note of each shard that has one."""
        if self.note_partitions:
            await self._read_offsets()
        return self._notes

    async def is_all_of_feed(self, shard: int) -> bool:
        """Say whether all input has been committed, and no shard but this one has a machine."""
        is_read = await self._has_committed(await self._admin.extents(self._all))
        return is_read and not any(note.positions for other, note in self._notes.items() if other != shard)

    async def _advance(self) -> None:
        positions = [each for note in (await self.notes()).values() for each in note.positions.values()]
        await asyncio.sleep(GRACE_S)
        if (ran_ms := max(positions, default=self.time).ran_ms) > self.time.ran_ms:
            for partitions in filter(None, (self._inputs, self._inboxes)):  # The inbox is filled from the input.
                extents = await self._admin.extents(partitions)
                while not await self._has_committed(extents):  # noqa: ASYNC110  (only the broker can tell)
                    await asyncio.sleep(CHECK_S)
            # The furthest partition may have a slow clock, so take the latest time of all that came at least halfway.
            halfway_ms = (self.time.ran_ms + ran_ms) / 2
            self.time = FeedTime(ran_ms, max(each.latest_ms for each in positions if each.ran_ms >= halfway_ms))

    async def _has_committed(self, extents: Mapping[Partition, Extent]) -> bool:
        offsets = await self._read_offsets()
        return all(partition in offsets and offsets[partition].offset >= end for partition, (_, end) in extents.items())

    async def _read_offsets(self) -> Mapping[Partition, GroupOffset]:
        offsets = await self._admin.group_offsets(self._group, self._all)
        notes = {
            p.number: note for p in self.note_partitions if p in offsets and (note := Note.parse(offsets[p].metadata))
        }
        if notes != self._notes:
            self._notes, self.moved_s = notes, asyncio.get_running_loop().time()
        return offsets
