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
from argand.engine.layout import sensor_names
from argand.engine.output import Output
from argand.engine.state.snapshot import StoredFleet, pack_arrays, unpack_arrays
from argand.model.novelty.detector import NoveltyDetector
from argand.model.novelty.protocol import Detector, Incident, MachineSnapshot, Verdicts
from argand.readings.reading import Layout, Reading

MAX_REASONS = 3
ALERTS_KEPT = 50
UNWATCHED = -1


class Fleet:
    def __init__(self, map_id: str, layout: Layout) -> None:
        self.map_id, self._sensors = map_id, sensor_names(layout)
        self.detector: Detector = NoveltyDetector(len(self._sensors))
        self.indices: dict[str | None, int] = {}  # each key's machine in the detector
        self.open: dict[str | None, Alert] = {}
        self.recent: deque[Alert] = deque(maxlen=ALERTS_KEPT)
        self._incidents = 0
        self._inherited: dict[str | None, Alert] = {}

    def observe(
        self, readings: Sequence[Reading], rows: NDArray[np.float64], times: list[int | None], room: int, output: Output
    ) -> Verdicts:
        """Judge the readings, whose values and times are given too. There is `room` for so many machines."""
        try:
            indices = [self.indices[reading.key] for reading in readings]
        except KeyError:
            indices = [self._index(reading.key, room) for reading in readings]
            output.unwatched_readings += indices.count(UNWATCHED)
        verdicts = self.detector.step(rows, np.array(indices, np.int64), np.array(times, np.float64))
        if verdicts.events or self._inherited:
            self._report(readings, verdicts, output)
        return verdicts

    def describe(self, key: str | None) -> MachineSnapshot:
        return self.detector.describe(self.indices[key])

    def score(self, rows: NDArray[np.float64], key: str | None) -> NDArray[np.float64]:
        return self.detector.score(rows, self.indices.get(key, UNWATCHED))

    def accept(self, key: str | None, ts: int | None, output: Output) -> None:
        self.detector.accept(self.indices[key])
        self.close(key, "accepted", ts, output)

    def reset(self, key: str | None, ts: int | None, output: Output) -> None:
        self.close(key, "reset", ts, output)
        self.detector.reset(self.indices[key])

    def close(self, key: str | None, resolution: Resolution, ts: int | None, output: Output) -> None:
        """End the machine's incident, if it has one."""
        self._inherited.pop(key, None)
        if opening := self.open.pop(key, None):
            novelty = round(float(self.describe(key).novelty), 3)
            self._publish(
                replace(opening, event="closed", ts=ts, novelty=novelty, resolution=resolution, source=None), output
            )

    def adopt(self, map_id: str) -> None:
        """These incidents were announced elsewhere. Each opens afresh with its machine's next reading."""
        self.map_id = map_id
        self._inherited |= self.open
        self.open.clear()
        self.recent.clear()

    def save(self) -> StoredFleet:
        open_, inherited = list(self.open.values()), list(self._inherited.values())
        arrays = pack_arrays(self.detector.state())
        return StoredFleet(list(self.indices), arrays, self._incidents, open_, inherited, list(self.recent))

    def restore(self, saved: StoredFleet) -> None:
        self.detector.restore(unpack_arrays(saved.arrays))
        self.indices = {key: index for index, key in enumerate(saved.keys)}
        self._incidents = saved.incidents
        self.open = {alert.key: alert for alert in saved.open}
        self._inherited = {alert.key: alert for alert in saved.inherited}
        self.recent.extend(saved.recent)
        if (
            not len(saved.keys) == len(self.indices) == len(self.detector)
            or not self.open.keys() <= self.indices.keys()
        ):
            raise ValueError("its machines do not match their states")

    def _index(self, key: str | None, room: int) -> int:
        if key not in self.indices and len(self.indices) < room:
            self.indices[key] = self.detector.add()
        return self.indices.get(key, UNWATCHED)

    def _report(self, readings: Sequence[Reading], verdicts: Verdicts, output: Output) -> None:
        events = dict(verdicts.events)
        for row in range(len(readings)) if self._inherited else events:
            reading, novelty = readings[row], round(float(verdicts.novelty[row]), 3)
            if inherited := self._inherited.pop(reading.key, None):
                self._open(reading, novelty, inherited.reasons, output)
            if (incident := events.get(row)) is None:
                continue
            if incident.opened:
                self._open(reading, novelty, self._reasons(incident), output)
            elif opening := self.open.pop(reading.key, None):
                resolution: Resolution = "new_mode" if incident.is_new_mode else "recovered"
                closing = replace(opening, event="closed", resolution=resolution)
                self._publish(
                    replace(closing, ts=reading.ts, novelty=novelty, source=to_builtins(reading.source)), output
                )

    def _open(self, reading: Reading, novelty: float, reasons: tuple[Reason, ...], output: Output) -> None:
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
        self._publish(self.open[reading.key], output)

    def _reasons(self, incident: Incident) -> tuple[Reason, ...]:
        is_known = np.isfinite(incident.values) & np.isfinite(incident.usual)
        strangeness = np.where(is_known, np.nan_to_num(incident.strangeness), -1)
        return tuple(
            Reason(self._sensors[j], float(incident.values[j]), float(incident.usual[j]))
            for j in np.argsort(-strangeness, kind="stable")[:MAX_REASONS].tolist()
            if strangeness[j] >= max(strangeness.max() / 3, 0)
        )

    def _publish(self, alert: Alert, output: Output) -> None:
        self.recent.append(alert)
        output.alerts.append(alert)
