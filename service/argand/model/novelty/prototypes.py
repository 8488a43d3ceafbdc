"""Where a machine's readings usually lie: a few prototypes, each with a mean and a variance for every sensor.

They are kept by Ward's rule. A reading joins its nearest prototype, unless merging two prototypes would lose less.
So a rare mode keeps its own, and a bent relation gets a chain of them.
"""

import math

from argand.model.jit.kernels import inlined_kernel, kernel
from argand.model.jit.linalg import fill, least
from argand.model.jit.records import Floats
from argand.model.novelty.protocol import ALARM
from argand.model.novelty.state import DRAFT, PROTOTYPES, Assessment, Machine, SensorBaseline

ESTABLISHED = 120.0  # readings; more make a prototype no harder to merge
MEMORY = 1500.0  # readings
COMMON = 30.0  # readings
BYGONE, BYGONE_COST = 600.0, 12.0  # readings out of use, across a change of what is normal; and the squared distance
MOST_COUNTED = 65535.0  # what a count can hold
PRIOR_READINGS = 5.0  # how far a prototype's variance leans on the pooled one
DOUBT = 2.0  # a variance that rests on n readings is larger by DOUBT / n
POOLED_SHARE = 0.4  # of the pooled variance, added to every prototype's
SPREAD_SHARE = 0.02  # and of the sensor's whole variance
METRIC_SHARE = 0.04  # of the whole variance in the metric, or a smooth sensor would take every prototype
STEP_SHARE = 0.5  # of a sensor's smallest step
STICKY_SHARE = 4.0  # and of its square, if the sensor seldom moves
SELDOM = 30.0  # readings for each step
STEADY_TOLERANCE = 0.01  # of the value of a sensor that has never moved
LEAST_VARIANCE = 1e-200
FEWEST_FOR_METRIC = 8  # readings of a sensor, before it has a say in which prototype is nearest
FEWEST_FOR_RANGE = 400  # and before its range is taken to cover the modes
EXCURSION = 0.25  # of a sensor's range
APART = 8.0  # in units of the metric
GLITCH_SIZE, GLITCH_LIFE = 3.0, 1000.0  # a prototype of fewer readings is forgotten after so many without one


@inlined_kernel
def cost_of_ignorance(sensor: SensorBaseline, value: float, bound: float) -> float:
    """A sensor must not escape by way of a prototype that has never seen it, though such a one should learn it."""
    if math.isinf(bound):
        return 1.0
    outside = max(value - sensor.high, sensor.low - value, 0.0) if sensor.readings >= FEWEST_FOR_RANGE else 0.0
    return float(bound * bound + 2.0 * min(outside * sensor.metric, 1e100))


@kernel
def nearest(
    machine: Machine, copy: int, baseline: SensorBaseline, work: Assessment, bound: float, costs: Floats
) -> int:
    """Return the nearest prototype, and leave each one's squared distance in `costs`.

    Past `bound`, a sensor's part grows only slowly, so that one wild sensor does not choose the prototype.
    """
    sizes, last_used, newest = machine.sizes[copy], machine.last_used[copy], 0.0
    for k in range(PROTOTYPES):
        costs[k], newest = 0.0 if sizes[k] > 0.0 else math.inf, max(newest, last_used[k])
    is_guessing = has_witness = False
    for j in range(len(baseline)):
        is_guessing, has_witness = is_guessing or work[j].is_left_out, has_witness or work[j].takes_part
    for j in range(len(baseline)):
        sensor, value = baseline[j], work[j].value
        if work[j].takes_part or (work[j].is_left_out and not (has_witness or math.isnan(value))):
            metric, unseen_cost = sensor.metric, cost_of_ignorance(sensor, value, bound)
            for k in range(PROTOTYPES):
                gap = min(abs(value - sensor.means[k]) * metric, 1e100)
                near = min(gap, bound)
                costs[k] += near * near + (gap - near) if sensor.counts[k] > 0 else unseen_cost
    for k in range(PROTOTYPES if is_guessing else 0):  # a rare or a bygone state is a poor guess at a left-out sensor
        is_bygone = last_used[k] < min(machine.grace_began, newest - BYGONE)
        costs[k] += BYGONE_COST * is_bygone - math.log(min(max(sizes[k], 1.0), COMMON))
    return least(costs)


@inlined_kernel
def spread_in(sensor: SensorBaseline, k: int) -> float:
    """Return a sensor's standard deviation about a prototype."""
    count = float(sensor.counts[k])
    own = (count * sensor.variances[k] + PRIOR_READINGS * sensor.pooled_variance) / (count + PRIOR_READINGS)
    return math.sqrt((own + sensor.added_variance) * (1.0 + DOUBT / max(count, 1.0)))


@inlined_kernel
def blend(sensor: SensorBaseline, k: int, mean: float, variance: float, count: float, memory: float) -> None:
    """Mix `count` readings into a prototype's mean and variance for one sensor."""
    total = sensor.counts[k] + count
    share, offset = count / total, mean - sensor.means[k]
    sensor.means[k] = mean if sensor.counts[k] == 0 else sensor.means[k] + share * offset
    sensor.variances[k] += share * (variance + (1.0 - share) * offset * offset - sensor.variances[k])
    sensor.counts[k] = min(total, memory)


@kernel
def vacate(sizes: Floats, baseline: SensorBaseline, k: int) -> None:
    sizes[k] = 0.0
    for j in range(len(baseline)):
        baseline[j].counts[k], baseline[j].means[k], baseline[j].variances[k] = 0, 0.0, 0.0


