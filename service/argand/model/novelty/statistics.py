"""This module updates the nine statistics of each sensor. Each finds another kind of fault.

- LEVEL, the median of the last three values, finds a value outside its range.
- AVERAGE, the level's EWMA over about three hours, finds a machine that runs and never stops.
- RUN, the count of equal values in a row, finds a stuck sensor.
- DAILY and WEEKLY, the average's seasonal differences, find a job that does not run or a dead weekday.
- JUMP, the level's distance from its recent EWMA, finds a jump in a smooth sensor.
- ROUGHNESS, an EWMA of the level's steps, finds noise or short cycling.
- DEVIATION, the distance from the usual value given the other sensors, finds a broken relation.
- SHIFT, an EWMA of the deviation, finds a small lasting fault.
"""

import math

from argand.model.jit.kernels import inlined_kernel, kernel
from argand.model.jit.linalg import clamp
from argand.model.novelty.signatures import WORSE
from argand.model.novelty.state import (
    AVERAGE,
    DAILY,
    DEVIATION,
    JUMP,
    KEPT_HOURS,
    LEVEL,
    ROUGHNESS,
    RUN,
    SHIFT,
    WEEKLY,
    Record,
)
from argand.model.ticks import HOUR_MS

FAST_RATE, SLOW_RATE = 0.1, 0.02  # These are the rates of the exponentially weighted moving averages (EWMA).
AVERAGING_MS = 3.0 * HOUR_MS  # This is the time constant of the AVERAGE.
SHIFT_CLIP = 2.7  # One deviation moves the shift as if it had no more than this strangeness.
SPIKE_CLIP = 10.0  # A spike is remembered as no stranger than this.
SUSPICIOUS = 0.85  # A healthy statistic seldom has this strangeness.
SPIKE_DECAY = 0.85  # A spike is remembered with this decay for each reading, and counts if another follows.


@inlined_kernel
def limit_of(sensor: Record, statistic: int) -> float:
    """Return how far from its centre a statistic has a strangeness of 1."""
    return 1.0 / max(float(sensor.scales[statistic]), 1e-300)


@inlined_kernel
def follow_value(sensor: Record, value: float, averaging: float) -> None:
    """Update the statistics that need no baseline. A median filter of three readings keeps lone glitches out."""
    now, last, largest = sensor.statistics, sensor.last, limit_of(sensor, JUMP)
    level = max(min(value, last), min(max(value, last), sensor.before_last))
    if value != last:
        sensor.run = 0.0
    elif sensor.lows[LEVEL] < value < sensor.highs[LEVEL]:  # A sensor may rest at either end of its range.
        sensor.run = min(sensor.run + 1.0, WORSE * limit_of(sensor, RUN))
    now[ROUGHNESS] += SLOW_RATE * (min(abs(level - now[LEVEL]), largest) - now[ROUGHNESS])
    now[LEVEL], now[RUN], now[JUMP] = level, max(sensor.run, 0.0), abs(level - sensor.smoothed)
    strangeness = max(abs(level - sensor.centres[LEVEL]) * sensor.scales[LEVEL], abs(now[SHIFT]) * sensor.scales[SHIFT])
    if strangeness < SUSPICIOUS:  # A fault stays out of the average, which would otherwise long outlast it.
        now[AVERAGE] += averaging * (level - now[AVERAGE])
    lag = clamp(level - sensor.smoothed, WORSE * largest)
    sensor.smoothed = level - (1.0 - FAST_RATE) * lag
    sensor.last, sensor.before_last = value, last


@inlined_kernel
def shifted(sensor: Record, shift: float, deviation: float) -> float:
    """Return the shift, an EWMA of a sensor's clipped deviations, after one more."""
    return shift + FAST_RATE * (clamp(deviation, SHIFT_CLIP * limit_of(sensor, SHIFT)) - shift)


@inlined_kernel
def follow_deviation(sensor: Record, deviation: float) -> None:
    """Update DEVIATION and SHIFT. A deviation counts only as far as the last one, or a recent spike, bears it out.

    What has built up slowly is left to the shift, whose limit allows for a sensor that wanders.
    """
    now, size, limit = sensor.statistics, abs(deviation), limit_of(sensor, DEVIATION)
    now[DEVIATION] = min(size, abs(deviation - now[SHIFT]), max(sensor.last_deviation, sensor.recent_spike))
    now[SHIFT], sensor.last_deviation = shifted(sensor, now[SHIFT], deviation), size
    spike = max(sensor.recent_spike, min(size, SPIKE_CLIP * limit))
    sensor.recent_spike = SPIKE_DECAY * spike if spike > limit else 0.0


@kernel
def departure(sensor: Record, hour: int) -> float:
    """Return how far the average lies outside those at an earlier hour ± 1. The slack allows for summer time."""
    low, high = math.inf, -math.inf
    for near in range(hour - 1, hour + 2):
        if sensor.week[near % KEPT_HOURS] == 0.0:
            return 0.0
        low, high = min(low, sensor.week[near % KEPT_HOURS]), max(high, sensor.week[near % KEPT_HOURS])
    average = float(sensor.statistics[AVERAGE])
    return max(average - high, low - average, 0.0)


@kernel
def follow_routine(sensors: Record, last_hour: int, hour: int, is_healthy: bool) -> None:
    """At a new hour, compare each average with the last two days' and with the last week's (seasonal differences)."""
    for sensor in sensors:
        sensor.statistics[DAILY] = min(departure(sensor, hour - 24), departure(sensor, hour - 48))
        sensor.statistics[WEEKLY] = departure(sensor, hour - 7 * 24)
        # A fault takes hours to show in the average, so the three hours before an incident are forgotten too.
        first_unknown = last_hour + 1 if is_healthy else min(last_hour + 1, hour - 3)
        for skipped in range(max(first_unknown, hour - KEPT_HOURS), hour):
            sensor.week[skipped % KEPT_HOURS] = 0.0
        is_taught = is_healthy and sensor.is_known
        sensor.week[hour % KEPT_HOURS] = clamp(sensor.statistics[AVERAGE], 1e38) if is_taught else 0.0
        sensor.hours += sensor.is_known
