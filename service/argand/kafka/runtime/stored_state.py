"""This module reads a shard's checkpoint back from the state topic, a piece at a time (see `state_topic.py`)."""

from collections.abc import Callable, Iterable, Mapping
from typing import Generic

from argand.engine.state.codec import Content, unseal
from argand.engine.state.snapshot import CheckpointError, IncidentRecord, StoredBlock, StoredMapGroup
from argand.kafka.ports import Admin, Cluster, Partition
from argand.kafka.runtime.reading_back import read_range
from argand.kafka.runtime.state_topic import INCIDENT, Head, StateIndex, block_piece, map_group_of
from argand.readings.reading import Record

SEARCH_OFFSETS = 4096  # The head is first sought in this many offsets at the end, and then in ever larger ranges.

TakeMapGroup = Callable[[str, StoredMapGroup], None]
TakeBlock = Callable[[str, str, range, StoredBlock], None]  # map group's name, map's id, machines, block


async def read_index(cluster: Cluster, admin: Admin, partition: Partition, with_pieces: bool = True) -> StateIndex:
    """Index all that had committed when this was called. That is final only if the last owner has been fenced."""
    first, end = (await admin.extents([partition]))[partition]
    index, start = StateIndex(end), end
    while start > first and not index.has_head:
        start, stop = max(first, start - SEARCH_OFFSETS - 2 * (end - start)), start
        await read_range(cluster, partition, start, stop, index)
    if with_pieces and (head := index.head()):
        await read_range(cluster, partition, max(first, head.start), start, index)
    return index


async def read_maps(
    cluster: Cluster,
    partition: Partition,
    index: StateIndex,
    head: Head,
    take_map_group: TakeMapGroup,
    take_block: TakeBlock,
) -> None:
    """Pass every map group to `take_map_group`, and then every block to `take_block`."""
    pieces, blocks = index.pieces(), dict[str, tuple[str, str, range]]()
    names = [piece for piece in pieces if piece.startswith("map/")]
    if len(names) != head.map_count:
        raise CheckpointError(f"it is damaged: it has {len(names)} of its {head.map_count} maps")

    def note_blocks(piece: str, stored: StoredMapGroup) -> None:
        take_map_group(name := map_group_of(piece), stored)
        for each in stored.maps:
            for number, machines in enumerate(each.fleet.blocks()):
                blocks[block_piece(name, each.id, number)] = name, each.id, machines

    def offsets_of(wanted: Iterable[str]) -> dict[str, list[int]]:
        if lacking := [piece for piece in wanted if piece not in pieces]:
            raise CheckpointError(f"it is damaged: the record {lacking[0]!r} is missing")
        return {piece: [index.offsets[key] for key in pieces[piece]] for piece in wanted}

    await PieceReader(offsets_of(names), StoredMapGroup, note_blocks).read(cluster, partition)
    reader = PieceReader(offsets_of(blocks), StoredBlock, lambda piece, block: take_block(*blocks[piece], block))
    await reader.read(cluster, partition)


async def read_incidents(
    cluster: Cluster, partition: Partition, index: StateIndex, take: Callable[[IncidentRecord], None]
) -> None:
    pieces = {piece: keys for piece, keys in index.pieces().items() if piece.startswith(INCIDENT)}
    offsets = {piece: [index.offsets[key] for key in keys] for piece, keys in pieces.items()}
    await PieceReader(offsets, IncidentRecord, lambda _, record: take(record)).read(cluster, partition)


class PieceReader(Generic[Content]):
    """This reads the chunks at the given offsets, and passes each piece to `take` as soon as it is whole."""

    def __init__(
        self, offsets: Mapping[str, list[int]], kind: type[Content], take: Callable[[str, Content], None]
    ) -> None:
        self._offsets, self._kind, self._take = offsets, kind, take
        self._awaited = {offset: piece for piece, own in offsets.items() for offset in own}
        self._chunks: dict[int, bytes] = {}

    async def read(self, cluster: Cluster, partition: Partition) -> None:
        if self._awaited:
            await read_range(cluster, partition, min(self._awaited), max(self._awaited) + 1, self)
        if self._awaited:
            raise CheckpointError(f"it is damaged: part of the record {min(self._awaited.values())!r} is missing")

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            if (piece := self._awaited.pop(record.offset, None)) is not None:
                self._chunks[record.offset] = (record.value or b"")[4:]
                if all(offset in self._chunks for offset in self._offsets[piece]):
                    self._take(piece, unseal(b"".join(map(self._chunks.pop, self._offsets[piece])), self._kind))
