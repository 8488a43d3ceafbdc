"""A machine's states: how one is founded, how it learns, and when a strange one is really a mode."""

import math

from argand.model.numerics import clamp, inlined_kernel, kernel
from argand.model.state import Floats
from argand.model.watch_state import (
    KNOWN,
    MOST_KNOWN,
    NO_SLOT,
    PENDING,
    RECENT,
    SLOTS,
    VACANT,
    Gauge,
    Gauges,
    Machine,
)

LARGEST = 1e140  # values are cut here, so that their squares stay finite
SMALLEST_TOLERANCE = 1e-150
FAR = 5.0  # tolerances; a reading this far off in any sensor does not fit the state
WINSOR = 3.5  # standard deviations; no reading teaches more than this
MOST_WIDENING = 12.0
STEP_SHARE = 0.8  # one step of a quantised sensor is at most this many tolerances
DOUBT = 6.0  # a state that rests on n readings is wider by DOUBT / n
SEED_COUNT = 3.0
MEAN_MEMORY, SPREAD_MEMORY, PENDING_MEMORY = 500.0, 2000.0, 40.0  # readings
PEERS = 32
STRIDE_QUANTILE = 0.8
FIRST_STEPS = 5


@inlined_kernel
def sharpness(gauge: Gauge, slot: int, quantum: float) -> float:
    """Return 1 / tolerance, where the tolerance is never less than about one step of the sensor."""
    sharp = float(gauge.sharpness[slot])
    return STEP_SHARE / quantum if sharp * quantum > STEP_SHARE else sharp


@inlined_kernel
def set_tolerance(gauge: Gauge, slot: int) -> None:
    """Set the tolerance to σ · √((1 + φ) / (1 − φ)), the long-run spread of a sensor with autocorrelation φ."""
    widening = min(max(2.0 / (gauge.jitter[slot] + 1e-9) - 1.0, 1.0), MOST_WIDENING**2)
    tolerance = math.sqrt(gauge.variance[slot] * widening) * (1.0 + DOUBT / gauge.count[slot])
    gauge.sharpness[slot] = 1.0 / max(tolerance, SMALLEST_TOLERANCE)


@inlined_kernel
def track_stride(gauge: Gauge, step: float) -> None:
    """Nudge the stride towards its quantile. It starts as the least of a few steps, so that no glitch sets it."""
    gauge.steps += 1
    if gauge.steps <= FIRST_STEPS:
        gauge.stride = gauge.quantum if gauge.steps == FIRST_STEPS else 0.0
        return
    rate = 0.05 + 40.0 / (gauge.steps + 10.0)
    if step > gauge.stride:
        gauge.stride = min(gauge.stride * (1.0 + rate * STRIDE_QUANTILE) ** 2, step)
    else:
        gauge.stride = max(min(gauge.stride / (1.0 + rate * (1.0 - STRIDE_QUANTILE)) ** 2, 1e6 * step), step)


@kernel
def misfits(gauges: Gauges, slot: int, row: Floats) -> int:
    """Count the sensors in which a reading is outside a state's own spread, and by more than a common step."""
    outside = 0
    for j in range(len(gauges)):
        gauge = gauges[j]
        gap = abs(row[j] - gauge.mean[slot])
        if gap * gap > FAR * FAR * gauge.variance[slot] and gauge.count[slot] > 0.0:
            spread = math.sqrt(gauge.variance[slot]) * (1.0 + DOUBT / gauge.count[slot])
            outside += gap > FAR * spread and gap > 2.0 * gauge.stride
    return outside


@kernel
def recent_level(gauge: Gauge) -> float:
    """Return the median of the last three values, which one glitch cannot move."""
    a, b, c = gauge.recent[0], gauge.recent[1], gauge.recent[2]
    return float(max(min(a, b), min(max(a, b), c)))


@kernel
def recent_noise(gauge: Gauge) -> float:
    """Return the third largest recent step. A change of mode makes one large step, and a glitch two."""
    first = second = third = 0.0
    for i in range(RECENT - 1):
        step = abs(gauge.recent[i] - gauge.recent[i + 1])
        first, second, third = max(first, step), max(second, min(first, step)), max(third, min(second, step))
    return third


@kernel
def seed(gauge: Gauge, slot: int) -> None:
    """Start one sensor of a state from its recent values, or leave it unknown if there are too few."""
    gauge.mean[slot] = gauge.sharpness[slot] = gauge.variance[slot] = gauge.count[slot] = 0.0
    gauge.jitter[slot] = 1.0
    if gauge.filled == RECENT:
        gauge.mean[slot], gauge.variance[slot] = recent_level(gauge), recent_noise(gauge) ** 2
        gauge.count[slot] = SEED_COUNT
        set_tolerance(gauge, slot)


