"""This module scales the sensors, so that units do not matter and a noisy sensor counts for less.

The statistics come from the landmarks, weighted by mass, so they reflect every mode seen and not just the latest.
"""

import math

import numpy as np

from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.jit.linalg import clamp, fill
from argand.model.jit.records import Floats
from argand.model.map.state import MAX_LANDMARKS, Sensors

LARGEST_VALUE = 1e150  # Values are clamped to this, so that squared differences stay finite in float64.
LARGEST_SCALED = 1e15  # Scaled values are clamped to this, for the same reason in float32.
SMALLEST_VARIANCE = 1e-300
TAIL = 0.03  # This share of the landmarks' mass, at each end of a sensor's range, may be glitches.
FENCE = 0.5  # Such a tail counts as lying no further beyond the rest than this share of their range.
NOISE_RIDGE = 0.1  # This is added to a sensor's share of noise, so the quietest has 11 times the noisiest's weight.
LEAST_SCALE = 0.5  # No standard deviation is below this share of the smallest step, or a still sensor never settles.
RIPPLES = 2.5  # So many times the error of a window's statistics counts as their noise.
LOOSENED_COUNT = 2.0  # When a sensor joins, each landmark's means count as resting on no more values than this.
SATURATION = 5.0  # The input of the published rules and of the guide is clamped to so many standard deviations.
# A sensor that mostly rests and then leaps, as a rain gauge does, counts as noisy up to this share of its usual step.
LEAP = 0.7


@kernel
def saturation(sensors: Sensors) -> float:
    """Return the scaled value at which a sensor saturates."""
    return SATURATION / math.sqrt(len(sensors))


@kernel
def scale(sensor: Sensors, value: float) -> float:
    """Return (value − centre) · factor, kept finite. NaN stays NaN."""
    return clamp((clamp(value, LARGEST_VALUE) - sensor.centre) * sensor.factor, LARGEST_SCALED)


@kernel
def rescale_landmark(sensor: Sensors, slot: int) -> None:
    """Refresh the scaled copy of a landmark's mean. One that never saw this sensor sits at its centre."""
    value = scale(sensor, sensor.means[slot])
    sensor.scaled[slot] = 0.0 if math.isnan(value) else value


@kernel
def tail_edge(means: Floats, shares: Floats, side: float, tail: float) -> float:
    """Return the weighted quantile of the means that has `tail` above it (`side` 1) or below it (`side` −1)."""
    edge = math.inf
    while tail >= 0.0:
        following, share = -math.inf, 0.0
        for slot in range(MAX_LANDMARKS):
            value = side * means[slot]
            if following <= value < edge:
                share = shares[slot] + (share if value == following else 0.0)
                following = value
        edge = following
        tail -= share
    return side * edge


@kernel
def moments(sensor: Sensors, shares: Floats) -> tuple[float, float]:
    """Return a sensor's winsorised mean and total variance over the landmarks, or NaN if it was never seen.

    Means outside a fence count as if they lay on it, so a glitch cannot set the scale. The variance within landmarks is
    stored as the sensor's noise.
    """
    known = 0.0
    for slot in range(MAX_LANDMARKS):
        if not math.isnan(sensor.means[slot]):
            known += shares[slot]
    if known == 0.0:
        return math.nan, math.nan
    low = tail_edge(sensor.means, shares, -1.0, TAIL * known)
    high = tail_edge(sensor.means, shares, 1.0, TAIL * known)
    middle = (low + high) / 2
    # A sensor that is nearly always constant has only its tails to take a scale from.
    fence = (0.5 + FENCE) * (high - low) if high > low else math.inf
    first = second = sensor.noise = 0.0
    for slot in range(MAX_LANDMARKS):
        if not math.isnan(sensor.means[slot]):
            offset = clamp(sensor.means[slot] - middle, fence)
            first += shares[slot] / known * offset
            second += shares[slot] / known * offset * offset
            sensor.noise += shares[slot] / known * min(sensor.variances[slot], fence * fence)
    variance = max(second - first * first, 0.0) + sensor.noise
    return middle + first, max(variance, (LEAST_SCALE * sensor.resolution) ** 2)


