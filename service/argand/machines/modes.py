"""This filter finds each machine's mode: the cluster that it is in, steadied over its recent readings.

It is a CUSUM. A reading in another cluster adds its *clarity*, which says how clearly it lies there, and a reading in
the mode subtracts its own. When the sum passes a threshold, the cluster that added most becomes the mode. The threshold
grows with the usual length of the machine's modes, so one that really changes on most readings is followed at once.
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

THRESHOLD_SCALE = 0.55  # The CUSUM's threshold is this × (√usual length of a mode − √shortest length).
LONGEST_MODE_READINGS = 80.0  # Longer modes raise the threshold no further, so 4 clear readings change any mode.
SHORTEST_MODE_READINGS = 3.0  # Modes that are this short have a threshold of zero.
MODE_LENGTH_MEMORY = 10000.0  # The usual length of a mode is measured over about this many readings.
# Two readings in a row that lie clearly in different clusters count as this share of a change of mode. Otherwise a high
# threshold would hide the very changes that should lower it.
HOP_WEIGHT = 0.05
LEAST_CLARITY = 0.02  # A reading in another cluster adds at least this to the CUSUM.
LEAST_SUPPORT = 0.3  # A reading in the mode subtracts at least this.

Machine: TypeAlias = Any
MACHINE = np.dtype(
    [
        ("mode", "i8"),
        ("cluster", "i8"),  # This is the cluster of the last reading.
        ("challenger", "i8"),  # This cluster becomes the mode if the CUSUM passes its threshold.
        ("case", "f8"),  # This is the CUSUM. It is infinite if the mode's cluster has ended.
        ("challenger_votes", "f8"),  # This is the challenger's lead over the other clusters in the CUSUM.
        ("recent_readings", "f8"),
        ("recent_changes", "f8"),
        ("ms_in_mode", "f8"),  # This is NaN if the readings have no times.
        ("readings_in_mode", "i8"),
    ],
    align=True,
)
NEW_MACHINE = np.array((NO_CLUSTER, NO_CLUSTER, NO_CLUSTER, 0, 0, 0, 0, 0, 0), MACHINE)


class Stay(NamedTuple):
    """A stay is a machine's unbroken time in one mode."""

    mode: int  # This is −1 for no mode.
    lasted_ms: float  # This is NaN if the readings have no times.
    readings: int


@kernel
def update_cusum(machine: Machine, cluster: int, clarity: float) -> bool:
    """Update the CUSUM with one reading, and say whether the challenger should now replace the mode."""
    machine.recent_readings += 1.0 - machine.recent_readings / MODE_LENGTH_MEMORY
    hop = HOP_WEIGHT * clarity**2 * (cluster != machine.cluster)
    machine.recent_changes += hop - machine.recent_changes / MODE_LENGTH_MEMORY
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
    length = min(machine.recent_readings / (machine.recent_changes + 1.0), LONGEST_MODE_READINGS)
    return bool(machine.case > THRESHOLD_SCALE * (math.sqrt(length) - math.sqrt(SHORTEST_MODE_READINGS)))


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
    """Write the modes of rows `start` to `stop`, and return how many rows of `stays` are then filled.

    `ended` were filled before. Each change of mode fills one more, with its row and the `Stay` that it ended.
    """
    for i in range(start, stop):
        modes[i] = NO_CLUSTER
        if not 0 <= indices[i] < len(machines):
            continue
        machine = machines[indices[i]]
        if ticks[i].timeliness >= LATE:
            modes[i] = machine.mode
            continue
        machine.ms_in_mode += ticks[i].active_ms
        if update_cusum(machine, clusters[i], clarities[i]):
            stay, ended = stays[ended], ended + 1
            stay[0], stay[1], stay[2], stay[3] = i, machine.mode, machine.ms_in_mode, machine.readings_in_mode
            machine.mode, machine.case, machine.challenger_votes = machine.challenger, 0.0, 0.0
            machine.recent_changes += 1.0
            machine.ms_in_mode, machine.readings_in_mode = 0.0, 0
        machine.readings_in_mode += 1
        modes[i] = machine.mode
    return ended


class ModeFilter:
    """This keeps the modes of one map's machines."""

    def __init__(self, table: MachineTable) -> None:
        self.machines = table.declare("modes", NEW_MACHINE, per="machine", since_format=2)

    def step(
        self, placed: Placements, indices: NDArray[np.int64], ticks: Ticks
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Return each reading's mode, and (row, *stay) for each stay that has ended. An index of −1 is no machine."""
        count, machines = len(indices), self.machines.array
        if not len(placed.cluster) == len(ticks) == count:  # The kernels check no bounds.
            raise ValueError(f"expected a placement and a tick for each of {count} rows")
        modes, stays, start, ended = np.empty(count, np.int64), np.empty((count, 4)), 0, 0
        given = machines, indices, placed.cluster, placed.clarity, ticks
        for row, (event, cluster, other) in placed.changes:
            if event in ("merged", "retired"):
                ended, start = mode_loop()(*given, start, row + 1, modes, stays, ended), row + 1
                self._replace_cluster(cluster, NO_CLUSTER if other is None else other)
        ended = mode_loop()(*given, start, count, modes, stays, ended)
        return modes, stays[:ended]

    def stay(self, machine: int) -> Stay:
        """Return the machine's present stay, up to its last reading."""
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

    def reenter_modes(self) -> None:
        """Have each machine enter its mode again with its next reading, for readers who have not heard of it."""
        machines = self.machines.array
        is_in_one = (machines["mode"] != NO_CLUSTER) & (machines["case"] < math.inf)
        machines["challenger"][is_in_one], machines["case"][is_in_one] = machines["mode"][is_in_one], math.inf
        machines["mode"] = NO_CLUSTER
        machines["ms_in_mode"] = machines["readings_in_mode"] = 0
        machines["case"][machines["challenger"] == NO_CLUSTER] = 0.0

    def _replace_cluster(self, gone: int, successor: int) -> None:
        """Make the machines in a cluster that has ended move to its successor with their next reading."""
        machines = self.machines.array
        is_leaving = (machines["mode"] == gone) & (machines["case"] < math.inf)
        is_bound_there = machines["challenger"] == gone
        machines["challenger"][is_leaving | is_bound_there] = successor
        machines["case"][is_leaving] = math.inf
        machines["challenger_votes"][is_bound_there] = 0.0
