"""This module reads a shard's partitions, and hands out their records in the order of the readings' times.

A *step* is the records that the engine takes at once, with a *slice* of consecutive records from each partition. Each
partition has a small buffer. One that runs low holds the others back while the broker has more for it. Old readings
also wait a moment after they arrive, since still older ones may be on their way to another partition.
"""

import asyncio
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from argand.kafka.ports import POLL_BYTES, POLL_RECORDS, Partition, Reader
from argand.kafka.runtime.decoded import Decoded
from argand.kafka.runtime.merge import LOOKAHEAD, Merge
from argand.kafka.runtime.router import RecordRouter
from argand.kafka.runtime.state_topic import Slice, Step
from argand.readings.reading import Record

BUFFERED_BYTES = 8 * POLL_BYTES  # The buffers share this, though each can always hold a few records.
NEXT_POLL_S = 0.1  # This is the timeout of each poll of a step after the first.
STALL_S = 5  # A partition that has been polled in vain for this long holds no other back.
HISTORY_MS, HISTORY_WAIT_S = 60_000, 2  # Readings over a minute old are *history*, and wait for 2 s.


@dataclass(slots=True)
class Buffer:
    """A buffer holds the records of a partition that are read but not yet taken: first `decoded`, and then `raw`."""

    partition: Partition
    start: int  # The next slice begins at this offset.
    position: int  # The reader has come this far.
    end: int | None = None  # The partition ends here on the broker, as last heard.
    decoded: Decoded = field(default_factory=Decoded)
    raw: list[Record] = field(default_factory=list)
    awaited_s: float = 0  # It has been polled in vain for this long.

    @property
    def has_more(self) -> bool:
        """This is true if more records can be expected at once."""
        return bool(self.raw) or (self.awaited_s < STALL_S and (self.end is None or self.position < self.end))

    def take(self, count: int) -> tuple[Slice, Decoded]:
        taken, start = self.decoded.take(count), self.start
        rest = self.decoded.records or self.raw
        self.start = rest[0].offset if rest else self.position
        return Slice(self.partition, start, self.start, count), taken


