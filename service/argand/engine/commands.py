"""These are the commands that an operator can give an engine, and its replies."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from argand.engine.profiles import Profile
from argand.engine.state.snapshot import Snapshot, Storable
from argand.machines.alerts import Alert
from argand.machines.labels import Label
from argand.machines.mutes import Mute
from argand.readings.reading import MAX_TEXT_LENGTH
from argand.readings.times import FIRST_MS, LAST_MS

MAX_NAME_LENGTH = 80
LONGEST_MUTE_MS = 366 * 86_400_000

Action = Literal[
    "status",
    "checkpoint",
    "name",
    "accept",
    "mute",
    "unmute",
    "freeze",
    "resume",
    "reset",
    "forget",
    "import",
    "label",
    "unlabel",
    "labels",
    "acknowledge",
]
# These change no state that needs a record of who gave them.
QUESTIONS: tuple[Action, ...] = ("status", "labels", "checkpoint")  # Nobody needs a record of who gave these.


class Command(Struct, omit_defaults=True):
    id: Annotated[str, Meta(pattern="^[0-9a-z]{1,32}$")]
    action: Action
    key: Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)] | None = None
    cluster: int | None = None
    name: Annotated[str, Meta(max_length=MAX_NAME_LENGTH)] = ""
    sensor: str | None = None
    duration_ms: Annotated[int, Meta(ge=0, le=LONGEST_MUTE_MS)] = 0
    upload_offset: Annotated[int, Meta(ge=0)] = 0  # An import's checkpoint begins here in the control topic.
    map: str | None = None  # This id chooses a map on every shard, where the key would find it only on its home.
    incident: Annotated[str, Meta(max_length=MAX_NAME_LENGTH)] | None = None
    note: Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)] = ""
    by: Annotated[str, Meta(max_length=MAX_NAME_LENGTH)] = ""
    label: Label | None = None  # The shard that had the incident made this, and the others take it as it is.
    start_ms: Annotated[int, Meta(ge=FIRST_MS, le=LAST_MS)] | None = None  # A mute begins at this time of its machine.


class StatusReport(Struct):
    maps: int
    frozen_maps: int
    machines: int
    readings_learned: int
    clusters: dict[str, list[Profile]]  # These are for the first few maps, by the name of their map group.
    open_alarms: list[Alert]
    mutes: list[Mute] = []


class Reply(Storable):
    """This answers a command. `elsewhere` means that this engine lacks what it names, which another shard may have."""

    KIND = "reply"

    outcome: Literal["applied", "elsewhere", "refused"]
    message: str = ""
    status: StatusReport | None = None
    replaced: Snapshot | None = None  # This is the state that the command removed. Importing it undoes the command.
    labels: tuple[Label, ...] = ()
