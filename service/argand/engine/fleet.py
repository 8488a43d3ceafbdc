"""The machines that share a map, by key: their detector, incidents, mutes, modes and windows."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from argand.engine.alerts import Alert, Resolution, Subject, subjects_of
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
from argand.model.novelty.protocol import ALARM, Detector, Incident, MachineSnapshot, Verdicts
from argand.model.presence import Presence
from argand.model.settings import ModelSettings
from argand.readings.reading import Layout, Reading

UNWATCHED = -1


class Fleet:
    def __init__(self, map_id: str, layout: Layout, settings: ModelSettings) -> None:
        self.sensors = sensor_names(layout)
        self.detector: Detector = NoveltyDetector(len(self.sensors), settings)
        self.presence = Presence(len(self.sensors))
        self.indices: dict[str | None, int] = {}  # each key's machine in the detector
        self.incidents, self.mutes = IncidentLog(map_id, self.sensors), Mutes(self.sensors)
        self.modes, self.windows = (
            ModeFilter(),
            Windows(len(self.sensors), settings.window) if settings.window else None,
        )

    def machines_of(self, readings: Sequence[Reading], room: int, output: Output) -> NDArray[np.int64]:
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
        muted = self.mutes.mask(readings) if self.mutes else None
        verdicts = self.detector.step(rows if muted is None else np.where(muted, np.nan, rows), machines, times_ms)
        verdicts.events.extend(self.presence.step(rows, machines, times_ms, muted, verdicts.status))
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
            self.modes.end(self.indices[key])

    def describe(self, key: str | None) -> MachineSnapshot:
        snapshot = self.detector.describe(self.indices[key])
        is_lacking = self.presence.machines.array["is_missing"][self.indices[key]].any()
        return snapshot._replace(status=ALARM) if is_lacking else snapshot

    def statuses(self) -> NDArray[np.int8]:
        return np.where(self.presence.are_in_alarm(), np.int8(ALARM), self.detector.statuses())

    def score(self, rows: NDArray[np.float64], key: str | None) -> NDArray[np.float64]:
        return self.detector.score(rows, self.indices.get(key, UNWATCHED))

    def accept(self, key: str | None, ts: int | None, output: Output) -> None:
        values, absence = subjects_of(key)
        self._close(values, "accepted", ts, output, self.detector.accept(self.indices[key]))
        self.presence.retire(self.indices[key])
        self._close(absence, "accepted", ts, output)

    def mute(self, mute: Mute, ts: int | None, output: Output) -> None:
        """An incident that names what is muted closes. If other sensors were at fault too, they open another."""
        self.mutes.add(mute)
        machine, (values, absence) = self.indices[mute.key], subjects_of(mute.key)
        sensor = None if mute.sensor is None else self.sensors.index(mute.sensor)
        if sensor is None or sensor in self.detector.describe(machine).blamed:
            self._close(values, "muted", ts, output, self.detector.dismiss(machine))
        if self.presence.dismiss(machine, sensor):
            self._close(absence, "muted", ts, output)

    def reset(self, key: str | None, ts: int | None, output: Output) -> None:
        for subject in subjects_of(key):
            self._close(subject, "reset", ts, output)
        self.detector.reset(self.indices[key])
        self.presence.machines.reset(self.indices[key])
        if self.windows:
            self.windows.machines.reset(self.indices[key])

    def remove(self, key: str | None) -> None:
        """Give the row of a machine that has been reset to the last one."""
        keys, machine = list(self.indices), self.indices[key]
        keys[machine] = keys[-1]
        self.indices = {each: index for index, each in enumerate(keys[:-1])}
        self.mutes.lift(key, None)
        self.detector.remove(machine)
        for part in self._parts():
            if part:
                part.machines.remove(machine)

    def sightings(self, key: str | None) -> tuple[int, float]:
        """How many readings a machine has had, and the time of its last, or NaN."""
        if key not in self.indices:
            return 0, math.nan
        judged, last_ms = self.detector.sightings(self.indices[key])  # a mute or a reset holds this count back
        return max(judged, self.modes.recent_readings(self.indices[key])), last_ms

    def retire(self, ts: int | None, output: Output) -> None:
        for subject in list(self.incidents.open):
            self._close(subject, "reset", ts, output)

    def reconcile(self, published: Sequence[Alert]) -> None:
        self.incidents.reconcile(alert for alert in published if alert.key in self.indices)
        for key, is_absence in self.incidents.open:
            if not is_absence:
                self.detector.suspect(self.indices[key])

    def save(self) -> StoredFleet:
        log, arrays = self.incidents, pack_arrays(self.detector.state())
        alerts = list(log.open.values()), list(log.inherited.values()), list(log.recent)
        parts = (pack_arrays(part.machines.state()) if part else {} for part in self._parts())
        return StoredFleet(list(self.indices), arrays, log.count, *alerts, self.mutes.all(), *parts)

    def restore(self, stored: StoredFleet) -> None:
        self.detector.restore(unpack_arrays(stored.arrays))
        self.indices, log = {key: index for index, key in enumerate(stored.keys)}, self.incidents
        log.count = stored.incidents
        log.open, log.inherited = (
            {alert.subject: alert for alert in alerts} for alerts in (stored.open, stored.inherited)
        )
        log.recent.extend(stored.recent)
        for mute in stored.mutes:
            self.mutes.add(mute)
        if not (
            len(stored.keys) == len(self.indices) == len(self.detector)
            and {key for key, _ in log.open} <= self.indices.keys()
        ):
            raise ValueError("its machines do not match their states")
        self._resize()
        for part, arrays in zip(self._parts(), (stored.modes, stored.windows, stored.presence), strict=True):
            if part and arrays:
                part.machines.restore(unpack_arrays(arrays))

    def _parts(self) -> tuple[ModeFilter | Windows | Presence | None, ...]:
        """What has a row for each machine, in the order in which it is stored."""
        return self.modes, self.windows, self.presence

    def _resize(self) -> None:
        for part in self._parts():
            if part:
                part.machines.resize(len(self.indices))

    def _index(self, key: str | None, room: int) -> int:
        if key not in self.indices and len(self.indices) < room:
            self.indices[key] = self.detector.add()
        return self.indices.get(key, UNWATCHED)

    def _close(
        self, subject: Subject, resolution: Resolution, ts: int | None, output: Output, closing: Incident | None = None
    ) -> None:
        novelty = float(self.detector.novelties()[self.indices[subject.key]])
        self.incidents.close(subject, resolution, ts, novelty, closing.findings if closing else [], output)
