"""Correlations say how sensors move together about their prototypes, and so what each should read given the others.

They are kept in groups of sensors, which bounds the cost of a wide reading. With r for the residuals and P for the
precision matrix (the correlations' inverse), sensor j should have the residual r_j − (Pr)_j / P_jj, give or take 1 /
√P_jj. That is the conditional mean of a multivariate Gaussian, and it gives the sensor's *usual* value.
"""

import math

from argand.model.jit.kernels import kernel
from argand.model.jit.linalg import add_multiple, clamp, dot, fill
from argand.model.jit.records import Floats
from argand.model.novelty.prototypes import nearest, rounding_variance, spread_in
from argand.model.novelty.state import GROUP, IN_FORCE, LARGEST, PRECISION, Record, Scratch, State

RELATION_MEMORY = 8000.0  # The correlations are averaged over at most so many readings.
RIDGE = 0.03  # No sensor is trusted to follow the others more closely than this share of its variance.
LARGEST_RESIDUAL = 3.0  # Residuals are shrunk to this root mean square before they are learned from.
FAR_CONTEXT = 5.0  # A context sensor so many spreads from the nearest prototype implies nothing about the others.


@kernel
def learn_relations(correlations: Floats, draft: Record, work: Record, pace: float, vectors: Floats) -> None:
    """Update the correlations' EWMA: C ← DCD + ssᵀ, with s = √rate · r, D = √(1 − rate), and no rate if unknown."""
    width, steps, decays = correlations.shape[1], vectors[0], vectors[1]
    squares = known = 0.0
    for j in range(len(draft)):
        if not math.isnan(work[j].residual):
            squares, known = squares + work[j].residual ** 2, known + 1.0
    shrink = min(1.0, LARGEST_RESIDUAL * math.sqrt(known / squares)) if squares > 0.0 else 1.0
    for j in range(len(draft)):
        steps[j], decays[j] = 0.0, 1.0
        if not math.isnan(work[j].residual):
            rate = 1.0 / min(draft[j].related + 10.0, RELATION_MEMORY * pace)
            steps[j], decays[j] = math.sqrt(rate) * shrink * work[j].residual, math.sqrt(1.0 - rate)
            draft[j].related += 1.0
    for j in range(len(draft)):
        start = j // GROUP * GROUP
        row, step, decay = correlations[j], steps[j], decays[j]
        group_steps, group_decays = steps[start : start + width], decays[start : start + width]
        for i in range(width):
            row[i] = row[i] * decay * group_decays[i] + step * group_steps[i]
        row[j - start] += decay * decay - 1.0


@kernel
def rescale(correlations: Floats, before: Record, after: Record, factors: Floats) -> None:
    """Carry the correlations over to the spreads of a new baseline. A far new mode widens those, but adds no noise."""
    fill(factors, 1.0)
    for j in range(len(before)):
        if before[j].taught > 0.0:
            pooled = after[j].pooled_variance
            ratio = (pooled + before[j].added_variance) / (pooled + after[j].added_variance)
            factors[j] = math.sqrt(min(ratio, max(1.0 / max(correlations[j, j % GROUP] + 1.0, 1e-6), 1.0)))
    for j in range(len(before)):
        start, row = j // GROUP * GROUP, correlations[j]
        for i in range(len(row)):
            row[i] *= factors[j] * factors[start + i]
        row[j - start] += factors[j] * factors[j] - 1.0


@kernel
def invert(correlations: Floats, baseline: Record, precision: Floats, matrix: Floats) -> None:
    """Set `precision` to the inverse of the correlations with their ridge, by Gauss-Jordan elimination in `matrix`."""
    for start in range(0, len(baseline), GROUP):
        size = min(GROUP, len(baseline) - start)
        for j in range(size):
            for i in range(size):
                matrix[j, i] = correlations[start + j, i]
            sensor = baseline[start + j]
            rounding = rounding_variance(sensor) / (sensor.pooled_variance + sensor.added_variance)
            matrix[j, j] = max(max(matrix[j, j] + 1.0, 0.0) * (1.0 + RIDGE) + RIDGE, rounding)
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
def marginalise(precision: Floats, work: Record, reduced: Floats) -> None:
    """Eliminate the sensors that take no part, by the Schur complement. Their rows then regress them on the others."""
    sensors, width = precision.shape
    for j in range(sensors):
        for i in range(width):
            reduced[j, i] = precision[j, i]
    for j in range(sensors):
        if not work[j].takes_part:
            start = j // GROUP * GROUP
            for other in range(start, min(start + GROUP, sensors)):
                factor = reduced[other, j - start] / max(reduced[j, j - start], 1e-30)
                if other != j and factor != 0.0:
                    add_multiple(reduced[other], -factor, reduced[j])
                    reduced[other, j - start] = 0.0


@kernel
def condition(precision: Floats, work: Record, residuals: Floats) -> None:
    """Move each usual value to its conditional mean given the other sensors, and note the deviation from that."""
    sensors, width = precision.shape
    fill(residuals, 0.0)
    for j in range(sensors):
        if work[j].takes_part:
            residuals[j] = work[j].residual
    for j in range(sensors):
        start, each = j // GROUP * GROUP, work[j]
        pull, certainty = dot(precision[j], residuals[start : start + width]), max(precision[j, j - start], 1e-9)
        expected = residuals[j] - pull / certainty
        each.usual += expected * each.spread
        each.deviation = (each.residual - expected) * math.sqrt(certainty)


@kernel
def assess(it: State, scratch: Scratch) -> float:
    """Fill in the current reading's usual values and deviations. Return its squared distance from its prototype."""
    baseline, precision, work, is_whole = it.baselines[IN_FORCE], it.correlations[PRECISION], scratch.work, True
    k = nearest(it.prototypes[IN_FORCE], baseline, work, it.machine.changed_at, scratch.costs)
    for j in range(len(baseline)):
        sensor, each = baseline[j], work[j]
        each.usual, each.spread = sensor.means[k] if sensor.counts[k] > 0 else math.nan, spread_in(sensor, k)
        each.residual = clamp((each.value - each.usual) / each.spread, LARGEST)
        is_far_context = each.is_context and abs(each.residual) > FAR_CONTEXT
        each.takes_part = not (math.isnan(each.residual) or each.is_left_out or is_far_context)
        is_whole &= each.takes_part
    if not is_whole:
        marginalise(precision, work, scratch.reduced)
        precision = scratch.reduced
    condition(precision, work, scratch.vectors[0])
    return float(scratch.costs[k])
