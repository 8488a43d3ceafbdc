"""How far a notifier has got, kept in its consumer group.

What was on the topic at the first start is *history*, of which only the incidents then open are delivered. Its end is
committed before any post, as each offset's metadata, so that a first start that is cut short goes on as it began.
"""

import logging
from collections.abc import Mapping

from argand.kafka.client.admin import Bookmark, KafkaAdmin
from argand.kafka.client.cluster import SoleMember
from argand.kafka.ports import Partition

log = logging.getLogger(__name__)


class Progress:
    def __init__(self, admin: KafkaAdmin, member: SoleMember, group: str, handover_group: str) -> None:
        self._admin, self._member, self._group, self._handover_group = admin, member, group, handover_group
        self._has_handover = False
        self.starts: dict[Partition, int] = {}
        self.offsets: dict[Partition, int] = {}  # of the first record that is not yet dealt with
        self.history_ends: dict[Partition, int] = {}

    async def load(self, first_ends: Mapping[Partition, int]) -> None:
        """History goes up to `first_ends`, should this be a first start."""
        partitions = list(first_ends)
        own = await self._admin.bookmarks(self._group, partitions)
        handover = await self._admin.bookmarks(self._handover_group, partitions)
        self._has_handover = any(not own or mark.note == self._group for mark in handover.values())
        if not own:
            then = "were open when a notifier of this style began to fail" if handover else "are open now"
            log.info("a first start: beginning with the incidents that %s", then)
        for partition, (start, end) in (await self._admin.extents(partitions)).items():
            if mark := own.get(partition):
                offset, history_end = mark.offset, int(mark.note) if mark.note.isdecimal() else 0
            elif own:  # the partition is new
                offset, history_end = start, 0
            elif handover:
                offset, history_end = start, handover[partition].offset if partition in handover else 0
            else:
                offset, history_end = start, first_ends[partition]
            if offset < start:
                log.error(
                    "offsets %d to %d of %s were deleted before they were delivered", offset, start - 1, partition
                )
            if max(offset, history_end) > end:
                log.warning("%s is shorter than it was, so all of it is delivered", partition)
                offset, history_end = start, 0
            self.starts[partition], self.offsets[partition] = start, max(offset, start)
            self.history_ends[partition] = history_end
        await self.commit({})

    def news_start(self, partition: Partition) -> int:
        """From here on, every event is still to be delivered."""
        return max(self.offsets[partition], self.history_ends[partition])

    async def commit(self, offsets: Mapping[Partition, int]) -> None:
        self.offsets |= offsets
        await self._member.commit({p: Bookmark(at, str(self.history_ends[p])) for p, at in self.offsets.items()})

    async def confirm(self) -> None:
        """Fail if another notifier took over while this one was frozen or cut off."""
        await self.commit({})

    async def offer_handover(self) -> None:
        """A corrected URL makes a new group, whose history has to end where this one stopped."""
        self._has_handover = True
        marks = {partition: Bookmark(self.news_start(partition), self._group) for partition in self.offsets}
        await self._admin.set_bookmarks(self._handover_group, marks)

    async def withdraw_handover(self) -> None:
        if self._has_handover:
            await self._admin.set_bookmarks(self._handover_group, dict.fromkeys(self.offsets, Bookmark(-1, "")))
            self._has_handover = False
