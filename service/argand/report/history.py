"""Follows a run of `argand map`, and keeps a bounded account of it."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from random import Random

from msgspec import UNSET
from msgspec.structs import replace

from argand.engine.output import Output
from argand.engine.results import Result
from argand.engine.state.snapshot import IncidentRecord
from argand.engine.view import EngineView
from argand.machines.alerts import Alert
from argand.readings.reading import Entry, Line, Reading
from argand.report import spans
from argand.report.failures import KnownFailures, Score
from argand.report.timeline import Timeline
from argand.web import drawings
from argand.web.drawings import Json

MAX_SAMPLE, MAX_POINTS = 40_000, 8000  # results that are kept, and drawn on all maps together
MAX_POINTS_A_MAP, MAX_MAPS = 2000, 50
MAX_CHARTED, MAX_MARKS = 300, 10_000  # incidents with charts; incidents on the timeline, and failures
MAX_CHARTS = 900  # of all incidents together, at up to 4 kB each


class HistoryAccount:
    def __init__(self, view: EngineView, has_failures: bool) -> None:
        self._view, self._places, self._timeline = view, spans.Places(), Timeline()
        self._failures = KnownFailures() if has_failures else None
        self._spans: dict[str, spans.Span] = {}
        self._inherited: list[Alert] = []  # until the first row gives them a place
        self._longest: list[tuple[int, str, IncidentRecord]] = []  # a heap of closed ones
        self._heirs: dict[tuple[str, int | None], int | None] = {}
        self._sample: list[Result] = []
        self._chance, self._random = 1.0, Random(0)
        self._off_the_timeline = 0
        self.score: Score | None = None

    def begin(self) -> None:
        """A checkpoint or an earlier pass may have left incidents open."""
        self._inherited = [record.alert for record in self._open_records()]

    def add(self, rows: Sequence[tuple[Line, Entry]], output: Output) -> None:
        results, cells, places = [], [], dict[int, int]()  # by line
        for (line, entry), outcome in zip(rows, output.outcomes, strict=True):
            if isinstance(entry, Reading):
                place = places[line.line] = self._places.of(entry.ts, line.line)
                while self._inherited:
                    alert = self._inherited.pop()
                    self._spans[alert.incident] = spans.inherited(alert, place, self._places.is_timed)
                if self._failures:
                    self._failures.add(entry.key, place, entry.carried)
                if isinstance(outcome, Result):
                    results.append(outcome)
                    # A late result shows the machine's present mode, and not that of its own time.
                    cells.append((outcome.key, outcome.map, place, None if outcome.late else outcome.mode))
        self._timeline.add(cells)
        self._follow_results(results)
        for alert in output.alerts:
            place = places.get((alert.source or {}).get("line", 0), self._timeline.last)
            self._follow_alert(alert, place if alert.ts is None else alert.ts)

    def finish(self, horizon_ms: float | None) -> None:
        self._off_the_timeline = self._timeline.finish(self._heirs)
        if self._failures:
            length, is_timed = self._timeline.length, self._places.is_timed
            self.score = self._failures.score(self._spans, length, horizon_ms if is_timed else None, is_timed)

    def notes(self) -> Iterator[str]:
        yield from self.score.lines() if self.score else ()

    def as_data(self) -> Json:
        timeline, score = self._timeline, self.score
        machines: defaultdict[str | None, list[tuple[int, int | None, int]]] = defaultdict(list)
        for (key, _, number, mode), count in timeline.counts.items():
            machines[key].append((number, mode, count))
        records = [*self._open_records(), *(record for *_, record in sorted(self._longest, reverse=True))]
        records = list(filter(self._can_be_charted, records))[:MAX_CHARTED]
        records = [replace(record, sensors=record.sensors[: MAX_CHARTS // len(records)]) for record in records]
        charted, false_pages = {record.alert.incident for record in records}, set(score.false_pages if score else ())
        marked = sorted(self._spans, key=lambda incident: incident not in charted)[:MAX_MARKS]
        return {
            "is_timed": self._places.is_timed,
            "first": timeline.first,
            "last": timeline.last,
            "bin": timeline.width,
            "readings": timeline.counts.total() + self._off_the_timeline,
            "off_the_timeline": self._off_the_timeline,
            "sensitivity": self._view.model.sensitivity,
            "map_count": self._view.map_count,
            "maps": self._maps(),
            "machines": [{"key": key, "cells": cells} for key, cells in machines.items()],
            "incident_count": len(self._spans),
            "spans": [asdict(self._spans[i]) | {"incident": i, "is_false": i in false_pages} for i in marked],
            "incidents": [drawings.incident(record) for record in records],
            "score": score and list(score.lines()),
            "failures": [
                asdict(each) | {"verdict": None if each.lead is None else score.lead_text(each.lead)}
                for each in score.failures[:MAX_MARKS]
            ]
            if score
            else [],
        }

    def _open_records(self) -> list[IncidentRecord]:
        return [record for record in self._view.incident_records().values() if record.alert.event != "closed"]

    def _can_be_charted(self, record: IncidentRecord) -> bool:
        """One that was inherited from a later time has its points out of order."""
        span = self._spans.get(record.alert.incident)
        return span is not None and record.alert.since in (None, span.start)

    def _follow_alert(self, alert: Alert, place: int) -> None:
        span = spans.follow(self._spans, alert, place)
        if span.end is not None and (record := self._view.incident_record(alert.incident)):
            keep = heapq.heappush if len(self._longest) < MAX_CHARTED else heapq.heappushpop
            keep(self._longest, (span.end - span.start, alert.incident, record))

    def _follow_results(self, results: list[Result]) -> None:
        for result in results:
            for change in result.cluster_changes:
                if change.event == "merged":
                    gone = [old for old, heir in self._heirs.items() if (old[0], heir) == (result.map, change.cluster)]
                    self._heirs |= dict.fromkeys([*gone, (result.map, change.cluster)], change.other)
        self._sample += [replace(result, values=UNSET) for result in results if self._random.random() < self._chance]
        while len(self._sample) > MAX_SAMPLE:
            self._sample, self._chance = (
                [each for each in self._sample if self._random.random() < 0.5],
                self._chance / 2,
            )

    def _maps(self) -> list[Json]:
        by_map, model = defaultdict[str, list[Result]](list), self._view.model
        for kept in self._sample:
            by_map[kept.map].append(replace(kept, cluster=self._heirs.get((kept.map, kept.cluster), kept.cluster)))
        maps = heapq.nlargest(MAX_MAPS, self._view.maps(), key=lambda each: len(by_map[each.id]))
        planes = []
        for each in maps:
            # A map moves most while it warms up, so those points are not where it would put them now.
            results = [result for result in by_map[each.id] if result.status != "warming"] or by_map[each.id]
            drawn = self._random.sample(results, min(len(results), MAX_POINTS // len(maps), MAX_POINTS_A_MAP))
            planes.append(
                {
                    "map": each.id,
                    "key": each.name if self._view.settings.map_per == "key" else None,
                    "learning": True,
                    "grid_limit": model.grid_limit,
                    "points": [drawings.point(result) for result in drawn],
                    "density": drawings.density(results, model.grid_spacing, model.grid_limit),
                    "clusters": [
                        drawings.cluster(profile, MAX_POINTS // len(maps) // 4) for profile in each.profiles()
                    ],
                }
            )
        return planes
