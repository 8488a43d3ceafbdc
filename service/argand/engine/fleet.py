"""A fleet is the machines that share a map. It passes their readings through the parts that keep state for each."""

import math
from collections.abc import Container
from operator import itemgetter

import numpy as np
from msgspec import to_builtins
from numpy.typing import NDArray

from argand.engine.layout import sensor_names
from argand.engine.output import Output
from argand.machines.frame import NO_ROW, Frame, Sensors
from argand.machines.incidents import Evidence, Incidents, Moment, Signal
from argand.machines.modes import ModeFilter
from argand.machines.monitors.missing import MissingSensors
from argand.machines.monitors.monitor import Monitor, Reports
from argand.machines.monitors.novelty import NoveltyMonitor
from argand.machines.mutes import Mutes
from argand.machines.scans import Scans
from argand.machines.table import Key, MachineTable, Origins
from argand.machines.transforms.columns import TOTAL, TYPE_NAMES, Columns
from argand.machines.transforms.sensor_types import NOT_GIVEN, SensorTypes
from argand.machines.transforms.windows import Windows
from argand.model.novelty.verdicts import ALARM, OK, WARMING, MachineSnapshot
from argand.model.settings import ModelSettings
from argand.readings.batch import Batch
from argand.readings.reading import Layout

# A baseline takes about 3 KB a sensor. Once the watched machines have this many sensors in all, a new key is on trial.
SENSORS_WATCHED_AT_ONCE = 16_384
PROVING_READINGS = 3  # A key on trial gets its baseline at this reading, which shows that it is more than a one-off.
TRIAL = np.zeros((), [("readings", "i1")])

RowIndices = NDArray[np.int64]


