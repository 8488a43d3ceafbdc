"""Landmarks and groups of them as Gaussians, in a space of few dimensions where each sensor counts by its precision."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from argand.model.clusters.axes import component_count, principal_axes
from argand.model.jit.kernels import allocating_kernel, inlined_kernel, kernel
from argand.model.jit.linalg import add_multiple, cholesky, clamp, dot, fill
from argand.model.jit.records import Floats
from argand.model.map.landmarks import mass_shares
from argand.model.map.scaling import ripple
from argand.model.map.state import MAX_LANDMARKS, NO_CLUSTER, Map, Sensors

NODES = 2 * MAX_LANDMARKS  # the landmarks, the groups of a tree over them, and a spare
FEWEST_WINS = 2.0  # for a landmark to take part
HORIZON = 20000.0  # samples; an older landmark counts by its rate, so that the past never drowns a new mode
FARTHEST = 1000.0  # scaled units; a glitch counts as no further off
NOISE_RIDGE = 0.1  # of the sensors' mean noise
ROUNDING = 0.5  # of a sensor's smallest step, so that its levels are not modes
MOST_ROUNDING = 0.33  # of its standard deviation, so that those of a switch are
DOUBT = 2.0  # times a sensor's noise, divided by a landmark's values of it: a few readings understate their variance

Slots = NDArray[np.int64]


class Gaussians(NamedTuple):
    """One row for each node. The first rows are the landmarks' slots."""

    readings: Floats  # zero for a node that takes no part
    means: Floats
    covariances: Floats
    clusters: Slots  # the id that most of it had before
    total: float  # of the landmarks' readings
    step_variance: float  # half the mean squared step, which for independent readings is their variance
    width: int  # of the input


@kernel
def scaled_variance(sensor: Sensors, slot: int) -> float:
    variance = 0.0 if math.isnan(sensor.means[slot]) else sensor.variances[slot]
    return float(min(variance * sensor.factor * sensor.factor, FARTHEST * FARTHEST))


@kernel
def window_variance(state: Map, sensors: Sensors, j: int, slot: int) -> float:
    return float(min(ripple(sensors, j, slot, state.config.window_error) * sensors[j].factor, FARTHEST) ** 2)


@allocating_kernel
def weigh_sensors(state: Map, sensors: Sensors, shares: Floats) -> tuple[Floats, Floats, float]:
    """Return each sensor's points and variances, one for each slot, stretched by its precision within landmarks.

    The third value is the variance that the steps between readings show, in the same units.
    """
    width = len(sensors)
    points, variances, weights = np.empty((width, MAX_LANDMARKS)), np.empty((width, MAX_LANDMARKS)), np.empty(width)
    mean_noise = mean_weight = step_variance = 0.0
    for j in range(width):
        sensor, weights[j] = sensors[j], 0.0
        rounding = min(ROUNDING * sensor.resolution * sensor.factor, MOST_ROUNDING / math.sqrt(width)) ** 2
        for slot in range(MAX_LANDMARKS):
            variances[j, slot] = scaled_variance(sensor, slot) + rounding + window_variance(state, sensors, j, slot)
            weights[j] += shares[slot] * min(variances[j, slot], 1.0 / width)
        mean_noise += weights[j] / width
        for slot in range(MAX_LANDMARKS):
            variances[j, slot] += weights[j] * DOUBT / max(sensor.counts[slot], 1.0)
    for j in range(width - 1):  # the arc that an angle moves on has no thickness, and would look like several modes
        if sensors[j].is_paired:
            weights[j] = weights[j + 1] = max(weights[j], weights[j + 1])
            for slot in range(MAX_LANDMARKS):
                variances[j, slot] = variances[j + 1, slot] = max(variances[j, slot], variances[j + 1, slot])
    for j in range(width):
        weights[j] = 1.0 / (weights[j] + NOISE_RIDGE * mean_noise + 1e-12)
        mean_weight += weights[j] / width
    for j in range(width):
        weight = weights[j] / mean_weight
        step_variance += weight * sensors[j].squared_step / 2
        for slot in range(MAX_LANDMARKS):
            points[j, slot] = clamp(np.float64(sensors[j].scaled[slot]), FARTHEST) * math.sqrt(weight)
            variances[j, slot] *= weight
    return points, variances, step_variance


