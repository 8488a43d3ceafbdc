"""The feed is all of an engine's machines together. It runs their clocks, and finds those that have fallen silent.

A machine's own clock cannot show that it is silent, and no single other clock can be trusted. So each input partition
has a *running time*. A reading *pushes* that forward by the step since its machine's last reading, cut to about the
usual step. A wrong clock then makes no difference, and the running time stands still while the whole feed is out.
Partitions are kept apart because one may be read hours ahead of another. Fields that end in `_at` are running times.

A silence must be too long both in running time and by the times of the others' readings. Otherwise a machine that sent
its history would make the rest seem silent.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from argand.machines.clock import CLOCK_FIELDS, Clock, advance, note_late, note_standstill, set_back
from argand.machines.gaps import (
    ALLOWED_GAPS,
    ALLOWED_HABITS,
    FEWEST_SIGHTINGS,
    OVERRUN,
    allowed_pause_ms,
    is_on_schedule,
    learn_gap,
    learn_pause,
)
from argand.model.jit.kernels import batch_loop, kernel
from argand.model.jit.records import Floats, Rows
from argand.model.ticks import BEHIND, DAY_MS, LATE, MINUTE_MS, ON_TIME, TICK, Tick, Ticks, timeless_ticks
from argand.readings.batch import Batch

SHORTEST_SILENCE_MS = MINUTE_MS  # Every machine may be quiet for this long, however often it reports.
LONGEST_PUSH = 2.0  # One reading pushes the running time by at most this many of its machine's usual gaps.
GRACE_SHARE = 2 / ALLOWED_GAPS  # A machine that is running will report within this share of its allowance.
UNWITNESSED_READINGS = 500  # Where nothing tells real time, this many late readings in a row set a clock back.
NO_PARTITION = -1

# These are the stages of a machine on one map. The kernel sets an odd stage as *news* for `engine/silence.py`, which
# acts on it and sets an even one. A machine that is overdue goes from its stage to the next.
HEARD = 0  # It is reporting, and is expected to go on.
OVERDUE = 1
AWAITED = 2  # It has stopped on this map but reports on another, and is given a day more.
GIVEN_UP = 3
RESTING = 4  # Nothing is expected of it until its next reading.
BACK = 5  # It has reported from any stage but HEARD.

MACHINE = np.dtype(
    [
        *CLOCK_FIELDS,
        ("partition", "i8"),  # This is where its last reading came from.
        ("stage", "i8"),
        ("heard_at", "f8"),  # This is that partition's running time at its last reading.
        ("sent_ms", "f8"),  # This is when its last reading was sent to Kafka.
        ("least_delay_ms", "f8"),  # This is the shortest time from a reading to its sending, and may be negative.
        ("lead_ms", "f8"),  # At the last check, its clock was this far ahead of the partition's earliest.
        ("skew_ms", "f8"),  # This is the lead if that is steady, and otherwise zero.
        ("is_compared", "?"),  # Its lead has been taken since its last reading.
        ("muted_until_ms", "f8"),
        ("suspected_ms", "f8"),  # This is when it was first found overdue.
    ],
    align=True,
)
NEW_MACHINE = np.zeros((), MACHINE)
NEW_MACHINE[["partition", "time_ms", "muted_until_ms"]] = NO_PARTITION, math.nan, -math.inf
NEW_MACHINE[["leap_ms", "sent_ms", "least_delay_ms", "suspected_ms"]] = (math.inf,) * 4

Partition: TypeAlias = Any
PARTITION = np.dtype(
    [
        ("running_ms", "f8"),
        ("next_check_at", "f8"),
        ("caught_up_at", "f8"),  # This was the running time after the last `pass_time`.
        ("passed_ms", "f8"),  # This much of the running time came from `pass_time`.
        ("last_ms", "f8"),  # This is the time of its last reading that was on time.
        ("reached_ms", "f8"),  # This is the same without that machine's skew, plus what has been passed since.
        ("latest_ms", "f8"),  # This is the latest time since the last check.
    ]
)
NEW_PARTITION = np.array((0, math.inf, 0, 0, math.nan, math.nan, -math.inf), PARTITION)
OUTAGE = np.dtype([("began_ms", "f8"), ("ended_ms", "f8"), ("is_news", "?")], align=True)  # Only the last is kept.


class Outage(NamedTuple):
    began_ms: int
    ended_ms: int


class FeedTime(NamedTuple):
    ran_ms: float  # A partition's own machines have been seen to run for this long in all.
    latest_ms: float


@kernel
def allowance_ms(machine: Clock) -> float:
    """Return how long a machine may be quiet after its last reading."""
    allowed_ms = max(allowed_pause_ms(machine, machine.time_ms), SHORTEST_SILENCE_MS)
    return float(allowed_ms + DAY_MS * (machine.stage == AWAITED))


@kernel
def true_time_ms(machine: Clock) -> float:
    """Return the time of a machine's last reading by the others' clocks. It cannot be later than its sending."""
    return float(min(machine.time_ms - machine.skew_ms, machine.sent_ms))


@kernel
def is_expected(machine: Clock) -> bool:
    return bool(machine.partition != NO_PARTITION and machine.sightings >= FEWEST_SIGHTINGS and machine.stage == HEARD)


@kernel
def is_set_back(machines: Clock, machine: Clock, time_ms: float, sent_ms: float, running_ms: float) -> bool:
    """Count a late reading, and say whether the machine's clock has been set back.

    A file does not say when a reading was sent, so there most machines must be late together.
    """
    if sent_ms == time_ms:  # Both times come from one clock, so the sending tells nothing of real time.
        sent_ms = math.nan
    if note_late(machine, time_ms, sent_ms, running_ms):
        return True
    if not math.isnan(sent_ms) or machine.late_readings % UNWITNESSED_READINGS != 0:
        return False
    majority = 0
    for other in machines:
        if is_expected(other):
            majority += 1 if other.late_readings > 0 else -1
    return majority > 0 or (majority == 0 and not is_expected(machine))


@kernel
def note_outage(outage: Clock, began_ms: float, ended_ms: float) -> None:
    """Record an outage of the whole feed, once for all machines. One that comes each night is not news."""
    if not (began_ms < outage.ended_ms and outage.began_ms < ended_ms):
        is_routine = is_on_schedule(began_ms, outage.began_ms)
        outage.is_news = not is_routine or ended_ms - began_ms > OVERRUN * (outage.ended_ms - outage.began_ms)
        outage.began_ms, outage.ended_ms = began_ms, ended_ms


@kernel
def hear(machine: Clock, partition: Partition, outage: Clock, time_ms: float, sent_ms: float, tick: Tick) -> None:
    """Advance a machine's clock by a reading that is not late, and push the running time of its last partition."""
    began_ms, allowed_ms = machine.time_ms, allowance_ms(machine)
    if machine.lent_ms == 0.0 and sent_ms - time_ms < min(machine.least_delay_ms, 0.0) - allowed_ms:
        machine.leap_ms = math.inf  # It is dated after its sending, so the readings since the leap were no backfill.
    leap_ms = machine.leap_ms
    advance(machine, time_ms, partition.running_ms - machine.heard_at, tick)
    is_outage = leap_ms < time_ms and allowed_ms < min(tick.step_ms, leap_ms - partition.last_ms)
    if is_outage and machine.sightings >= FEWEST_SIGHTINGS:
        note_outage(outage, began_ms, leap_ms)
    push_ms = min(tick.step_ms, LONGEST_PUSH * machine.usual_gap_ms)  # The usual gap has not learned this step yet.
    if tick.step_ms > 0.0:
        learn_gap(machine, tick.step_ms)
    if sent_ms - time_ms > machine.least_delay_ms + SHORTEST_SILENCE_MS:
        push_ms = min(push_ms, sent_ms - machine.sent_ms)  # What a gateway has held back takes no time now.
    partition.running_ms = max(partition.running_ms, machine.heard_at + push_ms)
    learn_pause(machine, partition.running_ms - machine.heard_at, began_ms)


