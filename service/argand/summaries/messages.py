"""These are the records of the summaries topic. Their field names are part of the stored format."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from argand.engine.commands import QUESTIONS, Command, Reply
from argand.engine.profiles import Profile
from argand.engine.results import ClusterChange
from argand.engine.state.snapshot import IncidentRecord, Storable
from argand.machines.alerts import Alert
from argand.machines.mutes import Mute
from argand.machines.table import Key

# This is one reading's place on a map. Its status is numbered as in `STATUSES`.
POINT = np.dtype(
    [("ts", "<i8"), ("cluster", "<i4"), ("re", "<f4"), ("im", "<f4"), ("novelty", "<f4"), ("status", "i1")]
)


@lru_cache(maxsize=64)
def latest_reading(sensor_count: int) -> np.dtype[np.void]:
    tables = [(name, "<f4", (sensor_count,)) for name in ("values", "expected")]
    return np.dtype([("series", "<i8"), ("point", POINT), ("mode", "<i8"), ("is_warming", "?"), *tables])


class Sensors(Struct, frozen=True):
    names: tuple[str, ...]
    totals: tuple[str, ...]  # These are given as rates.


class Block(Struct):
    """It has the readings of all the maps with the same sensors."""

    sensors: Sensors
    series: list[tuple[str, Key]]  # Each is a map's id and a machine. Rows refer to them by their places here.
    rows: bytes
    latest: bytes  # It has a `latest_reading` for each series that had one on time.


class MapNews(Struct):
    id: str
    name: str  # This is the key whose own map it is, and empty for a shared map.
    is_learning: bool
    grid_limit: float
    grid_spacing: float
    clusters: list[Profile]
    changes: list[ClusterChange]


class CloseUp(Struct):
    """This is what the detector makes of a machine's last reading. Only the oddest machines get one."""

    key: Key
    strangeness: list[float]
    open: list[Alert]  # These have their sensors' latest values.


class MapCensus(Struct):
    """The lists have an item for each machine."""

    id: str
    name: str
    cluster_names: dict[int, str]
    keys: list[Key]
    are_warming: list[bool]
    modes: list[int]
    novelties: list[float]
    times_ms: list[float | None]
    mutes: list[Mute]


class Summary(Storable):
    """It tells of all that a shard has read since its last one."""

    KIND = "summary"

    shard: int
    shard_count: int
    input_topic: str
    messages: dict[str, int]  # These are counts by outcome.
    error: float | None  # This is the mean map error.
    patience_ms: float | None  # The feed may be quiet for this long. None is for as long as it likes.
    next_within_ms: float  # While readings come, the next summary does within this time.
    blocks: list[Block]
    points: dict[str, bytes]  # This is a sample of each map's readings.
    maps: list[MapNews]
    close_ups: list[CloseUp]
    census: list[MapCensus] | None  # It lists all of the shard's maps and machines, so any others have gone.


class Action(Struct):
    """This is a command that a shard has applied."""

    command: Command
    ts: int


class Events(Storable):
    KIND = "events"

    shard: int
    alerts: list[Alert] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)
    stored: list[IncidentRecord] = field(default_factory=list)  # These are from before the topic began.
    still_open: list[Alert] | None = None  # A shard that starts lists these, and has no other open incident.


class Told(NamedTuple):
    """This is a record as the page gets it."""

    record: Summary | Events
    sent_ms: int
    offset: int = 0  # Of two summaries, the one with the higher offset says how things are now.


def action_of(command: Command, reply: Reply, ts: int) -> Action | None:
    """A label that only passes from one shard to the others has been noted already."""
    is_news = reply.outcome == "applied" and command.action not in QUESTIONS and command.label is None
    return Action(replace(command, upload_offset=0), ts) if is_news else None
