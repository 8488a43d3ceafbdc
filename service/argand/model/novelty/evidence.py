"""This module accumulates the evidence for opening, updating or closing a machine's incident."""

import math

from argand.model.jit.kernels import kernel
from argand.model.jit.linalg import fill
from argand.model.novelty.learning import copy_baseline
from argand.model.novelty.limits import strangeness_of, strangest
from argand.model.novelty.relations import assess
from argand.model.novelty.signatures import SLIGHT, WORSE
from argand.model.novelty.state import (
    AVERAGE,
    DEVIATION,
    DRAFT,
    EXCUSED,
    IN_FORCE,
    LARGEST,
    LEVEL,
    ROUGHNESS,
    SHIFT,
    Record,
    Scratch,
    State,
)
from argand.model.novelty.statistics import FAST_RATE, SUSPICIOUS, shifted
from argand.model.ticks import DAY_MS, HOUR_MS

TO_OPEN = 1.7  # An incident opens once the CUSUM of the novelty above 1 reaches this.
TO_CLOSE = 20  # So many calm readings in a row close an incident. Each quick relapse doubles that number.
SHORTEST_PERSISTENCE = 120  # No change has persisted after fewer readings, however far apart they are.
GROWTH = 1.25  # An incident has got worse when its smoothed strangeness has grown by this factor.
JOINING = 1.3  # A sensor joins an open incident at this strangeness.
UPDATE_GAP = 8  # At least so many readings lie between an incident's first two events. The gap then doubles four times.

# A reading can call for one of these decisions from `policy.py`: none, to open an incident, to report news of it, to
# close it as calm, to close it as lasting, or to look for a baseline to borrow.
DONE, SUSPECTED, CHANGED, CALMED, PERSISTED, MAY_BORROW = range(6)


@kernel
def is_suspected(machine: Record, sensors: Record, work: Record, novelty: float) -> bool:
    """Update the CUSUM, S ← max(S + novelty − 1, 0), and say whether it calls for an incident."""
    machine.evidence = max(machine.evidence + novelty - 1.0, 0.0)
    if machine.evidence == 0.0:
        machine.worst_novelty = 0.0
        return False
    note_worst(machine, sensors, work, novelty)
    return bool(machine.evidence >= TO_OPEN)


@kernel
def note_worst(machine: Record, sensors: Record, work: Record, novelty: float) -> None:
    """Keep the reading's values if it has the highest novelty since the evidence began."""
    if novelty > machine.worst_novelty:
        machine.worst_novelty = novelty
        for j in range(len(sensors)):
            sensors[j].worst = work[j].value if sensors[j].is_known else sensors[j].last


@kernel
def follow_named(sensor: Record, each: Record, strangeness: float) -> bool:
    """Update a named sensor's signature, mark it as news if it is much worse, and say if it is back to normal."""
    distance, peak_distance = abs(each.value - each.usual), abs(sensor.peak - sensor.usual_at_peak)
    is_away = distance >= max(peak_distance / WORSE, WORSE * each.spread)
    side = int(each.value < each.usual if is_away or peak_distance == 0.0 else sensor.peak < sensor.usual_at_peak)
    sensor.signature[side] = max(sensor.signature[side], strangeness)
    if strangeness > WORSE * max(sensor.announced, JOINING):
        sensor.is_news, sensor.announced = True, strangeness
    return not is_away


@kernel
def note_peaks(sensors: Record, work: Record) -> None:
    """Keep the reading in which each named sensor was furthest from usual. An angle's two columns go together."""
    for j in range(len(sensors)):
        k = j + work[j].partner
        now = abs(work[j].value - work[j].usual) + abs(work[k].value - work[k].usual)
        peak = abs(sensors[j].peak - sensors[j].usual_at_peak) + abs(sensors[k].peak - sensors[k].usual_at_peak)
        if now >= peak and (sensors[j].is_named or sensors[k].is_named):
            sensors[j].peak, sensors[j].usual_at_peak = work[j].value, work[j].usual
            sensors[k].peak, sensors[k].usual_at_peak = work[k].value, work[k].usual


@kernel
def release_sensor(it: State, j: int) -> None:
    """Stop naming a sensor whose fault has passed, and take back what the incident has taught so far."""
    sensor = it.sensors[j]
    if sensor.announced >= JOINING:
        copy_baseline(it, IN_FORCE, DRAFT)
        sensor.block_lows[LEVEL] = sensor.block_highs[LEVEL] = sensor.centres[LEVEL]
        sensor.block_jump = 0.0
        fill(sensor.block_powers, 0.0)
    sensor.is_named, sensor.announced = j == it.machine.leading_sensor, 0.0


