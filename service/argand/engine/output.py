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
from argand.engine.result_columns import MapColumns
from argand.engine.results import Outcome
from argand.machines.alerts import Alert
from argand.machines.labels import Sample
from argand.model.ticks import Ticks
from argand.readings.batch import Batch


class Trace(NamedTuple):
    """This is what one map saw and made of some readings, for summaries. Each array has a row for each reading."""

    map: str
    sensors: list[str]
    totals: set[str]  # The values of these sensors are their rates.
    batch: Batch
    ticks: Ticks
    machines: NDArray[np.int64]  # This is NO_ROW for a key that has no place.
    values: NDArray[np.float64]
    expected: NDArray[np.float64]
    columns: MapColumns


class Output(Struct):
    outcomes: Sequence[Outcome] = ()  # one for each entry, in order
    alerts: list[Alert] = []  # each machine's are in order
    mode_changes: list[ModeChange] = []  # and so are these
    notices: list[Notice] = []
    reply: Reply | None = None  # to a command
    changed_maps: set[str] = set()  # by atlas: a stored copy of any other is still right
    changed_blocks: set[tuple[str, int]] = set()  # of their machines, by map id and number
    changed_incidents: set[str] = set()  # whose records have
    samples: dict[str, Sample] = {}  # These are by incident, and are gone when the output leaves the engine.
    traces: list[Trace] = []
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
        self.traces += other.traces
        self.changed_maps |= other.changed_maps
        self.changed_blocks |= other.changed_blocks
        self.changed_incidents |= other.changed_incidents
        self.unknown_values.update(other.unknown_values)
        self.unwatched_readings += other.unwatched_readings
        self.late_readings += other.late_readings
