"""How strange a reading is under a baseline, sensor by sensor and as a whole. docs/novelty.md has the formulas."""

import math
from typing import NamedTuple

from argand.model.jit.kernels import kernel
from argand.model.jit.linalg import clamp
from argand.model.jit.records import Floats
from argand.model.novelty.prototypes import nearest, spread_in
from argand.model.novelty.relations import condition, marginalise, squared_length
from argand.model.novelty.state import (
    DEVIATION,
    IN_FORCE,
    JUMP,
    SCATTER,
    SHIFT,
    Assessment,
    Machine,
    SensorBaseline,
    SensorStats,
    Trend,
)

MOST_NOVELTY = 1e6
WILD = 5.0  # in units of the metric; see `nearest`
SINGLE = 0.75  # one reading alone counts for this much of two in a row
EXPLAINED = 2.0  # times nearer to what is usual than the old level; a jump that lands so is a change of mode
SMOOTHING = 0.1
LEVEL_SMOOTHING = 0.2
CLIP = 6.0  # standard deviations; one reading adds no more to a sensor's trends
WHOLE_CLIP = 2.5
JUMP_REACH = 6.0  # a jump counts only if it ends at least 1 / JUMP_REACH of a limit from what is usual
RANGE_MARGIN = 0.5  # times the range seen; so far outside it, a value alarms whatever the limits have become
RANGE_YOUTH = 1500.0  # more of it, divided by the readings so far and 500
GROWTH_MARGIN = 2.0  # a healthy range, even a counter's, grows no faster than the sensor's age; a runaway's does
RUN_MARGIN = 3.0
RUN_POWER = 1.3  # long runs vary more than short ones
SHORTEST_STUCK = 10.0  # readings
LIVELY = 0.03  # of its readings, in which a sensor must have moved to be able to stick
MOST_FROZEN = 3.0  # a sensor gets no more stuck with time
FEWEST_VALUES, SENSOR_WARM_UP = 50.0, 600.0  # for a sensor that came late: of its own, and readings since its first


class Scratch(NamedTuple):
    costs: Floats  # one for each prototype
    vectors: Floats  # two, each as long as the padded blocks
    reduced: Floats  # like a precision matrix
    matrix: Floats  # one block


@kernel
def find_residuals(machine: Machine, baseline: SensorBaseline, work: Assessment, costs: Floats) -> int:
    """Measure the reading from its nearest prototype, and return how many sensors take part in judging it."""
    enough, latest = min(FEWEST_VALUES, 0.25 * machine.seen), max(machine.seen - SENSOR_WARM_UP, 0.25 * machine.seen)
    for j in range(len(baseline)):
        each = work[j]
        each.takes_part = not (math.isnan(each.value) or each.is_left_out) and baseline[j].readings >= enough
        each.takes_part &= baseline[j].first_seen <= latest
    k, taking_part = nearest(machine, IN_FORCE, baseline, work, WILD, costs), 0
    for j in range(len(baseline)):
        sensor, each = baseline[j], work[j]
        each.usual, each.spread = sensor.means[k] if sensor.counts[k] > 0 else math.nan, spread_in(sensor, k)
        each.residual = clamp((each.value - each.usual) / each.spread, 100 * MOST_NOVELTY)
        each.takes_part &= sensor.counts[k] > 0
        taking_part += each.takes_part
    return taking_part


