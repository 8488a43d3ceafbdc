"""Each machine has one clock, which runs on event time and turns the time of each reading into a `Tick`.

The clock's time is a watermark, and an older reading is late. Two things keep a wrong time from doing lasting harm:

- A *leap*, which is a step far longer than the machine's usual pauses, counts only once a second reading confirms it.
- Late readings that go on at the pace of real time show that the machine's clock has been set back, and are followed. A
  backfill comes faster than that, or with live readings in between.
"""

import math
from typing import Any, TypeAlias

from argand.machines.gaps import ALLOWED_GAPS, GAP_FIELDS, allowed_pause_ms
from argand.model.jit.kernels import kernel
from argand.model.ticks import AHEAD, DAY_MS, MINUTE_MS, ON_TIME, TIMELESS_STEP_MS, Tick

LONGEST_GAP_MS = 90 * DAY_MS  # A longer gap means that the clock was set forward, and no time has passed.
# A gap is an outage, and does not count as time in a mode, if it exceeds both this many usual gaps and this time.
OUTAGE_GAPS, SHORTEST_OUTAGE_MS = 100.0, 10 * MINUTE_MS
STOPPED_CLOCK = 10_000  # After this many readings with one time, they count as having none.
# A *trial* measures the pace of late readings, over at least this many of them and this time.
TRIAL_READINGS, SHORTEST_TRIAL_MS = 10, MINUTE_MS / 2
FASTEST_PACE = 2.0  # Late readings that cover more than this many times the real time are a backfill.

Clock: TypeAlias = Any
CLOCK_FIELDS = [
    *GAP_FIELDS,
    ("time_ms", "f8"),  # This is the watermark, or NaN before the first reading.
    ("readings", "i8"),  # This many have agreed with the watermark since the clock was last set.
    ("readings_at_one_time", "i8"),
    ("leap_ms", "f8"),  # This time awaits confirmation. It is infinite if there is none.
    ("lent_ms", "f8"),  # Each unconfirmed leap is lent a usual step. This is their sum since the watermark.
    ("late_readings", "i8"),  # This many late readings have come in a row, and in order.
    ("late_ms", "f8"),  # This is the time of the last of them.
    ("trial_readings", "i8"),
    ("trial_began_ms", "f8", 3),  # These are the first late reading's own time, its sending, and the running time.
]


@kernel
def note_late(clock: Clock, time_ms: float, sent_ms: float, running_ms: float) -> bool:
    """Count a late reading, and say whether the clock has been set back.

    Real time is told by when the readings were sent, which may be NaN, or by how long other machines have run.
    """
    jitter_ms = max(ALLOWED_GAPS * clock.usual_gap_ms, SHORTEST_TRIAL_MS)
    if clock.late_readings > 0 and 0.0 < clock.late_ms - time_ms <= jitter_ms:
        return False  # It was only overtaken on its way, so it counts neither for nor against.
    if clock.late_readings == 0 or time_ms < clock.late_ms:
        clock.late_readings = clock.trial_readings = 0
    began = clock.trial_began_ms
    if clock.trial_readings == 0:
        began[0], began[1], began[2] = time_ms, sent_ms, running_ms
    clock.late_readings, clock.trial_readings = clock.late_readings + 1, clock.trial_readings + 1
    clock.late_ms = time_ms
    if clock.readings < min(clock.late_readings, TRIAL_READINGS):
        return True  # The watermark rests on fewer readings than contradict it.
    own_ms, real_ms = time_ms - began[0], running_ms - began[2]
    if sent_ms - began[1] > real_ms:
        real_ms = sent_ms - began[1]
    if clock.trial_readings < TRIAL_READINGS or max(own_ms, real_ms) < SHORTEST_TRIAL_MS:
        return False
    clock.trial_readings = 0
    return bool(own_ms <= FASTEST_PACE * real_ms)


@kernel
def set_back(clock: Clock, time_ms: float, tick: Tick) -> None:
    """Go on from an earlier time. The reading that has this time is given a usual step."""
    if not math.isnan(clock.time_ms):
        tick.jump_ms = time_ms - clock.time_ms
    if clock.sightings < TRIAL_READINGS:  # The wrong time may be most of what the usual gap rests on.
        clock.sightings = clock.usual_gap_ms = 0.0
    tick.step_ms = tick.active_ms = clock.usual_gap_ms
    clock.time_ms, clock.readings, clock.leap_ms, clock.lent_ms = time_ms, clock.late_readings - 1, math.inf, 0.0


@kernel
def move_to(clock: Clock, time_ms: float, tick: Tick) -> None:
    """Move the watermark forward, and add the time that has passed to the tick."""
    gap_ms = time_ms - clock.time_ms
    if gap_ms > LONGEST_GAP_MS:
        tick.jump_ms, clock.readings = gap_ms, 1
    else:
        tick.step_ms += max(gap_ms - clock.lent_ms, 0.0)
        if gap_ms <= max(OUTAGE_GAPS * clock.usual_gap_ms, SHORTEST_OUTAGE_MS):
            tick.active_ms += gap_ms
        if clock.sightings == 1.0 and SHORTEST_OUTAGE_MS < clock.usual_gap_ms <= OUTAGE_GAPS * gap_ms:
            tick.active_ms += clock.usual_gap_ms  # Only the second gap can show that a long first one was no outage.
    clock.time_ms, clock.lent_ms, clock.readings = time_ms, 0.0, clock.readings + 1


@kernel
def advance(clock: Clock, time_ms: float, pause_ms: float, tick: Tick) -> None:
    """Take a reading that is not late. Other machines have run for `pause_ms` since the last, so that much is real."""
    allowed_ms = LONGEST_GAP_MS
    if clock.usual_gap_ms > 0.0:
        allowed_ms = min(allowed_pause_ms(clock, clock.time_ms) + pause_ms, allowed_ms)
    # A backfill of the gap may come between a leap and the reading that confirms it, if that one is the very next.
    next_ms = FASTEST_PACE * clock.usual_gap_ms or allowed_ms
    if time_ms > clock.leap_ms and (clock.lent_ms > 0.0 or time_ms - clock.leap_ms <= next_ms):
        move_to(clock, clock.leap_ms, tick)
        clock.leap_ms = math.inf
    if time_ms - clock.time_ms <= allowed_ms:
        move_to(clock, time_ms, tick)
        tick.timeliness = ON_TIME
    else:
        if time_ms != clock.leap_ms or clock.lent_ms == 0.0:
            tick.step_ms += clock.usual_gap_ms
            clock.lent_ms += clock.usual_gap_ms
        clock.leap_ms, tick.timeliness = time_ms, AHEAD
    tick.time_ms, clock.late_readings = clock.time_ms + clock.lent_ms, 0


@kernel
def note_standstill(clock: Clock, tick: Tick) -> None:
    """Count the readings that share one time. Once the clock has stopped, give each the step of a timeless reading."""
    clock.readings_at_one_time = clock.readings_at_one_time + 1 if tick.step_ms == 0.0 else 0
    if clock.readings_at_one_time >= STOPPED_CLOCK:
        tick.step_ms = TIMELESS_STEP_MS
