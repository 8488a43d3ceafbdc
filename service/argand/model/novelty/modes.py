"""A machine's states: how one is founded, how it learns, and when a strange one is really a mode."""

import math

from argand.model.jit.kernels import inlined_kernel, kernel
from argand.model.jit.linalg import clamp
from argand.model.jit.records import Floats
from argand.model.novelty.protocol import WARMING
from argand.model.novelty.state import (
    KNOWN,
    MOST_KNOWN,
    NO_SLOT,
    PENDING,
    RECENT,
    STATE_SLOTS,
    VACANT,
    MachineState,
    SensorStats,
    SensorStatsRow,
)

LARGEST = 1e140  # values are cut here, so that their squares stay finite
SMALLEST_TOLERANCE = 1e-150
MISFIT = 5.0  # tolerances; a reading this far off in any sensor does not fit the state
WINSOR = 3.5  # standard deviations; no reading teaches more than this
MOST_WIDENING = 12.0
STEP_SHARE = 0.8  # one step of a quantised sensor is at most this many tolerances
DOUBT = 6.0  # a state that rests on n readings is wider by DOUBT / n
SEED_COUNT = 3.0
MEAN_MEMORY, SPREAD_MEMORY, PENDING_MEMORY = 500.0, 2000.0, 40.0  # readings
WANDERING = 0.3  # a sensor with less jitter than this wanders
REFRESH_EVERY = 7  # readings between updates of a settled state's tolerances
PEERS = 32
STRIDE_QUANTILE = 0.8
FIRST_STEPS = 5


@inlined_kernel
def sharpness(gauge: SensorStats, slot: int, quantum: float) -> float:
    """Return 1 / tolerance, where the tolerance is never less than about one step of the sensor."""
    sharp = float(gauge.sharpness[slot])
    return STEP_SHARE / quantum if sharp * quantum > STEP_SHARE else sharp


@inlined_kernel
def set_tolerance(gauge: SensorStats, slot: int) -> None:
    """Set the tolerance to σ · √((1 + φ) / (1 − φ)), the long-run spread of a sensor with autocorrelation φ."""
    widening = min(max(2.0 / (float(gauge.jitter[slot]) + 1e-9) - 1.0, 1.0), MOST_WIDENING * MOST_WIDENING)
    tolerance = math.sqrt(gauge.variance[slot] * widening) * (1.0 + DOUBT / float(gauge.count[slot]))
    gauge.sharpness[slot] = 1.0 / max(tolerance, SMALLEST_TOLERANCE)


@inlined_kernel
def track_stride(gauge: SensorStats, step: float) -> None:
    """Nudge the stride towards its quantile. It starts as the least of a few steps, so that no glitch sets it."""
    gauge.steps += 1
    if gauge.steps <= FIRST_STEPS:
        gauge.stride = gauge.quantum if gauge.steps == FIRST_STEPS else 0.0
        return
    rate = 0.1 + 100.0 / (gauge.steps + 10.0)
    most, least = gauge.stride * (1.0 + rate * STRIDE_QUANTILE), gauge.stride / (1.0 + rate * (1.0 - STRIDE_QUANTILE))
    gauge.stride = min(max(step, least), most, 1e6 * step)  # far above any step, it can only have come from glitches


@kernel
def misfits(gauges: SensorStatsRow, slot: int, row: Floats) -> int:
    """Count the sensors in which a reading is outside a state's own spread, and by more than a common step."""
    outside = 0
    for j in range(len(gauges)):
        gauge = gauges[j]
        gap = abs(row[j] - gauge.centre[slot])
        if gap * gap > MISFIT * MISFIT * gauge.variance[slot] and gauge.count[slot] > 0.0:
            spread = math.sqrt(gauge.variance[slot]) * (1.0 + DOUBT / gauge.count[slot])
            outside += gap > MISFIT * spread and gap > max(2.0 * gauge.stride, 1.5 * gauge.quantum)
    return outside


@kernel
def recent_level(gauge: SensorStats) -> float:
    """Return the median of the last five values, which two glitches cannot move."""
    level = math.inf
    for i in range(5):
        at_most = 0
        for k in range(5):
            at_most += gauge.recent[k] <= gauge.recent[i]
        if at_most >= 3:
            level = min(level, gauge.recent[i])
    return level