@kernel
def note_heard(machine: Clock, partition: Partition, sent_ms: float, tick: Tick) -> None:
    """Begin the machine's next pause, on the partition of this reading."""
    machine.heard_at, machine.is_compared, machine.suspected_ms = partition.running_ms, False, math.inf
    machine.sent_ms = math.inf if math.isnan(sent_ms) else sent_ms
    if tick.jump_ms != 0.0:
        machine.least_delay_ms, machine.skew_ms = math.inf, 0.0
        machine.muted_until_ms += tick.jump_ms
    if tick.timeliness == ON_TIME:
        machine.least_delay_ms = min(machine.least_delay_ms, machine.sent_ms - machine.time_ms)
        partition.last_ms, partition.reached_ms = machine.time_ms, true_time_ms(machine)
    if machine.sightings >= FEWEST_SIGHTINGS:
        partition.next_check_at = min(partition.next_check_at, machine.heard_at + allowance_ms(machine))


@kernel
def measure_skews(machines: Clock, number: int) -> None:
    """Measure how far each clock of a partition is ahead of the earliest.

    Only a steady lead is a skew. One that keeps changing means that the machine is sending its history.
    """
    least_ms = math.inf
    for machine in machines:
        if machine.partition == number and is_expected(machine):
            least_ms = min(least_ms, machine.time_ms - machine.heard_at)
    for machine in machines:
        if machine.partition == number and is_expected(machine) and not machine.is_compared:
            lead_ms = machine.time_ms - machine.heard_at - least_ms
            is_steady = abs(lead_ms - machine.lead_ms) < allowance_ms(machine) < lead_ms
            machine.lead_ms, machine.skew_ms, machine.is_compared = lead_ms, lead_ms * is_steady, True


