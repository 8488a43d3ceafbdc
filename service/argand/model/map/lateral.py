"""The lateral rule: aim the neuron at snap(y + push), where near landmarks attract and all landmarks repel.

Distances on the plane are in units of the grid's limit.
"""

import math

import numpy as np

from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.jit.linalg import cholesky, clamp, dot, inner_products, invert_transposed, padded_dot
from argand.model.jit.records import Floats
from argand.model.jit.simd import combine_rows
from argand.model.map.state import MAX_LANDMARKS, TERMS, Landmarks, Neuron, Workspace

WIDTH = 0.045  # of the Mexican hat
RELEASE = 0.7  # how soon a neighbour that lies far away on the plane lets go
FOCUS = 1.5  # how much more the nearest neighbour counts than the farthest, as a power of e
REPULSION = 1.05  # above 1, it outweighs attraction at short range, so a mode cannot shrink to a point
WALL = 0.9  # targets stay inside this, so that their scatter stays inside the grid
PLACE_RATE = 0.4
SETTLING = 350.0  # visits after which a landmark's place sets
HABITUATION = 1000.0  # wins after which a landmark's readings teach half as much
GAIN_RIDGE = 0.03


@kernel
def output(neuron: Neuron, terms: Floats) -> complex:
    """Return y = x*Ax."""
    return complex(dot(neuron.re, terms), dot(neuron.im, terms))


@kernel
def attraction(landmarks: Landmarks, work: Workspace, y: complex) -> complex:
    """Return the weighted mean of (p − y) / (1 + RELEASE · |p − y|² / WIDTH²) over the neighbours' places p."""
    nearest = work.nearest_distances[0]
    span = max(work.nearest_distances[work.neighbours - 1] - nearest, 0.0) + 1e-12
    pull, total = 0j, 0.0
    for rank in range(work.neighbours):
        slot = work.nearest[rank]
        weight = math.exp(-FOCUS * min(max(work.nearest_distances[rank] - nearest, 0.0) / span, 1.0))
        towards = complex(landmarks.re[slot], landmarks.im[slot]) - y
        pull += towards * (weight / (1.0 + RELEASE / WIDTH**2 * (towards.real**2 + towards.imag**2)))
        total += weight
    return pull * (1.0 / total)


@kernel
def repulsion(landmarks: Landmarks, work: Workspace, y: complex) -> complex:
    """Return Σ m · q² · (y − p) / Σ m · q over all places p with mass m, where q = 1 / (1 + |y − p|² / WIDTH²)."""
    closeness, pressure, away_re, away_im = work.closeness, work.pressure, work.away_re, work.away_im
    for slot in range(MAX_LANDMARKS):
        re, im = np.float32(y.real) - landmarks.re[slot], np.float32(y.imag) - landmarks.im[slot]
        q = np.float32(WIDTH**2) / (np.float32(WIDTH**2) + re * re + im * im)
        closeness[slot], pressure[slot], away_re[slot], away_im[slot] = q, landmarks.mass[slot] * q * q, re, im
    return complex(dot(pressure, away_re), dot(pressure, away_im)) * (1.0 / dot(landmarks.mass, closeness))


@kernel
def confine(point: complex) -> complex:
    """Return the nearest point inside the walls."""
    return complex(clamp(point.real, WALL), clamp(point.imag, WALL))


@kernel
def aim(landmarks: Landmarks, work: Workspace, y: complex) -> complex:
    """Return y + push, inside the walls."""
    return confine(y + attraction(landmarks, work, y) + REPULSION * repulsion(landmarks, work, y))


@kernel
def place_rate(fresh: float, visits: float) -> float:
    """Return how far a winner's place follows the target. It falls steeply, so the layout comes to rest."""
    return fresh * PLACE_RATE / (1.0 + (visits / SETTLING) ** 6)


@kernel
def importance(fresh: float, mass: float) -> float:
    """Return how much a reading teaches: little if the stream is dwelling, and less where it has often been."""
    return fresh / (1.0 + mass * mass / HABITUATION)


@kernel
def update(neuron: Neuron, work: Workspace, error: complex, weight: float) -> None:
    """Add ω · ε · Gφ / (1 + ω · φᵀGφ) to the weights, for terms φ and gain G. This never overshoots."""
    direction = work.direction
    combine_rows(direction, work.terms[: neuron.terms], neuron.gain)
    leverage = dot(direction, work.terms)
    step = error * (weight / (1.0 + weight * max(leverage, 0.0)))
    for term in range(TERMS):
        neuron.re[term] += step.real * direction[term]
        neuron.im[term] += step.imag * direction[term]


@allocating_kernel
def second_moments(terms: Floats, shares: Floats, size: int) -> Floats:
    """Return Σ share · φφᵀ over the landmarks' first `size` terms."""
    columns = np.empty((size, MAX_LANDMARKS))
    for slot in range(MAX_LANDMARKS):
        root = math.sqrt(shares[slot])
        for term in range(size):
            columns[term, slot] = root * terms[slot, term]
    return inner_products(columns)


@allocating_kernel
def refresh_gain(neuron: Neuron, moments: Floats) -> None:
    """Set the gain so that an update moves its own reading while moving the landmarks' outputs least."""
    size = len(moments)
    upper = invert_transposed(cholesky(moments, GAIN_RIDGE / size))
    for i in range(size):
        for j in range(i + 1):
            neuron.gain[i, j] = neuron.gain[j, i] = padded_dot(upper[i], upper[j], i, size) / MAX_LANDMARKS
