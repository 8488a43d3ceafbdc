"""This estimator says when a machine, or one of its sensors, is overdue. A *sighting* is one report from it.

It learns the usual gap between sightings as an EWMA. It also keeps the longest pause and the *habit*, which is the
second-longest. A machine that reports by exception is thus allowed its pauses, but one outage does not excuse the next.
The longest pause excuses only one that begins at the same time of day, as nights and weekends do.
"""

from typing import Any, TypeAlias

from argand.model.jit.kernels import inlined_kernel, kernel
from argand.model.ticks import DAY_MS, HOUR_MS

FEWEST_SIGHTINGS = 50.0  # A machine or a sensor with fewer is never overdue.
ALLOWED_GAPS, ALLOWED_HABITS = 10.0, 3.0  # A pause may last for this many usual gaps plus this many habits.
YOUNG_HABIT_MARGIN = 200.0  # A habit that rests on n sightings is multiplied by 1 + this / n.
GAP_MEMORY = 100.0  # The usual gap is an average over about this many sightings.
PAUSE_MEMORY_MS = 30 * DAY_MS  # The habit and the longest pause fade with this time constant.
SCHEDULE_TOLERANCE_MS = 1.5 * HOUR_MS  # Two pauses keep a schedule if their times of day differ by at most this.
LONGEST_ROUTINE_MS = 8 * DAY_MS  # Pauses that are further apart keep no schedule.
OVERRUN = 1.5  # A pause that is on its schedule may last this many times the longest.

Gaps: TypeAlias = Any  # This is any record that has the `GAP_FIELDS`.
GAP_FIELDS = [(name, "f8") for name in ("sightings", "usual_gap_ms", "habit_ms", "longest_ms", "longest_began_ms")]


@kernel
def is_on_schedule(began_ms: float, last_began_ms: float) -> bool:
    """Say whether a pause began at the same time of day as an earlier one."""
    apart_ms = began_ms - last_began_ms
    is_recent = DAY_MS / 2 < apart_ms <= LONGEST_ROUTINE_MS
    return bool(is_recent and (apart_ms + SCHEDULE_TOLERANCE_MS) % DAY_MS <= 2 * SCHEDULE_TOLERANCE_MS)


@kernel
def allowed_pause_ms(gaps: Gaps, began_ms: float) -> float:
    """Return how long a pause that began at this time may last."""
    margin = 1.0 + YOUNG_HABIT_MARGIN / max(gaps.sightings, 1.0)
    allowed = ALLOWED_GAPS * gaps.usual_gap_ms + ALLOWED_HABITS * margin * gaps.habit_ms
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
    """Learn from a pause that has ended. One that keeps the schedule of the longest does not become a habit."""
    is_long = pause_ms > max(gaps.longest_ms / ALLOWED_HABITS, ALLOWED_GAPS * gaps.usual_gap_ms)
    is_routine = is_long and is_on_schedule(began_ms, gaps.longest_began_ms)
    if is_routine or pause_ms > gaps.longest_ms:
        gaps.longest_began_ms = began_ms
    if not is_routine:
        gaps.habit_ms = max(gaps.habit_ms, min(pause_ms, gaps.longest_ms))
    gaps.longest_ms = max(gaps.longest_ms, pause_ms)
