"""This module tracks when each incident of a history was open. A *place* is a time, or a line in a file with none."""

from dataclasses import dataclass

from argand.machines.alerts import Alert

WRONG_CLOCK_MS = 366 * 86_400_000  # A longer jump is taken for a wrong clock, and not for time that passed.


@dataclass(slots=True)
class Span:
    key: str | None
    start: int
    paged: int  # This is when its first alert came. For a silence, that is some time after its start.
    end: int | None = None  # This is None while the incident is open.
    is_inherited: bool = False  # An earlier run or pass opened it.


class Places:
    def __init__(self) -> None:
        self.is_timed, self._last_ts = False, 0

    def of(self, ts: int | None, line: int) -> int:
        """Return a row's place. Once any row has had a time, a row that lacks one takes the last."""
        if ts is not None:
            self.is_timed, self._last_ts = True, ts
        return self._last_ts if self.is_timed else line


def inherited(alert: Alert, first: int, is_timed: bool) -> Span:
    """Return the span of an incident that was open already. It starts no later than `first`, the first place."""
    start = min(alert.since, first) if is_timed and alert.since is not None else first
    return Span(alert.key, start, start, is_inherited=True)


def follow(spans: dict[str, Span], alert: Alert, place: int) -> Span:
    """Update the span of an alert's incident, or start one, and return it."""
    span = spans.setdefault(alert.incident, Span(alert.key, place if alert.since is None else alert.since, place))
    span.end = place if alert.event == "closed" else None
    return span
