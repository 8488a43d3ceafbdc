"""What the process has done so far. The loop writes it, and the HTTP endpoints read it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from argand.engine.engine import Engine
from argand.engine.results import Outcome, Result
from argand.engine.sampler import Sampler
from argand.readings.reading import Rejected, quoted

MAP_ERROR_WINDOW = 1000  # readings


class Histogram:
    """Counts whole batches at once, since one call a message would cost more than the model does."""

    def __init__(self, *upper_bounds: float) -> None:
        self.upper_bounds = upper_bounds
        self.counts = np.zeros(len(upper_bounds) + 1, np.int64)
        self.total = 0.0

    def observe(self, values: ArrayLike) -> None:
        self.counts += np.bincount(np.searchsorted(self.upper_bounds, values), minlength=len(self.counts))
        self.total += float(np.sum(values))


@dataclass
class Activity:
    messages: Counter[str] = field(default_factory=lambda: Counter(mapped=0, rejected=0, skipped=0))
    errors: Counter[str] = field(default_factory=Counter)
    map_error: float = 0.0
    lag_by_shard: dict[int, int] = field(default_factory=dict)
    latency_s: Histogram = field(
        default_factory=lambda: Histogram(0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 10, 60, 600)
    )
    checkpoint_s: Histogram = field(default_factory=lambda: Histogram(0.01, 0.05, 0.1, 0.5, 1, 5, 30))
    last_checkpoint_time_s: float = 0.0
    forwarded_records: int = 0
    unlearned_records: int = 0
    expired_offsets: int = 0
    engines: dict[int, Engine] = field(default_factory=dict)  # by shard
    shard_count: int = 1  # of the whole service
    checkpoint_due_times_s: dict[int, float] = field(default_factory=dict)  # by shard, while it has unsaved progress
    incidents: int = 0
    sampler: Sampler = field(default_factory=Sampler)
    ready: bool = False
    # For each loop that should be turning, when it last did, on the monotonic clock.
    heartbeats_s: dict[str, float] = field(default_factory=dict)

    def count(self, outcomes: Sequence[Outcome]) -> None:
        self.sampler.observe(outcomes)
        errors = [outcome.error for outcome in outcomes if type(outcome) is Result]
        self.messages["mapped"] += len(errors)
        if len(errors) < len(outcomes):
            kinds = [outcome.kind for outcome in outcomes if isinstance(outcome, Rejected)]
            self.errors.update(kinds)
            self.messages.update(rejected=len(kinds), skipped=len(outcomes) - len(errors) - len(kinds))
        if errors:
            weight = min(1.0, len(errors) / min(self.messages["mapped"], MAP_ERROR_WINDOW))
            self.map_error += weight * (sum(errors) / len(errors) - self.map_error)

    def take_new_fields(self, engine: Engine) -> list[str]:
        """Count the fields that the engine has met for the first time and does not use, and say so for each."""
        notes = [
            f"the field {quoted(name)} came after the map's features were settled, and is left out"
            for name in engine.new_fields
        ]
        self.errors["new_field"] += len(notes)
        engine.new_fields.clear()
        return notes