class Fleet:
    """A fleet has two machine tables. `known` has a small row, with the mode, for every key that has a place.

    `watched` has a large row, with the baseline for alarms, for each of those keys that is not on trial. A key that is
    only in `watched` is a *lender*: its machine lives on another shard, and new machines borrow its baseline.
    """

    def __init__(self, map_id: str, layout: Layout, settings: ModelSettings) -> None:
        self.sensors = Sensors(sensor_names(layout))
        self.known, self.watched = MachineTable(layout.width), MachineTable(layout.width)
        self._trials = self.known.declare("trials", TRIAL, per="machine", since_format=3)
        self.modes = ModeFilter(self.known)
        self.scans = Scans(self.watched)
        self.types = SensorTypes(self.watched)
        self.windows = Windows(self.watched, settings.window) if settings.window else None
        self.novelty = NoveltyMonitor(self.watched, self.sensors, self.types, settings)
        self.missing = MissingSensors(self.watched)
        self.monitors: list[Monitor] = [self.novelty, self.missing]
        self.incidents, self.mutes = Incidents(map_id, self.sensors), Mutes(self.sensors)
        self.reconfigure(settings)

    def reconfigure(self, settings: ModelSettings) -> None:
        self._settings = settings
        self.novelty.reconfigure(settings)
        given = {name: number for number, option in enumerate(TYPE_NAMES) for name in getattr(settings, option)}
        self.types.set_given_types([given.get(name, NOT_GIVEN) for name in self.sensors.names])

    def rows_of(self, batch: Batch, admitted_keys: Container[Key], output: Output) -> tuple[RowIndices, RowIndices]:
        """Return each reading's row among the known machines and among the watched. Only `admitted_keys` get rows."""
        keys = batch.keys.tolist()
        try:
            watched = list(map(self.watched.rows.__getitem__, keys))
            known = list(map(self.known.rows.__getitem__, keys))
        except KeyError:
            self.known.add(key for key in keys if key in admitted_keys)
            known = [self.known.rows.get(key, NO_ROW) for key in keys]
            watched = self._watch_proven(keys, known)
            output.unwatched_readings += known.count(NO_ROW)
        self.watched.note_changes(watched)
        return np.array(known, np.int64), np.array(watched, np.int64)

    def observe(self, frame: Frame, output: Output) -> NDArray[np.bool_]:
        """Run the monitors, and apply their evidence. Return which of the readings are in alarm."""
        batch, current = frame.batch, self.incidents.current
        reports = self._first_reports(frame) if current else []
        for monitor in self.monitors:
            reports += monitor.observe(frame)
        is_in_alarm = np.zeros(len(frame.machines), np.bool_)
        if current:
            faulty = {key for key, kind in current if kind != "silent"}
            is_in_alarm[:] = [key in faulty for key in batch.keys.tolist()]
        for row, evidence in sorted(reports, key=itemgetter(0)):
            key, novelty = batch.keys[row], round(float(frame.novelty[row]), 3)
            moment = Moment(batch.timestamp(row), to_builtins(batch.sources[row]), novelty)
            for alert in self.incidents.apply(key, evidence, moment):
                output.add_alert(alert, evidence.sample)
            is_same_machine = frame.watched_rows[row:] == frame.watched_rows[row]
            is_in_alarm[row:][is_same_machine] = self.incidents.has_faulty_readings(key)
        return is_in_alarm

    def report(self, key: Key, evidence: Evidence, moment: Moment, output: Output) -> bool:
        """Apply evidence that no reading of the machine gave. Say whether it made an alert."""
        alerts = self.incidents.apply(key, evidence, moment)
        for alert in alerts:
            output.add_alert(alert, evidence.sample)
        return bool(alerts)

    def row_to_change(self, key: Key) -> int:
        """Return a known machine's row among the watched. One that an operator acts on is no longer on trial."""
        if key not in self.watched.rows:
            self.watched.add([key])
        return self.watched.change(key)

    def follow_columns(self, old: Columns, sensor_origins: Origins) -> Origins | None:
        """Rearrange every part from the `old` columns to the present ones. Return their origins, or None if equal."""
        columns = self.types.columns
        origins = columns.origins_in(old, sensor_origins)
        if np.array_equal(origins, np.arange(len(old))):
            return None
        names = self.sensors.names
        self.sensors.totals = {name for name, each in zip(names, columns.types, strict=True) if each == TOTAL}
        for table in (self.known, self.watched):
            table.rearrange("column", origins)
        self.novelty.reconfigure(self._settings)
        return origins

    def follow_sensors(self, names: list[str], origins: Origins) -> Origins | None:
        """Rearrange every part for other sensors. Return the origins of the columns, or None if those are the same."""
        old, self.sensors.names = self.types.columns, names
        for table in (self.known, self.watched):
            table.rearrange("sensor", origins)
        self.mutes.drop_unknown_sensors()
        self.types.rearrange(origins)
        column_origins = self.follow_columns(old, origins)
        self.reconfigure(self._settings)
        return column_origins

    def describe(self, key: Key) -> MachineSnapshot:
        if (machine := self.watched.rows.get(key)) is None:
            unknown = np.full(len(self.sensors.names), math.nan)
            return MachineSnapshot(0.0, WARMING, self.sightings(key), unknown, unknown, unknown, [])
        snapshot = self.novelty.describe(machine)
        return snapshot._replace(status=ALARM if self.incidents.is_in_alarm(key) else min(snapshot.status, OK))

    def conditions(self) -> tuple[NDArray[np.float64], NDArray[np.int8]]:
        """Return the novelty and the status of each known machine."""
        rows, detector = [self.watched.rows.get(key, NO_ROW) for key in self.known.rows], self.novelty.detector
        novelties = np.append(detector.novelties(), 0.0)[rows]  # NO_ROW picks the last.
        statuses = np.append(np.minimum(detector.statuses(), OK), np.int8(WARMING))[rows]
        statuses[[self.known.rows[key] for key, _ in self.incidents.current]] = ALARM
        return novelties, statuses

    def score(self, rows: NDArray[np.float64], key: Key) -> NDArray[np.float64]:
        machine = self.watched.rows.get(key, NO_ROW)
        return self.novelty.detector.score(self.types.preview(rows, machine), machine)

    def sightings(self, key: Key) -> int:
        """Return about how many readings a machine has had. A mute or a reset holds back the detector's own count."""
        readings = self.modes.sightings(self.known.rows[key]) if key in self.known.rows else 0
        if key not in self.watched.rows:
            return readings
        return max(self.novelty.detector.sightings(self.watched.rows[key]), readings)

    def _watch_proven(self, keys: list[Key], known: list[int]) -> list[int]:
        """Count the readings of keys that are on trial, and watch each from the reading that proves it."""
        rows, trials = self.watched.rows, self._trials.array["readings"]
        proven: dict[Key, int] = {}
        watched = []
        for key, row in zip(keys, known, strict=True):
            if row != NO_ROW and key not in rows and key not in proven:
                trials[row] += 1
                count = len(rows) + len(proven)
                if trials[row] >= PROVING_READINGS or count * len(self.sensors.names) < SENSORS_WATCHED_AT_ONCE:
                    proven[key] = count
            watched.append(rows.get(key, proven.get(key, NO_ROW)))
        self.watched.add(proven)
        return watched

    def _first_reports(self, frame: Frame) -> Reports:
        """Return the evidence that machines with pending incidents have reported."""
        if not (pending := sorted(self.incidents.pending(), key=lambda subject: subject.kind != "unusual")):
            return []
        rows = np.flatnonzero(frame.machines != NO_ROW)[::-1]
        first_rows = dict(zip(frame.batch.keys[rows].tolist(), rows.tolist(), strict=True))
        return [(first_rows[key], Evidence(Signal.REPORTED, kind)) for key, kind in pending if key in first_rows]
