"""This module infers from their values which sensors are running totals or angles, and gives the columns for them.

A total only rises, but for its resets, and is learned by its rate. An angle steps from one end of its range to the
other as if they were neighbours, and is learned by its cosine and sine. Such a step is a *crossing* if it is smooth,
and otherwise a *leap*. Every other sensor is a level. The evidence is pooled over a map's machines.

A wrong type hides faults, so a type is inferred only from clear evidence. A sensor whose falls have contradicted its
being a total, as when a level began with a long climb, is never taken for one again.
"""

import math
from typing import Any, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from argand.machines.table import MachineTable
from argand.machines.transforms.columns import ANGLE, LEVEL, TOTAL, Columns
from argand.model.jit.kernels import batch_loop, kernel
from argand.model.jit.linalg import clamp, fill
from argand.model.jit.records import Arrays, Floats, Rows, take
from argand.model.ticks import HOUR_MS, ON_TIME, TICK, Tick, Ticks, timeless_ticks

NOT_GIVEN = -1  # No option gives the sensor's type.
GIVE_UP_LEAD = 50  # A type is not looked for once the evidence against it leads by this much.
LARGEST_VALUE = 1e30  # Values are clamped to this size before they are weighed.

FEWEST_TOTAL_READINGS = 100  # A total needs this many values from one machine, or this many rises in the whole fleet.
FEWEST_RISES = 5  # It must also have risen this often on one machine with no fall between.
LATEST_FIRST_RISE = 200  # A sensor that first rises after more values than this may be a leak, and stays a level.
# A total becomes a level when its age is this many times that at its last rise, as an oven does once it has warmed up.
LEVELLED_OFF_RATIO = 3.0
RISES_FOR_RESET, RESET_DEPTH = 12, 0.1  # After this many rises, a fall to this share of the value is a reset.
RISES_TO_GAIN = 50  # A sensor needs this many rises for each fall to become a total.
RISES_TO_KEEP = 20  # It needs this many for each fall to stay one.
SPARE_FALLS = 3  # A total is forgiven this many falls besides.
SLIDE_FALLS = 20  # A second fall in a row counts as this many, since no fault of a meter looks like that.
# A straight line must climb by this share of its value. Those with which a historian fills a level's gaps climb less.
STRAIGHT_CLIMB = 0.001
SHORTEST_STEP_MS = 50.0  # Readings that are closer were stamped as they were sent, not as they were taken.

TURNS = (360.0, 2 * math.pi)  # These are a full turn in each `unit`: degrees, then radians.
FEWEST_CROSSINGS = 8  # An angle needs this many crossings, and two more for each leap.
LARGEST_CROSSING = 3.0  # Taken the short way round, a crossing is at most this many mean steps.
LARGEST_MEAN_STEP = 1 / 16  # This is a share of a turn. Noise that fills the range has four times that.
MOST_OUTSIDE = 0.05  # An angle may have this many codes for "no value" for each step within its range.

TypeEvidence: TypeAlias = Any
Trace: TypeAlias = Any
EVIDENCE = np.dtype(  # Each sensor has one of these, for all machines. `told` is the type that an option gives.
    [
        *((name, "i8") for name in ("type", "proposed", "told")),
        ("turn", "f8"),  # This is an angle's full turn, in its units.
        ("is_signed", "?"),
        ("needs_decision", "?"),
        ("is_no_total", "?"),  # That is final, unless an option says otherwise.
        *((name, "f8") for name in ("values", "first_rise_at", "last_rise_at", "rises", "falls")),
        *((name, "f8", len(TURNS)) for name in ("outside", "steps", "travel", "crossings", "leaps")),
    ],
    align=True,
)
TRACE = np.dtype(  # Each sensor of each machine has one of these.
    [
        *((name, "f8") for name in ("values", "last", "last_ms")),
        *((name, "f8") for name in ("origin", "origin_ms")),  # A rise counts from this, the last value that was no dip.
        ("rises", "f8"),  # It has risen this often since its last fall.
        ("climb", "f8"),  # This is the sum of those rises.
        ("sizes", "f4", 3),  # These are their first distinct sizes. A resampled, rounded straight line has no more.
        ("step_ms", "f8"),  # This is the latest step in time that could be trusted, or zero.
        *((name, "?") for name in ("was_timed", "has_moved", "is_bent")),
    ],
    align=True,
)


