"""Which features a map has.

No single message may decide that. The first readings vote: each joins the candidate whose layout it
resembles, and the candidate with the most votes has the map. A tie goes to the latest reading, so
after one odd first message nothing that follows is turned away.
"""

import math
from array import array
from collections import Counter
from contextlib import suppress

import numpy as np
from msgspec import Struct, json
from numpy.typing import NDArray

from argand.model.settings import MAX_FEATURES
from argand.readings.reading import Layout, Line, Reading, Rejected, quoted

VOTES_TO_SETTLE = 16
PIECEMEAL_VOTES_TO_SETTLE = 400  # sensors that report on their own may be slow to show up
MAX_CANDIDATES = 8


class Candidate(Struct):
    """A layout, and the readings that were mapped under it, kept so that its map can be built again."""

    layout: Layout
    origin: bytes  # what sets its first reading apart
    votes: int = 0
    mapped: list[tuple[Layout, bytes, str | None, int | None]] = []  # with their values, keys and times

    def keep(self, reading: Reading) -> None:
        self.mapped.append((reading.layout, reading.values.tobytes(), reading.key, reading.ts))

    def has_won(self, latest: Reading) -> bool:
        return self.votes >= (PIECEMEAL_VOTES_TO_SETTLE if latest.is_piecemeal else VOTES_TO_SETTLE)

    def settle(self) -> None:
        """Keep only what two readings vouch for: each name, and complex values."""
        layouts = [layout for layout, *_ in self.mapped]
        sightings = Counter(name for layout in layouts for name in layout.names or ())
        names = tuple(name for name in self.layout.names or () if sightings[name] > 1) or self.layout.names
        is_complex = sum(layout.is_complex for layout in layouts) > 1
        self.layout = Layout.shared(len(names) if names else self.layout.count, names, is_complex)

    def readings(self) -> list[Reading]:
        """The mapped readings that still fit the layout, arranged to it."""
        readings = []
        for layout, packed, key, ts in self.mapped:
            with suppress(Rejected):
                values = conform(array("d", packed), layout, self.layout)
                readings.append(Reading(self.layout, values, None, key, ts, Line(0)))
        return readings


class Election(Struct):
    candidates: list[Candidate] = []

    def vote(self, reading: Reading) -> Candidate | None:
        """Count a reading. Return its candidate, unless another one leads."""
        candidate = self._join(reading)
        candidate.votes += 1
        return candidate if all(candidate.votes >= other.votes for other in self.candidates) else None

    def _join(self, reading: Reading) -> Candidate:
        for candidate in self.candidates:
            if union := _union(candidate.layout, reading.layout):
                candidate.layout = union
                return candidate
        if len(self.candidates) == MAX_CANDIDATES:
            self.candidates.remove(min(self.candidates, key=lambda candidate: candidate.votes))
        origin = json.encode([reading.key, reading.id, reading.values.tolist()])
        self.candidates.append(Candidate(reading.layout, origin))
        return self.candidates[-1]


def _union(known: Layout, new: Layout) -> Layout | None:
    """The layout that holds both, if they are lists of one length or share a name."""
    is_complex = known.is_complex or new.is_complex
    if known.names is None or new.names is None:
        alike = known.names == new.names and known.count == new.count
        return Layout.shared(known.count, None, is_complex) if alike else None
    names = tuple(dict.fromkeys(known.names + new.names))
    alike = len(names) < known.count + new.count and len(names) <= MAX_FEATURES
    return Layout.shared(len(names), names, is_complex) if alike else None


def conform(values: "array[float]", given: Layout, wanted: Layout) -> "array[float]":
    """Arrange a reading's values as the map has them: by name, with absent ones unknown."""
    if given.names is None or wanted.names is None:
        if given.names != wanted.names or given.count != wanted.count:
            raise mismatch(given, wanted)
        places: list[int | None] = list(range(wanted.count))
    else:
        place_of = {name: place for place, name in enumerate(given.names)}
        places = [place_of.get(name) for name in wanted.names]
    real, imaginary = (values[::2], values[1::2]) if given.is_complex else (values, None)
    if all(place is None or math.isnan(real[place]) for place in places):
        raise Rejected("wrong_layout", f"this reading has no value for any of the map's {describe(wanted)}")
    arranged = array("d")
    for place in places:
        re = math.nan if place is None else real[place]
        im = math.nan if math.isnan(re) else 0.0 if place is None or imaginary is None else imaginary[place]
        if wanted.is_complex:
            arranged.extend((re, im))
        elif abs(im) > 0:
            raise Rejected("wrong_layout", "the map's features are real, and this reading has a complex one")
        else:
            arranged.append(re)
    return arranged


def mismatch(given: Layout, wanted: Layout) -> Rejected:
    return Rejected("wrong_layout", f"the map has {describe(wanted)}, and this reading has {describe(given)}")


def describe(layout: Layout) -> str:
    if layout.names is None:
        return f"a list of {layout.count} features"
    return f"{layout.count} named features {quoted(layout.names)}"


def sensor_names(layout: Layout) -> list[str]:
    """A name for each real column of the model's input."""
    names = layout.names or [f"features[{place}]" for place in range(layout.count)]
    return [f"{name}.{part}" for name in names for part in ("re", "im")] if layout.is_complex else list(names)


def as_matrix(rows: "list[array[float]]") -> NDArray[np.float64]:
    return np.ndarray((len(rows), len(rows[0])), np.float64, bytearray().join(rows))
