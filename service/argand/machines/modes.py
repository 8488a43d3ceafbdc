"""Each machine's mode: the cluster that it is in, steadied over its recent readings.

Readings in other clusters build a case for a change, each by how clearly it lies there, and readings in the mode wear
that down. The longer a machine's modes have lasted, the stronger the case must be. So one that really does change on
most readings is followed at once.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from argand.machines.table import MachineTable
from argand.model.jit.kernels import batch_loop, kernel
from argand.model.jit.records import Floats
from argand.model.map.online_map import Placements
from argand.model.map.state import NO_CLUSTER
from argand.model.ticks import LATE, TICK, Tick, Ticks

PATIENCE = 0.55  # the case needed, for each root of a mode's usual length
LONGEST = 80.0  # readings; longer modes need no stronger case
FLEETING = 3.0  # readings; modes so short need none
MEMORY = 10000.0  # readings, for the usual length
CLEAR_HOP = 0.05  # of a change, for a clear one between two readings, or a patient filter would stay so for ever
LEAST_CLARITY = 0.02
LEAST_SUPPORT = 0.3  # what a reading in the mode takes from the case, however unclear it is

Machine: TypeAlias = Any
MACHINE = np.dtype(
    [
        ("mode", "i8"),
        ("cluster", "i8"),  # of the last reading
        ("challenger", "i8"),
        ("case", "f8"),  # infinite if the mode's cluster has ended
        ("challenger_votes", "f8"),  # its lead over the other clusters that built the case
        ("recent_readings", "f8"),
        ("recent_changes", "f8"),
        ("ms_in_mode", "f8"),  # NaN if unknown
        ("readings_in_mode", "i8"),
    ],
    align=True,
)
NEW_MACHINE = np.array((NO_CLUSTER, NO_CLUSTER, NO_CLUSTER, 0, 0, 0, 0, 0, 0), MACHINE)


class Stay(NamedTuple):
    """A machine's time in one mode."""

    mode: int  # −1 for none
    lasted_ms: float  # NaN if unknown
    readings: int


@kernel
def is_outvoted(machine: Machine, cluster: int, clarity: float) -> bool:
    """Count a reading for or against the mode, and say whether the challenger should now replace it."""
    machine.recent_readings += 1.0 - machine.recent_readings / MEMORY
    machine.recent_changes += CLEAR_HOP * clarity**2 * (cluster != machine.cluster) - machine.recent_changes / MEMORY
    machine.cluster = cluster
    if machine.case == math.inf:
        return True
    if cluster == machine.mode:
        machine.case = max(machine.case - max(clarity, LEAST_SUPPORT), 0.0)
        machine.challenger_votes = min(machine.challenger_votes, machine.case)
        return False
    vote = max(clarity, LEAST_CLARITY)
    machine.case += vote
    machine.challenger_votes += vote if cluster == machine.challenger else -vote
    if machine.challenger_votes <= 0.0:
        machine.challenger, machine.challenger_votes = cluster, -machine.challenger_votes
    length = min(machine.recent_readings / (machine.recent_changes + 1.0), LONGEST)
    return bool(machine.case > PATIENCE * (math.sqrt(length) - math.sqrt(FLEETING)))


_INTEGERS, _VECTOR = numba.int64[::1], numba.float64[::1]


