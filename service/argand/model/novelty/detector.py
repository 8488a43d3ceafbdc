"""Novelty and alarms for many machines, each judged in input space against what is usual for it.

A novelty of 1 is the alarm level. An incident opens only when the novelty stays there, and nothing is learned as
normal while it is open. docs/novelty.md has the formulas.
"""

import numpy as np
from numpy.typing import NDArray

from argand.model.jit.records import Arrays, check_arrays
from argand.model.novelty.loop import MOST_DEVIATION, SCATTER_LEVEL, SHIFT_LEVEL, SPIKE_LEVEL, detector_loop
from argand.model.novelty.modes import STEP_SHARE, admit, found
from argand.model.novelty.protocol import ALARM, OK, WARMING, Incident, MachineSnapshot, Verdicts
from argand.model.novelty.state import (
    CLOSED_AS_MODE,
    KNOWN,
    MACHINE,
    NO_SLOT,
    OPENED,
    PENDING,
    SENSOR_STATS,
    STATE_SLOTS,
    STORED_MACHINE,
    STORED_SENSOR_STATS,
)


class NoveltyDetector:
    """The normal states and the alarms of machines that have the same `width` real columns.

    NaN means unknown. A row with no known value has no novelty and teaches nothing.

    >>> watch = NoveltyDetector(width=2)
    >>> pump = watch.add()
    >>> rows = np.random.default_rng(0).normal([2.3, 60.0], 0.1, (600, 2))
    >>> rows[500:, 0] += 4.8
    >>> [(row, incident)] = watch.step(rows, np.full(600, pump), np.arange(600.0)).events
    >>> incident.opened, incident.values.round().tolist(), incident.usual.round().tolist()
    (True, [7.0, 60.0], [2.0, 60.0])
    """

    def __init__(self, width: int) -> None:
        if width < 1:
            raise ValueError(f"a watch takes at least one column, not {width}")
        self._width = width
        self._work = np.zeros((3, width))
        self._machines: NDArray[np.void]  # these two are the used part of arrays with room to grow
        self._gauges: NDArray[np.void]
        self._allocate(room=1, count=0)

    def __len__(self) -> int:
        return len(self._machines)

    def add(self) -> int:
        """Start to watch one more machine, and return its index."""
        index = len(self)
        if index == len(self._machine_room):
            machines, gauges = self._machines, self._gauges
            self._allocate(room=index + index // 2 + 1, count=index)
            self._machines[:], self._gauges[:] = machines, gauges
        self._machines, self._gauges = self._machine_room[: index + 1], self._gauge_room[: index + 1]
        return index

    def step(self, rows: NDArray[np.float64], machines: NDArray[np.int64], times_ms: NDArray[np.float64]) -> Verdicts:
        """Judge each row, then learn from it. `machines` gives each row's index, or −1 if it is not watched."""
        return self._run(rows, machines, learn=True)

    def score(self, rows: NDArray[np.float64], machine: int) -> NDArray[np.float64]:
        """Return the novelty that each row would have as the machine's next reading, and change nothing."""
        return self._run(rows, np.full(len(rows), machine), learn=False).novelty

    def describe(self, machine: int) -> MachineSnapshot:
        """Describe a machine, and change nothing."""
        record, gauges = self._machines[self._checked(machine)], self._gauges[machine]
        slot, recent, filled = record["nearest"], gauges["recent"], gauges["filled"]
        values = np.where(filled >= 3, np.sort(recent[:, :3])[:, 1], np.where(filled > 0, recent[:, 0], np.nan))
        usual = np.where(gauges["count"][:, slot] > 0, gauges["centre"][:, slot], np.nan)
        strangeness = np.maximum(abs(gauges["shift"]) / SHIFT_LEVEL, (gauges["scatter"] - 1) / (SCATTER_LEVEL - 1))
        # The smoothed deviations are clipped, so only the latest ones can rank sensors that are all far off.
        sharpness = gauges["sharpness"][:, slot]
        sharpness = sharpness / np.maximum(sharpness * gauges["quantum"] / STEP_SHARE, 1.0)
        held = abs(recent[:, :3] - gauges["centre"][:, slot, None]).min(axis=1) * sharpness
        strangeness = np.maximum(strangeness, np.minimum(held, MOST_DEVIATION) / SPIKE_LEVEL)
        return MachineSnapshot(
            float(record["novelty"]), int(record["status"]), int(record["seen"]), values, usual, strangeness
        )

    def novelties(self) -> NDArray[np.float64]:
        """Return the latest novelty of each machine."""
        return np.array(self._machines["novelty"], np.float64)

    def statuses(self) -> NDArray[np.int8]:
        """Return the status of each machine."""
        return np.array(self._machines["status"], np.int8)

    def accept(self, machine: int) -> None:
        """Take the present strange state as a normal one, and end any alarm without an event.

        A machine that is warming, or in no strange state, learns nothing from this.
        """
        record = self._machines.view(np.recarray)[self._checked(machine)]
        gauges = self._gauges[machine].view(np.recarray)
        if record.status == WARMING:
            return
        if self.describe(machine).strangeness.max() >= 1 or (record.status == ALARM and record.streak == 0):
            slot = record.present
            # Called from Python the kernels run uncompiled, which is fast enough for a command.
            with np.errstate(all="ignore"):
                if slot == NO_SLOT or record.kind[slot] != PENDING:
                    slot = found(record, gauges)
                admit(record, gauges, slot)
        gauges["shift"] = gauges["scatter"] = 0.0
        record.status, record.novelty = OK, 0.0
        record.streak = record.strays = record.closed_at = 0

    def reset(self, machine: int) -> None:
        """Forget all about a machine, so that it warms up again."""
        self._machines[self._checked(machine)] = np.zeros((), MACHINE)
        self._gauges[machine] = np.zeros((), SENSOR_STATS)

    def state(self) -> dict[str, np.ndarray]:
        """Return copies of everything needed to go on bit for bit."""
        return {name: view.copy() for name, view in self._views().items()}

    def restore(self, state: Arrays) -> None:
        """Go on from the `state` of a watch of the same width, or raise ValueError and change nothing."""
        count = np.size(state.get("readings_seen", ()))
        check_arrays(state, {name: (view.dtype, (count, *view.shape[1:])) for name, view in self._views().items()})
        for name in state:
            if not np.isfinite(state[name]).all():
                raise ValueError(f"the state's {name} is not finite")
        for name, (least, most) in _RANGES.items():  # the kernels check no bounds
            if ((state[name] < least) | (state[name] > most)).any():
                raise ValueError(f"the state's {name} is not within {least} to {most}")
        if (state["state_kinds"] == KNOWN).all(axis=1).any():
            raise ValueError("the state has a machine with no place for a strange state")
        self._allocate(room=count, count=count)
        for name, view in self._views().items():
            view[...] = state[name]

    def _allocate(self, room: int, count: int) -> None:
        self._machine_room, self._gauge_room = np.zeros(room, MACHINE), np.zeros((room, self._width), SENSOR_STATS)
        self._machines, self._gauges = self._machine_room[:count], self._gauge_room[:count]

    def _checked(self, machine: int) -> int:
        if not 0 <= machine < len(self):
            raise ValueError(f"there is no machine {machine} among {len(self)}")
        return machine

    def _views(self) -> dict[str, np.ndarray]:
        return {name: self._machines[field] for name, field in STORED_MACHINE.items()} | {
            name: self._gauges[field] for name, field in STORED_SENSOR_STATS.items()
        }

    def _run(self, rows: NDArray[np.float64], machines: NDArray[np.int64], learn: bool) -> Verdicts:
        rows, machines = np.ascontiguousarray(rows, np.float64), np.ascontiguousarray(machines, np.int64)
        count = len(rows)
        if rows.shape != (count, self._width) or machines.shape != (count,):  # the kernels check no bounds
            raise ValueError(
                f"expected rows of {self._width} values and a machine for each, not {rows.shape} and {machines.shape}"
            )
        novelty, status = np.empty(count), np.empty(count, np.int8)
        events: list[tuple[int, Incident]] = []
        loop, start = detector_loop(), 0
        while True:
            outcome = loop(self._machines, self._gauges, self._work, rows, machines, start, learn, novelty, status)
            if outcome == 4 * count:
                return Verdicts(novelty, status, events)
            if outcome < 0:
                raise ValueError(f"each machine must be −1, or an index below {len(self)}")
            row, event = divmod(outcome, 4)
            now = self.describe(machines[row])
            events.append(
                (row, Incident(event == OPENED, now.usual, now.values, now.strangeness, event == CLOSED_AS_MODE))
            )
            start = row + 1


_RANGES = {
    "nearest_state": (0, STATE_SLOTS - 1),
    "departed_state": (0, STATE_SLOTS - 1),
    "present_state": (NO_SLOT, STATE_SLOTS - 1),
    "incident_state": (NO_SLOT, STATE_SLOTS - 1),
    "status": (WARMING, ALARM),
}
