"""A few prototypes say where a machine's readings usually lie. Each has a mean and a variance for every sensor.

They are kept by Ward's rule. A reading joins its nearest prototype, unless merging two prototypes would lose less.
So a rare mode keeps its own, and a bent relation gets a chain of them.
"""

import math

from argand.model.jit.kernels import inlined_kernel, kernel
from argand.model.jit.linalg import argmin, fill
from argand.model.jit.records import Floats
from argand.model.novelty.state import LARGEST, PROTOTYPES, Record

PROTOTYPE_MEMORY = 750.0  # This is in readings. More make a prototype no harder to move or merge.
SUSPECT_COST = 9.0  # A *suspect* sensor, whose value may be at fault, adds hardly more than this to a squared distance.
LEFT_OUT_WEIGHT = 0.1  # A sensor that is left out adds this share of that, which only breaks near ties.
COMMON = 30.0  # Up to so many readings, a larger prototype is a likelier guess at a sensor that is left out.
PRIOR_READINGS = 5.0  # A prototype's variance shrinks towards the pooled variance, which counts as so many readings.
POOLED_SHARE = 1.4  # This multiple of the pooled variance is added to every prototype's.
SPREAD_SHARE = 0.005  # So is this share of the sensor's whole variance, or a smooth sensor would take every prototype.
LEAST_MOVING_SHARE = 0.03  # A sensor that moves in a smaller share of its readings is coarse, or a set point.
STEADY_TOLERANCE = 0.01  # A sensor that has never moved is given this share of its value as its spread.


@kernel
def nearest(prototypes: Record, baseline: Record, work: Record, changed_at: float, costs: Floats) -> int:
    """Return the nearest prototype, and leave each one's squared distance in `costs`.

    If a sensor is left out, a prototype costs more for being rare, or unused since normal changed at `changed_at`.
    """
    for k in range(PROTOTYPES):
        costs[k] = 0.0 if prototypes.sizes[k] > 0.0 else math.inf
    is_guess = False
    for each in work:
        is_guess |= each.is_left_out
    if is_guess:
        for k in range(PROTOTYPES):
            costs[k] += SUSPECT_COST * (prototypes.last_used_at[k] < changed_at) - math.log(
                min(max(prototypes.sizes[k], 1.0), COMMON)
            )
    for j in range(len(baseline)):
        sensor, value, metric = baseline[j], work[j].value, baseline[j].metric
        if math.isnan(value):
            continue
        if work[j].is_suspect:
            weight = LEFT_OUT_WEIGHT if work[j].is_left_out else 1.0
            for k in range(PROTOTYPES):
                mean = sensor.means[k] if sensor.counts[k] > 0 else sensor.last_taught
                gap = min(abs(value - mean) * metric, LARGEST)
                bounded = SUSPECT_COST + math.sqrt(gap)
                costs[k] += weight * (min(gap * gap, bounded) if sensor.counts[k] > 0 else SUSPECT_COST + bounded)
        else:
            for k in range(PROTOTYPES):
                gap = min(abs(value - sensor.means[k]) * metric, LARGEST)
                costs[k] += gap * gap if sensor.counts[k] > 0 else 1.0
    return argmin(costs)


@inlined_kernel
def spread_in(sensor: Record, k: int) -> float:
    """Return a sensor's standard deviation about a prototype."""
    count = float(sensor.counts[k])
    own = (count * sensor.variances[k] + PRIOR_READINGS * sensor.pooled_variance) / (count + PRIOR_READINGS)
    return math.sqrt(own + sensor.added_variance)


@inlined_kernel
def blend(sensor: Record, k: int, mean: float, variance: float, count: float, memory: float) -> None:
    """Pool `count` readings into a prototype's mean and variance for one sensor, by Welford's update."""
    total = sensor.counts[k] + count
    share, offset = count / total, mean - sensor.means[k]
    sensor.means[k] = mean if sensor.counts[k] == 0 else sensor.means[k] + share * offset
    sensor.variances[k] += share * (variance + (1.0 - share) * offset * offset - sensor.variances[k])
    sensor.counts[k] = min(total, memory, 65535.0)


@kernel
def vacate(prototypes: Record, baseline: Record, k: int) -> None:
    prototypes.sizes[k] = 0.0
    for j in range(len(baseline)):
        baseline[j].counts[k], baseline[j].means[k], baseline[j].variances[k] = 0, 0.0, 0.0


