"""This module finds the machines that are unlike their peers, and those that have changed since their baselines.

Plain means would mislead, because the weather and the work differ from one week or machine to the next. So each row is
set against a reference for the same conditions, and the differences are averaged:

- Where machines move together, as inverters do under one sky, the reference is their median at the same time.
- Otherwise it is the mean of the nearest rows, among the other machines' or among those of the machine's own baseline.

A score is that average in *spreads*: the differences that are usual for such a machine. An average of few
rows is mostly noise, so its score is shrunk.
"""

import math
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from argand.summaries.rows import DAY_MS, Rows

FEWEST_PEERS = 3
TOGETHER = 0.5  # Machines move together if their median at each time leaves less than this share of the variance.
NEIGHBOURS, MOST_CANDIDATES = 5, 300
BASELINE_SHARE, LONGEST_BASELINE_MS = 0.25, 7 * DAY_MS
RECENT_SHARE, LONGEST_RECENT_MS = 0.1, 2 * DAY_MS
LEAST_SPREAD = 0.02  # This is a share of the sensor's own spread, so that rounding errors get no score.
PRIOR_ROWS = (
    16  # With this, the score of pure noise has a standard deviation of about 1/4 at most, however few the rows.
)
CELLS_AT_ONCE = 2_000_000

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Places = NDArray[np.intp]


class Difference(NamedTuple):
    """Each array has a value for each sensor."""

    machine: int
    values: Floats
    references: Floats
    scores: Floats
    distance: float | None = None  # This is how far it lies from its reference on the map.
    baseline_ms: tuple[int, int] | None = None
    recent_ms: tuple[int, int] | None = None


