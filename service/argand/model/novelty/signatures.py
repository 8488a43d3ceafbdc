"""This module compares incidents by their signatures.

A *signature* has a row for each sensor, with its peak strangeness above its usual value and its peak below it.
"""

from typing import NamedTuple

import numpy as np

from argand.model.jit.records import Floats

ALIKE = 0.7  # This is the least likeness of two incidents that count as the same thing.
SLIGHT = 2.4  # An incident whose novelty stays lower is *slight*: it shows only the edge of what is normal.
WORSE = 3.0  # A strangeness or a duration that has grown by this factor counts as much worse.


class Example(NamedTuple):
    """This is what is kept of an incident, in order to know it again."""

    signature: Floats
    readings: int  # The incident lasted for so many readings.
    values: Floats = np.empty(0)  # This was its strangest reading.
    usual: Floats = np.empty(0)  # These are the values which that reading should have had.
    records: Floats = np.empty(0)  # These are each sensor's lows and highs from before the incident.


def likeness(signatures: Floats, signature: Floats) -> Floats:
    """Return the cosine similarity of a signature to each of the others, on a log scale so no one sensor decides."""
    others, own = np.log1p(signatures.reshape(-1, signature.size)), np.log1p(signature.ravel())
    return np.asarray(others @ own / np.maximum(np.linalg.norm(others, axis=1) * np.linalg.norm(own), 1e-9))


def covers(known: Example, new: Example) -> bool:
    """Say whether the new incident has shown nothing much beyond the known one, in any sensor or in its length."""
    allowed = np.maximum(WORSE * known.signature, SLIGHT * known.signature.any(axis=1, keepdims=True))
    return bool((new.signature <= allowed).all() and new.readings < WORSE * known.readings)
