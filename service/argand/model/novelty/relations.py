"""How sensors move together about their prototypes, and so what each should read given the others.

The correlations are kept in blocks of sensors, which bounds the cost of a wide reading. With P their inverse and r
the residuals, sensor j should have the residual r_j − (Pr)_j / P_jj, give or take 1 / √P_jj.
"""

import math

from argand.model.jit.kernels import inlined_kernel, kernel
from argand.model.jit.linalg import add_multiple, clamp, dot, fill
from argand.model.jit.records import Floats
from argand.model.novelty.prototypes import rounding_variance
from argand.model.novelty.state import BLOCK, DRAFT, NEXT, Assessment, SensorBaseline

MEMORY = 8000.0  # readings
RIDGE = 0.006  # no sensor is trusted to follow the others more closely than this share of its variance
YOUNG_RIDGE = 0.08  # more of it, for each sensor of the block, divided by the readings so far
LARGEST_PART = 5.0  # spreads; no sensor teaches more
LARGEST_RESIDUAL = 1.0  # as a root mean square; a reading further off teaches no more than one this far


@inlined_kernel
def block_of(j: int, sensors: int) -> tuple[int, int]:
    """Return the first sensor of j's block, and the one after its last."""
    start = j // BLOCK * BLOCK
    return start, min(start + BLOCK, sensors)


@kernel
def learn_relations(correlations: Floats, draft: SensorBaseline, work: Assessment, pace: float, spare: Floats) -> None:
    """Set C ← DCD + ssᵀ, where s = √rate · r and D = √(1 − rate). An unknown sensor has a rate of zero."""
    width, sensors = correlations.shape[1], len(draft)
    steps, decays = spare[0], spare[1]
    squares = known = 0.0
    for j in range(sensors):
        if not math.isnan(work[j].residual):
            squares, known = squares + clamp(work[j].residual, LARGEST_PART) ** 2, known + 1.0
    shrink = min(1.0, LARGEST_RESIDUAL * math.sqrt(known / squares)) if squares > 0.0 else 1.0
    for j in range(sensors):
        is_known = not math.isnan(work[j].residual)
        rate = max(1.5 / (draft[j].readings + 10.0), 1.0 / (MEMORY * pace)) if is_known else 0.0
        steps[j], decays[j] = (
            shrink * math.sqrt(rate) * clamp(work[j].residual, LARGEST_PART) if is_known else 0.0,
            math.sqrt(1.0 - rate),
        )
    for j in range(sensors):
        start = j // BLOCK * BLOCK
        row, step, decay = correlations[j], steps[j], decays[j]
        block_steps, block_decays = steps[start : start + width], decays[start : start + width]
        for i in range(width):
            row[i] = row[i] * decay * block_decays[i] + step * block_steps[i]
        row[j - start] += decay * decay - 1.0


@kernel
def rescale(correlations: Floats, before: SensorBaseline, after: SensorBaseline, factors: Floats) -> None:
    """Carry the waiting copies over to the spreads of a new baseline. A far new mode widens them, but adds no noise."""
    fill(factors, 1.0)
    for j in range(len(before)):
        if before[j].readings > 0.0:
            pooled = after[j].pooled_variance
            ratio = (pooled + before[j].added_variance) / (pooled + after[j].added_variance)
            variance = max(correlations[NEXT, j, j % BLOCK], correlations[DRAFT, j, j % BLOCK]) + 1.0
            factors[j] = math.sqrt(min(ratio, max(1.0 / max(variance, 1e-6), 1.0)))
    for copy in (NEXT, DRAFT):
        for j in range(len(before)):
            start, row = j // BLOCK * BLOCK, correlations[copy, j]
            for i in range(len(row)):
                row[i] *= factors[j] * factors[start + i]
            row[j - start] += factors[j] * factors[j] - 1.0


@kernel
def invert(correlations: Floats, baseline: SensorBaseline, precision: Floats, matrix: Floats) -> None:
    """Set `precision` to the inverse of the correlations with their ridge, by Gauss-Jordan elimination in `matrix`."""
    for start in range(0, len(baseline), BLOCK):
        size = block_of(start, len(baseline))[1] - start
        for j in range(size):
            for i in range(size):
                matrix[j, i] = correlations[start + j, i]
            sensor = baseline[start + j]
            ridge = RIDGE + YOUNG_RIDGE * size / (sensor.readings + 1.0)
            rounding = rounding_variance(sensor) / (sensor.pooled_variance + sensor.added_variance)
            matrix[j, j] = max(max(matrix[j, j] + 1.0, 0.0) * (1.0 + ridge) + ridge, rounding)
        for j in range(size):
            pivot, matrix[j, j] = matrix[j, j], 1.0
            for i in range(size):
                matrix[j, i] /= pivot
            for other in range(size):
                if other != j:
                    factor, matrix[other, j] = matrix[other, j], 0.0
                    add_multiple(matrix[other][:size], -factor, matrix[j])
        for j in range(size):
            for i in range(size):
                precision[start + j, i] = matrix[j, i]


@kernel
def marginalise(precision: Floats, work: Assessment, reduced: Floats) -> None:
    """Eliminate the sensors that take no part. Their rows then give what the others imply for them."""
    sensors, width = precision.shape
    for j in range(sensors):
        for i in range(width):
            reduced[j, i] = precision[j, i]
    for j in range(sensors):
        if not work[j].takes_part:
            start, end = block_of(j, sensors)
            for other in range(start, end):
                factor = reduced[other, j - start] / max(reduced[j, j - start], 1e-30)
                if other != j and factor != 0.0:
                    for i in range(width):
                        reduced[other, i] -= factor * reduced[j, i]
                    reduced[other, j - start] = 0.0


@kernel
def condition(precision: Floats, work: Assessment, residuals: Floats) -> float:
    """Note each sensor's usual value and its deviation from it. Return rᵀPr over the sensors that take part."""
    sensors, width = precision.shape
    fill(residuals, 0.0)
    for j in range(sensors):
        if work[j].takes_part:
            residuals[j] = work[j].residual
    total = 0.0
    for j in range(sensors):
        start, each = j // BLOCK * BLOCK, work[j]
        pull, certainty = dot(precision[j], residuals[start : start + width]), max(precision[j, j - start], 1e-9)
        expected = residuals[j] - pull / certainty
        each.usual += expected * each.spread
        each.deviation = (each.residual - expected) * math.sqrt(certainty)
        total += pull * residuals[j]
    return max(total, 0.0)


@kernel
def squared_length(precision: Floats, vector: Floats) -> float:
    """Return vᵀPv."""
    total = 0.0
    for j in range(len(precision)):
        start = j // BLOCK * BLOCK
        total += vector[j] * dot(precision[j], vector[start : start + precision.shape[1]])
    return max(total, 0.0)
