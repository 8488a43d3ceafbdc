"""This module has the detector's batch loop. It takes one reading at a time, so batch sizes change no result.

It stops at each reading that calls for a decision, and `policy.py` makes that in plain Python.
"""

import math

import numba
import numpy as np
from numpy.typing import NDArray

from argand.model.jit.kernels import batch_loop, kernel
from argand.model.jit.records import Floats
from argand.model.novelty.evidence import DONE, MAY_BORROW
from argand.model.novelty.learning import complete, end_block
from argand.model.novelty.relations import assess
from argand.model.novelty.state import (
    ANNOUNCED,
    CLOSED,
    DRAFT,
    IN_FORCE,
    PROTOTYPES,
    Record,
    Scratch,
    State,
    blank_scratch,
    blank_state,
)
from argand.model.novelty.statistics import follow_routine
from argand.model.novelty.step import (
    MOST_TAUGHT_WHEN_NORMAL,
    judge,
    judge_alone,
    load_reading,
    nearest_fault,
    step,
    teach,
)
from argand.model.novelty.verdicts import ALARM, OK, POOL, WARMING
from argand.model.ticks import HOUR_MS, LATE, PARTIAL, TICK, Tick

POOLED_READINGS = 64  # The pool learns from so many of each machine's first readings.

# These are the loop's modes. SCORE judges a reading as the machine's next, and PROBE judges it by itself, with no
# recent past. Neither changes the machine. The last two run the kernels of those names, for the policy.
LEARN, SCORE, PROBE, END_BLOCK, COMPLETE = range(5)

CONFIG = np.dtype(
    [
        ("warm_up_readings", "f8"),
        ("warm_up_ms", "f8"),
        ("may_borrow", "?"),  # A new machine may cut its warm-up short with a peer's baseline.
        ("gain", "f8"),  # Every strangeness is multiplied by this, the root of the sensitivity.
        ("has_context", "?"),
        ("mode", "i8"),
        ("is_fault", "?"),  # The readings are examples of a fault.
        ("most_taught", "f8"),  # This and the next are the arguments of `end_block`.
        ("is_trusted", "?"),
        ("decision", "i8"),  # The loop leaves here the decision that it stopped for.
        ("matched_fault", "i8"),  # A probe leaves here the known fault that its reading matches, or −1.
    ],
    align=True,
)


@kernel
def is_repeat(it: State, work: Record, step_ms: float) -> bool:
    """Say whether the reading repeats the last one's time and values. A repeat is no sign of a stuck sensor."""
    if it.machine.seen == 0 or step_ms > 0.0:
        return False
    is_same = True
    for j in range(len(work)):
        is_same &= work[j].value == it.sensors[j].last or math.isnan(work[j].value)
    return is_same


@kernel
def set_status(it: State, scratch: Scratch, config: Record) -> None:
    """Begin or end the warm-up. An open incident runs its course, even if a longer warm-up has been asked for."""
    machine = it.machine
    is_young = machine.seen < config.warm_up_readings or machine.age_ms < config.warm_up_ms
    if is_young and machine.incident == CLOSED and not (config.may_borrow and machine.has_borrowed):
        machine.status = WARMING
    elif machine.status == WARMING:
        end_block(it, scratch, MOST_TAUGHT_WHEN_NORMAL, True)
        machine.status, machine.evidence = OK, 0.0


