"""The one value that comes out of an engine."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from argand.engine.commands import Reply
from argand.engine.modes import ModeChange
from argand.engine.notices import Notice
from argand.engine.results import Outcome
from argand.machines.alerts import Alert
from argand.machines.history import Recording
from argand.machines.labels import Sample


class Excerpt(NamedTuple):
    """Readings for an incident's record."""

    incident: str
    sensors: list[str]
    readings: Recording
    # The rows that came during it. Or, where all came before an event, the sensors to record and if each is a rate.
    part: NDArray[np.int64] | dict[str, bool]


class Output(Struct):
    outcomes: Sequence[Outcome] = ()  # one for each entry, in order
    alerts: list[Alert] = []  # each machine's are in order
    mode_changes: list[ModeChange] = []  # and so are these
    notices: list[Notice] = []
    reply: Reply | None = None  # to a command
    changed_maps: set[str] = set()  # by atlas: a stored copy of any other is still right
    changed_blocks: set[tuple[str, int]] = set()  # of their machines, by map id and number
    changed_incidents: set[str] = set()  # whose records have
    excerpts: list[Excerpt] = []  # on their way to the logbook, and gone when the output leaves the engine
    samples: dict[str, Sample] = {}  # These are on that way too, by incident.
    unknown_values: Counter[str] = field(default_factory=Counter)  # by sensor: bad, null or absent
    unwatched_readings: int = 0  # of machines beyond --max-keys
    late_readings: int = 0

    def add_alert(self, alert: Alert, sample: Sample | None) -> None:
        self.alerts.append(alert)
        if sample:
            self.samples[alert.incident] = sample

    def add_effects(self, other: "Output") -> None:
        """All but the outcomes and the reply."""
        self.alerts += other.alerts
        self.mode_changes += other.mode_changes
        self.notices += other.notices
        self.changed_maps |= other.changed_maps
        self.changed_blocks |= other.changed_blocks
        self.changed_incidents |= other.changed_incidents
        self.unknown_values.update(other.unknown_values)
        self.unwatched_readings += other.unwatched_readings
        self.late_readings += other.late_readings
