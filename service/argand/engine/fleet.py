"""The machines that share a map, by key: their detector, incidents, mutes, modes, windows and history."""

import math
from collections.abc import Container, Iterable, Sequence
from operator import attrgetter

import numpy as np
from msgspec import to_builtins
from msgspec.structs import astuple
from numpy.typing import NDArray

from argand.engine.alerts import Alert, Resolution, Subject, subjects_of
from argand.engine.incidents import IncidentLog
from argand.engine.layout import sensor_names
from argand.engine.modes import ModeChange, ModeReporter
from argand.engine.mutes import Mute, Mutes
from argand.engine.notices import Notice
from argand.engine.output import ALL_BLOCKS, Output
from argand.engine.recorder import Recorder
from argand.engine.state.snapshot import StoredBlock, StoredFleet, pack_arrays, unpack_arrays
from argand.model.clusters.modes import ModeFilter
from argand.model.columns import LEVEL, TOTAL, TYPE_NAMES, TYPE_TEXTS, Columns
from argand.model.history import Recording
from argand.model.jit.records import Rows
from argand.model.map.windows import Windows
from argand.model.novelty.detector import NoveltyDetector
from argand.model.novelty.protocol import ALARM, WARMING, Detector, Incident, MachineSnapshot, Verdicts
from argand.model.presence import Presence
from argand.model.sensor_types import UNTOLD, SensorTypes
from argand.model.settings import ModelSettings
from argand.readings.reading import Layout, Reading, Source, quoted

UNWATCHED = -1
BLOCK_COLUMNS = 64  # machines × columns in a block, which is then about 150 KB
_HELD = attrgetter("held")


Keys = Container[str | None]
Origins = NDArray[np.int64]  # for each sensor or column, the index that it had, or −1


