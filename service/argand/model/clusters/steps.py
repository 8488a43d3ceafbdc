"""This module describes how the stream moves from one reading to the next: at random, by creeping or by jumps."""

import numpy as np

from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.jit.linalg import clamp, dot
from argand.model.jit.records import Floats
from argand.model.map.state import MAX_LANDMARKS, Landmarks, Sensors

RANDOM = 0.75  # Steps are capped, so in random order they may show only this share of the stream's variance.
# A landmark counts as at most so many scaled units from the centre, so a glitch adds little variance.
WINSORISING = 2.0


@allocating_kernel
def describe_steps(sensors: Sensors, weights: Floats, axes: Floats) -> tuple[Floats, float]:
    """Return the squared jumps along the axes, as a matrix like a covariance, and half the mean squared step.

    A sensor's squared jump is E[s⁴] / E[s²] over its steps s. It stays large however seldom the sensor jumps.
    """
    jumps, stretched, step_variance = np.empty((len(axes), len(axes))), np.empty(len(sensors)), 0.0
    for j in range(len(sensors)):
        step_variance += weights[j] * sensors[j].squared_step / 2
    for k in range(len(axes)):
        for j in range(len(sensors)):
            stretched[j] = axes[k, j] * weights[j] * sensors[j].quartic_step / (sensors[j].squared_step + 1e-300)
        for i in range(len(axes)):
            jumps[k, i] = dot(axes[i], stretched)
    return jumps, step_variance


@kernel
def whole_variance(landmarks: Landmarks, points: Floats, variances: Floats) -> float:
    """Return the stream's variance, summed over the sensors, given each one's means and variances at the landmarks."""
    total = 0.0
    for j in range(len(points)):
        readings = first = second = 0.0
        for slot in range(MAX_LANDMARKS):
            value, wins = clamp(points[j, slot], WINSORISING), landmarks.wins[slot]
            readings, first = readings + wins, first + wins * value
            second += wins * (value * value + min(variances[j, slot], 1.0))
        total += second / readings - (first / readings) ** 2
    return max(total, 0.0)
