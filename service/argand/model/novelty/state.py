"""This module lays out all that the detector remembers. Each array has a row for each machine, all zeros if new.

Snapshots store the fields under their names here, so changing one takes a migration. A field that ends in `_at` is a
count of the machine's readings.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from argand.model.jit.records import Floats, take
from argand.model.jit.simd import SIMD_WIDTH

LARGEST = 1e6  # No residual or novelty is larger.
PROTOTYPES = 20  # A baseline has so many prototypes.
GROUP = 64  # The correlations of so many sensors are kept together.
HABITS = 4  # So many past incidents are watched for a schedule.
KEPT_HOURS = 170  # This is a week, and an hour on either side.

# Readings are judged by the baseline in force and teach the draft, so none is judged by what it has just taught.
IN_FORCE, DRAFT, PRECISION = range(3)  # Only `correlations` has the last, which is the inverse of those in force.
# `statistics.py` describes these. The first RECORDS are limited by their records, and the rest by their norms.
LEVEL, AVERAGE, RUN, DAILY, WEEKLY, JUMP, ROUGHNESS, DEVIATION, SHIFT = range(9)
STATISTICS, RECORDS = 9, 5

Record: TypeAlias = Any  # Type checkers cannot see the fields of a record, or of an array of them.


def _record(*fields: tuple[Any, ...]) -> np.dtype[np.void]:
    return np.dtype(list(fields), align=True)


MACHINE = _record(
    ("seen", "i8"),  # This counts the readings with a known value.
    ("age_ms", "f8"),
    ("time_ms", "f8"),  # It is zero if the last reading had no time.
    ("status", "i1"),  # It is WARMING or OK, whether or not an incident is open.
    ("was_fault", "?"),  # Its last reading was given as an example of a fault.
    ("has_borrowed", "?"),  # Its baseline began as a copy of a peer's or of the pool's.
    ("has_learned_fault", "?"),  # It has taken a severe incident as normal, so no peer consults it.
    ("block_ends_at", "i8"),  # It is zero until there is a baseline.
    ("block_began_at", "i8"),
    ("changed_at", "i8"),  # What is normal last changed with the incident that opened at this reading.
    ("changed_ms", "f8"),  # It was of this age when it last learned a new mode or a change.
    ("novelty", "f8"),
    ("evidence", "f8"),  # This is the CUSUM of the novelty above 1.
    ("worst_novelty", "f8"),
    ("habit_times_ms", "f8", HABITS),
    ("habit_visits", "i8", HABITS),
    ("habit_readings", "i8", HABITS),
    # The rest describes the open incident.
    ("incident", "i1"),  # It is CLOSED, ANNOUNCED or EXCUSED.
    ("is_abrupt", "?"),  # It is more than a drift in its sensors' values.
    ("is_known_fault", "?"),
    ("opened_at", "i8"),
    ("opened_ms", "f8"),
    ("duration_ms", "f8"),
    ("trend", "f8"),  # This is the smoothed strangeness of its named sensors.
    ("peak_trend", "f8"),  # The trend was this when it last counted as worse.
    ("worsened_at", "i8"),
    ("calm_readings", "i8"),
    ("leading_sensor", "i8"),  # This is the sensor that was named first.
    ("announced_at", "i8"),
    ("updates", "i8"),
    ("relapses", "i8"),
    ("closed_at", "i8"),
)
CLOSED, ANNOUNCED, EXCUSED = range(3)  # An excused incident is like one that is normal, and nobody is told of it.

PROTOTYPE_SET = _record(
    ("sizes", "f8", PROTOTYPES),  # This counts the readings behind each, and zero marks a vacant one.
    ("last_used_at", "f8", PROTOTYPES),
    ("founding_cost", "f8"),  # A reading that would cost more to absorb founds a prototype.
)

SENSOR_BASELINE = _record(
    ("means", "f8", PROTOTYPES),  # These are in the user's units.
    ("variances", "f8", PROTOTYPES),
    ("counts", "u2", PROTOTYPES),  # It is zero where the prototype has never seen this sensor.
    ("pooled_variance", "f8"),  # This is its mean variance within prototypes.
    ("added_variance", "f8"),  # This is added to each prototype's variance.
    ("metric", "f8"),  # This is its weight in the distance to a prototype.
    ("last_taught", "f8"),  # This is the last value that was learned from.
    ("resolution", "f8"),  # This is its smallest step, or zero if it has never moved.
    ("steps", "f8"),  # It moved in so many readings.
    ("taught", "f8"),  # So many values have been learned from.
    ("related", "f8"),  # So many readings lie behind its correlations.
)

SENSOR = _record(
    ("statistics", "f8", STATISTICS),
    ("centres", "f8", STATISTICS),
    ("scales", "f8", STATISTICS),  # A statistic's strangeness is its distance from its centre, times this.
    ("block_lows", "f8", RECORDS),
    ("block_highs", "f8", RECORDS),
    ("block_powers", "f8", STATISTICS - RECORDS),  # These are sums of the eighth powers of strangeness.
    ("block_jump", "f8"),
    ("block_readings", "f8"),
    ("last", "f8"),
    ("before_last", "f8"),
    ("smoothed", "f8"),  # This is an EWMA of its level.
    ("run", "f8"),  # This counts its equal values in a row.
    ("last_deviation", "f8"),
    ("recent_spike", "f8"),
    ("readings", "f8"),
    ("hours", "f8"),  # This counts the hours at which it had a value.
    ("is_known", "?"),  # The latest reading had a value for it.
    ("is_patchy", "?"),  # Some prototype in force has never seen it.
    ("ignores_sentinels", "?"),  # A code for "no value" has been accepted or has persisted, so it counts as missing.
    ("warms_until", "i8"),  # Its allowance ends at this reading of the machine.
    ("allowance", "f8"),  # While it warms up again, its strangeness is divided by 1 + this. LARGEST means not judged.
    ("lows", "f8", STATISTICS),
    ("highs", "f8", STATISTICS),  # Each is a record or a norm.
    ("trusted_jump", "f8"),  # This is its largest jump that is known to have been normal.
    ("norm_readings", "f8"),  # Its norms rest on so many readings.
    ("worst", "f8"),  # This is its value in the strangest reading since the evidence began.
    # The next eleven describe its part in the open incident.
    ("is_named", "?"),
    ("is_news", "?"),
    ("shows_fault", "?"),  # It belongs to the known fault that the incident is like.
    ("symptom", "i1"),  # This is the statistic that it was named for.
    ("own_shift", "f8"),  # This is its shift, given only the sensors that are not named.
    ("own_strangeness", "f8"),
    ("announced", "f8"),  # This was its strangeness when it was last news.
    ("quiet_readings", "f8"),  # It has been back to normal for so many readings in a row.
    ("peak", "f8"),  # This is its value that lay furthest from usual.
    ("usual_at_peak", "f8"),
    ("signature", "f4", 2),
    ("habit_signatures", "f4", (HABITS, 2)),
    ("week", "f4", KEPT_HOURS),  # This is its average at each hour of the last week, or zero if that is unknown.
)

# This is the working space for the current reading. It has a row for each sensor.
ASSESSMENT = _record(
    ("value", "f8"),
    ("usual", "f8"),
    ("spread", "f8"),
    ("residual", "f8"),  # This is measured from the nearest prototype in spreads, and is NaN if it has none.
    ("deviation", "f8"),  # This is measured from `usual`, in standard deviations.
    ("strangeness", "f8"),  # Only a probe sets this. It is what the value has by itself.
    ("takes_part", "?"),  # It helps to say what the others should read.
    ("is_left_out", "?"),  # The caller wants the reading judged without it.
    ("is_suspect", "?"),  # It has only a bounded say in which prototype is nearest.
    ("is_context", "?"),
    ("partner", "i1"),  # It is +1 for the cosine of an angle, and −1 for its sine.
)


class State(NamedTuple):
    """The state of a whole fleet, or one machine's row of each array. Functions call the latter `it`."""

    machine: Record
    prototypes: Record  # It has a record for each copy of the baseline: IN_FORCE and DRAFT.
    baselines: Record  # It has a record for each copy and sensor.
    correlations: Floats  # It has a row for each copy and sensor. The identity is subtracted, except in PRECISION.
    sensors: Record


