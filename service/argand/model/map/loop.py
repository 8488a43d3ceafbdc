"""This module has the map's batch loop. It takes one reading at a time, so results cannot depend on batch sizes."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

from argand.model.clusters.ids import clarity, classify, is_regrouping_due, note_stray, regroup
from argand.model.clusters.repeats import note_fingerprint
from argand.model.grid import snap_part
from argand.model.jit.kernels import batch_loop, kernel
from argand.model.jit.linalg import dot
from argand.model.jit.records import Floats
from argand.model.map import competition, encoding, lateral, snap
from argand.model.map.landmarks import (
    absorb,
    add_wins,
    distance_scale,
    find_neighbours,
    freshness,
    impute,
    is_crowded,
    merge_closest,
    note_steps,
    occupy,
    scale_row,
    stands_out,
)
from argand.model.map.placing import crowds_vacancy, find_vacancy, first_place, start_slopes
from argand.model.map.revision import revise
from argand.model.map.scaling import SATURATION, saturation
from argand.model.map.state import KOHONEN, LATERAL, MAP, MAX_LANDMARKS, NO_CLUSTER, SENSOR, SNAP, WARM_UP, Map, Sensors

LARGEST_SPREAD = 1e30  # Sums of spreads must stay finite in float32.

_TABLE = numba.float64[:, ::1]


@kernel
def grid_point(state: Map, y: complex) -> complex:
    """Snap a point that is in units of the grid's limit, and return it in the user's units."""
    limit, (numerator, denominator, lines) = state.config.limit, state.config.snap_arguments
    re = snap_part(y.real * limit, numerator, denominator, lines)
    return complex(re, snap_part(y.imag * limit, numerator, denominator, lines))


@kernel
def add_landmark(state: Map, sensors: Sensors, row: Floats, residual: Floats) -> int:
    """Found a new landmark for the current reading, and return its slot."""
    landmarks, work, now = state.landmarks, state.work, state.clock.seen
    slot = occupy(landmarks, sensors, work.nearest[0], row)
    landmarks.founded[slot] = now
    if state.config.rule == LATERAL:
        place = first_place(landmarks, sensors, work, residual, now)
        landmarks.re[slot], landmarks.im[slot] = place.real, place.imag
        start_slopes(sensors, slot, 0.0 if state.config.is_linear else work.nearest_distances[0])
    state.clock.surprises += 1
    return slot


@kernel
def update_landmarks(
    state: Map, sensors: Sensors, row: Floats, residual: Floats, cluster: int, is_unfamiliar: bool
) -> None:
    """Give a reading to its nearest landmark or to a new one, and update the stream's statistics."""
    landmarks, now = state.landmarks, state.clock.seen
    slot, distance = state.work.nearest[0], state.work.nearest_distances[0]
    fresh = freshness(landmarks, slot, now)
    is_far, has_guessed_wrong = stands_out(sensors, slot, row)
    is_far |= is_unfamiliar or distance > landmarks.reach * distance_scale(state, slot)
    is_far |= state.config.rule == LATERAL and is_crowded(landmarks, slot, now)
    state.clock.surprises += MAX_LANDMARKS * has_guessed_wrong  # A wrong guess forces a revision of the scaling.
    # The first readings all found landmarks, since there is no scale yet to judge their distances by.
    if now < MAX_LANDMARKS or landmarks.count == 0 or is_far:
        if landmarks.wins[slot] == 1.0:  # Its spread so far is only its distance from a neighbour.
            landmarks.spread[slot] = min(landmarks.spread[slot], distance)
        slot = add_landmark(state, sensors, row, residual)
        landmarks.cluster[slot] = cluster
    has_returned = now - landmarks.last_seen[slot] > 1
    add_wins(landmarks, slot, 1.0, fresh if has_returned else 0.0, now)
    landmarks.spread[slot] += (min(distance, LARGEST_SPREAD) - landmarks.spread[slot]) / landmarks.wins[slot]
    absorb(sensors, slot, row)
    note_fingerprint(state, sensors, row)
    note_steps(sensors, row, now, state.config.rule == LATERAL)
    note_stray(state, slot, cluster)
    if state.config.rule == LATERAL and landmarks.wins[slot] == 1.0 and crowds_vacancy(landmarks, slot):
        find_vacancy(landmarks)


