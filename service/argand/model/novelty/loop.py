"""Judging readings and raising alarms, one reading at a time, so results cannot depend on where a batch ends."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

from argand.model.jit.kernels import batch_loop, inlined_kernel, kernel
from argand.model.jit.linalg import clamp
from argand.model.jit.records import Floats
from argand.model.novelty.modes import (
    LARGEST,
    MISFIT,
    admit,
    count_known,
    found,
    is_mode_like,
    is_vouched_for,
    misfits,
    sharpness,
    teach,
    track_stride,
)
from argand.model.novelty.protocol import ALARM, OK, WARMING
from argand.model.novelty.state import (
    CLOSED,
    CLOSED_AS_MODE,
    KNOWN,
    MACHINE,
    NO_EVENT,
    NO_SLOT,
    OPENED,
    PENDING,
    RECENT,
    SENSOR_STATS,
    STATE_SLOTS,
    MachineState,
    SensorStats,
    SensorStatsRow,
)

WARM_UP = 400  # readings
SMOOTHING = 0.1
CLIP = 4.0  # tolerances; one reading adds no more to the smoothed deviation
SHIFT_LEVEL, SCATTER_LEVEL, SPIKE_LEVEL = 1.3, 2.2, 6.0  # tolerances at which each gives a novelty of 1
MOST_DEVIATION = 1e6
UNSEEN_DEVIATION = 3.0  # stands in, when choosing a state, for a sensor that the state has not yet seen
CALM = 0.7  # an incident ends below this novelty
TO_OPEN, TO_CLOSE = 8, 12  # readings in a row
CALM_ELSEWHERE = 10  # times as many readings close an incident from another mode
RELAPSE_WITHIN, MOST_RELAPSES = 300, 5
TO_FOUND = 4  # readings in a row that fit no state
ASK_EVERY = 16  # readings between looks at other machines, once an incident is open
RETURNS, FIRST_RETURNS = 2, 4  # to take a state as a mode; more if the machine has only ever had one
ROW, QUANTUM, DEVIATION = range(3)  # the rows of the working space


@inlined_kernel
def smoothed(gauge: SensorStats, deviation: float) -> tuple[float, float]:
    """Return the shift and scatter after one more deviation. Those of a silent sensor fade slowly."""
    if math.isnan(deviation):
        return gauge.shift * (1.0 - 1.0 / WARM_UP), gauge.scatter * (1.0 - 1.0 / WARM_UP)
    clipped = clamp(deviation, CLIP)
    return gauge.shift + SMOOTHING * (clipped - gauge.shift), gauge.scatter + SMOOTHING * (abs(clipped) - gauge.scatter)


@kernel
def measure(gauges: SensorStatsRow, raw: Floats, work: Floats) -> int:
    """Take in a reading and each sensor's smallest step so far, and return how many values are known."""
    known = 0
    for j in range(len(gauges)):
        gauge = gauges[j]
        value = work[ROW, j] = clamp(raw[j], LARGEST)
        if math.isnan(value):
            continue
        known += 1
        step, quantum = abs(value - gauge.recent[0]), gauge.quantum
        if gauge.filled > 0 and step > 0.0 and (step < quantum or quantum == 0.0):
            quantum = step
        work[QUANTUM, j] = quantum
    return known


@kernel
def nearest(machine: MachineState, gauges: SensorStatsRow, work: Floats, kind: int) -> int:
    """Return the nearest state of a kind, or NO_SLOT. One wild sensor has little say in it."""
    best, least = NO_SLOT, math.inf
    for k in range(STATE_SLOTS):
        if machine.kind[k] != kind:
            continue
        distance = 0.0
        for j in range(len(gauges)):
            size = abs(work[ROW, j] - gauges[j].centre[k]) * sharpness(gauges[j], k, work[QUANTUM, j])
            if not math.isnan(size):
                size = size if gauges[j].count[k] > 0.0 else UNSEEN_DEVIATION
                distance += min(size * size, MISFIT * MISFIT) + 0.01 * min(size, 100.0)
        if distance < least:
            best, least = k, distance
    return best