class Comparison:
    """The rows are of machines with the same sensors, and their `series` are those machines."""

    def __init__(self, rows: Rows, width_ms: int) -> None:
        with warnings.catch_warnings(action="ignore"):
            self._use(rows.without("mode").merged(width_ms))
            self._references = self._medians_at_each_time(width_ms)
            self.are_together = self._move_together()
            if not self.are_together:
                self._use(rows.merged(width_ms))

    def unlike_peers(self) -> list[Difference]:
        if len(self._machines) < FEWEST_PEERS:
            return []
        with warnings.catch_warnings(action="ignore"):
            references = self._references if self.are_together else self._nearest_of_others()
            differences = self._table - references
            offsets, values = self._means(differences), self._means(self._table)
            offsets -= np.nanmedian(offsets, axis=0)
            spreads = np.fmax(np.sqrt(np.nanmedian(self._means(differences**2), axis=0))[:-2], self._least_spreads)
            # The spreads come from the same rows as the offsets, which costs a degree of freedom.
            scores = offsets[:, :-2] / spreads * [[_trust(rows.stop - rows.start - 1)] for rows in self._rows_of_each]
            return [
                Difference(machine, own[:-2], (own - offset)[:-2], score, float(np.hypot(*offset[-2:])))
                for machine, own, offset, score in zip(self._machines.tolist(), values, offsets, scores, strict=True)
            ]

    def changed(self) -> list[Difference]:
        with warnings.catch_warnings(action="ignore"):
            windows = [self._windows(rows) for rows in self._rows_of_each]
            baselines = self._some(np.concatenate([baseline for baseline, _ in windows]))
            changes = [
                self._change(machine, baseline, recent, baselines)
                for machine, (baseline, recent) in zip(self._machines.tolist(), windows, strict=True)
                if baseline[-1] < recent[0]
            ]
            if not changes:
                return []
            spreads = np.fmax(np.nanmedian([spread for _, spread in changes], axis=0), self._least_spreads)
            return [each._replace(scores=each.scores / spreads) for each, _ in changes]

    def _use(self, rows: Rows) -> None:
        """The table has a column for each sensor, and then the two coordinates."""
        self._head, self._weights = rows.head, rows.head["readings"].astype(np.float64)
        self._table = np.column_stack([rows.mean, rows.head["re"], rows.head["im"]]).astype(np.float64)
        self._machines, self._starts = np.unique(rows.head["series"], return_index=True)
        self._rows_of_each = list(map(slice, self._starts.tolist(), [*self._starts[1:].tolist(), rows.size]))
        sensors = self._table[:, :-2]
        spreads = np.fmax(np.nanstd(sensors, axis=0), np.nanmean(rows.high - rows.low, axis=0) / 4)
        self._least_spreads = np.where(spreads > 0, LEAST_SPREAD * spreads, np.inf)
        standard = (sensors - np.nanmean(sensors, axis=0)) / np.where(spreads > 0, spreads, np.inf)
        self._standard = np.nan_to_num(standard).astype(np.float32)

    def _medians_at_each_time(self, width_ms: int) -> Floats:
        times = np.unique(self._head["first_ms"] // width_ms, return_inverse=True)[1]
        order, medians = np.argsort(times, kind="stable"), np.full_like(self._table, np.nan)
        for rows in np.split(order, 1 + np.flatnonzero(np.diff(times[order]))):
            if len(rows) >= FEWEST_PEERS:
                medians[rows] = np.nanmedian(self._table[rows], axis=0)
        return medians

    def _move_together(self) -> bool:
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

    def _some(self, rows: Places) -> Places:
        return rows if len(rows) <= MOST_CANDIDATES else np.random.default_rng(0).choice(rows, MOST_CANDIDATES, False)

    def _nearest_of_others(self) -> Floats:
        rows, series = np.arange(len(self._table)), self._head["series"]
        candidates = self._some(rows)
        parts = np.array_split(rows, 1 + self._standard.size * len(candidates) // CELLS_AT_ONCE)
        return np.concatenate(
            [self._nearest(each, candidates, NEIGHBOURS, series[each, None] == series[candidates]) for each in parts]
        )

    def _nearest(self, rows: Places, candidates: Places, most: int, is_barred: Mask | bool = False) -> Floats:
        """Return the mean of each row's nearest candidates. The Manhattan distance resists one bad sensor."""
        gaps = np.abs(self._standard[rows, None] - self._standard[candidates])
        distances = np.where(is_barred, np.inf, gaps @ np.ones(gaps.shape[2], gaps.dtype))
        nearest = np.argpartition(distances, min(most, len(candidates)) - 1, axis=1)[:, :most]
        is_usable = np.isfinite(np.take_along_axis(distances, nearest, axis=1))
        found = np.where(is_usable[..., None], self._table[candidates[nearest]], np.nan)
        return np.asarray(found[:, 0] if most == 1 else np.nanmean(found, axis=1))

    def _windows(self, own: slice) -> tuple[Places, Places]:
        """Return the rows of a machine's baseline, and its recent ones."""
        rows, times = np.arange(own.start, own.stop), self._head["first_ms"][own]
        first_ms, last_ms = int(times.min()), int(times.max())
        baseline = rows[times <= first_ms + min(BASELINE_SHARE * (last_ms - first_ms), LONGEST_BASELINE_MS)]
        return baseline, rows[times >= last_ms - min(RECENT_SHARE * (last_ms - first_ms), LONGEST_RECENT_MS)]

    def _change(self, machine: int, baseline: Places, recent: Places, baselines: Places) -> tuple[Difference, Floats]:
        """Return a machine's change, with its scores still in the sensors' units, and the spreads of its baseline."""
        if self.are_together:
            before, now = (self._table[each] - self._references[each] for each in (baseline, recent))
        else:
            # It is no change to enter a mode that only its peers happened to be in during their baselines.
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
        return Difference(machine, values, values - shift, shift * _trust(len(recent)), None, *spans), spreads

    def _mean(self, table: Floats, rows: Places) -> Floats:
        weights = np.isfinite(table) * self._weights[rows, None]
        return np.asarray(np.nansum(table * weights, axis=0) / weights.sum(axis=0))


def _trust(row_count: int) -> float:
    return math.sqrt(row_count / (row_count + PRIOR_ROWS))
