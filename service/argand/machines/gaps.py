"""This estimator says when something that reports is overdue. It serves both machines and their sensors.

It learns the usual gap between readings as an EWMA. It also keeps the longest pause and the *habit*, which is the
second-longest, so that one outage does not excuse the next. The longest excuses only a pause that begins at the same
time of day, as nights and weekends do.
"""

from typing import Any, TypeAlias

from argand.model.jit.kernels import inlined_kernel, kernel
from argand.model.ticks import DAY_MS, HOUR_MS

FEWEST_SIGHTINGS = 50.0  # With fewer, nothing is expected.
ALLOWED_GAPS, ALLOWED_HABITS = 10.0, 3.0  # A pause may last for the sum of these.
YOUTH = 200.0  # A habit that rests on n sightings counts as longer by YOUTH / n.
GAP_MEMORY, PAUSE_MEMORY_MS = 100.0, 30 * DAY_MS  # The first is in sightings.
PUNCTUALITY_MS, LONGEST_ROUTINE_MS = 1.5 * HOUR_MS, 8 * DAY_MS
OVERRUN = 1.5  # A pause that is on its schedule may last this many times the longest.

Gaps: TypeAlias = Any  # This is any record that has the following fields.
GAP_FIELDS = [(name, "f8") for name in ("sightings", "usual_gap_ms", "habit_ms", "longest_ms", "longest_began_ms")]


@kernel
def is_on_schedule(began_ms: float, last_began_ms: float) -> bool:
    """Say whether a pause began at the same time of day as an earlier one."""
    apart_ms = began_ms - last_began_ms
    is_recent = DAY_MS / 2 < apart_ms <= LONGEST_ROUTINE_MS
    return bool(is_recent and (apart_ms + PUNCTUALITY_MS) % DAY_MS <= 2 * PUNCTUALITY_MS)


@kernel
def allowed_pause_ms(gaps: Gaps, began_ms: float) -> float:
    """Return how long a pause that began at this time may last."""
    youth = 1.0 + YOUTH / max(gaps.sightings, 1.0)
    allowed = ALLOWED_GAPS * gaps.usual_gap_ms + ALLOWED_HABITS * youth * gaps.habit_ms
    if allowed < OVERRUN * gaps.longest_ms and is_on_schedule(began_ms, gaps.longest_began_ms):
        allowed = OVERRUN * gaps.longest_ms
    return float(allowed)


@inlined_kernel
def learn_gap(gaps: Gaps, gap_ms: float) -> None:
    """Count a sighting that came after a positive gap, and let old pauses fade."""
    gaps.sightings += 1.0
    if gaps.usual_gap_ms == 0.0:
        gaps.usual_gap_ms = gap_ms
    taught_ms = min(gap_ms, ALLOWED_GAPS * gaps.usual_gap_ms)
    gaps.usual_gap_ms += (taught_ms - gaps.usual_gap_ms) / min(gaps.sightings, GAP_MEMORY)
    kept = max(1.0 - gaps.usual_gap_ms * (1.0 / PAUSE_MEMORY_MS), 0.0)
    gaps.habit_ms, gaps.longest_ms = kept * gaps.habit_ms, kept * gaps.longest_ms


@kernel
def learn_pause(gaps: Gaps, pause_ms: float, began_ms: float) -> None:
    """Take in a pause that has ended. One that keeps the longest's schedule does not become a habit."""
    is_long = pause_ms > max(gaps.longest_ms / ALLOWED_HABITS, ALLOWED_GAPS * gaps.usual_gap_ms)
    is_routine = is_long and is_on_schedule(began_ms, gaps.longest_began_ms)
    if is_routine or pause_ms > gaps.longest_ms:
        gaps.longest_began_ms = began_ms
    if not is_routine:
        gaps.habit_ms = max(gaps.habit_ms, min(pause_ms, gaps.longest_ms))
    gaps.longest_ms = max(gaps.longest_ms, pause_ms)
