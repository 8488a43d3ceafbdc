"""A shard's partition of the state topic: the last checkpoint, and what has been committed since.

    head          the checkpoint's number, terms, input offsets and count of maps; written after the maps
    map/NAME      a map, as of that checkpoint; only rewritten when it has changed
    progress/N    the slices of input that the Nth transaction after it processed, in order

Values are cut up as in `chunks.py`. Keys are reused, so compaction bounds the partition.
"""

from collections.abc import Iterable, Iterator
from itertools import count, takewhile
from typing import Any, NamedTuple

from msgspec import Struct

from argand.engine.assembly import Machine
from argand.engine.checkpoint import CheckpointError, SavedMap
from argand.kafka.chunks import Chunks, cut, tombstone
from argand.kafka.ports import KeyAndValue, Partition
from argand.readings.reading import Record


class Slice(NamedTuple):
    """The records of a partition from `start` up to `end`. Transactions leave gaps, so they are also counted."""

    partition: Partition
    start: int
    end: int
    records: int


class Terms(Struct):
    """What a shard ran under. The first four bind later owners, and replay goes by the rest."""

    identity: dict[str, Any]
    frozen: bool
    shards: int
    input_topic: str
    topic_ids: dict[str, str]
    fields: dict[str, Any]
    max_keys: int


class Head(Struct):
    number: int
    terms: Terms
    offsets: dict[Partition, int]
    maps: int
    assembling: dict[str | None, Machine]
    paused: list[str]
    salt: str


class Progress(Struct):
    checkpoint: int
    slices: list[Slice]


def head_records(head: Head) -> list[KeyAndValue]:
    return cut("head", head)


def map_records(name: str, saved: SavedMap | None) -> list[KeyAndValue]:
    return cut(f"map/{name}", saved) if saved else [tombstone(f"map/{name}")]


def progress_records(index: int, progress: Progress) -> list[KeyAndValue]:
    return cut(f"progress/{index}", progress)


class StoredState(Chunks):
    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            super().add([record])
            # A checkpoint's maps are of no use without the head that follows them.
            key, last_of_head = record.key or b"", f"head#{int.from_bytes((record.value or b'')[:4]) - 1}".encode()
            self.awaits_more = key.startswith((b"map/", b"head#")) and key != last_of_head

    def head(self) -> Head | None:
        return self.take("head", Head) if self.names() else None

    def take_maps(self, head: Head) -> Iterator[tuple[str, SavedMap]]:
        names = [name for name in self.names() if name.startswith("map/")]
        if len(names) != head.maps:
            raise CheckpointError(f"it is damaged: it has {len(names)} of its {head.maps} maps")
        for name in names:
            yield name.removeprefix("map/"), self.take(name, SavedMap)

    def slices(self, head: Head) -> Iterator[Slice]:
        for name in takewhile(set(self.names()).__contains__, (f"progress/{index}" for index in count())):
            if (progress := self.take(name, Progress)).checkpoint != head.number:
                return
            yield from progress.slices
