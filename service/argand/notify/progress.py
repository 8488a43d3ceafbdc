"""A notifier keeps its progress in its consumer group.

The committed offset is that of the oldest event that is still waiting. Events are not delivered in the order of the
topic, so the offset's metadata says which of the later ones are waiting too, and a restart repeats none of the others.

What was on the topic at the first start is *history*, of which only the incidents then open are delivered. Its end is
in the metadata too, and is committed before any post, so that a first start that is cut short goes on as it began.

Each URL has its own group. While a notifier's posts fail, it also commits to the *handover* group of its style, so that
a notifier with a corrected URL can begin with just the events that were left undelivered.
"""

import base64
import logging
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import NamedTuple

from argand.kafka.client.admin import KafkaAdmin
from argand.kafka.client.cluster import SoleMember
from argand.kafka.ports import GroupOffset, Partition
from argand.notify.lanes import Pending

MAX_METADATA = 4096  # This is the default of a broker's offset.metadata.max.bytes.

log = logging.getLogger(__name__)


class Cursor(NamedTuple):
    """Every record of a partition before `read_end` has been dealt with, except those that are `waiting`."""

    read_end: int
    history_end: int
    waiting: frozenset[int] = frozenset()

    @property
    def offset(self) -> int:
        return min(self.waiting, default=self.read_end)

    def is_done(self, offset: int) -> bool:
        return offset < self.read_end and offset not in self.waiting

    def as_group_offset(self, prefix: str = "") -> GroupOffset:
        """Encode the cursor, with the gaps between the waiting offsets as metadata.

        If the gaps do not fit, the later records count as not yet read, and a restart repeats them.
        """
        offsets = [*sorted(self.waiting), self.read_end]
        while len(offsets) > 1:
            gaps = " ".join([str(later - earlier) for earlier, later in pairwise(offsets)])
            metadata = f"{prefix}{self.history_end} {base64.b64encode(zlib.compress(gaps.encode())).decode()}"
            if len(metadata) <= MAX_METADATA:
                return GroupOffset(offsets[0], metadata)
            del offsets[len(offsets) // 2 :]
        return GroupOffset(offsets[0], f"{prefix}{self.history_end}")

    @classmethod
    def from_group_offset(cls, committed: GroupOffset) -> "Cursor":
        """Decode a cursor. If another tool has set the offset, everything from there on is still to be delivered."""
        history_end, _, packed = committed.metadata.partition(" ")
        with suppress(ValueError, zlib.error):
            gaps = zlib.decompress(base64.b64decode(packed)).split() if packed else []
            *waiting, read_end = accumulate(map(int, gaps), initial=committed.offset)
            return cls(read_end, int(history_end), frozenset(waiting))
        return cls(committed.offset, 0)


class Progress:
    """This holds a cursor for each partition, and loads and commits them."""

    def __init__(self, admin: KafkaAdmin, member: SoleMember, group: str, handover_group: str) -> None:
        self._admin, self._member, self._group, self._handover_group = admin, member, group, handover_group
        self._has_handover = False
        self.is_inherited = False  # The cursors were loaded from a notifier that failed at another URL.
        self.starts: dict[Partition, int] = {}
        self.cursors: dict[Partition, Cursor] = {}

    async def load(self, first_ends: Mapping[Partition, int]) -> None:
        """Load the cursors from this group or else the handover group. With neither, history ends at `first_ends`."""
        partitions = list(first_ends)
        own = await self._admin.group_offsets(self._group, partitions)
        handover = await self._admin.group_offsets(self._handover_group, partitions)
        self._has_handover = any(
            not own or committed.metadata.partition(" ")[0] == self._group for committed in handover.values()
        )
        self.is_inherited = bool(handover) and not own
        if not own:
            then = "a failing notifier of this style left open or unsent" if handover else "are open now"
            log.info("a first start: beginning with the incidents that %s", then)
        for partition, (start, end) in (await self._admin.extents(partitions)).items():
            if committed := own.get(partition):
                cursor = Cursor.from_group_offset(committed)
            elif not own and (committed := handover.get(partition)):
                cursor = Cursor.from_group_offset(GroupOffset(committed.offset, committed.metadata.partition(" ")[2]))
            elif own or handover:  # the partition is new
                cursor = Cursor(start, 0)
            else:
                cursor = Cursor(start, first_ends[partition])
            if cursor.offset < start:
                text = "offsets %d to %d of %s were deleted before they were delivered"
                log.error(text, cursor.offset, start - 1, partition)
            if max(cursor.read_end, cursor.history_end) > end:
                log.warning("%s is shorter than it was, so all of it is delivered", partition)
                cursor = Cursor(start, 0)
            self.starts[partition], self.cursors[partition] = start, cursor
        if not self.is_inherited:  # An inherited cursor lacks the open incidents until the topic has been read.
            await self.commit()

    def advance(self, positions: Mapping[Partition, int], waiting: Sequence[Pending]) -> bool:
        """Record what has been read and what still waits, and return whether that has changed."""
        before = self.cursors
        self.cursors = {
            p: Cursor(
                positions[p], cursor.history_end, frozenset(each.offset for each in waiting if each.partition == p)
            )
            for p, cursor in before.items()
        }
        return self.cursors != before

    async def commit(self) -> None:
        """Commit the cursors. This fails if another notifier took over while this one was paused or cut off."""
        await self._member.commit({partition: cursor.as_group_offset() for partition, cursor in self.cursors.items()})

    async def offer_handover(self) -> None:
        """Copy the cursors to the handover group, marked with this group's name."""
        offsets = {partition: cursor.as_group_offset(f"{self._group} ") for partition, cursor in self.cursors.items()}
        self._has_handover = True
        await self._admin.set_group_offsets(self._handover_group, offsets)

    async def withdraw_handover(self) -> None:
        if self._has_handover:
            await self._admin.set_group_offsets(self._handover_group, dict.fromkeys(self.cursors, GroupOffset(-1, "")))
            self._has_handover = False
