"""This module holds the one criterion for whether two groups of landmarks are different states.

Their *separation* is the distance between their means over the sum of their standard deviations, along Fisher's
discriminant. However one cloud is cut in two, that stays small: it is 1.3 for the halves of a Gaussian cloud, less for
a skewed or heavy-tailed one, and 1.7 for a uniform one. It has no unit, so a quiet state is judged on its own scale.

Two groups are apart if their separation exceeds that of one cloud by a factor of exp(doubt). The *doubt* grows where
chance can make a gap, or where a gap would matter little.
"""

import math
from typing import NamedTuple

import numpy as np

from argand.model.clusters.gaussians import Gaussians, measure_from
from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.jit.linalg import cholesky, dot, solve
from argand.model.map.state import MAX_LANDMARKS, NO_CLUSTER, Map

# One cloud's separation is ONE_CLOUD + THIN / dimensions, since the parts of a thin cloud overlap least.
ONE_CLOUD, THIN = 0.95, 0.75
COVARIANCE_RIDGE = 0.1  # This share of a group's mean variance is added in every direction.
# *Loudness* is variance. Each factor of e between the groups' variances counts as this much separation, times the
# fourth root of their dimensions. With more dimensions, a single reading shows more surely how loud its state is.
LOUDNESS = 0.35
# The doubt has three parts. The first is SMALL_DOUBT / √share, as neighbouring landmarks always look somewhat apart.
SMALL_DOUBT = 0.1
RAREST = 0.005  # A group with a smaller share gets no id. It bears no more doubt either, so far glitches stay outside.
SLIGHT_DOUBT = 0.6  # The second is this times `slightness`, as people see one state with variants there.
# The third is this times `slowness`, as a stream that creeps leaves gaps by chance. A window always creeps.
SLOW_DOUBT, SLOW_WINDOW_DOUBT = 0.8, 0.3
JUMP_FACTOR = 2.0  # The stream jumps a gap if this multiple of its squared jump covers the gap's square.
MOST_JUMPING = 0.75  # Jumps lift only part of the doubt, because they may have been made elsewhere.
REST_SHARE, REST_RATIO = 0.15, 2.0  # A state of rest has this share, and so many times less variance than the other.
KEPT_DOUBT = 0.4  # Groups that are already different clusters bear this share of the doubt, so that their ids last.
TINY_LENGTH = 1e-100


class Line(NamedTuple):
    """These are two groups' lengths along Fisher's discriminant, in one unit."""

    distance: float
    first_deviation: float
    second_deviation: float
    squared_jump: float


@kernel
def are_distinct(ours: int, theirs: int) -> bool:
    """Say whether two ids are those of different clusters."""
    return bool((ours != theirs) & (ours != NO_CLUSTER) & (theirs != NO_CLUSTER))


@allocating_kernel
def along_fishers_line(gaussians: Gaussians, first: int, second: int) -> Line:
    """Project two groups on Fisher's discriminant, (C₁ + C₂ + ridge · I)⁻¹ · (μ₂ − μ₁)."""
    ours, theirs, size = gaussians.covariances[first], gaussians.covariances[second], len(gaussians.means)
    our_ridge = COVARIANCE_RIDGE * gaussians.variances[first] / size
    their_ridge = COVARIANCE_RIDGE * gaussians.variances[second] / size
    within, offset, line = np.empty((size, size)), np.empty(size), np.empty(size)
    for k in range(size):
        offset[k] = line[k] = gaussians.means[k, second] - gaussians.means[k, first]
        for i in range(size):
            within[k, i] = ours[k, i] + theirs[k, i]
    solve(cholesky(within, our_ridge + their_ridge), line)
    our_variance, their_variance, jump = our_ridge * dot(line, line), their_ridge * dot(line, line), 0.0
    for k in range(size):
        our_variance += line[k] * dot(ours[k], line)
        their_variance += line[k] * dot(theirs[k], line)
        jump += line[k] * dot(gaussians.jumps[k], line)
    our_deviation = math.sqrt(our_variance / (1.0 + COVARIANCE_RIDGE))
    their_deviation = math.sqrt(their_variance / (1.0 + COVARIANCE_RIDGE))
    return Line(dot(line, offset), our_deviation + TINY_LENGTH, their_deviation + TINY_LENGTH, jump)


