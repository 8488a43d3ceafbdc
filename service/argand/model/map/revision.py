"""Revising the scaling and the axes under a live neuron.

A settled map is re-expressed, so that its landmarks keep their outputs. On a young one, new landmarks lean towards
the plane of the two leading components, because a few early readings are a poor guide to where the rest will fall.
"""

import math

import numpy as np

from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.jit.linalg import add_multiple, cholesky, fill, solve
from argand.model.jit.records import Floats
from argand.model.map.landmarks import expire, guess_gaps, mass_shares, move_place, thin
from argand.model.map.lateral import confine, output, refresh_gain, second_moments
from argand.model.map.projection import component_count, fit_axes, lift_landmarks, linear_term, variance_along
from argand.model.map.scaling import adopt_scaling, propose_scaling, scaling_change
from argand.model.map.state import LATERAL, MAX_LANDMARKS, WARM_UP, Landmarks, Map, Neuron, Sensors

SENSOR_WARM_UP = 200  # values of its own, for a sensor that came late
LONGEST_INTERVAL = 1024
TOLERANCE = 0.02  # of the total variance: a smaller change is not worth disturbing the map for
COVERAGE_TOLERANCE = 0.1
SETTLED_LANDMARK = 100.0  # visits
SETTLED_MAP = 2800.0
PLANE_SPREAD = 0.33  # the standard deviation of each coordinate on a young map
REFIT_RIDGE = 0.0005
YOUNG_RIDGE = 0.04  # more of it on a young map, which is then bent less for its few old landmarks
SETTLING_AGE = 400.0  # readings after its founding at which a landmark is half set in place
SETTLING_SHARE = 0.1  # and more, as a share of the readings so far


