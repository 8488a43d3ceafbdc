"""These counters record what the process has done. The service writes them, and the HTTP endpoints read them."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from argand.engine.output import Output
from argand.engine.view import EngineView
from argand.telemetry.committed import CommittedTotals

MAP_ERROR_WINDOW = 1000  # `map_error` is a moving average (EWMA) over about this many readings.


class Histogram:
    """This histogram counts a whole batch at once, since a call for each message would cost more than the model."""

    def __init__(self, *upper_bounds: float) -> None:
        self.upper_bounds = upper_bounds
        self.counts = np.zeros(len(upper_bounds) + 1, np.int64)
        self.total = 0.0

    def observe(self, values: ArrayLike) -> None:
        self.counts += np.bincount(np.searchsorted(self.upper_bounds, values), minlength=len(self.counts))
        self.total += float(np.sum(values))


class ShardStats:
    """These are one shard's gauges. Create them only while its engine has nothing uncommitted."""

    def __init__(self, view: EngineView) -> None:
        self.committed = CommittedTotals(view)
        self.lag: int | None = None
        self.is_feed_out = False
        self.checkpoint_due_time_s: float | None = None  # It is None if the last commit was a checkpoint.


@dataclass
class ServiceStats:
    messages: Counter[str] = field(default_factory=lambda: Counter(mapped=0, rejected=0, skipped=0))
    errors: Counter[str] = field(default_factory=Counter)
    map_error: float = 0.0
    latency_s: Histogram = field(
        default_factory=lambda: Histogram(0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 10, 60, 600)
    )
    checkpoint_s: Histogram = field(default_factory=lambda: Histogram(0.01, 0.05, 0.1, 0.5, 1, 5, 30))
    last_checkpoint_time_s: float = 0.0
    forwarded_records: int = 0
    unlearned_records: int = 0
    expired_offsets: int = 0
    unwatched_readings: int = 0
    late_readings: int = 0
    unknown_values: int = 0
    shards: dict[int, ShardStats] = field(default_factory=dict)  # Only those that are being served are here.
    incidents: int = 0
    ready: bool = False
    stuck: dict[str, str] = field(default_factory=dict)  # This has the cause for each part that keeps failing.
    # This has the monotonic time of each running loop's last iteration.
    heartbeats_s: dict[str, float] = field(default_factory=dict)

    @property
    def lag(self) -> int | None:
        lags = [shard.lag for shard in self.shards.values() if shard.lag is not None]
        return sum(lags) if lags else None

    def count(self, output: Output) -> None:
        """Count what has been committed."""
        tally = output.tally
        self.incidents += sum(alert.event == "opened" for alert in output.alerts)
        self.unwatched_readings += output.unwatched_readings
        self.late_readings += output.late_readings
        self.unknown_values += output.unknown_values.total()
        self.errors.update(notice.kind for notice in output.notices)
        self.errors.update(tally.rejected)
        self.messages.update(tally.by_outcome())
        if tally.mapped:
            weight = min(1.0, tally.mapped / min(self.messages["mapped"], MAP_ERROR_WINDOW))
            self.map_error += weight * (tally.error_sum / tally.mapped - self.map_error)
