"""The incidents of one map's machines, as they have been announced.

Every incident gets one opening and one closing alert, whether a reading or an operator ends it.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import json, to_builtins
from msgspec.structs import replace

from argand.engine.alerts import Alert, Kind, Reason, Resolution, Subject, subject_of, subjects_of
from argand.engine.output import Output
from argand.model.novelty.protocol import Finding, Incident, MachineSnapshot, Verdicts
from argand.readings.reading import MAX_TEXT_LENGTH, Reading
from argand.readings.times import iso_time, span_text

MAX_REASONS = 3  # and as many again that are news

Place = dict[str, int] | None  # an alert's source


class IncidentLog:
    def __init__(self, map_id: str, sensors: list[str]) -> None:
        self.map_id, self.sensors = map_id, sensors
        self.totals: set[str] = set()  # the sensors that are judged by their rates
        self.count = 0
        self.open: dict[Subject, Alert] = {}  # each with its latest event
        self.inherited: dict[Subject, Alert] = {}  # open, and to be announced with the machine's next reading

    def report(self, readings: Sequence[Reading], verdicts: Verdicts, output: Output) -> list[tuple[int, Alert]]:
        """Return the alerts too, each with its row."""
        events, published = defaultdict(list), list[tuple[int, Alert]]()
        for row, incident in verdicts.events:
            events[row].append(incident)
        for row in range(len(readings)) if self.inherited else sorted(events):
            key, ts, source = readings[row].key, readings[row].ts, to_builtins(readings[row].source)
            novelty, earlier = round(float(verdicts.novelty[row]), 3), len(output.alerts)
            for subject in subjects_of(key):
                if (inherited := self.inherited.pop(subject, None)) and subject.kind != "silent":
                    opening = self._opening(key, inherited.kind, ts, source)
                    self._publish(
                        replace(opening, novelty=novelty, summary=inherited.summary, reasons=inherited.reasons), output
                    )
            for incident in events.get(row, ()):
                self.announce(key, incident, ts, novelty, source, output)
            published += [(row, alert) for alert in output.alerts[earlier:]]
        return published

    def announce(
        self, key: str | None, incident: Incident, ts: int | None, novelty: float, source: Place, output: Output
    ) -> None:
        is_new, subject = incident.event == "opened", subject_of(key, incident.kind)
        if last := self._opening(key, incident.kind, ts, source) if is_new else self.open.get(subject):
            last = replace(self._explained(last, incident.findings, incident.ending), resolution=incident.ending)
            self._publish(replace(last, event=incident.event, ts=ts, novelty=novelty, source=source), output)

    def begin_silence(self, key: str | None, since: int, ts: int, source: Place, output: Output) -> None:
        if Subject(key, "silent") not in self.open:
            opening = replace(self._opening(key, "silent", ts, source), since=since)
            self._publish(replace(opening, summary=f"no reading since {iso_time(since)}"), output)

    def end_silence(self, key: str | None, ts: int, source: Place, output: Output) -> bool:
        """Say whether there was one."""
        if last := self.open.get(Subject(key, "silent")):
            closing = replace(last, summary=f"reports again after {span_text(max(ts - (last.since or ts), 0))}")
            self._publish(replace(closing, event="closed", resolution="recovered", ts=ts, source=source), output)
        return last is not None

    def close(
        self,
        subject: Subject,
        resolution: Resolution,
        ts: int | None,
        novelty: float,
        findings: list[Finding],
        output: Output,
    ) -> None:
        """End an incident for an operator, if it is open."""
        self.inherited.pop(subject, None)
        if last := self.open.get(subject):
            closing = replace(self._explained(last, findings, resolution), event="closed", resolution=resolution)
            self._publish(replace(closing, ts=ts, novelty=round(novelty, 3), source=None), output)

    def as_now(self, alert: Alert, machine: MachineSnapshot) -> Alert:
        """An open alert, with its sensors' latest values in the place of those at its last event."""
        findings = []
        for place, reason in enumerate(alert.reasons):
            j = self.sensors.index(reason.sensor) if reason.sensor in self.sensors else None
            if j is None or alert.kind == "missing" or not math.isfinite(machine.values[j] - machine.usual[j]):
                return alert
            value, usual = float(machine.values[j]), float(machine.usual[j])
            peak = value if abs(value - usual) > abs(reason.peak - usual) else reason.peak
            is_stuck = value == reason.value and reason.text(True, reason.sensor in self.totals) in alert.summary
            if place == 0 or is_stuck or machine.strangeness[j] >= 1:
                findings.append(Finding(j, value, usual, peak, is_stuck, is_news=place >= MAX_REASONS))
        return self._explained(alert, findings, None)

    def has_open(self, key: str | None) -> bool:
        return any(subject in self.open for subject in subjects_of(key))

    def adopt(self, map_id: str) -> None:
        """These incidents were announced elsewhere. Each opens afresh with its machine's next reading."""
        self.map_id = map_id
        self.inherited |= self.open
        self.open.clear()

    def reconcile(self, published: Iterable[Alert]) -> None:
        """Go by what was really announced. An incident that is open only here is announced with its next reading."""
        self.adopt(self.map_id)
        for alert in published:
            self._note(alert)
        for subject in self.open:
            self.inherited.pop(subject, None)

    def _opening(self, key: str | None, kind: Kind, ts: int | None, source: Place) -> Alert:
        self.count += 1
        # Several shards may serve one frozen map, so a count alone would not be unique.
        incident = f"{self.map_id}-{self.count}-{zlib.crc32(json.encode([key, source])):08x}"
        return Alert("opened", incident, kind, key, ts, ts, self.map_id, 0.0, "", (), None, source)

    def _explained(self, alert: Alert, findings: list[Finding], ending: Resolution | None) -> Alert:
        """With no findings, its reasons stay as they were."""
        news = [each for each in findings if each.is_news][:MAX_REASONS]
        told = [each for place, each in enumerate(findings) if place < MAX_REASONS or each in news]
        reasons = tuple(
            Reason(self.sensors[each.sensor][:MAX_TEXT_LENGTH], each.value, each.usual, each.peak) for each in told
        )
        if alert.kind == "missing":
            texts = [reason.absence_text(is_back=ending == "recovered") for reason in reasons]
            texts += [f"and {len(findings) - len(told)} more"] * (len(findings) > len(told))
        else:
            texts = [
                reason.text(each.is_stuck, reason.sensor in self.totals)
                for reason, each in zip(reasons, told, strict=True)
            ]
        summary = "; ".join(texts)
        return replace(alert, reasons=reasons, summary=summary) if told else alert

    def _note(self, alert: Alert) -> None:
        if alert.event != "closed":
            self.open[alert.subject] = alert
        elif alert.subject in self.open and self.open[alert.subject].incident == alert.incident:
            del self.open[alert.subject]

    def _publish(self, alert: Alert, output: Output) -> None:
        self._note(alert)
        output.alerts.append(alert)
