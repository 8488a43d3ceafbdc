"""This monitor reports unusual and stuck values. It wraps the detector, which sees columns where users see sensors."""

import numpy as np
from numpy.typing import NDArray

from argand.machines.frame import Frame, Sensors
from argand.machines.incidents import Evidence, Signal
from argand.machines.monitors.monitor import Reports
from argand.machines.table import MachineTable, Origins
from argand.machines.transforms.sensor_types import SensorTypes
from argand.model.jit.records import Arrays
from argand.model.novelty.detector import NoveltyDetector
from argand.model.novelty.protocol import ALARM, WARMING, Detector, Finding, Incident, MachineSnapshot
from argand.model.settings import ModelSettings

SIGNALS = {"opened": Signal.FOUND, "updated": Signal.WORSENED, "closed": Signal.ENDED}


class NoveltyMonitor:
    def __init__(self, table: MachineTable, sensors: Sensors, types: SensorTypes, settings: ModelSettings) -> None:
        self._sensors, self._types = sensors, types
        self.detector: Detector = NoveltyDetector(table.sensor_count, settings)
        table.attach("novelty", _DetectorStore(self.detector, types), per="column", since_format=2)

    def observe(self, frame: Frame) -> Reports:
        columns = frame.columns
        if frame.muted is not None:
            columns = np.where(frame.muted[:, self._types.columns.sensor_of], np.nan, columns)
        verdicts = self.detector.step(columns, frame.senders, frame.ticks, self._held(frame))
        frame.novelty, frame.is_warming, frame.usual = verdicts.novelty, verdicts.status == WARMING, verdicts.usual
        return [
            (row, Evidence(SIGNALS[turn.event], turn.kind, self._by_sensor(turn), turn.ending))
            for row, turn in verdicts.events
        ]

    def describe(self, machine: int) -> MachineSnapshot:
        return self._types.columns.snapshot(self.detector.describe(machine))

    def blamed(self) -> dict[int, list[int]]:
        """Return the sensors that are to blame, for each machine whose values are unusual."""
        machines = np.flatnonzero(self.detector.statuses() == ALARM).tolist()
        return {machine: self.describe(machine).blamed for machine in machines}

    def accept(self, machine: int) -> list[Finding]:
        """Take what the machine is doing as normal, and return what was unusual about it."""
        return self._by_sensor(self.detector.accept(machine))

    def dismiss(self, machine: int) -> list[Finding]:
        """Drop the evidence against the machine and learn nothing from it. Return what was unusual."""
        return self._by_sensor(self.detector.dismiss(machine))

    def _by_sensor(self, turn: Incident | None) -> list[Finding]:
        return self._types.columns.findings(turn.findings) if turn else []

    def _held(self, frame: Frame) -> NDArray[np.bool_] | None:
        """Say which columns of each reading only repeat an earlier message."""
        if not any(names := frame.batch.held.tolist()):
            return None
        held = np.array([[name in own for name in self._sensors.names] for own in names])
        return np.ascontiguousarray(held[:, self._types.columns.sensor_of])


class _DetectorStore:
    """This lets the machine table manage the detector's arrays."""

    def __init__(self, detector: Detector, types: SensorTypes) -> None:
        self._detector, self._types = detector, types

    def resize(self, count: int) -> None:
        if count > len(self._detector):
            self._detector.add(count - len(self._detector))

    def reset(self, row: int) -> None:
        self._detector.reset(row)

    def remove(self, row: int) -> None:
        self._detector.remove(row)

    def rearrange(self, origins: Origins) -> None:
        self._detector.rearrange(origins, self._types.columns.partners)

    def state(self, rows: range) -> dict[str, np.ndarray]:
        return self._detector.state(None if len(rows) == len(self._detector) else rows)

    def restore(self, state: Arrays, rows: range) -> None:
        if len(rows) < len(self._detector):
            self._detector.restore_part(rows, state)
            return
        self._detector.restore(state)
        if len(self._detector) != len(rows):
            raise ValueError("its machines do not match their states")