class Intake:
    def __init__(
        self,
        reader: Reader,
        router: RecordRouter,
        offsets: Mapping[Partition, int],
        control: Partition,
        input_topic: str,
        clock_s: Callable[[], float],
    ) -> None:
        self._reader, self._router, self._clock_s = reader, router, clock_s
        self._control = Buffer(control, offsets[control], offsets[control])
        self._buffers = [Buffer(partition, at, at) for partition, at in offsets.items() if partition != control]
        inboxes = {number for number, buffer in enumerate(self._buffers) if buffer.partition.topic != input_topic}
        self._merge = Merge(len(self._buffers), inboxes) if len(self._buffers) > 1 else None
        # The inbox alone is not worth a wait, as the shards that write to it are at different points of a history.
        self._history_waits = len(self._buffers) - len(inboxes) > 1
        self._now = asyncio.get_running_loop().time
        self._recent_ends = deque[tuple[float, list[int]]]()  # These are end offsets, with when they were heard of.
        self._waited_ends = [buffer.start for buffer in self._buffers]  # Records before these have had their wait.
        self.is_behind = False  # The last step ended at its limits, and not for want of records.

    async def lag(self) -> int:
        return await self._reader.lag() + sum(len(each.decoded.records) + len(each.raw) for each in self._buffers)

    def commands(self) -> tuple[Slice, list[Record]]:
        """Take what has come from the control topic, which never waits."""
        control, records, start = self._control, self._control.raw, self._control.start
        control.raw, control.start = [], control.position
        return Slice(control.partition, start, control.position, len(records)), records

    async def next_step(self, max_records: int, max_bytes: int, timeout_s: float) -> tuple[Step, list[Decoded]]:
        """Return the next step, which may be empty, and the records of each of its slices."""
        counts, order, taken, spent = Counter[int](), list[int](), 0, 0
        poll_bytes = min(POLL_BYTES, BUFFERED_BYTES // len(self._buffers))
        if self.is_behind:
            timeout_s = 0
        while True:
            limit = max(max_records, POLL_RECORDS) if self._merge else max_records - taken
            has_moved = await self._fill(counts, limit, poll_bytes, timeout_s)
            if self._merge:
                unfinished = {number for number, buffer in enumerate(self._buffers) if buffer.has_more}
                turns, size = self._merge.take(max_records - taken, max_bytes - spent, unfinished, self._recent())
                counts.update(turns)
                order += turns
                taken, spent = len(order), spent + size
            else:
                counts[0] = taken = len(self._buffers[0].decoded.records)
                if has_moved:
                    spent += poll_bytes
            self.is_behind = taken >= max_records or (spent >= max_bytes and self._merge is not None)
            has_more = any(buffer.has_more for buffer in self._buffers)
            if self.is_behind or spent >= max_bytes or not (has_more and has_moved):
                return self._make_step(counts, order)
            timeout_s = NEXT_POLL_S

    async def _fill(self, taken: Counter[int], limit: int, max_bytes: int, timeout_s: float) -> bool:
        """Poll once for the buffers that are low, and decode. Return whether any of them has moved on."""
        low = {
            number: buffer
            for number, buffer in enumerate(self._buffers)
            if not self._merge
            or (count := len(buffer.decoded.records) - taken[number]) <= LOOKAHEAD
            # In a backlog, few and large polls cost least. Otherwise live readings may be behind those that wait.
            or (not self.is_behind and count < limit // 2 and self._merge.size_of(number) < max_bytes // 2)
        }
        wanted = [self._control, *(buffer for buffer in low.values() if not buffer.raw)]
        has_moved, began_s = any(buffer.raw for buffer in low.values()), self._now()
        if has_moved:  # There are records to decode, so the poll must not wait.
            timeout_s = 0
        polled = await self._reader.poll(timeout_s, [buffer.partition for buffer in wanted], limit, max_bytes)
        # Time beyond the timeout was this process's own delay, and does not count against a partition.
        ends, waited_s = self._reader.ends(), min(self._now() - began_s, timeout_s)
        for buffer in self._buffers:
            buffer.end = ends[buffer.partition]
        for buffer in wanted:
            buffer.raw += polled.get(buffer.partition, ())
            if (position := await self._reader.position(buffer.partition)) > buffer.position:
                buffer.position, buffer.awaited_s, has_moved = position, 0, True
            elif buffer.has_more:
                buffer.awaited_s += waited_s
        for number, buffer in low.items():
            if buffer.raw:
                buffer.decoded.extend(decoded := await self._router.decode(buffer.partition, buffer.raw))
                del buffer.raw[: len(decoded.records)]
                if self._merge:
                    self._merge.add(number, *decoded.columns())
        return has_moved

    def _recent(self) -> Sequence[int]:
        """Count the records at the end of each buffer that must still wait. None do unless most are history."""
        if self._merge and self._history_waits:
            now_s, recent = self._now(), self._recent_ends
            recent.append((now_s, [max(buffer.position, buffer.end or 0) for buffer in self._buffers]))
            while recent[0][0] <= now_s - HISTORY_WAIT_S:
                self._waited_ends = recent.popleft()[1]
            counts = [
                len(records) - bisect_left(records, end, key=attrgetter("offset"))
                if (records := buffer.decoded.records) and records[-1].offset >= end
                else 0
                for buffer, end in zip(self._buffers, self._waited_ends, strict=True)
            ]
            if any(counts) and self._merge.is_mostly_before(1000 * self._clock_s() - HISTORY_MS):
                return counts
        return [0] * len(self._buffers)

    def _make_step(self, counts: Counter[int], order: list[int]) -> tuple[Step, list[Decoded]]:
        """Take the counted records out of the buffers. An empty slice moves past markers and aborted records."""
        step, parts, slice_numbers = Step([]), list[Decoded](), {}
        for number, buffer in enumerate(self._buffers):
            if counts[number] or not (buffer.decoded.records or buffer.raw or buffer.start == buffer.position):
                slice_, part = buffer.take(counts[number])
                slice_numbers[number] = len(parts)
                step.slices.append(slice_)
                parts.append(part)
        if len(parts) > 1:
            step.order = [slice_numbers[number] for number in order]
        return step, parts
