"""Clusters are judged in the landmarks' leading principal components, which this module finds."""

import math

import numpy as np

from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.jit.linalg import add_multiple, clamp, dot, inner_products
from argand.model.jit.records import Floats
from argand.model.jit.simd import combine_rows
from argand.model.map.scaling import saturation
from argand.model.map.state import COMPONENTS, MAX_LANDMARKS, Sensors

ITERATIONS = 12
SHIFT = 1e-4  # keeps the axes independent where the landmarks span fewer dimensions


@kernel
def component_count(sensors: Sensors) -> int:
    return min(len(sensors), COMPONENTS)


@kernel
def multiply_axis(axis: Floats, matrix: Floats, vector: Floats, spare: Floats) -> None:
    """Replace an axis with matrix · vector + SHIFT · axis. The vector may be the axis itself."""
    for j in range(len(axis)):
        spare[j] = dot(matrix[j], vector)
    for j in range(len(axis)):
        axis[j] = spare[j] + SHIFT * axis[j]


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
    is_narrow = width <= MAX_LANDMARKS  # then the covariance is smaller than the points that it is made of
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
