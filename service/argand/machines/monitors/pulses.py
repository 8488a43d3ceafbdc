"""When each machine was last heard, and whether it has been silent for longer than its habit.

No machine's own time can tell that, and no one other's can be trusted. So each partition has a running time, which
its machines move on by the steps between their own readings, each cut to about its usual one. A wrong clock then makes
no difference, and the running time stands still while the whole feed is out. Partitions are kept apart because in a
backlog one is read hours ahead of another.

A silence must be too long both in running time and by the time of the latest reading, or a machine that sent its
history would seem to outlast the others. The habit is as in `missing.py`.
"""

import math
from collections.abc import Collection
from typing import Any, NamedTuple, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from argand.machines.monitors.missing import FEWEST_SIGHTINGS, MARGIN, MEMORY_MS, SHORTEST_ABSENCE, YOUTH
from argand.model.jit.kernels import batch_loop, kernel
from argand.model.jit.records import Floats, Rows
from argand.model.novelty.clock import DAY_MS, LONGEST_GAP_MS, MINUTE_MS, OVERRUN, is_on_schedule

SHORTEST_SILENCE_MS = MINUTE_MS
LONGEST_PUSH = 2.0  # mean steps
MOST_TAUGHT, STEP_MEMORY = 10.0, 100.0  # mean steps, and readings
TURN = 2 / SHORTEST_ABSENCE  # of its allowance, within which a machine that runs will report
NO_PARTITION = -1
# The kernel moves a pulse from an even stage to the next, for the caller to act on.
HEARD, OVERDUE, AWAITED, GIVEN_UP, RESTING, BACK = range(6)

Pulse: TypeAlias = Any
PULSE = np.dtype(
    [
        ("partition", "i8"),  # of its last reading
        ("stage", "i8"),
        ("sightings", "f8"),
        ("last_ms", "f8"),
        ("latest_ms", "f8"),  # of all its readings
        ("heard_at", "f8"),  # by its partition's running time, as are the next three
        ("mean_step_ms", "f8"),
        ("habit_ms", "f8"),
        ("longest_ms", "f8"),
        ("longest_began_ms", "f8"),
        ("muted_until_ms", "f8"),
        ("suspected_ms", "f8"),  # when it was first found overdue
    ],
    align=True,
)
NEW_PULSE = np.array((NO_PARTITION, HEARD, 0, 0, -math.inf, 0, 0, 0, 0, 0, -math.inf, math.inf), PULSE)
CLOCK = np.dtype([(name, "f8") for name in ("running_ms", "next_check_at", "caught_up_at", "last_ms", "latest_ms")])
NEW_CLOCK = np.array((0, math.inf, 0, math.nan, -math.inf), CLOCK)  # the latest since the last check
OUTAGE = np.dtype([("began_ms", "f8"), ("ended_ms", "f8"), ("is_news", "?")], align=True)  # the latest


class Outage(NamedTuple):
    began_ms: int
    ended_ms: int


@kernel
def allowance_ms(pulse: Pulse) -> float:
    youth = 1.0 + YOUTH / max(pulse.sightings, 1.0)
    allowed = max(SHORTEST_ABSENCE * pulse.mean_step_ms + MARGIN * youth * pulse.habit_ms, SHORTEST_SILENCE_MS)
    if allowed < OVERRUN * pulse.longest_ms and is_on_schedule(pulse.last_ms, pulse.longest_began_ms):
        allowed = OVERRUN * pulse.longest_ms
    return float(allowed + DAY_MS * (pulse.stage == AWAITED))


@kernel
def learn_pause(pulse: Pulse, pause_ms: float) -> None:
    kept, is_routine = 1.0 - min(pulse.mean_step_ms / MEMORY_MS, 1.0), False
    if pause_ms > pulse.longest_ms / MARGIN and pause_ms > MOST_TAUGHT * pulse.mean_step_ms:
        is_routine = is_on_schedule(pulse.last_ms, pulse.longest_began_ms)
    if is_routine or pause_ms > pulse.longest_ms:
        pulse.longest_began_ms = pulse.last_ms
    pulse.habit_ms = max(kept * pulse.habit_ms, 0.0 if is_routine else min(pause_ms, pulse.longest_ms))
    pulse.longest_ms = max(kept * pulse.longest_ms, pause_ms)


