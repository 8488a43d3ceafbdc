"""This module estimates how many different readings a map has seen, by Whang's linear counting.

A few hundred rows that come again and again are only a few hundred samples, however often they come.
"""

import math

import numpy as np

from argand.model.jit.kernels import kernel
from argand.model.jit.records import Floats
from argand.model.map.state import FINGERPRINTS, Map, Sensors

FEWEST_DISTINCT = 200.0  # The estimate is at least this, since the few different readings of switches are still states.
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # This is the multiplier of Fibonacci hashing.
HALF_BITS = np.uint64(32)


@kernel
def note_fingerprint(state: Map, sensors: Sensors, row: Floats) -> None:
    """Mark the cell that a row hashes to. A row equal to the last counts as new, as a stream at rest shows a state."""
    mixed, has_moved = np.uint64(0), False
    for j in range(len(sensors)):
        mixed = (mixed ^ np.float64(row[j]).view(np.uint64)) * HASH_MULTIPLIER
        mixed ^= mixed >> HALF_BITS
        has_moved |= abs(row[j] - sensors[j].last) > 0.0
    cell = np.int64(mixed * HASH_MULTIPLIER >> HALF_BITS) if has_moved else state.clock.seen
    state.registry.fingerprints[cell % FINGERPRINTS] = 1


@kernel
def distinct_readings(state: Map) -> float:
    """Return m · ln(m / empty cells) for m cells. After several thousand distinct readings that is infinite."""
    empty = 0
    for mark in state.registry.fingerprints:
        empty += mark == 0
    return max(FINGERPRINTS * math.log(FINGERPRINTS / empty), FEWEST_DISTINCT) if empty else math.inf
