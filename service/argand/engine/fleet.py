"""The machines that share a map, by key: their detector, incidents, mutes, modes and windows."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from argand.engine.alerts import Alert, Resolution
from argand.engine.incidents import IncidentLog
from argand.engine.layout import sensor_names
from argand.engine.modes import ModeChange, ModeReporter
from argand.engine.mutes import Mute, Mutes
from argand.engine.output import Output
from argand.engine.state.snapshot import StoredFleet, pack_arrays, unpack_arrays
from argand.model.clusters.modes import ModeFilter
from argand.model.map.state import NO_CLUSTER
from argand.model.map.windows import Windows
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
        self.modes, self.windows = (
            ModeFilter(),
            Windows(len(self.sensors), settings.window) if settings.window else None,
        )

    def admit(self, readings: Sequence[Reading], room: int, output: Output) -> NDArray[np.int64]:
        """Return each reading's machine. There is `room` for so many."""
        try:
            indices = [self.indices[reading.key] for reading in readings]
        except KeyError:
            indices = [self._index(reading.key, room) for reading in readings]
            output.unwatched_readings += indices.count(UNWATCHED)
            self._resize()
        return np.array(indices, np.int64)

    def observe(
        self,
        readings: Sequence[Reading],
        rows: NDArray[np.float64],
        machines: NDArray[np.int64],
        times_ms: NDArray[np.float64],
        output: Output,
    ) -> Verdicts:
        """Judge the readings, whose values, machines and times are given too."""
        if self.mutes:
            rows = self.mutes.hide(readings, rows)
        verdicts = self.detector.step(rows, machines, times_ms)
        if verdicts.events or self.incidents.inherited:
            self.incidents.report(readings, verdicts, output)
        return verdicts

    def stay(self, key: str | None, reporter: ModeReporter, ts: int | None) -> ModeChange:
        """The change that would end a machine's mode, as of its last reading."""
        return reporter.change(key, self.modes.stay(self.indices[key]), NO_CLUSTER, ts, None)

    def end_modes(self, keys: Iterable[str | None], reporter: ModeReporter, ts: int | None, output: Output) -> None:
        for key in keys:
            if (change := self.stay(key, reporter, ts)).left is not None:
                output.mode_changes.append(change)
            self.modes.machines.reset(self.indices[key])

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
        if self.windows:
            self.windows.machines.reset(self.indices[key])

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
        modes, windows = (pack_arrays(part.machines.state()) if part else {} for part in (self.modes, self.windows))
        return StoredFleet(list(self.indices), arrays, log.count, *alerts, self.mutes.all(), modes, windows)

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
        self._resize()
        for part, arrays in ((self.modes, stored.modes), (self.windows, stored.windows)):
            if part and arrays:
                part.machines.restore(unpack_arrays(arrays))

    def _resize(self) -> None:
        for part in (self.modes, self.windows):
            if part:
                part.machines.resize(len(self.indices))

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
