"""The one value that comes out of an engine."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from argand.engine.alerts import Alert
from argand.engine.commands import Reply
from argand.engine.modes import ModeChange
from argand.engine.results import Outcome


class Notice(Struct, frozen=True):
    """Something that an operator should hear of, and that is no fault of any one reading."""

    kind: Literal["new_field", "keys_full", "key_evicted"]
    text: str


class Output(Struct):
    outcomes: Sequence[Outcome] = ()  # one for each entry, in order
    alerts: list[Alert] = []  # each machine's are in order
    mode_changes: list[ModeChange] = []  # and so are these
    notices: list[Notice] = []
    reply: Reply | None = None  # to a command
    changed_maps: set[str] = set()  # their names: a stored copy of any other map is still right
    unwatched_readings: int = 0  # of machines beyond --max-keys
