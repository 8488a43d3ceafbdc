"""This module holds the readings that have yet to be summarised, and merges them as far as it takes to stay small."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from argand.engine.output import Trace
from argand.engine.result_columns import MapColumns
from argand.machines.frame import NO_ROW
from argand.machines.table import Key
from argand.model.novelty.verdicts import ALARM, OK, WARMING
from argand.model.ticks import LATE
from argand.readings.times import FIRST_MS, LAST_MS
from argand.summaries.messages import POINT, Block, Sensors, latest_reading
from argand.summaries.rows import HEAD, HOUR_MS, MINUTE_MS, NO_MODE, SECOND_MS, Rows, grouped

# In a backlog or a large fleet, a summary's buckets widen through these steps until its rows are few enough.
SUMMARY_WIDTHS_MS = (1, 10, 100, SECOND_MS, 10 * SECOND_MS, MINUTE_MS, 5 * MINUTE_MS, 15 * MINUTE_MS, HOUR_MS)
MAX_BLOCK_CELLS = 128 * 1024  # A block has about this many rows times sensors, but may always have two rows a series.
HEAD_CELLS = 4  # A row's head takes as much room as this many sensors.
MAX_RAW_CELLS = 512 * 1024  # Readings are merged into rows whenever this many values are waiting.
SAMPLED_POINTS = 512  # This many readings are sampled for the page's pictures of the maps.


class Pending:
    """This collects the readings of all the maps that have the same sensors, until they become one `Block`."""

    def __init__(self, sensors: Sensors, finest_ms: int) -> None:
        self.sensors, self._width_ms = sensors, finest_ms
        numbers = count()
        self._series: defaultdict[str, defaultdict[Key, int]] = defaultdict(lambda: defaultdict(numbers.__next__))
        self._traces: list[Trace] = []
        self._raw_cells = 0
        self._rows: list[Rows] = []
        self._latest = np.empty(0, latest_reading(len(sensors.names)))
        self._points, self._point_series = np.empty(0, POINT), np.empty(0, np.int64)
        self._random = np.random.default_rng(0)

    def add(self, trace: Trace) -> None:
        self._traces.append(trace)
        self._raw_cells += len(trace.values) * (len(self.sensors.names) + HEAD_CELLS)
        if self._raw_cells > MAX_RAW_CELLS:
            self._condense()

    def block(self) -> Block:
        self._condense()
        named = {number: (map_id, key) for map_id, own in self._series.items() for key, number in own.items()}
        rows = self._rows[0].records().tobytes() if self._rows else b""
        return Block(self.sensors, [named[number] for number in range(len(named))], rows, self._latest.tobytes())

    def points(self, block: Block) -> Iterator[tuple[str, NDArray[np.void]]]:
        """Yield a sample of the latest readings on each map."""
        by_map = defaultdict[str, list[int]](list)
        for place, series in enumerate(self._point_series.tolist()):
            by_map[block.series[series][0]].append(place)
        return ((map_id, self._points[places]) for map_id, places in by_map.items())

    def most_unusual(self, block: Block, most: int) -> list[tuple[bool, float, Key]]:
        """Return `(is in alarm, novelty, key)` for the `most` machines whose last readings were most unusual."""
        points = self._latest["point"]
        chosen = self._latest[np.lexsort([-points["novelty"], -points["status"]])[:most]]
        return [
            (each["point"]["status"] == ALARM, each["point"]["novelty"], block.series[each["series"]][1])
            for each in chosen
        ]

    def _condense(self) -> None:
        """Merge the waiting readings into the rows."""
        traces, self._traces, self._raw_cells = [_without_untracked(each) for each in self._traces], [], 0
        if not (traces := [each for each in traces if len(each.values)]):
            return
        columns = MapColumns._make(map(_joined, zip(*(each.columns for each in traces), strict=True)))
        head = self._head(traces, columns)
        with np.errstate(over="ignore"):
            values, expected = (_joined([getattr(each, name) for each in traces], np.float32) for name in _TABLES)
        self._rows.append(self._merged_to_fit(Rows(head, values, values, values, expected)))
        if len(self._rows) > 1:
            self._rows = [self._merged_to_fit(Rows.joined(self._rows))]
        self._note_latest(head, columns, values, expected)

    def _head(self, traces: list[Trace], columns: MapColumns) -> NDArray[np.void]:
        """Return the head of a row for each reading."""
        head, series = np.empty(len(columns.re), HEAD), list[int]()
        for trace in traces:
            series += map(self._series[trace.map].__getitem__, trace.batch.keys.tolist())
        times_ms = _joined([each.batch.times_ms for each in traces]).clip(FIRST_MS, LAST_MS)  # Kafka allows any time.
        active_ms, timeliness = (_joined([each.ticks[name] for each in traces]) for name in ("active_ms", "timeliness"))
        head["series"], head["readings"], head["first_ms"], head["last_ms"] = series, 1, times_ms, times_ms
        # A late reading carries its machine's present mode, which may not be that of its own time, so it gets none.
        head["mode"] = np.where(columns.is_late, NO_MODE, np.maximum(columns.mode, NO_MODE))
        # Where several messages make one scan of a machine's sensors, both the first and the one that is judged carry
        # the time since the previous scan. Count it only for judged readings.
        head["active_ms"] = np.where(timeliness < LATE, np.nan_to_num(active_ms), 0)
        head["novelty"] = np.where(columns.is_warming, 0, np.minimum(columns.novelty, np.finfo(np.float32).max))
        head["re"], head["im"] = columns.re, columns.im
        return head

    def _merged_to_fit(self, rows: Rows) -> Rows:
        """Merge rows at the finest width that leaves few enough of them."""
        most = max(MAX_BLOCK_CELLS // (len(self.sensors.names) + HEAD_CELLS), 2 * sum(map(len, self._series.values())))
        while (
            rows.size > most
            and self._width_ms < SUMMARY_WIDTHS_MS[-1]
            and len(grouped(rows.head, self._width_ms)[1]) > most
        ):
            self._width_ms = SUMMARY_WIDTHS_MS[SUMMARY_WIDTHS_MS.index(self._width_ms) + 1]
        return rows.merged(self._width_ms)

    def _note_latest(self, head: NDArray[np.void], columns: MapColumns, *tables: NDArray[np.float32]) -> None:
        """Keep the last on-time reading of each series, and a sample of all the readings."""

        def points(rows: NDArray[np.intp]) -> NDArray[np.void]:
            found = np.empty(len(rows), POINT)
            found["ts"], found["cluster"] = head["first_ms"][rows], columns.cluster[rows]
            for name in ("re", "im", "novelty"):
                found[name] = head[name][rows]
            found["status"] = np.where(
                columns.is_in_alarm[rows], ALARM, np.where(columns.is_warming[rows], WARMING, OK)
            )
            return found

        on_time = np.flatnonzero(~columns.is_late)
        rows = on_time[_last_of_each(head["series"][on_time])]
        latest = np.empty(len(rows), self._latest.dtype)
        latest["series"], latest["point"], latest["mode"] = head["series"][rows], points(rows), head["mode"][rows]
        latest["is_warming"] = columns.is_warming[rows]
        latest["values"], latest["expected"] = (table[rows] for table in tables)
        latest = np.concatenate([self._latest, latest])
        self._latest = latest[_last_of_each(latest["series"])]
        # The choice is random, since any fixed stride misses some of the machines that report in turn.
        rows = np.sort(self._random.choice(len(head), min(len(head), SAMPLED_POINTS), replace=False))
        self._points = np.concatenate([self._points, points(rows)])[-SAMPLED_POINTS:]
        self._point_series = np.concatenate([self._point_series, head["series"][rows]])[-SAMPLED_POINTS:]


_TABLES = ("values", "expected")


def _without_untracked(trace: Trace) -> Trace:
    """Leave out the readings of machines beyond --max-keys, since there may be any number of those."""
    if trace.machines.min() != NO_ROW:
        return trace
    rows = np.flatnonzero(trace.machines != NO_ROW)
    arrays = {name: getattr(trace, name)[rows] for name in ("ticks", *_TABLES)}
    return trace._replace(
        batch=trace.batch.take(rows), columns=MapColumns._make(c[rows] for c in trace.columns), **arrays
    )


def _joined(arrays: Sequence[NDArray[Any]], dtype: type | None = None) -> NDArray[Any]:
    joined: NDArray[Any] = np.concatenate(arrays, dtype=dtype)
    return joined


def _last_of_each(series: NDArray[np.int64]) -> NDArray[np.intp]:
    """Return the last row of each series, in the order of the rows."""
    last = np.full(series.max(initial=0) + 1, -1)
    np.maximum.at(last, series, np.arange(len(series)))
    return np.sort(last[last >= 0])
