"""The incidents of one map's machines, as they have been announced.

Every incident gets one opening and one closing alert, whether a reading or an operator ends it.
"""

import zlib
from collections import deque
from collections.abc import Iterable, Sequence

from msgspec import json, to_builtins
from msgspec.structs import replace

from argand.engine.alerts import Alert, Reason, Resolution
from argand.engine.output import Output
from argand.model.novelty.protocol import Finding, Verdicts
from argand.readings.reading import Reading

MAX_REASONS = 3  # and as many again that are news
ALERTS_KEPT = 50


class IncidentLog:
    def __init__(self, map_id: str, sensors: list[str]) -> None:
        self.map_id, self._sensors = map_id, sensors
        self.count = 0
        self.open: dict[str | None, Alert] = {}  # each with its latest event
        self.inherited: dict[str | None, Alert] = {}  # open, and to be announced with the machine's next reading
        self.recent: deque[Alert] = deque(maxlen=ALERTS_KEPT)

    def report(self, readings: Sequence[Reading], verdicts: Verdicts, output: Output) -> None:
        events = dict(verdicts.events)
        for row in range(len(readings)) if self.inherited else events:
            reading = readings[row]
            now = {
                "ts": reading.ts,
                "novelty": round(float(verdicts.novelty[row]), 3),
                "source": to_builtins(reading.source),
            }
            if inherited := self.inherited.pop(reading.key, None):
                opening = replace(inherited, event="opened", incident=self._new_id(reading), map=self.map_id)
                self._publish(replace(opening, since=reading.ts, **now), output)
            if (incident := events.get(row)) is None:
                continue
            if incident.event == "opened":
                last = Alert(
                    "opened",
                    self._new_id(reading),
                    "unusual",
                    reading.key,
                    None,
                    reading.ts,
                    self.map_id,
                    0,
                    "",
                    (),
                    None,
                    None,
                )
            elif reading.key in self.open:
                last = self.open[reading.key]
            else:
                continue
            last = self._explained(last, incident.findings)
            self._publish(replace(last, event=incident.event, resolution=incident.ending, **now), output)

    def close(
        self,
        key: str | None,
        resolution: Resolution,
        ts: int | None,
        novelty: float,
        findings: list[Finding],
        output: Output,
    ) -> None:
        """End the machine's incident for an operator, if it has one."""
        self.inherited.pop(key, None)
        if last := self.open.get(key):
            closing = replace(self._explained(last, findings), event="closed", resolution=resolution)
            self._publish(replace(closing, ts=ts, novelty=round(novelty, 3), source=None), output)

    def adopt(self, map_id: str) -> None:
        """These incidents were announced elsewhere. Each opens afresh with its machine's next reading."""
        self.map_id = map_id
        self.inherited |= self.open
        self.open.clear()
        self.recent.clear()

    def reconcile(self, published: Iterable[Alert]) -> None:
        """Go by what was really announced. An incident that is open only here is announced with its next reading."""
        self.adopt(self.map_id)
        for alert in published:
            self._note(alert)
        for key in self.open:
            self.inherited.pop(key, None)

    def _new_id(self, reading: Reading) -> str:
        self.count += 1
        # Several shards may serve one frozen map, so a count alone would not be unique.
        return f"{self.map_id}-{self.count}-{zlib.crc32(json.encode([reading.key, reading.source])):08x}"

    def _explained(self, alert: Alert, findings: list[Finding]) -> Alert:
        """With no findings, its reasons stay as they were."""
        news = [each for each in findings if each.is_news][:MAX_REASONS]
        told = [each for place, each in enumerate(findings) if place < MAX_REASONS or each in news]
        reasons = tuple(Reason(self._sensors[each.sensor], each.value, each.usual, each.peak) for each in told)
        summary = "; ".join(reason.text(each.is_stuck) for reason, each in zip(reasons, told, strict=True))
        return replace(alert, reasons=reasons, summary=summary) if told else alert

    def _note(self, alert: Alert) -> None:
        self.recent.append(alert)
        if alert.event != "closed":
            self.open[alert.key] = alert
        elif alert.key in self.open and self.open[alert.key].incident == alert.incident:
            del self.open[alert.key]

    def _publish(self, alert: Alert, output: Output) -> None:
        self._note(alert)
        output.alerts.append(alert)