@kernel
def cheapest_pair(sizes: Floats, baseline: Record, costs: Floats) -> tuple[float, int, int]:
    """Return Ward's cost, distance² / (1/n₁ + 1/n₂), of the two prototypes that lose least by merging, and the two."""
    lowest, kept, gone = math.inf, 0, 1
    for a in range(1, PROTOTYPES):
        fill(costs, 0.0)
        for j in range(len(baseline)):
            sensor = baseline[j]
            mean, metric = sensor.means[a], sensor.metric if sensor.counts[a] > 0 else 0.0
            for b in range(PROTOTYPES):
                gap = min(abs(mean - sensor.means[b]) * metric, 1e100)
                costs[b] += gap * gap if sensor.counts[b] > 0 else 0.0
        for b in range(a):
            cost = costs[b] / (1.0 / sizes[a] + 1.0 / sizes[b])
            if cost < lowest:
                lowest, kept, gone = cost, b, a
    return lowest, kept, gone


@kernel
def make_room(prototypes: Record, draft: Record, memory: float, costs: Floats) -> int:
    """Merge the cheapest pair of prototypes, and return the index that this frees."""
    sizes, last_used = prototypes.sizes, prototypes.last_used_at
    prototypes.founding_cost, kept, gone = cheapest_pair(sizes, draft, costs)
    for j in range(len(draft)):
        sensor = draft[j]
        if sensor.counts[gone] > 0:
            blend(sensor, kept, sensor.means[gone], sensor.variances[gone], float(sensor.counts[gone]), memory)
    sizes[kept], last_used[kept] = min(sizes[kept] + sizes[gone], memory), max(last_used[kept], last_used[gone])
    vacate(prototypes, draft, gone)
    return gone


@kernel
def absorb(prototypes: Record, draft: Record, work: Record, seen: int, pace: float, costs: Floats) -> None:
    """Give the reading to the draft's nearest prototype, or to a new one."""
    sizes, memory, k = prototypes.sizes, PROTOTYPE_MEMORY * pace, argmin(prototypes.sizes)
    if sizes[k] > 0.0:
        k = nearest(prototypes, draft, work, 0.0, costs)
        if costs[k] / (1.0 + 1.0 / sizes[k]) > prototypes.founding_cost:
            k = make_room(prototypes, draft, memory, costs)
    sizes[k], prototypes.last_used_at[k] = min(sizes[k] + 1.0, memory), seen
    for j in range(len(draft)):
        sensor, value = draft[j], work[j].value
        if not math.isnan(value):
            blend(sensor, k, value, 0.0, 1.0, memory)
            step = abs(value - sensor.last_taught) if sensor.taught > 0.0 else 0.0
            if step > 0.0 and not 0.0 < sensor.resolution < step:
                sensor.resolution = step
            sensor.last_taught, sensor.steps, sensor.taught = value, sensor.steps + (step > 0.0), sensor.taught + 1.0


@inlined_kernel
def rounding_variance(sensor: Record) -> float:
    """Return the variance that keeps one step of a coarse sensor from being strange."""
    step = sensor.resolution if sensor.resolution > 0.0 else 2.0 * STEADY_TOLERANCE * sensor.last_taught
    is_coarse = 0.0 < sensor.steps < LEAST_MOVING_SHARE * sensor.taught
    return float(step * step * (4.0 if is_coarse else 0.25) + 1e-200)


@kernel
def fit_scales(sensor: Record) -> None:
    """Work out a sensor's variances and its metric. Sigma clipping leaves out the prototypes of far glitches."""
    centre, reach, within, between = 0.0, math.inf, 0.0, 0.0
    for _ in range(3):
        total = first = second = within = 0.0
        for k in range(PROTOTYPES):
            offset = sensor.means[k] - sensor.last_taught  # Measured from one of its values, a constant stays exact.
            if sensor.counts[k] > 0 and (offset - centre) ** 2 <= reach:
                total += sensor.counts[k]
                first += sensor.counts[k] * offset
                second += sensor.counts[k] * offset * offset
                within += sensor.counts[k] * sensor.variances[k]
        if total == 0.0:
            break
        centre, within = first / total, within / total
        between = max(second / total - centre * centre, 0.0)
        reach = 16.0 * (between + within)
    floor = SPREAD_SHARE * (within + between) + rounding_variance(sensor)
    sensor.pooled_variance, sensor.added_variance = within, POOLED_SHARE * within + floor
    sensor.metric = 1.0 / math.sqrt(within + 2.0 * floor) if sensor.taught >= PRIOR_READINGS else 0.0


@kernel
def refit(prototypes: Record, draft: Record, costs: Floats) -> None:
    """Bring the draft's scales up to date with its prototypes."""
    for j in range(len(draft)):
        fit_scales(draft[j])
    prototypes.founding_cost = cheapest_pair(prototypes.sizes, draft, costs)[0]