@kernel
def cheapest_pair(sizes: Floats, baseline: SensorBaseline, costs: Floats) -> tuple[float, int, int]:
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
            cost = costs[b] / (1.0 / min(sizes[a], ESTABLISHED) + 1.0 / min(sizes[b], ESTABLISHED))
            if cost < lowest:
                lowest, kept, gone = cost, b, a
    return lowest, kept, gone


@kernel
def make_room(machine: Machine, draft: SensorBaseline, memory: float, costs: Floats) -> int:
    """Merge the cheapest pair, and return the place that this frees."""
    sizes, last_used = machine.sizes[DRAFT], machine.last_used[DRAFT]
    machine.founding_cost[DRAFT], kept, gone = cheapest_pair(sizes, draft, costs)
    for j in range(len(draft)):
        sensor = draft[j]
        if sensor.counts[gone] > 0:
            blend(sensor, kept, sensor.means[gone], sensor.variances[gone], float(sensor.counts[gone]), memory)
    sizes[kept], last_used[kept] = min(sizes[kept] + sizes[gone], memory), max(last_used[kept], last_used[gone])
    vacate(sizes, draft, gone)
    return gone


@kernel
def would_fuse_modes(machine: Machine, draft: SensorBaseline, work: Assessment, k: int) -> bool:
    """In an incident, a fault's prototype is the nearest in every mode. A sound sensor tells the modes apart."""
    for j in range(len(draft) if machine.status == ALARM else 0):
        is_sound = work[j].takes_part and work[j].strangeness < 1.0 and draft[j].counts[k] > 0
        if is_sound and abs(work[j].value - draft[j].means[k]) * draft[j].metric > APART:
            return True
    return False


@kernel
def absorb(machine: Machine, draft: SensorBaseline, work: Assessment, pace: float, costs: Floats) -> None:
    """Give the reading to the draft's nearest prototype, or to a new one."""
    sizes, memory, k = machine.sizes[DRAFT], min(MEMORY * pace, MOST_COUNTED), 0
    for j in range(len(draft)):
        work[j].takes_part = not math.isnan(work[j].value)
    while k < PROTOTYPES and sizes[k] > 0.0:
        k += 1
    if k == PROTOTYPES:
        k = nearest(machine, DRAFT, draft, work, math.inf, costs)
        cost = costs[k] / (1.0 + 1.0 / min(sizes[k], ESTABLISHED))
        if cost > machine.founding_cost[DRAFT] or would_fuse_modes(machine, draft, work, k):
            k = make_room(machine, draft, memory, costs)
    sizes[k], machine.last_used[DRAFT, k] = min(sizes[k] + 1.0, memory), machine.seen
    for j in range(len(draft)):
        if work[j].takes_part:
            blend(draft[j], k, work[j].value, 0.0, 1.0, memory)


@kernel
def forget_glitches(machine: Machine, draft: SensorBaseline) -> None:
    for k in range(PROTOTYPES):
        if 0.0 < machine.sizes[DRAFT, k] < GLITCH_SIZE and machine.seen - machine.last_used[DRAFT, k] > GLITCH_LIFE:
            vacate(machine.sizes[DRAFT], draft, k)


@kernel
def forget_excursion(machine: Machine, draft: SensorBaseline, before: SensorBaseline, j: int) -> None:
    """Drop the prototypes in which sensor j lies well outside the range that it had `before`."""
    sensor, margin = draft[j], EXCURSION * (before.high - before.low)
    for k in range(PROTOTYPES):
        if sensor.counts[k] > 0 and not before.low - margin <= sensor.means[k] <= before.high + margin:
            vacate(machine.sizes[DRAFT], draft, k)
    sensor.low, sensor.high = max(sensor.low, before.low - margin), min(sensor.high, before.high + margin)


@inlined_kernel
def rounding_variance(sensor: SensorBaseline) -> float:
    """Return the variance that keeps one step of a coarse sensor from being strange."""
    if sensor.resolution == 0.0:
        return float((STEADY_TOLERANCE * sensor.low) ** 2 + LEAST_VARIANCE)
    stickiness = 1.0 - SELDOM * sensor.steps / max(sensor.readings, 1.0)
    return float(sensor.resolution**2 * max(STEP_SHARE**2, STICKY_SHARE * stickiness) + LEAST_VARIANCE)


@kernel
def fit_scales(sensor: SensorBaseline) -> None:
    """Work out a sensor's variances and its metric from the prototypes. Far, light ones are left out."""
    heaviest = 0
    for k in range(PROTOTYPES):
        heaviest = k if sensor.counts[k] > sensor.counts[heaviest] else heaviest
    origin = sensor.means[heaviest]  # measured from one of its own values, a constant stays exact
    centre, reach, within, between = 0.0, math.inf, 0.0, 0.0
    for _ in range(3):
        total = first = second = within = 0.0
        for k in range(PROTOTYPES):
            offset = sensor.means[k] - origin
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
    sensor.pooled_variance = within
    floor = rounding_variance(sensor)
    sensor.added_variance = POOLED_SHARE * within + SPREAD_SHARE * (within + between) + floor
    sensor.metric = (
        1.0 / math.sqrt(within + METRIC_SHARE * (within + between) + floor)
        if sensor.readings >= FEWEST_FOR_METRIC
        else 0.0
    )


@kernel
def refit(machine: Machine, draft: SensorBaseline, costs: Floats) -> None:
    """Bring the draft's scales up to date with its prototypes."""
    for j in range(len(draft)):
        fit_scales(draft[j])
    machine.founding_cost[DRAFT] = cheapest_pair(machine.sizes[DRAFT], draft, costs)[0]
