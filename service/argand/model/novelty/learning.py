"""What a reading teaches the draft, and how the draft comes into force."""

import math

from argand.model.jit.kernels import kernel
from argand.model.jit.records import Floats
from argand.model.novelty.evidence import is_settling
from argand.model.novelty.limits import set_limits, stage_norms
from argand.model.novelty.protocol import ALARM
from argand.model.novelty.prototypes import absorb, fit_scales, forget_glitches, refit, rounding_variance
from argand.model.novelty.relations import invert, learn_relations, rescale
from argand.model.novelty.scores import Scratch
from argand.model.novelty.state import (
    DRAFT,
    IN_FORCE,
    NEXT,
    NOT_NAMED,
    ON_TRIAL,
    PRECISION,
    PROTOTYPES,
    STRANGE,
    Assessment,
    Machine,
    SensorBaseline,
    SensorStats,
)

LONGEST_INTERVAL = 400.0  # readings between promotions
AGE_IN_INTERVALS = 3.0  # until then, the interval grows with the baseline's age
SHORTEST_INTERVAL = 16
REFIT_EVERY = 64
FEWEST_FOR_GROWTH = 1000.0  # readings; a younger range says little of what is to come
# What loggers write for "no value". Below a thousand, only negative ones are taken so.
SENTINELS = (
    999.0,
    999.9,
    9999.0,
    9999.9,
    99999.0,
    999999.0,
    32767.0,
    32768.0,
    65535.0,
    2.0**31 - 1,
    2.0**31,
    2.0**32 - 1,
)
NEGATIVE_SENTINELS = (-99.0, -99.9, -99.99, -127.0)
LARGEST_MEASUREMENT = 1e37  # the largest floats serve as sentinels too


@kernel
def is_sentinel(sensor: SensorBaseline, value: float) -> bool:
    """Say whether a value is a common code for "none", and lies well outside all that the sensor has read."""
    span = 0.5 * (sensor.high - sensor.low)
    if sensor.readings > 0.0 and sensor.low - span <= value <= sensor.high + span:
        return False
    return abs(value) in SENTINELS or value in NEGATIVE_SENTINELS or abs(value) >= LARGEST_MEASUREMENT


@kernel
def learn_habits(sensor: SensorBaseline, stats: SensorStats, value: float) -> None:
    """Learn a sensor's range, resolution and longest run, from a value that has not yet become its last."""
    if sensor.readings == 0.0:
        sensor.low = sensor.high = value
    else:
        # The range takes in only what two readings in a row reached, so no glitch widens it.
        sensor.low, sensor.high = min(sensor.low, max(value, stats.last)), max(sensor.high, min(value, stats.last))
        step = abs(value - stats.last)
        if step > 0.0:
            sensor.steps += 1.0
            sensor.resolution = step if sensor.resolution == 0.0 else min(sensor.resolution, step)
            if sensor.low < stats.last < sensor.high:
                sensor.longest_run = max(sensor.longest_run, stats.run)
    sensor.readings += 1.0


@kernel
def teach(
    machine: Machine,
    draft: SensorBaseline,
    correlations: Floats,
    stats: SensorStats,
    work: Assessment,
    pace: float,
    scratch: Scratch,
) -> None:
    for j in range(len(draft) if machine.status == ALARM else 0):
        if is_sentinel(draft[j], work[j].value):  # as a mode, it would dwarf all that the sensor really does
            stats[j].sentinels = STRANGE if stats[j].named == NOT_NAMED else ON_TRIAL
            return
    for j in range(len(draft)):
        if not math.isnan(work[j].value):
            draft[j].first_seen = draft[j].first_seen if draft[j].readings > 0.0 else machine.seen
            learn_habits(draft[j], stats[j], work[j].value)
    if machine.status != ALARM:  # those residuals are from the baseline that it has left
        learn_relations(correlations, draft, work, pace, scratch.vectors)
    absorb(machine, draft, work, pace, scratch.costs)
    if machine.seen % REFIT_EVERY == 0 or machine.seen == PROTOTYPES:
        refit(machine, draft, scratch.costs)


