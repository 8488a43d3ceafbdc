"""Each score's alarm level: a margin times the 8-norm of its own healthy past, (mean s⁸)^⅛.

By Markov's inequality, healthy scores pass that level at most margin⁻⁸ of the time, whatever their distribution. So
a spiky sensor gets a wide limit and a quiet one a close limit, with no assumption about either.
"""

import math

from argand.model.jit.kernels import inlined_kernel, kernel
from argand.model.novelty.state import DEVIATION, JUMP, SCATTER, SCORES, SHIFT, Assessment, SensorStats

DEVIATION_MARGIN = 3.3
SHIFT_MARGIN = 3.2
SCATTER_MARGIN = 2.8
JUMP_MARGIN = 3.0
# A score over n sensors varies less, so the excess of its margin over 1 is divided by n to this power.
DEVIATION_AVERAGING = 0.1
SHIFT_AVERAGING = 0.25
MEMORY = 25000.0  # readings
EPOCH_SHARE = 0.75  # of the readings so far, until an epoch is that long
YOUTH = 80.0  # a limit that rests on n readings is wider by YOUTH / (n + 100)
MOST_TAUGHT, MOST_JUMP_TAUGHT = 5.0, 2.0  # limits; no score counts for more
# No norm is taken as much less than that of Gaussian noise, which a quiet spell would otherwise bring about.
LEAST_DEVIATION = 0.95
LEAST_SHIFT = 0.33
LEAST_SCATTER = 0.8
LEAST_WHOLE_SHIFT = 0.15
FEWEST_FOR_JUMPS, NO_LIMIT = 100, 1e6  # jumps have no natural size, so they are not judged until it is known
LEAST_JUMP = 0.2


@inlined_kernel
def note_scores(stats: SensorStats, assessed: Assessment) -> None:
    """Keep a sensor's scores until it is known whether an incident follows them."""
    for score in range(SCORES):
        most = (MOST_JUMP_TAUGHT if score == JUMP else MOST_TAUGHT) * stats.limits[score]
        value = min(float(assessed.scores[score]), most if stats.calibrated > 0.0 else 10.0, NO_LIMIT)
        square = value * value
        stats.pending[score] += (square * square) * (square * square)
    stats.pending_count += 1.0


@inlined_kernel
def drop_pending(stats: SensorStats) -> None:
    stats.pending_count = 0.0
    for score in range(SCORES):
        stats.pending[score] = 0.0


@inlined_kernel
def pooled(norm: float, count: float, power_sum: float, added: float) -> float:
    """Return the 8-norm of `count` scores that have this norm, and `added` more whose powers have this sum."""
    square = float(norm) * norm
    return math.sqrt(math.sqrt(math.sqrt((count * (square * square) ** 2 + power_sum) / max(count + added, 1.0))))


@kernel
def stage_norms(stats: SensorStats) -> None:
    for j in range(len(stats)):
        each = stats[j]
        each.next_readings = each.calibrated
        for score in range(SCORES):
            earlier = each.earlier_readings * float(each.earlier_norms[score]) ** 8
            each.next_norms[score] = pooled(each.norms[score], each.epoch_readings, earlier, each.earlier_readings)


@kernel
def set_limits(stats: SensorStats) -> None:
    """Bring the staged norms into force. Limits that followed at once would keep ahead of a growing fault."""
    sensors = len(stats) - 1
    for j in range(sensors + 1):
        norms, limits, youth = stats[j].next_norms, stats[j].limits, 1.0 + YOUTH / (stats[j].next_readings + 100.0)
        deviation = max(norms[DEVIATION], LEAST_DEVIATION)
        shift = max(norms[SHIFT], LEAST_SHIFT if j < sensors else LEAST_WHOLE_SHIFT)
        count = 1 if j < sensors else sensors
        limits[DEVIATION] = youth * (1.0 + (DEVIATION_MARGIN - 1.0) / count**DEVIATION_AVERAGING) * deviation
        limits[SHIFT] = youth * (1.0 + (SHIFT_MARGIN - 1.0) / count**SHIFT_AVERAGING) * shift
        limits[SCATTER] = youth * SCATTER_MARGIN * max(norms[SCATTER], LEAST_SCATTER)
        has_jumps = stats[j].next_readings >= FEWEST_FOR_JUMPS
        limits[JUMP] = youth * JUMP_MARGIN * max(norms[JUMP], LEAST_JUMP) if has_jumps else NO_LIMIT


@kernel
def calibrate(stats: SensorStats, pace: float) -> None:
    """Take the pending scores as healthy. Only two epochs count, since a norm would remember one bad day for ever."""
    for j in range(len(stats)):
        each = stats[j]
        if each.epoch_readings >= min(max(EPOCH_SHARE * each.calibrated, 50.0), MEMORY * pace):
            each.earlier_readings, each.epoch_readings = each.epoch_readings, 0.0
            for score in range(SCORES):
                each.earlier_norms[score] = each.norms[score]
        for score in range(SCORES):
            each.norms[score] = pooled(each.norms[score], each.epoch_readings, each.pending[score], each.pending_count)
        each.calibrated += each.pending_count
        each.epoch_readings += each.pending_count
        drop_pending(each)
