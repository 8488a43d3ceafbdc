"""What a machine's readings add up to: the case for opening, updating or closing an incident."""

import math

from argand.model.jit.kernels import kernel
from argand.model.jit.linalg import clamp
from argand.model.novelty.protocol import ALARM, OK
from argand.model.novelty.prototypes import forget_excursion, rounding_variance
from argand.model.novelty.state import (
    DRAFT,
    NEWLY_NAMED,
    NEXT,
    NOT_NAMED,
    ON_TRIAL,
    STRANGE,
    Assessment,
    Machine,
    SensorBaseline,
    SensorStats,
    Trend,
)
from argand.model.ticks import DAY_MS, HOUR_MS

TO_OPEN = 2.3  # the summed excess of the novelty over 1
TO_CLOSE = 20  # calm readings in a row, doubled for each relapse
SHORTEST_PERSISTENCE = 120  # readings, however far apart they are
MILD = 2.5  # what recovers from a lower novelty showed only the edge of what is normal
TO_PASS = 160  # quiet readings in a row, after which a sensor's part in an incident is over
MOST_REPRIEVES = 4  # updates; a sensor that joins later no longer puts off the incident's end
JOINING = 1.3  # the strangeness at which a sensor joins an open incident
WORSE = 3.0  # times the strangeness that was last announced
FIRST_UPDATE_GAP, LONGEST_UPDATE_GAP = 8, 128  # readings; the gap doubles with each update
HEADROOM = 3.0  # times its strangeness, that a sensor is allowed in a grace period
SETTLED = 0.6  # the strangeness below which an accepted change has been learned
FASTEST_SPREAD = 0.15  # the most that the logarithm of a leniency grows in one reading

DONE, SUSPECTED, WORSENED, CALMED, PERSISTED, MAY_BORROW = range(6)  # the decisions that a reading can call for


@kernel
def is_settling(machine: Machine) -> bool:
    return bool(machine.grace > 0 and machine.calm < TO_CLOSE)


@kernel
def allow_for_spread(machine: Machine, stats: SensorStats, work: Assessment, gain: float) -> None:
    """An accepted change may still be spreading, so leniency keeps ahead of it until the machine has settled."""
    worst = 0.0
    for j in range(len(stats)):
        each = stats[j]
        if each.leniency > 0.0 and work[j].takes_part:
            worst = max(worst, gain * work[j].strangeness)
            wanted = math.log(max(HEADROOM * gain * work[j].strangeness, 1.0))
            each.leniency = max(each.leniency, min(wanted, each.leniency + FASTEST_SPREAD))
            each.leniency_step = each.leniency / machine.grace
    machine.calm = machine.calm + 1 if worst < SETTLED else 0


@kernel
def remember(machine: Machine, stats: SensorStats, work: Assessment, gain: float) -> None:
    """Note what later readings and decisions need of this one."""
    for j in range(len(stats)):
        each, now = stats[j], work[j]
        each.leniency = max(each.leniency - each.leniency_step, 0.0)
        each.is_known = not math.isnan(now.value)
        if each.is_known:
            each.strangeness = gain * max(now.strangeness, now.momentary if now.momentary >= 1.0 else 0.0)
            each.recent_worst = max(0.99 * each.recent_worst, gain * now.strangeness)
            each.run, each.last = each.run + 1.0 if now.value == each.last else 0.0, now.value
    if machine.status == OK and is_settling(machine):
        allow_for_spread(machine, stats, work, gain)


