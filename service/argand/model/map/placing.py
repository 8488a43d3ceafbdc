"""This module says where on the plane a new landmark begins.

The lateral rule only ever moves a place a little, so this decides the map's large shape. A new landmark lies beside its
neighbours, in the direction that a linear *guide* gives its residual. One that is unlike them all is given free room.
"""

import cmath
import math

import numpy as np

from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.jit.linalg import clamp
from argand.model.jit.records import Floats
from argand.model.map.encoding import TINY, excess_distance
from argand.model.map.lateral import SETTLING_VISITS, WALL, WIDTH, between_places, confine, place_of
from argand.model.map.scaling import saturation
from argand.model.map.state import MAX_LANDMARKS, Landmarks, Sensors, Workspace

GUIDE_SPREAD = 0.33  # The guide gives the landmarks this standard deviation along each axis.
GUIDE_RIDGE = 1e-6  # This ridge keeps the guide's two axes apart where the landmarks lie on a line.
# Each landmark is nudged by this distance, in a direction that turns by the golden angle, so no two begin at one point.
NUDGE, GOLDEN_ANGLE = 0.25 * WIDTH, math.pi * (3 - math.sqrt(5))
STEEPEST = 0.025  # This bounds the first slopes. Steeper ones would scatter a landmark's readings among other places.
NEW_STATE_EXCESS = 0.05  # A reading whose `excess_distance` is above this begins a new state.
# A new state begins this far from all places if it can. Other landmarks begin within this of their neighbours.
ROOM = 0.2
SPOTS = 13  # The search for room tries a lattice with so many spots along each side.
DETOUR = 0.1  # It gives up this much room to come one unit nearer to where it began.


@kernel
def guide_point(sensors: Sensors, slot: int) -> complex:
    """Return the point to which the guide projects a landmark."""
    point, bound = 0j, saturation(sensors)
    for j in range(len(sensors)):
        point += complex(sensors[j].guide[0], sensors[j].guide[1]) * clamp(sensors[j].scaled[slot], bound)
    return point


@allocating_kernel
def fit_guide(landmarks: Landmarks, sensors: Sensors, shares: Floats) -> None:
    """Make the guide the projection that best agrees with the places, by the orthogonal Procrustes method.

    That is the polar factor C · (CᵀC)^−½ of the covariance C of the landmarks' means with their places.
    """
    centre, bound, covariance = 0j, saturation(sensors), np.empty(len(sensors), np.complex128)
    for slot in range(MAX_LANDMARKS):
        centre += place_of(landmarks, slot) * shares[slot]
    xx = xy = yy = 0.0
    for j in range(len(sensors)):
        c = complex(sensors[j].guide[0], sensors[j].guide[1]) * GUIDE_RIDGE
        for slot in range(MAX_LANDMARKS):
            c += (place_of(landmarks, slot) - centre) * (shares[slot] * clamp(sensors[j].scaled[slot], bound))
        covariance[j], xx, xy, yy = c, xx + c.real * c.real, xy + c.real * c.imag, yy + c.imag * c.imag
    if xx + yy == 0.0:
        return
    xx, xy, yy = xx / (xx + yy), xy / (xx + yy), yy / (xx + yy)
    root, length = math.sqrt(max(xx * yy - xy * xy, 0.0) + GUIDE_RIDGE**2), 0.0
    for j in range(len(sensors)):
        c, guide = covariance[j], sensors[j].guide
        guide[0], guide[1] = c.real * (yy + root) - c.imag * xy, c.imag * (xx + root) - c.real * xy
        length += guide[0] ** 2 + guide[1] ** 2
    variance = GUIDE_RIDGE**0.5 * length
    for slot in range(MAX_LANDMARKS):
        variance += shares[slot] * abs(guide_point(sensors, slot)) ** 2 / 2
    for j in range(len(sensors)):
        sensors[j].guide[0] *= GUIDE_SPREAD / math.sqrt(variance)
        sensors[j].guide[1] *= GUIDE_SPREAD / math.sqrt(variance)


@kernel
def lay_out_on_guide(landmarks: Landmarks, sensors: Sensors) -> None:
    """Put each unsettled landmark at the guide's point. Alternated with `fit_guide`, this finds the principal plane."""
    for slot in range(MAX_LANDMARKS):
        if landmarks.visits[slot] < SETTLING_VISITS:
            point = confine(guide_point(sensors, slot))
            landmarks.re[slot], landmarks.im[slot] = point.real, point.imag


@kernel
def find_room(landmarks: Landmarks, near: complex, wanted: float) -> complex:
    """Return `near` if it is `wanted` away from every place, or else the spot that best trades room for nearness."""
    best, best_worth = near, -math.inf
    for number in range(-1, SPOTS * SPOTS):
        row, column = divmod(number, SPOTS)
        spot = near if number < 0 else complex(2 * column - SPOTS + 1, 2 * row - SPOTS + 1) * (WALL / (SPOTS - 1))
        room = np.float32(wanted * wanted)
        for slot in range(MAX_LANDMARKS):
            re, im = np.float32(spot.real) - landmarks.re[slot], np.float32(spot.imag) - landmarks.im[slot]
            room = min(room, re * re + im * im) if landmarks.mass[slot] > 0 else room
        if number < 0 and room >= np.float32(wanted * wanted):
            break
        worth = math.sqrt(room) - DETOUR * abs(spot - near)
        if worth > best_worth:
            best, best_worth = spot, worth
    return best


@kernel
def find_vacancy(landmarks: Landmarks) -> None:
    """Set the *vacancy* to the emptiest spot on the map, where every unfamiliar reading is shown."""
    spot = find_room(landmarks, 0j, 2 * WALL)
    landmarks.vacancy[0], landmarks.vacancy[1] = spot.real, spot.imag


@kernel
def crowds_vacancy(landmarks: Landmarks, slot: int) -> bool:
    return abs(place_of(landmarks, slot) - complex(landmarks.vacancy[0], landmarks.vacancy[1])) < ROOM


@kernel
def start_slopes(sensors: Sensors, slot: int, spread: float) -> None:
    """Start a landmark's slopes along the guide. With no spread they are zero."""
    square = TINY
    for j in range(len(sensors)):
        square += sensors[j].guide[0] ** 2 + sensors[j].guide[1] ** 2
    gain = math.sqrt(min(spread, STEEPEST**2 / square))
    for j in range(len(sensors)):
        sensors[j].slopes[slot, 0], sensors[j].slopes[slot, 1] = gain * sensors[j].guide[0], gain * sensors[j].guide[1]


@kernel
def first_place(landmarks: Landmarks, sensors: Sensors, work: Workspace, residual: Floats, now: int) -> complex:
    """Return where a landmark for the current reading should begin."""
    offset, bound = 0j, 2 * saturation(sensors)
    for j in range(len(sensors)):
        offset += complex(sensors[j].guide[0], sensors[j].guide[1]) * clamp(residual[j], bound)
    start = between_places(landmarks, work) + cmath.rect(NUDGE, GOLDEN_ANGLE * now)
    if excess_distance(landmarks, work) > NEW_STATE_EXCESS:
        return find_room(landmarks, confine(start + offset), ROOM)
    place = start + offset * min(1.0, ROOM / (abs(offset) + TINY))
    return place if place == confine(place) else find_room(landmarks, confine(place), ROOM)
