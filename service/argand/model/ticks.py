"""A tick is what a machine's clock says about one reading. Whatever judges readings takes its time from ticks."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

MINUTE_MS, HOUR_MS, DAY_MS = 60e3, 3600e3, 86400e3
TIMELESS_STEP_MS = DAY_MS / 1000  # Where readings have no times, a thousand of them count as a day.

# A reading's *timeliness* says how its time fits its machine's clock. Readings that are ON_TIME or AHEAD are judged and
# learned from. The others are only placed on the map and scored.
ON_TIME = 0
AHEAD = 1  # Its time is far ahead of the clock, which waits for a second reading to confirm the leap.
LATE = 2  # It is older than what its machine has already reported.
PARTIAL = 3  # More messages with the same machine and time (one scan of its sensors) are expected.
BEHIND = 4  # It is only a little older. `scans.py` makes it LATE if its sensors have newer values, and else ON_TIME.

Tick: TypeAlias = Any  # Its fields are attributes in compiled code.
Ticks = NDArray[np.void]
TICK = np.dtype(
    [
        ("time_ms", "f8"),  # This is the clock's time, or NaN for a reading that has none.
        ("step_ms", "f8"),  # This much time has passed since the machine's last judged reading. It is never negative.
        ("active_ms", "f8"),  # This is the step without any outage, and it counts as time in a mode.
        ("jump_ms", "f8"),  # The clock has just been set by this much, with no time passing.
        ("timeliness", "i8"),
    ]
)


def timeless_ticks(count: int) -> Ticks:
    """Return the ticks of readings that have no times."""
    return np.frombuffer(_TIMELESS * count, TICK)


_TIMELESS = bytearray(np.array((math.nan, TIMELESS_STEP_MS, math.nan, 0, ON_TIME), TICK).tobytes())
