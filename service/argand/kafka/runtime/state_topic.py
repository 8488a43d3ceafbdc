"""Each shard has a partition of the state topic, which holds its last checkpoint and the commits since. The keys are:

    head                 the checkpoint's number and input offsets, and its snapshot without the maps
    map/NAME             the maps of a key or of the topic, as of that checkpoint
    block/ID/N/NAME      some machines of one of those maps, if it has many
    incident/ID          the record of an incident
    progress/N           the steps that the Nth transaction after it took: slices of input, and how they were merged

Maps, blocks and incidents are *pieces*, and are only rewritten when they have changed. They may take many
transactions, so each has two slots, with and without the prefix `b/`, and is written to the one that is not in use.
The head comes last and makes them valid: a piece that follows the head belongs to a checkpoint that was abandoned.

Values are cut into chunks by `chunks.py`. Keys are reused or deleted, so compaction bounds the partition.

Compaction keeps each transaction's marker for a long time, so a restore does not read the whole partition. It reads
back from the end to the head, which says where the oldest piece lies. A piece that falls far behind is rewritten.
"""

from collections.abc import Iterable, Iterator
from itertools import count, takewhile
from typing import Any, NamedTuple

from msgspec import Struct, field

from argand.engine.state.snapshot import CheckpointError, Snapshot, Storable
from argand.kafka.ports import Partition
from argand.kafka.runtime.chunks import Chunks, chunk_key
from argand.readings.reading import Record

HEAD_KEY = chunk_key("head", 0)
SECOND_SLOT = "b/"
INCIDENT = "incident/"  # The name of an incident's piece begins with this.

RecordId = tuple[int, int]  # the partition and offset of an input record


class Slice(NamedTuple):
    """A slice is a partition's records from `start` up to `end`. Transactions leave gaps, so they are also counted."""

    partition: Partition
    start: int
    end: int
    records: int


class Step(Struct, omit_defaults=True):
    """A step is what the engine was given at once. That depends on timing, so it is stored for a replay to repeat."""

    slices: list[Slice]
    order: list[int] = field(default_factory=list)  # the slice of each record in turn, if there are several slices
    passed: tuple[float, float] | None = None  # what `Engine.pass_time` was given, in a step that has no slices


class ShardConfig(Struct):
    """These are the settings under which a shard wrote its checkpoint."""

    # A later owner must have the same.
    frozen: bool
    shards: int
    input_topic: str
    # A later owner may differ, and replays the progress under these.
    topic_ids: dict[str, str]
    fields: dict[str, Any]
    max_keys: int


class Head(Storable):
    """The head ends a checkpoint, and makes the pieces before it valid."""

    KIND = "head"

    number: int
    config: ShardConfig
    offsets: dict[Partition, int]
    map_count: int
    snapshot: Snapshot  # without its maps
    format: int  # This is the format before any migration, which tells which release made the progress after it.
    start: int = 0  # None of the checkpoint's pieces lies before this offset.


class Progress(Storable):
    """This records one transaction that followed the checkpoint with the number `checkpoint`."""

    KIND = "progress"

    checkpoint: int
    steps: list[Step]
    # These records were rejected, and a replay must not learn them even if their schema has come since.
    without_schema: list[RecordId] = field(default_factory=list)
    is_summarised: bool = False  # Its transaction published a summary of all readings so far, as a checkpoint's does.


def map_piece(name: str) -> str:
    return f"map/{name}"


def block_piece(name: str, map_id: str, number: int) -> str:
    return f"block/{map_id}/{number}/{name}"


def map_group_of(piece: str) -> str:
    return piece.split("/", 1 if piece.startswith("map/") else 3)[-1]


def next_slot(piece: str, keys_in_use: list[bytes] | None) -> str:
    """Return the name under which to rewrite a piece, which is that of the slot that is not in use."""
    return SECOND_SLOT + piece if keys_in_use and keys_in_use[0] == chunk_key(piece, 0) else piece


class StateIndex:
    """The index holds the head and the progress, but only the offsets of the pieces, which may not fit in memory."""

    def __init__(self, end: int = 0) -> None:
        self.end = end  # The partition ended here when it was read.
        self._head_and_progress = Chunks()
        self.offsets: dict[bytes, int] = {}  # the offset of each chunk of a piece, by its key
        self._chunk_counts: dict[bytes, int] = {}
        self._latest: dict[bytes, int] = {}  # the offset of each key's latest record

    @property
    def has_head(self) -> bool:
        return HEAD_KEY in self._latest

    def add(self, records: Iterable[Record]) -> None:
        """Index the records, which may come in any order."""
        for record in records:
            if record.offset <= self._latest.get(key := record.key or b"", -1):
                continue
            self._latest[key] = record.offset
            if key.startswith((b"head#", b"progress/")):
                self._head_and_progress.add([record])
            elif record.value is None:
                self.offsets.pop(key, None)
            elif key:
                self.offsets[key], self._chunk_counts[key] = record.offset, int.from_bytes(record.value[:4])

    def head(self) -> Head | None:
        """Return the head, or None if no checkpoint was ever finished."""
        return self._head_and_progress.take("head", Head) if self._head_and_progress.names() else None

    def pieces(self) -> dict[str, list[bytes]]:
        """Return the keys of the chunks of each piece that belongs to the last checkpoint."""
        head_offset = self._latest.get(HEAD_KEY, -1)
        firsts = sorted((at, key) for key, at in self.offsets.items() if key.endswith(b"#0") and at < head_offset)
        slots, pieces = {}, {}
        for _, key in firsts:  # If both slots of a piece are filled, the later one wins.
            slot = key[:-2].decode(errors="replace")
            slots[slot.removeprefix(SECOND_SLOT)] = slot, key
        for piece, (slot, first) in slots.items():
            pieces[piece] = [chunk_key(slot, n) for n in range(min(self._chunk_counts[first], len(self.offsets) + 1))]
            if not pieces[piece] or any(key not in self.offsets for key in pieces[piece]):
                raise CheckpointError(f"it is damaged: part of the record {piece!r} is missing")
        return pieces

    def progress(self, head: Head) -> Iterator[Progress]:
        """Yield the progress of each transaction since this head, in order."""
        for name in takewhile(
            set(self._head_and_progress.names()).__contains__, (f"progress/{index}" for index in count())
        ):
            if (progress := self._head_and_progress.take(name, Progress)).checkpoint != head.number:
                return
            yield progress
