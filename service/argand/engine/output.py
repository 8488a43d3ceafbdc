"""An `Output` is all that comes out of one call on an engine."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from argand.engine.commands import Reply
from argand.engine.modes import ModeChange
from argand.engine.notices import Notice
from argand.engine.result_columns import MapColumns
from argand.engine.results import Outcome, Result
from argand.machines.alerts import Alert
from argand.machines.labels import Sample
from argand.model.ticks import Ticks
from argand.readings.batch import Batch
from argand.readings.reading import Rejected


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


class Tally(Struct):
    """This counts outcomes, so that they need not be kept until they have been committed."""

    mapped: int = 0
    skipped: int = 0
    rejected: Counter[str] = field(default_factory=Counter)  # These are by kind.
    error_sum: float = 0.0

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], traces: list[Trace]) -> "Tally":
        errors = [trace.columns.error for trace in traces]
        tally = cls(sum(map(len, errors)), error_sum=float(np.concatenate(errors).sum()) if errors else 0.0)
        if tally.mapped < len(outcomes):
            tally.rejected.update(outcome.kind for outcome in outcomes if isinstance(outcome, Rejected))
            tally.skipped = len(outcomes) - tally.mapped - tally.rejected.total()
        return tally

    def add(self, other: "Tally") -> None:
        self.mapped += other.mapped
        self.skipped += other.skipped
        self.rejected.update(other.rejected)
        self.error_sum += other.error_sum

    def by_outcome(self) -> dict[str, int]:
        return {"mapped": self.mapped, "rejected": self.rejected.total(), "skipped": self.skipped}


class Output(Struct):
    outcomes: Sequence[Outcome] = ()  # There is one for each entry, in order.
    tally: Tally = field(default_factory=Tally)
    alerts: list[Alert] = []  # Each machine's alerts are in order.
    mode_changes: list[ModeChange] = []  # Each machine's changes are in order.
    notices: list[Notice] = []
    reply: Reply | None = None  # Only a command has a reply.
    changed_maps: set[str] = set()  # These map groups have changed. A stored copy of any other is still right.
    changed_blocks: set[tuple[str, int]] = set()  # These blocks of machines have changed, by map id and number.
    changed_incidents: set[str] = set()  # The records of these incidents have changed.
    samples: dict[str, Sample] = {}  # These are by incident, and are gone when the output leaves the engine.
    traces: list[Trace] = []
    unknown_values: Counter[str] = field(default_factory=Counter)  # This counts bad, null and absent values by sensor.
    unwatched_readings: int = 0  # This counts the readings of machines beyond --max-keys.
    late_readings: int = 0

    def results(self) -> Sequence[Result]:
        """Return the outcomes that are results."""
        if self.tally.mapped == len(self.outcomes):
            return cast(Sequence[Result], self.outcomes)
        return [outcome for outcome in self.outcomes if type(outcome) is Result]

    def add_alert(self, alert: Alert, sample: Sample | None) -> None:
        self.alerts.append(alert)
        if sample:
            self.samples[alert.incident] = sample

    def add_effects(self, other: "Output") -> None:
        """Add all but the outcomes and the reply."""
        self.tally.add(other.tally)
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
