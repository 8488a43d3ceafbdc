"""This module describes landmarks, and groups of them, as Gaussians in the leading principal components."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from argand.model.clusters.axes import leading_axes, quiet_shares
from argand.model.clusters.repeats import distinct_readings
from argand.model.clusters.steps import RANDOM, describe_steps, whole_variance
from argand.model.clusters.weighting import weigh_sensors
from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.jit.linalg import add_multiple, argmin, dot, fill
from argand.model.jit.records import Floats
from argand.model.jit.simd import combine_rows
from argand.model.map.landmarks import mass_shares
from argand.model.map.state import MAX_LANDMARKS, NO_CLUSTER, Map, Sensors

# A landmark takes part in grouping once it has so many wins, and one for each unit of its variance, which keeps
# glitches out. A cluster's members always take part, since its id is carried over through them.
FEWEST_WINS = 2.0
HORIZON = 20_000.0  # A landmark older than so many readings counts by its rate, so the past never drowns a new state.
READINGS_TO_COME = 2000.0  # Shares allow for so many more readings, because a short stream forms groups by chance.
RECENCY = 200.0  # A landmark's rate since it was founded is taken over at least so many readings.
# A landmark does not know how its sensors correlate, so it understates its variance in the leading components. That
# variance is multiplied by (sensors / components) to this power.
WIDENING = 0.3
# A landmark's prior variance is this multiple of its squared distance to its second neighbour, over its samples.
PRIOR = 2.0

Slots = NDArray[np.int64]


class Gaussians(NamedTuple):
    """The groups of landmarks as Gaussians. Arrays have an entry for each slot, and a group uses one member's."""

    shares: Floats  # These are shares of the stream. A slot that takes no part has zero.
    recent_shares: Floats  # These are shares of the readings since each landmark was founded.
    spans: Floats  # These are the times of each one's first and last readings, as shares of the stream's length.
    means: Floats  # This has a row for each component, so that loops over slots vectorise.
    covariances: Floats
    variances: Floats  # These are the covariances' traces.
    clusters: Slots  # Each is the cluster id that most of the group had before.
    jumps: Floats  # These are the stream's squared jumps along the axes: see `describe_steps`.
    step_variance: float  # This is half the mean squared step, which for independent readings is their variance.
    randomness: float  # This is 1 or more for a stream in random order, and near 0 for one that creeps.


@kernel
def measure_from(gaussians: Gaussians, slot: int, distances: Floats) -> None:
    """Fill in the squared distance from one slot's mean to that of every slot."""
    fill(distances, 0.0)
    for k in range(len(gaussians.means)):
        values, value = gaussians.means[k], gaussians.means[k, slot]
        for other in range(MAX_LANDMARKS):
            distances[other] += (values[other] - value) * (values[other] - value)


@kernel
def values_behind(sensors: Sensors, slot: int) -> float:
    """Return how many values of an average sensor a landmark rests on. With gaps, that is fewer than its wins."""
    values = 0.0
    for j in range(len(sensors)):
        values += sensors[j].counts[slot]
    return values / len(sensors)


@allocating_kernel
def count_shares(state: Map, variances: Floats) -> tuple[Floats, Floats]:
    """Return each landmark's share of the stream, and its share of the readings since it was founded."""
    landmarks, pace, now = state.landmarks, state.config.pace, state.clock.seen
    shares, recent_shares, total = np.empty(MAX_LANDMARKS), np.empty(MAX_LANDMARKS), READINGS_TO_COME / HORIZON
    for slot in range(MAX_LANDMARKS):
        variance = 0.0
        for j in range(len(variances)):
            variance += variances[j, slot]
        takes_part = landmarks.extent[slot] > 0 or landmarks.wins[slot] >= max(FEWEST_WINS, variance)
        wins = landmarks.wins[slot] if takes_part else 0.0
        shares[slot] = wins / (max(landmarks.last_seen[slot] - landmarks.founded[slot], 0) + HORIZON * pace)
        recent_shares[slot] = wins / (
            (now - landmarks.founded[slot]) * (1.0 + READINGS_TO_COME * pace / now) + RECENCY * pace
        )
        total += shares[slot]
    for slot in range(MAX_LANDMARKS):
        shares[slot] /= total
    return shares, recent_shares


