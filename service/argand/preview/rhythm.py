"""This module finds the period of a sensor that oscillates, from its autocorrelation."""

from collections.abc import Sequence

import numpy as np

MIN_CYCLES = 4  # A run of values must hold this many cycles.
SHORTEST_RUN = 64  # A run with fewer readings is not judged.
TROUGH, PEAK = -0.25, 0.4  # The autocorrelation must fall below the first, and then peak above the second.


def period_of(run: Sequence[float]) -> int | None:
    """Return the readings in one cycle: the lag of the autocorrelation's first high peak after a trough."""
    values = np.array(run).clip(-1e100, 1e100)
    if len(values) < SHORTEST_RUN or np.ptp(values) == 0:
        return None
    values = (values - values.mean()) / np.ptp(values)
    correlation = np.correlate(values, values, "full")[len(values) - 1 :] / (values @ values)
    lags = np.arange(1, len(values) // MIN_CYCLES)
    is_peak = (correlation[lags] >= correlation[lags + 1]) & (correlation[lags] > correlation[lags - 1])
    found = lags[is_peak & (correlation[lags] > PEAK) & (np.minimum.accumulate(correlation)[lags] < TROUGH)]
    # A slow wander can come back once by chance, but not again a cycle later.
    return int(found[0]) if len(found) and correlation[2 * found[0] - 1 : 2 * found[0] + 2].max() > PEAK / 2 else None
