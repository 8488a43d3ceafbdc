"""`argand map`."""

import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import click
from pydantic import AfterValidator, BaseModel, Field

from argand.cli.alerts_file import alerts_file
from argand.cli.checkpoints import checkpointed
from argand.cli.files import Rows, read_in_batches, report_rejection
from argand.cli.mode_times import ModeTimes, stay_of
from argand.cli.options import options
from argand.cli.paths import check_paths
from argand.cli.printing import ResultPrinter
from argand.cli.running import interrupt_on_sigterm, needing_extra, one_line_errors, user_name
from argand.cli.summary import describe_alert, describe_features, describe_maps, describe_taught
from argand.engine.commands import MAX_NAME_LENGTH
from argand.engine.compiling import compile_kernels
from argand.engine.engine import Engine
from argand.engine.notices import EVENTS, Notice
from argand.engine.results import Result
from argand.engine.settings import READINGS_A_MAP, EngineSettings
from argand.engine.state.snapshot import CheckpointError
from argand.model.settings import ModelSettings, duration_ms
from argand.page.store.database import Database
from argand.preview.advice import advice
from argand.preview.sample_profile import SAMPLE_ROWS, SampleProfile
from argand.readings.columns import Readings
from argand.readings.files.errors import FileError
from argand.readings.files.settings import FileSettings
from argand.readings.reading import Entry, Marked, Reading, Rejected
from argand.report.contents import contents
from argand.report.failures import is_failure
from argand.report.history import HistoryAccount
from argand.report.page import report_page
from argand.storage import is_stream, write_file
from argand.telemetry.stats import ServiceStats

if TYPE_CHECKING:
    from argand.cli.plot import MapPlot

MAX_WARNINGS = 20
MOST_REPORT_BYTES = 200e6  # The history for a report is kept in memory, and gets coarser beyond this.
STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


def _is_duration(text: str) -> str:
    duration_ms(text)
    return text


class MapSettings(BaseModel):
    checkpoint: Path | None = Field(None, description="Go on from this file if it exists, and save the map to it.")
    dry_run: bool = Field(False, description="Start from the checkpoint, and leave it as it is.")
    teach: str | None = Field(
        None, description="A column that names the fault in each faulty row, to learn it by. It is then not a feature."
    )
    passes: int = Field(1, ge=1, description="Go through the file this many times, and print the last pass.")
    min_error: float = Field(
        0, ge=0, description="Go on to the last pass once a pass's error, half its sum of squares, is below this."
    )
    alerts: Path | None = Field(None, description="Also write the alerts to this file, as JSON Lines.")
    plot: Path | None = Field(None, description="Draw the map to this .png, .svg or .pdf file.")
    color: str | None = Field(None, description="Colour the plot by this column, which is then not a feature.")
    report: Path | None = Field(None, description="Also write a report of the whole history to this .html file.")
    failures: str | None = Field(
        None, description="A column that marks known failures, to score the alarms by. It is then not a feature."
    )
    horizon: Annotated[str, AfterValidator(_is_duration)] | None = Field(
        None, description="How long before a failure an alarm counts, such as 3d. Default: 1% of the history."
    )

    @property
    def carried(self) -> str | None:
        return self.teach or self.failures or self.color


