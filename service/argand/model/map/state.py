"""This module lays out everything that a map remembers, as NumPy records that the kernels read by name.

A map is one MAP record and one SENSOR record for each real column of the input. Neither type depends on the
number of features, so the kernels compile once, and their inner loops have fixed lengths that vectorise.
"""

from typing import Any, TypeAlias

from argand.model.jit.records import record

MAX_LANDMARKS = 128  # A slot's index must fit in one byte: see `find_neighbours`.
NEIGHBOURS = 5  # So many nearest landmarks are found for each reading.
ACTIVE = 3  # So many of those have a part in the neuron's input.
COMPONENTS = 12  # Clusters are judged in so many principal components.
MOST_CLUSTERS = 96  # There are fewer clusters than landmarks, so that some two landmarks can always be merged.
MOST_NAMED = 64  # There are fewer names than clusters, so that some two clusters can always be joined to make room.
FINGERPRINTS = 1024  # Readings are hashed to so many cells, to count the distinct ones.
WARM_UP = 400  # A map warms up for so many readings, which have no cluster.
SIDE = 12  # The 'kohonen' rule has so many neurons along each side of its square.
NO_CLUSTER = -1
APPEARED, SPLIT, MERGED, RETIRED = range(4)
LATERAL, SNAP, KOHONEN = range(3)

# Type checkers cannot see a record's fields, so these aliases only tell the reader which record is meant.
Map: TypeAlias = Any
Landmarks: TypeAlias = Any
Workspace: TypeAlias = Any
Sensors: TypeAlias = Any


SENSOR = record(
    [
        ("centre", "f8"),
        ("factor", "f8"),  # scaled value = (value − centre) · factor
        ("noise", "f8"),  # its mean variance within landmarks
        ("resolution", "f8"),  # its smallest step, or zero if it has never moved
        ("usual_step", "f8"),  # a running mean of the steps that are not zero, under the lateral rule
        ("squared_step", "f8"),  # a running mean of its squared steps, in scaled units
        ("quartic_step", "f8"),  # a running mean of their fourth powers
        ("last", "f8"),  # its latest value; NaN until known
        ("is_patchy", "?"),  # some landmarks have never seen it
        ("is_paired", "?"),  # it shares one scale with the next, as the parts of a complex value or an angle do
        ("guide", "f8", 2),  # its part in the linear guide to the plane; see `placing.py`
        ("axes", "f8", COMPONENTS),  # its part in the random axes from which the principal ones are sought
        ("means", "f8", MAX_LANDMARKS),  # of each landmark, in the user's units; NaN until known
        ("variances", "f8", MAX_LANDMARKS),
        ("counts", "f8", MAX_LANDMARKS),  # of the values behind each mean; with none, the mean is a guess
        ("scaled", "f4", MAX_LANDMARKS),  # the means under the present scaling
        ("slopes", "f4", (MAX_LANDMARKS, 2)),  # re and im of the entries of A for this sensor and each landmark
    ]
)

LANDMARKS = record(
    [
        ("wins", "f8", MAX_LANDMARKS),  # readings that each stands for; zero marks a vacant slot
        ("visits", "f8", MAX_LANDMARKS),  # the summed `freshness` of its wins, without those in a row
        ("last_seen", "i8", MAX_LANDMARKS),  # the count of readings at its last win
        ("founded", "i8", MAX_LANDMARKS),  # the count of readings when it was founded
        ("cluster", "i8", MAX_LANDMARKS),
        ("extent", "f8", MAX_LANDMARKS),  # the squared distance within which it claims readings for its cluster
        ("mass", "f4", MAX_LANDMARKS),  # √wins up to a cap, so that a rare mode counts beside a common one
        ("spread", "f4", MAX_LANDMARKS),  # about the mean squared distance of its readings
        ("re", "f4", MAX_LANDMARKS),  # its place on the plane, which is its entry on the diagonal of A
        ("im", "f4", MAX_LANDMARKS),
        ("vacancy", "f8", 2),  # re and im of the place for unfamiliar readings
        ("reach", "f8"),  # a reading founds a landmark beyond this squared distance, times the `distance_scale`
        ("count", "i8"),
    ]
)

# This is the working space for the current reading. Nothing in it outlives a step.
WORKSPACE = record(
    [
        ("nearest", "i8", NEIGHBOURS),  # slots, nearest first
        ("nearest_distances", "f8", NEIGHBOURS),  # squared
        ("neighbours", "i8"),  # how many of those exist
        ("active", "i8"),  # how many of those have shares
        ("shares", "f8", ACTIVE),
        ("activities", "f8", ACTIVE),
        ("residual_factor", "f8"),
        ("distances", "f4", MAX_LANDMARKS),
        ("keys", "u4", MAX_LANDMARKS),  # for sorting the distances
        *((name, "f4", MAX_LANDMARKS) for name in ("closeness", "is_there", "away_re", "away_im")),  # see `repulsion`
        ("cells", "f8", SIDE * SIDE),  # the Kohonen neurons' scores, and then their neighbourhood function
    ]
)