@kernel
def review_sensors(it: State, scratch: Scratch, gain: float) -> bool:
    """Judge the reading without the named sensors, so that they hide no other fault, and name any that joins.

    Return whether all the named sensors are back to normal.
    """
    machine, sensors, work = it.machine, it.sensors, scratch.work
    for j in range(len(sensors)):
        work[j].is_left_out, work[j].is_suspect = sensors[j].is_named, work[j].is_suspect or sensors[j].is_named
    assess(it, scratch)
    are_back, joining, joining_strangeness = sensors[machine.leading_sensor].is_known, -1, 0.0
    for j in range(len(sensors)):
        sensor, each = sensors[j], work[j]
        each.is_left_out = False
        if math.isnan(each.deviation) or each.is_context or sensor.allowance >= LARGEST:
            continue
        factor = gain / (1.0 + sensor.allowance)
        sensor.own_shift = shifted(sensor, sensor.own_shift, each.deviation)
        lasting = factor * max(strangest(sensor, DEVIATION), strangeness_of(sensor, SHIFT, sensor.own_shift))
        now = factor * strangeness_of(sensor, DEVIATION, each.deviation)
        held, sensor.own_strangeness = min(max(lasting, min(now, sensor.own_strangeness)), LARGEST), now
        if sensor.is_named:
            is_back = follow_named(sensor, each, held)
            are_back &= is_back
            sensor.quiet_readings = sensor.quiet_readings + 1.0 if is_back and held < 1.0 else 0.0
            if sensor.quiet_readings == 8 * TO_CLOSE:
                release_sensor(it, j)
        elif held > max(JOINING, joining_strangeness):
            joining, joining_strangeness = j, held
    if joining >= 0:
        sensor = sensors[joining]
        if sensor.signature[0] + sensor.signature[1] == 0.0:  # It has not been named before.
            sensor.peak = sensor.usual_at_peak
            if joining_strangeness >= SLIGHT:  # A person needs half a day to act on this before it persists.
                machine.duration_ms = min(machine.duration_ms, DAY_MS / 2)
        sensor.is_named, sensor.is_news, sensor.announced = True, True, joining_strangeness
        follow_named(sensor, work[joining], joining_strangeness)
        for other in sensors:  # These still hold the joining sensor's effect on the others.
            other.own_shift = other.own_strangeness = 0.0
    note_peaks(sensors, work)
    return bool(are_back)


@kernel
def has_persisted(machine: Record, sensors: Record) -> bool:
    """Say whether an incident has lasted long enough, without growing, to be taken as the new normal.

    A severe one must last for a day, and a slight one for SHORTEST_PERSISTENCE · (worst novelty)² readings. A known
    fault never persists while readings are like it, or while one of its own sensors is away from normal.
    """
    readings, worst = machine.seen - machine.opened_at, machine.worst_novelty
    is_old = machine.duration_ms >= DAY_MS or (worst < SLIGHT and readings >= SHORTEST_PERSISTENCE * worst**2)
    # It must have got no worse in the last two thirds of its life, since a failing bearing can ease for a while.
    is_steady = readings >= WORSE * (machine.worsened_at - machine.opened_at)
    is_held = False
    for sensor in sensors:
        is_held |= sensor.shows_fault and sensor.is_named and sensor.quiet_readings < TO_CLOSE << machine.relapses
    return bool(is_old and is_steady and readings >= SHORTEST_PERSISTENCE and not is_held)


@kernel
def follow_incident(machine: Record, sensors: Record, novelty: float, are_back: bool, step_ms: float) -> int:
    """Add a reading to an open incident, and return the decision that it calls for."""
    readings, is_slight = machine.seen - machine.opened_at, machine.worst_novelty < SLIGHT
    machine.duration_ms += min(step_ms, HOUR_MS)  # A pause counts for little, as nobody could act in it.
    size, is_onset = 0.0, readings <= UPDATE_GAP
    machine.is_abrupt |= is_onset and not is_slight
    for sensor in sensors:
        if sensor.is_named:  # A shift is clipped, so it says nothing of how bad a fault is.
            size = max(size, strangest(sensor, SHIFT), strangeness_of(sensor, LEVEL, sensor.statistics[LEVEL]))
            for statistic in range(AVERAGE, DEVIATION):
                strangeness = strangeness_of(sensor, statistic, sensor.statistics[statistic])
                machine.is_abrupt |= strangeness >= SUSPICIOUS and (is_onset or statistic == ROUGHNESS)
    machine.trend += 2.0 * FAST_RATE * (size - machine.trend)
    if machine.trend > GROWTH * machine.peak_trend:
        machine.peak_trend, machine.worsened_at = machine.trend, machine.seen
    machine.calm_readings = machine.calm_readings + 1 if novelty < 1.0 and (are_back or is_slight) else 0
    if machine.calm_readings >= TO_CLOSE << machine.relapses:
        return CALMED
    if has_persisted(machine, sensors):
        return PERSISTED
    has_news = False
    for sensor in sensors:
        has_news |= sensor.is_news
    if machine.incident == EXCUSED:  # The policy checks regularly that its excuse still holds.
        return CHANGED if has_news or readings % UPDATE_GAP == 0 else DONE
    is_due = machine.seen >= machine.announced_at + (UPDATE_GAP << min(machine.updates, 4))
    return CHANGED if has_news and is_due else DONE