@click.command("map")
@click.argument("file", type=click.File("rb"))
@options(fields=FileSettings, model=ModelSettings, maps=EngineSettings, settings=MapSettings)
def command(
    file: BinaryIO, fields: FileSettings, model: ModelSettings, maps: EngineSettings, settings: MapSettings
) -> None:
    """Map a FILE of readings with no broker. - is standard input, read as it arrives.

    Prints one JSON result a line, in the file's order. Rejected rows and the summary go to standard error.
    """
    # Where SciPy is installed, Numba spends a quarter of a second loading it, and no kernel uses it.
    sys.modules.setdefault("scipy", None)  # type: ignore[arg-type]
    engine, stats = Engine(model, maps, fields), ServiceStats()
    if settings.plot and maps.map_per == "key":
        raise click.UsageError("--plot draws one map, and --map-per key makes several")
    alerts = Path("/dev/stdout") if settings.alerts == Path("-") else settings.alerts
    reads: dict[str, Path | BinaryIO | None] = {"FILE": file}
    writes = {"--alerts": alerts, "--report": settings.report, "--plot": settings.plot}
    if len({settings.teach, settings.failures, settings.color} - {None}) > 1:
        raise click.UsageError("--teach, --color and --failures can only be used together on the same column")
    if settings.dry_run and not settings.checkpoint:
        raise click.UsageError("--dry-run needs a --checkpoint")
    if maps.frozen or settings.dry_run:
        reads["--checkpoint"] = settings.checkpoint
    else:
        writes = {"--checkpoint": settings.checkpoint} | writes
    check_paths(reads, writes)
    plot = _new_plot(settings.plot, settings.color) if settings.plot else None
    database = _database_for(settings.report) if settings.report else None
    account = HistoryAccount(engine.view, database, bool(settings.failures)) if database or settings.failures else None
    notices: list[Notice] = []
    unknown: Counter[str] = Counter()
    sample = SampleProfile(fields.max_age, SAMPLE_ROWS)
    mode_times: defaultdict[str, ModeTimes] = defaultdict(ModeTimes)  # by map
    printer = ResultPrinter()

    def map_rows(rows: Rows) -> None:
        if isinstance(rows.contents, Readings) or any(isinstance(entry, Reading) for entry in rows.contents):
            write_alerts([])  # This opens the file, which for a named pipe can wait, here where Ctrl-C can stop it.
        for row in islice(rows, room) if (room := SAMPLE_ROWS - sample.taken) > 0 else ():
            sample.add_entry(*row)
        compile_kernels(has_window=bool(model.window))  # here, where Ctrl-C can stop it
        with _uninterrupted():
            output = engine.process(_entries(rows, settings))
            stats.count(output)
            if account:
                account.add(rows, output)
            unknown.update(output.unknown_values)
            notices.extend(each for each in output.notices if each.kind not in EVENTS or len(notices) < MAX_WARNINGS)
            if stats.late_readings:
                notices[:] = _without_filled_outages(notices, output.outcomes)
            for line, outcome in zip(rows.lines, output.outcomes, strict=True) if output.tally.rejected else ():
                if isinstance(outcome, Rejected):
                    report_rejection(line, outcome)
            if plot:
                for entry, outcome in zip(rows.contents, output.outcomes, strict=True):
                    if isinstance(entry, Reading) and isinstance(outcome, Result):
                        plot.add(outcome, entry.carried)
            results = output.results()
            for result in [each for each in results if each.cluster_changes]:
                mode_times[result.map].follow(result.cluster_changes)
            for (map_id, mode, readings, ms), count in Counter(map(stay_of, output.mode_changes)).items():
                mode_times[map_id].add(mode, readings, ms, count)
            for alert in output.alerts:
                line_number = (alert.source or {}).get("line")  # An incident that a reset closes has no source.
                click.echo(f"line {line_number}: " * bool(line_number) + describe_alert(alert), err=True)
            if output.alerts:
                write_alerts(output.alerts)
            printer.add(results)

    def print_held() -> None:
        with _uninterrupted():
            printer.finish()

    interrupt_on_sigterm()
    with (
        one_line_errors(CheckpointError, FileError),
        checkpointed(engine, settings.checkpoint, settings.dry_run),
        alerts_file(alerts, is_live=not file.seekable()) as write_alerts,
    ):
        engine.rewind()  # The file may begin before the checkpoint ends.
        if settings.passes > 1:
            _learn_early_passes(file, fields, engine, settings, notices)
        if account:
            account.begin()
        has_bar = not sys.stdout.isatty()  # Results that go to the same terminal would tear the bar.
        try:
            notes = read_in_batches(
                file, fields, map_rows, has_bar, settings.carried, sample.add_fields, printer.begin, _batch_rows(engine)
            )
            print_held()
        finally:  # Whatever has been learned is printed, even if a stop signal comes just before the line above.
            print_held()
    if features := list(describe_features(engine.view, unknown)):
        listed = [place for place, note in enumerate(notes) if note.startswith("Features (")] or [len(notes)]
        notes[listed[0] : listed[0] + features[0].startswith("Features (")] = features
    if settings.teach:
        notes.append(describe_taught(engine.view.labels()))
    notes += advice(sample, has_window=bool(model.window))
    notes += [f"Warning: {notice.text}." for notice in notices if notice.kind != "sensor_type"]
    if (untold := stats.errors["key_evicted"] - sum(notice.kind == "key_evicted" for notice in notices)) > 0:
        notes.append(f"Warning: {untold:,} more keys were forgotten to make room.")
    if stats.late_readings:
        notes.append(
            f"Warning: {stats.late_readings:,} reading(s) were late: their machine had already reported a later time. "
            "They were mapped but not judged. Sort the file by time to have them judged."
        )
    if skipped := stats.messages["skipped"]:
        notes.append(
            f"{skipped:,} rows gave no reading of their own: they were part of a vector, or had nothing to map."
        )
    mapped, rejected = stats.messages["mapped"], stats.messages["rejected"]
    remarks = list(notes)
    if account and mapped:
        account.finish(duration_ms(settings.horizon) if settings.horizon else None)
        notes += account.score.lines() if account.score else ()
    click.echo(
        "\n".join(
            [*describe_maps(engine.view, mode_times), *notes, f"Mapped {mapped:,} readings and rejected {rejected:,}."]
        ),
        err=True,
    )
    if not mapped:
        raise click.ClickException(f"{file.name} has no readings that could be mapped")
    if account and database and settings.report:
        with one_line_errors(), database.transaction() as db:
            about = {"file": click.format_filename(file.name, shorten=True), "is_timed": account.is_timed}
            about |= {"rejected": rejected, "sensitivity": model.sensitivity, "notes": remarks}
            write_file(settings.report, report_page(contents(db, engine.view, account.score) | {"about": about}))
    if plot and settings.plot:
        with one_line_errors():
            plot.save(
                settings.plot,
                Path(file.name).name,
                model.grid_limit,
                max(engine.view.maps(), key=lambda each: each.readings_learned),
            )


