"""This monitor reports unusual and stuck values. It wraps the detector, which sees columns where users see sensors."""

from collections import defaultdict
from itertools import pairwise, starmap

import numpy as np
from numpy.typing import NDArray

from argand.machines.alerts import Kind
from argand.machines.frame import NO_ROW, Frame, Sensors
from argand.machines.incidents import Evidence, Signal
from argand.machines.labels import Labels, Sample
from argand.machines.monitors.monitor import Reports
from argand.machines.table import Key, MachineTable, Origins
from argand.machines.transforms.sensor_types import SensorTypes
from argand.model.jit.records import Arrays
from argand.model.novelty.detector import NoveltyDetector
from argand.model.novelty.signatures import Example
from argand.model.novelty.verdicts import ALARM, WARMING, IncidentEvent, MachineSnapshot
from argand.model.settings import ModelSettings
from argand.readings.batch import Objects
from argand.readings.reading import Marked

SIGNALS = {"opened": Signal.FOUND, "updated": Signal.WORSENED, "closed": Signal.ENDED}


class NoveltyMonitor:
    def __init__(self, table: MachineTable, sensors: Sensors, types: SensorTypes, settings: ModelSettings) -> None:
        self._table, self._sensors, self._types = table, sensors, types
        self.detector = NoveltyDetector(table.sensor_count, settings)
        table.attach("novelty", _DetectorStore(self.detector), per="column", since_format=3)
        self.unlearned = 0  # The labels up to this number have been taken out of what is normal.
        self._labels, self._labels_at = Labels(), -1
        self._fault_names: list[str] = []
        self._columns: list[str] = []

    def reconfigure(self, settings: ModelSettings) -> None:
        """Give the detector these settings and the present columns."""
        columns, names = self._types.columns, self._sensors.names
        self._columns, self._labels_at = columns.names(names), -1
        is_context = np.array([name in settings.context for name in names])
        self.detector.reconfigure(settings)
        self.detector.set_columns(columns.partners, is_context[columns.sensor_of])

    def follow(self, labels: Labels) -> None:
        """Give the detector the labels that are for machines of this kind, and unlearn the faults that are new."""
        if labels is self._labels and labels.changes == self._labels_at:
            return
        self._labels, self._labels_at, self._fault_names = labels, labels.changes, []
        faults, normal = [], defaultdict[Key, list[Example]](list)
        for number, label in labels.numbered.items():
            if (example := label.sample.example_for(self._columns)) and label.name is None:
                normal[label.key].append(example)
            elif example and label.name:
                faults.append(example)
                self._fault_names.append(label.name)
                if number > self.unlearned:
                    self.detector.unlearn(example, self._table.rows.get(label.key, NO_ROW))
                    self._table.note_changes()
        self.unlearned, table = labels.changes, self._table
        self.detector.set_labels(
            faults, lambda machine: [each for key in normal if table.rows.get(key) == machine for each in normal[key]]
        )

    def observe(self, frame: Frame) -> Reports:
        self.follow(self._labels)  # The columns may have changed.
        columns, held = frame.columns, self._held(frame)
        if frame.muted is not None:
            columns = np.where(frame.muted[:, self._types.columns.sensor_of], np.nan, columns)
        parts, reports = [], Reports()
        for rows in _runs(frame.batch.faults):
            if fault := frame.batch.faults[rows.start]:
                self._take_example(frame, rows.start, columns[rows.start], fault)
            own_held = None if held is None else held[rows]
            machines, ticks = frame.watched_rows[rows], frame.ticks[rows]
            parts.append(self.detector.step(columns[rows], machines, ticks, own_held, bool(fault)))
            reports += [(rows.start + row, self._evidence(change)) for row, change in parts[-1].events]
        if len(parts) == 1:
            novelty, status, usual = parts[0][:3]
        else:
            novelty, status, usual = (np.concatenate([each[n] for each in parts]) for n in range(3))
        frame.novelty, frame.is_warming, frame.usual = novelty, status == WARMING, usual
        return reports

    def describe(self, machine: int) -> MachineSnapshot:
        return self._types.columns.snapshot(self.detector.describe(machine))

    def blamed(self) -> dict[int, list[int]]:
        """Return the sensors that are to blame, for each machine whose values are unusual."""
        machines = np.flatnonzero(self.detector.statuses() == ALARM).tolist()
        return {machine: self.describe(machine).blamed for machine in machines}

    def accept(self, machine: int) -> Evidence | None:
        """Take what the machine is doing as normal, and return what was unusual about it."""
        return self._evidence(change) if (change := self.detector.accept(machine)) else None

    def dismiss(self, machine: int) -> Evidence | None:
        """Drop the evidence against the machine and learn nothing from it. Return what was unusual."""
        return self._evidence(change) if (change := self.detector.dismiss(machine)) else None

    def sample(self, machine: int) -> Sample:
        """Describe the machine's open incident as it now stands."""
        return Sample.of(self.detector.open_example(machine), self._columns)

    def _evidence(self, change: IncidentEvent) -> Evidence:
        findings = self._types.columns.findings(change.findings)
        kind: Kind = "stuck" if findings[0].symptom == "stuck" else "unusual"
        label = None if change.fault is None else self._fault_names[change.fault]
        sample = Sample.of(change.example, self._columns) if change.ending else None
        return Evidence(SIGNALS[change.event], kind, findings, change.ending, label=label, sample=sample)

    def _take_example(self, frame: Frame, row: int, values: NDArray[np.float64], fault: Marked) -> None:
        """Keep a reading that `--teach` marks as a labelled example of its fault."""
        machine = int(frame.watched_rows[row])
        if machine != NO_ROW and (example := self.detector.example_from(machine, values)):
            sample = Sample.of(example, self._columns)
            self._labels.add_taught(fault.name, frame.batch.keys[row], fault.by, frame.batch.timestamp(row), sample)
            self.follow(self._labels)

    def _held(self, frame: Frame) -> NDArray[np.bool_] | None:
        """Say which columns of each reading only repeat an earlier message."""
        if not any(names := frame.batch.held.tolist()):
            return None
        held = np.array([[name in own for name in self._sensors.names] for own in names])
        return np.ascontiguousarray(held[:, self._types.columns.sensor_of])


def _runs(faults: Objects) -> list[slice]:
    """Return slices of a batch, in which each reading that `--teach` marks as a fault stands alone."""
    if not any(marks := faults.tolist()):
        return [slice(0, len(marks))]
    cuts = {0, len(marks), *(cut for row, mark in enumerate(marks) if mark for cut in (row, row + 1))}
    return list(starmap(slice, pairwise(sorted(cuts))))


class _DetectorStore:
    """This lets the machine table manage the detector's arrays."""

    def __init__(self, detector: NoveltyDetector) -> None:
        self._detector = detector

    def reset(self, row: int) -> None:
        self._detector.reset(row)

    def remove(self, row: int) -> None:
        self._detector.remove(row)

    def rearrange(self, origins: Origins) -> None:
        self._detector.rearrange(origins)

    def resize(self, count: int) -> None:
        if count > len(self._detector):
            self._detector.add(count - len(self._detector))

    def state(self, rows: range) -> dict[str, np.ndarray]:
        return self._detector.state(None if len(rows) == len(self._detector) else rows)

    def restore(self, state: Arrays, rows: range) -> None:
        count = len(self._detector)
        self._detector.restore(state, rows if len(rows) < count else None)
        if len(self._detector) != count:
            raise ValueError("its machines do not match their states")
