"""A notifier keeps its progress in its consumer group.

The committed offset is that of the oldest event that is still waiting. Events are not delivered in the order of the
topic, so the offset's metadata says which of the later ones are waiting too, and a restart repeats none of the others.

What was on the topic at the first start is *history*, of which only the incidents then open are delivered. Its end is
in the metadata too, and is committed before any post, so that a first start that is cut short goes on as it began.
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
from argand.kafka.ports import Bookmark, Partition
from argand.notify.lanes import Pending

MAX_METADATA = 4096  # This is the default of a broker's offset.metadata.max.bytes.

log = logging.getLogger(__name__)


class Place(NamedTuple):
    """Every record of a partition before `read_end` has been dealt with, except those that are `waiting`."""

    read_end: int
    history_end: int
    waiting: frozenset[int] = frozenset()

    @property
    def offset(self) -> int:
        return min(self.waiting, default=self.read_end)

    def is_done(self, offset: int) -> bool:
        return offset < self.read_end and offset not in self.waiting

    def as_bookmark(self, prefix: str = "") -> Bookmark:
        """List the gaps between the waiting offsets. If they do not fit, the later records count as not yet read."""
        offsets = [*sorted(self.waiting), self.read_end]
        while len(offsets) > 1:
            gaps = " ".join([str(later - earlier) for earlier, later in pairwise(offsets)])
            note = f"{prefix}{self.history_end} {base64.b64encode(zlib.compress(gaps.encode())).decode()}"
            if len(note) <= MAX_METADATA:
                return Bookmark(offsets[0], note)
            del offsets[len(offsets) // 2 :]
        return Bookmark(offsets[0], f"{prefix}{self.history_end}")

    @classmethod
    def from_bookmark(cls, mark: Bookmark) -> "Place":
        """An offset that another tool has set has no metadata of ours, and all that follows it is delivered."""
        history_end, _, packed = mark.note.partition(" ")
        with suppress(ValueError, zlib.error):
            gaps = zlib.decompress(base64.b64decode(packed)).split() if packed else []
            *waiting, read_end = accumulate(map(int, gaps), initial=mark.offset)
            return cls(read_end, int(history_end), frozenset(waiting))
        return cls(mark.offset, 0)


class Progress:
    def __init__(self, admin: KafkaAdmin, member: SoleMember, group: str, handover_group: str) -> None:
        self._admin, self._member, self._group, self._handover_group = admin, member, group, handover_group
        self._has_handover = False
        self.is_inherited = False  # The places were loaded from a notifier that failed at another URL.
        self.starts: dict[Partition, int] = {}
        self.places: dict[Partition, Place] = {}

    async def load(self, first_ends: Mapping[Partition, int]) -> None:
        """History goes up to `first_ends`, should this be a first start."""
        partitions = list(first_ends)
        own = await self._admin.bookmarks(self._group, partitions)
        handover = await self._admin.bookmarks(self._handover_group, partitions)
        self._has_handover = any(not own or mark.note.partition(" ")[0] == self._group for mark in handover.values())
        self.is_inherited = bool(handover) and not own
        if not own:
            then = "a failing notifier of this style left open or unsent" if handover else "are open now"
            log.info("a first start: beginning with the incidents that %s", then)
        for partition, (start, end) in (await self._admin.extents(partitions)).items():
            if mark := own.get(partition):
                place = Place.from_bookmark(mark)
            elif not own and (mark := handover.get(partition)):
                place = Place.from_bookmark(Bookmark(mark.offset, mark.note.partition(" ")[2]))
            elif own or handover:  # the partition is new
                place = Place(start, 0)
            else:
                place = Place(start, first_ends[partition])
            if place.offset < start:
                text = "offsets %d to %d of %s were deleted before they were delivered"
                log.error(text, place.offset, start - 1, partition)
            if max(place.read_end, place.history_end) > end:
                log.warning("%s is shorter than it was, so all of it is delivered", partition)
                place = Place(start, 0)
            self.starts[partition], self.places[partition] = start, place
        if not self.is_inherited:  # An inherited place lacks the open incidents until the topic has been read.
            await self.commit()

    def advance(self, positions: Mapping[Partition, int], waiting: Sequence[Pending]) -> bool:
        """Take note of what has been read and what still waits, and return whether that has changed."""
        before = self.places
        self.places = {
            p: Place(positions[p], place.history_end, frozenset(each.offset for each in waiting if each.partition == p))
            for p, place in before.items()
        }
        return self.places != before

    async def commit(self) -> None:
        """This fails if another notifier took over while this one was frozen or cut off."""
        await self._member.commit({partition: place.as_bookmark() for partition, place in self.places.items()})

    async def offer_handover(self) -> None:
        """A corrected URL makes a new group, which has to know just which events this one has left undelivered."""
        marks = {partition: place.as_bookmark(f"{self._group} ") for partition, place in self.places.items()}
        self._has_handover = True
        await self._admin.set_bookmarks(self._handover_group, marks)

    async def withdraw_handover(self) -> None:
        if self._has_handover:
            await self._admin.set_bookmarks(self._handover_group, dict.fromkeys(self.places, Bookmark(-1, "")))
            self._has_handover = False