@kernel
def next_revision(seen: int) -> int:
    """Return when to revise again: often at first, then at a steady interval, and always as warm-up ends."""
    if seen < WARM_UP:
        return min(2 * seen, WARM_UP)
    return seen + min(seen // 4, LONGEST_INTERVAL)


@kernel
def youth(landmarks: Landmarks) -> float:
    """Fall from 1 to 0 as visits accumulate. Each landmark's are capped, so one idle state cannot settle a map."""
    visits = 0.0
    for slot in range(MAX_LANDMARKS):
        visits += min(landmarks.visits[slot], SETTLED_LANDMARK)
    return max(1.0 - (visits / SETTLED_MAP) ** 2, 0.0)


@allocating_kernel
def outputs(neuron: Neuron, terms: Floats) -> Floats:
    """Return the real and the imaginary parts of the landmarks' outputs, inside the walls."""
    parts = np.empty((2, MAX_LANDMARKS))
    for slot in range(MAX_LANDMARKS):
        y = confine(output(neuron, terms[slot]))
        parts[0, slot], parts[1, slot] = y.real, y.imag
    return parts


@kernel
def lay_plane(neuron: Neuron, terms: Floats, shares: Floats, before: Floats, components: int) -> None:
    """Make the neuron the plane of the two leading components, turned or mirrored to lie closest to `before`."""
    first, second = linear_term(0), linear_term(1)
    turned = mirrored = 0j
    for slot in range(MAX_LANDMARKS):
        point = complex(terms[slot, first], terms[slot, second])
        y = shares[slot] * complex(before[0, slot], before[1, slot])
        turned += y * point.conjugate()
        mirrored += y * point
    handedness = 1.0 if abs(turned) >= 0.999 * abs(mirrored) else -1.0  # on a line they tie; rounding must not pick
    turn = turned if handedness > 0 else mirrored
    if abs(turn) < 1e-12:  # nothing to line up with, so keep the direction that the seed gave
        turn = complex(neuron.re[first], neuron.im[first]) + 1e-12
    turn *= PLANE_SPREAD / abs(turn) / math.sqrt(variance_along(terms, shares, min(components, 2)) + 1e-3)
    fill(neuron.re, 0.0)
    fill(neuron.im, 0.0)
    neuron.re[first], neuron.im[first] = turn.real, turn.imag
    neuron.re[second], neuron.im[second] = -handedness * turn.imag, handedness * turn.real


@kernel
def lean(landmarks: Landmarks, targets: Floats, plane: Floats, young: float, now: int) -> None:
    """Move the targets and the places of new, little-visited landmarks towards the plane."""
    for slot in range(MAX_LANDMARKS):
        rate = young * max(1.0 - (landmarks.visits[slot] / SETTLED_LANDMARK) ** 2, 0.0)
        if now > WARM_UP:
            rate /= 1.0 + ((now - landmarks.founded[slot]) / (SETTLING_AGE + SETTLING_SHARE * now)) ** 4
        move_place(landmarks, slot, complex(plane[0, slot], plane[1, slot]), rate)
        for part in range(2):
            targets[part, slot] += rate * (plane[part, slot] - targets[part, slot])


@allocating_kernel
def refit(
    neuron: Neuron, terms: Floats, shares: Floats, moments: Floats, targets: Floats, plane: Floats, ridge: float
) -> None:
    """Bend the plane as little as it takes to give the landmarks their target outputs, by ridge regression."""
    lower, change = cholesky(moments, ridge / len(moments)), np.empty(len(moments))
    for part in range(2):
        weights = neuron.im if part else neuron.re
        fill(change, 0.0)
        for slot in range(MAX_LANDMARKS):
            add_multiple(change, shares[slot] * (targets[part, slot] - plane[part, slot]), terms[slot])
        solve(lower, change)
        for term in range(len(change)):
            weights[term] += change[term]


@allocating_kernel
def revise_neuron(
    state: Map, sensors: Sensors, shares: Floats, proposal: Floats, is_stale: bool, is_lost: bool
) -> None:
    """Refresh the gain, after moving the neuron to the proposed scaling and to new axes if it needs them.

    Where its outputs for the landmarks cannot be trusted (`is_lost`), they go back to their lasting places.
    """
    neuron, components, is_warm = state.neuron, component_count(sensors), state.clock.seen >= WARM_UP
    terms = lift_landmarks(sensors, shares, state.work, state.config.is_linear)
    young = youth(state.landmarks) if state.clock.seen > WARM_UP else 1.0
    if is_stale or young > 0 or variance_along(terms, shares, components) < neuron.coverage - COVERAGE_TOLERANCE:
        targets = outputs(neuron, terms)
        for slot in range(MAX_LANDMARKS if is_lost else 0):
            targets[0, slot], targets[1, slot] = state.landmarks.re[slot], state.landmarks.im[slot]
        adopt_scaling(sensors, proposal, state.clock.seen >= MAX_LANDMARKS)
        fit_axes(sensors, shares)
        terms = lift_landmarks(sensors, shares, state.work, state.config.is_linear)
        neuron.coverage = variance_along(terms, shares, components)
        lay_plane(neuron, terms, shares, targets, components)
        plane = outputs(neuron, terms)
        lean(state.landmarks, targets, plane, young, state.clock.seen)
        if is_warm:
            moments = second_moments(terms, shares, neuron.terms)
            refit(neuron, terms, shares, moments, targets, plane, REFIT_RIDGE + YOUNG_RIDGE * young)
            refresh_gain(neuron, moments)
    elif is_warm:
        refresh_gain(neuron, second_moments(terms, shares, neuron.terms))


@allocating_kernel
def revise(state: Map, sensors: Sensors) -> None:
    """Do the upkeep that is too costly to do for every reading."""
    clock, landmarks = state.clock, state.landmarks
    is_early = clock.seen < clock.next_revision
    clock.next_revision, clock.surprises = next_revision(clock.seen), 0
    expire(state, sensors)
    has_gaps = guess_gaps(landmarks, sensors, state.work)
    shares = mass_shares(landmarks)
    proposal = propose_scaling(sensors, shares, min(SENSOR_WARM_UP, clock.seen / 4), state.config.window_error)
    is_stale = clock.seen <= WARM_UP or state.config.has_lost_sensors or (has_gaps and is_early)
    is_stale |= scaling_change(sensors, proposal) > TOLERANCE
    if state.config.rule == LATERAL:
        revise_neuron(state, sensors, shares, proposal, is_stale, has_gaps or state.config.has_lost_sensors)
    elif is_stale:
        adopt_scaling(sensors, proposal, state.clock.seen >= MAX_LANDMARKS)
    if clock.seen >= MAX_LANDMARKS:
        thin(landmarks, sensors, state.work)
