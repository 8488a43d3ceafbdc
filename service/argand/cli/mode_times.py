"""Adds up how long machines stayed in each mode, for the summary of `argand map`."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from operator import attrgetter

from argand.engine.modes import ModeChange
from argand.engine.results import ClusterChange
from argand.readings.times import span_text

stay_of = attrgetter("map", "left", "lasted_readings", "lasted_ms")  # A change of mode describes the stay it ends.


@dataclass
class Lengths:
    """A histogram of the lengths of stays. Each is rounded to two significant figures, which bounds the memory."""

    total: float = 0
    counts: Counter[float] = field(default_factory=Counter)

    def add(self, length: float, count: int) -> None:
        self.total += length * count
        self.counts[_to_two_figures(length)] += count

    def absorb(self, other: "Lengths") -> None:
        self.total += other.total
        self.counts += other.counts

    def median(self) -> float:
        lengths = sorted(self.counts)
        so_far = accumulate(self.counts[length] for length in lengths)
        return next(length for length, count in zip(lengths, so_far, strict=True) if 2 * count >= self.counts.total())


class ModeTimes:
    """The stays in the modes of one map. When a mode is merged, its time goes to the mode that absorbed it."""

    def __init__(self) -> None:
        self._ms: defaultdict[int | None, Lengths] = defaultdict(Lengths)
        self._readings: defaultdict[int | None, Lengths] = defaultdict(Lengths)
        self._heirs: dict[int | None, int | None] = {}

    def add(self, mode: int | None, readings: int, ms: int | None, count: int = 1) -> None:
        """Add `count` stays of this length."""
        self._readings[mode].add(readings, count)
        if ms is not None:
            self._ms[mode].add(ms, count)

    def follow(self, changes: Iterable[ClusterChange]) -> None:
        self._heirs |= {change.cluster: change.other for change in changes if change.event in ("merged", "retired")}

    def finish(self, going_on: Iterable[ModeChange]) -> dict[int | None, str]:
        """Count the stays that have not ended too, and describe each mode."""
        for change in going_on:
            self.add(change.left, change.lasted_readings, change.lasted_ms)
        is_timed = _count(self._ms.values()) == _count(self._readings.values()) and _total(self._ms.values()) > 0
        by_mode = self._ms if is_timed else self._readings
        for gone, heir in self._heirs.items():
            if gone in by_mode:
                by_mode[heir].absorb(by_mode.pop(gone))
        total = _total(by_mode.values())
        return {
            mode: f"{lengths.total / total:.1%} of the {'time' if is_timed else 'readings'}, usually for "
            + (span_text(lengths.median()) if is_timed else f"{lengths.median():,.0f} reading(s)")
            + " at a stretch"
            for mode, lengths in by_mode.items()
        }


@lru_cache(maxsize=1024)
def _to_two_figures(length: float) -> float:
    return length if length < 100 else float(f"{length:.2g}")


def _count(modes: Iterable[Lengths]) -> int:
    return sum(lengths.counts.total() for lengths in modes)


def _total(modes: Iterable[Lengths]) -> float:
    return sum(lengths.total for lengths in modes)