@kernel
def recent_noise(gauge: SensorStats, level: float) -> float:
    """Guess σ as the third largest recent step, since a change of mode makes one large step and a glitch two.

    The median distance from the level bounds it, in case there were more glitches.
    """
    first = second = third = 0.0
    for i in range(RECENT - 1):
        step = abs(gauge.recent[i] - gauge.recent[i + 1])
        first, second, third = max(first, step), max(second, min(first, step)), max(third, min(second, step))
    for i in range(RECENT):
        distance, within = abs(gauge.recent[i] - level), 0
        for k in range(RECENT):
            within += abs(gauge.recent[k] - level) <= distance
        if within > RECENT // 2:
            third = min(third, MISFIT * distance)
    return third


@kernel
def seed(gauge: SensorStats, slot: int) -> None:
    """Start one sensor of a state from its recent values, or leave it unknown if too few are from that state."""
    gauge.centre[slot] = gauge.sharpness[slot] = gauge.variance[slot] = gauge.count[slot] = 0.0
    gauge.jitter[slot] = 1.0
    if gauge.filled == RECENT and gauge.fresh >= SEED_COUNT:
        level = recent_level(gauge)
        noise = recent_noise(gauge, level)
        gauge.centre[slot], gauge.variance[slot] = level, noise * noise
        gauge.count[slot] = SEED_COUNT
        set_tolerance(gauge, slot)


@inlined_kernel
def learn_spread(gauge: SensorStats, slot: int, deviation: float, step: float, rate: float, is_guarded: bool) -> None:
    """Update a sensor's variance and jitter. `step` is NaN if the value before came from another state.

    A guarded sensor learns its noise from the steps, and how far it wanders only slowly. Otherwise a young state
    would widen as fast as a fault grows.
    """
    variance = gauge.variance[slot]
    jitter, half_square = gauge.jitter[slot] * variance, 0.5 * step * step
    if is_guarded and rate > 1.0 / MEAN_MEMORY and jitter > WANDERING * variance:
        if not math.isnan(step):
            growth = 1.0 + (rate - 1.0 / MEAN_MEMORY) * (min(half_square / jitter, MISFIT * MISFIT) - 1.0)
            variance, jitter = variance * growth, jitter * growth
        rate = 1.0 / MEAN_MEMORY
    variance = gauge.variance[slot] = variance + rate * (deviation * deviation - variance)
    if variance > 0.0 and not math.isnan(step):
        gauge.jitter[slot] = min((jitter + rate * (half_square - jitter)) / variance, 4.0)


@kernel
def teach(machine: MachineState, gauges: SensorStatsRow, slot: int, row: Floats) -> None:
    """Move a state towards a reading that has not yet joined the recent values."""
    is_guarded = machine.kind[slot] == KNOWN and machine.status != WARMING
    most = PENDING_MEMORY if machine.kind[slot] == PENDING else SPREAD_MEMORY
    is_due = machine.seen % REFRESH_EVERY == 0
    machine.last_used[slot] = machine.seen
    for j in range(len(gauges)):
        gauge, value = gauges[j], row[j]
        if math.isnan(value):
            continue
        if gauge.count[slot] == 0.0:
            seed(gauge, slot)
            continue
        count = gauge.count[slot] = min(gauge.count[slot] + 1.0, most)
        bound = max(WINSOR * math.sqrt(gauge.variance[slot]), gauge.stride)
        if value == gauge.recent[0] == gauge.recent[1]:  # a step that holds is no glitch
            bound = max(bound, gauge.quantum)
        deviation, rate = clamp(value - gauge.centre[slot], bound), 1.0 / count
        step = clamp(value - gauge.recent[0], 1.5 * bound) if gauge.fresh > 0 else math.nan
        learn_spread(gauge, slot, deviation, step, rate, is_guarded)
        gauge.centre[slot] += max(rate, 1.0 / MEAN_MEMORY) * deviation
        if is_due or count < MEAN_MEMORY:
            set_tolerance(gauge, slot)


@kernel
def found(machine: MachineState, gauges: SensorStatsRow) -> int:
    """Make a pending state from the recent values, in a vacant slot or else the stalest pending one."""
    slot, stalest = 0, machine.seen + 1
    for k in range(STATE_SLOTS):
        used = -1 if machine.kind[k] == VACANT else machine.last_used[k]
        if machine.kind[k] != KNOWN and used < stalest:
            slot, stalest = k, used
    machine.kind[slot] = PENDING
    machine.founded[slot] = machine.last_used[slot] = machine.seen
    machine.returns[slot] = 0
    for j in range(len(gauges)):
        seed(gauges[j], slot)
    return slot


@kernel
def sensors_apart(gauges: SensorStatsRow, slot: int, others: SensorStatsRow, other: int) -> int:
    """Count the sensors in which a state is far from another, by the other's tolerances."""
    apart = 0
    for j in range(len(gauges)):
        if gauges[j].count[slot] > 0.0:
            gap = abs(gauges[j].centre[slot] - others[j].centre[other])
            apart += gap * sharpness(others[j], other, others[j].quantum) > MISFIT
    return apart