class Fleet:
    """Presence and mutes go by the user's sensors. The detector and the windows see the columns made of those."""

    def __init__(self, map_id: str, layout: Layout, settings: ModelSettings) -> None:
        self.sensors = sensor_names(layout)
        width = len(self.sensors)
        self.detector: Detector = NoveltyDetector(width, settings)
        self.presence, self.types, self.modes = Presence(width), SensorTypes(width), ModeFilter()
        self.windows = Windows(width, settings.window) if settings.window else None
        self.indices: dict[str | None, int] = {}  # each key's machine in the detector
        self.incidents, self.mutes = IncidentLog(map_id, self.sensors), Mutes(self.sensors)
        self.recorder = Recorder(self.incidents)
        self.reconfigure(settings)

    def reconfigure(self, settings: ModelSettings) -> None:
        self._settings = settings
        self.detector.reconfigure(settings)
        told = {name: number for number, option in enumerate(TYPE_NAMES) for name in getattr(settings, option)}
        self.types.tell([told.get(name, UNTOLD) for name in self.sensors])

    def machines_of(self, readings: Sequence[Reading], watched: Keys, output: Output) -> NDArray[np.int64]:
        try:
            indices = [self.indices[reading.key] for reading in readings]
        except KeyError:
            indices = [self._index(reading.key, watched) for reading in readings]
            output.unwatched_readings += indices.count(UNWATCHED)
            self._resize()
        if len(self.indices) > 1:  # the first block also has what all new machines teach
            self.touch({0, *indices} - {UNWATCHED}, output)
        return np.array(indices, np.int64)

    def observe(
        self,
        readings: Sequence[Reading],
        rows: NDArray[np.float64],
        columns: NDArray[np.float64],
        machines: NDArray[np.int64],
        times_ms: NDArray[np.float64],
        modes: NDArray[np.int64],
        output: Output,
    ) -> Verdicts:
        """Judge the readings, whose values, columns, machines, times and modes are given too."""
        judged = columns
        if (muted := self.mutes.mask(readings) if self.mutes else None) is not None:
            judged = np.where(muted[:, self.types.columns.sensor_of], np.nan, columns)
        verdicts = self.detector.step(judged, machines, times_ms, self._held(readings))
        verdicts.events[:] = [(row, self._by_sensor(incident)) for row, incident in verdicts.events]
        verdicts.events.extend(self.presence.step(rows, machines, times_ms, muted, verdicts.status))
        events = (
            self.incidents.report(readings, verdicts, output) if verdicts.events or self.incidents.inherited else []
        )
        recording = Recording(times_ms.copy(), *self.types.columns.tables(rows, columns, verdicts.usual))
        self.recorder.follow(recording, machines, modes, events, self.indices, output)
        return verdicts

    def retype(self, ts: int | None, output: Output) -> Origins | None:
        """Take up the proposed types. What looks like a total in an alarm may be a leak, so that one waits."""
        old, proposed = self.types.columns, self.types.proposals()
        blamed = {j for key in self._in_alarm() for j in self.describe(key).blamed if old.types[j] == LEVEL}
        put_off = [j for j in proposed if j in blamed and not self.types.is_certain(j)]
        self._dismiss_blamed(set(proposed).difference(put_off), ts, output)
        self.types.decide(put_off)
        if self.types.columns.types != old.types:
            self.touch(None, output)
        for j in proposed:
            if (new := self.types.columns.types[j]) != old.types[j]:
                self.recorder.history.forget(j)
                output.notices.append(Notice("sensor_type", f"{quoted(self.sensors[j])} {TYPE_TEXTS[new]}"))
        return self._follow_columns(old, np.arange(len(self.sensors)))

    def rearrange(self, sensors: list[str], origins: Origins, ts: int | None, output: Output) -> Origins | None:
        """Go on with other sensors, and end what was wrong with those that go. Return the origins of the columns."""
        old, gone = self.types.columns, set(range(len(self.sensors))).difference(origins.tolist())
        self.stop_expecting(gone, ts, output)
        self.presence.machines.rearrange(origins)
        self.recorder.history.sensors.rearrange(origins)
        self.sensors = self.incidents.sensors = sensors
        self.mutes.rearrange(sensors)
        self.types.rearrange(origins)
        self.reconfigure(self._settings)
        return self._follow_columns(old, origins)

    def stop_expecting(self, sensors: set[int], ts: int | None, output: Output) -> None:
        self.touch(None, output)
        self._dismiss_blamed(sensors, ts, output)
        self.presence.machines.array[:, sorted(sensors)] = self.presence.machines.blank[0]
        for subject in [*self.incidents.open, *self.incidents.inherited]:
            if subject.kind == "missing" and not self.presence.is_lacking(self.indices[subject.key]):
                self._close(subject, "reset", ts, output)

    def stay(self, key: str | None, reporter: ModeReporter, ts: int | None) -> ModeChange:
        """The change that would end a machine's mode, as of its last reading."""
        return reporter.ending(key, self.modes.stay(self.indices[key]), ts)

    def end_modes(self, keys: Iterable[str | None], reporter: ModeReporter, ts: int | None, output: Output) -> None:
        for key in keys:
            if (change := self.stay(key, reporter, ts)).left is not None:
                output.mode_changes.append(change)
            self.modes.end(self.indices[key])

    def describe(self, key: str | None) -> MachineSnapshot:
        snapshot = self.types.columns.snapshot(self.detector.describe(self.indices[key]))
        is_lost = self.presence.is_lacking(self.indices[key]) or Subject(key, "silent") in self.incidents.open
        return snapshot._replace(status=ALARM) if is_lost else snapshot

    def statuses(self) -> NDArray[np.int8]:
        statuses = np.where(self.presence.are_in_alarm(), np.int8(ALARM), self.detector.statuses())
        statuses[[self.indices[key] for key, _ in self.incidents.open]] = ALARM
        return statuses

    def score(self, rows: NDArray[np.float64], key: str | None) -> NDArray[np.float64]:
        machine = self.indices.get(key, UNWATCHED)
        return self.detector.score(self.types.foresee(rows, machine), machine)

    def accept(self, key: str | None, ts: int | None, output: Output) -> list[str]:
        """Return the missing sensors that no other machine has."""
        values, absence, silence = subjects_of(key)
        self._close(values, "accepted", ts, output, self.detector.accept(self.indices[key]))
        self._close(absence, "accepted", ts, output)
        self._close(silence, "accepted", ts, output)
        return [self.sensors[j] for j in self.presence.retire(self.indices[key])]

    def mute(self, mute: Mute, ts: int | None, output: Output) -> None:
        """An incident that names what is muted closes. If other sensors were at fault too, they open another."""
        self.mutes.add(mute)
        self.touch([self.indices[mute.key]], output)
        machine, (values, absence, silence) = self.indices[mute.key], subjects_of(mute.key)
        sensor = None if mute.sensor is None else self.sensors.index(mute.sensor)
        if sensor is None or sensor in self.describe(mute.key).blamed:
            self._close(values, "muted", ts, output, self.detector.dismiss(machine))
        if self.presence.dismiss(machine, sensor):
            self._close(absence, "muted", ts, output)
        if sensor is None:
            self._close(silence, "muted", ts, output)

    def lose_sensors(self, key: str | None, ts: int, source: Source | None, output: Output) -> None:
        """The machine goes on, but sends none of this map's sensors."""
        if self.describe(key).status != WARMING and (incident := self.presence.lose(self.indices[key])):
            self.touch([self.indices[key]], output)
            self.incidents.announce(key, incident, ts, 0.0, to_builtins(source), output)
            self._lead_up(Subject(key, "missing"), output)

    def begin_silence(self, key: str | None, since: int, ts: int, source: Source | None, output: Output) -> None:
        self.incidents.begin_silence(key, since, ts, to_builtins(source), output)
        self._lead_up(Subject(key, "silent"), output)

    def give_up(self, key: str | None, resolution: Resolution, ts: int | None, output: Output) -> None:
        """End the incidents of a machine whose readings may never come here again, and learn nothing from them."""
        self.detector.dismiss(self.indices[key])
        self.presence.retire(self.indices[key])
        for subject in subjects_of(key):
            self._close(subject, resolution, ts, output)

    def reset(self, key: str | None, ts: int | None, output: Output) -> None:
        for subject in subjects_of(key):
            self._close(subject, "reset", ts, output)
        self.detector.reset(self.indices[key])
        for part in self._parts():
            if part:
                part.reset(self.indices[key])

    def remove(self, key: str | None, output: Output) -> None:
        """Give the row of a machine that has been reset to the last one."""
        keys, machine = list(self.indices), self.indices[key]
        self.touch([0, machine, len(keys) - 1], output)
        keys[machine] = keys[-1]
        self.indices = {each: index for index, each in enumerate(keys[:-1])}
        self.mutes.lift(key, None)
        self.detector.remove(machine)
        for part in (self.modes.machines, *self._parts()):
            if part:
                part.remove(machine)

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
        for key, kind in self.incidents.open:
            if kind == "unusual":
                self.detector.suspect(self.indices[key])

    def save(self, with_blocks: bool = True, only: range | None = None) -> StoredFleet:
        """A small fleet has its machines even without blocks. With `only`, it is as if it had no others."""
        log, keys = self.incidents, list(self.indices)
        keys = keys if only is None else keys[only.start : only.stop]
        own = self.indices if only is None else keys
        return StoredFleet(
            keys,
            self.save_block(only) if with_blocks or len(keys) <= self._block_size() else self._block_size(),
            log.count,
            [alert for alert in log.open.values() if alert.key in own],
            [alert for alert in log.inherited.values() if alert.key in own],
            [],
            [mute for mute in self.mutes.all() if mute.key in own],
            pack_arrays(self.modes.machines.state(only)),
            pack_arrays(self.types.state()),
        )

    def save_block(self, machines: range | None) -> StoredBlock:
        parts = (pack_arrays(part.state(machines)) if part else {} for part in self._parts())
        return StoredBlock(pack_arrays(self.detector.state(machines)), *parts)

    def restore(self, stored: StoredFleet) -> Origins | None:
        """Return the origins of the columns, which began as one for each sensor."""
        old = self.types.columns
        if stored.sensor_types:
            self.types.restore(unpack_arrays(stored.sensor_types))
        self.reconfigure(self._settings)
        origins = self._follow_columns(old, np.arange(len(self.sensors)))
        self.indices, log = {key: index for index, key in enumerate(stored.keys)}, self.incidents
        log.count = stored.incidents
        log.open, log.inherited = (
            {alert.subject: alert for alert in alerts} for alerts in (stored.open, stored.inherited)
        )
        for mute in stored.mutes:
            self.mutes.add(mute)
        self._resize()
        if stored.modes:
            self.modes.machines.restore(unpack_arrays(stored.modes))
        if isinstance(stored.machines, StoredBlock):
            self.detector.restore(unpack_arrays(stored.machines.arrays))
            self._restore_parts(None, stored.machines)
        else:
            self.detector.add(len(stored.keys))
        has_all = {key for key, _ in log.open} <= self.indices.keys()
        if not (has_all and len(stored.keys) == len(self.indices) == len(self.detector)):
            raise ValueError("its machines do not match their states")
        return origins

    def restore_block(self, machines: range, stored: StoredBlock) -> None:
        self.detector.restore_part(machines, unpack_arrays(stored.arrays))
        self._restore_parts(machines, stored)

    def put_back(self, other: "Fleet", ts: int | None, output: Output) -> None:
        """Take the one machine of a fleet with the same columns in the place of ours. Its incidents open afresh."""
        (key,) = other.indices
        self.reset(key, ts, output)
        self.restore_block(range(self.indices[key], self.indices[key] + 1), other.save_block(None))
        self.incidents.inherited |= other.incidents.inherited | other.incidents.open

    def touch(self, machines: Iterable[int] | None, output: Output) -> None:
        """Note that these machines have changed, or all."""
        size = self._block_size()
        blocks = [ALL_BLOCKS] if machines is None else {machine // size for machine in machines}
        output.changed_blocks.update((self.incidents.map_id, block) for block in blocks)

    def _block_size(self) -> int:
        return max(BLOCK_COLUMNS // len(self.types.columns), 2)

    def _restore_parts(self, machines: range | None, stored: StoredBlock) -> None:
        for part, arrays in zip(self._parts(), astuple(stored)[1:], strict=True):
            if part and arrays:
                part.restore(unpack_arrays(arrays), machines)

    def _follow_columns(self, old: Columns, sensor_origins: Origins) -> Origins | None:
        columns = self.types.columns
        origins = columns.origins_in(old, sensor_origins)
        if np.array_equal(origins, np.arange(len(old))):
            return None
        self.incidents.totals = {name for name, each in zip(self.sensors, columns.types, strict=True) if each == TOTAL}
        self.detector.rearrange(origins, columns.partners)
        if self.windows:
            self.windows.machines.rearrange(origins)
        return origins

    def _held(self, readings: Sequence[Reading]) -> NDArray[np.bool_] | None:
        """Which columns of each reading only repeat an earlier message."""
        if not any(map(_HELD, readings)):
            return None
        held = np.array([[name in reading.held for name in self.sensors] for reading in readings])
        return np.ascontiguousarray(held[:, self.types.columns.sensor_of])

    def _in_alarm(self) -> list[str | None]:
        keys = list(self.indices)
        return [keys[machine] for machine in np.flatnonzero(self.detector.statuses() == ALARM).tolist()]

    def _dismiss_blamed(self, sensors: set[int], ts: int | None, output: Output) -> None:
        for key in self._in_alarm() if sensors else ():
            if sensors.intersection(self.describe(key).blamed):
                self._close(Subject(key, "unusual"), "reset", ts, output, self.detector.dismiss(self.indices[key]))

    def _by_sensor(self, incident: Incident) -> Incident:
        return incident._replace(findings=self.types.columns.findings(incident.findings))

    def _parts(self) -> tuple[Rows | None, ...]:
        """What is large of each machine beside its detector, in the order in which it is stored."""
        windows, history = self.windows.machines if self.windows else None, self.recorder.history
        return windows, self.presence.machines, self.types.machines, history.sensors, history.timelines

    def _lead_up(self, subject: Subject, output: Output) -> None:
        if alert := self.incidents.open.get(subject):
            self.recorder.lead_up(alert, self.indices[subject.key], output)

    def _resize(self) -> None:
        for part in (self.modes.machines, *self._parts()):
            if part:
                part.resize(len(self.indices))

    def _index(self, key: str | None, watched: Keys) -> int:
        if key not in self.indices and key in watched:
            self.indices[key] = self.detector.add()
        return self.indices.get(key, UNWATCHED)

    def _close(
        self, subject: Subject, resolution: Resolution, ts: int | None, output: Output, closing: Incident | None = None
    ) -> None:
        self.touch([self.indices[subject.key]], output)
        novelty = float(self.detector.novelties()[self.indices[subject.key]])
        self.incidents.close(
            subject, resolution, ts, novelty, self._by_sensor(closing).findings if closing else [], output
        )