@kernel
def ripple(sensors: Sensors, j: int, slot: int, window_error: float) -> float:
    """Return how far a window's statistic wanders at a landmark while nothing changes, or zero with no window."""
    if window_error == 0.0:
        return 0.0
    count = len(sensors) // 3  # The columns are all the levels, then the roots of the spreads, then those of the steps.
    size = sensors[count + j].means[slot] ** 2 if j < count else sensors[j].means[slot] / 4
    return 0.0 if math.isnan(size) else float(RIPPLES * window_error * size)


@allocating_kernel
def propose_scaling(sensors: Sensors, shares: Floats, fewest_values: float, window_error: float) -> Floats:
    """Return a (centre, factor) for each sensor, for a total variance of 1.

    A sensor's part of that is proportional to 1 / (NOISE_RIDGE + ν), where ν is the share of its variance that is
    noise. A new sensor has no part until it has had `fewest_values`.
    """
    proposal, total = np.empty((len(sensors), 2)), 0.0
    for j in range(len(sensors)):
        centre, variance = moments(sensors[j], shares)
        rippling = values = 0.0
        for slot in range(MAX_LANDMARKS):
            values += sensors[j].counts[slot]
        if sensors[j].factor == 0.0 and values < fewest_values:
            proposal[j, 0] = proposal[j, 1] = math.nan
            continue
        if window_error:
            for slot in range(MAX_LANDMARKS):
                rippling += shares[slot] * ripple(sensors, j, slot, window_error) ** 2
        variance += rippling
        # For a switch, whose only step is its smallest, this is no more than the least scale that it has anyway.
        leap = LEAP * sensors[j].usual_step - (LEAP - LEAST_SCALE) * sensors[j].resolution
        leaping = max(leap * leap - variance, 0.0) if leap > 0.0 else 0.0
        variance, sensors[j].noise = variance + leaping, sensors[j].noise + leaping
        part = 1.0 / (NOISE_RIDGE + ((sensors[j].noise + rippling) / variance if variance > 0.0 else 1.0))
        proposal[j, 0], proposal[j, 1] = centre, variance / part
        total += part * (1.0 - leaping / variance) if leaping else part
    for j in range(len(sensors) - 1):  # Both parts of a pair get one factor, which preserves angles.
        if sensors[j].is_paired and not math.isnan(proposal[j, 1] + proposal[j + 1, 1]):
            proposal[j, 1] = proposal[j + 1, 1] = (proposal[j, 1] + proposal[j + 1, 1]) / 2
    for j in range(len(sensors)):
        if math.isnan(proposal[j, 0]):
            proposal[j, 0] = proposal[j, 1] = 0.0
        else:
            proposal[j, 1] = 1.0 / math.sqrt(proposal[j, 1] * total + SMALLEST_VARIANCE)
    return proposal


@kernel
def scaling_change(sensors: Sensors, proposal: Floats) -> float:
    """Return roughly how far the proposal would move a typical scaled reading, squared."""
    change = 0.0
    for j in range(len(sensors)):
        factor, proposed = sensors[j].factor, proposal[j, 1]
        if factor != proposed:
            change += (max(factor, proposed) / min(factor, proposed) - 1.0) ** 2 / len(sensors)
        change += scale(sensors[j], proposal[j, 0]) ** 2
    return change


@kernel
def adopt_scaling(sensors: Sensors, proposal: Floats, is_late: bool) -> None:
    """Switch to the proposed scaling. With `is_late`, a sensor that gets its first scale counts as a latecomer.

    Until then, readings went to landmarks whatever its value. So the landmarks' means of it become mere guesses.
    """
    for j in range(len(sensors)):
        if is_late and sensors[j].factor == 0.0 < proposal[j, 1]:
            sensors[j].is_patchy = True
            fill(sensors[j].counts, 0.0)
            for other in sensors:  # Each landmark will win other readings from here on, so it must be free to move.
                for slot in range(MAX_LANDMARKS):
                    other.counts[slot] = min(other.counts[slot], LOOSENED_COUNT)
        sensors[j].centre, sensors[j].factor = proposal[j, 0], proposal[j, 1]
        for slot in range(MAX_LANDMARKS):
            rescale_landmark(sensors[j], slot)
