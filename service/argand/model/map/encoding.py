"""This module makes the neuron's input x from a scaled reading. It is a sparse code over the landmarks.

x has an *activity* for each landmark, which is zero except at the nearest few. The squares of the activities are their
*shares*, and add up to 1. x also has the *residual*, which is what is left of the reading after those landmarks.
"""

import math

from argand.model.jit.kernels import kernel
from argand.model.jit.records import Floats
from argand.model.map.landmarks import LEAST_SPREAD
from argand.model.map.state import ACTIVE, Landmarks, Sensors, Workspace

# A landmark that lies this far from the nearest one on the plane has half its share. Without that, a reading between
# two distant places would fall on whatever lies between them.
INHIBITION = 0.07
LONGEST_RESIDUAL = 2.0  # This is in units of the landmarks' spread, and it keeps each update stable.
OUTSIDE_SPREADS = 4.0  # A reading within this many times a landmark's spread could be one of its own.
# A reading whose `excess_distance` is above this share of the total variance is *unfamiliar*. It is shown at the
# emptiest spot on the map, so that it never lands inside a known cluster.
UNFAMILIAR = 0.5
TINY = 1e-12


@kernel
def excess_distance(landmarks: Landmarks, work: Workspace) -> float:
    """Return the current reading's squared distance from its nearest landmark, less OUTSIDE_SPREADS spreads."""
    return float(work.nearest_distances[0] - OUTSIDE_SPREADS * landmarks.spread[work.nearest[0]])


@kernel
def assign_shares(landmarks: Landmarks, work: Workspace) -> None:
    """Give the nearest landmarks their shares, by Franke and Nielson's form of Shepard's inverse distance weighting.

    share ∝ ((D₄ − D) / D)² / (1 + |p − p₁|² / INHIBITION²), where D is a squared distance and p a place. p₁ belongs to
    the nearest landmark, and D₄ to the first that has no share. A share falls to zero there, so it changes smoothly.
    """
    work.active = min(max(work.neighbours - 1, 1), ACTIVE)
    distances, winner, total = work.nearest_distances, work.nearest[0], 1.0
    first, last = distances[0] + TINY, distances[work.active] + TINY
    work.shares[0] = 1.0
    for rank in range(1, work.active):
        slot, own = work.nearest[rank], distances[rank] + TINY
        apart = (landmarks.re[slot] - landmarks.re[winner]) ** 2 + (landmarks.im[slot] - landmarks.im[winner]) ** 2
        closeness = min(max(last - own, 0.0) / (abs(last - first) + TINY), 1.0) * first / own
        work.shares[rank] = closeness * closeness / (1.0 + apart / INHIBITION**2)
        total += work.shares[rank]
    for rank in range(work.active):
        work.shares[rank] /= total
        work.activities[rank] = math.sqrt(work.shares[rank])


@kernel
def encode(landmarks: Landmarks, sensors: Sensors, scaled: Floats, work: Workspace, residual: Floats) -> None:
    """Fill in the activities and the residual. Its entries in x are `residual` times `work.residual_factor`."""
    assign_shares(landmarks, work)
    spread, activity, square = LEAST_SPREAD, 0.0, 0.0
    for rank in range(work.active):
        spread += work.shares[rank] * landmarks.spread[work.nearest[rank]]
        activity += work.activities[rank]
    for j in range(len(sensors)):
        left = scaled[j]
        for rank in range(work.active):
            left -= work.shares[rank] * sensors[j].scaled[work.nearest[rank]]
        residual[j] = left
        square += left * left
    work.residual_factor = 1.0 / (activity * math.sqrt(max(spread, square / LONGEST_RESIDUAL**2)))
