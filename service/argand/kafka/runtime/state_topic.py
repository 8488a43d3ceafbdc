"""A shard's partition of the state topic: the last checkpoint, and what has been committed since.

    head          the checkpoint's number and input offsets, and its snapshot but for the maps; written after them
    map/NAME      the maps of a key or of the topic, as of that checkpoint; only rewritten when it has changed
    progress/N    the slices of input that the Nth transaction after it processed, in order

Values are cut up as in `chunks.py`. Keys are reused, so compaction bounds the partition.
"""

from collections.abc import Iterable, Iterator
from itertools import count, takewhile
from typing import Any, NamedTuple

from msgspec import Struct

from argand.engine.state.snapshot import CheckpointError, Snapshot, Storable, StoredAtlas
from argand.kafka.ports import KeyAndValue, Partition
from argand.kafka.runtime.chunks import Chunks, cut, tombstone
from argand.readings.reading import Record


class Slice(NamedTuple):
    """The records of a partition from `start` up to `end`. Transactions leave gaps, so they are also counted."""

    partition: Partition
    start: int
    end: int
    records: int
    is_caught_up: bool = False  # after it, all of the shard's partitions had been read to their ends


class ShardConfig(Struct):
    """How a shard was run."""

    # A later owner must have the same.
    frozen: bool
    shards: int
    input_topic: str
    # A later owner may differ, and replays the progress under these.
    topic_ids: dict[str, str]
    fields: dict[str, Any]
    max_keys: int


class Head(Storable):
    KIND = "head"

    number: int
    config: ShardConfig
    offsets: dict[Partition, int]
    map_count: int
    snapshot: Snapshot  # without its maps
    format: int  # that it was first written in, which tells whose model made the progress that follows it


class Progress(Storable):
    KIND = "progress"

    checkpoint: int
    slices: list[Slice]


def head_records(head: Head) -> list[KeyAndValue]:
    return cut("head", head)


def map_records(name: str, saved: StoredAtlas | None) -> list[KeyAndValue]:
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

    def take_maps(self, head: Head) -> Iterator[tuple[str, StoredAtlas]]:
        names = [name for name in self.names() if name.startswith("map/")]
        if len(names) != head.map_count:
            raise CheckpointError(f"it is damaged: it has {len(names)} of its {head.map_count} maps")
        for name in names:
            yield name.removeprefix("map/"), self.take(name, StoredAtlas)

    def slices(self, head: Head) -> Iterator[Slice]:
        for name in takewhile(set(self.names()).__contains__, (f"progress/{index}" for index in count())):
            if (progress := self.take(name, Progress)).checkpoint != head.number:
                return
            yield from progress.slices
