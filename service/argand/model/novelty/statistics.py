"""Each reading moves on a few statistics of every sensor. docs/novelty.md says which fault each one finds."""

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
AVERAGING_MS = 3.0 * HOUR_MS
SHIFT_CLIP = 2.7  # One deviation moves the shift as if it had no more than this strangeness.
SPIKE_CLIP = 10.0  # A spike is remembered as no stranger than this.
SUSPICIOUS = 0.85  # A healthy statistic seldom has this strangeness.
SPIKE_DECAY = 0.85  # A spike is remembered with this decay, and counts if another follows.


@inlined_kernel
def limit_of(sensor: Record, statistic: int) -> float:
    """Return how far from its centre a statistic has a strangeness of 1."""
    return 1.0 / max(float(sensor.scales[statistic]), 1e-300)


@inlined_kernel
def follow_value(sensor: Record, value: float, averaging: float) -> None:
    """Move on the statistics that need no baseline. A median filter of three readings keeps lone glitches out."""
    now, last, largest = sensor.statistics, sensor.last, limit_of(sensor, JUMP)
    level = max(min(value, last), min(max(value, last), sensor.before_last))
    if value != last:
        sensor.run = 0.0
    elif sensor.lows[LEVEL] < value < sensor.highs[LEVEL]:  # A sensor may rest at either end of its range.
        sensor.run = min(sensor.run + 1.0, WORSE * limit_of(sensor, RUN))
    now[ROUGHNESS] += SLOW_RATE * (min(abs(level - now[LEVEL]), largest) - now[ROUGHNESS])
    now[LEVEL], now[RUN], now[JUMP] = level, max(sensor.run, 0.0), abs(level - sensor.smoothed)
    strangeness = max(abs(level - sensor.centres[LEVEL]) * sensor.scales[LEVEL], abs(now[SHIFT]) * sensor.scales[SHIFT])
    if strangeness < SUSPICIOUS:  # Or the average would long outlast a fault.
        now[AVERAGE] += averaging * (level - now[AVERAGE])
    lag = clamp(level - sensor.smoothed, WORSE * largest)
    sensor.smoothed = level - (1.0 - FAST_RATE) * lag
    sensor.last, sensor.before_last = value, last


@inlined_kernel
def shifted(sensor: Record, shift: float, deviation: float) -> float:
    """Return the moving average of a sensor's deviations after one more."""
    return shift + FAST_RATE * (clamp(deviation, SHIFT_CLIP * limit_of(sensor, SHIFT)) - shift)


@inlined_kernel
def follow_deviation(sensor: Record, deviation: float) -> None:
    """A deviation counts only as far as the last one, or a recent spike, bears it out.

    What has built up slowly is left to the shift, whose limit allows for a sensor that wanders.
    """
    now, size, limit = sensor.statistics, abs(deviation), limit_of(sensor, DEVIATION)
    now[DEVIATION] = min(size, abs(deviation - now[SHIFT]), max(sensor.last_deviation, sensor.recent_spike))
    now[SHIFT], sensor.last_deviation = shifted(sensor, now[SHIFT], deviation), size
    spike = max(sensor.recent_spike, min(size, SPIKE_CLIP * limit))
    sensor.recent_spike = SPIKE_DECAY * spike if spike > limit else 0.0


@kernel
def departure(sensor: Record, hour: int) -> float:
    """Return how far the average lies outside those of an earlier hour and its neighbours, which allow for DST."""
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
        first_unknown = last_hour + 1 if is_healthy else min(last_hour + 1, hour - 3)  # A fault shows only in hours.
        for skipped in range(max(first_unknown, hour - KEPT_HOURS), hour):
            sensor.week[skipped % KEPT_HOURS] = 0.0
        is_taught = is_healthy and sensor.is_known
        sensor.week[hour % KEPT_HOURS] = clamp(sensor.statistics[AVERAGE], 1e38) if is_taught else 0.0
        sensor.hours += sensor.is_known
