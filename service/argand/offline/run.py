"""Feeds the rows of a history to an engine, and gathers what the summary and the report need."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from argand.engine.commands import MAX_NAME_LENGTH
from argand.engine.engine import Engine
from argand.engine.notices import EVENTS, Notice
from argand.engine.output import Output
from argand.engine.results import Result
from argand.engine.settings import READINGS_A_MAP
from argand.model.settings import duration_ms
from argand.offline.batching import EntryBlock
from argand.offline.notes import describe_counts, describe_features, describe_taught
from argand.offline.settings import RunSettings
from argand.offline.user import user_name
from argand.page.store.database import Database
from argand.preview.advice import advice
from argand.preview.sample_profile import SAMPLE_ROWS, SampleProfile
from argand.readings.files.order import Ordering
from argand.readings.reading import Entry, Marked, Reading
from argand.readings.settings import ReadingSettings
from argand.report.contents import contents
from argand.report.failures import is_failure
from argand.report.history import HistoryRecorder
from argand.report.page import report_page
from argand.telemetry.stats import ServiceStats

MAX_WARNINGS = 20
MOST_REPORT_BYTES = 200e6  # The history for a report is kept in memory, and gets coarser beyond this size.


class Run:
    """The caller does the reading and writing. It calls `rehearse`, then `process` on each batch, then `finish`."""

    def __init__(self, engine: Engine, fields: ReadingSettings, settings: RunSettings) -> None:
        self._engine, self._settings = engine, settings
        self.stats = ServiceStats()
        self.sample = SampleProfile(fields.max_age, SAMPLE_ROWS)
        self._notices: list[Notice] = []
        self._unknown_values: Counter[str] = Counter()
        self._database = Database(None, MOST_REPORT_BYTES) if settings.report else None
        self._recorder: HistoryRecorder | None = None
        if settings.report or settings.failures:
            self._recorder = HistoryRecorder(engine.view, self._database, bool(settings.failures))

    def fewest_rows(self) -> int:
        """Return how many rows a batch should have, so that each map gets enough of them to be efficient."""
        return READINGS_A_MAP * self._engine.view.map_group_count

    def rehearse(self, read_all: Callable[[Callable[[EntryBlock], None]], object]) -> Iterator[float]:
        """Learn every pass but the last, and yield each one's error. `read_all` calls its argument on each batch."""
        errors: list[float] = []

        def learn(rows: EntryBlock) -> None:
            output = self._engine.process(self._entries(rows))
            self._notices += output.notices
            errors.append(sum(result.error**2 for result in output.results()) / 2)

        self._engine.rewind()  # The history may begin before a checkpoint ends.
        for _ in range(1, self._settings.passes):
            errors.clear()
            read_all(learn)
            self._engine.rewind()
            yield sum(errors)
            if sum(errors) < self._settings.min_error:
                break
        if self._recorder:
            self._recorder.begin()

    def process(self, rows: EntryBlock) -> Output:
        for line, entry in islice(rows, max(SAMPLE_ROWS - self.sample.taken, 0)):
            self.sample.add_entry(line, entry)
        output = self._engine.process(self._entries(rows))
        self.stats.count(output)
        if self._recorder:
            self._recorder.add(rows, output)
        self._unknown_values.update(output.unknown_values)
        for notice in output.notices:
            if notice.kind not in EVENTS or len(self._notices) < MAX_WARNINGS:
                self._notices.append(notice)
        if self.stats.late_readings:
            self._drop_filled_outages(output.results())
        return output

    def notes(self, reader_notes: list[str]) -> list[str]:
        """Return the lines that tell the user how the rows were read, and what may need attention."""
        view, notes = self._engine.view, list(reader_notes)
        if features := list(describe_features(view, self._unknown_values)):
            # The reader listed the features of the first rows. The maps' own list takes the place of that one.
            place = next((place for place, note in enumerate(notes) if _lists_features(note)), len(notes))
            notes[place : place + _lists_features(features[0])] = features
        if self._settings.teach:
            notes.append(describe_taught(view.labels()))
        notes += advice(self.sample, has_window=bool(view.model.window))
        notes += [f"Warning: {notice.text}." for notice in self._notices if notice.kind != "sensor_type"]
        return notes + list(describe_counts(self.stats, self._notices))

    def finish(self) -> list[str]:
        """End the history, and return the lines that score its alarms against the known failures, if there are any."""
        if not (self._recorder and self.stats.messages["mapped"]):
            return []
        horizon = self._settings.horizon
        self._recorder.finish(duration_ms(horizon) if horizon else None)
        return list(self._recorder.score.lines()) if self._recorder.score else []

    def report(self, title: str, notes: list[str]) -> bytes:
        """Return the report as one HTML page."""
        assert self._recorder and self._database
        view = self._engine.view
        about = {
            "file": title,
            "is_timed": self._recorder.is_timed,
            "rejected": self.stats.messages["rejected"],
            "sensitivity": view.model.sensitivity,
            "notes": notes,
        }
        with self._database.transaction() as db:
            return report_page(contents(db, view, self._recorder.score) | {"about": about})

    def _entries(self, rows: EntryBlock) -> Sequence[Entry]:
        """Return the rows' entries. When faults are being taught, mark the readings that name one."""
        if not self._settings.teach:
            return rows.contents
        entries, user = list(rows.contents), user_name()
        for entry in entries:
            if isinstance(entry, Reading) and entry.carried and is_failure(entry.carried):
                entry.fault = Marked(entry.carried[:MAX_NAME_LENGTH], user)
        return entries

    def _drop_filled_outages(self, results: Sequence[Result]) -> None:
        """Forget each outage that late rows fill. Its rows were only further down in the file."""
        late = [result.ts for result in results if result.late and result.ts is not None]
        self._notices = [
            notice for notice in self._notices if not (notice.span_ms and any(ts in notice.span_ms for ts in late))
        ]


def keeps_row_order(ordering: Ordering) -> bool:
    """Return whether the results of rows that were sorted by time should be put back in the order of those rows.

    Rows that were grouped by sensor are combined into readings, so no one row matches a result. Those stay by time.
    """
    return ordering.sorted_from not in (None, "grouped by sensor")


def _lists_features(note: str) -> bool:
    return note.startswith("Features (")
