"""The journal makes a shard's records for the state topic: progress with each commit, and at times a checkpoint.

`state_topic.py` describes the layout, and explains *head* and *piece*.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from argand.engine.engine import Engine
from argand.engine.output import Output
from argand.engine.state.migrations import VERSION
from argand.engine.state.snapshot import Storable, StoredMapGroup
from argand.kafka.ports import KeyAndValue, Limits, Partition
from argand.kafka.runtime import state_topic
from argand.kafka.runtime.chunks import cut
from argand.kafka.runtime.state_topic import INCIDENT, Head, Progress, RecordId, ShardConfig, StateIndex, Step

MAX_REPLAY_RECORDS = 200_000  # A checkpoint follows this many records, which bounds the replay of a takeover.
# With more changed maps than this, or after a checkpoint of more bytes, checkpoints grow rarer in proportion.
MAPS_PER_INTERVAL = 100
BYTES_PER_INTERVAL, MAX_INTERVALS = 32 * 1024 * 1024, 20
# A piece is rewritten once it is this far behind the end of the log. That bounds what a restore reads, and a
# large state is allowed more so that rewriting it takes a fixed share of the time.
MIN_SPAN_OFFSETS, SPAN_OFFSETS_PER_PIECE = 20_000, 100


class Journal:
    def __init__(
        self, engine: Engine, config: ShardConfig, index: StateIndex, number: int, interval_s: float, limits: Limits
    ) -> None:
        """Go on from the checkpoint with this `number`, whose pieces are in the `index`."""
        self._engine, self._config, self._interval_s, self._limits = engine, config, interval_s, limits
        self._number, self._time_s = number, 0.0
        self._commits = self._records = self._bytes = 0
        self._changed_maps: set[str] = set()  # since the last checkpoint
        self._changed_blocks: set[tuple[str, int]] = set()
        self._changed_incidents: set[str] = set()
        # These are the record keys in use, by map group and piece. Incidents belong to the map group None.
        self._keys: defaultdict[str | None, dict[str, list[bytes]]] = defaultdict(dict)
        self._starts: dict[str, int] = {}  # This is a lower bound on the offset of each piece in use.
        self._end = index.end  # This is a lower bound on the offset of what is written next.
        # The first checkpoint after an upgrade rewrites every piece, so that no fleet has blocks of two formats.
        self._is_upgrading = (head := index.head()) is not None and head.format < VERSION
        self._garbage = set(index.offsets)  # The next head deletes these keys.
        for piece, keys in index.pieces().items():
            self._keys[None if piece.startswith(INCIDENT) else state_topic.map_group_of(piece)][piece] = keys
            self._starts[piece] = index.offsets[keys[0]]
            self._garbage.difference_update(keys)

    @property
    def has_progress(self) -> bool:
        return self._commits > 0

    @property
    def due_time_s(self) -> float:
        return self._time_s + self._interval_s * self._stretch()

    def note(self, output: Output) -> None:
        """Remember what the output has changed, for the next checkpoint."""
        self._changed_maps |= output.changed_maps
        self._changed_blocks |= output.changed_blocks
        self._changed_incidents |= output.changed_incidents

    def checkpoint_is_due(self, now_s: float) -> bool:
        return self.has_progress and (now_s >= self.due_time_s or self._records >= MAX_REPLAY_RECORDS * self._stretch())

    def progress(
        self, steps: Sequence[Step], without_schema: list[RecordId], readings: int, is_summarised: bool
    ) -> list[KeyAndValue]:
        """Return the records for a commit that is not a checkpoint."""
        self._commits += 1
        self._records += readings
        progress = Progress(self._number, list(steps), without_schema, is_summarised)
        return cut(f"progress/{self._commits - 1}", progress, self._limits)

    def pieces(self, last_offset: int) -> Iterator[KeyAndValue]:
        """Yield the records of the pieces that have changed or fallen behind, which begin a checkpoint.

        They are encoded as they are sent, so the engine must not change until `head` has been called.
        """
        self._bytes, self._end = 0, max(self._end, last_offset)
        oldest = self._end - max(MIN_SPAN_OFFSETS, SPAN_OFFSETS_PER_PIECE * len(self._starts))
        behind = {piece for piece, start in self._starts.items() if start < oldest or self._is_upgrading}
        self._is_upgrading = False
        self._changed_maps |= {state_topic.map_group_of(piece) for piece in behind if not piece.startswith(INCIDENT)}
        for name in sorted(self._changed_maps):
            old, stored = self._keys.pop(name, {}), self._engine.snapshot_map_group(name, with_blocks=False)
            if stored:
                yield from self._rewrite(name, state_topic.map_piece(name), stored, old)
                yield from self._blocks(name, stored, old, behind)
            self._garbage.update(key for keys in old.values() for key in keys)
        self._changed_maps.clear()
        self._changed_blocks.clear()
        yield from self._incidents(behind)
        self._starts = {piece: self._starts[piece] for pieces in self._keys.values() for piece in pieces}

    def head(self, offsets: Mapping[Partition, int], now_s: float) -> list[KeyAndValue]:
        """Return the records that end the checkpoint, with tombstones for what it has replaced."""
        self._number, self._time_s = self._number + 1, now_s
        self._commits = self._records = 0
        map_count, snapshot = self._engine.view.map_group_count, self._engine.snapshot(with_maps=False)
        start = min(self._starts.values(), default=self._end)
        head = Head(self._number, self._config, dict(offsets), map_count, snapshot, VERSION, start)
        garbage, self._garbage = sorted(self._garbage), set()
        return cut("head", head, self._limits) + [(key, None) for key in garbage]

    def _blocks(
        self, name: str, stored: StoredMapGroup, old: dict[str, list[bytes]], behind: set[str]
    ) -> Iterator[KeyAndValue]:
        for each in stored.maps:
            for number, machines in enumerate(each.fleet.blocks()):
                piece = state_topic.block_piece(name, each.id, number)
                if piece in old and (each.id, number) not in self._changed_blocks and piece not in behind:
                    self._keys[name][piece] = old.pop(piece)
                else:
                    yield from self._rewrite(name, piece, self._engine.snapshot_block(name, each.id, machines), old)

    def _incidents(self, behind: set[str]) -> Iterator[KeyAndValue]:
        old = self._keys.pop(None, {})
        for incident, record in sorted(self._engine.view.incident_records().items()):
            piece = INCIDENT + incident
            if piece in old and incident not in self._changed_incidents and piece not in behind:
                self._keys[None][piece] = old.pop(piece)
            else:
                yield from self._rewrite(None, piece, record, old)
        self._garbage.update(key for keys in old.values() for key in keys)
        self._changed_incidents.clear()

    def _stretch(self) -> float:
        """Return the factor on the time and records between checkpoints, which keeps their cost in proportion."""
        return max(1, len(self._changed_maps) / MAPS_PER_INTERVAL, min(self._bytes / BYTES_PER_INTERVAL, MAX_INTERVALS))

    def _rewrite(
        self, name: str | None, piece: str, content: Storable, old: dict[str, list[bytes]]
    ) -> list[KeyAndValue]:
        records = cut(state_topic.next_slot(piece, old.get(piece)), content, self._limits)
        self._keys[name][piece] = keys = [key for key, _ in records if key]
        self._starts[piece] = self._end
        self._garbage.difference_update(keys)
        self._bytes += sum(len(value or b"") for _, value in records)
        return records