def _batch_rows(engine: Engine) -> Callable[[], int]:
    return lambda: READINGS_A_MAP * engine.view.map_group_count


def _without_filled_outages(notices: list[Notice], outcomes: Sequence[object]) -> list[Notice]:
    """A gap that late rows fill was no outage. Its rows were only further down in the file."""
    late = [each.ts for each in outcomes if isinstance(each, Result) and each.late and each.ts is not None]
    return [notice for notice in notices if not (notice.span_ms and any(ts in notice.span_ms for ts in late))]


def _entries(rows: Rows, settings: MapSettings) -> Sequence[Entry]:
    """Return the rows' entries. With `--teach`, mark those that name a fault."""
    entries = rows.contents
    if settings.teach:
        entries, user = list(entries), user_name()
        for entry in entries:
            if isinstance(entry, Reading) and entry.carried and is_failure(entry.carried):
                entry.fault = Marked(entry.carried[:MAX_NAME_LENGTH], user)
    return entries


def _learn_early_passes(
    file: BinaryIO, fields: FileSettings, engine: Engine, settings: MapSettings, notices: list[Notice]
) -> None:
    """Learn from every pass but the last, in silence."""
    if not file.seekable():
        raise click.UsageError("--passes needs a file that can be read again, not a pipe")
    start, errors = file.tell(), []

    def learn(rows: Rows) -> None:
        with _uninterrupted():
            output = engine.process(_entries(rows, settings))
        notices.extend(output.notices)
        errors.append(sum(outcome.error**2 for outcome in output.outcomes if isinstance(outcome, Result)) / 2)

    for number in range(1, settings.passes):
        errors.clear()
        read_in_batches(file, fields, learn, carry=settings.carried, fewest_rows=_batch_rows(engine))
        file.seek(start)
        engine.rewind()
        click.echo(f"Pass {number}: error {sum(errors):.6g}", err=True)
        if sum(errors) < settings.min_error:
            return


def _database_for(report: Path) -> Database:
    """Find what would stop the report now, not after a long file."""
    if report.suffix.lower() not in (".html", ".htm") and not is_stream(report):
        raise click.UsageError(f"--report: {report} is not a .html file")
    return Database(None, MOST_REPORT_BYTES)


def _new_plot(path: Path, colour_column: str | None) -> "MapPlot":
    """Find what would stop the plot now, not after a long file."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.UsageError(f"--plot: {path} is not a .png, .svg or .pdf file")
    with needing_extra("plot"):
        from argand.cli.plot import MapPlot
    return MapPlot(colour_column)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off stop signals, so that the checkpoint has learned exactly the readings that were printed."""
    received: list[int] = []
    handlers = {number: signal.signal(number, lambda number, _: received.append(number)) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if received:
        raise KeyboardInterrupt