@kernel
def note_outage(outage: Pulse, began_ms: float, ended_ms: float) -> None:
    """Every machine tells of the same outage, and only the first counts. One that comes each night is no news."""
    if not outage.ended_ms - LONGEST_GAP_MS < began_ms < outage.ended_ms:
        is_routine = is_on_schedule(began_ms, outage.began_ms)
        outage.is_news = not is_routine or ended_ms - began_ms > OVERRUN * (outage.ended_ms - outage.began_ms)
        outage.began_ms, outage.ended_ms = began_ms, ended_ms


@kernel
def beat(pulse: Pulse, clock: Pulse, outage: Pulse, time_ms: float) -> None:
    """Take a machine's reading, on the clock of its last."""
    # History that comes between live readings must not make each of those a long step.
    step_ms = time_ms - (pulse.latest_ms if time_ms > pulse.latest_ms else pulse.last_ms)
    if 0.0 < step_ms <= LONGEST_GAP_MS:
        pulse.mean_step_ms = pulse.mean_step_ms or step_ms
        clock.running_ms = max(clock.running_ms, pulse.heard_at + min(step_ms, LONGEST_PUSH * pulse.mean_step_ms))
    pause_ms = clock.running_ms - pulse.heard_at
    is_long = SHORTEST_SILENCE_MS < step_ms <= LONGEST_GAP_MS and pulse.sightings >= FEWEST_SIGHTINGS
    if is_long and pause_ms < allowance_ms(pulse) < min(step_ms, time_ms - clock.last_ms):
        note_outage(outage, pulse.last_ms, time_ms)
    learn_pause(pulse, pause_ms)
    if 0.0 < step_ms <= LONGEST_GAP_MS:
        pulse.sightings += 1.0
        taught_ms = min(step_ms, MOST_TAUGHT * pulse.mean_step_ms)
        pulse.mean_step_ms += (taught_ms - pulse.mean_step_ms) / min(pulse.sightings, STEP_MEMORY)


@kernel
def find_overdue(pulses: Pulse, clock: Pulse, partition: int) -> bool:
    """Mark the partition's machines that are overdue, and say whether there are any.

    After an outage a slow machine may be back first, with one long push. So the others are first given their turns.
    """
    longest_push_ms = 0.0
    for pulse in pulses:
        longest_push_ms = max(longest_push_ms, LONGEST_PUSH * pulse.mean_step_ms)
    now_ms, clock.latest_ms, clock.next_check_at, has_found = clock.latest_ms, -math.inf, math.inf, False
    for pulse in pulses:
        if pulse.partition == partition and pulse.sightings >= FEWEST_SIGHTINGS and pulse.stage in (HEARD, AWAITED):
            allowed = allowance_ms(pulse)
            due_at = pulse.heard_at + allowed
            if clock.running_ms >= due_at and now_ms >= max(pulse.last_ms + allowed, pulse.muted_until_ms):
                pulse.suspected_ms = min(pulse.suspected_ms, now_ms)
                if clock.running_ms >= due_at + longest_push_ms or now_ms >= pulse.suspected_ms + TURN * allowed:
                    pulse.stage, has_found = pulse.stage + 1, True
            if clock.running_ms >= due_at:
                due_at = clock.running_ms + allowed / SHORTEST_ABSENCE
            clock.next_check_at = min(clock.next_check_at, due_at)
    return has_found


_INTEGERS = numba.int64[::1]


@batch_loop(
    *(numba.from_dtype(PULSE)[::1], numba.from_dtype(CLOCK)[::1], numba.from_dtype(OUTAGE)[::1]),
    *(_INTEGERS, _INTEGERS, numba.float64[::1], numba.int64),
    allocates=False,
)
def pulse_loop(
    pulses: Pulse,
    clocks: Pulse,
    outages: Pulse,
    indices: NDArray[np.int64],
    partitions: NDArray[np.int64],
    times_ms: Floats,
    start: int,
) -> int:
    """Go from row `start` until there is news. Return that row, or the rows' number. Index −1 only looks."""
    for i in range(start, len(indices)):
        time_ms, judged, has_news = times_ms[i], partitions[i], False
        if math.isnan(time_ms):
            continue
        if indices[i] >= 0:
            pulse, clock = pulses[indices[i]], clocks[partitions[i]]
            has_news = pulse.stage != HEARD
            if has_news and pulse.sightings > 0.0 and pulse.last_ms - DAY_MS < time_ms <= pulse.last_ms:
                continue  # a late reading is no return
            pulse.stage, pulse.suspected_ms = HEARD, math.inf
            if pulse.partition != NO_PARTITION:
                judged = pulse.partition
                beat(pulse, clocks[judged], outages[0], time_ms)
            pulse.partition, pulse.last_ms, pulse.heard_at = partitions[i], time_ms, clock.running_ms
            clock.last_ms, pulse.latest_ms = time_ms, max(pulse.latest_ms, time_ms)
            if pulse.sightings >= FEWEST_SIGHTINGS:
                clock.next_check_at = min(clock.next_check_at, pulse.heard_at + allowance_ms(pulse))
            pulse.stage = BACK if has_news else HEARD
        clocks[judged].latest_ms = max(clocks[judged].latest_ms, time_ms)
        if clocks[judged].running_ms >= clocks[judged].next_check_at:
            has_news |= find_overdue(pulses, clocks[judged], judged)
        if has_news or outages[0].is_news:
            return i
    return len(indices)


