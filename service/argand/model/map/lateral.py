"""The lateral rule aims the neuron at snap(y + push), where like landmarks attract and all landmarks repel.

The neuron is y = x*Ax on the sparse code of `encoding.py`. A's diagonal has each landmark's *place* on the plane. Its
other entries are *slopes*, one for each product of a landmark's activity with a sensor's residual. The forces are those
of t-SNE (van der Maaten and Hinton, 2008), and the update is the paper's. Lengths are in units of the grid's limit.
"""

import numpy as np

from argand.model.jit.kernels import kernel
from argand.model.jit.linalg import clamp, dot
from argand.model.jit.records import Floats
from argand.model.map.encoding import TINY
from argand.model.map.state import MAX_LANDMARKS, Landmarks, Sensors, Workspace

WIDTH = 0.04  # This is the distance at which the forces' Cauchy kernel q falls to a half.
REPULSION = 1.5  # Above 1 it outweighs attraction at short range, so a mode cannot shrink to a point.
WALL = 0.92  # Targets stay inside this, so that their scatter stays inside the grid.
PLACE_RATE = 0.3  # This is the learning rate of a place.
SLOPE_RATE = 0.1  # This is the learning rate of a slope.
SPRING_VISITS = 10.0  # The spring acts on a landmark for about so many visits.
TEAR_DISTANCE = 0.25  # It pulls only towards places that lie further off than this.
SETTLING_VISITS = 120.0  # After this many visits a landmark learns half as fast, and soon after that hardly at all.


@kernel
def place_of(landmarks: Landmarks, slot: int) -> complex:
    return complex(landmarks.re[slot], landmarks.im[slot])


@kernel
def confine(point: complex) -> complex:
    """Return the nearest point whose parts are within ±WALL."""
    return complex(clamp(point.real, WALL), clamp(point.imag, WALL))


@kernel
def between_places(landmarks: Landmarks, work: Workspace) -> complex:
    """Return the part of x*Ax that comes from A's diagonal, which is the mean of the places by their shares."""
    y = 0j
    for rank in range(work.active):
        y += place_of(landmarks, work.nearest[rank]) * work.shares[rank]
    return y


@kernel
def output(landmarks: Landmarks, sensors: Sensors, work: Workspace, residual: Floats) -> complex:
    """Return y = x*Ax."""
    y = between_places(landmarks, work)
    for rank in range(work.active):
        slot, re, im = work.nearest[rank], 0.0, 0.0
        for j in range(len(sensors)):
            re += sensors[j].slopes[slot, 0] * residual[j]
            im += sensors[j].slopes[slot, 1] * residual[j]
        y += complex(re, im) * (work.activities[rank] * work.residual_factor)
    return y


@kernel
def attraction(landmarks: Landmarks, work: Workspace, y: complex) -> complex:
    """Return Σ w · (p − y) / (1 + |p − y|² / WIDTH²) / Σ w over the places p of the neighbours after the nearest.

    A neighbour at the squared distance D from the reading has the weight w ∝ 1 / D³.
    """
    pull, total = 0j, TINY
    for rank in range(1, work.neighbours):
        weight = ((work.nearest_distances[1] + TINY) / (work.nearest_distances[rank] + TINY)) ** 3
        towards = place_of(landmarks, work.nearest[rank]) - y
        pull += towards * (weight / (1.0 + (towards.real**2 + towards.imag**2) / WIDTH**2))
        total += weight
    return pull * (1.0 / total)


@kernel
def spring_pull(landmarks: Landmarks, work: Workspace, y: complex) -> complex:
    """Return a spring's pull on a new landmark, towards neighbours that are near in the input but far on the plane.

    Attraction hardly reaches so far, so without this a state that began in pieces would stay in pieces.
    """
    pull, total = 0j, 0.0
    for rank in range(1, work.neighbours):
        towards = place_of(landmarks, work.nearest[rank]) - y
        if towards.real**2 + towards.imag**2 > TEAR_DISTANCE**2:
            weight = (work.nearest_distances[0] / (work.nearest_distances[rank] + TINY)) ** 3
            pull, total = pull + towards * weight, total + weight
    age = float(landmarks.visits[work.nearest[0]]) / SPRING_VISITS
    return pull * (1.0 / (max(total, 1.0) * (1.0 + age**4)))


@kernel
def repulsion(landmarks: Landmarks, work: Workspace, y: complex) -> complex:
    """Return Σ q² · (y − p) / Σ q over every place p but the winner's, where q = 1 / (1 + |y − p|² / WIDTH²)."""
    closeness, away_re, away_im = work.closeness, work.away_re, work.away_im
    for slot in range(MAX_LANDMARKS):
        re, im = np.float32(y.real) - landmarks.re[slot], np.float32(y.imag) - landmarks.im[slot]
        is_there = min(landmarks.mass[slot], np.float32(1.0))
        q = is_there * np.float32(WIDTH**2) / (np.float32(WIDTH**2) + re * re + im * im)
        closeness[slot], away_re[slot], away_im[slot], work.is_there[slot] = q, q * re, q * im, is_there
    closeness[work.nearest[0]] = 0.0
    total = dot(closeness, work.is_there) + TINY
    return complex(dot(closeness, away_re), dot(closeness, away_im)) * (1.0 / total)


@kernel
def aim(landmarks: Landmarks, work: Workspace, y: complex) -> complex:
    """Return the target y + push, within ±WALL, where push = spring + attraction + REPULSION · repulsion."""
    return confine(
        y + spring_pull(landmarks, work, y) + attraction(landmarks, work, y) + REPULSION * repulsion(landmarks, work, y)
    )


@kernel
def update(
    landmarks: Landmarks, sensors: Sensors, work: Workspace, residual: Floats, error: complex, has_slopes: bool
) -> None:
    """Add α · ε · x_j · x_k to each entry of A. With α = rate / (1 + (visits / SETTLING_VISITS)⁴), the map settles."""
    for rank in range(work.active):
        slot = work.nearest[rank]
        step = error * (1.0 / (1.0 + (landmarks.visits[slot] / SETTLING_VISITS) ** 4))
        landmarks.re[slot] += PLACE_RATE * work.shares[rank] * step.real
        landmarks.im[slot] += PLACE_RATE * work.shares[rank] * step.imag
        if has_slopes:
            step *= SLOPE_RATE * work.activities[rank] * work.residual_factor
            for j in range(len(sensors)):
                sensors[j].slopes[slot, 0] += step.real * residual[j]
                sensors[j].slopes[slot, 1] += step.imag * residual[j]
