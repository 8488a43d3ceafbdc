"""The batch loop. It takes one reading at a time, so results cannot depend on where a batch ends."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

from argand.model.clusters.ids import clarity, classify, is_due, note_stay, regroup
from argand.model.grid import snap_part
from argand.model.jit.kernels import batch_loop, kernel
from argand.model.jit.linalg import dot
from argand.model.jit.records import Floats
from argand.model.map import competition, lateral, snap
from argand.model.map.landmarks import (
    absorb,
    credit,
    find_neighbours,
    freshness,
    impute,
    move_place,
    note_steps,
    occupy,
    scale_row,
    stands_out,
    thin,
)
from argand.model.map.projection import SATURATION, drop_products, lift, saturation
from argand.model.map.revision import revise
from argand.model.map.state import KOHONEN, LATERAL, MAP, MAX_LANDMARKS, NO_CLUSTER, SENSOR, SNAP, WARM_UP, Map, Sensors

_TABLE = numba.float64[:, ::1]


@kernel
def grid_point(state: Map, y: complex) -> complex:
    """Snap a point that is in units of the grid's limit, and return it in the user's units."""
    limit, (numerator, denominator, lines) = state.config.limit, state.config.ruling
    re = snap_part(y.real * limit, numerator, denominator, lines)
    return complex(re, snap_part(y.imag * limit, numerator, denominator, lines))


@kernel
def remember(state: Map, sensors: Sensors, row: Floats, target: complex, cluster: int) -> float:
    """Give a reading to its nearest landmark or to a new one, and return how much it should teach the neuron."""
    landmarks, now = state.landmarks, state.clock.seen
    slot = state.work.nearest[0]
    fresh = freshness(landmarks, slot, now)
    # The first readings all found landmarks, since there is no scale yet to judge their distances by.
    is_far, has_guessed_wrong = stands_out(sensors, slot, row)
    is_far |= state.work.nearest_distances[0] > landmarks.reach
    state.clock.surprises += MAX_LANDMARKS * has_guessed_wrong  # the neuron was fitted to that guess
    if now < MAX_LANDMARKS or landmarks.count == 0 or is_far:
        slot = occupy(landmarks, sensors, slot, row)
        landmarks.founded[slot], landmarks.cluster[slot] = now, cluster
        move_place(landmarks, slot, target, 1.0)
        state.clock.surprises += 1
    else:
        move_place(landmarks, slot, target, lateral.place_rate(fresh, landmarks.visits[slot]))
    has_returned = now - landmarks.last_seen[slot] > 1
    credit(landmarks, slot, 1.0, fresh if has_returned else 0.0, now)
    absorb(sensors, slot, row)
    note_steps(sensors, row, now)
    note_stay(state, slot, cluster)
    return lateral.importance(fresh, landmarks.mass[slot])


@kernel
def keep_up(state: Map, sensors: Sensors, scaled: Floats) -> None:
    """Count a reading, and do any upkeep that is due. Many surprises bring the next revision forward."""
    clock = state.clock
    clock.seen += 1
    clock.surprises += dot(scaled, scaled) > SATURATION**2
    if clock.seen >= clock.next_revision or clock.surprises >= MAX_LANDMARKS:
        revise(state, sensors)
    elif state.landmarks.count == MAX_LANDMARKS:
        thin(state.landmarks, sensors, state.work)
    if clock.seen >= WARM_UP and is_due(state):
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
    state.news.count = 0
    config, clock, landmarks, work = state.config, state.clock, state.landmarks, state.work
    matrix = paper_weights.view(np.complex128)
    scaled, x = np.empty(len(sensors)), np.empty(matrix.shape[1], np.complex128)
    winner = 0
    if config.has_lost_sensors:
        revise(state, sensors)
    for i in range(start, len(rows)):
        row = rows[i]
        known = scale_row(sensors, row, scaled)
        find_neighbours(landmarks, sensors, scaled, work)
        if known < len(sensors):
            impute(sensors, work.nearest[0] if known else -1, scaled)

        warming[i] = clock.seen + clock.blanks < WARM_UP
        clusters[i] = classify(landmarks, work) if known else NO_CLUSTER
        results[3, i] = clarity(landmarks, work, clusters[i]) if known else 0.0
        if config.rule == LATERAL:
            lift(sensors, scaled, work)
            if config.is_linear:
                drop_products(work.terms)
            y = lateral.output(state.neuron, work.terms)
            target = lateral.aim(landmarks, work, y) if known and clock.seen >= WARM_UP else y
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
            weight = remember(state, sensors, row, target, clusters[i])
            if config.rule == LATERAL:
                lateral.update(state.neuron, work, error, weight)
            elif config.rule == KOHONEN:
                competition.adapt(paper_weights, scaled, saturation(sensors), winner, clock.seen, work.cells)
            elif config.is_linear:
                snap.descend_linear(matrix[0], x, error)
            else:
                snap.descend(matrix, x, error)
            keep_up(state, sensors, scaled)
            if state.news.count:
                return i
        elif learn:
            clock.blanks += 1
    return len(rows)
