"""The machines that share a map: what is usual for each, and its incidents.

Every incident gets one opening and one closing alert, whether a reading or an operator ends it.
"""

import zlib
from collections import deque
from collections.abc import Sequence

import numpy as np
from msgspec import json, to_builtins
from msgspec.structs import replace
from numpy.typing import NDArray

from argand.engine.alerts import Alert, Reason, Resolution
from argand.engine.checkpoint import SavedMachines, pack_arrays, unpack_arrays
from argand.engine.layout import sensor_names
from argand.model.watch import Glance, Incident, Verdicts, Watch
from argand.readings.reading import Layout, Reading

MAX_REASONS = 3
ALERTS_KEPT = 50
UNWATCHED = -1


class Machines:
    def __init__(self, map_id: str, layout: Layout) -> None:
        self.map_id, self._sensors = map_id, sensor_names(layout)
        self.watch = Watch(len(self._sensors))
        self.slots: dict[str | None, int] = {}
        self.open: dict[str | None, Alert] = {}
        self.recent: deque[Alert] = deque(maxlen=ALERTS_KEPT)
        self.unsent: list[Alert] = []
        self.unwatched_readings = 0
        self._incidents = 0
        self._inherited: dict[str | None, Alert] = {}

    def observe(self, readings: Sequence[Reading], rows: NDArray[np.float64], max_machines: int) -> Verdicts:
        try:
            slots = [self.slots[reading.key] for reading in readings]
        except KeyError:
            slots = [self._slot(reading.key, max_machines) for reading in readings]
        verdicts = self.watch.step(rows, np.array(slots, np.int64))
        if verdicts.events or self._inherited:
            self._report(readings, verdicts)
        return verdicts

    def glance(self, key: str | None) -> Glance:
        return self.watch.glance(self.slots[key])

    def close(self, key: str | None, resolution: Resolution, ts: int | None) -> None:
        """End the machine's incident, if it has one."""
        self._inherited.pop(key, None)
        if opening := self.open.pop(key, None):
            novelty = round(float(self.glance(key).novelty), 3)
            self._publish(replace(opening, event="closed", ts=ts, novelty=novelty, resolution=resolution, source=None))

    def adopt(self, map_id: str) -> None:
        """These incidents were announced elsewhere. Each opens afresh with its machine's next reading."""
        self.map_id = map_id
        self._inherited |= self.open
        self.open.clear()
        self.recent.clear()

    def save(self) -> SavedMachines:
        open_, inherited = list(self.open.values()), list(self._inherited.values())
        arrays = pack_arrays(self.watch.state())
        return SavedMachines(list(self.slots), arrays, self._incidents, open_, inherited, list(self.recent))

    def restore(self, saved: SavedMachines) -> None:
        self.watch.restore(unpack_arrays(saved.arrays))
        self.slots = {key: slot for slot, key in enumerate(saved.keys)}
        self._incidents = saved.incidents
        self.open = {alert.key: alert for alert in saved.open}
        self._inherited = {alert.key: alert for alert in saved.inherited}
        self.recent.extend(saved.recent)
        if not len(saved.keys) == len(self.slots) == len(self.watch) or not self.open.keys() <= self.slots.keys():
            raise ValueError("its machines do not match their states")

    def _slot(self, key: str | None, max_machines: int) -> int:
        if key not in self.slots:
            if len(self.slots) >= max_machines:
                self.unwatched_readings += 1
                return UNWATCHED
            self.slots[key] = self.watch.add()
        return self.slots[key]

    def _report(self, readings: Sequence[Reading], verdicts: Verdicts) -> None:
        events = dict(verdicts.events)
        for row in range(len(readings)) if self._inherited else events:
            reading, novelty = readings[row], round(float(verdicts.novelty[row]), 3)
            if inherited := self._inherited.pop(reading.key, None):
                self._open(reading, novelty, inherited.reasons)
            if (incident := events.get(row)) is None:
                continue
            if incident.opened:
                self._open(reading, novelty, self._reasons(incident))
            elif opening := self.open.pop(reading.key, None):
                resolution: Resolution = "new_mode" if incident.is_new_mode else "recovered"
                closing = replace(opening, event="closed", resolution=resolution)
                self._publish(replace(closing, ts=reading.ts, novelty=novelty, source=to_builtins(reading.source)))

    def _open(self, reading: Reading, novelty: float, reasons: tuple[Reason, ...]) -> None:
        self._incidents += 1
        # Several shards may serve one frozen map, so a count alone would not be unique.
        cause = zlib.crc32(json.encode([reading.key, reading.source]))
        incident, summary = f"{self.map_id}-{self._incidents}-{cause:08x}", "; ".join(map(str, reasons))
        self.open[reading.key] = Alert(
            "opened",
            incident,
            reading.key,
            reading.ts,
            self.map_id,
            novelty,
            summary,
            reasons,
            None,
            to_builtins(reading.source),
        )
        self._publish(self.open[reading.key])

    def _reasons(self, incident: Incident) -> tuple[Reason, ...]:
        is_known = np.isfinite(incident.values) & np.isfinite(incident.usual)
        strangeness = np.where(is_known, np.nan_to_num(incident.strangeness), -1)
        return tuple(
            Reason(self._sensors[j], float(incident.values[j]), float(incident.usual[j]))
            for j in np.argsort(-strangeness, kind="stable")[:MAX_REASONS].tolist()
            if strangeness[j] >= max(strangeness.max() / 3, 0)
        )

    def _publish(self, alert: Alert) -> None:
        self.recent.append(alert)
        self.unsent.append(alert)