@allocating_kernel
def leading_axes(sensors: Sensors, points: Floats, shares: Floats) -> Floats:
    """Return the points' principal axes, or the sensors' own if those are few enough."""
    if component_count(sensors) < len(sensors):
        return principal_axes(sensors, points, shares)
    axes = np.empty((len(sensors), len(sensors)))
    for k in range(len(axes)):
        fill(axes[k], 0.0)
        axes[k, k] = 1.0
    return axes


@allocating_kernel
def log_spread(gaussians: Gaussians, node: int, blur: float) -> float:
    """Return half the logarithm of a covariance's determinant, with `blur` of a sensor's variance added."""
    lower, total = cholesky(gaussians.covariances[node], blur / gaussians.width), 0.0
    for k in range(len(lower)):
        total += math.log(lower[k, k])
    return total


@inlined_kernel
def squared_distance(gaussians: Gaussians, first: int, second: int) -> float:
    total = 0.0
    for k in range(gaussians.means.shape[1]):
        total += (gaussians.means[first, k] - gaussians.means[second, k]) ** 2
    return total


@kernel
def scatter(gaussians: Gaussians, node: int) -> float:
    """Return the sum of its readings' squared distances from its mean."""
    total = 0.0
    for k in range(gaussians.means.shape[1]):
        total += gaussians.readings[node] * gaussians.covariances[node, k, k]
    return total


@allocating_kernel
def describe_landmarks(state: Map, sensors: Sensors) -> tuple[Gaussians, Floats]:
    """Return the landmarks as Gaussians, and their points with every sensor."""
    landmarks, width, size, shares = (
        state.landmarks,
        len(sensors),
        component_count(sensors),
        mass_shares(state.landmarks),
    )
    points, variances, step_variance = weigh_sensors(state, sensors, shares)
    axes, readings, clusters = leading_axes(sensors, points, shares), np.empty(NODES), np.empty(NODES, np.int64)
    means, covariances, stretched = np.empty((NODES, size)), np.empty((NODES, size, size)), np.empty((2, width))
    total = 0.0
    fill(readings, 0.0)
    for slot in range(MAX_LANDMARKS):
        lifespan = max(landmarks.last_seen[slot] - landmarks.founded[slot], 1) / state.config.readings_per_sample
        readings[slot] = landmarks.wins[slot] * min(HORIZON / lifespan, 1.0) * (landmarks.wins[slot] >= FEWEST_WINS)
        clusters[slot] = landmarks.cluster[slot] if landmarks.extent[slot] > 0 else NO_CLUSTER
        total += readings[slot]
        for k in range(size):
            for j in range(width):
                stretched[0, j], stretched[1, j] = points[j, slot], axes[k, j] * variances[j, slot]
            means[slot, k] = dot(axes[k], stretched[0])
            for i in range(k + 1):
                covariances[slot, k, i] = covariances[slot, i, k] = dot(axes[i], stretched[1])
    return Gaussians(readings, means, covariances, clusters, total, step_variance * size / width, width), points


@allocating_kernel
def unite(gaussians: Gaussians, first: int, second: int, union: int) -> None:
    """Make a node the Gaussian of two together. It may be one of them."""
    readings, means, covariances, clusters = (
        gaussians.readings,
        gaussians.means,
        gaussians.covariances,
        gaussians.clusters,
    )
    total = readings[first] + readings[second]
    share, offset = readings[first] / total, np.empty(means.shape[1])
    readings[union] = total
    for k in range(len(offset)):
        offset[k] = means[first, k] - means[second, k]
    for k in range(len(offset)):
        means[union, k] = means[second, k] + share * offset[k]
        for i in range(len(offset)):
            covariances[union, k, i] = share * covariances[first, k, i] + (1.0 - share) * covariances[second, k, i]
        add_multiple(covariances[union, k], share * (1.0 - share) * offset[k], offset)
    is_second = clusters[first] == NO_CLUSTER or (share < 0.5 and clusters[second] != NO_CLUSTER)
    clusters[union] = clusters[second] if is_second else clusters[first]
