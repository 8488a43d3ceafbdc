"""All that the engine asks of a detector."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from argand.model.jit.records import Arrays

WARMING, OK, ALARM = range(3)


class Incident(NamedTuple):
    """The opening or closing of an alarm. Each array has one value for each sensor, NaN where it is not yet known."""

    opened: bool
    usual: NDArray[np.float64]  # in the nearest known state, in the user's units
    values: NDArray[np.float64]  # the median of the last three
    strangeness: NDArray[np.float64]  # on the novelty scale, and always finite
    is_new_mode: bool  # it closes because the strange state has been taken as a mode


class Verdicts(NamedTuple):
    """How each reading was judged, before anything was learned from it."""

    novelty: NDArray[np.float64]
    status: NDArray[np.int8]  # WARMING, OK or ALARM
    events: list[tuple[int, Incident]]  # each with the index of the row that made it


class MachineSnapshot(NamedTuple):
    """A machine as its last reading left it. The arrays are those of an `Incident`."""

    novelty: float
    status: int
    seen: int
    values: NDArray[np.float64]
    usual: NDArray[np.float64]
    strangeness: NDArray[np.float64]


class Detector(Protocol):
    """Judges machines that have the same sensors. Each machine is known by the index that `add` gave it."""

    def __len__(self) -> int: ...

    def add(self) -> int: ...

    def step(self, rows: NDArray[np.float64], machines: NDArray[np.int64], times_ms: NDArray[np.float64]) -> Verdicts:
        """Judge each row, then learn from it. A machine of −1 is not watched, and a time of NaN is not known."""

    def score(self, rows: NDArray[np.float64], machine: int) -> NDArray[np.float64]:
        """Return the novelty that each row would have as the machine's next reading, and change nothing."""

    def describe(self, machine: int) -> MachineSnapshot: ...

    def novelties(self) -> NDArray[np.float64]: ...

    def statuses(self) -> NDArray[np.int8]: ...

    def accept(self, machine: int) -> None:
        """Take what the machine is doing as normal, and end any alarm without an event."""

    def reset(self, machine: int) -> None:
        """Forget all about a machine, so that it warms up again."""

    def state(self) -> dict[str, np.ndarray]:
        """Return copies of everything needed to go on bit for bit, under the names that snapshots store."""

    def restore(self, state: Arrays) -> None:
        """Go on from the `state` of a detector with as many sensors, or raise ValueError and change nothing."""
