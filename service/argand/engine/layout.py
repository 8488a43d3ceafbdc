"""This module arranges a reading's values in the order of a map's *layout*: its features' names, or a list's length."""

import math
from array import array
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from argand.readings.batch import Batch
from argand.readings.names import natural_order
from argand.readings.reading import Layout, Rejected, quoted

ABSENT, ZERO = -1, -2  # These are the origins of an unknown value, and of a real value's imaginary part.


@lru_cache(maxsize=256)
def origins(given: Layout, wanted: Layout) -> tuple[int, ...]:
    """Return the index among the given real columns of each that is wanted."""
    if given.names is None or wanted.names is None:
        if given.names != wanted.names or given.count != wanted.count:
            raise mismatch(given, wanted)
        places = list(range(wanted.count))
    else:
        place_of = dict(zip(given.names, range(given.count), strict=True))
        places = list(map(place_of.get, wanted.names, repeat(ABSENT)))
    if not (given.is_complex or wanted.is_complex):
        return tuple(places)
    parts = [(p, p) if p == ABSENT else (2 * p, 2 * p + 1) if given.is_complex else (p, ZERO) for p in places]
    return tuple(part for both in parts for part in both[: 1 + wanted.is_complex])


@lru_cache(maxsize=256)
def are_alike(given: Layout, wanted: Layout) -> bool:
    """Say whether a reading has just the wanted features, in any order. It may be real where they are complex."""
    has_same_names = given.count == wanted.count and set(given.names or ()) == set(wanted.names or ())
    return has_same_names and given.is_complex <= wanted.is_complex


def is_reordered(given: Layout, wanted: Layout) -> bool:
    """Say whether two layouts differ at most in the order of their features."""
    return given is wanted or (given.width == wanted.width and are_alike(given, wanted))


def in_order(layout: Layout) -> Layout:
    """Return the layout with its names sorted, so that the order in which they are sent does not change a map."""
    names = layout.names and tuple(sorted(layout.names, key=natural_order))
    return Layout.shared(layout.count, names, layout.is_complex)


def conform(values: Sequence[float], given: Layout, wanted: Layout) -> "array[float]":
    """Return a reading's values in the wanted layout, with NaN for absent ones, or raise `Rejected`."""
    padded = [*values, 0.0, math.nan]
    arranged = array("d", [padded[place] for place in origins(given, wanted)])
    if wanted.is_complex and not given.is_complex:
        # The imaginary part is zero, or NaN where the real part is.
        arranged[1::2] = array("d", [0.0 * real + 0.0 for real in arranged[::2]])
    if all(map(math.isnan, arranged)):
        raise Rejected("wrong_layout", f"this reading has no value for any of the map's {describe(wanted)}")
    dropped = origins(given, wanted) if given.is_complex and not wanted.is_complex else ()
    if any(abs(values[place + 1]) > 0 for place in dropped if place >= 0):
        raise Rejected("wrong_layout", "the map's features are real, and this reading has a complex one")
    return arranged


def table_of(batch: Batch, wanted: Layout) -> NDArray[np.float64]:
    """Return a row for each reading, with its values arranged as `conform` arranges them."""
    if (given := batch.sole_layout()) and is_reordered(given, wanted):
        table = batch.table(given)
        return table if given is wanted else table.take(origins(given, wanted), axis=1)
    numbers: dict[Layout, int] = {}
    own_numbers = [numbers.setdefault(layout, len(numbers)) for layout in batch.layouts.tolist()]
    places = np.array([origins(layout, wanted) for layout in numbers])[own_numbers]
    table = np.where(places == ABSENT, math.nan, batch.cells[batch.starts[:, None] + places.clip(0)])
    if wanted.is_complex:
        zeros = np.where(np.isnan(table[:, ::2]), math.nan, 0.0)
        table[:, 1::2] = np.where(places[:, 1::2] == ZERO, zeros, table[:, 1::2])
    return table


def mismatch(given: Layout, wanted: Layout) -> Rejected:
    return Rejected("wrong_layout", f"the map has {describe(wanted)}, and this reading has {describe(given)}")


def describe(layout: Layout) -> str:
    kind = "complex features" if layout.is_complex else "features"
    if layout.names is None:
        return f"a list of {layout.count} {kind}"
    return f"{layout.count} named {kind} {quoted(layout.names)}"


def sensor_names(layout: Layout) -> list[str]:
    """Return a name for each real column of the model's input."""
    names = layout.names or [f"features[{place}]" for place in range(layout.count)]
    return [f"{name}.{part}" for name in names for part in ("re", "im")] if layout.is_complex else list(names)


def as_matrix(rows: "list[array[float]]") -> NDArray[np.float64]:
    return np.ndarray((len(rows), len(rows[0])), np.float64, bytearray().join(rows))