@kernel
def deviate(gauges: SensorStatsRow, slot: int, work: Floats) -> float:
    """Note each sensor's deviation from a state, in tolerances, and return the size of the largest."""
    peak = 0.0
    for j in range(len(gauges)):
        gauge = gauges[j]
        deviation = clamp(
            (work[ROW, j] - gauge.centre[slot]) * sharpness(gauge, slot, work[QUANTUM, j]), MOST_DEVIATION
        )
        work[DEVIATION, j] = deviation
        if abs(deviation) > peak:
            peak = abs(deviation)
    return peak


@kernel
def lasting_novelty(gauges: SensorStatsRow, work: Floats, learn: bool) -> float:
    """Return the novelty of the smoothed deviations with this reading's added. With `learn`, keep them."""
    most_shift = most_scatter = 0.0
    for j in range(len(gauges)):
        shift, scatter = smoothed(gauges[j], work[DEVIATION, j])
        most_shift, most_scatter = max(most_shift, abs(shift)), max(most_scatter, scatter)
        if learn:
            gauges[j].shift, gauges[j].scatter = shift, scatter
    return max(most_shift / SHIFT_LEVEL, (most_scatter - 1.0) / (SCATTER_LEVEL - 1.0))


@kernel
def note(gauges: SensorStatsRow, work: Floats) -> None:
    """Add the reading to each sensor's recent values."""
    for j in range(len(gauges)):
        gauge = gauges[j]
        if not math.isnan(work[ROW, j]):
            for i in range(RECENT - 1, 0, -1):
                gauge.recent[i] = gauge.recent[i - 1]
            gauge.recent[0], gauge.quantum = work[ROW, j], work[QUANTUM, j]
            step = abs(gauge.recent[0] - gauge.recent[1])
            if step > 0.0 and gauge.filled > 0:
                track_stride(gauge, step)
            gauge.filled, gauge.fresh = min(gauge.filled + 1, RECENT), gauge.fresh + 1


@kernel
def settle(gauges: SensorStatsRow) -> None:
    """Forget the smoothed deviations, which were from a state that no longer applies."""
    for j in range(len(gauges)):
        gauges[j].shift = gauges[j].scatter = 0.0


@inlined_kernel
def count_reading(machine: MachineState) -> None:
    """Count a reading, and end the warm-up when it is due."""
    machine.seen += 1
    if machine.seen == WARM_UP:
        machine.status = OK


