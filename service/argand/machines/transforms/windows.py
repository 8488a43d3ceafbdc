"""For `--window`, this module describes how each sensor has behaved lately: its level, its spread and its step.

These are EWMAs with the mean age of a window of N readings, so memory does not grow with N. The spread and the step
between readings together give the rhythm. The map sees their square roots, or the most violent mode would hide the
quiet ones.

A signal that leaves its usual range is left out until it is clear why. If it comes back, that was a spike, and similar
spikes count from then on. If it stays away, its level has changed, which must not count as spread.
"""

import math
from typing import Any, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from argand.machines.table import MachineTable
from argand.model.clusters.profiles import ASPECTS
from argand.model.jit.kernels import batch_loop, kernel
from argand.model.jit.linalg import clamp
from argand.model.jit.records import Floats
from argand.model.ticks import LATE, TICK, Tick, Ticks, timeless_ticks

LARGEST_VALUE = 1e100  # Values are clamped to this size.
# A signal leaves its usual range, and returns to it, at these many standard deviations.
LEAVING_DEVIATIONS, RETURNING_DEVIATIONS = 5.0, 2.0
FAMILIAR_SPIKE_RATIO = 10.0  # A signal has not left while it is within this many times the peak of its recent spikes.
LEVEL_CHANGE_SHARE = 0.2  # A signal's level has changed once it has been away for this share of the window.

Window: TypeAlias = Any
WINDOW = np.dtype([(name, "f8") for name in ("readings", "level", "variance", "squared_step", "last", "peak", "away")])


@kernel
def is_away(window: Window, offset: float, rate: float) -> bool:
    """Say whether the signal is outside its usual range. `window.away` counts such readings, with their sign."""
    deviation = math.sqrt(window.variance)
    is_far = abs(offset) > LEAVING_DEVIATIONS * deviation
    has_left = is_far and abs(offset) > FAMILIAR_SPIKE_RATIO * window.peak
    has_stayed = offset * window.away > 0.0 and abs(offset) > RETURNING_DEVIATIONS * deviation
    window.peak = max((1.0 - rate) * window.peak, abs(offset) if is_far else 0.0)
    side = math.copysign(1.0, offset)
    if has_left:  # A glitch can also strike while the signal is away.
        window.away = side
    else:
        window.away = window.away + side if has_stayed else 0.0
    return bool(window.away != 0.0)


@kernel
def slide(window: Window, value: float, length: float) -> None:
    """Add one value to a sensor's averages."""
    if window.readings == 0.0:
        window.level = window.last = value
    rate, offset = max(1.0 / (window.readings + 1.0), 2.0 / (length + 1.0)), value - window.level
    if is_away(window, offset, rate):
        if abs(window.away) > LEVEL_CHANGE_SHARE * length:
            window.level, window.last, window.away = value, value, 0.0
        return
    window.readings = min(window.readings + 1.0, length)
    window.level += rate * offset
    window.variance = (1.0 - rate) * (window.variance + rate * offset * offset)
    window.squared_step += rate * ((value - window.last) ** 2 - window.squared_step)
    window.last = value


_TABLE = numba.float64[:, ::1]


@batch_loop(
    numba.from_dtype(WINDOW)[:, ::1],
    numba.int64[::1],
    numba.from_dtype(TICK)[::1],
    _TABLE,
    numba.float64,
    _TABLE,
    allocates=False,
    is_optional=True,
)
def window_loop(
    windows: Window, indices: NDArray[np.int64], ticks: Tick, rows: Floats, length: float, behaviour: Floats
) -> None:
    """Write each row's behaviour. A late or partial reading gets its machine's present one, and does not change it."""
    width = rows.shape[1]
    for i in range(len(rows)):
        if not 0 <= indices[i] < len(windows):
            continue
        for j in range(width):
            window = windows[indices[i], j]
            if not math.isnan(rows[i, j]):
                if ticks[i].timeliness < LATE:
                    slide(window, clamp(rows[i, j], LARGEST_VALUE), length)
                if window.readings >= length:
                    behaviour[i, j], behaviour[i, width + j] = window.level, math.sqrt(math.sqrt(window.variance))
                    behaviour[i, 2 * width + j] = math.sqrt(math.sqrt(window.squared_step))


class Windows:
    """This keeps one map's windows. A sensor is unknown while it is missing, and until its window is full."""

    def __init__(self, table: MachineTable, length: int) -> None:
        self.machines = table.declare("windows", np.zeros((), WINDOW), per="column", since_format=2)
        self._length = float(length)

    def step(self, rows: NDArray[np.float64], indices: NDArray[np.int64], ticks: Ticks) -> NDArray[np.float64]:
        """Return for each reading all levels, then all spreads, then all steps. An index of −1 is no machine."""
        return self._run(self.machines.array, rows, indices, ticks)

    def preview(self, rows: NDArray[np.float64], machine: int) -> NDArray[np.float64]:
        """Return what `step` would for one machine's next readings, and change nothing."""
        windows = self.machines.array[machine] if machine >= 0 else self.machines.blank
        return self._run(windows[None].copy(), rows, np.zeros(len(rows), np.int64), timeless_ticks(len(rows)))

    def _run(
        self, windows: Window, rows: NDArray[np.float64], indices: NDArray[np.int64], ticks: Ticks
    ) -> NDArray[np.float64]:
        if rows.shape != (len(indices), windows.shape[1]) or len(ticks) != len(rows):  # The kernels check no bounds.
            raise ValueError(f"expected rows of {windows.shape[1]} values, not an array of shape {rows.shape}")
        behaviour = np.full((len(rows), len(ASPECTS) * rows.shape[1]), np.nan)
        window_loop()(windows, indices, ticks, np.array(rows, np.float64, order="C"), self._length, behaviour)
        return behaviour
