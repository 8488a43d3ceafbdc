"""This module gives the landmarks' means and variances in units where each sensor counts by its precision."""

import math

import numpy as np

from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.jit.linalg import clamp
from argand.model.jit.records import Floats
from argand.model.map.scaling import ripple
from argand.model.map.state import MAX_LANDMARKS, Map, Sensors

FARTHEST = 1000.0  # A glitch counts as at most so many scaled units away.
PRECISION_RIDGE = 0.5  # This share of the sensors' mean noise is added to each one's own.
# Half of a sensor's smallest step counts as noise, so that the levels of a coarse sensor are not states. That noise is
# held to a third of its standard deviation, so that the two levels of a switch still are.
ROUNDING, MOST_ROUNDING = 0.5, 0.33


@kernel
def scaled_variance(state: Map, sensors: Sensors, j: int, slot: int) -> float:
    """Return a landmark's variance in one sensor, together with the ripple of a window."""
    sensor = sensors[j]
    if math.isnan(sensor.means[slot]):
        return 0.0
    variance = sensor.variances[slot] + ripple(sensors, j, slot, state.config.window_error) ** 2
    return float(min(variance * sensor.factor * sensor.factor, FARTHEST * FARTHEST))


@allocating_kernel
def weigh_sensors(state: Map, sensors: Sensors, masses: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the weighted means and variances, with a row for each sensor, and the weights, which are ∝ 1 / noise."""
    width = len(sensors)
    points, variances, weights = np.empty((width, MAX_LANDMARKS)), np.empty((width, MAX_LANDMARKS)), np.empty(width)
    mean_noise = mean_weight = 0.0
    for j in range(width):
        sensor, weights[j] = sensors[j], 0.0
        rounding = min(ROUNDING * sensor.resolution * sensor.factor, MOST_ROUNDING / math.sqrt(width)) ** 2
        for slot in range(MAX_LANDMARKS):
            variances[j, slot] = scaled_variance(state, sensors, j, slot) + rounding
            weights[j] += masses[slot] * min(variances[j, slot], 1.0 / width)
        mean_noise += weights[j] / width
    # Both parts of a pair take the larger noise. The thin arc that an angle moves on would look like several states.
    for j in range(width - 1):
        if sensors[j].is_paired:
            weights[j] = weights[j + 1] = max(weights[j], weights[j + 1])
            for slot in range(MAX_LANDMARKS):
                variances[j, slot] = variances[j + 1, slot] = max(variances[j, slot], variances[j + 1, slot])
    for j in range(width):
        weights[j] = 1.0 / (weights[j] + PRECISION_RIDGE * mean_noise + 1e-12)
        mean_weight += weights[j] / width
    for j in range(width):
        weights[j] /= mean_weight
        for slot in range(MAX_LANDMARKS):
            points[j, slot] = clamp(np.float64(sensors[j].scaled[slot]), FARTHEST) * math.sqrt(weights[j])
            variances[j, slot] *= weights[j]
    return points, variances, weights