@kernel
def note_size(trace: Trace, rise: float) -> None:
    """Add a rise to the climb, and mark the climb as bent if its rises are too unlike for a straight line."""
    trace.climb += rise
    for slot in range(len(trace.sizes)):
        if rise > 0.0 and (trace.sizes[slot] == 0.0 or trace.sizes[slot] == np.float32(rise)):
            trace.sizes[slot] = rise
            return
    trace.is_bent = True


@kernel
def follow_total(evidence: TypeEvidence, trace: Trace, value: float, time_ms: float) -> float:
    """Weigh a value as evidence of a total, and return its rate, which is NaN at a fall or a repeat.

    The rate is the rise in an hour, or without times the rise in a reading.
    """
    if value < trace.last:
        is_reset = trace.rises >= RISES_FOR_RESET and abs(value) <= RESET_DEPTH * trace.last
        evidence.falls += 0 if is_reset else SLIDE_FALLS if trace.last < trace.origin else 1
        trace.rises = trace.climb = 0.0
        trace.is_bent = False
        fill(trace.sizes, 0.0)
    if value < trace.origin and trace.last < trace.origin:  # It has not come back, so the dip was no glitch.
        trace.origin, trace.origin_ms = trace.last, trace.last_ms
    rise, step_ms = value - trace.origin, time_ms - trace.origin_ms
    if rise < 0.0 or (rise == 0.0 and step_ms == 0.0 and trace.step_ms > 0.0):
        return math.nan
    if evidence.rises == 0.0:
        evidence.first_rise_at = trace.values
    evidence.rises, trace.rises = evidence.rises + (rise > 0.0), trace.rises + (rise > 0.0)
    evidence.last_rise_at = evidence.values if rise > 0.0 else evidence.last_rise_at
    note_size(trace, rise)
    is_timed = step_ms >= SHORTEST_STEP_MS
    if is_timed and (trace.was_timed or trace.values == 1.0):
        trace.step_ms = step_ms
    trace.origin, trace.origin_ms, trace.was_timed = value, time_ms, is_timed
    # The rate is rounded, or the last bits of equal rises would pass for a very fine resolution.
    return float(np.float32(rise * HOUR_MS / trace.step_ms if trace.step_ms > 0.0 else rise))


@kernel
def follow_angle(evidence: TypeEvidence, trace: Trace, value: float, unit: int) -> None:
    """Weigh a value as evidence of an angle in one unit."""
    turn, step = TURNS[unit], abs(value - trace.last)
    if not -0.501 * turn <= value <= 1.001 * turn:
        # A level's tail runs on past the end of the range, while a code for "no value" lies far outside it.
        is_tail = evidence.type != ANGLE and abs(value) <= 2.0 * turn
        evidence.outside[unit] += math.inf if is_tail else 1.0
    elif step <= 1.001 * turn:
        evidence.is_signed |= value < -0.01 * turn
        short = min(step, abs(turn - step))
        if step > 0.75 * turn:  # A switch between off and full load steps as far, but from a standstill.
            is_smooth = trace.has_moved and short * evidence.steps[unit] <= LARGEST_CROSSING * evidence.travel[unit]
            evidence.crossings[unit] += is_smooth
            evidence.leaps[unit] += not is_smooth
        evidence.steps[unit] += step > 0.0
        evidence.travel[unit] += short


@kernel
def is_angle(evidence: TypeEvidence, unit: int) -> bool:
    if evidence.outside[unit] > MOST_OUTSIDE * evidence.steps[unit]:
        return False
    if evidence.type == ANGLE and evidence.turn == TURNS[unit]:
        return bool(evidence.leaps[unit] <= 2.0 * evidence.crossings[unit] + FEWEST_CROSSINGS)
    is_steady = evidence.travel[unit] <= LARGEST_MEAN_STEP * TURNS[unit] * evidence.steps[unit]
    return bool(is_steady and evidence.crossings[unit] >= FEWEST_CROSSINGS + 2.0 * evidence.leaps[unit])


@kernel
def has_fallen_like_a_level(evidence: TypeEvidence) -> bool:
    return bool(evidence.falls > SPARE_FALLS + evidence.rises / RISES_TO_KEEP)


