"""Each machine's events wait in a lane of their own, so an event that fails holds up no other machine.

No answer tells a bad event from a receiver that is down, so all failures are treated alike: the event is kept and is
tried again. The only evidence against an event is that the receiver accepts others between its failures.
"""

import math
from dataclasses import dataclass, field

from argand.kafka.ports import Partition
from argand.notify.events import Event

MIN_BACKOFF_S, MAX_BACKOFF_S = 0.5, 15
HOLD_S = 45  # A failing event holds up its own machine's later events for this long.
DROP_AFTER_S, DROP_AFTER_STRIKES = 3600, 20  # An event is dropped only once it has reached both.


@dataclass(eq=False, slots=True)
class Pending:
    """This is an event that has been read from the topic, with the history of the tries to post it."""

    partition: Partition
    offset: int
    event: Event
    read_s: float
    failed_s: float = -math.inf  # This is the time of its latest failure.
    failing_for_s: float = 0  # This sums its failed posts and their backoffs, but no time spent in a queue.
    strikes: int = 0  # This counts its failures at which another event had been accepted since its previous failure.
    has_failed_alone: bool = False  # Otherwise the fault may lie with another event of the same post.
    was_limited: bool = False  # It has waited out a 429 already.
    counted_s: float = math.inf  # At this time Slack accepted a post of counts that included it (see schedule.py).
    is_delivered: bool = False

    def __str__(self) -> str:
        return f"{self.event.incident!r:.100} {self.event.event} ({self.partition} at {self.offset})"


@dataclass(eq=False, slots=True)
class Lane:
    """A lane holds the events of one machine in order, from the first that has not been delivered.

    Once the first has failed for `HOLD_S`, each of its failures lets a later one overtake it. Those stay in the lane
    even when delivered. If the first is accepted after all, they are posted again, so that the machine's last post is
    its latest event.
    """

    due_s: float
    events: list[Pending] = field(default_factory=list)
    overtaking: Pending | None = None
    is_posting: bool = False

    def next_events(self) -> list[Pending]:
        return [self.overtaking] if self.overtaking else self.events

    def accept(self, posted: list[Pending]) -> None:
        """Mark the posted events as delivered, and any that had overtaken them as due again."""
        for pending in self.events[self.events.index(posted[-1]) :]:
            pending.is_delivered = False
        for pending in posted:
            pending.is_delivered = True
        self._move_on()

    def fail(self, started_s: float, now_s: float, retry_after_s: float) -> None:
        """Record a failed post, and back off by a quarter of the time for which its event has been failing."""
        pending = self.next_events()[0]
        backoff_s = min(max(pending.failing_for_s / 4, MIN_BACKOFF_S), MAX_BACKOFF_S)
        pending.failing_for_s += now_s - started_s + backoff_s
        pending.failed_s, self.due_s, self.overtaking = now_s, now_s + max(backoff_s, retry_after_s), None

    def overtake(self, failed: Pending, now_s: float) -> None:
        """If the first event has just failed, let the later one that was tried least recently go ahead of it.

        Without a strike against the first, this may be an outage, whose end should find the events in order. A later
        event that has failed too then backs off by a quarter of its age.
        """
        later = [each for each in self.events[1:] if not each.is_delivered]
        if later and failed is self.events[0] and failed.failing_for_s >= HOLD_S:
            chosen = min(later, key=lambda each: each.failed_s)
            if failed.strikes or now_s - chosen.failed_s >= (now_s - chosen.read_s) / 4:
                self.overtaking, self.due_s = chosen, now_s

    def drop(self, pending: Pending) -> None:
        self.events.remove(pending)
        self._move_on()

    def _move_on(self) -> None:
        first = next((at for at, pending in enumerate(self.events) if not pending.is_delivered), len(self.events))
        del self.events[:first]
        self.overtaking = None
        if self.events and not self.events[0].failing_for_s:
            self.due_s = self.events[0].read_s
