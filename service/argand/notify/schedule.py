"""The schedule decides which events are posted next, and when.

Posts go one at a time, with one event each, for as long as no event would wait more than `LATE_S`. Beyond that the
notifier is *behind*: a post takes as many events as its style allows, and several posts are under way at once.

First tries and retries are separate *flows*, so events that keep failing cannot crowd out new ones.

A retry holds one event, so that a bad event fails alone. Slack is too slow for many such posts. It gets the *counts* of
the events instead, which hold no text of theirs and so cannot be bad, and then the summary that names them again. Only
if that still fails `HOLD_S` later do the counts stand as their delivery.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from argand.notify.lanes import DROP_AFTER_S, DROP_AFTER_STRIKES, HOLD_S, Lane, Pending
from argand.notify.settings import Style

LATE_S = 20
MAX_WAITING = 50_000  # Further events stay in Kafka until there is room.
FIRST_WINDOW, MAX_WINDOW = 8, 64  # The window is how many posts of a flow may be under way at once.
TARGET_LATENCY_S = 7  # The window shrinks to get answers within this time, about half the deadline of a post.
OUTAGE_INTERVAL_S = 0.25  # Retries are this far apart while nothing is accepted.


class StyleLimits(NamedTuple):
    events_in_post: int
    interval_s: float


LIMITS: dict[Style, StyleLimits] = {
    "json": StyleLimits(1, 0),
    "slack": StyleLimits(MAX_WAITING, 1),  # Slack takes one message a second.
    "alertmanager": StyleLimits(100, 0),
}


@dataclass(eq=False)
class Flow:
    """A flow is the order in which its lanes are served, and its posts that are under way."""

    latency_s: float = 0
    started_s: float = -math.inf
    is_reversed: bool = False  # Bad events tend to come in a run, so each failure turns to the queue's other end.
    posts: list["Post"] = field(default_factory=list)

    def rank(self, lane: Lane) -> tuple[float, ...]:
        """Return a lane's sort key. An overtaking event goes first, while the failure that allowed it is recent."""
        first = lane.events[0]
        order = (
            (-first.read_s, -first.offset) if self.is_reversed else (first.failing_for_s, first.read_s, first.offset)
        )
        return (not lane.overtaking, first.has_failed_alone, *order)


@dataclass(eq=False)
class Post:
    flow: Flow
    events: list[Pending]
    started_s: float
    concurrency: int  # This many of the flow's posts were under way, including this one.
    is_reversed: bool
    is_counts_only: bool

    @property
    def is_alone(self) -> bool:
        return len(self.events) == 1 and not self.is_counts_only


