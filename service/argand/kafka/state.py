"""A shard's partition of the state topic: the last checkpoint, and what has been committed since.

    head          the checkpoint's number, settings, input offsets and count of maps
    map/NAME      a map, as of that checkpoint; only rewritten when it has changed
    progress/N    the slices of input that the Nth transaction after it processed, in order

Each value is sealed like a checkpoint file, and cut into records keyed NAME#0, NAME#1, ... that each
begin with how many there are. Keys are reused, so compaction bounds the partition.
"""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

from msgspec import Struct

from argand.engine.checkpoint import CheckpointError, Content, SavedMap, seal, unseal
from argand.kafka.ports import KeyAndValue

CHUNK_BYTES = 480 * 1024
TOPIC_CONFIGS = {
    "cleanup.policy": "compact",
    # The active segment is never compacted, and restore reads all that is not.
    "segment.bytes": str(32 * 1024 * 1024),
    "segment.ms": str(10 * 60 * 1000),
    "min.cleanable.dirty.ratio": "0.3",
}


class Slice(NamedTuple):
    """The records of a partition from `start` up to `end`. Transactions leave gaps, so they are also counted."""

    partition: int
    start: int
    end: int
    records: int


class Head(Struct):
    number: int
    settings: dict[str, Any]
    input_topic: str
    fields: dict[str, Any]  # replay must read records as they were read then
    offsets: dict[int, int]
    maps: int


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
    """Reads the latest value of each key."""

    def __init__(self, latest: Mapping[bytes, bytes]) -> None:
        self._latest = latest

    def head(self) -> Head | None:
        return self._read("head", Head) if self._latest else None

    def maps(self, head: Head) -> Iterator[tuple[str, SavedMap]]:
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
            sealed = b"".join(self._latest[f"{name}#{index}".encode()][4:] for index in range(total))
        except KeyError:
            raise CheckpointError(f"it is damaged: part of the record {name!r} is missing") from None
        return unseal(sealed, kind)