@kernel
def do_upkeep(state: Map, sensors: Sensors, scaled: Floats) -> None:
    """Count a reading, and revise, merge or regroup if that is due. Many surprises bring a revision forward."""
    clock = state.clock
    clock.seen += 1
    clock.surprises += dot(scaled, scaled) > SATURATION**2
    if clock.seen >= clock.next_revision or clock.surprises >= MAX_LANDMARKS:
        revise(state, sensors)
    elif state.landmarks.count == MAX_LANDMARKS:
        merge_closest(state, sensors)
    if clock.seen >= WARM_UP and is_regrouping_due(state):
        regroup(state, sensors)


@batch_loop(
    *(numba.from_dtype(MAP)[::1], numba.from_dtype(SENSOR)[::1], _TABLE, _TABLE, numba.int64, numba.boolean),
    *(_TABLE, numba.boolean[::1], numba.int64[::1]),
)
def map_loop(
    maps: Map,
    sensors: Sensors,
    paper_weights: Floats,
    rows: Floats,
    start: int,
    learn: bool,
    results: Floats,
    warming: NDArray[np.bool_],
    clusters: NDArray[np.int64],
) -> int:
    """Write each row's re, im, error and clarity to a column of `results`. With `learn`, update the map after each.

    Go from row `start` until one changes the clusters, and return its index, or the number of rows if none does.
    """
    state = maps[0]
    state.change_log.count = 0
    config, clock, landmarks, work = state.config, state.clock, state.landmarks, state.work
    matrix = paper_weights.view(np.complex128)
    scaled, residual, x = np.empty(len(sensors)), np.empty(len(sensors)), np.empty(matrix.shape[1], np.complex128)
    winner, is_unfamiliar = 0, False
    if config.has_lost_sensors:
        revise(state, sensors)
    for i in range(start, len(rows)):
        row = rows[i]
        known = scale_row(sensors, row, scaled)
        find_neighbours(landmarks, sensors, scaled, work)
        if known < len(sensors):
            impute(sensors, work.nearest[0] if known else -1, scaled)
        if not known:
            find_neighbours(landmarks, sensors, scaled, work)

        warming[i] = clock.seen + clock.blanks < WARM_UP
        clusters[i] = classify(landmarks, work) if known else NO_CLUSTER
        results[3, i] = clarity(landmarks, work, clusters[i]) if known else 0.0
        if config.rule == LATERAL:
            is_aimed = known > 0 and clock.seen >= WARM_UP
            is_unfamiliar = is_aimed and encoding.excess_distance(landmarks, work) > encoding.UNFAMILIAR
            encoding.encode(landmarks, sensors, scaled, work, residual)
            if is_unfamiliar:
                target = y = complex(landmarks.vacancy[0], landmarks.vacancy[1])
            else:
                y = lateral.output(landmarks, sensors, work, residual)
                target = lateral.aim(landmarks, work, y) if is_aimed else y
        elif config.rule == SNAP:
            snap.unit_input(scaled, saturation(sensors), config.is_complex, x)
            target = y = snap.linear_form(matrix[0], x) if config.is_linear else snap.quadratic_form(matrix, x)
        else:
            winner = competition.nearest(paper_weights, scaled, saturation(sensors), work.cells)
            target = y = competition.cell_centre(winner)
        point, error = grid_point(state, y), grid_point(state, target) * (1.0 / config.limit) - y
        results[0, i], results[1, i] = point.real, point.imag
        results[2, i] = math.sqrt(error.real**2 + error.imag**2) * config.limit
        if config.rule == KOHONEN:
            results[2, i] = math.sqrt(abs(work.cells[winner]))

        if learn and known:
            if config.rule == LATERAL:
                fresh = 0.0 if is_unfamiliar else freshness(landmarks, work.nearest[0], clock.seen)
                lateral.update(landmarks, sensors, work, residual, error * fresh, not config.is_linear)
            elif config.rule == KOHONEN:
                competition.adapt(paper_weights, scaled, saturation(sensors), winner, clock.seen, work.cells)
            elif config.is_linear:
                snap.descend_linear(matrix[0], x, error)
            else:
                snap.descend(matrix, x, error)
            update_landmarks(state, sensors, row, residual, clusters[i], is_unfamiliar)
            do_upkeep(state, sensors, scaled)
            if state.change_log.count:
                return i
        elif learn:
            clock.blanks += 1
    return len(rows)