@kernel
def absorb(machine: MachineState, gauges: SensorStatsRow, work: Floats, slot: int, is_strange: bool) -> None:
    """Teach a reading to its known state, or if it is strange to a pending one. A run that fits none founds one."""
    if is_strange:
        slot = nearest(machine, gauges, work, PENDING)
    outside = len(gauges) if slot == NO_SLOT else misfits(gauges, slot, work[ROW])
    has_changed = machine.strays == 0 if outside else slot != machine.present
    if has_changed:
        for j in range(len(gauges)):
            gauges[j].fresh = 0
    # A sensor or two may only be noisier than they seemed, and a single such reading teaches them little.
    if slot != NO_SLOT and (outside == 0 or (outside <= max(1, len(gauges) // 8) and machine.strays == 0)):
        teach(machine, gauges, slot, work[ROW])
    else:
        slot = NO_SLOT
    note(gauges, work)
    machine.strays = machine.strays + 1 if outside else 0
    if machine.strays >= TO_FOUND and machine.seen >= RECENT - 1:
        slot, machine.strays = found(machine, gauges), 0
        if machine.status == WARMING or count_known(machine) == 0:
            admit(machine, gauges, slot)
            settle(gauges)
    machine.present = slot


@kernel
def decide(machine: MachineState, gauges: SensorStatsRow, peak: float, lasting: float) -> int:
    """Change the status when enough readings in a row speak for it, and return the event."""
    if machine.status == WARMING:
        return NO_EVENT
    if machine.status == OK:
        machine.streak = machine.streak + 1 if lasting >= 1.0 else 0
        if machine.streak == 1:
            machine.rival = machine.nearest
        if machine.streak < TO_OPEN:
            return NO_EVENT
        is_relapse = machine.closed_at > 0 and machine.seen - machine.closed_at < RELAPSE_WITHIN
        machine.relapses = min(machine.relapses + 1, MOST_RELAPSES) if is_relapse else 0
        machine.status, machine.streak, machine.stayed = ALARM, 0, NO_SLOT
        return OPENED
    if peak > MISFIT and machine.present != NO_SLOT:
        machine.stayed, machine.rival = machine.present, machine.nearest
    if lasting >= CALM:
        machine.streak = 0
        return NO_EVENT
    slot = machine.stayed
    may_be_mode = slot != NO_SLOT and machine.kind[slot] == PENDING and is_mode_like(machine, gauges, slot)
    # A fault may not show in every mode, so calm counts for less in another mode than the one it showed in.
    machine.streak += CALM_ELSEWHERE if may_be_mode or machine.nearest == machine.rival else 1
    if machine.streak < (CALM_ELSEWHERE * TO_CLOSE) << machine.relapses:
        return NO_EVENT
    machine.status, machine.streak, machine.closed_at = OK, 0, machine.seen
    if may_be_mode:
        machine.returns[slot] += 1
        # A lasting fault that shows in one mode only comes and goes too, but that mode is never seen healthy again.
        is_addition = machine.last_used[machine.rival] > machine.founded[slot]
        if is_addition and machine.returns[slot] >= (RETURNS if count_known(machine) > 1 else FIRST_RETURNS):
            admit(machine, gauges, slot)
            return CLOSED_AS_MODE
    return CLOSED


@kernel
def consult(machines: MachineState, fleet: SensorStatsRow, index: int) -> bool:
    """Take the present pending state as a mode if a like machine knows it, and say whether that happened."""
    machine, gauges = machines[index], fleet[index]
    slot = machine.present
    if slot == NO_SLOT or machine.kind[slot] != PENDING:
        return False
    if machine.status == ALARM and machine.seen % ASK_EVERY:
        return False
    if not (is_mode_like(machine, gauges, slot) and is_vouched_for(machines, fleet, index, slot)):
        return False
    admit(machine, gauges, slot)
    settle(gauges)
    return True


@batch_loop(
    *(numba.from_dtype(MACHINE)[::1], numba.from_dtype(SENSOR_STATS)[:, ::1], numba.float64[:, ::1]),
    *(numba.float64[:, ::1], numba.int64[::1], numba.int64, numba.boolean, numba.float64[::1], numba.int8[::1]),
)
def detector_loop(
    machines: MachineState,
    fleet: SensorStatsRow,
    work: Floats,
    rows: Floats,
    indices: NDArray[np.int64],
    start: int,
    learn: bool,
    novelty: Floats,
    status: NDArray[np.int8],
) -> int:
    """Judge rows from `start` until one makes an event. Return 4 · its index + the event, or 4 · their number.

    Return −1, with nothing changed, if an index names no machine.
    """
    for i in range(len(rows) if start == 0 else 0):
        if not -1 <= indices[i] < len(machines):
            return -1
    for i in range(start, len(rows)):
        novelty[i], status[i] = 0.0, WARMING
        if indices[i] < 0:
            continue
        machine, gauges = machines[indices[i]], fleet[indices[i]]
        status[i] = machine.status
        if measure(gauges, rows[i], work) == 0:
            if learn:
                count_reading(machine)
            continue
        slot = nearest(machine, gauges, work, KNOWN)
        peak = lasting = 0.0
        if slot != NO_SLOT:
            peak = deviate(gauges, slot, work)
            lasting = lasting_novelty(gauges, work, learn)
        novelty[i] = max(lasting, peak / SPIKE_LEVEL)
        if not learn:
            continue
        machine.nearest, machine.novelty = max(slot, 0), novelty[i]
        if machine.status == WARMING or (machine.status == OK and lasting < 1.0):
            absorb(machine, gauges, work, slot, False)
        elif lasting >= 1.0 or peak > MISFIT or machine.streak == 0:
            absorb(machine, gauges, work, slot, True)
        else:  # an incident is dying down, and the reading is neither trusted nor strange
            note(gauges, work)
            machine.present, machine.strays = NO_SLOT, 0
        if consult(machines, fleet, indices[i]):
            event = CLOSED_AS_MODE if machine.status == ALARM else NO_EVENT
            machine.status, machine.streak = OK, 0
        else:
            event = decide(machine, gauges, peak, lasting)
        count_reading(machine)
        if event != NO_EVENT:
            status[i] = machine.status
            return 4 * i + event
    return 4 * len(rows)
