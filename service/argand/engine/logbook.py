"""A record of each open incident and of the latest closed ones. It outlives the maps, so a reset leaves it alone."""

from bisect import insort
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from argand.engine.output import Excerpt, Output
from argand.engine.state.snapshot import IncidentRecord, SensorRecord
from argand.machines.alerts import Alert
from argand.machines.history import condensed

MAX_CLOSED = 1000
MAX_SENSORS = 6


def closing_order(alert: Alert) -> tuple[int, int, str]:
    """By the readings and not by when they were processed, so that replay keeps the same ones."""
    return alert.ts or 0, (alert.source or {}).get("line", 0), alert.incident


class Logbook:
    def __init__(self) -> None:
        self.records: dict[str, IncidentRecord] = {}
        self._closed: list[tuple[int, int, str]] = []  # oldest first

    def follow(self, output: Output) -> Output:
        """Take in an output's alerts, and take its excerpts out of it."""
        for alert in output.alerts:
            old = self.records.get(alert.incident)
            sample = output.samples.get(alert.incident) if alert.event == "closed" else None
            self._put(replace(old or IncidentRecord(alert), alert=alert, sample=sample))
            output.changed_incidents.add(alert.incident)
        for excerpt in output.excerpts:
            if record := self.records.get(excerpt.incident):
                self.records[excerpt.incident] = _extended(record, excerpt)
                output.changed_incidents.add(excerpt.incident)
        output.excerpts.clear()
        output.samples.clear()
        self._trim()
        return output

    def restore(self, records: Iterable[IncidentRecord]) -> None:
        for record in records:
            self._put(record)
        self._trim()

    def closed(self) -> Iterator[Alert]:
        """Newest first."""
        return (self.records[incident].alert for *_, incident in reversed(self._closed))

    def _put(self, record: IncidentRecord) -> None:
        if (old := self.records.get(record.alert.incident)) and old.alert.event == "closed":
            self._closed.remove(closing_order(old.alert))
        self.records[record.alert.incident] = record
        if record.alert.event == "closed":
            insort(self._closed, closing_order(record.alert))

    def _trim(self) -> None:
        while len(self._closed) > MAX_CLOSED:
            del self.records[self._closed.pop(0)[-1]]


def _extended(record: IncidentRecord, excerpt: Excerpt) -> IncidentRecord:
    _, sensors, readings, part = excerpt
    if isinstance(part, dict):
        known = {each.sensor for each in record.sensors}
        new = [
            SensorRecord(name, is_rate, readings.points(sensors.index(name)).tobytes())
            for name, is_rate in part.items()
            if name not in known and name in sensors
        ]
        opened_at = float(readings.places[-1]) if not known and len(readings.places) else record.opened_at
        return replace(record, sensors=(*record.sensors, *new)[:MAX_SENSORS], opened_at=opened_at)

    def continued(each: SensorRecord) -> SensorRecord:
        if each.sensor not in sensors:
            return each
        during = condensed(each.during, each.readings, readings, part, sensors.index(each.sensor))
        return replace(each, during=during, readings=each.readings + len(part))

    return replace(record, sensors=tuple(map(continued, record.sensors)))
