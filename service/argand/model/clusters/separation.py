"""Whether two groups are different modes: they are, if two Gaussians describe their readings in fewer bits than one.

The gain, in nats for each reading, is ln σ − p ln σ₁ − (1 − p) ln σ₂ − H(p), where p is the first group's share and
the entropy H is the price of saying which group a reading is in. Cutting a Gaussian cloud loses, and cutting a uniform
one gains nothing, so a shapeless cloud stays whole however large it is.

Either of two things can pay for a cut: a large difference in shape, or a clear gap in the groups' own scale. What a
cut is worth is its gain less its price, in nats for each reading of the stream.
"""

import math

import numpy as np

from argand.model.clusters.gaussians import Gaussians, scatter
from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.jit.linalg import cholesky, dot, solve
from argand.model.map.state import NO_CLUSTER, Map

SHAPE_PRICE = 0.008  # nats for each reading of the stream and each dimension, to part it in halves
SHAPE_CHANCE = 2.0  # and for each sample and dimension
WINDOW_CHANCE = 0.1  # the same, with a window
SHAPE_KEPT = 0.4  # the share of that price which clusters pay to stay apart
GAP_PRICE = 0.06  # nats
GAP_CHANCE = 4.0  # more of them, divided by the root of the smaller group's samples
GAP_KEPT = 0.67
SLIGHT_PRICE = 0.1  # more, for each factor of e by which the gap explains less than one sensor's variance
DETAIL_DISCOUNT = 0.15  # and fewer, for each factor of e in the detail
CREEP = 0.5  # readings for each sample, times a group's variance over that of the steps
LINE_RIDGE = 0.1  # of the mean variance


@kernel
def are_distinct(gaussians: Gaussians, first: int, second: int) -> bool:
    ours, theirs = gaussians.clusters[first], gaussians.clusters[second]
    return bool(ours != theirs and ours != NO_CLUSTER and theirs != NO_CLUSTER)


@kernel
def entropy(share: float) -> float:
    return -share * math.log(share) - (1.0 - share) * math.log(1.0 - share)


@allocating_kernel
def gap_gain(gaussians: Gaussians, first: int, second: int, share: float) -> tuple[float, float]:
    """Return the gain along Fisher's line, for each bit that the split costs, and the squared distance of the means."""
    ours, theirs, size = gaussians.covariances[first], gaussians.covariances[second], gaussians.means.shape[1]
    within, offset, line, trace = np.empty((size, size)), np.empty(size), np.empty(size), 0.0
    for k in range(size):
        offset[k] = line[k] = gaussians.means[second, k] - gaussians.means[first, k]
        for i in range(size):
            within[k, i] = share * ours[k, i] + (1.0 - share) * theirs[k, i]
        trace += within[k, k]
    solve(cholesky(within, LINE_RIDGE * trace / size + 1e-20), line)
    between = share * (1.0 - share) * dot(line, offset) ** 2
    our_variance = their_variance = 1e-12 * between + 1e-200
    for k in range(size):
        our_variance += line[k] * dot(ours[k], line)
        their_variance += line[k] * dot(theirs[k], line)
    whole = share * our_variance + (1.0 - share) * their_variance + between
    gain = 0.5 * (share * math.log(whole / our_variance) + (1.0 - share) * math.log(whole / their_variance))
    return (gain / entropy(share) - 1.0) * math.log(2.0), dot(offset, offset)


@kernel
def first_share(gaussians: Gaussians, first: int, second: int) -> float:
    share = gaussians.readings[first] / (gaussians.readings[first] + gaussians.readings[second])
    return float(min(max(share, 1e-12), 1.0 - 1e-12))


@kernel
def readings_per_sample(state: Map, gaussians: Gaussians, variance: float) -> float:
    """Return how many readings are worth one independent one, in a group that the stream may have crept through."""
    if state.config.window_error > 0.0:  # a window creeps by design, and its ripple is allowed for
        return float(state.config.readings_per_sample)
    return max(CREEP * variance / (gaussians.step_variance + 1e-100), 1.0)


@kernel
def variance_within(gaussians: Gaussians, first: int, second: int) -> float:
    readings = gaussians.readings[first] + gaussians.readings[second]
    return float((scatter(gaussians, first) + scatter(gaussians, second)) / readings)


@kernel
def shape_worth(
    state: Map, gaussians: Gaussians, first: int, second: int, spreads: tuple[float, float, float]
) -> float:
    """Return the gain in every dimension less its price, given ln σ of the two groups and of their union."""
    ours, theirs, share = gaussians.readings[first], gaussians.readings[second], first_share(gaussians, first, second)
    gain = spreads[2] - share * spreads[0] - (1.0 - share) * spreads[1] - entropy(share)
    price = SHAPE_PRICE * math.sqrt(2.0 * min(ours, theirs) / gaussians.total) / state.config.detail
    samples = gaussians.total / readings_per_sample(state, gaussians, variance_within(gaussians, first, second))
    price += (WINDOW_CHANCE if state.config.window_error > 0.0 else SHAPE_CHANCE) / samples
    price *= gaussians.means.shape[1] * (SHAPE_KEPT if are_distinct(gaussians, first, second) else 1.0)
    return float(gain * (ours + theirs) / gaussians.total - price)


@allocating_kernel
def gap_worth(state: Map, gaussians: Gaussians, first: int, second: int) -> float:
    """Return the gain along Fisher's line less its price, or −∞ if that is no gain. It needs no blur."""
    gain, distance = gap_gain(gaussians, first, second, first_share(gaussians, first, second))
    smaller = min(gaussians.readings[first], gaussians.readings[second])
    # Only its root counts, since a gap lies along one line and the creep is summed over all.
    creep = readings_per_sample(state, gaussians, variance_within(gaussians, first, second))
    price = GAP_PRICE + GAP_CHANCE / math.sqrt(smaller / max(math.sqrt(creep), state.config.readings_per_sample))
    if are_distinct(gaussians, first, second):  # however slight: a far new mode shrinks every old distance
        price *= GAP_KEPT
    else:
        price -= SLIGHT_PRICE * math.log(min(distance * gaussians.width * smaller / gaussians.total + 1e-100, 1.0))
    margin = gain - price + DETAIL_DISCOUNT * math.log(state.config.detail)
    return float(margin * smaller / gaussians.total) if margin > 0.0 else -math.inf
