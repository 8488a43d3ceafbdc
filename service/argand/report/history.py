"""This module follows a run of `argand map`, to score its alarms and to keep its history for a report."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from argand.engine.output import Output, Trace
from argand.engine.view import EngineView
from argand.machines.alerts import Alert
from argand.page.local import LocalHistory
from argand.page.store.database import Database
from argand.readings.reading import Entry, Line, Reading
from argand.report import spans
from argand.report.failures import KnownFailures, Score
from argand.summaries.rows import DAY_MS
from argand.summaries.summariser import CENSUS_S

# The first few summaries are small enough to keep a row for each reading, since the report of a short file can show
# them all. Later ones cover more values each.
CELLS_PER_SMALL_SUMMARY, SMALL_SUMMARIES, CELLS_PER_SUMMARY = 24_000, 8, 1_000_000


class HistoryRecorder:
    """This records a run: the incidents' spans, the known failures and, given a database, the page's history.

    A reading's *place* is its time, or its line in a file with no times.
    """

    def __init__(self, view: EngineView, database: Database | None, has_failures: bool) -> None:
        self._view, self._places = view, spans.Places()
        self._history = database and LocalHistory(database, view, finest_ms=1)
        self._failures = KnownFailures() if has_failures else None
        self._spans: dict[str, spans.Span] = {}
        # These were open at the start, and take their place from the first reading.
        self._inherited: list[Alert] = []
        self._days: dict[int, tuple[int, int]] = {}  # This has the first and last place of each day.
        self._cells = self._summaries = self._last_place = 0
        self.score: Score | None = None

    @property
    def is_timed(self) -> bool:
        return self._places.is_timed

    def begin(self) -> None:
        """Note the incidents that a checkpoint or an earlier pass has left open."""
        self._inherited = self._view.open_incidents()

    def add(self, rows: Iterable[tuple[Line, Entry]], output: Output) -> None:
        """Record a batch of rows, and the engine's output for them."""
        places, alerts = dict[int, int](), list[Alert]()  # The places are by line.
        for line, entry in rows:
            if isinstance(entry, Reading):
                place = self._places.of(entry.ts, line.line)
                places[line.line] = self._last_place = place
                while self._inherited:
                    alert = self._inherited.pop()
                    span = self._spans[alert.incident] = spans.inherited(alert, place, self.is_timed)
                    alerts.append(replace(alert, since=span.start, ts=span.start))
                if self._failures:
                    self._failures.add(entry.key, place, entry.carried)
                    first, last = self._days.get(place // DAY_MS, (place, place))
                    self._days[place // DAY_MS] = min(first, place), max(last, place)
        for alert in output.alerts:
            place = places.get((alert.source or {}).get("line", 0), self._last_place) if alert.ts is None else alert.ts
            alerts.append(replace(alert, since=spans.follow(self._spans, alert, place).start, ts=place))
        if self._history:
            self._history.add(
                replace(output, alerts=alerts, traces=[self._placed(each, places) for each in output.traces])
            )
            self._cells += sum(each.values.size for each in output.traces)
            if self._cells > (CELLS_PER_SMALL_SUMMARY if self._summaries < SMALL_SUMMARIES else CELLS_PER_SUMMARY):
                self._history.write(self._summaries)
                self._cells, self._summaries = 0, self._summaries + 1

    def finish(self, horizon_ms: float | None) -> None:
        """Write the last summary, and set `score` if there is a column of failures."""
        if self._history:
            # The count of summaries serves as their clock. It jumps here, so that the last one has a census.
            self._history.write(self._summaries + CENSUS_S * (1 + self._view.map_count))
        if self._failures:
            days = sorted(self._days.values())
            gaps = [later[0] - earlier[1] for earlier, later in pairwise(days)]
            first, last = days[0][0], days[-1][1]
            length = last - first - sum(gap for gap in gaps if gap > spans.WRONG_CLOCK_MS)
            horizon = horizon_ms if self.is_timed else None
            self.score = self._failures.score(self._spans, first, last, length, horizon, self.is_timed)

    def _placed(self, trace: Trace, places: dict[int, int]) -> Trace:
        """Give each reading that has no time its place instead. In a file with no times, it adds 1 to its mode."""
        if not (is_timeless := np.isnan(trace.batch.times_ms)).any():
            return trace
        own = [places.get(source.line, self._last_place) for source in trace.batch.sources.tolist()]
        ticks = trace.ticks.copy()
        ticks["active_ms"][is_timeless] = not self.is_timed
        return trace._replace(
            batch=replace(trace.batch, times_ms=np.where(is_timeless, own, trace.batch.times_ms)), ticks=ticks
        )