@allocating_kernel
def project(axes: Floats, points: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Return the means and covariances along the axes: V · μ and V · diag(σ²) · Vᵀ, widened by WIDENING."""
    size, width = axes.shape
    means, covariances = np.empty((size, MAX_LANDMARKS)), np.empty((MAX_LANDMARKS, size, size))
    products, entries, widening = np.empty(width), np.empty(MAX_LANDMARKS), (width / size) ** WIDENING
    for k in range(size):
        combine_rows(means[k], axes[k], points)
        for i in range(k + 1):
            for j in range(width):
                products[j] = widening * axes[k, j] * axes[i, j]
            combine_rows(entries, products, variances)
            for slot in range(MAX_LANDMARKS):
                covariances[slot, k, i] = covariances[slot, i, k] = entries[slot]
    return means, covariances


@allocating_kernel
def add_prior_variance(state: Map, sensors: Sensors, gaussians: Gaussians) -> None:
    """Add a prior variance that fades with a landmark's samples, since a few readings look tighter than they are."""
    size, distances, distinct = len(gaussians.means), np.empty(MAX_LANDMARKS), distinct_readings(state)
    for slot in range(MAX_LANDMARKS):
        gaussians.variances[slot] = 1.0
        if gaussians.shares[slot] == 0.0:
            continue
        measure_from(gaussians, slot, distances)
        for other in range(MAX_LANDMARKS):
            distances[other] = min(distances[other], 1.0) if gaussians.shares[other] > 0.0 and other != slot else 1.0
        distances[argmin(distances)] = 1.0
        samples = min(max(values_behind(sensors, slot), 1.0) / state.config.pace, gaussians.shares[slot] * distinct)
        prior, gaussians.variances[slot] = PRIOR * distances[argmin(distances)] / samples + 1e-20, 0.0
        for k in range(size):
            gaussians.covariances[slot, k, k] += prior / size
            gaussians.variances[slot] += gaussians.covariances[slot, k, k]


@allocating_kernel
def describe_landmarks(state: Map, sensors: Sensors) -> Gaussians:
    """Return each landmark as a Gaussian in the leading principal components of the precision-weighted sensors."""
    landmarks, masses = state.landmarks, mass_shares(state.landmarks)
    points, variances, weights = weigh_sensors(state, sensors, masses)
    axes = leading_axes(sensors, points, quiet_shares(landmarks, masses))
    means, covariances = project(axes, points, variances)
    jumps, step_variance = describe_steps(sensors, weights, axes)
    randomness = step_variance / (RANDOM * whole_variance(landmarks, points, variances) + 1e-30)
    step_variance *= (len(axes) / len(sensors)) ** (1.0 - WIDENING)
    (shares, recent_shares), clusters = count_shares(state, variances), np.empty(MAX_LANDMARKS, np.int64)
    spans = np.empty((MAX_LANDMARKS, 2))
    for slot in range(MAX_LANDMARKS):
        spans[slot, 0] = landmarks.founded[slot] / state.clock.seen
        spans[slot, 1] = landmarks.last_seen[slot] / state.clock.seen
        clusters[slot] = landmarks.cluster[slot] if landmarks.extent[slot] > 0 else NO_CLUSTER
    traces = np.empty(MAX_LANDMARKS)
    gaussians = Gaussians(
        shares, recent_shares, spans, means, covariances, traces, clusters, jumps, step_variance, randomness
    )
    add_prior_variance(state, sensors, gaussians)
    return gaussians


@kernel
def merge_gaussians(gaussians: Gaussians, kept: int, gone: int, offset: Floats) -> None:
    """Pool two slots into `kept` by matching moments, and empty `gone`. `offset` is working space.

    With s for the second's share and δ for the offset of its mean: μ += s · δ, C += s · (C₂ − C) + s · (1 − s) · δδᵀ.
    """
    shares, means, covariances, clusters = gaussians.shares, gaussians.means, gaussians.covariances, gaussians.clusters
    part = shares[gone] / (shares[kept] + shares[gone])
    for k in range(len(offset)):
        offset[k] = means[k, gone] - means[k, kept]
    for k in range(len(offset)):
        means[k, kept] += part * offset[k]
        for i in range(len(offset)):
            covariances[kept, k, i] += part * (covariances[gone, k, i] - covariances[kept, k, i])
        add_multiple(covariances[kept, k], part * (1.0 - part) * offset[k], offset)
    between = (1.0 - part) * dot(offset, offset)
    gaussians.variances[kept] += part * (gaussians.variances[gone] - gaussians.variances[kept] + between)
    if clusters[kept] == NO_CLUSTER or (part > 0.5 and clusters[gone] != NO_CLUSTER):
        clusters[kept] = clusters[gone]
    spans = gaussians.spans
    spans[kept, 0], spans[kept, 1] = min(spans[kept, 0], spans[gone, 0]), max(spans[kept, 1], spans[gone, 1])
    shares[kept], shares[gone] = shares[kept] + shares[gone], 0.0
    gaussians.recent_shares[kept] += gaussians.recent_shares[gone]