class Scratch(NamedTuple):
    work: Record
    sensors: Record  # Scoring updates these copies, so that the machine stays unchanged.
    costs: Floats  # There is one for each prototype.
    vectors: Floats  # There are two, each as long as the padded groups.
    reduced: Floats  # This is the precision matrix without the sensors that take no part.
    matrix: Floats  # One group's correlations are inverted in this.


def group_width(sensors: int) -> int:
    return min(sensors + -sensors % SIMD_WIDTH, GROUP)


def blank_state(machines: int, sensors: int) -> State:
    return State(
        np.zeros(machines, MACHINE),
        np.zeros((machines, 2), PROTOTYPE_SET),
        np.zeros((machines, 2, sensors), SENSOR_BASELINE),
        np.zeros((machines, 3, sensors, group_width(sensors)), np.float32),
        np.zeros((machines, sensors), SENSOR),
    )


def blank_scratch(sensors: int) -> Scratch:
    width = group_width(sensors)
    return Scratch(
        np.zeros(sensors, ASSESSMENT),
        np.zeros(sensors, SENSOR),
        np.zeros(PROTOTYPES),
        np.zeros((2, (sensors - 1) // GROUP * GROUP + width), np.float32),
        np.zeros((sensors, width), np.float32),
        np.zeros((width, width)),
    )


def stored_views(state: State) -> dict[str, np.ndarray]:
    tables = state.machine, state.prototypes, state.baselines, state.sensors
    views = {name: records[name] for records in tables for name in records.dtype.names}
    return views | {"correlations": state.correlations}


def rearranged(old: State, origins: NDArray[np.int64]) -> State:
    """Return the same machines with other sensors, given each one's old index or −1. The precisions are left blank."""
    new = blank_state(len(old.machine), len(origins))
    new.machine[:], new.prototypes[:] = old.machine, old.prototypes
    new.machine["leading_sensor"] = (old.machine["leading_sensor"][:, None] == origins).argmax(axis=1)
    take(old.baselines, origins, new.baselines, axis=2)
    take(old.sensors, origins, new.sensors, axis=1)
    groups, old_groups = np.arange(len(origins)) // GROUP, origins // GROUP
    j, i = np.nonzero((groups[:, None] == groups) & (old_groups[:, None] == old_groups) & (origins >= 0))
    new.correlations[:, :PRECISION, j, i % GROUP] = old.correlations[:, :PRECISION, origins[j], origins[i] % GROUP]
    return new
