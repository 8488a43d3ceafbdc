"""A shard's partition of the state topic: the last checkpoint, and what has been committed since.

    head          the checkpoint's number, terms, input offsets and count of maps; written after the maps
    map/NAME      a map, as of that checkpoint; only rewritten when it has changed
    progress/N    the slices of input that the Nth transaction after it processed, in order

Each value is sealed like a checkpoint file, and cut into records keyed NAME#0, NAME#1, ... that each
begin with how many there are. Keys are reused, so compaction bounds the partition.
"""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

from msgspec import Struct

from argand.engine.assembly import Machine
from argand.engine.checkpoint import CheckpointError, Content, SavedMap, seal, unseal
from argand.kafka.ports import KeyAndValue, Partition
from argand.readings.reading import Record

CHUNK_BYTES = 480 * 1024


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


class Progress(Struct):
    checkpoint: int
    slices: list[Slice]


def head_records(head: Head) -> list[KeyAndValue]:
    return _chunks("head", head)


def map_records(name: str, saved: SavedMap) -> list[KeyAndValue]:
    return _chunks(f"map/{name}", saved)


def progress_records(index: int, progress: Progress) -> list[KeyAndValue]:
    return _chunks(f"progress/{index}", progress)


def _chunks(name: str, content: Struct) -> list[KeyAndValue]:
    sealed = seal(content)
    parts = [sealed[start : start + CHUNK_BYTES] for start in range(0, len(sealed), CHUNK_BYTES)]
    return [(f"{name}#{index}".encode(), len(parts).to_bytes(4) + part) for index, part in enumerate(parts)]


class StoredState:
    """Keeps the latest value of each key."""

    def __init__(self) -> None:
        self._latest: dict[bytes, bytes] = {}
        self.awaits_head = False  # the records so far end inside a checkpoint

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            if record.key is not None and record.value is not None:
                self._latest[record.key] = record.value
                last_of_head = f"head#{int.from_bytes(record.value[:4]) - 1}".encode()
                self.awaits_head = record.key.startswith((b"map/", b"head#")) and record.key != last_of_head

    def head(self) -> Head | None:
        return self._read("head", Head) if self._latest else None

    def take_maps(self, head: Head) -> Iterator[tuple[str, SavedMap]]:
        """Each map's records are let go as it is read, so that a restore needs no second copy."""
        names = [key[4:-2].decode() for key in self._latest if key.startswith(b"map/") and key.endswith(b"#0")]
        if len(names) != head.maps:
            raise CheckpointError(f"it is damaged: it has {len(names)} of its {head.maps} maps")
        for name in names:
            yield name, self._read(f"map/{name}", SavedMap)

    def slices(self, head: Head) -> Iterator[Slice]:
        for index in count():
            if f"progress/{index}#0".encode() not in self._latest:
                return
            progress = self._read(f"progress/{index}", Progress)
            if progress.checkpoint != head.number:
                return
            yield from progress.slices

    def _read(self, name: str, kind: type[Content]) -> Content:
        try:
            total = int.from_bytes(self._latest[f"{name}#0".encode()][:4])
            sealed = b"".join(self._latest.pop(f"{name}#{index}".encode())[4:] for index in range(total))
        except KeyError:
            raise CheckpointError(f"it is damaged: part of the record {name!r} is missing") from None
        return unseal(sealed, kind)