@kernel
def find_overdue(machines: Clock, partition: Partition, number: int) -> bool:
    """Mark the partition's machines that are overdue, and say whether there are any.

    After an outage a slow machine may be back first, with one long push. So the others first get time to report too.
    """
    measure_skews(machines, number)
    longest_push_ms, running_ms = 0.0, partition.running_ms
    for machine in machines:
        longest_push_ms = max(longest_push_ms, LONGEST_PUSH * machine.usual_gap_ms)
    now_ms, partition.latest_ms, partition.next_check_at, has_found = partition.latest_ms, -math.inf, math.inf, False
    for machine in machines:
        if machine.partition == number and (is_expected(machine) or machine.stage == AWAITED):
            allowed = allowance_ms(machine)
            due_at, quiet_ms = machine.heard_at + allowed, now_ms - true_time_ms(machine)
            if running_ms >= due_at and quiet_ms >= max(allowed, machine.muted_until_ms - machine.time_ms):
                machine.suspected_ms = min(machine.suspected_ms, now_ms)
                if running_ms >= due_at + longest_push_ms or now_ms >= machine.suspected_ms + GRACE_SHARE * allowed:
                    machine.stage, has_found = machine.stage + 1, True
            if running_ms >= due_at:
                due_at = running_ms + allowed / ALLOWED_GAPS
            partition.next_check_at = min(partition.next_check_at, due_at)
    return has_found


_INTEGERS, _VECTOR = numba.int64[::1], numba.float64[::1]


@batch_loop(
    *(numba.from_dtype(MACHINE)[::1], numba.from_dtype(PARTITION)[::1], numba.from_dtype(OUTAGE)[::1]),
    *(_INTEGERS, _INTEGERS, _VECTOR, _VECTOR, _INTEGERS, numba.from_dtype(TICK)[::1], numba.int64),
    allocates=False,
)
def feed_loop(
    machines: Clock,
    partitions: Partition,
    outages: Clock,
    indices: NDArray[np.int64],
    numbers: NDArray[np.int64],
    times_ms: Floats,
    sent_ms: Floats,
    positions: NDArray[np.int64],
    ticks: Tick,
    start: int,
) -> int:
    """Write the ticks from row `start` until there is news. Return that row, or the number of rows.

    The ticks begin as timeless ones. `indices` has each row's machine, and `numbers` its partition. A row whose index
    is −1 only has its partition checked for overdue machines.
    """
    for i in range(start, len(indices)):
        time_ms, tick, judged, has_news = times_ms[i], ticks[positions[i]], numbers[i], False
        if math.isnan(time_ms):
            continue
        tick.time_ms, tick.step_ms, tick.active_ms = time_ms, 0.0, 0.0
        if indices[i] >= 0:
            machine = machines[indices[i]]
            if machine.partition == NO_PARTITION:
                machine.heard_at = partitions[judged].running_ms
            else:
                judged = machine.partition
            if not time_ms >= machine.time_ms:
                if not is_set_back(machines, machine, time_ms, sent_ms[i], partitions[judged].running_ms):
                    is_near = machine.time_ms - time_ms <= allowance_ms(machine)
                    tick.timeliness = BEHIND if is_near else LATE
                    continue
                set_back(machine, time_ms, tick)
            has_news, machine.stage = machine.stage != HEARD, HEARD
            hear(machine, partitions[judged], outages[0], time_ms, sent_ms[i], tick)
            note_heard(machine, partitions[numbers[i]], sent_ms[i], tick)
            note_standstill(machine, tick)
            machine.partition, machine.stage = numbers[i], BACK if has_news else HEARD
        partition = partitions[judged]
        partition.latest_ms = max(partition.latest_ms, tick.time_ms)
        if partition.running_ms >= partition.next_check_at:
            has_news |= find_overdue(machines, partition, judged)
        if has_news or outages[0].is_news:
            return i
    return len(indices)