@kernel
def follow_departure(
    machine: Machine, baseline: SensorBaseline, stats: SensorStats, work: Assessment, is_first: bool
) -> None:
    """Keep each sensor's peak and mean residual over a spell of strange readings."""
    machine.strange_readings = 1 if is_first else machine.strange_readings + 1
    for j in range(len(stats) - 1):
        each, now = stats[j], work[j]
        if is_first:
            each.peak, each.peak_distance, each.departure = each.last, 0.0, 0.0
        if not math.isnan(now.residual):
            noise = math.sqrt(baseline[j].pooled_variance + rounding_variance(baseline[j]))
            departure = clamp(now.residual * now.spread / noise, 1e6)
            each.departure += (departure - each.departure) / machine.strange_readings
            partner = work[j + now.partner]
            distance = abs(now.value - now.usual) + (abs(partner.value - partner.usual) if now.partner else 0.0)
            if distance >= each.peak_distance:
                each.peak, each.peak_distance = now.value, distance


@kernel
def look_for_news(machine: Machine, stats: SensorStats, trends: Trend, work: Assessment, gain: float) -> None:
    """With the named sensors left out, name the strangest other one if it is strange, and note any that is worse."""
    joining, worst = -1, JOINING
    for j in range(len(stats) - 1):
        each, strangeness = stats[j], gain * work[j].strangeness * math.exp(-stats[j].leniency)
        if work[j].is_left_out:
            if machine.seen <= machine.announced_at + 2:
                each.announced = max(each.announced, strangeness)
            elif strangeness > WORSE * max(each.announced, JOINING):
                each.named, each.announced, machine.has_news = NEWLY_NAMED, strangeness, True
        elif work[j].takes_part and strangeness > worst:
            joining, worst = j, strangeness
    if joining >= 0:
        stats[joining].named, stats[joining].announced, machine.has_news = NEWLY_NAMED, worst, True
        if worst >= MILD and machine.updates < MOST_REPRIEVES:  # a person needs time to act on this too
            machine.incident_ms = min(machine.incident_ms, DAY_MS / 2)
        for j in range(len(stats)):  # they hold what the newcomer did to the others
            trends[j].shift = trends[j].scatter = trends[j].last_deviation = 0.0


@kernel
def let_go(machine: Machine, baselines: SensorBaseline, stats: SensorStats, work: Assessment, gain: float) -> None:
    """Take back what a sensor's fault has taught once it has passed, and stop naming the sensor unless it leads."""
    for j in range(len(stats) - 1):
        each = stats[j]
        is_quiet = work[j].is_left_out and gain * work[j].strangeness < max(each.announced / WORSE, 1.0)
        each.quiet = each.quiet + 1.0 if is_quiet else 0.0
        if each.quiet == TO_PASS and each.announced >= JOINING:
            forget_excursion(machine, baselines[DRAFT], baselines[NEXT, j], j)
        # One that is only milder in this mode would be news again in the next.
        if each.quiet == TO_PASS and each.announced >= MILD > gain * work[j].strangeness:
            each.named, each.announced = each.named if j == machine.leading_sensor else NOT_NAMED, 0.0
            each.sentinels = STRANGE if each.sentinels == ON_TRIAL else each.sentinels


@kernel
def weigh(machine: Machine, stats: SensorStats, novelty: float, step_ms: float) -> int:
    """Add a reading to the case for opening or closing an incident, and return the decision that it calls for."""
    if machine.status != ALARM:
        machine.evidence = max(machine.evidence + novelty - 1.0, 0.0)
        return SUSPECTED if machine.evidence >= TO_OPEN else DONE
    machine.incident_readings += 1
    machine.incident_peak = max(machine.incident_peak, novelty)
    machine.incident_ms += min(step_ms, HOUR_MS)  # nobody could act on a machine that was off
    if novelty >= 1.0:
        machine.calm = 0
    elif stats[machine.leading_sensor].is_known:
        machine.calm += 1
    if machine.calm >= TO_CLOSE * 2**machine.relapses:
        return CALMED
    if machine.incident_ms >= DAY_MS and machine.incident_readings >= SHORTEST_PERSISTENCE:
        return PERSISTED
    gap = min(FIRST_UPDATE_GAP << min(machine.updates, 10), LONGEST_UPDATE_GAP)
    return WORSENED if machine.has_news and machine.seen >= machine.announced_at + gap else DONE
