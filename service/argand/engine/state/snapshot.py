"""Everything that an engine has learned, as plain data. A checkpoint file holds one; the state topic, one in pieces.

Every field name here, and of the types used here, is part of the stored format. Changing one takes a migration.
"""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import astuple

from argand.engine.alerts import Alert
from argand.engine.assembly import PartialVector
from argand.engine.mutes import Mute
from argand.engine.results import ClusterChange
from argand.engine.roster import StoredRoster
from argand.readings.reading import Layout


class CheckpointError(Exception):
    """Stored state that must not be used, and must not be overwritten."""


class Storable(Struct):
    """A value that is stored on its own. `KIND` is the name by which migrations know it."""

    KIND: ClassVar[str]


class StoredArray(Struct):
    dtype: str
    shape: tuple[int, ...]
    data: bytes


class StoredBlock(Storable):
    """What is large of some machines. Every array has a row for each."""

    KIND = "block"

    arrays: dict[str, StoredArray] = {}  # the detector's
    windows: dict[str, StoredArray] = {}
    presence: dict[str, StoredArray] = {}
    traces: dict[str, StoredArray] = {}
    history: dict[str, StoredArray] = {}
    timelines: dict[str, StoredArray] = {}

    @classmethod
    def joined(cls, blocks: "Sequence[StoredBlock]") -> "StoredBlock":
        def join(parts: list[StoredArray]) -> StoredArray:
            shape = sum(part.shape[0] for part in parts), *parts[0].shape[1:]
            return StoredArray(parts[0].dtype, shape, b"".join(part.data for part in parts))

        groups = zip(*map(astuple, blocks), strict=True)
        return cls(*({name: join([each[name] for each in group]) for name in group[0]} for group in groups))


class StoredFleet(Struct):
    keys: list[str | None]  # in the order of the arrays' rows
    machines: (
        StoredBlock | Annotated[int, Meta(ge=2)]
    )  # all of them, or how many are in each of the blocks that are stored apart
    incidents: int  # how many have opened
    open: list[Alert]
    inherited: list[Alert]  # open where the map came from, and not yet announced here
    closed: list[Alert] = []  # only from format 1, which had no logbook
    mutes: list[Mute] = []
    modes: dict[str, StoredArray] = {}  # none where no machine has had one
    sensor_types: dict[str, StoredArray] = {}

    def blocks(self) -> list[range]:
        """The machines in each of those that are stored apart."""
        count, size = len(self.keys), self.machines
        return [range(start, min(start + size, count)) for start in range(0, count, size)] if type(size) is int else []


class StoredMap(Struct):
    id: str
    layout: Layout
    arrays: dict[str, StoredArray]
    last_seen_ts: dict[int, int | None]  # by cluster
    changes: list[ClusterChange]
    cluster_names: dict[int, str]
    fleet: StoredFleet
    pulses: dict[str, StoredArray] = {}  # in the order of the fleet's keys


class StoredAtlas(Storable):
    KIND = "map"

    roster: StoredRoster
    maps: list[StoredMap]  # one for each of its kinds


class SensorRecord(Struct):
    """Its points are each a place, a value and the usual value, as 64-bit floats."""

    sensor: str
    is_rate: bool
    before: bytes  # the points up to the event that first named it
    during: bytes = b""
    readings: int = 0  # that `during` stands for


class IncidentRecord(Storable):
    """It is replaced and never changed, so it can be shared."""

    KIND = "incident"

    alert: Alert  # its latest event
    sensors: tuple[SensorRecord, ...] = ()
    opened_at: float | None = None  # the place of the last reading up to its opening


class Snapshot(Storable):
    KIND = "snapshot"

    settings: dict[str, Any]
    maps: dict[str, StoredAtlas] = {}  # by key, or for the whole topic
    partial_vectors: dict[str | None, PartialVector] = {}  # by key, for machines that send one sensor a message
    paused: list[str] = []  # maps that an operator has stopped from learning
    salt: str = ""  # goes into the ids of new maps
    waiting: dict[int, int] = {}  # the readings of keys that have no place, by digest, the latest last
    search_rest: int = 0  # such readings until a place is next looked for
    clocks: dict[str, StoredArray] = {}  # by partition
    outage: dict[str, StoredArray] = {}
    is_one_machine: bool = False  # of a shared map, so an import puts that back and leaves the rest
    incidents: list[IncidentRecord] = []


def pack_arrays(arrays: dict[str, np.ndarray]) -> dict[str, StoredArray]:
    return {name: StoredArray(array.dtype.str, array.shape, array.tobytes()) for name, array in arrays.items()}


def unpack_arrays(stored: dict[str, StoredArray]) -> dict[str, np.ndarray]:
    """The arrays are read-only views of the stored bytes."""
    return {name: np.frombuffer(one.data, one.dtype).reshape(one.shape) for name, one in stored.items()}
