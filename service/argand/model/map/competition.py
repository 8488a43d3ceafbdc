"""This module has the kernels of Kohonen's map, which `KohonenMap` and the service's 'kohonen' rule share.

Neurons are numbered row by row. Each is a column of `weights`, so that the inner loops vectorise over neurons.
"""

import math

from argand.model.jit.kernels import kernel
from argand.model.jit.linalg import clamp, fill
from argand.model.jit.records import Floats
from argand.model.map.state import SIDE

BOX, GAUSSIAN, MEXICAN_HAT = range(3)

# The service's learning rate (gain) and radius fall as 1 / (1 + n / HALVING) over n readings. They stop at floors,
# since a stream has no last reading.
HALVING = 1000.0
FIRST_GAIN, LAST_GAIN = 0.5, 0.01
FIRST_RADIUS, LAST_RADIUS = 4.0, 1.0  # These are in cells.


@kernel
def argmax(scores: Floats) -> int:
    """Return the index of the largest score, or of the first if several tie."""
    best = 0
    for i in range(1, len(scores)):
        if scores[i] > scores[best]:
            best = i
    return best


@kernel
def nearest(weights: Floats, x: Floats, bound: float, scores: Floats) -> int:
    """Return the neuron with the least ‖x − w‖, and leave each one's −‖x − w‖² in `scores`. x saturates at `bound`."""
    fill(scores, 0.0)
    for j in range(len(x)):
        value, row = clamp(x[j], bound), weights[j]
        for i in range(len(scores)):
            scores[i] -= (value - row[i]) * (value - row[i])
    return argmax(scores)


@kernel
def most_aligned(weights: Floats, x: Floats, scores: Floats) -> int:
    """Return the neuron with the largest w · x, and leave each neuron's w · x in `scores`."""
    fill(scores, 0.0)
    for j in range(len(x)):
        value, row = x[j], weights[j]
        for i in range(len(scores)):
            scores[i] += value * row[i]
    return argmax(scores)


@kernel
def fill_neighbourhood(strengths: Floats, columns: int, winner: int, radius: float, weighting: int) -> None:
    """Fill in the neighbourhood function h of each neuron, for its distance d from the winner and the radius σ.

    Box: 1 within σ rows and σ columns. Gaussian: exp(−d² / 2σ²). Mexican hat: (1 − d² / σ²) · exp(−d² / 2σ²).
    """
    sharpness = 1.0 / max(radius * radius, 1e-9)  # a radius of zero leaves the winner alone to learn
    winner_row, winner_column = divmod(winner, columns)
    for row in range(len(strengths) // columns):
        for column in range(columns):
            down, across = abs(row - winner_row), abs(column - winner_column)
            if weighting == BOX:
                strength = 1.0 if max(down, across) <= radius else 0.0
            else:
                apart = (down * down + across * across) * sharpness
                strength = math.exp(-apart / 2) * (1.0 - apart if weighting == MEXICAN_HAT else 1.0)
            strengths[row * columns + column] = strength


@kernel
def move_neurons(weights: Floats, x: Floats, bound: float, gain: float, strengths: Floats) -> None:
    """Add α · h · (x − w) to each neuron's weights. x saturates at `bound`."""
    for j in range(len(x)):
        value, row = clamp(x[j], bound), weights[j]
        for i in range(len(strengths)):
            row[i] += gain * strengths[i] * (value - row[i])


@kernel
def normalise(weights: Floats, scratch: Floats) -> None:
    """Give each neuron's weights unit length. Ones that a step cancelled exactly stay zero."""
    fill(scratch, 0.0)
    for j in range(len(weights)):
        for i in range(len(scratch)):
            scratch[i] += weights[j, i] * weights[j, i]
    for i in range(len(scratch)):
        scratch[i] = 1.0 / math.sqrt(scratch[i]) if scratch[i] > 0.0 else 0.0
    for j in range(len(weights)):
        for i in range(len(scratch)):
            weights[j, i] *= scratch[i]


@kernel
def cell_centre(winner: int) -> complex:
    """Return the middle of a neuron's cell, where the cells tile the square from −1 − i to 1 + i."""
    return complex((2 * (winner % SIDE) + 1) / SIDE - 1.0, (2 * (winner // SIDE) + 1) / SIDE - 1.0)


@kernel
def adapt(weights: Floats, x: Floats, bound: float, winner: int, seen: int, strengths: Floats) -> None:
    """Take one step of Kohonen's rule under the service's schedule, after `seen` earlier readings."""
    decay = 1.0 / (1.0 + seen / HALVING)
    fill_neighbourhood(strengths, SIDE, winner, max(FIRST_RADIUS * decay, LAST_RADIUS), GAUSSIAN)
    move_neurons(weights, x, bound, max(FIRST_GAIN * decay, LAST_GAIN), strengths)
