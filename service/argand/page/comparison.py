"""This module finds the machines that are unlike their peers, and those that have changed since their baselines.

Plain means would mislead, because the weather and the work differ from one week or machine to the next. So each row is
set against a reference for the same conditions, and the differences are averaged:

- Where machines move together, as inverters do under one sky, the reference is their median at the same time.
- Otherwise it is the mean of the nearest rows, among the other machines' or among those of the machine's own baseline.

A score is that average divided by the *spread*, which is the root mean square difference of the median machine. An
average of few rows is mostly noise, so its score is shrunk. A machine's *baseline* is the start of its history.
"""

import math
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from argand.summaries.rows import DAY_MS, Rows

MIN_MACHINES = 3  # A comparison with peers needs this many machines, including the one that is judged.
TOGETHER = 0.5  # Machines move together if their median at each time leaves less than this share of the variance.
NEIGHBOURS, MAX_CANDIDATES = 5, 300  # A reference is the mean of this many nearest rows, in a sample of this size.
BASELINE_SHARE, LONGEST_BASELINE_MS = 0.25, 7 * DAY_MS  # The baseline is this first part of the history.
RECENT_SHARE, LONGEST_RECENT_MS = 0.1, 2 * DAY_MS  # It is compared with this last part.
MIN_SPREAD = 0.02  # A spread is at least this share of the sensor's own, so that rounding errors get no score.
# With this shrinkage, the score of pure noise has a standard deviation of about 1/4 at most, however few the rows.
PRIOR_ROWS = 16
CELLS_AT_ONCE = 2_000_000  # The search for neighbours holds about this many differences in memory.

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]


class Difference(NamedTuple):
    """This is how one machine differs from its reference. Each array has a value for each sensor."""

    machine: int
    values: Floats
    references: Floats
    scores: Floats
    distance: float | None = None  # This is how far the machine lies from its reference on the map.
    baseline_ms: tuple[int, int] | None = None
    recent_ms: tuple[int, int] | None = None