class Feed:
    def __init__(self) -> None:
        self.machines, self.partitions = Rows(NEW_MACHINE), Rows(NEW_PARTITION)
        self.outage = Rows(np.array((-math.inf, -math.inf, False), OUTAGE))
        self.outage.resize(1)

    def step(self, indices: NDArray[np.int64], batch: Batch, ticks: Ticks, start: int) -> int:
        """Run the clocks from row `start` until there is `news` or an outage. Return that row, or the number of rows.

        Each reading's tick is written at its position. An index of −1 is a reading that has no clock.
        """
        if (needed := int(batch.partitions.max()) + 1) > len(self.partitions.array):
            self.partitions.resize(needed)
        times_ms = np.where(indices < 0, math.nan, batch.times_ms)
        return self._run(indices, batch.partitions, times_ms, batch.sent_ms, batch.positions, ticks, start)

    def news(self) -> list[int]:
        """Return the rows of the machines that are at an odd stage."""
        return list(np.flatnonzero(self.machines.array["stage"] % 2).tolist())

    def take_outage(self) -> Outage | None:
        outage = self.outage.array[0]
        is_news, outage["is_news"] = bool(outage["is_news"]), False
        return Outage(int(outage["began_ms"]), int(outage["ended_ms"])) if is_news else None

    def times(self) -> dict[int, FeedTime]:
        """Return how far each partition has come that has had a reading."""
        partitions = self.partitions.array
        ran_ms, last_ms = (partitions["running_ms"] - partitions["passed_ms"]).tolist(), partitions["last_ms"].tolist()
        return {n: FeedTime(ran_ms[n], last_ms[n]) for n in range(len(partitions)) if not math.isnan(last_ms[n])}

    def pass_time(self, ran_ms: float, now_ms: float) -> None:
        """Make each partition's running time gain at least `ran_ms` since the last call, without passing `now_ms`."""
        partitions = self.partitions.array.view(np.recarray)
        lacking_ms = ran_ms - (partitions.running_ms - partitions.caught_up_at)
        passed_ms = np.fmax(np.minimum(lacking_ms, now_ms - partitions.reached_ms), 0)
        for field in ("running_ms", "passed_ms", "reached_ms"):
            partitions[field] += passed_ms
        partitions.caught_up_at[:] = partitions.running_ms
        numbers = np.flatnonzero(passed_ms)
        row, count = -1, len(numbers)
        times_ms, ticks = np.full(count, float(now_ms)), timeless_ticks(count)
        while row < count:
            row = self._run(np.full(count, -1), numbers, times_ms, times_ms, np.arange(count), ticks, row + 1)

    def now_ms(self, row: int) -> float:
        """Return the time by a machine's clock, counting how long the others have run since it was heard."""
        machine = self.machines.array[row]
        if machine["partition"] == NO_PARTITION:
            return math.nan
        running_ms = self.partitions.array["running_ms"][machine["partition"]]
        return float(machine["time_ms"] + running_ms - machine["heard_at"])

    def expect(self, row: int, stage: int) -> None:
        """Set a machine's stage. If it can then be overdue, have its partition checked at the next reading."""
        machine = self.machines.array[row]
        machine["stage"] = stage
        if stage in (HEARD, AWAITED) and machine["partition"] != NO_PARTITION:
            self.partitions.array["next_check_at"][machine["partition"]] = -math.inf

    def wake(self, row: int, now_ms: float) -> None:
        """Give a machine that was silent its whole allowance again."""
        machine = self.machines.array.view(np.recarray)[row]
        self.expect(row, HEARD)
        machine.muted_until_ms = max(machine.muted_until_ms, now_ms + allowance_ms(machine))

    def expected(self) -> np.recarray:
        """Return a copy of the machines that will be found silent if they stop."""
        machines = self.machines.array
        is_heard = (machines["stage"] == HEARD) & (machines["partition"] != NO_PARTITION)
        return np.rec.array(machines[is_heard & (machines["sightings"] >= FEWEST_SIGHTINGS)])

    def patience_ms(self) -> float:
        """Return how long the whole feed may now be quiet before that is an outage, or infinity."""
        machines, outage = self.expected(), self.outage.array[0]
        if not len(machines):
            return math.inf
        briskest = machines[(ALLOWED_GAPS * machines.usual_gap_ms + ALLOWED_HABITS * machines.habit_ms).argmin()]
        is_routine = is_on_schedule(float(briskest.time_ms), float(outage["began_ms"]))
        return max(allowance_ms(briskest), OVERRUN * (outage["ended_ms"] - outage["began_ms"]) if is_routine else 0.0)

    def _run(self, *columns: Any) -> int:
        return feed_loop()(self.machines.array, self.partitions.array, self.outage.array, *columns)
