"""All that the engine asks of a detector."""

from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from argand.model.jit.records import Arrays
from argand.model.settings import ModelSettings
from argand.model.ticks import Ticks

WARMING, OK, ALARM = range(3)
POOL = 1  # the row of the pool, which learns from every new machine's first readings
PEERS = 8  # of the oldest machines, and as many that came just before this one


Event = Literal["opened", "updated", "closed"]
Ending = Literal["recovered", "new_mode", "persisted", "accepted"]


class Finding(NamedTuple):
    """A sensor that is to blame for an incident. Values are in the user's units."""

    sensor: int
    value: float  # its latest
    usual: float  # what it should read, given the other sensors
    peak: float  # its furthest from what was usual, during the incident
    is_stuck: bool
    is_news: bool  # it has joined, or got much worse, since the last event
    partner: tuple[float, float, float] | None = None  # the first three for the other part of an angle


class Incident(NamedTuple):
    """A turn in an incident."""

    event: Event
    findings: list[Finding]  # the strangest first
    ending: Ending | None
    kind: Literal["unusual", "stuck"] = "unusual"


class Verdicts(NamedTuple):
    """How each reading was judged, before anything was learned from it."""

    novelty: NDArray[np.float64]
    status: NDArray[np.int8]  # WARMING, OK or ALARM
    usual: NDArray[np.float64]  # what each value should have been, or NaN
    events: list[tuple[int, Incident]]  # each with the index of the row that made it


class MachineSnapshot(NamedTuple):
    """A machine as its last reading left it. Each array has a value for each sensor, or NaN if it is not known."""

    novelty: float
    status: int
    seen: int
    values: NDArray[np.float64]
    usual: NDArray[np.float64]
    strangeness: NDArray[np.float64]
    blamed: list[int]  # the sensors that its open incident names


class Detector(Protocol):
    """Judges machines that have the same sensors. Each machine is known by the index that `add` gave it."""

    def __len__(self) -> int: ...

    def reconfigure(self, settings: ModelSettings) -> None: ...

    def add(self, count: int = 1) -> int:
        """Return the index of the first."""

    def step(
        self,
        rows: NDArray[np.float64],
        machines: NDArray[np.int64],
        ticks: Ticks,
        held: NDArray[np.bool_] | None = None,
    ) -> Verdicts:
        """Judge each row, then learn from it. A machine of −1 is not watched, and a late row is only scored.

        A value that is `held` was not sent again, so it is no sign of a stuck sensor.
        """

    def score(self, rows: NDArray[np.float64], machine: int) -> NDArray[np.float64]:
        """Return the novelty that each row would have as the machine's next reading, and change nothing."""

    def describe(self, machine: int) -> MachineSnapshot: ...

    def novelties(self) -> NDArray[np.float64]: ...

    def statuses(self) -> NDArray[np.int8]: ...

    def accept(self, machine: int) -> Incident | None:
        """Close the machine's incident, if it has one, and take what it is doing as normal."""

    def dismiss(self, machine: int) -> Incident | None:
        """Close the machine's incident, if it has one, and learn nothing from it."""

    def suspect(self, machine: int) -> None:
        """Put the machine in alarm with no event, for an incident that was announced elsewhere."""

    def reset(self, machine: int) -> None:
        """Forget all about a machine, so that it warms up again."""

    def relearn_young(self) -> None:
        """Begin the baseline of each machine again that has most of its warm-up ahead, and keep the warm-up's end."""

    def remove(self, machine: int) -> None:
        """Drop a machine. The last one takes its index."""

    def rearrange(self, origins: NDArray[np.int64], partners: NDArray[np.int8]) -> None:
        """Go on with other columns. Each has its old index or −1, and the offset of an angle's other part or 0."""

    def sightings(self, machine: int) -> int:
        """Return how many readings it has had."""

    def state(self, machines: range | None = None) -> dict[str, np.ndarray]:
        """Return copies of everything needed to go on bit for bit, under the names that snapshots store.

        The states of ranges that follow each other, the first with two machines or more, join up to the whole.
        """

    def restore_part(self, machines: range, state: Arrays) -> None:
        """Put back the `state` of some machines that exist, or raise ValueError."""

    def restore(self, state: Arrays) -> None:
        """Go on from the `state` of a detector with as many sensors, or raise ValueError and change nothing."""
