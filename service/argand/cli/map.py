"""`argand map` maps a file of readings with no broker."""

import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click
from pydantic import Field

from argand.cli.alerts_file import alerts_file
from argand.cli.checkpoints import checkpointed
from argand.cli.files import read_in_batches, report_rejection
from argand.cli.mode_times import ModeTimes, stay_of
from argand.cli.options import SectionedCommand, options
from argand.cli.paths import check_paths
from argand.cli.printing import ResultPrinter
from argand.cli.running import interrupt_on_sigterm, needing_extra, one_line_errors
from argand.cli.summary import describe_alert, describe_maps
from argand.engine.compiling import compile_kernels
from argand.engine.engine import Engine
from argand.engine.output import Output
from argand.engine.results import Result
from argand.engine.settings import EngineSettings
from argand.engine.state.snapshot import CheckpointError
from argand.model.settings import ModelSettings
from argand.offline.batching import EntryBlock
from argand.offline.run import Run
from argand.offline.settings import RunSettings
from argand.readings.columns import Readings
from argand.readings.files.errors import FileError
from argand.readings.files.settings import FileSettings
from argand.readings.reading import Reading, Rejected
from argand.storage import is_stream, write_file

if TYPE_CHECKING:
    from argand.offline.plot import PlotSample

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


class MapSettings(RunSettings):
    alerts: Path | None = Field(None, description="Also write the alerts to this file, as JSON Lines.")
    plot: Path | None = Field(None, description="Draw the map to this .png, .svg or .pdf file.")
    color: str | None = Field(None, description="Colour the plot by this column, which is then not a feature.")

    def label_columns(self) -> set[str]:
        return super().label_columns() | ({self.color} if self.color else set())

    @property
    def alerts_path(self) -> Path | None:
        return Path("/dev/stdout") if self.alerts == Path("-") else self.alerts


@click.command("map", cls=SectionedCommand)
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
    _check_options(file, maps, settings)
    plot = _new_plot(settings.color) if settings.plot else None
    engine = Engine(model, maps, fields)
    run, printer = Run(engine, fields, settings), ResultPrinter()
    mode_times: defaultdict[str, ModeTimes] = defaultdict(ModeTimes)  # There is one for each map id.

    def map_rows(rows: EntryBlock) -> None:
        # Opening a named pipe and compiling can both take long, so they come first, while Ctrl-C still works.
        if isinstance(rows.contents, Readings) or any(isinstance(entry, Reading) for entry in rows.contents):
            write_alerts([])
        compile_kernels(has_window=bool(model.window))
        with _uninterrupted():
            output = run.process(rows)
            _report_events(rows, output)
            _count_stays(mode_times, output)
            if plot:
                for entry, outcome in zip(rows.contents, output.outcomes, strict=True):
                    if isinstance(entry, Reading) and isinstance(outcome, Result):
                        plot.add(outcome, entry.carried)
            if output.alerts:
                write_alerts(output.alerts)
            printer.add(output.results())

    def read_and_return_to_start(learn: Callable[[EntryBlock], None]) -> None:
        start = file.tell()
        read_in_batches(file, fields, _uninterrupted()(learn), carry=settings.label_column, fewest_rows=run.fewest_rows)
        file.seek(start)

    def print_held() -> None:
        with _uninterrupted():
            printer.finish()

    interrupt_on_sigterm()
    with (
        one_line_errors(CheckpointError, FileError),
        checkpointed(engine, settings.checkpoint, settings.dry_run),
        alerts_file(settings.alerts_path, is_live=not file.seekable()) as write_alerts,
    ):
        for number, error in enumerate(run.rehearse(read_and_return_to_start), 1):
            click.echo(f"Pass {number}: error {error:.6g}", err=True)
        has_bar = not sys.stdout.isatty()  # Results that go to the same terminal would tear the bar.
        try:
            reader_notes = read_in_batches(
                file,
                fields,
                map_rows,
                has_bar,
                settings.label_column,
                run.sample.add_fields,
                printer.begin,
                run.fewest_rows,
            )
            print_held()
        finally:  # Whatever has been learned is printed, even if a stop signal comes just before the line above.
            print_held()

    notes, scores = run.notes(reader_notes), run.finish()
    mapped, rejected = run.stats.messages["mapped"], run.stats.messages["rejected"]
    total = f"Mapped {mapped:,} readings and rejected {rejected:,}."
    click.echo("\n".join([*describe_maps(engine.view, mode_times), *notes, *scores, total]), err=True)
    if not mapped:
        raise click.ClickException(f"{file.name} has no readings that could be mapped")
    with one_line_errors():
        if settings.report:
            write_file(settings.report, run.report(click.format_filename(file.name, shorten=True), notes))
        if plot and settings.plot:
            largest = max(engine.view.maps(), key=lambda each: each.readings_learned)
            plot.save(settings.plot, Path(file.name).name, model.grid_limit, largest)


def _check_options(file: BinaryIO, maps: EngineSettings, settings: MapSettings) -> None:
    """Find what would stop the command now, and not after a long file."""
    if conflict := settings.conflict():
        raise click.UsageError(conflict)
    if settings.plot and maps.map_per == "key":
        raise click.UsageError("--plot draws one map, and --map-per key makes several")
    if settings.passes > 1 and not file.seekable():
        raise click.UsageError("--passes needs a file that can be read again, not a pipe")
    reads: dict[str, Path | BinaryIO | None] = {"FILE": file}
    writes = {"--alerts": settings.alerts_path, "--report": settings.report, "--plot": settings.plot}
    if maps.frozen or settings.dry_run:
        reads["--checkpoint"] = settings.checkpoint
    else:
        writes = {"--checkpoint": settings.checkpoint} | writes
    check_paths(reads, writes)
    if settings.plot and settings.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.UsageError(f"--plot: {settings.plot} is not a .png, .svg or .pdf file")
    if settings.report and settings.report.suffix.lower() not in (".html", ".htm") and not is_stream(settings.report):
        raise click.UsageError(f"--report: {settings.report} is not a .html file")


def _report_events(rows: EntryBlock, output: Output) -> None:
    """Write a batch's rejections and alerts to standard error."""
    if output.tally.rejected:
        for line, outcome in zip(rows.lines, output.outcomes, strict=True):
            if isinstance(outcome, Rejected):
                report_rejection(line, outcome)
    for alert in output.alerts:
        line_number = (alert.source or {}).get("line")  # An incident that a reset closes has no source.
        where = f"line {line_number}: " if line_number else ""
        click.echo(where + describe_alert(alert), err=True)


def _count_stays(mode_times: defaultdict[str, ModeTimes], output: Output) -> None:
    for result in [each for each in output.results() if each.cluster_changes]:
        mode_times[result.map].follow(result.cluster_changes)
    for (map_id, mode, readings, ms), count in Counter(map(stay_of, output.mode_changes)).items():
        mode_times[map_id].add(mode, readings, ms, count)


def _new_plot(colour_column: str | None) -> "PlotSample":
    with needing_extra("plot"):
        from argand.offline.plot import PlotSample
    return PlotSample(colour_column)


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
