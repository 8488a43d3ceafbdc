"""The batch loop. It takes one reading at a time, so results cannot depend on where a batch ends.

It stops at each reading that calls for a decision, and `detector.py` makes that in plain Python.
"""

import math

import numba
import numpy as np
from numpy.typing import NDArray

from argand.model.jit.kernels import batch_loop, kernel
from argand.model.jit.linalg import clamp
from argand.model.jit.records import Floats
from argand.model.novelty.evidence import DONE, MAY_BORROW
from argand.model.novelty.learning import complete, is_sentinel, promote
from argand.model.novelty.protocol import ALARM, OK, POOL, WARMING
from argand.model.novelty.scores import Scratch
from argand.model.novelty.state import (
    ALL_SENSORS,
    ASSESSMENT,
    DRAFT,
    MACHINE,
    MISSING,
    PROTOTYPES,
    SENSOR_BASELINE,
    SENSOR_STATS,
    TREND,
    UNNAMED_SENSORS,
    Assessment,
    Machine,
    SensorBaseline,
    SensorStats,
    Trend,
)
from argand.model.novelty.step import AFTERGLOW, Watched, admit_in_warm_up, clear_trends, judge, pace_of, step
from argand.model.ticks import LATE, PARTIAL, TICK, Tick

LARGEST_VALUE = 1e100
YOUNG_SENSOR = 200  # readings of its own, for one that came late
POOLED_READINGS = 64  # of each machine

# A probe moves on the scratch trends, and a score starts from the machine's own. Migrated machines are completed.
LEARN, SCORE, PROBE, COMPLETE = range(4)

CONFIG = np.dtype(
    [
        ("warm_up_readings", "f8"),
        ("warm_up_ms", "f8"),
        ("may_borrow", "?"),
        ("gain", "f8"),
        ("mode", "i8"),
        ("call", "i8"),  # set by the loop: the decision that it stopped for
    ],
    align=True,
)


@kernel
def take_in(work: Assessment, row: Floats, draft: SensorBaseline, stats: SensorStats, is_trusted: bool) -> int:
    """Put a row in the working space, and return how many values are known. A sentinel must never be trusted."""
    for j in range(len(work)):
        work[j].residual, work[j].strangeness, work[j].momentary, work[j].takes_part = math.nan, 0.0, 0.0, False
    known = 0
    for j in range(len(row)):
        value = clamp(row[j], LARGEST_VALUE)
        is_young = is_trusted or draft[j].readings < YOUNG_SENSOR
        if (is_young or stats[j].sentinels == MISSING) and is_sentinel(draft[j], value):
            value = math.nan
        work[j].value = value
        known += not math.isnan(value)
    return known


@kernel
def is_repeat(machine: Machine, stats: SensorStats, work: Assessment, step_ms: float) -> bool:
    """The same values at the same time are the last reading again, and no sign of a stuck sensor."""
    is_same = machine.seen > 0 and step_ms == 0.0
    for j in range(len(stats) - 1 if is_same else 0):
        is_same &= work[j].value == stats[j].last or math.isnan(work[j].value)
    return bool(is_same)


@kernel
def is_warming(machine: Machine, config: Machine) -> bool:
    """An open incident runs its course, even if a longer warm-up has been asked for since."""
    if machine.status == ALARM or (config.may_borrow and machine.borrowed_readings > 0):
        return False
    return bool(machine.seen < config.warm_up_readings or machine.age_ms < config.warm_up_ms)


@kernel
def set_status(it: Watched, config: Machine, scratch: Scratch) -> None:
    """Begin or end the warm-up. All that it has shown is in force from its end."""
    machine = it.machine
    if is_warming(machine, config):
        machine.status = WARMING
    elif machine.status == WARMING:
        machine.status, machine.grace, machine.evidence = OK, max(machine.grace, 1), 0.0
        promote(machine, it.baselines, it.correlations, it.stats, pace_of(machine), scratch)


@kernel
def teach_pool(pool: Watched, machine: Machine, stats: SensorStats, work: Assessment, scratch: Scratch) -> None:
    """Give the pool a new machine's reading, as if it followed that machine's last.

    The machine's first scores show how it differs from the others and not its noise, so no limit learns from them.
    """
    for j in range(len(stats)):
        pool.stats[j].last, pool.stats[j].run = stats[j].last, stats[j].run
    step(pool, work, scratch, 1.0, 0.0, machine.seen >= PROTOTYPES)
    if machine.seen == PROTOTYPES // 2:
        admit_in_warm_up(pool.machine, pool.trends)


_VECTOR, _TABLE = numba.float64[::1], numba.float64[:, ::1]


