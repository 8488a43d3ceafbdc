"""Which features a map has.

No single message may decide that. The first readings vote: each joins the candidate whose layout it
resembles, and the candidate with the most votes has the map. A tie goes to the latest reading, so
after one odd first message nothing that follows is turned away.
"""

import math
from array import array

from msgspec import Struct

from argand.model.settings import MAX_FEATURES
from argand.readings.reading import Layout, Rejected, quoted

VOTES_TO_SETTLE = 16
MAX_CANDIDATES = 8


class Candidate(Struct):
    """A layout, and the readings that were mapped under it, kept so that its map can be built again."""

    layout: Layout
    votes: int = 0
    mapped: list[tuple[Layout, bytes]] = []


class Election(Struct):
    candidates: list[Candidate] = []

    def vote(self, layout: Layout) -> Candidate | None:
        """Count a reading. Return its candidate, unless another one leads."""
        candidate = self._join(layout)
        candidate.votes += 1
        return candidate if all(candidate.votes >= other.votes for other in self.candidates) else None

    def _join(self, layout: Layout) -> Candidate:
        for candidate in self.candidates:
            if union := _union(candidate.layout, layout):
                candidate.layout = union
                return candidate
        if len(self.candidates) == MAX_CANDIDATES:
            self.candidates.remove(min(self.candidates, key=lambda candidate: candidate.votes))
        self.candidates.append(Candidate(layout))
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
            raise Rejected("wrong_layout", f"the map has {describe(wanted)}, and this reading has {describe(given)}")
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


def describe(layout: Layout) -> str:
    if layout.names is None:
        return f"a list of {layout.count} features"
    return f"{layout.count} named features {quoted(layout.names)}"
