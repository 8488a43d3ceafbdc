"""The machines that share a map, by key: their detector, their incidents and their mutes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from argand.engine.alerts import Alert, Resolution
from argand.engine.incidents import IncidentLog
from argand.engine.layout import sensor_names
from argand.engine.mutes import Mute, Mutes
from argand.engine.output import Output
from argand.engine.state.snapshot import StoredFleet, pack_arrays, unpack_arrays
from argand.model.novelty.detector import NoveltyDetector
from argand.model.novelty.protocol import Detector, Incident, MachineSnapshot, Verdicts
from argand.model.settings import ModelSettings
from argand.readings.reading import Layout, Reading

UNWATCHED = -1


class Fleet:
    def __init__(self, map_id: str, layout: Layout, settings: ModelSettings) -> None:
        self.sensors = sensor_names(layout)
        self.detector: Detector = NoveltyDetector(len(self.sensors), settings)
        self.indices: dict[str | None, int] = {}  # each key's machine in the detector
        self.incidents, self.mutes = IncidentLog(map_id, self.sensors), Mutes(self.sensors)

    def observe(
        self, readings: Sequence[Reading], rows: NDArray[np.float64], times: list[int | None], room: int, output: Output
    ) -> Verdicts:
        """Judge the readings, whose values and times are given too. There is `room` for so many machines."""
        try:
            indices = [self.indices[reading.key] for reading in readings]
        except KeyError:
            indices = [self._index(reading.key, room) for reading in readings]
            output.unwatched_readings += indices.count(UNWATCHED)
        if self.mutes:
            rows = self.mutes.hide(readings, rows)
        verdicts = self.detector.step(rows, np.array(indices, np.int64), np.array(times, np.float64))
        if verdicts.events or self.incidents.inherited:
            self.incidents.report(readings, verdicts, output)
        return verdicts

    def describe(self, key: str | None) -> MachineSnapshot:
        return self.detector.describe(self.indices[key])

    def score(self, rows: NDArray[np.float64], key: str | None) -> NDArray[np.float64]:
        return self.detector.score(rows, self.indices.get(key, UNWATCHED))

    def accept(self, key: str | None, ts: int | None, output: Output) -> None:
        self._close(key, "accepted", ts, output, self.detector.accept(self.indices[key]))

    def mute(self, mute: Mute, ts: int | None, output: Output) -> None:
        """An incident that names what is muted closes. If other sensors were at fault too, they open another."""
        self.mutes.add(mute)
        machine = self.indices[mute.key]
        if mute.sensor is None or self.sensors.index(mute.sensor) in self.detector.describe(machine).blamed:
            self._close(mute.key, "muted", ts, output, self.detector.dismiss(machine))

    def reset(self, key: str | None, ts: int | None, output: Output) -> None:
        self._close(key, "reset", ts, output)
        self.detector.reset(self.indices[key])

    def retire(self, ts: int | None, output: Output) -> None:
        for key in list(self.incidents.open):
            self._close(key, "reset", ts, output)

    def reconcile(self, published: Sequence[Alert]) -> None:
        self.incidents.reconcile(alert for alert in published if alert.key in self.indices)
        for key in self.incidents.open:
            self.detector.suspect(self.indices[key])

    def save(self) -> StoredFleet:
        log, arrays = self.incidents, pack_arrays(self.detector.state())
        alerts = list(log.open.values()), list(log.inherited.values()), list(log.recent)
        return StoredFleet(list(self.indices), arrays, log.count, *alerts, self.mutes.all())

    def restore(self, stored: StoredFleet) -> None:
        self.detector.restore(unpack_arrays(stored.arrays))
        self.indices, log = {key: index for index, key in enumerate(stored.keys)}, self.incidents
        log.count = stored.incidents
        log.open, log.inherited = ({alert.key: alert for alert in alerts} for alerts in (stored.open, stored.inherited))
        log.recent.extend(stored.recent)
        for mute in stored.mutes:
            self.mutes.add(mute)
        if not (len(stored.keys) == len(self.indices) == len(self.detector) and log.open.keys() <= self.indices.keys()):
            raise ValueError("its machines do not match their states")

    def _index(self, key: str | None, room: int) -> int:
        if key not in self.indices and len(self.indices) < room:
            self.indices[key] = self.detector.add()
        return self.indices.get(key, UNWATCHED)

    def _close(
        self, key: str | None, resolution: Resolution, ts: int | None, output: Output, closing: Incident | None = None
    ) -> None:
        self.incidents.close(
            key, resolution, ts, self.describe(key).novelty, closing.findings if closing else [], output
        )