@batch_loop(
    *(
        numba.from_dtype(MACHINE)[::1],
        _INTEGERS,
        _INTEGERS,
        _VECTOR,
        numba.from_dtype(TICK)[::1],
        numba.int64,
        numba.int64,
    ),
    *(_INTEGERS, numba.float64[:, ::1], numba.int64),
    allocates=False,
)
def mode_loop(
    machines: Machine,
    indices: NDArray[np.int64],
    clusters: NDArray[np.int64],
    clarities: Floats,
    ticks: Tick,
    start: int,
    stop: int,
    modes: NDArray[np.int64],
    stays: Floats,
    ended: int,
) -> int:
    """Write each row's mode. Add (row, *stay) to the `ended` in `stays` for each change, and return their number."""
    for i in range(start, stop):
        modes[i] = NO_CLUSTER
        if not 0 <= indices[i] < len(machines):
            continue
        machine = machines[indices[i]]
        if ticks[i].standing >= LATE:
            modes[i] = machine.mode
            continue
        machine.ms_in_mode += ticks[i].active_ms
        if is_outvoted(machine, clusters[i], clarities[i]):
            stay, ended = stays[ended], ended + 1
            stay[0], stay[1], stay[2], stay[3] = (
                i,
                machine.mode,
                machine.ms_in_mode,
                machine.readings_in_mode,
            )
            machine.mode, machine.case, machine.challenger_votes = machine.challenger, 0.0, 0.0
            machine.recent_changes += 1.0
            machine.ms_in_mode, machine.readings_in_mode = 0.0, 0
        machine.readings_in_mode += 1
        modes[i] = machine.mode
    return ended


class ModeFilter:
    """For the machines of one map."""

    def __init__(self, table: MachineTable) -> None:
        self.machines = table.declare("modes", NEW_MACHINE, per="machine", since_format=2)

    def step(
        self, placed: Placements, indices: NDArray[np.int64], ticks: Ticks
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Return each reading's mode, and (row, *stay) for each stay that one ended. Index −1 is no machine."""
        count, machines = len(indices), self.machines.array
        if not len(placed.cluster) == len(ticks) == count:  # the kernels check no bounds
            raise ValueError(f"expected a placement and a tick for each of {count} rows")
        modes, stays, start, ended = np.empty(count, np.int64), np.empty((count, 4)), 0, 0
        given = machines, indices, placed.cluster, placed.clarity, ticks
        for row, (event, cluster, other) in placed.changes:
            if event in ("merged", "retired"):
                ended, start = mode_loop()(*given, start, row + 1, modes, stays, ended), row + 1
                self._replace(cluster, NO_CLUSTER if other is None else other)
        ended = mode_loop()(*given, start, count, modes, stays, ended)
        return modes, stays[:ended]

    def stay(self, machine: int) -> Stay:
        """The one that is going on, up to the machine's last reading."""
        record = self.machines.array[machine]
        return Stay(int(record["mode"]), float(record["ms_in_mode"]), int(record["readings_in_mode"]))

    def sightings(self, machine: int) -> int:
        """Return about how many readings the machine has had lately."""
        return round(float(self.machines.array["recent_readings"][machine]))

    def end(self, machine: int) -> None:
        """Put a machine in no mode. How long its modes last stays known."""
        record = self.machines.array[machine]
        habits = record["recent_readings"], record["recent_changes"]
        self.machines.reset(machine)
        record["recent_readings"], record["recent_changes"] = habits

    def enter_anew(self) -> None:
        """Have each machine enter its mode again with its next reading, for readers who have not heard of it."""
        machines = self.machines.array
        is_in_one = (machines["mode"] != NO_CLUSTER) & (machines["case"] < math.inf)
        machines["challenger"][is_in_one], machines["case"][is_in_one] = machines["mode"][is_in_one], math.inf
        machines["mode"] = NO_CLUSTER
        machines["ms_in_mode"] = machines["readings_in_mode"] = 0
        machines["case"][machines["challenger"] == NO_CLUSTER] = 0.0

    def _replace(self, gone: int, heir: int) -> None:
        """Machines in a cluster that has ended leave it with their next reading."""
        machines = self.machines.array
        is_leaving = (machines["mode"] == gone) & (machines["case"] < math.inf)
        is_bound_there = machines["challenger"] == gone
        machines["challenger"][is_leaving | is_bound_there] = heir
        machines["case"][is_leaving] = math.inf
        machines["challenger_votes"][is_bound_there] = 0.0