@batch_loop(
    *(numba.from_dtype(MACHINE)[::1], numba.from_dtype(SENSOR_BASELINE)[:, :, ::1], numba.float32[:, :, :, ::1]),
    *(numba.from_dtype(SENSOR_STATS)[:, ::1], numba.from_dtype(TREND)[:, :, ::1]),
    *(numba.from_dtype(CONFIG)[::1], numba.from_dtype(ASSESSMENT)[::1], numba.from_dtype(TREND)[::1]),
    *(_VECTOR, numba.float32[:, ::1], numba.float32[:, ::1], _TABLE),
    *(
        _TABLE,
        numba.boolean[:, ::1],
        numba.int64[::1],
        numba.from_dtype(TICK)[::1],
        numba.int64,
        _VECTOR,
        numba.int8[::1],
        _TABLE,
    ),
    allocates=False,
)
def detector_loop(
    machines: Machine,
    baselines: SensorBaseline,
    correlations: Floats,
    stats: SensorStats,
    trends: Trend,
    configs: Machine,
    work: Assessment,
    scratch_trends: Trend,
    costs: Floats,
    vectors: Floats,
    reduced: Floats,
    matrix: Floats,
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

    Return −1, with nothing changed, if an index names no machine. To learn, `indices` leave out the pool's row.
    """
    config, scratch = configs[0], Scratch(costs, vectors, reduced, matrix)
    for i in range(len(rows) if start == 0 and config.mode == LEARN else 0):
        if not -1 <= indices[i] < len(machines) - (len(machines) > POOL):
            return -1
    for i in range(start, len(rows)):
        m = indices[i] + (indices[i] >= POOL and config.mode == LEARN)
        novelty[i], status[i] = 0.0, WARMING
        if m < 0:
            continue
        machine, spare_trends = machines[m], trends[m, UNNAMED_SENSORS]
        it = Watched(machine, baselines[m], correlations[m], stats[m], trends[m, ALL_SENSORS], spare_trends)
        if config.mode == COMPLETE:
            complete(machine, it.baselines, it.correlations, it.stats, scratch)
            continue
        status[i] = machine.status
        known = take_in(work, rows[i], it.baselines[DRAFT], it.stats, is_warming(machine, config))
        if config.mode == PROBE:
            novelty[i] = judge(it, scratch_trends, work, scratch, config.gain)[1]
        elif ticks[i].standing == LATE and known:  # What the machine is doing now says nothing about it.
            clear_trends(scratch_trends)
            for trend in scratch_trends:
                trend.last_deviation = trend.last_jump = trend.last_excess = 0.0
            novelty[i] = judge(it, scratch_trends, work, scratch, config.gain)[1]
        elif config.mode == SCORE and known:
            for j in range(len(scratch_trends)):
                scratch_trends[j] = it.trends[j]
            novelty[i] = max(judge(it, scratch_trends, work, scratch, config.gain)[1], AFTERGLOW * machine.afterglow)
        if config.mode != LEARN or not known or ticks[i].standing == LATE:
            continue

        step_ms = ticks[i].step_ms
        if ticks[i].standing == PARTIAL or is_repeat(machine, it.stats, work, step_ms):
            novelty[i] = machine.novelty
            continue
        machine.age_ms += step_ms
        machine.last_ms = 0.0 if math.isnan(ticks[i].time_ms) else ticks[i].time_ms
        set_status(it, config, scratch)
        is_new = config.may_borrow and machine.seen < config.warm_up_readings and len(machines) > POOL
        if is_new and m > POOL and machine.seen < POOLED_READINGS and machine.status != ALARM:
            # Outside an incident a machine has no use for its second trends, so they carry its past in the pool.
            pool = Watched(machines[POOL], baselines[POOL], correlations[POOL], stats[POOL], spare_trends, spare_trends)
            teach_pool(pool, machine, it.stats, work, scratch)
            take_in(work, rows[i], it.baselines[DRAFT], it.stats, machine.status == WARMING)
        has_baseline = machine.status != WARMING and machine.next_promotion > 0
        config.call = step(it, work, scratch, config.gain, step_ms, True)
        novelty[i], status[i] = machine.novelty, machine.status
        for j in range(usual.shape[1] if has_baseline else 0):
            usual[i, j] = work[j].expected
        for j in range(held.shape[1]):
            it.stats[j].run -= held[i, j] and it.stats[j].run > 0.0
        set_status(it, config, scratch)
        if is_new and machine.status == WARMING and machine.seen % PROTOTYPES == 0:
            config.call = MAY_BORROW
        if config.call != DONE:
            return i
    return len(rows)
