"""Everything remembered about a watched machine: one MACHINE record, and one SENSOR_STATS record for each column.

A machine has STATE_SLOTS places for states. A known state is normal for it. A pending one describes strange readings,
so that it is ready to be accepted; no reading is ever judged by it.
"""

from typing import Any, TypeAlias

import numpy as np

STATE_SLOTS = 9
MOST_KNOWN = STATE_SLOTS - 1  # so that a strange state always has a place
RECENT = 7
VACANT, KNOWN, PENDING = range(3)
NO_EVENT, OPENED, CLOSED, CLOSED_AS_MODE = range(4)
NO_SLOT = -1

MachineState: TypeAlias = Any
SensorStats: TypeAlias = Any
SensorStatsRow: TypeAlias = Any

SENSOR_STATS = np.dtype(
    [
        ("centre", "f8", STATE_SLOTS),  # the mean in each state, in the user's units
        ("sharpness", "f8", STATE_SLOTS),  # 1 / tolerance; zero until the sensor is seen in that state
        ("variance", "f8", STATE_SLOTS),
        ("jitter", "f4", STATE_SLOTS),  # half the mean squared step, as a share of the variance: 1 − autocorrelation
        ("count", "f4", STATE_SLOTS),
        ("recent", "f8", RECENT),  # the latest known values, newest first
        ("filled", "i8"),  # how many of those exist
        ("fresh", "i8"),  # how many values have come since the machine last changed state
        ("quantum", "f8"),  # the smallest step ever seen, or zero
        ("stride", "f8"),  # a large but common step: about the 80th percentile of those that are not zero
        ("steps", "i8"),  # how many of those there have been
        ("shift", "f8"),  # the smoothed deviation, in tolerances
        ("scatter", "f8"),  # the smoothed size of the deviation
    ],
    align=True,
)

MACHINE = np.dtype(
    [
        ("kind", "i8", STATE_SLOTS),
        ("last_used", "i8", STATE_SLOTS),
        ("founded", "i8", STATE_SLOTS),
        ("returns", "i8", STATE_SLOTS),  # incidents that ended by themselves after a stay in this pending state
        ("seen", "i8"),
        ("status", "i8"),
        ("nearest", "i8"),  # the known state that the last reading was judged by
        ("present", "i8"),  # the state that the last reading was given to, or NO_SLOT
        ("stayed", "i8"),  # the pending state that this incident was last in, or NO_SLOT
        ("rival", "i8"),  # the known state that this incident departs from
        ("strays", "i8"),  # readings in a row that fitted no state
        ("streak", "i8"),  # readings in a row that speak for a change of status
        ("closed_at", "i8"),
        ("relapses", "i8"),  # incidents in a row that opened soon after the last one closed
        ("novelty", "f8"),
    ],
    align=True,
)

# The name that snapshots store each field under. Changing one takes a migration.
STORED_MACHINE = {
    "state_kinds": "kind",
    "state_last_used_at": "last_used",
    "state_founded_at": "founded",
    "state_returns": "returns",
    "readings_seen": "seen",
    "status": "status",
    "nearest_state": "nearest",
    "present_state": "present",
    "incident_state": "stayed",
    "departed_state": "rival",
    "misfit_streak": "strays",
    "status_streak": "streak",
    "last_closed_at": "closed_at",
    "relapses": "relapses",
    "novelty": "novelty",
}
STORED_SENSOR_STATS = {
    "state_means": "centre",
    "state_inverse_tolerances": "sharpness",
    "state_variances": "variance",
    "state_jitters": "jitter",
    "state_readings": "count",
    "recent_values": "recent",
    "recent_count": "filled",
    "values_in_state": "fresh",
    "smallest_step": "quantum",
    "common_step": "stride",
    "step_count": "steps",
    "smoothed_deviation": "shift",
    "smoothed_scatter": "scatter",
}