@kernel
def type_of(evidence: TypeEvidence, trace: Trace) -> int:
    if evidence.told != NOT_GIVEN:
        return int(evidence.told)
    is_still_total = evidence.type == TOTAL and not has_fallen_like_a_level(evidence)
    has_climbed = trace.rises >= FEWEST_RISES and max(trace.values, evidence.rises) >= FEWEST_TOTAL_READINGS
    has_climbed &= trace.is_bent or trace.climb >= STRAIGHT_CLIMB * abs(trace.last)
    has_levelled_off = evidence.values > LEVELLED_OFF_RATIO * evidence.last_rise_at + FEWEST_TOTAL_READINGS
    has_begun_total = evidence.type == LEVEL and has_climbed and evidence.falls * RISES_TO_GAIN <= evidence.rises
    has_begun_total &= not evidence.is_no_total
    if not has_levelled_off and (is_still_total or has_begun_total):
        return TOTAL
    return ANGLE if evidence.type != TOTAL and (is_angle(evidence, 0) or is_angle(evidence, 1)) else LEVEL


@kernel
def has_wrong_unit(evidence: TypeEvidence) -> bool:
    """Say whether a sensor given with `--angle`, which starts in degrees, has wrapped twice at 2π."""
    has_wrapped = evidence.crossings[1] >= 2.0 + 2.0 * evidence.leaps[1]
    has_radians = has_wrapped and evidence.outside[1] <= MOST_OUTSIDE * evidence.steps[1]
    return bool(evidence.told == evidence.type == ANGLE and has_radians and evidence.turn != TURNS[1])


@kernel
def follow(evidence: TypeEvidence, trace: Trace, value: float, time_ms: float) -> float:
    """Weigh one value, and return its rate if it may be a total's."""
    rate = math.nan
    if trace.values == 0.0:
        trace.origin, trace.origin_ms, trace.last = value, time_ms, value
    elif evidence.type == TOTAL or evidence.falls <= GIVE_UP_LEAD + evidence.rises / 4:
        rate = follow_total(evidence, trace, value, time_ms)
    for unit in range(len(TURNS)):
        if evidence.outside[unit] <= GIVE_UP_LEAD + evidence.steps[unit]:
            follow_angle(evidence, trace, value, unit)
    evidence.values, trace.values = evidence.values + 1.0, trace.values + 1.0
    trace.has_moved, trace.last, trace.last_ms = value != trace.last, value, time_ms
    return rate


_TABLE = numba.float64[:, ::1]


@batch_loop(
    *(
        numba.from_dtype(EVIDENCE)[::1],
        numba.from_dtype(TRACE)[:, ::1],
        numba.int64[::1],
        _TABLE,
        numba.from_dtype(TICK)[::1],
    ),
    *(numba.boolean, _TABLE),
    allocates=False,
)
def conversion_loop(
    sensors: TypeEvidence,
    traces: Trace,
    indices: NDArray[np.int64],
    rows: Floats,
    ticks: Tick,
    may_change: bool,
    columns: Floats,
) -> int:
    """Weigh each row's values and write its columns, and return how many rows were done.

    The loop stops after a row that proposes another type. An empty `columns` means that all sensors are levels.
    """
    for i in range(len(rows)):
        column, has_proposal = 0, False
        is_trusted = 0 <= indices[i] < len(traces) and ticks[i].timeliness == ON_TIME
        for j in range(len(sensors)):
            evidence, value, rate = sensors[j], rows[i, j], math.nan
            if is_trusted and not math.isnan(value):
                trace = traces[indices[i], j]
                rate = follow(evidence, trace, clamp(value, LARGEST_VALUE), ticks[i].time_ms)
                if may_change:
                    evidence.proposed = type_of(evidence, trace)
                    evidence.needs_decision = evidence.proposed != evidence.type or has_wrong_unit(evidence)
                    has_proposal |= evidence.needs_decision
            if len(columns) and evidence.type == ANGLE:
                # Far outside its range it is a code for "no value", and no direction.
                phase = value * (2 * math.pi / evidence.turn) if abs(value) <= 2 * evidence.turn else math.nan
                columns[i, column], columns[i, column + 1], column = math.cos(phase), math.sin(phase), column + 2
            elif len(columns):
                columns[i, column], column = rate if evidence.type == TOTAL else value, column + 1
        if has_proposal:
            return i + 1
    return len(rows)


