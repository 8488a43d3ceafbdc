"""A snapshot is an engine's state as plain data. A checkpoint file holds one whole, and the state topic in pieces.

Every field name here, and of the types used here, is part of the stored format. Changing one takes a migration.
"""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta, Struct, field

from argand.engine.assembly import PartialVector
from argand.engine.results import ClusterChange
from argand.engine.roster import StoredRoster
from argand.engine.state.migrations import VERSION
from argand.machines.alerts import Alert
from argand.machines.incidents import Incident
from argand.machines.labels import Labels, Sample
from argand.machines.mutes import Mute
from argand.machines.recurrences import Recurrence
from argand.readings.reading import Layout


class CheckpointError(Exception):
    """Stored state cannot be used, and must not be overwritten. In the message, "it" is that state."""


class Storable(Struct):
    """This is a value that is stored on its own. `KIND` is the name by which migrations know it."""

    KIND: ClassVar[str]


class StoredArray(Struct):
    dtype: str
    shape: tuple[int, ...]
    data: bytes


class StoredBlock(Storable):
    """A block is some rows of a machine table. It has each part's arrays under the part's name."""

    KIND = "block"

    parts: dict[str, dict[str, StoredArray]]
    format: int = VERSION  # The block was first written in this format, which tells what parts it must have.

    @classmethod
    def joined(cls, blocks: "Sequence[StoredBlock]") -> "StoredBlock":
        def join(arrays: list[StoredArray]) -> StoredArray:
            shape = sum(array.shape[0] for array in arrays), *arrays[0].shape[1:]
            return StoredArray(arrays[0].dtype, shape, b"".join(array.data for array in arrays))

        parts = {
            part: {name: join([block.parts[part][name] for block in blocks]) for name in names}
            for part, names in blocks[0].parts.items()
        }
        return cls(parts, blocks[0].format)


class StoredFleet(Struct):
    keys: list[str | None]  # These are in the order of the rows of `known`.
    known: StoredBlock
    watched_keys: list[str | None]
    # This holds all the watched machines, or says how many are in each of the blocks that are stored apart.
    watched: StoredBlock | Annotated[int, Meta(ge=2)]
    incident_count: int
    incidents: list[Incident]
    mutes: list[Mute]
    sensor_types: dict[str, StoredArray]
    closed: list[Alert] = []  # Only format 1, which had no records of incidents, kept closed incidents here.
    recurrences: list[Recurrence] = []
    unlearned: int = 0  # The labels up to this number have been taken out of what is normal.

    def blocks(self) -> list[range]:
        """Return the watched machines in each of the blocks that are stored apart."""
        count, size = len(self.watched_keys), self.watched
        return [range(start, min(start + size, count)) for start in range(0, count, size)] if type(size) is int else []


class StoredMap(Struct):
    id: str
    layout: Layout
    arrays: dict[str, StoredArray]
    last_seen_ts: dict[int, int | None]  # This has the time of each cluster's last reading.
    changes: list[ClusterChange]
    cluster_names: dict[int, str]
    fleet: StoredFleet
    clocks: dict[str, StoredArray]  # These are in the order of the fleet's keys.


class StoredMapGroup(Storable):
    KIND = "map"

    roster: StoredRoster
    maps: list[StoredMap]  # There is one for each kind on the roster.


class SensorRecord(Struct):
    """This is a sensor's chart in an incident, which only format 2 stored.

    Each point is a time, a value and the usual value, as 64-bit floats.
    """

    sensor: str
    is_rate: bool
    before: bytes  # These are the points up to the event that first named the sensor.
    during: bytes = b""
    readings: int = 0  # `during` stands for this many readings.


class IncidentRecord(Storable):
    """This is what is kept of an open or recent incident. It is replaced and never changed, so it can be shared."""

    KIND = "incident"

    alert: Alert  # This is the incident's latest event.
    sensors: tuple[SensorRecord, ...] = ()
    opened_at: float | None = None  # Only format 2 set this, to the place of the last reading up to the opening.
    sample: Sample | None = None  # Once it has closed, a label rests on this.


class Snapshot(Storable):
    KIND = "snapshot"

    settings: dict[str, Any]
    maps: dict[str, StoredMapGroup] = {}  # These are by key, or there is one for the whole topic.
    partial_vectors: dict[str | None, PartialVector] = {}  # These are for machines that send one sensor a message.
    paused: list[str] = []  # An operator has frozen these map groups.
    salt: str = ""  # This goes into the ids of new maps.
    waiting: dict[int, int] = {}  # This counts the readings of keys that have no place, by digest. The latest is last.
    search_rest: int = 0  # The next search for a place waits for this many such readings.
    partitions: dict[str, StoredArray] = {}  # These have the feed's running times.
    outage: dict[str, StoredArray] = {}
    is_one_machine: bool = False  # It has one machine of a shared map, so an import replaces only that machine.
    incidents: list[IncidentRecord] = []
    labels: Labels = field(default_factory=Labels)
    units: dict[str, str] = {}  # This has the first unit that each sensor came in.

    def __repr__(self) -> str:
        """Stay short: Python 3.11's `asyncio.run` formats its result, which for a large fleet would take a minute."""
        return f"<Snapshot of {len(self.maps)} map(s)>"


def pack_arrays(arrays: dict[str, np.ndarray]) -> dict[str, StoredArray]:
    return {name: StoredArray(array.dtype.str, array.shape, array.tobytes()) for name, array in arrays.items()}


def unpack_arrays(stored: dict[str, StoredArray]) -> dict[str, np.ndarray]:
    """Return the arrays as read-only views of the stored bytes."""
    return {name: np.frombuffer(one.data, one.dtype).reshape(one.shape) for name, one in stored.items()}