@kernel
def pass_time(it: State, tick: Tick) -> None:
    """Advance the machine's age and time, and update the seasonal statistics at each new hour."""
    machine = it.machine
    last_hour, machine.age_ms = machine.time_ms // HOUR_MS, machine.age_ms + tick.step_ms
    machine.time_ms = 0.0 if math.isnan(tick.time_ms) else tick.time_ms
    if machine.time_ms // HOUR_MS > last_hour:
        follow_routine(it.sensors, int(last_hour), int(machine.time_ms // HOUR_MS), machine.incident != ANNOUNCED)


@kernel
def teach_pool(state: State, sensors: Record, scratch: Scratch, time_ms: float) -> None:
    """Teach the pool the current reading. Its `duration_ms` is the time since its first reading."""
    machine = state.machine[POOL]
    pool = State(machine, state.prototypes[POOL], state.baselines[POOL], state.correlations[POOL], state.sensors[POOL])
    if machine.block_ends_at > 0:
        assess(pool, scratch)
    machine.time_ms = machine.time_ms if machine.seen else time_ms
    machine.seen, machine.duration_ms = machine.seen + 1, max(machine.duration_ms, time_ms - machine.time_ms)
    for j in range(len(sensors)):  # A step between two machines is no step of the sensor's.
        draft, value = state.baselines[POOL, DRAFT, j], scratch.work[j].value
        if not math.isnan(value):
            draft.last_taught = sensors[j].last if sensors[j].readings > 0.0 else value
    teach(pool, scratch)
    if machine.seen >= max(machine.block_ends_at, 2 * PROTOTYPES):
        end_block(pool, scratch, 0.0, True)


@kernel
def score_reading(it: State, scratch: Scratch, config: Record, faults: Floats, is_next: bool) -> float:
    """Return the current reading's novelty, as the machine's next or by itself, and leave the machine unchanged."""
    if it.machine.block_ends_at == 0:
        return 0.0
    distance = assess(it, scratch)
    fault, likeness = nearest_fault(it.baselines[IN_FORCE], scratch.work, faults, distance)
    config.matched_fault = fault if likeness >= 1.0 else -1
    if not is_next:
        return max(judge_alone(it, scratch, config.gain), likeness)
    for j in range(len(it.sensors)):
        scratch.sensors[j] = it.sensors[j]
    novelty, momentary = judge(
        it.machine, scratch.sensors, scratch.work, it.machine.age_ms / it.machine.seen, config.gain
    )
    return float(max(novelty, momentary, likeness))


_TABLE, _FLAGS = numba.float64[:, ::1], numba.boolean[:, ::1]


@batch_loop(
    *(numba.typeof(blank_state(2, 2)), numba.typeof(blank_scratch(2)), numba.from_dtype(CONFIG)[::1], _TABLE),
    *(_TABLE, _FLAGS, numba.int64[::1], numba.from_dtype(TICK)[::1], numba.int64),
    *(numba.float64[::1], numba.int8[::1], _TABLE),
    allocates=False,
)
def detector_loop(
    state: State,
    scratch: Scratch,
    configs: Record,
    faults: Floats,
    rows: Floats,
    held: NDArray[np.bool_],
    indices: NDArray[np.int64],
    ticks: Tick,
    start: int,
    novelty: Floats,
    status: NDArray[np.int8],
    usual: Floats,
) -> int:
    """Judge rows from `start` until one calls for a decision, and return its index, or else the number of rows.

    Return −1, with nothing changed, if an index names no machine. In the mode LEARN, `indices` count machines. In the
    other modes they count rows of the state, which include the pool's.
    """
    config, work, count = configs[0], scratch.work, len(state.machine)
    if start == 0 and config.mode == LEARN:
        for index in indices:
            if not -1 <= index < count - (count > POOL):
                return -1
    for i in range(start, len(rows)):
        m = indices[i] + (indices[i] >= POOL and config.mode == LEARN)
        novelty[i], status[i] = 0.0, WARMING
        if m < 0:
            continue
        machine, tick = state.machine[m], ticks[i]
        it = State(machine, state.prototypes[m], state.baselines[m], state.correlations[m], state.sensors[m])
        if config.mode == END_BLOCK:
            end_block(it, scratch, config.most_taught, config.is_trusted)
        elif config.mode == COMPLETE:
            complete(it, scratch)
        status[i] = ALARM if machine.incident == ANNOUNCED else machine.status
        if not load_reading(it, work, rows[i], config.has_context) and config.mode != PROBE:
            continue
        if config.mode != LEARN or tick.timeliness == LATE:
            novelty[i] = score_reading(it, scratch, config, faults, config.mode == SCORE)
            continue
        if tick.timeliness == PARTIAL or is_repeat(it, work, tick.step_ms):
            novelty[i] = machine.novelty
            continue

        pass_time(it, tick)
        set_status(it, scratch, config)
        status[i] = ALARM if machine.incident == ANNOUNCED else machine.status
        is_new = config.may_borrow and machine.seen < config.warm_up_readings and count > POOL
        is_healthy = machine.incident == CLOSED and not config.is_fault
        if is_new and is_healthy and m > POOL and machine.seen < POOLED_READINGS:
            teach_pool(state, it.sensors, scratch, machine.time_ms)
            load_reading(it, work, rows[i], config.has_context)
        config.decision = step(it, scratch, config, faults, tick.step_ms)
        novelty[i] = machine.novelty
        if machine.status != WARMING:
            for j in range(usual.shape[1]):
                usual[i, j] = work[j].usual
        for j in range(held.shape[1]):  # A value that was only carried forward does not lengthen a run.
            it.sensors[j].run -= held[i, j] and it.sensors[j].run > 0.0
        set_status(it, scratch, config)
        if is_new and machine.status == WARMING and machine.seen % PROTOTYPES == 0:
            config.decision = MAY_BORROW
        if config.decision != DONE:
            return i
    return len(rows)