@kernel
def teach(machine: Machine, gauges: Gauges, slot: int, row: Floats, is_staying: bool) -> None:
    """Move a state towards a reading that has not yet joined the recent values."""
    most = PENDING_MEMORY if machine.kind[slot] == PENDING else SPREAD_MEMORY
    machine.wins[slot] += 1
    machine.last_used[slot] = machine.seen
    for j in range(len(gauges)):
        gauge = gauges[j]
        if math.isnan(row[j]):
            continue
        if gauge.count[slot] == 0.0:
            seed(gauge, slot)
            continue
        count, variance = min(gauge.count[slot] + 1.0, most), gauge.variance[slot]
        bound = max(WINSOR * math.sqrt(variance), gauge.stride)
        deviation, step = clamp(row[j] - gauge.mean[slot], bound), clamp(row[j] - gauge.recent[0], 1.5 * bound)
        rate, jitter = 1.0 / count, gauge.jitter[slot] * variance
        variance += rate * (deviation * deviation - variance)
        jitter += rate * (0.5 * step * step - jitter)
        if is_staying and variance > 0.0:
            gauge.jitter[slot] = min(jitter / variance, 4.0)
        gauge.mean[slot] += max(rate, 1.0 / MEAN_MEMORY) * deviation
        gauge.count[slot], gauge.variance[slot] = count, variance
        set_tolerance(gauge, slot)


@kernel
def found(machine: Machine, gauges: Gauges) -> int:
    """Make a pending state from the recent values, in a vacant slot or else the stalest pending one."""
    slot, stalest = 0, machine.seen + 1
    for k in range(SLOTS):
        used = -1 if machine.kind[k] == VACANT else machine.last_used[k]
        if machine.kind[k] != KNOWN and used < stalest:
            slot, stalest = k, used
    machine.kind[slot], machine.last_used[slot] = PENDING, machine.seen
    machine.wins[slot] = machine.returns[slot] = 0
    for j in range(len(gauges)):
        seed(gauges[j], slot)
    return slot


@kernel
def sensors_apart(gauges: Gauges, slot: int, others: Gauges, other: int) -> int:
    """Count the sensors in which a state is far from another, by the other's tolerances."""
    apart = 0
    for j in range(len(gauges)):
        if gauges[j].count[slot] > 0.0:
            gap = abs(gauges[j].mean[slot] - others[j].mean[other])
            apart += gap * sharpness(others[j], other, others[j].quantum) > FAR
    return apart


@kernel
def count_known(machine: Machine) -> int:
    """Return how many states are known."""
    known = 0
    for k in range(SLOTS):
        known += machine.kind[k] == KNOWN
    return known


@kernel
def pool(machine: Machine, gauges: Gauges, kept: int, dropped: int) -> None:
    """Widen one state to cover another, and vacate that one. They weigh the same, so a rare one stays known."""
    for j in range(len(gauges)):
        gauge = gauges[j]
        if gauge.count[dropped] > 0.0:
            base = kept if gauge.count[kept] > 0.0 else dropped
            half_gap = 0.5 * (gauge.mean[dropped] - gauge.mean[base])
            gauge.mean[kept] = gauge.mean[base] + half_gap
            gauge.variance[kept] = 0.5 * (gauge.variance[base] + gauge.variance[dropped]) + half_gap**2
            gauge.jitter[kept] = min(gauge.jitter[base], gauge.jitter[dropped])
            gauge.count[kept] = max(gauge.count[base], gauge.count[dropped])
            set_tolerance(gauge, kept)
    machine.wins[kept] += machine.wins[dropped]
    machine.kind[dropped] = VACANT


@kernel
def admit(machine: Machine, gauges: Gauges, slot: int) -> None:
    """Make a pending state known. If there is no room, first pool the two closest known states."""
    if count_known(machine) == MOST_KNOWN:
        kept, dropped, least = 0, 0, math.inf
        for a in range(SLOTS):
            for b in range(a):
                if machine.kind[a] == KNOWN and machine.kind[b] == KNOWN:
                    gap = 0.0
                    for j in range(len(gauges)):
                        gauge = gauges[j]
                        sharp = min(sharpness(gauge, a, gauge.quantum), sharpness(gauge, b, gauge.quantum))
                        gap += min(abs(gauge.mean[a] - gauge.mean[b]) * sharp, LARGEST)
                    if gap < least:
                        kept, dropped, least = b, a, gap
        pool(machine, gauges, kept, dropped)
    machine.kind[slot], machine.nearest, machine.stayed = KNOWN, slot, NO_SLOT


@kernel
def is_mode_like(machine: Machine, gauges: Gauges, slot: int) -> bool:
    """Is the state far from every known one in at least half of the sensors that vary? A fault moves few."""
    varying = 0
    for j in range(len(gauges)):
        varying += gauges[j].quantum > 0.0
    for k in range(SLOTS):
        if machine.kind[k] == KNOWN and 2 * sensors_apart(gauges, slot, gauges, k) < max(varying, 4):
            return False
    return True


@kernel
def knows(peer: Machine, peer_gauges: Gauges, gauges: Gauges, slot: int) -> bool:
    """Does the peer have a known state that matches this one in every sensor?"""
    matches = 0
    for k in range(SLOTS):
        matches += peer.kind[k] == KNOWN and sensors_apart(gauges, slot, peer_gauges, k) == 0
    return matches > 0


@kernel
def is_vouched_for(machines: Machine, fleet: Gauges, index: int, slot: int) -> bool:
    """Does one of the next PEERS machines know this state, and also one that this machine knows?"""
    for offset in range(1, min(len(machines), PEERS + 1)):
        peer = (index + offset) % len(machines)
        if knows(machines[peer], fleet[peer], fleet[index], slot):
            for k in range(SLOTS):
                if machines[index].kind[k] == KNOWN and knows(machines[peer], fleet[peer], fleet[index], k):
                    return True
    return False
