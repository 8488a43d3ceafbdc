"""How long machines stayed in each mode, worked out from their results."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate

from argand.engine.results import Result

UNITS_MS = {"days": 86_400_000, "hours": 3_600_000, "minutes": 60_000, "seconds": 1000, "ms": 1}


@dataclass(slots=True)
class Stay:
    mode: int | None
    first_ms: int | None
    last_ms: int | None
    readings: int = 0


@dataclass
class Lengths:
    """Stays in one unit. They are counted to two figures, which bounds the memory."""

    total: float = 0
    counts: Counter[float] = field(default_factory=Counter)

    def add(self, length: float) -> None:
        self.total += length
        self.counts[length if length < 100 else float(f"{length:.2g}")] += 1

    def absorb(self, other: "Lengths") -> None:
        self.total += other.total
        self.counts += other.counts

    def median(self) -> float:
        lengths = sorted(self.counts)
        so_far = accumulate(self.counts[length] for length in lengths)
        return next(length for length, count in zip(lengths, so_far, strict=True) if 2 * count >= self.counts.total())


class ModeTimes:
    """For one map. A machine counts from its first mode on, and a merged mode's time goes to its heir."""

    def __init__(self) -> None:
        self._stays: dict[str | None, Stay] = {}
        self._ms: defaultdict[int | None, Lengths] = defaultdict(Lengths)
        self._readings: defaultdict[int | None, Lengths] = defaultdict(Lengths)
        self._heirs: dict[int | None, int | None] = {}

    def add(self, result: Result) -> None:
        stay = self._stays.get(result.key)
        if stay is None and result.mode is not None:
            stay = self._stays[result.key] = Stay(result.mode, result.ts, result.ts)
        if stay is not None:
            stay.last_ms = result.ts
            if stay.mode != result.mode:
                self._end(stay)
                stay.mode, stay.first_ms, stay.readings = result.mode, result.ts, 0
            stay.readings += 1
        for change in result.cluster_changes:
            if change.event in ("merged", "retired"):
                self._heirs[change.cluster] = change.other

    def finish(self) -> dict[int | None, str]:
        """End every stay, and describe each mode."""
        for stay in self._stays.values():
            self._end(stay)
        self._stays.clear()
        is_timed = _count(self._ms.values()) == _count(self._readings.values()) and _total(self._ms.values()) > 0
        by_mode = self._ms if is_timed else self._readings
        for gone, heir in self._heirs.items():
            if gone in by_mode:
                by_mode[heir].absorb(by_mode.pop(gone))
        total = _total(by_mode.values())
        return {
            mode: f"the mode for {lengths.total / total:.1%} of the {'time' if is_timed else 'readings'}, usually for "
            + (_duration(lengths.median()) if is_timed else f"{lengths.median():,.0f} reading(s)")
            + " at a stretch"
            for mode, lengths in by_mode.items()
        }

    def _end(self, stay: Stay) -> None:
        self._readings[stay.mode].add(stay.readings)
        if stay.first_ms is not None and stay.last_ms is not None:
            self._ms[stay.mode].add(max(stay.last_ms - stay.first_ms, 0))


def _count(modes: Iterable[Lengths]) -> int:
    return sum(lengths.counts.total() for lengths in modes)


def _total(modes: Iterable[Lengths]) -> float:
    return sum(lengths.total for lengths in modes)


def _duration(ms: float) -> str:
    unit = next((unit for unit, size in UNITS_MS.items() if ms >= 2 * size), "ms")
    return f"{ms / UNITS_MS[unit]:,.{int(ms < 10 * UNITS_MS[unit])}f} {unit}"
