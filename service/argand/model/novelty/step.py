"""One reading of one machine: it is judged, and only then learned from."""

import math
from typing import NamedTuple

from argand.model.jit.kernels import kernel
from argand.model.jit.records import Floats
from argand.model.novelty.evidence import DONE, SUSPECTED, follow_departure, let_go, look_for_news, remember, weigh
from argand.model.novelty.learning import SHORTEST_INTERVAL, promote, teach
from argand.model.novelty.limits import calibrate, drop_pending, note_scores, set_limits, stage_norms
from argand.model.novelty.protocol import ALARM, OK, WARMING
from argand.model.novelty.scores import Scratch, assess, novelty_of
from argand.model.novelty.state import (
    DRAFT,
    IN_FORCE,
    NAMED,
    NEWLY_NAMED,
    PRECISION,
    PROTOTYPES,
    Assessment,
    Machine,
    SensorBaseline,
    SensorStats,
    Trend,
)
from argand.model.ticks import HOUR_MS, MINUTE_MS

AFTERGLOW = 0.995  # a novelty below 1 fades by this, so that the gaps in a faint fault rank above health
TEACHES = 1.1  # outside warm-up and incidents, a reading with a higher novelty teaches nothing
CALIBRATE_EVERY = 8
FASTEST_PACE = 100.0


class Watched(NamedTuple):
    """One machine's part of the fleet's state."""

    machine: Machine
    baselines: SensorBaseline
    correlations: Floats
    stats: SensorStats
    trends: Trend
    unnamed_trends: Trend


@kernel
def pace_of(machine: Machine) -> float:
    """Return the readings in a minute, or 1 if they are fewer. Memories stretch by this, so that they span days."""
    if machine.age_ms < HOUR_MS:
        return 1.0
    return float(min(max(machine.seen * MINUTE_MS / machine.age_ms, 1.0), FASTEST_PACE))


@kernel
def judge(it: Watched, trends: Trend, work: Assessment, scratch: Scratch, gain: float) -> tuple[float, float]:
    """Return the novelty that has held, and that with this reading's own. Only `trends` change."""
    if it.machine.next_promotion == 0:  # it has no baseline yet
        return 0.0, 0.0
    assess(it.machine, it.baselines[IN_FORCE], it.correlations[PRECISION], it.stats, trends, work, scratch)
    return novelty_of(it.stats, work, gain)


@kernel
def review(it: Watched, work: Assessment, scratch: Scratch, gain: float) -> None:
    """Judge the reading without the sensors that the open incident names, so that they hide no other fault."""
    for j in range(len(work) - 1):
        work[j].is_left_out = it.stats[j].named == NAMED or it.stats[j].named == NEWLY_NAMED
    judge(it, it.unnamed_trends, work, scratch, gain)
    look_for_news(it.machine, it.stats, it.unnamed_trends, work, gain)
    let_go(it.machine, it.baselines, it.stats, work, gain)
    for j in range(len(work) - 1):
        work[j].is_left_out, work[j].expected = False, work[j].usual


@kernel
def are_scores_healthy(machine: Machine, lasting: float) -> bool:
    """Early in a grace period, a healthy machine's scores tell only of what the baseline has yet to learn."""
    if machine.next_promotion == 0 or machine.status == ALARM:
        return False
    has_settled = machine.status == WARMING or machine.seen - machine.grace_began > 2 * SHORTEST_INTERVAL
    return bool(machine.grace == 0 or (has_settled and lasting < 1.0))


@kernel
def clear_trends(trends: Trend) -> None:
    for j in range(len(trends)):
        trends[j].shift = trends[j].scatter = trends[j].residual = 0.0
        trends[j].has_level = False


@kernel
def admit_in_warm_up(machine: Machine, trends: Trend) -> None:
    """What would open an incident is a new mode. Bring it into force soon, and forget that it was strange."""
    machine.evidence, machine.calm, machine.grace, machine.grace_began = 0.0, 0, SHORTEST_INTERVAL, machine.seen
    machine.next_promotion = min(machine.next_promotion, machine.seen + SHORTEST_INTERVAL // 4)
    clear_trends(trends)


@kernel
def keep_up(it: Watched, pace: float, scratch: Scratch) -> None:
    """Do the upkeep that is due. None is done during an incident."""
    machine = it.machine
    if machine.seen % CALIBRATE_EVERY == 0 and machine.evidence == 0.0:
        calibrate(it.stats, pace)
        if machine.status == WARMING:
            stage_norms(it.stats)
            set_limits(it.stats)
    if machine.seen >= max(machine.next_promotion, 2 * PROTOTYPES):
        promote(machine, it.baselines, it.correlations, it.stats, pace, scratch)
    machine.grace = max(machine.grace - 1, 0)


@kernel
def step(it: Watched, work: Assessment, scratch: Scratch, gain: float, step_ms: float, sets_limits: bool) -> int:
    """Judge the reading in `work`, learn from it, and return the decision that it calls for."""
    machine, stats, pace = it.machine, it.stats, pace_of(it.machine)
    if machine.status == ALARM:
        review(it, work, scratch, gain)
    lasting, momentary = judge(it, it.trends, work, scratch, gain)
    for j in range(len(work) - 1 if machine.status == OK else 0):
        work[j].expected = work[j].usual
    machine.novelty = max(momentary, AFTERGLOW * machine.afterglow)
    machine.afterglow = min(max(lasting, AFTERGLOW * machine.afterglow), 1.0)
    machine.seen += 1

    for j in range(len(stats) if sets_limits and are_scores_healthy(machine, lasting) else 0):
        if work[j].takes_part or (j < len(stats) - 1 and not math.isnan(work[j].residual)):
            note_scores(stats[j], work[j])
    if machine.status != WARMING and momentary >= 1.0:
        follow_departure(machine, it.baselines[IN_FORCE], stats, work, machine.status == OK and machine.evidence == 0.0)
    if machine.status != OK or momentary < TEACHES:
        teach(machine, it.baselines[DRAFT], it.correlations[DRAFT], stats, work, pace, scratch)
    remember(machine, stats, work, gain)

    call = weigh(machine, stats, lasting, step_ms)
    if call == SUSPECTED:
        for j in range(len(stats)):
            drop_pending(stats[j])
        if machine.status == OK:
            machine.incident_peak = lasting
            return call
        admit_in_warm_up(machine, it.trends)
        call = DONE
    if machine.status != ALARM:
        keep_up(it, pace, scratch)
    return call