@kernel
def copy_baseline(machine: Machine, baselines: SensorBaseline, correlations: Floats, source: int, target: int) -> None:
    machine.founding_cost[target] = machine.founding_cost[source]
    for k in range(PROTOTYPES):
        machine.sizes[target, k], machine.last_used[target, k] = machine.sizes[source, k], machine.last_used[source, k]
    for j in range(baselines.shape[1]):
        baselines[target, j] = baselines[source, j]
        for i in range(correlations.shape[2]):
            correlations[target, j, i] = correlations[source, j, i]


@kernel
def note_growth(machine: Machine, baseline: SensorBaseline, stats: SensorStats, is_fresh_start: bool) -> None:
    """Keep how fast each range had grown, each time that the machine's age doubles."""
    if is_fresh_start or machine.seen >= 2 * machine.growth_noted_at:
        machine.growth_noted_at = machine.seen
        for j in range(len(baseline)):
            sensor = baseline[j]
            growth = (sensor.high - sensor.low) / sensor.readings if sensor.readings >= FEWEST_FOR_GROWTH else 0.0
            stats[j].growth, stats[j].next_growth = growth if is_fresh_start else stats[j].next_growth, growth


@kernel
def promote(
    machine: Machine, baselines: SensorBaseline, correlations: Floats, stats: SensorStats, pace: float, scratch: Scratch
) -> None:
    """Bring the next baseline into force. The first, and those of a settling change, do not wait their turn."""
    forget_glitches(machine, baselines[DRAFT])
    refit(machine, baselines[DRAFT], scratch.costs)
    is_urgent = is_settling(machine) or machine.next_promotion == 0
    source = DRAFT if is_urgent else NEXT
    for sensor in baselines[source]:  # an incident may have set the draft aside before a new sensor had its scales
        if sensor.added_variance < rounding_variance(sensor):
            fit_scales(sensor)
    rescale(correlations, baselines[IN_FORCE], baselines[source], scratch.vectors[0])
    copy_baseline(machine, baselines, correlations, source, IN_FORCE)
    copy_baseline(machine, baselines, correlations, DRAFT, NEXT)
    invert(correlations[IN_FORCE], baselines[IN_FORCE], correlations[PRECISION], scratch.matrix)
    note_growth(machine, baselines[IN_FORCE], stats, is_urgent)
    if is_urgent:
        stage_norms(stats)
    set_limits(stats)
    stage_norms(stats)
    interval = min((machine.seen + machine.borrowed_readings) / AGE_IN_INTERVALS, LONGEST_INTERVAL * pace)
    for j in range(baselines.shape[1]):  # a late sensor is followed as closely as a young machine
        if baselines[DRAFT, j].first_seen > LONGEST_INTERVAL:
            age = machine.seen - baselines[DRAFT, j].first_seen
            interval = min(interval, age / AGE_IN_INTERVALS) if age < AGE_IN_INTERVALS * LONGEST_INTERVAL else interval
    if machine.grace > 1:  # ever more seldom, or another fault that grows meanwhile would be learned too
        interval = min(interval, machine.seen - machine.grace_began)
    machine.next_promotion = machine.seen + max(int(interval), SHORTEST_INTERVAL)


@kernel
def complete(
    machine: Machine, baselines: SensorBaseline, correlations: Floats, stats: SensorStats, scratch: Scratch
) -> None:
    """Work out the scales, the precision and the limits of a machine that has none for its present sensors."""
    refit(machine, baselines[DRAFT], scratch.costs)
    machine.founding_cost[NEXT] = machine.founding_cost[DRAFT]
    for j in range(baselines.shape[1]):
        fit_scales(baselines[IN_FORCE, j])
        fit_scales(baselines[NEXT, j])
    invert(correlations[IN_FORCE], baselines[IN_FORCE], correlations[PRECISION], scratch.matrix)
    set_limits(stats)
