"""This monitor reports sensors that are absent from a machine's readings for longer than their usual pauses.

An absence is measured in the machine's own time, in which a step counts as an hour at most. In warm-up every absence is
learned as a usual one. `machines/gaps.py` has the rule for what is overdue.
"""

import math
from typing import Any, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from argand.machines.frame import Frame
from argand.machines.gaps import ALLOWED_GAPS, FEWEST_SIGHTINGS, GAP_FIELDS, allowed_pause_ms, learn_gap, learn_pause
from argand.machines.incidents import Evidence, Signal
from argand.machines.monitors.monitor import Reports
from argand.machines.table import MachineTable
from argand.model.jit.kernels import batch_loop, kernel
from argand.model.jit.records import Floats
from argand.model.novelty.evidence import SHORTEST_PERSISTENCE
from argand.model.novelty.verdicts import Finding
from argand.model.settings import WARM_UP_READINGS
from argand.model.ticks import DAY_MS, HOUR_MS, TICK, Tick

Sighting: TypeAlias = Any
SIGHTING = np.dtype(
    [
        *GAP_FIELDS,  # A sensor has no sightings if it is unknown, or has been retired.
        ("last_value", "f8"),
        ("seen_ms", "f8"),
        ("absent_readings", "f8"),
        ("absent_ms", "f8"),
        ("missing_ms", "f8"),  # This part of the absence has passed since it was announced.
        ("is_missing", "?"),
    ],
    align=True,
)


@kernel
def note_presence(sensor: Sighting, value: float, time_ms: float, step_ms: float, is_warming: bool) -> None:
    if sensor.absent_readings > 0.0 and sensor.sightings > 0.0:
        learn_pause(sensor, sensor.absent_ms, sensor.seen_ms)
        if is_warming:
            sensor.habit_ms = sensor.longest_ms
    if step_ms > 0.0:
        learn_gap(sensor, step_ms)
    elif sensor.absent_readings > 0.0:  # The step went to an earlier message of this scan.
        learn_gap(sensor, sensor.absent_ms / sensor.absent_readings)
    sensor.last_value, sensor.seen_ms, sensor.absent_readings, sensor.absent_ms = value, time_ms, 0.0, 0.0


@kernel
def is_overdue(sensor: Sighting) -> bool:
    """Say whether a sensor has been absent for too long, and from so many readings that one long step cannot do it."""
    if sensor.absent_readings < ALLOWED_GAPS or sensor.sightings < FEWEST_SIGHTINGS:
        return False
    return bool(sensor.absent_ms >= allowed_pause_ms(sensor, sensor.seen_ms))


@kernel
def has_persisted(sensor: Sighting) -> bool:
    """Say whether a sensor has been missing for so long that it should be retired."""
    return bool(sensor.missing_ms >= DAY_MS and sensor.absent_readings >= SHORTEST_PERSISTENCE)


_TABLE = numba.float64[:, ::1]


@batch_loop(
    *(numba.from_dtype(SIGHTING)[:, ::1], numba.int64[::1], _TABLE, numba.boolean[:, ::1], numba.from_dtype(TICK)[::1]),
    *(numba.boolean[::1], numba.int64),
    allocates=False,
)
def presence_loop(
    machines: Sighting,
    indices: NDArray[np.int64],
    rows: Floats,
    muted: NDArray[np.bool_],
    ticks: Tick,
    are_warming: NDArray[np.bool_],
    start: int,
) -> int:
    """Go from row `start` until a sensor goes missing, returns or persists. Return that row, or the number of rows."""
    for i in range(start, len(rows)):
        is_warming, has_changed, missing, lost = are_warming[i], False, 0, 0
        step_ms = min(ticks[i].step_ms, HOUR_MS)
        if not 0 <= indices[i] < len(machines):
            continue
        for j in range(rows.shape[1]):
            sensor = machines[indices[i], j]
            if not math.isnan(rows[i, j]):
                note_presence(sensor, rows[i, j], ticks[i].time_ms, step_ms, is_warming)
                has_changed |= sensor.is_missing
            elif step_ms != 0.0 and not (len(muted) and muted[i, j]):  # A repeat shows nothing new.
                sensor.absent_readings += 1.0
                sensor.absent_ms += step_ms
                sensor.missing_ms += step_ms * sensor.is_missing
                if is_warming and sensor.sightings < WARM_UP_READINGS and is_overdue(sensor):
                    # Perhaps only a boot message had it, so do not expect it.
                    sensor.sightings = FEWEST_SIGHTINGS - 1.0
                has_changed |= not (sensor.is_missing or is_warming) and is_overdue(sensor)
            missing, lost = missing + sensor.is_missing, lost + has_persisted(sensor)
        if has_changed or 0 < missing == lost:
            return i
    return len(rows)


