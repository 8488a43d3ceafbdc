"""One reading of one machine is judged here, and only then learned from."""

import math

from argand.model.jit.kernels import kernel
from argand.model.jit.linalg import clamp
from argand.model.jit.records import Floats
from argand.model.novelty.evidence import DONE, SUSPECTED, follow_incident, is_suspected, note_worst, review_sensors
from argand.model.novelty.learning import SHORTEST_BLOCK, end_block, is_sentinel, pace_of
from argand.model.novelty.limits import LONE_DEVIATION, note_in_block, restart_record, strangeness_of, strangest
from argand.model.novelty.prototypes import absorb, refit
from argand.model.novelty.relations import assess, learn_relations
from argand.model.novelty.signatures import SLIGHT
from argand.model.novelty.state import (
    AVERAGE,
    CLOSED,
    DEVIATION,
    DRAFT,
    IN_FORCE,
    JUMP,
    LARGEST,
    LEVEL,
    PROTOTYPES,
    ROUGHNESS,
    STATISTICS,
    Record,
    Scratch,
    State,
)
from argand.model.novelty.statistics import AVERAGING_MS, follow_deviation, follow_value
from argand.model.novelty.verdicts import WARMING
from argand.model.settings import WARM_UP_READINGS

MOST_TAUGHT = 0.3  # One block moves a limit outwards by at most this share of its margin.
MOST_TAUGHT_WHEN_NORMAL = 1.0  # This share holds instead in warm-up, and for an incident that is learned.
NEW_MODE = 110.0  # In warm-up, a reading with this mean squared distance from its prototype begins a new mode.
REFIT_GAP = 60  # No block ends in an incident, so the draft's scales are fitted again after so many readings.
FAULT_DISTANCE = 1.3  # A reading is a known fault only if its mean squared distance from the prototypes is above this.
FAULT_RATIO = 2.5  # It must also exceed this multiple of its squared distance from an example of the fault.
PAUSE = 10.0  # A gap between readings is a pause if it exceeds AVERAGING_MS and is so many times the mean gap.
MATURE = 1000  # After so many readings, a baseline learns from a sample of them, which saves a third of the time.
SAMPLED = 0.25  # The sample is this share of the readings.
FAR = 3.0  # A reading with this mean squared distance from its prototype is always in the sample.
GOLDEN_RATIO = (5.0**0.5 + 1.0) / 2.0  # Its multiples give a sample that falls in step with no cycle.


@kernel
def load_reading(it: State, work: Record, row: Floats, has_context: bool) -> int:
    """Put a row in the working space, and return how many values are known.

    A sentinel counts as unknown wherever it would be learned unjudged, as in warm-up.
    """
    known = 0
    for j in range(len(row)):
        sensor, each, value = it.sensors[j], work[j], clamp(row[j], 1e100)
        is_trusted = it.machine.status == WARMING or sensor.allowance > 0.0 or sensor.readings == 0.0
        each.value = math.nan if (is_trusted or sensor.ignores_sentinels) and is_sentinel(sensor, value) else value
        each.usual = each.residual = each.deviation = each.strangeness = math.nan
        is_doubted = sensor.allowance > 0.0 or sensor.is_patchy or (has_context and not each.is_context)
        each.is_suspect = each.is_left_out or is_doubted
        known += not math.isnan(each.value)
    return known


@kernel
def nearest_fault(baseline: Record, work: Record, faults: Floats, distance: float) -> tuple[int, float]:
    """Return the nearest example of a known fault, and the reading's likeness to it. From 1 up, that is a match.

    `distance` is the reading's squared distance from its prototype. The likeness is about its ratio to the example's.
    """
    best, best_cost, least = -1, math.inf, FAULT_DISTANCE * len(baseline)
    if distance > least:
        for index in range(len(faults)):
            cost = 0.0
            for j in range(len(baseline)):
                gap = (work[j].value - faults[index, j]) * baseline[j].metric
                cost += 0.0 if math.isnan(gap) else gap * gap
            if cost < best_cost:
                best, best_cost = index, cost
    return best, min(distance / (FAULT_RATIO * best_cost + least), SLIGHT)


@kernel
def judge_alone(it: State, scratch: Scratch, gain: float) -> float:
    """Return the novelty of the reading by itself, as if the machine had no recent past."""
    novelty = 0.0
    for j in range(len(it.sensors)):
        sensor, each = it.sensors[j], scratch.work[j]
        each.strangeness = strangeness_of(sensor, LEVEL, each.value)
        if not math.isnan(each.deviation):
            each.strangeness = max(each.strangeness, LONE_DEVIATION * strangeness_of(sensor, DEVIATION, each.deviation))
        if each.takes_part and not each.is_context:
            novelty = max(novelty, each.strangeness / (1.0 + sensor.allowance))
    return min(gain * novelty, LARGEST)


@kernel
def start_sensor(sensor: Record) -> None:
    """Begin a new sensor's records from the median of its first three values."""
    if sensor.readings == 1.0:
        sensor.before_last = sensor.statistics[LEVEL] = sensor.last
    sensor.smoothed = sensor.statistics[LEVEL]
    sensor.statistics[JUMP] = sensor.statistics[ROUGHNESS] = 0.0
    restart_record(sensor, LEVEL, sensor.smoothed)
    restart_record(sensor, AVERAGE, sensor.smoothed)


@kernel
def warm_up_unseen(machine: Record, sensors: Record, work: Record) -> None:
    """Start a warm-up for each sensor that the nearest prototype has never seen. It is new, or new to this mode."""
    for j in range(len(sensors)):
        if math.isnan(work[j].usual) and not math.isnan(work[j].value) and sensors[j].allowance < LARGEST:
            sensors[j].allowance, sensors[j].warms_until = LARGEST, machine.seen + WARM_UP_READINGS
            machine.changed_at, machine.changed_ms = machine.seen, machine.age_ms
            machine.block_ends_at = min(machine.block_ends_at, machine.seen + int(SHORTEST_BLOCK))


