"""This module merges streams of records by event time, as Kafka Streams' `PartitionGroup` does.

The next record comes from the stream with the oldest one, so a stream's own order never changes. A record with no time,
or with one that is out of line with its neighbours', goes as soon as it is the first of its stream.
"""

import math
from collections import deque
from collections.abc import Iterable, Sequence, Set
from heapq import heapify, heappop, heapreplace
from itertools import islice

LOOKAHEAD = 2  # This many records are needed after one to tell whether its time is wrong.
NO_TIME = -math.inf

# An item is (event time capped at the time of sending, event time, time of sending, stream, size in bytes).
Item = tuple[float, float, int, int, int]


class Merge:
    """A merge holds only the records' times and sizes, and tells which stream is next. Streams are numbered from 0."""

    def __init__(self, streams: int, unordered: Set[int] = frozenset()) -> None:
        """Start with no records. The `unordered` streams have several writers, so no time there is out of line."""
        self._unordered = unordered
        self._queues = [deque[Item]() for _ in range(streams)]
        self._last_ms = [NO_TIME] * streams

    def add(self, stream: int, times_ms: Iterable[int | None], sent_ms: Iterable[int], sizes: Iterable[int]) -> None:
        """Queue records. None counts as later than its sending, so a clock that is ahead holds nothing up."""
        self._queues[stream] += [
            (NO_TIME, NO_TIME, sent, stream, size)
            if ts is None
            else (ts if ts < sent else sent, ts, sent, stream, size)
            for ts, sent, size in zip(times_ms, sent_ms, sizes, strict=True)
        ]

    def size_of(self, stream: int) -> int:
        return sum([item[4] for item in self._queues[stream]])

    def is_mostly_before(self, time_ms: float) -> bool:
        """Say whether most of the waiting records that have a time are older than this."""
        return sum([1 if item[0] < time_ms else -1 for each in self._queues for item in each if item[0] > NO_TIME]) > 0

    def take(self, count: int, size: int, unfinished: Set[int], recent: Sequence[int]) -> tuple[list[int], int]:
        """Take up to `count` records, or until they add up to `size`. Return the stream of each, and their size.

        It stops when an `unfinished` stream runs low, since that one's next record may be the oldest. It also stops
        when only recent records are left, which are the last `recent[stream]` of each stream.
        """
        queues, last_ms, order, spent = self._queues, self._last_ms, list[int](), 0
        if any(len(queues[stream]) <= LOOKAHEAD for stream in unfinished):
            return order, spent
        heapify(heads := [self._head(queue) for queue in queues if queue])
        due = sum([max(len(queue) - young, 0) for queue, young in zip(queues, recent, strict=True)])
        while due and spent < size and len(order) < count:
            time_ms, _, _, stream, own_size = heads[0]
            left = len(queue := queues[stream]) - 1
            due -= left >= recent[stream]
            queue.popleft()
            order.append(stream)
            spent += own_size
            if time_ms > NO_TIME:
                last_ms[stream] = time_ms
            if left > LOOKAHEAD:
                heapreplace(heads, queue[0] if queue[0][0] <= queue[1][0] else self._head(queue))
            elif stream in unfinished:
                break
            elif left:
                heapreplace(heads, self._head(queue))
            else:
                heappop(heads)
        return order, spent

    def _head(self, queue: deque[Item]) -> Item:
        """Return the first item, without its time if that is too late for what follows it.

        Where a record is later than the next, one of the two is wrong. The one after them tells which, or else the one
        before them does. A time that is too early needs no mending, as it makes its record go at once anyway.
        """
        time_ms, _, sent_ms, stream, size = queue[0]
        if time_ms == NO_TIME or stream in self._unordered:
            return queue[0]
        next_ms = list(islice((item[0] for item in islice(queue, 1, None) if item[0] > NO_TIME), LOOKAHEAD))
        can_tell = len(next_ms) == LOOKAHEAD or (next_ms and next_ms[0] >= self._last_ms[stream])
        return (NO_TIME, NO_TIME, sent_ms, stream, size) if can_tell and time_ms > max(next_ms) else queue[0]
