"""The one value that comes out of an engine."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct, field

from argand.engine.alerts import Alert
from argand.engine.commands import Reply
from argand.engine.modes import ModeChange
from argand.engine.notices import Notice
from argand.engine.results import Outcome

ALL_BLOCKS = -1


class Output(Struct):
    outcomes: Sequence[Outcome] = ()  # one for each entry, in order
    alerts: list[Alert] = []  # each machine's are in order
    mode_changes: list[ModeChange] = []  # and so are these
    notices: list[Notice] = []
    reply: Reply | None = None  # to a command
    changed_maps: set[str] = set()  # by atlas: a stored copy of any other is still right
    changed_blocks: set[tuple[str, int]] = set()  # of their machines, by map id and number; see `ALL_BLOCKS`
    unknown_values: Counter[str] = field(default_factory=Counter)  # by sensor: bad, null or absent
    unwatched_readings: int = 0  # of machines beyond --max-keys

    def add_effects(self, other: "Output") -> None:
        """All but the outcomes and the reply."""
        self.alerts += other.alerts
        self.mode_changes += other.mode_changes
        self.notices += other.notices
        self.changed_maps |= other.changed_maps
        self.changed_blocks |= other.changed_blocks
        self.unknown_values.update(other.unknown_values)
        self.unwatched_readings += other.unwatched_readings
