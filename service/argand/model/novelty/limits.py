"""A statistic is strange when it passes a limit that its own healthy past has set.

Levels and lengths of time are limited by their *records*, the lowest and highest values so far, since new records grow
rare as any stream goes on. Sizes are limited by a multiple of their 8-*norm*, (mean s⁸)^⅛. By Markov's inequality they
seldom pass that, whatever their distribution, and one outlier raises it far less than it would a record. Limits change
only at the end of a block of readings, and then by little. So they follow seasons and wear, and fall behind a fault
that grows.
"""

import math

from argand.model.jit.kernels import inlined_kernel, kernel
from argand.model.novelty.prototypes import LEAST_MOVING_SHARE
from argand.model.novelty.state import (
    AVERAGE,
    DAILY,
    DEVIATION,
    JUMP,
    LARGEST,
    LEVEL,
    RECORDS,
    ROUGHNESS,
    RUN,
    STATISTICS,
    WEEKLY,
    Record,
)
from argand.model.novelty.statistics import SLOW_RATE, limit_of
from argand.model.ticks import DAY_MS

# These have an entry for each statistic. The *margin* that a limit allows is MARGINS times the range between the
# records, or times the norm, plus FLOORS times the `floor_unit`.
MARGINS = (0.8, 0.6, 4.0, 1.0, 1.0, 1.7, 2.0, 1.4, 2.9)
FLOORS = (2.0, 0.1, 6.0, 0.05, 0.05, 1.0, 3.0, 0.25, 0.0)
TRUSTED_JUMPS = 1.2  # The limit of a jump is at least this multiple of one that was normal.
LONE_DEVIATION = 0.6  # A deviation that no other bears out counts for this share of its strangeness.
RECENT = 0.15  # A norm rests mainly on this share of its sensor's life, so it forgets a young baseline's errors.
# A quiet spell takes the norms of a deviation and a shift no lower than these, which are about Gaussian noise's.
LEAST_NORMS = (1.4, 0.41)
YOUNG_READINGS = 300.0  # A margin that rests on n readings is wider by YOUNG_READINGS / n.
LIMIT_MEMORY = 50000.0  # Records and norms fade over so many readings.
FEWEST_READINGS = 200.0  # A sensor's movements are not judged before it has had so many.
FEWEST_TAUGHT = 30.0  # Its values are not judged before the baseline has had so many.
ROUTINE = 0.1  # A sensor has a routine if its averages repeat to within this share of their swing.
UNJUDGED = 1e-12  # The scale of a statistic that is not judged has this factor.


@inlined_kernel
def strangeness_of(sensor: Record, statistic: int, value: float) -> float:
    """Return 0 at the statistic's centre, and 1 at its limit."""
    return float(abs(value - sensor.centres[statistic]) * sensor.scales[statistic])


@inlined_kernel
def strangest(sensor: Record, statistics: int) -> float:
    """Return the largest strangeness among the sensor's first so many statistics."""
    largest = 0.0
    for statistic in range(statistics):
        largest = max(largest, strangeness_of(sensor, statistic, sensor.statistics[statistic]))
    return min(largest, LARGEST)


@inlined_kernel
def note_in_block(sensor: Record) -> None:
    """Add a sensor's statistics to the block's extremes, and to its sums of eighth powers."""
    for statistic in range(RECORDS):
        sensor.block_lows[statistic] = min(sensor.block_lows[statistic], sensor.statistics[statistic])
        sensor.block_highs[statistic] = max(sensor.block_highs[statistic], sensor.statistics[statistic])
    for statistic in range(RECORDS, STATISTICS):
        square = min(abs(sensor.statistics[statistic]) * sensor.scales[statistic], LARGEST) ** 2
        sensor.block_powers[statistic - RECORDS] += (square * square) ** 2
    sensor.block_jump = max(sensor.block_jump, sensor.statistics[JUMP])
    sensor.block_readings += 1.0


@kernel
def restart_record(sensor: Record, statistic: int, value: float) -> None:
    """Make the value a statistic's only record."""
    sensor.statistics[statistic] = sensor.lows[statistic] = sensor.highs[statistic] = value
    sensor.block_lows[statistic] = sensor.block_highs[statistic] = value


@kernel
def update_records(sensor: Record, most: float, is_trusted: bool, memory: float) -> None:
    """Move the records and the norms towards the block's, and outwards by about `most` of their margins at most.

    The readings of a trusted sensor count in full. Its deviations do not, because they may tell only of what the
    baseline had yet to learn.
    """
    fading, readings = min(sensor.block_readings / memory, 1.0), sensor.norm_readings + sensor.block_readings
    for statistic in range(STATISTICS):
        low, high, limit = sensor.lows[statistic], sensor.highs[statistic], limit_of(sensor, statistic)
        room = math.inf if is_trusted and statistic < DEVIATION else most
        if statistic < RECORDS:
            room *= max(limit - (high - sensor.centres[statistic]), 0.0) if room < math.inf else 1.0
            below, above = low - sensor.block_lows[statistic], sensor.block_highs[statistic] - high
            sensor.lows[statistic] -= min(below, room) if below > 0.0 else fading * below
            sensor.highs[statistic] += min(above, room) if above > 0.0 else fading * above
        elif readings > 0.0:
            powers = sensor.norm_readings * (high / limit) ** 8 + sensor.block_powers[statistic - RECORDS]
            sensor.highs[statistic] = min(limit * (powers / readings) ** 0.125, high + room * max(high, limit / 3.0))
    sensor.trusted_jump = max((1.0 - fading) * sensor.trusted_jump, sensor.block_jump * is_trusted)
    sensor.norm_readings = min(readings, memory, RECENT * sensor.readings + 1.0)


