"""Novelty and alarms for many machines, each judged on its sensors against what is normal for it.

A novelty of 1 is the alarm level. docs/novelty.md tells the design; each module here has one part of it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from argand.model.jit.records import Arrays, check_arrays
from argand.model.novelty import incidents, peers
from argand.model.novelty.evidence import CALMED, MAY_BORROW, PERSISTED, SUSPECTED, WORSENED
from argand.model.novelty.explaining import are_cleared, examine, latest_values
from argand.model.novelty.loop import LEARN, SCORE
from argand.model.novelty.protocol import ALARM, POOL, WARMING, Incident, MachineSnapshot, Verdicts
from argand.model.novelty.state import ALL_SENSORS, PROTOTYPES, TREND, FleetState, blank_fleet, rearranged
from argand.model.novelty.stored import check_values, stored_views
from argand.model.novelty.tracker import Tracker
from argand.model.settings import WARM_UP_READINGS, ModelSettings
from argand.model.ticks import TICK, Ticks

CLOCK_FIELDS = ["seen", "last_ms", "age_ms"]


class NoveltyDetector:
    """A `Detector` for machines that have the same `width` real columns.

    NaN means unknown. A row with no known value has no novelty and teaches nothing.

    >>> from argand.model.ticks import timeless_ticks
    >>> detector = NoveltyDetector(width=2, settings=ModelSettings())
    >>> pump = detector.add()
    >>> rows = np.random.default_rng(0).normal([2.3, 60.0], 0.1, (600, 2))
    >>> rows[500:, 0] += 4.8
    >>> [(row, incident)] = detector.step(rows, np.full(600, pump), timeless_ticks(600)).events
    >>> row, incident.event, [(each.sensor, round(each.value), round(each.usual)) for each in incident.findings]
    (501, 'opened', [(0, 7, 2)])
    """

    def __init__(self, width: int, settings: ModelSettings) -> None:
        if width < 1:
            raise ValueError(f"a detector takes at least one column, not {width}")
        self._tracker = Tracker(blank_fleet(0, width))
        self.reconfigure(settings)

    def __len__(self) -> int:
        rows = len(self._tracker.fleet.machines)
        return rows - (rows > POOL)

    def reconfigure(self, settings: ModelSettings) -> None:
        config = self._tracker.config
        config["warm_up_readings"], config["warm_up_ms"] = settings.warm_up_length()
        config["may_borrow"], config["gain"] = settings.warm_up is None, math.sqrt(settings.sensitivity)

    def add(self, count: int = 1) -> int:
        machine = len(self)
        self._tracker.resize(_row_of(machine + count - 1) + 1)
        return machine

    def step(
        self,
        rows: NDArray[np.float64],
        machines: NDArray[np.int64],
        ticks: Ticks,
        held: NDArray[np.bool_] | None = None,
    ) -> Verdicts:
        rows, ticks, count = self._table(rows), np.ascontiguousarray(ticks, TICK), len(rows)
        if (
            machines.shape != (count,) or ticks.shape != (count,) or (held is not None and held.shape != rows.shape)
        ):  # the kernels check no bounds
            raise ValueError(f"expected a machine and a tick for each of {count} rows")
        indices = np.ascontiguousarray(machines, np.int64)
        verdicts, start = Verdicts(np.empty(count), np.empty(count, np.int8), np.full(rows.shape, math.nan), []), 0
        while (at := self._tracker.run(LEARN, rows, indices, ticks, start, verdicts[:3], held)) < count:
            if at < 0:
                raise ValueError(f"each machine must be −1, or an index below {len(self)}")
            if incident := self._decide(row := _row_of(int(indices[at])), int(self._tracker.config["call"][0])):
                verdicts.events.append((at, incident))
                verdicts.status[at] = self._tracker.fleet.machines["status"][row]
            start = at + 1
        return verdicts

    def score(self, rows: NDArray[np.float64], machine: int) -> NDArray[np.float64]:
        return self._tracker.judge(SCORE, -1 if machine == -1 else self._row(machine), self._table(rows))

    def describe(self, machine: int) -> MachineSnapshot:
        tracker, row = self._tracker, self._row(machine)
        record, stats, assessed = tracker.fleet.machines[row], tracker.fleet.stats[row, :-1], examine(tracker, row)
        strangeness = np.maximum(stats["strangeness"], assessed["momentary"])
        if record["status"] == ALARM:  # the other sensors are shown without what those to blame do to them
            is_blamed = (stats["named"] > 0) & ~are_cleared(tracker, row, assessed)
            strangeness = np.where(is_blamed, strangeness, assessed["momentary"])
        novelty, status, seen = float(record["novelty"]), int(record["status"]), int(record["seen"])
        blamed = np.flatnonzero(stats["named"]).tolist()
        return MachineSnapshot(
            novelty, status, seen, latest_values(tracker, row), assessed["usual"], strangeness, blamed
        )

    def novelties(self) -> NDArray[np.float64]:
        return self._without_pool(self._tracker.fleet.machines["novelty"])

    def statuses(self) -> NDArray[np.int8]:
        return self._without_pool(self._tracker.fleet.machines["status"])

    def accept(self, machine: int) -> Incident | None:
        row = self._row(machine)
        return incidents.close_incident(self._tracker, row, "accepted") if self._is_in_alarm(row) else None

    def dismiss(self, machine: int) -> Incident | None:
        row = self._row(machine)
        self._tracker.fleet.trends[row, ALL_SENSORS] = np.zeros((), TREND)
        if not self._is_in_alarm(row):
            return None
        incidents.rule_out_learning(self._tracker, row)
        return incidents.close_incident(self._tracker, row, "recovered")

    def suspect(self, machine: int) -> None:
        if not self._is_in_alarm(row := self._row(machine)):
            incidents.begin(self._tracker, row)
            incidents.rule_out_learning(self._tracker, row)

    def reset(self, machine: int) -> None:
        row = self._row(machine)
        for array in self._tracker.fleet:
            array[row] = np.zeros((), array.dtype)

    def relearn_young(self) -> None:
        machines = self._tracker.fleet.machines
        oldest = min(float(self._tracker.config["warm_up_readings"][0]), WARM_UP_READINGS) / 3
        for machine in np.flatnonzero(self.statuses() == WARMING).tolist():
            clock = machines[CLOCK_FIELDS][row := self._row(machine)].copy()
            if PROTOTYPES < clock["seen"] <= oldest:  # At first, each reading has a prototype of its own.
                self.reset(machine)
                machines[CLOCK_FIELDS][row] = clock

    def remove(self, machine: int) -> None:
        row, last = self._row(machine), _row_of(len(self) - 1)
        rows = _row_of(len(self) - 2) + 1
        for array in self._tracker.fleet:
            array[row] = array[last]
            array[rows:] = np.zeros((), array.dtype)
        self._tracker.resize(rows)

    def rearrange(self, origins: NDArray[np.int64], partners: NDArray[np.int8]) -> None:
        self._take_up(Tracker(rearranged(self._tracker.fleet, origins)), partners)

    def sightings(self, machine: int) -> int:
        return int(self._tracker.fleet.machines["seen"][self._row(machine)])

    def state(self, machines: range | None = None) -> dict[str, np.ndarray]:
        fleet = self._tracker.fleet if machines is None else self._part(machines)
        return {name: view.copy() for name, view in stored_views(fleet).items()}

    def restore_part(self, machines: range, state: Arrays) -> None:
        part, checked = self._part(machines), NoveltyDetector(self._tracker.sensors, ModelSettings())
        checked.restore(state)
        if len(checked._tracker.fleet.machines) != len(part.machines):
            raise ValueError(f"the state is not that of {len(machines)} machine(s)")
        for ours, theirs in zip(part, checked._tracker.fleet, strict=True):
            ours[:] = theirs

    def restore(self, state: Arrays) -> None:
        tracker = Tracker(blank_fleet(np.size(state.get("readings_seen", ())), self._tracker.sensors))
        views = stored_views(tracker.fleet)
        check_arrays(state, {name: (view.dtype, view.shape) for name, view in views.items()})
        for name, array in state.items():
            views[name][...] = array
        check_values(tracker.fleet)
        self._take_up(tracker, self._tracker.work["partner"][:-1])

    def _part(self, machines: range) -> FleetState:
        rows = slice(self._row(machines[0]), self._row(machines[-1]) + 1)
        return FleetState._make(array[rows] for array in self._tracker.fleet)

    def _take_up(self, tracker: Tracker, partners: NDArray[np.int8]) -> None:
        tracker.config[:], tracker.work["partner"][:-1] = self._tracker.config, partners
        tracker.complete()
        self._tracker = tracker

    def _decide(self, row: int, call: int) -> Incident | None:
        tracker = self._tracker
        if call == MAY_BORROW:
            peers.borrow(tracker, row)
        elif call == SUSPECTED and peers.is_vouched_for(tracker, row):
            incidents.take_as_normal(tracker, row, peers.VOUCHED_GRACE)
        elif call == SUSPECTED:
            return incidents.open_incident(tracker, row)
        elif call == WORSENED:
            return incidents.update_incident(tracker, row)
        elif call == CALMED:
            return incidents.close_calmed(tracker, row)
        elif call == PERSISTED:
            return incidents.close_incident(tracker, row, "persisted")
        return None

    def _is_in_alarm(self, row: int) -> bool:
        return bool(self._tracker.fleet.machines["status"][row] == ALARM)

    def _row(self, machine: int) -> int:
        if not 0 <= machine < len(self):
            raise ValueError(f"there is no machine {machine} among {len(self)}")
        return _row_of(machine)

    def _table(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        if rows.ndim != 2 or rows.shape[1] != self._tracker.sensors:
            raise ValueError(f"expected rows of {self._tracker.sensors} values, not an array of shape {rows.shape}")
        return np.ascontiguousarray(rows, np.float64)

    def _without_pool(self, column: np.ndarray) -> np.ndarray:
        return np.delete(column, POOL) if len(column) > POOL else column.copy()


def _row_of(machine: int) -> int:
    """The pool comes after the first machine, so that a lone machine has none."""
    return machine + (machine >= POOL)
