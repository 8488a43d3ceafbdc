"""Everything remembered about the watched machines, as arrays with one row for each. All zeros is a new machine.

A machine has three copies of its baseline. Readings are judged by the one IN_FORCE, and teach the DRAFT. At intervals
the NEXT comes into force and the draft takes its place, so nothing is judged by what it has just taught.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from argand.model.jit.records import take
from argand.model.jit.simd import SIMD_WIDTH

PROTOTYPES = 20
BLOCK = 64  # sensors whose correlations are kept together
PAST_INCIDENTS = 4
IN_FORCE, NEXT, DRAFT, PRECISION = range(4)  # the last is only in `correlations`: the inverse of those in force
ALL_SENSORS, UNNAMED_SENSORS = range(2)  # an incident's named sensors are left out of the second set of trends
# The scores of a sensor. The machine as a whole has the first two too, in a row after the last sensor's.
DEVIATION, SHIFT, SCATTER, JUMP = range(4)
SCORES = 4

# Type checkers cannot see a record's fields, so these aliases only tell the reader which record is meant.
Machine: TypeAlias = Any
SensorBaseline: TypeAlias = Any
SensorStats: TypeAlias = Any
Trend: TypeAlias = Any
Assessment: TypeAlias = Any


def _record(*fields: tuple[Any, ...]) -> np.dtype[np.void]:
    return np.dtype(list(fields), align=True)


MACHINE = _record(
    ("sizes", "f8", (3, PROTOTYPES)),  # the readings behind each prototype of each copy; zero marks a vacant one
    ("last_used", "f8", (3, PROTOTYPES)),
    ("founding_cost", "f8", 3),  # a reading that would cost more to absorb founds a prototype
    ("seen", "i8"),  # readings with a known value
    ("borrowed_readings", "i8"),  # how much older than `seen` a borrowed baseline counts as
    ("next_promotion", "i8"),
    ("growth_noted_at", "i8"),
    ("grace", "i8"),  # readings left in which the draft comes into force without waiting its turn
    ("grace_began", "i8"),
    ("last_ms", "f8"),  # the time of its last tick, or zero
    ("age_ms", "f8"),
    ("status", "i1"),
    ("novelty", "f8"),
    ("evidence", "f8"),
    ("afterglow", "f8"),
    ("strange_readings", "i8"),  # behind each sensor's `departure`
    ("calm", "i8"),  # readings in a row
    ("relapses", "i8"),  # incidents in a row that opened soon after the last one closed
    ("closed_at", "i8"),
    ("incident_readings", "i8"),
    ("incident_ms", "f8"),
    ("incident_peak", "f8"),  # of the novelty
    ("opened_ms", "f8"),
    ("leading_sensor", "i8"),
    ("updates", "i8"),
    ("announced_at", "i8"),
    ("has_news", "?"),
    ("past_credit", "f8", PAST_INCIDENTS),  # at 1, what keeps coming back is taken as a mode
    ("past_opened_ms", "f8", PAST_INCIDENTS),
    ("past_closed_at", "i8", PAST_INCIDENTS),
)

SENSOR_BASELINE = _record(
    ("means", "f8", PROTOTYPES),  # in the user's units
    ("variances", "f8", PROTOTYPES),
    ("counts", "u2", PROTOTYPES),  # zero where the prototype has never seen this sensor
    ("pooled_variance", "f8"),
    ("added_variance", "f8"),
    ("metric", "f8"),  # its weight in the distance to a prototype
    ("low", "f8"),
    ("high", "f8"),
    ("resolution", "f8"),  # its smallest step, or zero if it has never moved
    ("steps", "f8"),  # readings in which it moved
    ("longest_run", "f8"),  # of equal values, away from `low` and `high`
    ("readings", "f8"),
    ("first_seen", "f8"),  # by the machine's readings
)

SENSOR_STATS = _record(
    ("norms", "f4", SCORES),  # of its healthy scores in this epoch
    ("earlier_norms", "f4", SCORES),  # and in the last
    ("epoch_readings", "f4"),
    ("earlier_readings", "f4"),
    ("next_norms", "f4", SCORES),  # of both, as they were at the last promotion
    ("next_readings", "f4"),
    ("limits", "f4", SCORES),
    ("pending", "f8", SCORES),  # sums of powers, which join the norms unless an incident opens first
    ("pending_count", "f4"),
    ("calibrated", "f8"),  # readings behind the norms
    ("growth", "f8"),  # its range for each reading, when it was a quarter to a half as old; zero if that is unknown
    ("next_growth", "f8"),
    ("last", "f8"),  # the latest known value
    ("is_known", "?"),  # in the latest reading
    ("run", "f8"),  # times in a row that it has repeated
    ("leniency", "f4"),  # the logarithm of a factor on its limits, after an accept
    ("leniency_step", "f4"),
    ("strangeness", "f4"),
    ("recent_worst", "f4"),
    ("sentinels", "i1"),  # what a code for "no value" means from it
    # In the open incident:
    ("named", "i1"),
    ("quiet", "f4"),  # readings since it was last strange, if it is named
    ("announced", "f4"),  # its strangeness when that was last told
    ("peak", "f8"),
    ("peak_distance", "f8"),
    ("departure", "f4"),  # its mean residual
    ("past_departures", "f4", PAST_INCIDENTS),
)
NOT_NAMED, NEWLY_NAMED, NAMED, ALTERNATIVE = range(4)  # an alternative would explain the incident just as well
STRANGE, ON_TRIAL, MISSING = range(3)  # sentinels are on trial during an incident that has had one

TREND = _record(
    ("shift", "f4"),
    ("scatter", "f4"),
    ("residual", "f4"),  # smoothed
    ("last_deviation", "f4"),
    ("last_jump", "f4"),
    ("last_excess", "f4"),
    ("level", "f8"),  # the smoothed value
    ("has_level", "?"),
)

# Working space for the reading in hand, with a row for each sensor and one for the machine as a whole.
ASSESSMENT = _record(
    ("value", "f8"),
    ("usual", "f8"),
    ("expected", "f8"),  # `usual`, without what the sensors to blame do to it
    ("spread", "f8"),
    ("residual", "f8"),  # from the nearest prototype, in units of `spread`; NaN if it has none
    ("deviation", "f8"),  # from `usual`, in standard deviations
    ("scores", "f4", SCORES),
    ("strangeness", "f8"),  # of what has held for two readings
    ("momentary", "f8"),  # of this reading alone
    ("is_left_out", "?"),  # set by the caller: it must not affect the others
    ("takes_part", "?"),
    ("partner", "i1"),  # set once: +1 for the cosine of an angle, and −1 for its sine
)


class FleetState(NamedTuple):
    machines: NDArray[np.void]
    baselines: NDArray[np.void]  # by machine, copy and sensor
    correlations: NDArray[np.float32]  # by machine, copy, sensor, and sensor of its block; less the identity
    stats: NDArray[np.void]  # by machine and sensor
    trends: NDArray[np.void]  # by machine, set and sensor


def block_width(sensors: int) -> int:
    return min(sensors + -sensors % SIMD_WIDTH, BLOCK)


def blank_fleet(machines: int, sensors: int) -> FleetState:
    return FleetState(
        np.zeros(machines, MACHINE),
        np.zeros((machines, 3, sensors), SENSOR_BASELINE),
        np.zeros((machines, 4, sensors, block_width(sensors)), np.float32),
        np.zeros((machines, sensors + 1), SENSOR_STATS),
        np.zeros((machines, 2, sensors + 1), TREND),
    )


def rearranged(old: FleetState, origins: NDArray[np.int64]) -> FleetState:
    """The same machines with other sensors. Each has its old index, or −1. The precisions are left blank."""
    new, with_whole = blank_fleet(len(old.machines), len(origins)), np.r_[origins, old.baselines.shape[2]]
    new.machines[:] = old.machines
    new.machines["leading_sensor"] = (old.machines["leading_sensor"][:, None] == origins).argmax(axis=1)
    take(old.baselines, origins, new.baselines, axis=2)
    take(old.stats, with_whole, new.stats, axis=1)
    take(old.trends, with_whole, new.trends, axis=2)
    blocks, old_blocks = np.arange(len(origins)) // BLOCK, origins // BLOCK
    j, i = np.nonzero((blocks[:, None] == blocks) & (old_blocks[:, None] == old_blocks) & (origins >= 0))
    new.correlations[:, :PRECISION, j, i % BLOCK] = old.correlations[:, :PRECISION, origins[j], origins[i] % BLOCK]
    return new
