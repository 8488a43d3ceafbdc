"""When each of a machine's sensors was last seen, and whether it has been gone for longer than its habit.

A sensor's habit is its second-longest absence, so that one outage does not excuse the next. The longest excuses
only those that begin at the same time of day. In warm-up every absence is a habit. An absence must be unusual both
in the machine's readings and in time.
"""

import math
from typing import Any, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from argand.machines.frame import Frame
from argand.machines.incidents import Evidence, Signal
from argand.machines.monitors.monitor import Reports
from argand.machines.table import MachineTable
from argand.model.jit.kernels import batch_loop, kernel
from argand.model.jit.linalg import clamp
from argand.model.jit.records import Floats
from argand.model.novelty.clock import DAY_MS, HOUR_MS, OVERRUN, TIMELESS_DAY, is_on_schedule
from argand.model.novelty.evidence import SHORTEST_PERSISTENCE
from argand.model.novelty.protocol import Finding
from argand.model.settings import WARM_UP_READINGS

MARGIN = 3.0  # times its habit
YOUTH = 200.0  # a habit that rests on n sightings is longer by YOUTH / n
MEMORY_MS = 30 * DAY_MS  # of presence, over which old absences fade
SHORTEST_ABSENCE = 10.0  # readings
FEWEST_SIGHTINGS = 50.0  # for a sensor to have a habit

Sighting: TypeAlias = Any
SIGHTING = np.dtype(
    [
        ("sightings", "f8"),  # zero if it is unknown, or has been retired
        ("last_value", "f8"),
        ("last_ms", "f8"),  # of the machine's latest reading
        ("seen_ms", "f8"),  # of its latest with this sensor
        ("longest_began_ms", "f8"),
        ("absence", "f8", 2),  # going on: in readings, and in ms
        ("longest", "f8", 2),
        ("habit", "f8", 2),
        ("missing_ms", "f8"),  # since it was announced, less the machine's pauses
        ("is_missing", "?"),
    ],
    align=True,
)
READINGS, MS = range(2)


@kernel
def note_presence(sensor: Sighting, value: float, step_ms: float, is_warming: bool) -> None:
    kept = 1.0 - max(step_ms, 0.0) / MEMORY_MS
    was_absent, is_routine = sensor.sightings > 0.0 and sensor.absence[READINGS] > 0.0, False
    if was_absent and sensor.absence[MS] > sensor.longest[MS] / MARGIN:
        is_routine = is_on_schedule(sensor.seen_ms, sensor.longest_began_ms)
        if is_routine or sensor.absence[MS] > sensor.longest[MS]:
            sensor.longest_began_ms = sensor.seen_ms
    for unit in (READINGS, MS):
        absence = sensor.absence[unit] if was_absent else 0.0
        shown = absence if is_warming else 0.0 if is_routine else min(absence, sensor.longest[unit])
        sensor.habit[unit] = max(kept * sensor.habit[unit], shown)
        sensor.longest[unit], sensor.absence[unit] = max(kept * sensor.longest[unit], absence), 0.0
    sensor.sightings, sensor.last_value, sensor.seen_ms = sensor.sightings + 1.0, value, sensor.last_ms


@kernel
def is_overdue(sensor: Sighting) -> bool:
    allowed = SHORTEST_ABSENCE + MARGIN * sensor.habit[READINGS] * (1.0 + YOUTH / max(sensor.sightings, 1.0))
    is_long = sensor.absence[READINGS] >= allowed and sensor.absence[MS] >= MARGIN * sensor.habit[MS]
    is_excused = sensor.absence[MS] < OVERRUN * sensor.longest[MS] and is_on_schedule(
        sensor.seen_ms, sensor.longest_began_ms
    )
    return bool(is_long and not is_excused and sensor.sightings >= FEWEST_SIGHTINGS)


@kernel
def has_persisted(sensor: Sighting) -> bool:
    return bool(sensor.missing_ms >= DAY_MS and sensor.absence[READINGS] >= SHORTEST_PERSISTENCE)


_TABLE = numba.float64[:, ::1]