@kernel
def score_sensor(sensor: SensorBaseline, stats: SensorStats, trend: Trend, each: Assessment) -> None:
    """Move a sensor's trends on by this reading, and note its scores and its strangeness."""
    size, clipped, scores, limits = abs(each.deviation), clamp(each.deviation, CLIP), each.scores, stats.limits
    unit = math.sqrt(sensor.pooled_variance + sensor.added_variance)
    if not trend.has_level or abs(each.usual - trend.level) > EXPLAINED * abs(each.value - each.usual):
        trend.level, trend.has_level = each.value, True
    change = each.value - trend.level
    jump = min(max(abs(change) - sensor.resolution, 0.0) / unit, MOST_NOVELTY)
    trend.level += LEVEL_SMOOTHING * clamp(change, limits[JUMP] * unit + sensor.resolution)
    trend.shift += SMOOTHING * (clipped - trend.shift)
    trend.scatter += SMOOTHING * (abs(clipped) - trend.scatter)
    # The smaller of two in a row is what has held, which leaves out a lone spike.
    scores[DEVIATION], scores[JUMP] = min(trend.last_deviation, size), min(trend.last_jump, jump)
    scores[SHIFT], scores[SCATTER] = abs(trend.shift), trend.scatter
    outside = max(each.value - sensor.high, sensor.low - each.value)
    margin = RANGE_MARGIN + RANGE_YOUTH / (sensor.readings + 500.0)
    excess = outside / (margin * (sensor.high - sensor.low) + CLIP * unit)
    if outside > 0.0 and stats.growth > 0.0:
        allowed = stats.growth * sensor.readings
        excess = max(excess, (sensor.high - sensor.low + outside - allowed) / (GROWTH_MARGIN * allowed + CLIP * unit))
    excess = min(excess, MOST_NOVELTY)

    deviation = scores[DEVIATION] / limits[DEVIATION]
    sudden = min(scores[JUMP] / limits[JUMP], JUMP_REACH * deviation)
    lasting = max(scores[SHIFT] / limits[SHIFT], scores[SCATTER] / limits[SCATTER])
    frozen = 0.0
    is_lively = sensor.steps >= LIVELY * sensor.readings  # a setpoint or a coarse sensor rests for as long as it likes
    if is_lively and stats.run > 0.0 and each.value == stats.last and sensor.low < each.value < sensor.high:
        frozen = min((stats.run + 1.0) / (SHORTEST_STUCK + RUN_MARGIN * sensor.longest_run**RUN_POWER), MOST_FROZEN)
    each.strangeness = max(deviation, sudden, lasting, frozen, min(trend.last_excess, excess))
    each.momentary = max(size / limits[DEVIATION] * SINGLE, excess)
    trend.last_deviation, trend.last_jump, trend.last_excess = size, jump, excess


@kernel
def score_whole(
    precision: Floats, stats: SensorStats, trends: Trend, work: Assessment, distance: float, count: int, vector: Floats
) -> None:
    """The same for all sensors together, from their Mahalanobis `distance`. It finds small changes in many."""
    sensors = len(precision)
    whole, trend, limits = work[sensors], trends[sensors], stats[sensors].limits
    clipped = min(distance, WHOLE_CLIP)
    shrink = clipped / distance if distance > 0.0 else 1.0
    for j in range(sensors):
        if work[j].takes_part:
            trends[j].residual += SMOOTHING * (shrink * work[j].residual - trends[j].residual)
        vector[j] = trends[j].residual if work[j].takes_part else 0.0
    whole.scores[DEVIATION], trend.last_deviation = min(trend.last_deviation, distance), distance
    whole.scores[SHIFT] = math.sqrt(squared_length(precision, vector) / count)
    whole.strangeness = 0.0
    for score in (DEVIATION, SHIFT):
        whole.strangeness = max(whole.strangeness, whole.scores[score] / limits[score])
    whole.momentary = distance / limits[DEVIATION] * SINGLE


@kernel
def assess(
    machine: Machine,
    baseline: SensorBaseline,
    precision: Floats,
    stats: SensorStats,
    trends: Trend,
    work: Assessment,
    scratch: Scratch,
) -> None:
    """Fill in `work` for the values that it holds, and move the trends on. Nothing else changes."""
    sensors = len(baseline)
    count = find_residuals(machine, baseline, work, scratch.costs)
    if count < sensors:
        marginalise(precision, work, scratch.reduced)
        precision = scratch.reduced
    squared_distance = condition(precision, work, scratch.vectors[0])
    for j in range(sensors + 1):
        work[j].strangeness, work[j].momentary = 0.0, 0.0
    for j in range(sensors):
        if not math.isnan(work[j].residual):
            score_sensor(baseline[j], stats[j], trends[j], work[j])
    work[sensors].takes_part = count > 0
    if count > 0:
        score_whole(precision, stats, trends, work, math.sqrt(squared_distance / count), count, scratch.vectors[0])


@kernel
def novelty_of(stats: SensorStats, work: Assessment, gain: float) -> tuple[float, float]:
    """Return the largest strangeness that has held, and the largest of all, after sensitivity and leniency."""
    lasting = momentary = 0.0
    for j in range(len(stats)):
        if work[j].takes_part:
            factor = gain * math.exp(-stats[j].leniency) if stats[j].leniency > 0.0 else gain
            lasting, momentary = max(lasting, factor * work[j].strangeness), max(momentary, factor * work[j].momentary)
    return min(lasting, MOST_NOVELTY), min(max(lasting, momentary), MOST_NOVELTY)
