"""When each incident of a history was open. A *place* is a time, or in a file with none, a line."""

from dataclasses import dataclass

from argand.engine.alerts import Alert


@dataclass(slots=True)
class Span:
    key: str | None
    start: int
    paged: int  # a silence is told some time after it starts
    end: int | None = None  # while it is open


class Places:
    def __init__(self) -> None:
        self.is_timed, self._last_ts = False, 0

    def of(self, ts: int | None, line: int) -> int:
        """A row that lacks a time takes the last one."""
        if ts is not None:
            self.is_timed, self._last_ts = True, ts
        return self._last_ts if self.is_timed else line


def follow(spans: dict[str, Span], alert: Alert, places: Places) -> Span:
    place = places.of(alert.ts, (alert.source or {}).get("line", 0))
    span = spans.setdefault(alert.incident, Span(alert.key, place if alert.since is None else alert.since, place))
    span.end = place if alert.event == "closed" else None
    return span