class Comparison:
    """This compares machines that have the same sensors, after merging their rows into buckets of `width_ms`.

    The `series` field of each row must hold the id of its machine.
    """

    def __init__(self, rows: Rows, width_ms: int) -> None:
        with warnings.catch_warnings(action="ignore"):
            self._load(rows.without("mode").merged(width_ms))
            self._references = self._medians_at_each_time(width_ms)
            self.are_together = self._move_together()
            if not self.are_together:
                self._load(rows.merged(width_ms))

    def unlike_peers(self) -> list[Difference]:
        """Return how each machine differs from the others."""
        if len(self._machines) < MIN_MACHINES:
            return []
        with warnings.catch_warnings(action="ignore"):
            references = self._references if self.are_together else self._nearest_of_others()
            differences = self._table - references
            offsets, values = self._means(differences), self._means(self._table)
            offsets -= np.nanmedian(offsets, axis=0)
            spreads = np.fmax(np.sqrt(np.nanmedian(self._means(differences**2), axis=0))[:-2], self._min_spreads)
            # The spreads come from the same rows as the offsets, which costs a degree of freedom.
            shrinkages = [[_shrinkage(rows.stop - rows.start - 1)] for rows in self._rows_of_each]
            scores = offsets[:, :-2] / spreads * shrinkages
            return [
                Difference(machine, own[:-2], (own - offset)[:-2], score, float(np.hypot(*offset[-2:])))
                for machine, own, offset, score in zip(self._machines.tolist(), values, offsets, scores, strict=True)
            ]

    def changed(self) -> list[Difference]:
        """Return how each machine's recent rows differ from its baseline, if the two do not overlap."""
        with warnings.catch_warnings(action="ignore"):
            windows = [self._windows(rows) for rows in self._rows_of_each]
            baselines = self._sample(np.concatenate([baseline for baseline, _ in windows]))
            changes = [
                self._change(machine, baseline, recent, baselines)
                for machine, (baseline, recent) in zip(self._machines.tolist(), windows, strict=True)
                if baseline[-1] < recent[0]
            ]
            if not changes:
                return []
            spreads = np.fmax(np.nanmedian([spread for _, spread in changes], axis=0), self._min_spreads)
            return [each._replace(scores=each.scores / spreads) for each, _ in changes]

    def _load(self, rows: Rows) -> None:
        """Lay the rows out as a table, with a column for each sensor and then two for the map's coordinates."""
        self._head, self._weights = rows.head, rows.head["readings"].astype(np.float64)
        self._table = np.column_stack([rows.mean, rows.head["re"], rows.head["im"]]).astype(np.float64)
        self._machines, self._starts = np.unique(rows.head["series"], return_index=True)
        self._rows_of_each = list(map(slice, self._starts.tolist(), [*self._starts[1:].tolist(), rows.size]))
        sensors = self._table[:, :-2]
        spreads = np.fmax(np.nanstd(sensors, axis=0), np.nanmean(rows.high - rows.low, axis=0) / 4)
        self._min_spreads = np.where(spreads > 0, MIN_SPREAD * spreads, np.inf)
        standard = (sensors - np.nanmean(sensors, axis=0)) / np.where(spreads > 0, spreads, np.inf)
        self._standard = np.nan_to_num(standard).astype(np.float32)

    def _medians_at_each_time(self, width_ms: int) -> Floats:
        """Return, for each row, the median of all rows in its bucket, or NaN if too few machines have one."""
        times = np.unique(self._head["first_ms"] // width_ms, return_inverse=True)[1]
        order, medians = np.argsort(times, kind="stable"), np.full_like(self._table, np.nan)
        for rows in np.split(order, 1 + np.flatnonzero(np.diff(times[order]))):
            if len(rows) >= MIN_MACHINES:
                medians[rows] = np.nanmedian(self._table[rows], axis=0)
        return medians

    def _move_together(self) -> bool:
        """Say whether most rows have a median at their time, and subtracting it removes most of the variance."""

        def variances(table: Floats) -> Floats:
            return np.nanmedian(self._means(table**2) - self._means(table) ** 2, axis=0)[:-2]

        centred = self._table - np.nanmean(self._table, axis=0)
        shares_left = variances(self._table - self._references) / variances(centred)
        return bool(np.isfinite(self._references[:, -1]).mean() > TOGETHER > np.nanmedian(shares_left))

    def _means(self, table: Floats) -> Floats:
        """Return each machine's mean of each column."""
        weights = np.isfinite(table) * self._weights[:, None]
        sums = np.add.reduceat(np.nan_to_num(table) * weights, self._starts)
        return np.asarray(sums / np.add.reduceat(weights, self._starts))

    def _sample(self, rows: Indices) -> Indices:
        return rows if len(rows) <= MAX_CANDIDATES else np.random.default_rng(0).choice(rows, MAX_CANDIDATES, False)

    def _nearest_of_others(self) -> Floats:
        rows, series = np.arange(len(self._table)), self._head["series"]
        candidates = self._sample(rows)
        parts = np.array_split(rows, 1 + self._standard.size * len(candidates) // CELLS_AT_ONCE)
        return np.concatenate(
            [self._nearest(each, candidates, NEIGHBOURS, series[each, None] == series[candidates]) for each in parts]
        )

    def _nearest(self, rows: Indices, candidates: Indices, most: int, is_barred: Mask | bool = False) -> Floats:
        """Return the mean of each row's `most` nearest candidates, leaving out the pairs that are barred.

        The distance is the Manhattan distance, which one bad sensor distorts less than it would the Euclidean.
        """
        gaps = np.abs(self._standard[rows, None] - self._standard[candidates])
        distances = np.where(is_barred, np.inf, gaps @ np.ones(gaps.shape[2], gaps.dtype))
        nearest = np.argpartition(distances, min(most, len(candidates)) - 1, axis=1)[:, :most]
        is_usable = np.isfinite(np.take_along_axis(distances, nearest, axis=1))
        found = np.where(is_usable[..., None], self._table[candidates[nearest]], np.nan)
        return np.asarray(found[:, 0] if most == 1 else np.nanmean(found, axis=1))

    def _windows(self, own: slice) -> tuple[Indices, Indices]:
        """Return the rows of a machine's baseline, and its recent ones."""
        rows, times = np.arange(own.start, own.stop), self._head["first_ms"][own]
        first_ms, last_ms = int(times.min()), int(times.max())
        baseline = rows[times <= first_ms + min(BASELINE_SHARE * (last_ms - first_ms), LONGEST_BASELINE_MS)]
        return baseline, rows[times >= last_ms - min(RECENT_SHARE * (last_ms - first_ms), LONGEST_RECENT_MS)]

    def _change(
        self, machine: int, baseline: Indices, recent: Indices, baselines: Indices
    ) -> tuple[Difference, Floats]:
        """Return a machine's change, with its scores still in the sensors' units, and the spreads of its baseline."""
        if self.are_together:
            before, now = (self._table[each] - self._references[each] for each in (baseline, recent))
        else:
            # Entering a mode that its own baseline lacks is no change, so it borrows its peers' rows for such modes.
            modes = self._head["mode"]
            is_borrowed = (modes[baselines, None] != modes[baseline]).all(axis=1)
            now = self._table[recent] - self._nearest(recent, np.concatenate([baseline, baselines[is_borrowed]]), 1)
            before = self._table[baseline] - self._nearest(baseline, baseline, 1, baseline[:, None] == baseline)
        start = self._mean(before, baseline) if self.are_together else 0.0
        shift, values = (self._mean(now, recent) - start)[:-2], self._mean(self._table[recent], recent)[:-2]
        spans = [
            (int(self._head["first_ms"][each].min()), int(self._head["last_ms"][each].max()))
            for each in (baseline, recent)
        ]
        spreads = np.sqrt(self._mean((before - start) ** 2, baseline))[:-2]
        return Difference(machine, values, values - shift, shift * _shrinkage(len(recent)), None, *spans), spreads

    def _mean(self, table: Floats, rows: Indices) -> Floats:
        weights = np.isfinite(table) * self._weights[rows, None]
        return np.asarray(np.nansum(table * weights, axis=0) / weights.sum(axis=0))


def _shrinkage(row_count: int) -> float:
    """Return the factor, from 0 to 1, that shrinks a score which rests on this many rows."""
    return math.sqrt(row_count / (row_count + PRIOR_ROWS))
