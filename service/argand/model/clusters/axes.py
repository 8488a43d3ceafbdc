"""Clusters are judged in the landmarks' leading principal components, which this module finds."""

import math

import numpy as np

from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.jit.linalg import add_multiple, clamp, dot, fill, inner_products
from argand.model.jit.records import Floats
from argand.model.jit.simd import combine_rows
from argand.model.map.landmarks import LEAST_SPREAD
from argand.model.map.scaling import saturation
from argand.model.map.state import COMPONENTS, MAX_LANDMARKS, Landmarks, Sensors

ITERATIONS = 12  # Orthogonal iteration takes so many steps.
SPECTRAL_SHIFT = 1e-4  # This is added to each eigenvalue, so axes stay independent where the landmarks span too few.


@kernel
def component_count(sensors: Sensors) -> int:
    return min(len(sensors), COMPONENTS)


@kernel
def multiply_axis(axis: Floats, matrix: Floats, vector: Floats, spare: Floats) -> None:
    """Replace an axis with matrix · vector + SPECTRAL_SHIFT · axis. The vector may be the axis itself."""
    for j in range(len(axis)):
        spare[j] = dot(matrix[j], vector)
    for j in range(len(axis)):
        axis[j] = spare[j] + SPECTRAL_SHIFT * axis[j]


@allocating_kernel
def quiet_shares(landmarks: Landmarks, masses: Floats) -> Floats:
    """Return each mass divided by its landmark's spread plus the geometric mean spread.

    Otherwise the noise of one loud (high-variance) state would take every axis.
    """
    shares, logarithm, readings = np.empty(MAX_LANDMARKS), 0.0, 0.0
    for slot in range(MAX_LANDMARKS):
        logarithm += landmarks.wins[slot] * math.log(landmarks.spread[slot] + LEAST_SPREAD)
        readings += landmarks.wins[slot]
    for slot in range(MAX_LANDMARKS):
        shares[slot] = masses[slot] / (landmarks.spread[slot] + math.exp(logarithm / readings))
    return shares


@allocating_kernel
def principal_axes(sensors: Sensors, unweighted: Floats, shares: Floats) -> Floats:
    """Return the principal axes of points that have a row for each sensor, by orthogonal iteration."""
    width, bound = len(sensors), saturation(sensors)
    points, axes = np.empty((width, MAX_LANDMARKS)), np.empty((component_count(sensors), width))
    scores, spare = np.empty(MAX_LANDMARKS), np.empty(width)
    for j in range(width):
        for slot in range(MAX_LANDMARKS):
            points[j, slot] = clamp(unweighted[j, slot], bound) * math.sqrt(shares[slot])
        for k in range(len(axes)):
            axes[k, j] = sensors[j].axes[k]
    is_narrow = width <= MAX_LANDMARKS  # Then the covariance matrix is no larger than the table of points.
    covariance = inner_products(points if is_narrow else points[:0])
    for _ in range(ITERATIONS):
        for k in range(len(axes)):
            if is_narrow:
                multiply_axis(axes[k], covariance, axes[k], spare)
            else:
                combine_rows(scores, axes[k], points)
                multiply_axis(axes[k], points, scores, spare)
            for earlier in range(k):
                add_multiple(axes[k], -dot(axes[k], axes[earlier]), axes[earlier])
            length = math.sqrt(dot(axes[k], axes[k]))
            for j in range(width):
                axes[k, j] /= length
    return axes


@allocating_kernel
def leading_axes(sensors: Sensors, points: Floats, shares: Floats) -> Floats:
    """Return the points' principal axes, or the identity if there are no more sensors than COMPONENTS."""
    if component_count(sensors) < len(sensors):
        return principal_axes(sensors, points, shares)
    axes = np.empty((len(sensors), len(sensors)))
    for k in range(len(axes)):
        fill(axes[k], 0.0)
        axes[k, k] = 1.0
    return axes
