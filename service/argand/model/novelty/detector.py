"""The detector judges many machines, each on its sensors and against what is normal for it."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from argand.model.jit.records import Arrays, Floats, check_arrays
from argand.model.novelty import teaching
from argand.model.novelty.explaining import examine, example_of, latest_values, strangenesses, weights
from argand.model.novelty.loop import LEARN, SCORE
from argand.model.novelty.policy import Policy
from argand.model.novelty.signatures import SLIGHT, Example
from argand.model.novelty.state import (
    ANNOUNCED,
    CLOSED,
    PRECISION,
    PROTOTYPES,
    State,
    blank_state,
    rearranged,
    stored_views,
)
from argand.model.novelty.tracker import NONE_HELD, Tracker
from argand.model.novelty.verdicts import ALARM, POOL, WARMING, IncidentEvent, MachineSnapshot, Verdicts
from argand.model.settings import WARM_UP_READINGS, ModelSettings
from argand.model.ticks import TICK, Ticks


class NoveltyDetector:
    """An anomaly detector for machines with the same `width` real columns. Each has the index that `add` gave it.

    A novelty of 1 is the alarm level. NaN means unknown, and a row with no known value teaches nothing.

    >>> from argand.model.ticks import timeless_ticks
    >>> detector = NoveltyDetector(width=2, settings=ModelSettings())
    >>> pump = detector.add()
    >>> rows = np.random.default_rng(0).normal([2.3, 60.0], 0.1, (600, 2))
    >>> rows[500:, 0] += 4.8
    >>> [(row, change)] = detector.step(rows, np.full(600, pump), timeless_ticks(600)).events
    >>> row, change.event, [(each.sensor, round(each.value), round(each.usual)) for each in change.findings]
    (501, 'opened', [(0, 7, 2)])
    """

    def __init__(self, width: int, settings: ModelSettings) -> None:
        if width < 1:
            raise ValueError(f"a detector takes at least one column, not {width}")
        self._tracker = Tracker(blank_state(0, width))
        self._policy = Policy(self._tracker)
        self.reconfigure(settings)

    def __len__(self) -> int:
        rows = len(self._tracker.state.machine)
        return rows - (rows > POOL)

    def reconfigure(self, settings: ModelSettings) -> None:
        config = self._tracker.config
        config["warm_up_readings"], config["warm_up_ms"] = settings.warm_up_length()
        config["may_borrow"], config["gain"] = settings.warm_up is None, math.sqrt(settings.sensitivity)

    def set_columns(self, partners: NDArray[np.int8], is_context: NDArray[np.bool_]) -> None:
        """Set each column's partner (the offset to an angle's other part, or 0), and whether it is only context."""
        work = self._tracker.scratch.work
        work["partner"], work["is_context"], self._tracker.config["has_context"] = partners, is_context, any(is_context)

    def set_labels(self, faults: list[Example], marked_normal: Callable[[int], Sequence[Example]]) -> None:
        """Give the known faults, and a function that returns what has been marked as normal for a machine."""
        self._policy.faults, self._policy.marked_normal = faults, lambda row: marked_normal(row - (row > POOL))
        self._tracker.faults = np.array([each.values for each in faults]).reshape(-1, self._tracker.width)

    def unlearn(self, fault: Example, source: int) -> None:
        """Take a fault out of what is normal for every machine. `source` is the machine that showed it, or −1."""
        teaching.unlearn(self._tracker, fault, _row_of(source))

    def example_from(self, machine: int, values: Floats) -> Example | None:
        """Return a faulty reading as an example, if it would add to what is known."""
        return teaching.example_from(self._tracker, self._row(machine), values)

    def open_example(self, machine: int) -> Example:
        """Return the machine's open incident as an example."""
        return example_of(self._tracker, self._row(machine))

    def set_known_fault(self, machine: int, is_known: bool) -> None:
        """Say whether the machine's open incident is a known fault, which is never learned."""
        it = self._tracker[self._row(machine)]
        it.machine["is_known_fault"], it.sensors["shows_fault"] = is_known, it.sensors["is_named"] & is_known

    def add(self, count: int = 1) -> int:
        """Add machines, and return the index of the first."""
        machine = len(self)
        self._tracker.resize(_row_of(machine + count - 1) + 1)
        return machine

    def step(
        self,
        rows: NDArray[np.float64],
        machines: NDArray[np.int64],
        ticks: Ticks,
        held: NDArray[np.bool_] | None = None,
        is_fault: bool = False,
    ) -> Verdicts:
        """Judge each row, and then learn from it unless it `is_fault`. A late row is only scored.

        A machine of −1 is not watched. A `held` value is only carried forward, so it is no sign of a stuck sensor.
        """
        rows, ticks, count, tracker = self._table(rows), np.ascontiguousarray(ticks, TICK), len(rows), self._tracker
        if machines.shape != (count,) or ticks.shape != (count,) or (held is not None and held.shape != rows.shape):
            raise ValueError(f"expected a machine and a tick for each of {count} rows")  # Kernels check no bounds.
        indices, held = np.ascontiguousarray(machines, np.int64), NONE_HELD if held is None else held
        verdicts, start = Verdicts(np.empty(count), np.empty(count, np.int8), np.full(rows.shape, math.nan), []), 0
        tracker.config["is_fault"] = is_fault
        while (at := tracker.run(LEARN, rows, indices, ticks, start, verdicts[:3], held)) < count:
            if at < 0:
                raise ValueError(f"each machine must be −1, or an index below {len(self)}")
            row = _row_of(int(indices[at]))
            if change := self._policy.decide(row, int(tracker.config["decision"][0])):
                verdicts.events.append((at, change))
                verdicts.status[at] = _statuses(tracker.state.machine[row])
            start = at + 1
        return verdicts

    def score(self, rows: NDArray[np.float64], machine: int) -> NDArray[np.float64]:
        """Return the novelty that each row would have as the machine's next reading, and change nothing."""
        return self._tracker.judge(SCORE, -1 if machine == -1 else self._row(machine), self._table(rows))

    def describe(self, machine: int) -> MachineSnapshot:
        """Describe a machine's last reading. In an incident, the other sensors are judged without the named ones."""
        it = self._tracker[row := self._row(machine)]
        record, sensors, values = it.machine, it.sensors, latest_values(it.sensors)
        named = np.flatnonzero(sensors["is_named"]).tolist()
        strangeness, assessed = examine(self._tracker, row, values, named)
        is_own = sensors["is_named"] & (sensors["quiet_readings"] == 0) | (record["incident"] == CLOSED)
        strangeness = np.maximum(strangeness, strangenesses(sensors).max(axis=1) * weights(self._tracker, row) * is_own)
        status = int(_statuses(record))
        blamed = named if status == ALARM else []
        return MachineSnapshot(
            float(record["novelty"]), status, int(record["seen"]), values, assessed["usual"], strangeness, blamed
        )

    def novelties(self) -> NDArray[np.float64]:
        return _without_pool(self._tracker.state.machine["novelty"])

    def statuses(self) -> NDArray[np.int8]:
        return _without_pool(_statuses(self._tracker.state.machine))

    def sightings(self, machine: int) -> int:
        """Return how many of the machine's readings have been judged."""
        return int(self._tracker.state.machine["seen"][self._row(machine)])

    def accept(self, machine: int) -> IncidentEvent | None:
        """Close the machine's incident, if it has one, and take what it is doing as normal."""
        row = self._row(machine)
        return self._policy.close(row, "accepted") if self._tracker[row].machine["incident"] else None

    def dismiss(self, machine: int) -> IncidentEvent | None:
        """Close the machine's incident, if it has one, and learn nothing from it."""
        row = self._row(machine)
        return self._policy.dismiss(row) if self._tracker[row].machine["incident"] else None

    def suspect(self, machine: int) -> None:
        """Put the machine in alarm with no event, for an incident that was announced elsewhere."""
        it = self._tracker[row := self._row(machine)]
        if it.machine["incident"] == CLOSED:
            it.sensors["worst"] = it.sensors["last"]
            self._policy.begin(row, ANNOUNCED)
            it.machine["worst_novelty"], it.machine["is_abrupt"], it.sensors["is_news"] = SLIGHT, True, False
        it.machine["incident"] = ANNOUNCED

    def reset(self, machine: int) -> None:
        """Forget all about a machine, so that it warms up again."""
        _clear(self._tracker.state, self._row(machine))

    def relearn_young(self) -> None:
        """Restart the baseline of each machine that has most of its warm-up ahead. The warm-up still ends on time."""
        machines, clock_fields = self._tracker.state.machine, ["seen", "time_ms", "age_ms"]
        oldest = min(float(self._tracker.config["warm_up_readings"][0]), WARM_UP_READINGS) / 3
        for machine in np.flatnonzero(self.statuses() == WARMING).tolist():
            clock = machines[clock_fields][row := self._row(machine)].copy()
            if PROTOTYPES < clock["seen"] <= oldest:  # At first, each reading has a prototype of its own.
                self.reset(machine)
                machines[clock_fields][row] = clock

    def remove(self, machine: int) -> None:
        """Drop a machine. The last one takes its index."""
        row, last, rows = self._row(machine), _row_of(len(self) - 1), _row_of(len(self) - 2) + 1
        for array in self._tracker.state:
            array[row] = array[last]
        _clear(self._tracker.state, slice(rows, None))
        self._tracker.resize(rows)

    def rearrange(self, origins: NDArray[np.int64]) -> None:
        """Change the columns. `origins` gives each one's old index, or −1 if it is new."""
        config, self._tracker = self._tracker.config, Tracker(rearranged(self._tracker.state, origins))
        self._tracker.config, self._policy = config, Policy(self._tracker)
        self._complete()

    def state(self, machines: range | None = None) -> dict[str, np.ndarray]:
        """Return copies of everything that is needed to go on bit for bit, under the names that snapshots store.

        The states of consecutive ranges concatenate to the whole state, if the first range has two machines or more.
        """
        state = self._tracker.state if machines is None else self._part(machines)
        return {name: view.copy() for name, view in stored_views(state).items()}

    def restore(self, stored: Arrays, machines: range | None = None) -> None:
        """Restore the `state` of all machines, or of a range of existing ones. On ValueError nothing has changed."""
        rows = np.size(stored.get("seen", ())) if machines is None else len(self._part(machines).machine)
        state = blank_state(rows, self._tracker.width)
        views = stored_views(state)
        check_arrays(stored, {name: (view.dtype, view.shape) for name, view in views.items()})
        for name, array in stored.items():
            views[name][...] = array
        # A machine with a value that is not finite warms up again, which is better than refusing all the others.
        for array in stored.values():
            if array.dtype.kind == "f" and not (is_finite := np.isfinite(array)).all():
                _clear(state, np.asarray(~is_finite.reshape(rows, -1).all(axis=1)))
        for name, most in (("leading_sensor", self._tracker.width - 1), ("relapses", 30), ("updates", 2**62)):
            if ((state.machine[name] < 0) | (state.machine[name] > most)).any():
                raise ValueError(f"the state's {name} is not within 0 to {most}")
        if machines is None:
            self._tracker.replace_state(state)
        else:
            for ours, theirs in zip(self._part(machines), state, strict=True):
                ours[:] = theirs
        self._complete()

    def _complete(self) -> None:
        """Compute the limits and precision matrices that machines lack after a migration or a change of sensors."""
        state = self._tracker.state
        for row in np.flatnonzero((state.correlations[:, PRECISION, 0, 0] == 0) & (state.machine["block_ends_at"] > 0)):
            self._tracker.complete(int(row))

    def _part(self, machines: range) -> State:
        rows = slice(self._row(machines[0]), self._row(machines[-1]) + 1)
        return State._make(array[rows] for array in self._tracker.state)

    def _row(self, machine: int) -> int:
        if not 0 <= machine < len(self):
            raise ValueError(f"there is no machine {machine} among {len(self)}")
        return _row_of(machine)

    def _table(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        if rows.ndim != 2 or rows.shape[1] != self._tracker.width:
            raise ValueError(f"expected rows of {self._tracker.width} values, not an array of shape {rows.shape}")
        return np.ascontiguousarray(rows, np.float64)


def _row_of(machine: int) -> int:
    """Return a machine's row in the state. The pool's row comes after the first machine's, so a lone one has none."""
    return machine + (machine >= POOL)


def _without_pool(column: np.ndarray) -> np.ndarray:
    return np.delete(column, POOL) if len(column) > POOL else column.copy()


def _statuses(machines: np.ndarray) -> NDArray[np.int8]:
    return np.where(machines["incident"] == ANNOUNCED, np.int8(ALARM), machines["status"])


def _clear(state: State, rows: int | slice | NDArray[np.bool_]) -> None:
    for array in state:
        array[rows] = np.zeros((), array.dtype)
