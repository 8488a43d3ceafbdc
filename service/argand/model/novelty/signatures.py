"""A signature has a row for each sensor, with its peak strangeness above what was usual and below it."""

from typing import NamedTuple

import numpy as np

from argand.model.jit.records import Floats

ALIKE = 0.7  # This is the least likeness of two incidents that count as the same thing.
SLIGHT = 2.4  # An incident whose novelty stays lower shows only the edge of what is normal.
WORSE = 3.0  # A strangeness that has grown by this factor is news, and so is a length.


class Example(NamedTuple):
    """This is what is kept of an incident, in order to know it again."""

    signature: Floats
    readings: int  # It lasted for so many.
    values: Floats = np.empty(0)  # This was its strangest reading.
    usual: Floats = np.empty(0)  # That reading should have been this.
    records: Floats = np.empty(0)  # Each sensor had these lows and highs before it.


def likeness(signatures: Floats, signature: Floats) -> Floats:
    """Return the cosine of the signature and each of the others. Logarithms keep one wild sensor from deciding it."""
    others, own = np.log1p(signatures.reshape(-1, signature.size)), np.log1p(signature.ravel())
    return np.asarray(others @ own / np.maximum(np.linalg.norm(others, axis=1) * np.linalg.norm(own), 1e-9))


def covers(known: Example, new: Example) -> bool:
    """Say whether the new incident has shown nothing much beyond the known one, in any sensor or in its length."""
    allowed = np.maximum(WORSE * known.signature, SLIGHT * known.signature.any(axis=1, keepdims=True))
    return bool((new.signature <= allowed).all() and new.readings < WORSE * known.readings)