class Schedule:
    def __init__(self, limits: StyleLimits) -> None:
        self._limits = limits
        self._first_tries, self._retries = Flow(), Flow()
        self._window = FIRST_WINDOW  # It grows by one with each accepted post, and halves at a 429.
        self._resume_s = self._accepted_s = -math.inf
        self._outage_s: float | None = None  # A retry failed at this time, and nothing has been accepted since.
        self.lanes: dict[str | None, Lane] = {}

    def add(self, pending: Pending) -> None:
        self.lanes.setdefault(pending.event.key, Lane(pending.read_s)).events.append(pending)

    def waiting(self) -> list[Pending]:
        return [pending for lane in self.lanes.values() for pending in lane.events]

    def start_posts(self, now_s: float) -> Iterator[Post]:
        """Yield the posts to make now. Each must be ended by a call of `accepted`, `limited` or `failed`."""
        for flow in sorted((self._first_tries, self._retries), key=lambda flow: flow.started_s):
            if len(flow.posts) >= (room := self._room(flow, now_s)) or not (lanes := self._due_lanes(flow, now_s)):
                continue
            is_behind, size = self._pace(flow, lanes, now_s)
            flow.is_reversed &= is_behind
            queue = iter(sorted(lanes, key=flow.rank))
            while now_s >= self._resume_s and len(flow.posts) < (room if is_behind else 1):
                if not (events := list(islice(chain.from_iterable(lane.next_events() for lane in queue), size))):
                    break
                is_bulk_retry = flow is self._retries and len(events) > 1
                uncounted = [pending for pending in events if is_bulk_retry and pending.counted_s == math.inf]
                events, is_counts_only = uncounted or events, bool(uncounted)
                for pending in events:
                    self.lanes[pending.event.key].is_posting = True
                flow.posts.append(Post(flow, events, now_s, len(flow.posts) + 1, flow.is_reversed, is_counts_only))
                flow.started_s, self._resume_s = now_s, now_s + self._limits.interval_s
                yield flow.posts[-1]

    def _room(self, flow: Flow, now_s: float) -> int:
        """Say how many of the flow's posts may be under way."""
        if now_s < self._resume_s:
            return 0
        if flow is self._retries and self._outage_s is not None:
            return int(now_s >= self._outage_s + OUTAGE_INTERVAL_S)
        return self._window

    def _due_lanes(self, flow: Flow, now_s: float) -> list[Lane]:
        due = (lane for lane in self.lanes.values() if lane.due_s <= now_s and not lane.is_posting)
        return [lane for lane in due if bool(lane.events[0].failing_for_s) == (flow is self._retries)]

    def _pace(self, flow: Flow, lanes: list[Lane], now_s: float) -> tuple[bool, int]:
        """Say whether the flow is behind, and how many events each of its posts may hold."""
        count, interval_s = sum(len(lane.next_events()) for lane in lanes), self._limits.interval_s
        left_s = LATE_S - (now_s - min(lane.due_s for lane in lanes))
        each_s = max(interval_s, flow.latency_s, *(now_s - post.started_s for post in flow.posts))
        is_behind = count * each_s > left_s
        is_bulk = is_behind if flow is self._first_tries else count * interval_s > max(left_s, 0)
        return is_behind, self._limits.events_in_post if is_bulk else 1

    def accepted(self, post: Post, now_s: float) -> None:
        for key, events in self._end(post, now_s).items():
            if post.is_counts_only:
                for pending in events:
                    pending.counted_s, pending.was_limited = now_s, False
            else:
                self.lanes[key].accept(events)
                self._forget_if_empty(key)
        flow, self._accepted_s, self._outage_s = post.flow, now_s, None
        # By Little's law, this many posts are answered in time even by a receiver that takes them in turn.
        capacity = post.concurrency * TARGET_LATENCY_S / max(flow.latency_s, 0.001)
        self._window = max(1, math.floor(min(self._window + 1, capacity, MAX_WINDOW)))

    def limited(self, post: Post, now_s: float, wait_s: float) -> list[Pending]:
        """Pause all posts, and return the events that will not be tried again.

        The events keep their order and their turn, unless one of them has waited out a 429 before. The cause may then
        lie with that one, so they become retries. A 429 is never a reason to drop an event.
        """
        self._resume_s = max(self._resume_s, now_s + wait_s)
        self._window = max(1, self._window // 2)
        is_repeat = any(pending.was_limited for pending in post.events)
        for pending in post.events:
            pending.was_limited = True
        if is_repeat:
            return self._back_off(post, now_s, 0)
        self._end(post, now_s)
        post.flow.started_s = -math.inf
        return []

    def failed(self, post: Post, now_s: float, retry_after_s: float) -> list[Pending]:
        """Keep the events for another try, and return those that will not have one."""
        first = post.events[0]
        if post.is_alone:
            if not first.has_failed_alone:
                first.has_failed_alone = True
            elif self._accepted_s <= first.failed_s:
                self._outage_s = now_s
            else:
                first.strikes += 1
                if first.strikes >= DROP_AFTER_STRIKES and first.failing_for_s >= DROP_AFTER_S:
                    self._end(post, now_s)
                    self.lanes[first.event.key].drop(first)
                    self._forget_if_empty(first.event.key)
                    return [first]
        return self._back_off(post, now_s, retry_after_s)

    def _back_off(self, post: Post, now_s: float, retry_after_s: float) -> list[Pending]:
        """Schedule the events for a retry. After a failed summary, return those whose counts stand as delivery."""
        post.flow.is_reversed = not post.is_reversed
        settled = []
        for key, events in self._end(post, now_s).items():
            lane = self.lanes[key]
            if not post.is_alone and (counted := [each for each in events if now_s - each.counted_s >= HOLD_S]):
                settled += counted
                lane.accept(counted)
                self._forget_if_empty(key)
            else:
                lane.fail(post.started_s, now_s, retry_after_s)
                if post.is_alone:
                    lane.overtake(events[0], now_s)
        return settled

    def _end(self, post: Post, now_s: float) -> dict[str | None, list[Pending]]:
        """Free the post's lanes, and return its events by machine."""
        post.flow.posts.remove(post)
        post.flow.latency_s = now_s - post.started_s
        self._resume_s = max(self._resume_s, now_s + self._limits.interval_s)
        by_machine: dict[str | None, list[Pending]] = {}
        for pending in post.events:
            by_machine.setdefault(pending.event.key, []).append(pending)
            self.lanes[pending.event.key].is_posting = False
        return by_machine

    def _forget_if_empty(self, key: str | None) -> None:
        if not self.lanes[key].events:
            del self.lanes[key]