class SensorTypes:
    """This keeps the types of one map's sensors. Its `columns` describe what `step` returns."""

    def __init__(self, table: MachineTable) -> None:
        self.machines = table.declare("traces", np.zeros((), TRACE), per="sensor", since_format=2)
        self._sensors = Rows(np.zeros((), EVIDENCE))
        self._sensors.resize(table.sensor_count)
        self.set_given_types([NOT_GIVEN] * table.sensor_count)
        self._settle()

    def set_given_types(self, types: list[int]) -> None:
        """Set the types that options give. Each overrules the evidence from its sensor's next value on."""
        self._sensors.array["told"] = types

    def is_in_doubt(self, sensor: int, is_blamed: bool) -> bool:
        """Say whether a proposed total could be a fault, since a leak also only rises.

        A sensor that `is_blamed` in an incident is in doubt unless it has risen with most of its values.
        """
        evidence, machines = self._sensors.array[sensor], self._machine_counts()[sensor]
        if evidence["told"] != NOT_GIVEN or evidence["proposed"] != TOTAL:
            return False
        has_always_risen = evidence["falls"] == 0 and 2 * evidence["rises"] > evidence["values"] - machines
        return bool(evidence["first_rise_at"] > LATEST_FIRST_RISE or (is_blamed and not has_always_risen))

    def step(
        self, rows: NDArray[np.float64], indices: NDArray[np.int64], ticks: Ticks, may_change: bool
    ) -> NDArray[np.float64]:
        """Return the columns of the rows, up to the first that leads to `proposals`. An index of −1 is no machine."""
        return self._run(self._sensors.array, self.machines.array, rows, indices, ticks, may_change)

    def preview(self, rows: NDArray[np.float64], machine: int) -> NDArray[np.float64]:
        """Return the columns that rows would have as one machine's next, at its usual pace. Change nothing."""
        if self.columns.are_levels:
            return rows
        traces = (self.machines.array[machine] if machine >= 0 else self.machines.blank)[None].copy()
        count = len(rows)
        return self._run(self._sensors.array.copy(), traces, rows, np.zeros(count, int), timeless_ticks(count), False)

    def proposals(self) -> list[int]:
        """Return the sensors that should have another type or unit."""
        return list(self._sensors.array["needs_decision"].nonzero()[0].tolist())

    def decide(self, declined: list[int]) -> None:
        """Apply the proposals, except that the `declined` sensors stay levels."""
        sensors = self._sensors.array.view(np.recarray)
        sensors.proposed[declined] = LEVEL
        for j in self.proposals():
            evidence = sensors[j]
            is_in_radians = has_wrong_unit(evidence) or is_angle(evidence, 1)
            evidence.is_no_total |= j in declined or (evidence.type == TOTAL and has_fallen_like_a_level(evidence))
            evidence.type, evidence.turn = evidence.proposed, TURNS[bool(is_in_radians)]
            evidence.needs_decision = False
        self._settle()

    def rearrange(self, origins: NDArray[np.int64]) -> None:
        """Reorder, add and drop sensors. `origins` has the old index of each, or −1."""
        old, self._sensors = self._sensors.array, Rows(self._sensors.blank)
        self._sensors.resize(len(origins))
        take(old, origins, self._sensors.array)
        self._settle()

    def state(self) -> dict[str, np.ndarray]:
        """Return the pooled evidence. The machine table stores what is kept for each machine."""
        return self._sensors.state()

    def restore(self, state: Arrays) -> None:
        """Restore the pooled evidence, but keep the types that the present options give."""
        told = self._sensors.array["told"].tolist()
        self._sensors.restore(state)
        self.set_given_types(told)
        self._settle()

    def _machine_counts(self) -> NDArray[np.int64]:
        """Count the machines that have sent each sensor. The table also has those that come later in the batch."""
        return np.asarray(np.count_nonzero(self.machines.array["values"], axis=0))

    def _settle(self) -> None:
        self.columns = Columns(self._sensors.array)

    def _run(
        self,
        sensors: TypeEvidence,
        traces: Trace,
        rows: NDArray[np.float64],
        indices: NDArray[np.int64],
        ticks: Ticks,
        may_change: bool,
    ) -> NDArray[np.float64]:
        if rows.shape != (len(indices), len(sensors)) or len(ticks) != len(rows):  # The kernels check no bounds.
            raise ValueError(f"expected rows of {len(sensors)} values, not an array of shape {rows.shape}")
        columns = np.empty((0 if self.columns.are_levels else len(rows), len(self.columns)))
        done = conversion_loop()(sensors, traces, indices, np.ascontiguousarray(rows), ticks, may_change, columns)
        return (rows if self.columns.are_levels else columns)[:done]
