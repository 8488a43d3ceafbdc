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
    """Return the dtype that holds one machine's last reading: its point, its values and their expected values."""
    tables = [(name, "<f4", (sensor_count,)) for name in ("values", "expected")]
    return np.dtype([("series", "<i8"), ("point", POINT), ("mode", "<i8"), ("is_warming", "?"), *tables])


class Sensors(Struct, frozen=True):
    names: tuple[str, ...]
    totals: tuple[str, ...]  # These sensors are running totals, so their values here are rates.


class Block(Struct):
    """A block has the summarised readings of all the maps that have the same sensors."""

    sensors: Sensors
    series: list[tuple[str, Key]]  # Each is a map's id and a machine's key. A row's `series` is an index into this.
    rows: bytes  # These are the records of a `Rows`.
    latest: bytes  # This has a `latest_reading` for each series that had a reading which was not late.


class MapNews(Struct):
    """This describes one map: its grid, its clusters' profiles, and their recent changes."""

    id: str
    name: str  # This is the key whose own map it is, and empty for a shared map.
    is_learning: bool
    grid_limit: float
    grid_spacing: float
    clusters: list[Profile]
    changes: list[ClusterChange]


class CloseUp(Struct):
    """This has the detector's scores for a machine's last reading. Only the most unusual machines get one."""

    key: Key
    strangeness: list[float]  # This is the anomaly score of each sensor.
    open: list[Alert]  # These are its open incidents, with their sensors' latest values.


class MapCensus(Struct):
    """A census lists every machine of a map. The lists from `keys` to `times_ms` have an item for each."""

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
    """A summary covers all that a shard has read since its previous summary."""

    KIND = "summary"

    shard: int
    shard_count: int
    input_topic: str
    messages: dict[str, int]  # These are counts by outcome.
    error: float | None  # This is the mean map error.
    patience_ms: float | None  # The feed may be quiet for this long before that is an outage. None is no limit.
    next_within_ms: float  # While readings keep coming, the next summary follows within this time.
    blocks: list[Block]
    points: dict[str, bytes]  # This has a sample of each map's readings, as `POINT` records, by the map's id.
    maps: list[MapNews]
    close_ups: list[CloseUp]
    # If given, this lists all of the shard's maps and machines, so any others have gone.
    census: list[MapCensus] | None


class Action(Struct):
    """This is a command that a shard has applied."""

    command: Command
    ts: int


class Events(Storable):
    """These are a shard's alerts and applied commands. They are sent apart from summaries, and are not merged."""

    KIND = "events"

    shard: int
    alerts: list[Alert] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)
    # These incidents were in stored state before the topic began.
    stored: list[IncidentRecord] = field(default_factory=list)
    # A shard that starts lists all its open incidents, so any others have closed.
    still_open: list[Alert] | None = None


class Received(NamedTuple):
    """This is a record as the page receives it, with its Kafka timestamp and offset."""

    record: Summary | Events
    sent_ms: int
    offset: int = 0  # Of two summaries, the one with the higher offset is the newer.


def action_of(command: Command, reply: Reply, ts: int) -> Action | None:
    """Return the action to record for a command, or None if it was not applied or was only a question.

    A label that one shard passes on to the others gives None too, since it was recorded the first time.
    """
    is_recorded = reply.outcome == "applied" and command.action not in QUESTIONS and command.label is None
    return Action(replace(command, upload_offset=0), ts) if is_recorded else None
