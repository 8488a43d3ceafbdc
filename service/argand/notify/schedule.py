"""The schedule decides which events are posted next, and when.

Posts go one at a time, with one event each, for as long as that keeps every event within `LATE_S`. Beyond that the
notifier is *behind*: a post takes as many events as its style allows, and several posts are under way at once.

First tries and retries are separate flows, so events that keep failing cannot crowd out new ones.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from argand.notify.lanes import DROP_AFTER_S, DROP_AFTER_STRIKES, Lane, Pending
from argand.notify.settings import Style

LATE_S = 20
MAX_WAITING = 50_000  # Further events stay in Kafka until there is room.
FIRST_WINDOW, MAX_WINDOW = 8, 64
SPLIT = 8  # A post that fails is tried again in this many parts.
TARGET_LATENCY_S = 7  # This is half the deadline of a post.
OUTAGE_INTERVAL_S = 0.25  # Retries are this far apart while nothing is accepted.


class Limits(NamedTuple):
    events_in_post: int
    interval_s: float


LIMITS: dict[Style, Limits] = {
    "json": Limits(1, 0),
    "slack": Limits(MAX_WAITING, 1),
    "alertmanager": Limits(100, 0),
}


@dataclass(eq=False)
class Flow:
    """A flow is the order in which its lanes are served, and its posts that are under way."""

    latency_s: float = 0
    started_s: float = -math.inf
    is_reversed: bool = False  # Bad events tend to come in a run, so each failure turns to the queue's other end.
    posts: list["Post"] = field(default_factory=list)

    def rank(self, lane: Lane) -> tuple[float, ...]:
        """An event that overtakes goes first, while the failure that let it do so is still recent."""
        first = lane.events[0]
        place = (
            (-first.read_s, -first.offset) if self.is_reversed else (first.failing_for_s, first.read_s, first.offset)
        )
        return (not lane.overtaking, first.has_failed_alone, *place)


@dataclass(eq=False)
class Post:
    flow: Flow
    events: list[Pending]
    started_s: float
    place: int  # This many of the flow's posts were under way, with this one.
    is_reversed: bool


class Schedule:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._first_tries, self._retries = Flow(), Flow()
        self._retry_size = limits.events_in_post  # Dividing this after a failure isolates a bad event.
        self._window = FIRST_WINDOW  # This many posts of each flow may be under way.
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
            is_behind = self._is_behind(flow, lanes, now_s)
            size = self._retry_size if flow is self._retries else self._limits.events_in_post
            flow.is_reversed &= is_behind
            lanes.sort(key=flow.rank)
            # Events that are known to fail do not share a post with those that are not.
            queue = (lane for lane in lanes if lane.events[0].has_failed_alone == lanes[0].events[0].has_failed_alone)
            while now_s >= self._resume_s and len(flow.posts) < (room if is_behind else 1):
                offered = chain.from_iterable(lane.next_events() for lane in queue)
                if not (events := list(islice(offered, size if is_behind else 1))):
                    break
                for pending in events:
                    self.lanes[pending.event.key].is_posting = True
                flow.posts.append(Post(flow, events, now_s, len(flow.posts) + 1, flow.is_reversed))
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

    def _is_behind(self, flow: Flow, lanes: list[Lane], now_s: float) -> bool:
        each_s = max(self._limits.interval_s, flow.latency_s, *(now_s - post.started_s for post in flow.posts))
        waited_s = now_s - min(lane.due_s for lane in lanes)
        return waited_s + each_s * sum(len(lane.next_events()) for lane in lanes) > LATE_S

    def accepted(self, post: Post, now_s: float) -> None:
        for key, events in self._end(post, now_s).items():
            self.lanes[key].accept(events)
            self._forget_if_empty(key)
        flow, self._accepted_s, self._outage_s = post.flow, now_s, None
        self._retry_size = min(2 * self._retry_size, self._limits.events_in_post)
        # By Little's law, this many posts are answered in time even by a receiver that takes them in turn.
        capacity = post.place * TARGET_LATENCY_S / max(flow.latency_s, 0.001)
        self._window = max(1, math.floor(min(self._window + 1, capacity, MAX_WINDOW)))

    def limited(self, post: Post, now_s: float, wait_s: float) -> None:
        """Pause all posts. A rate limit says nothing against the events, so they keep their places."""
        self._end(post, now_s)
        self._resume_s = max(self._resume_s, now_s + wait_s)
        self._window = max(1, self._window // 2)
        post.flow.is_reversed = not post.is_reversed

    def failed(self, post: Post, now_s: float, retry_after_s: float) -> Pending | None:
        """Keep the events for another try. Return the event instead, if it is now dropped."""
        flow, first = post.flow, post.events[0]
        is_receiver_working = self._accepted_s > first.failed_s
        for key in (machines := self._end(post, now_s)):
            self.lanes[key].fail(post.started_s, now_s, retry_after_s)
        flow.is_reversed = not post.is_reversed
        if len(post.events) > 1:
            self._retry_size = math.ceil(len(post.events) / SPLIT)
        elif not first.has_failed_alone:
            first.has_failed_alone = True
        elif is_receiver_working:
            first.strikes += 1
        else:
            self._outage_s = now_s
        lane = self.lanes[first.event.key]
        if first.strikes >= DROP_AFTER_STRIKES and first.failing_for_s >= DROP_AFTER_S:
            lane.drop(first)
            self._forget_if_empty(first.event.key)
            return first
        if len(machines) == 1:
            lane.overtake(first, now_s, self._accepted_s)
        return None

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