@batch_loop(
    *(numba.from_dtype(SIGHTING)[:, ::1], numba.int64[::1], _TABLE, numba.boolean[:, ::1], numba.float64[::1]),
    *(numba.boolean[::1], numba.int64),
    allocates=False,
)
def presence_loop(
    machines: Sighting,
    indices: NDArray[np.int64],
    rows: Floats,
    muted: NDArray[np.bool_],
    times_ms: Floats,
    are_warming: NDArray[np.bool_],
    start: int,
) -> int:
    """Go from row `start` until a sensor goes, returns or stays away for good. Return that row, or the rows' number."""
    for i in range(start, len(rows)):
        is_warming, has_turned, missing, lost = are_warming[i], False, 0, 0
        for j in range(rows.shape[1] if 0 <= indices[i] < len(machines) else 0):
            sensor = machines[indices[i], j]
            step_ms, sensor.last_ms = times_ms[i] - sensor.last_ms, times_ms[i]
            step_ms = DAY_MS / TIMELESS_DAY if math.isnan(step_ms) else clamp(step_ms, HOUR_MS)
            if not math.isnan(rows[i, j]):
                note_presence(sensor, rows[i, j], step_ms, is_warming)
                has_turned |= sensor.is_missing
            elif step_ms != 0.0 and not (len(muted) and muted[i, j]):  # a repeat shows nothing new
                sensor.absence[READINGS] += 1.0
                sensor.absence[MS] += step_ms
                sensor.missing_ms += step_ms * sensor.is_missing
                if is_warming and sensor.sightings < WARM_UP_READINGS and is_overdue(sensor):
                    sensor.sightings = FEWEST_SIGHTINGS - 1.0  # it may have been a boot message's, until it is back
                has_turned |= not (sensor.is_missing or is_warming) and is_overdue(sensor)
            missing, lost = missing + sensor.is_missing, lost + has_persisted(sensor)
        if has_turned or 0 < missing == lost:
            return i
    return len(rows)


class MissingSensors:
    """This monitor reports on all of a machine's missing sensors together."""

    def __init__(self, table: MachineTable) -> None:
        self.machines = table.declare("presence", np.zeros((), SIGHTING), per="sensor", since_format=2)

    def observe(self, frame: Frame) -> Reports:
        muted, reports, start = _NONE_MUTED if frame.muted is None else frame.muted, [], 0
        given = frame.machines, frame.values, muted, frame.batch.times_ms, frame.is_warming
        while (row := presence_loop()(self.machines.array, *given, start)) < len(frame.machines):
            if evidence := self._decide(int(frame.machines[row]), may_report=not frame.is_warming[row]):
                reports.append((row, evidence))
            start = row + 1
        return reports

    def is_lacking(self, machine: int) -> bool:
        return bool(self.machines.array["is_missing"][machine].any())

    def forget(self, sensors: list[int]) -> None:
        """Stop expecting these sensors of any machine."""
        self.machines.array[:, sensors] = self.machines.blank[0]

    def lose(self, machine: int) -> Evidence | None:
        """Take all of a machine's sensors as missing, for one that now sends only others."""
        sensors = self.machines.array[machine]
        is_new = (sensors["sightings"] > 0) & ~sensors["is_missing"]
        signal = Signal.WORSENED if sensors["is_missing"].any() else Signal.FOUND
        sensors["is_missing"] |= is_new
        sensors["absence"][is_new, READINGS] += 1
        return Evidence(signal, "missing", _findings(sensors, sensors["is_missing"], is_new)) if is_new.any() else None

    def retire(self, machine: int) -> list[int]:
        """Stop expecting the machine's missing sensors. Return those of them that no other machine has."""
        sensors = self.machines.array[machine]
        are_retired = sensors["is_missing"].copy()
        sensors[are_retired] = self.machines.blank[0]
        return list(np.flatnonzero(are_retired & ~self.machines.array["sightings"].any(axis=0)).tolist())

    def dismiss(self, machine: int, sensor: int | None) -> bool:
        """Start the absence of one sensor, or of all, again. Say whether none is missing now."""
        sensors = self.machines.array[machine]
        for field in ("absence", "missing_ms", "is_missing"):
            sensors[field][slice(None) if sensor is None else sensor] = 0
        return not sensors["is_missing"].any()

    def _decide(self, machine: int, may_report: bool) -> Evidence | None:
        sensors = self.machines.array[machine].view(np.recarray)
        was_missing, is_absent = sensors.is_missing.copy(), sensors.absence[:, READINGS] > 0
        is_lost = was_missing & is_absent & [has_persisted(sensor) for sensor in sensors]
        is_new = ~was_missing & may_report & [is_overdue(sensor) for sensor in sensors]
        is_missing = was_missing & is_absent | is_new
        is_lost &= (is_lost == is_missing).all()  # the incident persists as a whole
        is_missing &= ~is_lost
        findings = _findings(sensors, next(each for each in (is_missing, is_lost, was_missing) if each.any()), is_new)
        sensors.is_missing[:], sensors.missing_ms[~is_missing] = is_missing, 0
        sensors[is_lost] = self.machines.blank[0]
        if not is_missing.any():
            return Evidence(Signal.ENDED, "missing", findings, "persisted" if is_lost.any() else "recovered")
        if is_new.any():
            return Evidence(Signal.WORSENED if was_missing.any() else Signal.FOUND, "missing", findings)
        return None


def _findings(sensors: Sighting, is_told: NDArray[np.bool_], is_new: NDArray[np.bool_]) -> list[Finding]:
    last = sensors["last_value"].tolist()
    return [Finding(j, last[j], last[j], last[j], False, bool(is_new[j])) for j in np.flatnonzero(is_told).tolist()]


_NONE_MUTED = np.zeros((0, 0), np.bool_)
