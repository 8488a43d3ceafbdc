"""What a shard adds to the state topic with each commit: usually its progress, and now and then a checkpoint."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from argand.engine.engine import Engine
from argand.engine.output import Output
from argand.engine.state.migrations import VERSION
from argand.engine.state.snapshot import Storable
from argand.kafka.ports import KeyAndValue, Limits, Partition
from argand.kafka.runtime import state_topic
from argand.kafka.runtime.chunks import cut
from argand.kafka.runtime.state_topic import INCIDENT, Head, Place, Progress, ShardConfig, StateIndex, Step

MAX_REPLAY_RECORDS = 200_000  # bounds the time that a takeover spends replaying
MAPS_PER_INTERVAL = 100
BYTES_PER_INTERVAL, MOST_INTERVALS = 32 * 1024 * 1024, 20
# How far behind the end of the log a piece may fall before it is rewritten. That bounds what a restore reads, and a
# large state is allowed more so that rewriting it takes a fixed share of the time.
LEAST_SPAN_OFFSETS, SPAN_OFFSETS_A_PIECE = 20_000, 100


class Journal:
    def __init__(
        self, engine: Engine, config: ShardConfig, index: StateIndex, number: int, interval_s: float, limits: Limits
    ) -> None:
        """It goes on from the checkpoint of that `number`, whose pieces are in the `index`."""
        self._engine, self._config, self._interval_s, self._limits = engine, config, interval_s, limits
        self._number, self._time_s = number, 0.0
        self._commits = self._records = self._bytes = 0
        self._changed_maps: set[str] = set()  # since the last checkpoint
        self._changed_blocks: set[tuple[str, int]] = set()
        self._changed_incidents: set[str] = set()
        # Those in use, by map group and piece. Incidents belong to no map group.
        self._keys: defaultdict[str | None, dict[str, list[bytes]]] = defaultdict(dict)
        self._starts: dict[str, int] = {}  # for each piece in use, an offset that it does not lie before
        self._end = index.end  # what is written next does not lie before this
        # The first checkpoint after an upgrade rewrites every piece, so that no fleet has blocks of two formats.
        self._is_upgrading = (head := index.head()) is not None and head.format < VERSION
        self._garbage = set(index.offsets)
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
        self._changed_maps |= output.changed_maps
        self._changed_blocks |= output.changed_blocks
        self._changed_incidents |= output.changed_incidents

    def checkpoint_is_due(self, now_s: float) -> bool:
        return self.has_progress and (now_s >= self.due_time_s or self._records >= MAX_REPLAY_RECORDS * self._stretch())

    def progress(
        self, steps: Sequence[Step], without_schema: list[Place], readings: int, is_summarised: bool
    ) -> list[KeyAndValue]:
        self._commits += 1
        self._records += readings
        progress = Progress(self._number, list(steps), without_schema, is_summarised)
        return cut(f"progress/{self._commits - 1}", progress, self._limits)

    def pieces(self, last_offset: int) -> Iterator[KeyAndValue]:
        """What has changed or fallen behind, encoded as it is sent. The engine must rest until the `head` is taken."""
        self._bytes, self._end = 0, max(self._end, last_offset)
        oldest = self._end - max(LEAST_SPAN_OFFSETS, SPAN_OFFSETS_A_PIECE * len(self._starts))
        behind = {piece for piece, start in self._starts.items() if start < oldest or self._is_upgrading}
        self._is_upgrading = False
        self._changed_maps |= {state_topic.map_group_of(piece) for piece in behind if not piece.startswith(INCIDENT)}
        for name in sorted(self._changed_maps):
            old, stored = self._keys.pop(name, {}), self._engine.snapshot_map_group(name, with_blocks=False)
            if stored:
                yield from self._rewrite(name, state_topic.map_piece(name), stored, old)
            for each in stored.maps if stored else ():
                for number, machines in enumerate(each.fleet.blocks()):
                    piece = state_topic.block_piece(name, each.id, number)
                    if piece in old and (each.id, number) not in self._changed_blocks and piece not in behind:
                        self._keys[name][piece] = old.pop(piece)
                    else:
                        yield from self._rewrite(name, piece, self._engine.snapshot_block(name, each.id, machines), old)
            self._garbage.update(key for keys in old.values() for key in keys)
        self._changed_maps.clear()
        self._changed_blocks.clear()
        yield from self._incidents(behind)
        self._starts = {piece: self._starts[piece] for pieces in self._keys.values() for piece in pieces}

    def head(self, offsets: Mapping[Partition, int], now_s: float) -> list[KeyAndValue]:
        """It ends the checkpoint, and deletes what that has replaced."""
        self._number, self._time_s = self._number + 1, now_s
        self._commits = self._records = 0
        map_count, snapshot = self._engine.view.map_group_count, self._engine.snapshot(with_maps=False)
        start = min(self._starts.values(), default=self._end)
        head = Head(self._number, self._config, dict(offsets), map_count, snapshot, VERSION, start)
        garbage, self._garbage = sorted(self._garbage), set()
        return cut("head", head, self._limits) + [(key, None) for key in garbage]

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
        """Many changed maps or a large last checkpoint stretch both limits, which keeps the bytes in proportion."""
        return max(
            1, len(self._changed_maps) / MAPS_PER_INTERVAL, min(self._bytes / BYTES_PER_INTERVAL, MOST_INTERVALS)
        )

    def _rewrite(
        self, name: str | None, piece: str, content: Storable, old: dict[str, list[bytes]]
    ) -> list[KeyAndValue]:
        records = cut(state_topic.next_place(piece, old.get(piece)), content, self._limits)
        self._keys[name][piece] = keys = [key for key, _ in records if key]
        self._starts[piece] = self._end
        self._garbage.difference_update(keys)
        self._bytes += sum(len(value or b"") for _, value in records)
        return records