class MissingSensors:
    """This monitor reports on all of a machine's missing sensors together."""

    def __init__(self, table: MachineTable) -> None:
        self.machines = table.declare("presence", np.zeros((), SIGHTING), per="sensor", since_format=2)

    def observe(self, frame: Frame) -> Reports:
        muted, reports, start = _NONE_MUTED if frame.muted is None else frame.muted, [], 0
        given = frame.machines, frame.values, muted, frame.ticks, frame.is_warming
        while (row := presence_loop()(self.machines.array, *given, start)) < len(frame.machines):
            if evidence := self._decide(int(frame.machines[row]), may_report=not frame.is_warming[row]):
                reports.append((row, evidence))
            start = row + 1
        return reports

    def has_missing(self, machine: int) -> bool:
        return bool(self.machines.array["is_missing"][machine].any())

    def forget(self, sensors: list[int]) -> None:
        """Stop expecting these sensors of any machine."""
        self.machines.array[:, sensors] = self.machines.blank[0]

    def mark_all_missing(self, machine: int) -> Evidence | None:
        """Take all of a machine's sensors on this map as missing, because it sends only those of another map."""
        sensors = self.machines.array[machine]
        is_new = (sensors["sightings"] > 0) & ~sensors["is_missing"]
        signal = Signal.WORSENED if sensors["is_missing"].any() else Signal.FOUND
        sensors["is_missing"] |= is_new
        sensors["absent_readings"][is_new] += 1
        return Evidence(signal, "missing", _findings(sensors, sensors["is_missing"], is_new)) if is_new.any() else None

    def retire(self, machine: int) -> list[int]:
        """Stop expecting the machine's missing sensors. Return those of them that no other machine has."""
        sensors = self.machines.array[machine]
        are_retired = sensors["is_missing"].copy()
        sensors[are_retired] = self.machines.blank[0]
        return list(np.flatnonzero(are_retired & ~self.machines.array["sightings"].any(axis=0)).tolist())

    def dismiss(self, machine: int, sensor: int | None) -> bool:
        """Count the absence of one sensor, or with None of all, from zero again. Say whether none is missing now."""
        sensors = self.machines.array[machine]
        for field in ("absent_readings", "absent_ms", "missing_ms", "is_missing"):
            sensors[field][slice(None) if sensor is None else sensor] = 0
        return not sensors["is_missing"].any()

    def _decide(self, machine: int, may_report: bool) -> Evidence | None:
        """Update which of a machine's sensors are missing, and return the evidence if its incident should change."""
        sensors = self.machines.array[machine].view(np.recarray)
        was_missing, is_absent = sensors.is_missing.copy(), sensors.absent_readings > 0
        is_lost = was_missing & is_absent & [has_persisted(sensor) for sensor in sensors]
        is_new = ~was_missing & may_report & [is_overdue(sensor) for sensor in sensors]
        is_missing = was_missing & is_absent | is_new
        is_lost &= (is_lost == is_missing).all()  # The incident persists only once all of its sensors have.
        is_missing &= ~is_lost
        findings = _findings(sensors, next(each for each in (is_missing, is_lost, was_missing) if each.any()), is_new)
        sensors.is_missing[:], sensors.missing_ms[~is_missing] = is_missing, 0
        sensors[is_lost] = self.machines.blank[0]
        if not is_missing.any():
            return Evidence(Signal.ENDED, "missing", findings, "persisted" if is_lost.any() else "recovered")
        if is_new.any():
            return Evidence(Signal.WORSENED if was_missing.any() else Signal.FOUND, "missing", findings)
        return None


def _findings(sensors: Sighting, is_named: NDArray[np.bool_], is_new: NDArray[np.bool_]) -> list[Finding]:
    last = sensors["last_value"].tolist()
    named = np.flatnonzero(is_named).tolist()
    return [Finding(j, last[j], last[j], last[j], last[j], "missing", bool(is_new[j])) for j in named]


_NONE_MUTED = np.zeros((0, 0), np.bool_)