@kernel
def count_known(machine: MachineState) -> int:
    """Return how many states are known."""
    known = 0
    for k in range(STATE_SLOTS):
        known += machine.kind[k] == KNOWN
    return known


@kernel
def pool(machine: MachineState, gauges: SensorStatsRow, kept: int, dropped: int) -> None:
    """Widen one state to cover another, and vacate that one. They weigh the same, so a rare one stays known."""
    for j in range(len(gauges)):
        gauge = gauges[j]
        if gauge.count[dropped] > 0.0:
            base = kept if gauge.count[kept] > 0.0 else dropped
            half_gap = 0.5 * (gauge.centre[dropped] - gauge.centre[base])
            gauge.centre[kept] = gauge.centre[base] + half_gap
            gauge.variance[kept] = 0.5 * (gauge.variance[base] + gauge.variance[dropped]) + half_gap * half_gap
            gauge.jitter[kept] = min(gauge.jitter[base], gauge.jitter[dropped], 0.5 * WANDERING)
            gauge.count[kept] = max(gauge.count[base], gauge.count[dropped])
            set_tolerance(gauge, kept)
    machine.kind[dropped] = VACANT


@kernel
def inherit_wander(gauges: SensorStatsRow, slot: int, parent: int) -> None:
    """Let each sensor wander in a new state as it does in an old one, which has had longer to show it."""
    for j in range(len(gauges)):
        gauge = gauges[j]
        if gauge.count[slot] > 0.0 and 0.0 < gauge.jitter[parent] < min(gauge.jitter[slot], WANDERING):
            jitter = max(gauge.jitter[parent], 0.01 * gauge.jitter[slot])
            gauge.variance[slot] *= gauge.jitter[slot] / jitter
            gauge.jitter[slot] = jitter
            set_tolerance(gauge, slot)


@kernel
def admit(machine: MachineState, gauges: SensorStatsRow, slot: int) -> None:
    """Make a pending state known. If there is no room, first pool the two closest known states."""
    if machine.status != WARMING and machine.kind[machine.nearest] == KNOWN:
        inherit_wander(gauges, slot, machine.nearest)
    if count_known(machine) == MOST_KNOWN:
        kept, dropped, least = 0, 0, math.inf
        for a in range(STATE_SLOTS):
            for b in range(a):
                if machine.kind[a] == KNOWN and machine.kind[b] == KNOWN:
                    gap = 0.0
                    for j in range(len(gauges)):
                        gauge = gauges[j]
                        sharp = min(sharpness(gauge, a, gauge.quantum), sharpness(gauge, b, gauge.quantum))
                        gap += min(abs(gauge.centre[a] - gauge.centre[b]) * sharp, LARGEST)
                    if gap < least:
                        kept, dropped, least = b, a, gap
        pool(machine, gauges, kept, dropped)
    machine.kind[slot], machine.nearest, machine.stayed = KNOWN, slot, NO_SLOT


@kernel
def is_mode_like(machine: MachineState, gauges: SensorStatsRow, slot: int) -> bool:
    """Is the state far from every known one in at least half of the sensors that vary? A fault moves few."""
    varying = 0
    for j in range(len(gauges)):
        varying += gauges[j].quantum > 0.0
    for k in range(STATE_SLOTS):
        if machine.kind[k] == KNOWN and 2 * sensors_apart(gauges, slot, gauges, k) < max(varying, 4):
            return False
    return True


@kernel
def knows(peer: MachineState, peer_gauges: SensorStatsRow, gauges: SensorStatsRow, slot: int) -> bool:
    """Does the peer have a known state that matches this one in every sensor?"""
    matches = 0
    for k in range(STATE_SLOTS):
        matches += peer.kind[k] == KNOWN and sensors_apart(gauges, slot, peer_gauges, k) == 0
    return matches > 0


@kernel
def is_vouched_for(machines: MachineState, fleet: SensorStatsRow, index: int, slot: int) -> bool:
    """Does one of the next PEERS machines know this state, and also one that this machine knows?"""
    for offset in range(1, min(len(machines), PEERS + 1)):
        peer = (index + offset) % len(machines)
        if knows(machines[peer], fleet[peer], fleet[index], slot):
            for k in range(STATE_SLOTS):
                if machines[index].kind[k] == KNOWN and knows(machines[peer], fleet[peer], fleet[index], k):
                    return True
    return False
