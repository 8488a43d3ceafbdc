"""This module has the types that the detector returns. It imports no Numba, so readers of alerts need none."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from argand.model.novelty.signatures import Example

WARMING, OK, ALARM = range(3)
POOL = 1  # This is the row of the pool, which learns from every new machine's first readings.
PEERS = 8  # A machine consults so many of the oldest machines, and so many of those added just before it.

Symptom = Literal["value", "stuck", "jump", "unsteady", "lasting", "routine", "missing"]
Event = Literal["opened", "updated", "closed"]
Ending = Literal["recovered", "new_mode", "persisted", "accepted"]


class Finding(NamedTuple):
    """This describes a sensor that is to blame for an incident. Values are in the user's units."""

    sensor: int
    value: float  # This is its latest value.
    expected: float  # It should read this now, given the other sensors.
    peak: float  # This is the value that was furthest from what it should have read.
    usual: float  # It should have read this at its peak.
    symptom: Symptom = "value"
    is_news: bool = False  # It has joined, or got much worse, since the last event.
    partner: tuple[float, ...] | None = None  # These are the four values of an angle's other column.


class IncidentEvent(NamedTuple):
    """An event in the life of an incident: its opening, an update or its closing."""

    event: Event
    findings: list[Finding]  # The one that is most to blame is first.
    example: Example  # This is the incident so far.
    fault: int | None  # This is the index of the known fault that it resembles.
    ending: Ending | None = None


class Verdicts(NamedTuple):
    """This is how each reading was judged, before anything was learned from it."""

    novelty: NDArray[np.float64]
    status: NDArray[np.int8]  # Each is WARMING, OK or ALARM.
    usual: NDArray[np.float64]  # This is what each value should have been, or NaN.
    events: list[tuple[int, IncidentEvent]]  # Each has the index of the row that made it.


class MachineSnapshot(NamedTuple):
    """This is a machine as its last reading left it. Each array has a value for each sensor, or NaN."""

    novelty: float
    status: int
    seen: int
    values: NDArray[np.float64]
    usual: NDArray[np.float64]
    strangeness: NDArray[np.float64]
    blamed: list[int]  # Its open incident names these sensors.