@kernel
def has_routine(sensor: Record, statistic: int) -> bool:
    """Say whether on three days of the last week the average swung by far more than it fails to repeat."""
    days = 0
    for start in range(0, 7 * 24, 24):
        low, high = math.inf, -math.inf
        for average in sensor.week[start : start + 24]:
            if average != 0.0:
                low, high = min(low, average), max(high, average)
        days += sensor.highs[statistic] < ROUTINE * (high - low)
    return days >= 3


@kernel
def is_judged(machine: Record, sensor: Record, baseline: Record, statistic: int) -> bool:
    """Say whether a statistic has been seen for long enough. The seasonal ones must have existed for a whole week."""
    if statistic == LEVEL or statistic >= DEVIATION:
        return bool(baseline.taught >= FEWEST_TAUGHT)
    if statistic in (DAILY, WEEKLY):
        return bool(sensor.hours >= 24 * (9 if statistic == DAILY else 15) and has_routine(sensor, statistic))
    if statistic == RUN:
        return bool(baseline.taught >= FEWEST_READINGS and baseline.steps >= LEAST_MOVING_SHARE * baseline.taught)
    if statistic == AVERAGE:
        return bool(machine.age_ms >= machine.changed_ms + DAY_MS and sensor.readings >= FEWEST_READINGS)
    return bool(sensor.readings >= FEWEST_READINGS)


@kernel
def floor_unit(sensor: Record, baseline: Record, statistic: int) -> float:
    """Return the unit of a statistic's floor.

    That is the sensor's noise for a level or a jump, about its range for an average, and its mean run for a run. For
    roughness it is what a single jump adds.
    """
    noise = math.sqrt(baseline.pooled_variance + baseline.added_variance)
    if statistic in (AVERAGE, DAILY, WEEKLY):
        return float(sensor.highs[LEVEL] - sensor.lows[LEVEL] + noise * (1.0 + 10.0 * (statistic == AVERAGE)))
    if statistic == ROUGHNESS:
        return float(SLOW_RATE * (max(MARGINS[JUMP] * sensor.highs[JUMP], sensor.trusted_jump) + noise))
    if statistic == RUN:
        return float((baseline.taught + 1.0) / (baseline.steps + 1.0))
    return noise if statistic in (LEVEL, JUMP) else 1.0


@kernel
def set_limits(machine: Record, sensor: Record, baseline: Record) -> None:
    """Work out the centre and the scale of each of a sensor's statistics, and begin its next block.

    A sensor that switches between modes may not have shown every switch, so it may jump across all of its range.
    """
    extent, noise = sensor.highs[LEVEL] - sensor.lows[LEVEL], floor_unit(sensor, baseline, LEVEL)
    is_switching = sensor.trusted_jump > max(extent / 3.0, 4.0 * noise)
    if is_switching or sensor.allowance >= LARGEST:
        sensor.trusted_jump = max(sensor.trusted_jump, extent)
    for statistic in range(STATISTICS):
        span = sensor.highs[statistic] - sensor.lows[statistic]
        if statistic >= DEVIATION:
            span = sensor.highs[statistic] = max(span, LEAST_NORMS[statistic - DEVIATION])
        # A sensor's movements are known sooner than all the modes in which its machine may be.
        readings = 3.0 * sensor.readings if statistic in (JUMP, ROUGHNESS) else baseline.taught
        youth = 1.0 + YOUNG_READINGS / max(readings, 1.0)
        limit = youth * (MARGINS[statistic] * span + FLOORS[statistic] * floor_unit(sensor, baseline, statistic))
        if statistic < RECORDS:
            centre = sensor.lows[statistic] + 0.5 * span if statistic <= AVERAGE else 0.0
            sensor.centres[statistic] = sensor.block_lows[statistic] = sensor.block_highs[statistic] = centre
            limit += sensor.highs[statistic] - centre
        else:
            sensor.block_powers[statistic - RECORDS] = 0.0
        if statistic == JUMP:  # The norm alone would forget a rare change of mode.
            limit = max(limit, TRUSTED_JUMPS * sensor.trusted_jump)
        sensor.scales[statistic] = (1.0 if is_judged(machine, sensor, baseline, statistic) else UNJUDGED) / limit
    sensor.block_readings = sensor.block_jump = 0.0