@kernel
def dimensions(gaussians: Gaussians, first: int, second: int) -> float:
    """Return the participation ratio (Σλ)² / Σλ² of the groups' mean covariance, with each scaled to a trace of 1."""
    ours, theirs, total = gaussians.covariances[first], gaussians.covariances[second], 0.0
    our_factor, their_factor = 0.5 / gaussians.variances[first], 0.5 / gaussians.variances[second]
    for k in range(len(ours)):
        for i in range(len(ours)):
            total += (our_factor * ours[k, i] + their_factor * theirs[k, i]) ** 2
    return 1.0 / total


@kernel
def separation(gaussians: Gaussians, first: int, second: int, line: Line, has_window: bool) -> float:
    """Return the separation of two groups, |μ₁ − μ₂| / (σ₁ + σ₂) along the line.

    A loud state may lie around a quiet one, so a ratio of variances counts too, except with a window, which has
    loudness as a column. A change leaves a tail in a window, a broad group that ends in a tight one. So with a window,
    the broader group's σ stands for both.
    """
    if has_window:
        return line.distance / (2.0 * max(line.first_deviation, line.second_deviation))
    ratio = gaussians.variances[first] / gaussians.variances[second]
    loudness = LOUDNESS * abs(math.log(ratio)) * dimensions(gaussians, first, second) ** 0.25
    return max(line.distance / (line.first_deviation + line.second_deviation), loudness)


@kernel
def smaller_share(gaussians: Gaussians, first: int, second: int) -> float:
    """Return the smaller group's share. One of the two may count by its recent share instead.

    So a new state soon parts from an old one, but not from the passage that led to it.
    """
    ours, theirs, recent = gaussians.shares[first], gaussians.shares[second], gaussians.recent_shares
    return float(max(min(max(ours, recent[first]), theirs), min(ours, max(theirs, recent[second]))))


@allocating_kernel
def slightness(gaussians: Gaussians, first: int, second: int) -> float:
    """Return about the share of the stream that lies further from the larger group than the smaller group does."""
    distances, variances, total = np.empty(MAX_LANDMARKS), gaussians.variances, 0.0
    measure_from(gaussians, first if gaussians.shares[first] > gaussians.shares[second] else second, distances)
    difference = distances[first] + distances[second] + (variances[first] ** 0.5 - variances[second] ** 0.5) ** 2
    for other in range(MAX_LANDMARKS):
        if gaussians.shares[other] > 0.0:
            away = distances[other] + variances[other]
            total += gaussians.shares[other] * away / (away + difference)
    return total


@kernel
def resting(gaussians: Gaussians, first: int, second: int) -> float:
    """Return 1 if one group is where the stream keeps coming to rest, as a solar plant does at night, and else less."""
    spans, shares, variances = gaussians.spans, gaussians.shares, gaussians.variances
    overlap = max(min(spans[first, 1], spans[second, 1]) - max(spans[first, 0], spans[second, 0]), 0.0)
    calm = min(abs(math.log(variances[first] / variances[second])) / math.log(REST_RATIO), 1.0)
    return float(overlap * calm * min(min(shares[first], shares[second]) / REST_SHARE, 1.0))


@kernel
def slowness(gaussians: Gaussians, first: int, second: int, line: Line) -> float:
    """Return 0 if the stream steps across the groups, jumps between them or rests in one, and 1 if it only creeps."""
    ours, theirs = gaussians.shares[first], gaussians.shares[second]
    within = (ours * gaussians.variances[first] + theirs * gaussians.variances[second]) / (ours + theirs)
    jumping = min(JUMP_FACTOR * line.squared_jump / (line.distance**2 + TINY_LENGTH), MOST_JUMPING)
    briskness = max(gaussians.randomness, gaussians.step_variance / within, jumping, resting(gaussians, first, second))
    return float(1.0 - min(briskness, 1.0) ** 2)


@allocating_kernel
def separation_and_threshold(state: Map, gaussians: Gaussians, first: int, second: int) -> tuple[float, float]:
    """Return the separation of two groups, and the threshold for being apart: one cloud's · exp(doubt / detail)."""
    line, has_window = along_fishers_line(gaussians, first, second), state.config.window_error > 0.0
    doubt = SMALL_DOUBT / math.sqrt(max(smaller_share(gaussians, first, second), RAREST))
    doubt += SLIGHT_DOUBT * slightness(gaussians, first, second)
    doubt += (SLOW_WINDOW_DOUBT if has_window else SLOW_DOUBT) * slowness(gaussians, first, second, line)
    if are_distinct(gaussians.clusters[first], gaussians.clusters[second]):
        doubt *= KEPT_DOUBT
    needed = (ONE_CLOUD + THIN / dimensions(gaussians, first, second)) * math.exp(doubt / state.config.detail)
    return separation(gaussians, first, second, line, has_window), needed
