"""This module ends a block of readings, which brings the draft baseline and the block's extremes into force."""

from argand.model.jit.kernels import kernel
from argand.model.novelty.limits import LIMIT_MEMORY, set_limits, update_records
from argand.model.novelty.prototypes import fit_scales, refit, vacate
from argand.model.novelty.relations import invert, rescale
from argand.model.novelty.state import (
    DRAFT,
    IN_FORCE,
    LEVEL,
    PRECISION,
    PROTOTYPES,
    Record,
    Scratch,
    State,
)
from argand.model.settings import WARM_UP_READINGS
from argand.model.ticks import HOUR_MS, MINUTE_MS

SHORTEST_BLOCK, LONGEST_BLOCK = 16.0, 400.0  # These are in readings.
AGE_IN_BLOCKS = 1.2  # Between those bounds, a block lasts the readings since normal last changed, divided by this.
FASTEST_PACE = 100.0  # Blocks and memories stretch by at most this factor: see `pace_of`.
GLITCH_SIZE = 3.0  # A prototype of fewer readings is forgotten if a longest block passes without another.
# A *sentinel* is a code that loggers write for "no value". The first list counts with either sign.
SENTINELS = (999.0, 999.9, 9999.0, 9999.9, 99999.0, 999999.0, 32767.0, 32768.0, 65535.0)
OTHER_SENTINELS = (-99.0, -99.9, -99.99, -127.0, 2.0**31 - 1, 1 - 2.0**31, 2.0**31, -(2.0**31), 2.0**32 - 1)


@kernel
def is_sentinel(sensor: Record, value: float) -> bool:
    """Say whether a value is a common code for "none", and lies well outside all that the sensor has read."""
    low, high = sensor.lows[LEVEL], sensor.highs[LEVEL]
    if sensor.norm_readings == 0.0:  # It has no records yet.
        low, high = min(low, sensor.block_lows[LEVEL]), max(high, sensor.block_highs[LEVEL])
    if sensor.readings > 0.0 and abs(value - 0.5 * (low + high)) <= high - low:
        return False
    return abs(value) in SENTINELS or value in OTHER_SENTINELS or abs(value) >= 1e37


@kernel
def pace_of(machine: Record) -> float:
    """Return the machine's readings a minute, but at least 1. Memories stretch by this, so that they span days."""
    if machine.age_ms < HOUR_MS:
        return 1.0
    return float(min(max(machine.seen * MINUTE_MS / machine.age_ms, 1.0), FASTEST_PACE))


@kernel
def copy_baseline(it: State, source: int, target: int) -> None:
    it.prototypes[target] = it.prototypes[source]
    for j in range(it.baselines.shape[1]):
        it.baselines[target, j] = it.baselines[source, j]


@kernel
def complete(it: State, scratch: Scratch) -> None:
    """Compute what follows from the baseline in force and the records: scales, limits and the precision matrix."""
    for j in range(it.baselines.shape[1]):
        fit_scales(it.baselines[IN_FORCE, j])
        it.sensors[j].is_patchy = False
        for k in range(PROTOTYPES):
            it.sensors[j].is_patchy |= (
                it.prototypes[IN_FORCE].sizes[k] > 0.0 and it.baselines[IN_FORCE, j].counts[k] == 0
            )
        set_limits(it.machine, it.sensors[j], it.baselines[IN_FORCE, j])
    invert(it.correlations[IN_FORCE], it.baselines[IN_FORCE], it.correlations[PRECISION], scratch.matrix)


@kernel
def end_block(it: State, scratch: Scratch, most: float, is_trusted: bool) -> None:
    """Bring what the block has taught into force, and begin the next block.

    `most` and `is_trusted` are as for `update_records`. A sensor that is warming up again is trusted.
    """
    machine, draft, pace = it.machine, it.prototypes[DRAFT], pace_of(it.machine)
    for sensor in it.sensors:
        if machine.block_ends_at == 0:  # In the first block there was no scale in which to measure the norms.
            sensor.block_readings = 0.0
        is_warming = sensor.allowance > 0.0
        is_unsettled = is_warming and not is_trusted and machine.block_began_at >= sensor.warms_until - WARM_UP_READINGS
        growth = 0.0 if is_unsettled else most
        update_records(sensor, growth, is_trusted or is_warming, LIMIT_MEMORY * pace)
        if machine.seen >= sensor.warms_until:
            sensor.allowance = 0.0
    for k in range(PROTOTYPES):
        if 0.0 < draft.sizes[k] < GLITCH_SIZE and machine.seen - draft.last_used_at[k] > LONGEST_BLOCK:
            vacate(draft, it.baselines[DRAFT], k)
    refit(draft, it.baselines[DRAFT], scratch.costs)
    rescale(it.correlations[DRAFT], it.baselines[IN_FORCE], it.baselines[DRAFT], scratch.vectors[0])
    copy_baseline(it, DRAFT, IN_FORCE)
    for j in range(it.correlations.shape[1]):
        for i in range(it.correlations.shape[2]):
            it.correlations[IN_FORCE, j, i] = it.correlations[DRAFT, j, i]
    complete(it, scratch)
    age = machine.seen - machine.changed_at + LONGEST_BLOCK * machine.has_borrowed
    length = min(max(age / AGE_IN_BLOCKS, SHORTEST_BLOCK), LONGEST_BLOCK * pace)
    machine.block_began_at, machine.block_ends_at = machine.seen, machine.seen + int(length)
