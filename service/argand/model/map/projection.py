"""From a scaled reading to the neuron's input: its leading principal components and a constant."""

import math

import numpy as np

from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.jit.linalg import add_multiple, clamp, dot, fill, inner_products
from argand.model.jit.records import Floats
from argand.model.jit.simd import combine_rows
from argand.model.map.state import COMPONENTS, MAX_LANDMARKS, TERMS, Sensors, Workspace

SATURATION = 5.0  # standard deviations at which a sensor stops moving the neuron's input
ITERATIONS = 12
SHIFT = 1e-4  # keeps the axes independent where the landmarks span fewer dimensions


@kernel
def saturation(sensors: Sensors) -> float:
    """Return the largest scaled value that reaches the neuron."""
    return SATURATION / math.sqrt(len(sensors))


@kernel
def component_count(sensors: Sensors) -> int:
    """Return how many principal components the neuron sees."""
    return min(len(sensors), COMPONENTS)


@kernel
def lift(sensors: Sensors, scaled: Floats, work: Workspace) -> None:
    """Form x = (1, components) and the terms x_j · x_k for k ≤ j, in which x*Ax is linear.

    A term off the diagonal stands for two entries of A. With a factor √2, the weights have A's Frobenius norm.
    """
    x, bound = work.components, saturation(sensors)
    fill(x, 0.0)
    x[0] = 1.0
    for j in range(len(sensors)):
        value, axes = clamp(scaled[j], bound), sensors[j].axes
        for k in range(COMPONENTS):
            x[k + 1] += value * axes[k]
    for j in range(COMPONENTS + 1):
        start, factor = j * (j + 1) // 2, math.sqrt(2.0) * x[j]
        for k in range(COMPONENTS):  # a fixed length vectorises, and the next row overwrites the excess
            work.terms[start + k] = factor * x[k]
        work.terms[start + j] = x[j] * x[j]


@kernel
def linear_term(component: int) -> int:
    """Return the index of the term √2 · 1 · component, counting components from 0."""
    return (component + 1) * (component + 2) // 2


@kernel
def drop_products(terms: Floats) -> None:
    """Zero every product of two components. What is left is the linear neuron, y = Σ w_j · x_j."""
    for component in range(COMPONENTS):
        for term in range(linear_term(component) + 1, linear_term(component + 1)):
            terms[term] = 0.0


@allocating_kernel
def lift_landmarks(sensors: Sensors, shares: Floats, scratch: Workspace, is_linear: bool) -> Floats:
    """Return the terms of every slot, one row each. A vacant slot's are zero."""
    terms, scaled = np.empty((MAX_LANDMARKS, TERMS)), np.empty(len(sensors))
    for slot in range(MAX_LANDMARKS):
        if shares[slot] == 0:
            fill(terms[slot], 0.0)
            continue
        for j in range(len(sensors)):
            scaled[j] = sensors[j].scaled[slot]
        lift(sensors, scaled, scratch)
        if is_linear:
            drop_products(scratch.terms)
        for term in range(TERMS):
            terms[slot, term] = scratch.terms[term]
    return terms


@kernel
def variance_along(terms: Floats, shares: Floats, components: int) -> float:
    """Return the landmarks' mean square along the first few axes."""
    variance = 0.0
    for slot in range(MAX_LANDMARKS):
        for k in range(components):
            variance += shares[slot] * terms[slot, linear_term(k)] ** 2 / 2
    return variance


@kernel
def multiply_axis(axis: Floats, matrix: Floats, vector: Floats, spare: Floats) -> None:
    """Replace an axis with matrix · vector + SHIFT · axis. The vector may be the axis itself."""
    for j in range(len(axis)):
        spare[j] = dot(matrix[j], vector)
    for j in range(len(axis)):
        axis[j] = spare[j] + SHIFT * axis[j]


@allocating_kernel
def principal_axes(sensors: Sensors, unweighted: Floats, shares: Floats) -> Floats:
    """Return the principal axes of points that have a row for each sensor, by orthogonal iteration from the map's."""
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


@allocating_kernel
def fit_axes(sensors: Sensors, shares: Floats) -> None:
    """Turn the map's axes towards the landmarks' principal axes."""
    points = np.empty((len(sensors), MAX_LANDMARKS))
    for j in range(len(sensors)):
        for slot in range(MAX_LANDMARKS):
            points[j, slot] = sensors[j].scaled[slot]
    axes = principal_axes(sensors, points, shares)
    for j in range(len(sensors)):
        for k in range(len(axes)):
            sensors[j].axes[k] = axes[k, j]