CLOCK = record(
    [
        ("seen", "i8"),  # readings learned from
        ("blanks", "i8"),  # readings with no known value
        ("next_revision", "i8"),
        ("flat_until", "i8"),  # up to this many readings, each revision lays the map out afresh
        ("surprises", "i8"),  # since the last revision: new landmarks, and readings far outside the scaling
    ]
)

# The registry holds the clusters' ids, and the schedule of regrouping. Its times are counts of readings.
REGISTRY = record(
    [
        ("ids", "i8", MOST_CLUSTERS),  # of the living clusters, in rising order
        ("count", "i8"),
        ("last_id", "i8"),
        ("last_id_at", "i8"),
        ("regrouped_at", "i8"),
        ("strays", "i8"),  # readings since the last regrouping that may be of a new state
        ("debt", "i8"),  # see REGROUPING_COST
        ("fingerprints", "u1", FINGERPRINTS),  # see `repeats.py`
    ]
)

# This holds the changes of one regrouping, as (event, cluster, other). The caller takes them before the next reading.
CHANGE_LOG = record([("changes", "i8", (2 * MOST_CLUSTERS, 3)), ("count", "i8")])

CONFIG = record(
    [
        ("snap_arguments", "f8", 3),
        ("limit", "f8"),
        ("detail", "f8"),
        ("pace", "f8"),  # readings that count as one in grouping, since a long window slows the stream down
        ("window_error", "f8"),  # the error of a window's statistics, as a share of the spread; else zero
        ("named", "i8", MOST_NAMED),  # the clusters that have names, which are never merged or retired
        ("named_count", "i8"),
        ("rule", "u1"),
        ("is_linear", "?"),
        ("is_complex", "?"),
        ("has_lost_sensors", "?"),  # columns have just been dropped, so the scaling is out of date
    ]
)

MAP = record(
    [
        ("config", CONFIG),
        ("clock", CLOCK),
        ("landmarks", LANDMARKS),
        ("registry", REGISTRY),
        ("work", WORKSPACE),
        ("change_log", CHANGE_LOG),
    ]
)

# These are the names under which snapshots store the fields. Changing one takes a migration.
STORED_MAP = {
    "readings_learned": ("clock", "seen"),
    "blank_readings": ("clock", "blanks"),
    "next_revision_at": ("clock", "next_revision"),
    "flat_until": ("clock", "flat_until"),
    "surprises_since_revision": ("clock", "surprises"),
    "landmark_readings": ("landmarks", "wins"),
    "landmark_visits": ("landmarks", "visits"),
    "landmark_last_won_at": ("landmarks", "last_seen"),
    "landmark_founded_at": ("landmarks", "founded"),
    "landmark_clusters": ("landmarks", "cluster"),
    "landmark_extents": ("landmarks", "extent"),
    "landmark_masses": ("landmarks", "mass"),
    "landmark_re": ("landmarks", "re"),
    "landmark_im": ("landmarks", "im"),
    "founding_distance": ("landmarks", "reach"),
    "landmark_count": ("landmarks", "count"),
    "landmark_spreads": ("landmarks", "spread"),
    "vacancy": ("landmarks", "vacancy"),
    "cluster_ids": ("registry", "ids"),
    "cluster_count": ("registry", "count"),
    "last_cluster_id": ("registry", "last_id"),
    "last_id_given_at": ("registry", "last_id_at"),
    "regrouped_at": ("registry", "regrouped_at"),
    "unclustered_readings": ("registry", "strays"),
    "regrouping_debt": ("registry", "debt"),
    "fingerprints": ("registry", "fingerprints"),
}
STORED_SENSOR = {
    "scaling_centres": "centre",
    "scaling_factors": "factor",
    "noise_variances": "noise",
    "resolutions": "resolution",
    "usual_steps": "usual_step",
    "squared_steps": "squared_step",
    "quartic_steps": "quartic_step",
    "last_values": "last",
    "are_patchy": "is_patchy",
    "guide_weights": "guide",
    "starting_axes": "axes",
    "landmark_means": "means",
    "landmark_variances": "variances",
    "landmark_counts": "counts",
    "landmark_scaled_means": "scaled",
    "landmark_slopes": "slopes",
}
