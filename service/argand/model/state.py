"""Everything a map remembers, as NumPy records that the kernels read by name.

A map is one MAP record and one SENSOR record for each real column of the input. Neither type depends on the
number of features, so the kernels compile once, and their inner loops have fixed lengths that vectorise.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

SLOTS = 128  # room for landmarks; an index must fit in one byte, see `find_neighbours`
NEIGHBOURS = 5
COMPONENTS = 12
TERMS = 96  # the 91 distinct products of 12 components and a constant, padded to whole vector registers
MOST_CLUSTERS = SLOTS // 2  # so that some pair of landmarks can always be merged
SIDE = 12  # neurons along each side of the Kohonen rule's square
CACHE_LINE = 64  # bytes
NO_CLUSTER = -1
APPEARED, SPLIT, MERGED, RETIRED = range(4)
LATERAL, SNAP, KOHONEN = range(3)

# Type checkers cannot see a record's fields, so these aliases only tell the reader which record is meant.
Map: TypeAlias = Any
Landmarks: TypeAlias = Any
Neuron: TypeAlias = Any
Reading: TypeAlias = Any
Sensors: TypeAlias = Any
Floats: TypeAlias = NDArray[np.floating[Any]]


def record(fields: list[tuple[Any, ...]]) -> np.dtype[np.void]:
    """Lay out fields so that each long one begins a cache line. A vector that straddles two takes two loads."""
    names, formats = [field[0] for field in fields], [np.dtype([field])[0] for field in fields]
    offsets, end = [], 0
    for kind in formats:
        offsets.append(end + -end % (CACHE_LINE if kind.itemsize >= CACHE_LINE else kind.alignment))
        end = offsets[-1] + kind.itemsize
    return np.dtype(
        {"names": names, "formats": formats, "offsets": offsets, "itemsize": end + -end % CACHE_LINE}, align=True
    )


def blank_records(count: int, kind: np.dtype[np.void]) -> NDArray[np.void]:
    """Return zeroed records that begin a cache line."""
    memory = np.zeros(count * kind.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(count, kind, memory, -memory.ctypes.data % CACHE_LINE)


SENSOR = record(
    [
        ("centre", "f8"),
        ("factor", "f8"),  # scaled value = (value − centre) · factor
        ("axes", "f8", COMPONENTS),  # this sensor's part in each principal axis
        ("means", "f8", SLOTS),  # of each landmark, in the user's units; NaN until known
        ("variances", "f8", SLOTS),
        ("scaled", "f4", SLOTS),  # the means under the present scaling
    ]
)

LANDMARKS = record(
    [
        ("wins", "f8", SLOTS),  # readings that each stands for; zero marks a vacant slot
        ("visits", "f8", SLOTS),  # wins, discounted where they came in a run
        ("last_seen", "i8", SLOTS),
        ("founded", "i8", SLOTS),
        ("cluster", "i8", SLOTS),
        ("extent", "f8", SLOTS),  # the squared distance within which it claims readings for its cluster
        ("mass", "f4", SLOTS),  # √wins up to a cap, so that a rare mode counts beside a common one
        ("re", "f4", SLOTS),  # lasting places on the plane
        ("im", "f4", SLOTS),
        ("reach", "f8"),  # the squared distance beyond which a reading founds a landmark
        ("count", "i8"),
    ]
)

NEURON = record(
    [
        ("re", "f8", TERMS),  # the lower triangle of A, in units of the grid's limit
        ("im", "f8", TERMS),
        ("gain", "f4", (TERMS, TERMS)),
        ("terms", "i8"),  # how many are in use
        ("coverage", "f8"),  # the variance that the axes held when they were fitted
    ]
)

# Working space for the reading in hand. Nothing in it outlives a step.
READING = record(
    [
        ("nearest", "i8", NEIGHBOURS),  # slots, nearest first
        ("nearest_distances", "f8", NEIGHBOURS),  # squared
        ("neighbours", "i8"),  # how many of those exist
        ("components", "f8", COMPONENTS + 1),
        ("terms", "f8", TERMS),
        ("direction", "f4", TERMS),
        ("distances", "f4", SLOTS),
        ("keys", "u4", SLOTS),
        *((name, "f4", SLOTS) for name in ("closeness", "pressure", "away_re", "away_im")),  # of each place
        ("cells", "f8", SIDE * SIDE),  # the Kohonen neurons' scores, and then their shares of the step
    ]
)

CLOCK = record(
    [
        ("seen", "i8"),  # readings learned from
        ("blanks", "i8"),  # readings with no known value
        ("next_revision", "i8"),
        ("surprises", "i8"),  # since the last revision: new landmarks, and readings far outside the scaling
    ]
)

ROSTER = record(
    [
        ("ids", "i8", MOST_CLUSTERS),  # of the living clusters, in rising order
        ("count", "i8"),
        ("last_id", "i8"),
        ("regrouped", "i8"),  # when
        ("strays", "i8"),  # readings in no cluster since then
    ]
)

# The changes of one regrouping, as (event, cluster, other). They are handed to the caller before the next reading.
NEWS = record([("changes", "i8", (2 * MOST_CLUSTERS, 3)), ("count", "i8")])

CONFIG = record([("ruling", "f8", 3), ("limit", "f8"), ("rule", "u1"), ("is_linear", "?"), ("is_complex", "?")])

MAP = record(
    [
        ("config", CONFIG),
        ("clock", CLOCK),
        ("landmarks", LANDMARKS),
        ("neuron", NEURON),
        ("roster", ROSTER),
        ("reading", READING),
        ("news", NEWS),
    ]
)
