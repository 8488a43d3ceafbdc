"""When each incident of a history was open. A *place* is a time, or in a file with none, a line."""

from dataclasses import dataclass

from argand.machines.alerts import Alert

WRONG_CLOCK_MS = 366 * 86_400_000  # a jump of more than this is not taken for time that passed


@dataclass(slots=True)
class Span:
    key: str | None
    start: int
    paged: int  # a silence is told some time after it starts
    end: int | None = None  # while it is open
    is_inherited: bool = False  # an earlier run or pass opened it


class Places:
    def __init__(self) -> None:
        self.is_timed, self._last_ts = False, 0

    def of(self, ts: int | None, line: int) -> int:
        """A row that lacks a time takes the last one."""
        if ts is not None:
            self.is_timed, self._last_ts = True, ts
        return self._last_ts if self.is_timed else line


def inherited(alert: Alert, first: int, is_timed: bool) -> Span:
    """It keeps its start only if this history, which begins at `first`, goes on from there."""
    start = min(alert.since, first) if is_timed and alert.since is not None else first
    return Span(alert.key, start, start, is_inherited=True)


def follow(spans: dict[str, Span], alert: Alert, place: int) -> Span:
    span = spans.setdefault(alert.incident, Span(alert.key, place if alert.since is None else alert.since, place))
    span.end = place if alert.event == "closed" else None
    return span
