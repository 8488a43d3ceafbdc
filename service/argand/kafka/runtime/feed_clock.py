"""Tells a replica's shards how long the whole feed has run, so that a machine is missed wherever the others are.

Each shard has a note beside one of the group's offsets, as Kafka Streams has with its partition time. The time in those
notes is passed on only once every shard has committed all that was written up to a moment later. So a partition or a
shard that merely lags makes no machine silent.
"""

import asyncio
import logging
import math
from collections.abc import Mapping

from argand.kafka.ports import Admin, Bookmark, Extent, Partition, describe
from argand.kafka.runtime.feed_share import Note
from argand.kafka.runtime.topics import Topics
from argand.machines.feed import FeedTime

GRACE_S = 3  # for the readings of the same time that are still on their way to other partitions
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
        # These have the notes, one for each shard. With only one partition to read, there is nothing to compare.
        self.noted = (self._inboxes or self._inputs[:1]) if len(self._all) > 1 else []
        self._notes: dict[int, Note] = {}
        self.time = FeedTime(0, 0)
        self.moved_s = -math.inf  # when a note was last seen to change, by the event loop's clock

    async def run(self) -> None:
        """A failure only delays the time, so it does not stop the replica."""
        has_failed = False
        while self.noted:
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
        if self.noted:
            await self._read_marks()
        return self._notes

    async def is_all_of_feed(self, shard: int) -> bool:
        """Whether nothing that has been written is left to read, and no other shard has a machine."""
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
            # The source that is furthest may have a slow clock, so the latest time of those that kept up counts.
            halfway_ms = (self.time.ran_ms + ran_ms) / 2
            self.time = FeedTime(ran_ms, max(each.latest_ms for each in positions if each.ran_ms >= halfway_ms))

    async def _has_committed(self, extents: Mapping[Partition, Extent]) -> bool:
        marks = await self._read_marks()
        return all(partition in marks and marks[partition].offset >= end for partition, (_, end) in extents.items())

    async def _read_marks(self) -> Mapping[Partition, Bookmark]:
        marks = await self._admin.bookmarks(self._group, self._all)
        notes = {p.number: note for p in self.noted if p in marks and (note := Note.parse(marks[p].note))}
        if notes != self._notes:
            self._notes, self.moved_s = notes, asyncio.get_running_loop().time()
        return marks