class Pulses:
    """For all of an engine's machines, whatever their maps."""

    def __init__(self) -> None:
        self.machines, self.clocks = Rows(NEW_PULSE), Rows(NEW_CLOCK)
        self.outage = Rows(np.array((-math.inf, -math.inf, False), OUTAGE))
        self.outage.resize(1)

    def step(
        self, indices: NDArray[np.int64], partitions: NDArray[np.int64], times_ms: NDArray[np.float64], start: int
    ) -> int:
        """Go from row `start` until one leaves `news` or an outage to take. Return it, or the number of rows."""
        if (needed := int(partitions.max()) + 1) > len(self.clocks.array):
            self.clocks.resize(needed)
        arrays = self.machines.array, self.clocks.array, self.outage.array
        return pulse_loop()(*arrays, indices, partitions, times_ms, start)

    def news(self) -> list[int]:
        return list(np.flatnonzero(self.machines.array["stage"] % 2).tolist())

    def take_outage(self) -> Outage | None:
        outage = self.outage.array[0]
        is_news, outage["is_news"] = bool(outage["is_news"]), False
        return Outage(int(outage["began_ms"]), int(outage["ended_ms"])) if is_news else None

    def catch_up(self, partitions: Collection[int]) -> float:
        """These partitions have all been read to their ends, so the time that ran in one has run in the others.

        Return the time of the latest reading, or NaN.
        """
        clocks = self.clocks.array
        heard = np.array([p for p in partitions if p < len(clocks) and not math.isnan(clocks["last_ms"][p])], np.int64)
        if len(heard) < 2:
            return math.nan
        ran_ms, last_ms = (clocks["running_ms"] - clocks["caught_up_at"])[heard], clocks["last_ms"][heard]
        clocks["running_ms"][heard] += np.minimum(ran_ms.max() - ran_ms, last_ms.max() - last_ms)
        clocks["caught_up_at"][heard] = clocks["running_ms"][heard]
        row, looks = -1, (np.full(len(heard), -1), heard, np.full(len(heard), last_ms.max()))
        while row < len(heard):
            row = self.step(*looks, row + 1)
        return float(last_ms.max())

    def silence_ms(self, machine: int) -> float:
        """In running time."""
        pulse = self.machines.array[machine]
        return float(self.clocks.array["running_ms"][pulse["partition"]] - pulse["heard_at"])

    def expect(self, machine: int, stage: int) -> None:
        """Set a machine's stage, and look at it again when time next runs."""
        pulse = self.machines.array[machine]
        pulse["stage"] = stage
        if stage in (HEARD, AWAITED) and pulse["partition"] != NO_PARTITION:
            self.clocks.array["next_check_at"][pulse["partition"]] = -math.inf

    def wake(self, machine: int, now_ms: float) -> None:
        """Give a machine that was silent its whole allowance again."""
        pulse = self.machines.array.view(np.recarray)[machine]
        self.expect(machine, HEARD)
        pulse.muted_until_ms = max(pulse.muted_until_ms, now_ms + allowance_ms(pulse))

    def patience_ms(self) -> float:
        """How long the whole feed may now be quiet before that is an outage. Infinite while it has no habit."""
        pulses, outage = self.machines.array, self.outage.array[0]
        is_expected = (pulses["stage"] == HEARD) & (pulses["partition"] != NO_PARTITION)
        pulses = pulses[is_expected & (pulses["sightings"] >= FEWEST_SIGHTINGS)]
        if not len(pulses):
            return math.inf
        usual_ms = SHORTEST_ABSENCE * pulses["mean_step_ms"] + MARGIN * pulses["habit_ms"]
        briskest = pulses.view(np.recarray)[usual_ms.argmin()]
        is_routine = is_on_schedule(float(briskest.last_ms), float(outage["began_ms"]))
        return max(allowance_ms(briskest), OVERRUN * (outage["ended_ms"] - outage["began_ms"]) if is_routine else 0.0)