@kernel
def judge(machine: Record, sensors: Record, work: Record, step_ms: float, gain: float) -> tuple[float, float]:
    """Update the statistics. Return the largest strangeness of any, and the largest of this reading's deviations."""
    averaging = max(step_ms / (step_ms + AVERAGING_MS), 1.0 / (machine.seen + 1.0))
    is_after_pause = step_ms > AVERAGING_MS and step_ms * machine.seen > PAUSE * machine.age_ms
    novelty = momentary = 0.0
    for j in range(len(sensors)):
        sensor, each = sensors[j], work[j]
        sensor.is_known = not math.isnan(each.value)
        if sensor.is_known:
            sensor.readings += 1.0
            if is_after_pause:  # It may have moved by any amount meanwhile.
                sensor.last = sensor.before_last = sensor.smoothed = sensor.statistics[LEVEL] = each.value
            follow_value(sensor, each.value, averaging)
            follow_deviation(sensor, 0.0 if math.isnan(each.deviation) else each.deviation)
        if sensor.is_known and sensor.readings > 3.0 and sensor.allowance < LARGEST and not each.is_context:
            factor = gain / (1.0 + sensor.allowance) if sensor.allowance > 0.0 else gain
            novelty = max(novelty, factor * strangest(sensor, STATISTICS))
            momentary = max(momentary, factor * LONE_DEVIATION * sensor.last_deviation * sensor.scales[DEVIATION])
    return novelty, min(momentary, LARGEST)


@kernel
def teach(it: State, scratch: Scratch) -> None:
    """Teach the draft the current reading. An incident teaches no correlations, as it has left the baseline behind."""
    machine, work, pace = it.machine, scratch.work, pace_of(it.machine)
    for j in range(len(work)):
        work[j].is_suspect = False
        if machine.incident != CLOSED and is_sentinel(it.sensors[j], work[j].value):
            return
    if machine.incident == CLOSED:
        learn_relations(it.correlations[DRAFT], it.baselines[DRAFT], work, pace, scratch.vectors)
    absorb(it.prototypes[DRAFT], it.baselines[DRAFT], work, machine.seen, pace, scratch.costs)
    if machine.seen == PROTOTYPES or (machine.incident != CLOSED and machine.seen % REFIT_GAP == 0):
        refit(it.prototypes[DRAFT], it.baselines[DRAFT], scratch.costs)


@kernel
def step(it: State, scratch: Scratch, config: Record, faults: Floats, step_ms: float) -> int:
    """Judge the reading in the working space, learn from it, and return the decision that it calls for."""
    machine, sensors, work = it.machine, it.sensors, scratch.work
    distance = assess(it, scratch) if machine.block_ends_at > 0 else 0.0
    likeness = nearest_fault(it.baselines[IN_FORCE], work, faults, distance)[1]
    if machine.block_ends_at > 0 and machine.status != WARMING:
        warm_up_unseen(machine, sensors, work)
    if machine.status == WARMING and distance > NEW_MODE * len(sensors):
        machine.block_ends_at = min(machine.block_ends_at, machine.block_began_at + int(SHORTEST_BLOCK))
        for each in work:  # These tell only of what the baseline has yet to learn.
            each.deviation = each.residual = math.nan
    novelty, momentary = judge(machine, sensors, work, step_ms, config.gain)
    novelty, is_fault = max(novelty, likeness), config.is_fault or likeness >= 1.0
    machine.seen, machine.was_fault = machine.seen + 1, config.is_fault
    machine.novelty = max(novelty, momentary)
    is_sampled = machine.seen < machine.changed_at + MATURE or machine.seen * GOLDEN_RATIO % 1.0 < SAMPLED
    for sensor in sensors:
        is_sampled |= sensor.is_known and sensor.readings < MATURE
        if sensor.is_known and sensor.readings <= 3.0:
            start_sensor(sensor)
        elif sensor.is_known and not is_fault:
            note_in_block(sensor)
            if machine.age_ms < 2.0 * AVERAGING_MS:  # The average has yet to settle, so it sets no records.
                restart_record(sensor, AVERAGE, sensor.statistics[AVERAGE])

    if machine.incident != CLOSED:
        note_worst(machine, sensors, work, novelty)
        machine.is_known_fault |= config.is_fault
        are_back = review_sensors(it, scratch, config.gain)
        if is_fault:  # The reading does not say which sensors are the fault's, so the first stands for them.
            sensors[machine.leading_sensor].shows_fault, sensors[machine.leading_sensor].quiet_readings = True, 0.0
        decision = follow_incident(machine, sensors, novelty, are_back, step_ms)
        if not is_fault:
            teach(it, scratch)
        return decision
    is_warming = machine.status == WARMING
    if not is_fault and (is_warming or machine.novelty < 1.0) and (is_sampled or distance > FAR * len(sensors)):
        teach(it, scratch)
    if is_suspected(machine, sensors, work, novelty):
        if not is_warming:
            return SUSPECTED
        machine.block_ends_at = min(machine.block_ends_at, machine.block_began_at + int(SHORTEST_BLOCK))
    if machine.seen >= max(machine.block_ends_at, 2 * PROTOTYPES) and (is_warming or machine.evidence == 0.0):
        end_block(it, scratch, MOST_TAUGHT_WHEN_NORMAL if is_warming else MOST_TAUGHT, is_warming)
    return DONE
