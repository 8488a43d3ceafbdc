"""Whether a sensor oscillates."""

from collections.abc import Sequence

import numpy as np

FEWEST_CYCLES = 4
SHORTEST_RUN = 64
TROUGH, PEAK = -0.25, 0.4  # of the autocorrelation


def period_of(run: Sequence[float]) -> int | None:
    """Return the readings in one cycle: the lag of the autocorrelation's first high peak after a trough."""
    values = np.array(run).clip(-1e100, 1e100)
    if len(values) < SHORTEST_RUN or np.ptp(values) == 0:
        return None
    values = (values - values.mean()) / np.ptp(values)
    correlation = np.correlate(values, values, "full")[len(values) - 1 :] / (values @ values)
    lags = np.arange(1, len(values) // FEWEST_CYCLES)
    is_peak = (correlation[lags] >= correlation[lags + 1]) & (correlation[lags] > correlation[lags - 1])
    found = lags[is_peak & (correlation[lags] > PEAK) & (np.minimum.accumulate(correlation)[lags] < TROUGH)]
    # A slow wander can come back once by chance, but not again a cycle later.
    return int(found[0]) if len(found) and correlation[2 * found[0] - 1 : 2 * found[0] + 2].max() > PEAK / 2 else None
