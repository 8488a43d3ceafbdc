"""A machine's own time, taken from its readings so that a replay finds the same."""

import math

from argand.model.jit.kernels import kernel
from argand.model.novelty.state import Machine

MINUTE_MS, HOUR_MS, DAY_MS = 60e3, 3600e3, 86400e3
TIMELESS_DAY = 1000.0  # readings that count as a day where they have no times
STOPPED_CLOCK = 10_000  # readings with one time, after which they count as having none
LONGEST_GAP_MS = 90 * DAY_MS  # a longer one, either way, is a wrong clock
FASTEST_PACE = 100.0
PUNCTUALITY_MS, LONGEST_ROUTINE_MS = 1.5 * HOUR_MS, 8 * DAY_MS
OVERRUN = 1.5  # times the longest pause, that one on its schedule may last


@kernel
def advance(machine: Machine, time_ms: float) -> float:
    """Move the machine's age on to a reading's time, and return by how much. A late reading moves it back."""
    step_ms = DAY_MS / TIMELESS_DAY
    if not math.isnan(time_ms):
        gap_ms = time_ms - machine.last_ms if machine.has_time else 0.0
        machine.clock_stopped_for = machine.clock_stopped_for + 1 if gap_ms == 0.0 else 0
        if machine.clock_stopped_for < STOPPED_CLOCK:
            step_ms = gap_ms if abs(gap_ms) <= LONGEST_GAP_MS else 0.0
        machine.last_ms = time_ms
    machine.has_time = not math.isnan(time_ms)
    machine.age_ms = max(machine.age_ms + step_ms, 0.0)
    return step_ms


@kernel
def pace_of(machine: Machine) -> float:
    """Return the readings in a minute, or 1 if they are fewer. Memories stretch by this, so that they span days."""
    if machine.age_ms < HOUR_MS:
        return 1.0
    return float(min(max(machine.seen * MINUTE_MS / machine.age_ms, 1.0), FASTEST_PACE))


@kernel
def is_on_schedule(began_ms: float, last_began_ms: float) -> bool:
    """Say whether a pause began at the same time of day as an earlier one, as nights and weekends do."""
    apart_ms = began_ms - last_began_ms
    is_recent = DAY_MS / 2 < apart_ms <= LONGEST_ROUTINE_MS
    return bool(is_recent and (apart_ms + PUNCTUALITY_MS) % DAY_MS <= 2 * PUNCTUALITY_MS)
