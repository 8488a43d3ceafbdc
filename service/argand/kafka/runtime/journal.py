"""What a shard adds to the state topic with each commit: usually its progress, and now and then a checkpoint."""

from collections.abc import Iterator, Mapping, Sequence

from argand.engine.engine import Engine
from argand.engine.state.migrations import VERSION
from argand.kafka.ports import KeyAndValue, Partition
from argand.kafka.runtime import state_topic
from argand.kafka.runtime.state_topic import Head, Progress, ShardConfig, Slice

MAX_REPLAY_RECORDS = 200_000  # bounds the time that a takeover spends replaying
MAPS_PER_INTERVAL = 100


class Journal:
    def __init__(self, engine: Engine, config: ShardConfig, last_checkpoint: int, interval_s: float) -> None:
        self._engine, self._config, self._interval_s = engine, config, interval_s
        self.changed_maps: set[str] = set()  # since the last checkpoint
        self._number, self._time_s = last_checkpoint, 0.0
        self._commits = self._records = 0

    @property
    def has_progress(self) -> bool:
        return self._commits > 0

    @property
    def due_time_s(self) -> float:
        return self._time_s + self._interval_s * self._stretch()

    def checkpoint_is_due(self, now_s: float) -> bool:
        return self.has_progress and (now_s >= self.due_time_s or self._records >= MAX_REPLAY_RECORDS * self._stretch())

    def _stretch(self) -> float:
        """Many changed maps stretch both limits, which keeps the bytes written in proportion."""
        return max(1, len(self.changed_maps) / MAPS_PER_INTERVAL)

    def progress(self, slices: Sequence[Slice], readings: int) -> list[KeyAndValue]:
        self._commits += 1
        self._records += readings
        return state_topic.progress_records(self._commits - 1, Progress(self._number, list(slices)))

    def checkpoint(self, offsets: Mapping[Partition, int], now_s: float) -> Iterator[KeyAndValue]:
        """Encoded as it is sent, so that many maps need no second copy. The engine must rest until then."""
        self._number, self._time_s = self._number + 1, now_s
        self._commits = self._records = 0
        for name in sorted(self.changed_maps):
            yield from state_topic.map_records(name, self._engine.snapshot_atlas(name))
        self.changed_maps.clear()
        map_count, snapshot = self._engine.view.atlas_count, self._engine.snapshot(with_maps=False)
        yield from state_topic.head_records(
            Head(self._number, self._config, dict(offsets), map_count, snapshot, VERSION)
        )
