"""The engine remembers its open incidents and the latest closed ones, so that a person can still label them.

They outlive the maps, so a reset leaves them alone.
"""

from bisect import insort
from collections.abc import Iterable

from msgspec.structs import replace

from argand.engine.output import Output
from argand.engine.state.snapshot import IncidentRecord
from argand.machines.alerts import Alert

MAX_CLOSED = 1000  # This many of the latest closed incidents are kept.


class RecentIncidents:
    def __init__(self) -> None:
        self.records: dict[str, IncidentRecord] = {}
        self._closed: list[tuple[int, int, str]] = []  # The oldest is first.

    def follow(self, output: Output) -> Output:
        """Record an output's alerts, and move its samples into the records."""
        for alert in output.alerts:
            old = self.records.get(alert.incident)
            sample = output.samples.get(alert.incident) if alert.event == "closed" else None
            self._put(replace(old or IncidentRecord(alert), alert=alert, sample=sample))
            output.changed_incidents.add(alert.incident)
        output.samples.clear()
        self._trim()
        return output

    def restore(self, records: Iterable[IncidentRecord]) -> None:
        for record in records:
            self._put(record)
        self._trim()

    def _put(self, record: IncidentRecord) -> None:
        if (old := self.records.get(record.alert.incident)) and old.alert.event == "closed":
            self._closed.remove(_closing_order(old.alert))
        self.records[record.alert.incident] = record
        if record.alert.event == "closed":
            insort(self._closed, _closing_order(record.alert))

    def _trim(self) -> None:
        while len(self._closed) > MAX_CLOSED:
            del self.records[self._closed.pop(0)[-1]]


def _closing_order(alert: Alert) -> tuple[int, int, str]:
    """Return a sort key that goes by the readings and not by their processing, so that a replay keeps the same ones."""
    return alert.ts or 0, (alert.source or {}).get("line", 0), alert.incident
