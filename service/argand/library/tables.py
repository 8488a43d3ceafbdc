"""`map_table` does for a pandas or Polars frame what `argand map` does for a file."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from argand.engine.engine import Engine
from argand.engine.profiles import Profile
from argand.engine.settings import EngineSettings
from argand.engine.state.codec import seal, unseal
from argand.engine.state.snapshot import Snapshot
from argand.library import frames
from argand.library.options import settings_from, with_keyword_hint
from argand.library.output_tables import OutputTables
from argand.model.settings import ModelSettings
from argand.offline.batching import Batcher, EntryBlock
from argand.offline.run import Run, keeps_row_order
from argand.offline.settings import RunSettings
from argand.readings.applying import Observer
from argand.readings.files.errors import FileError
from argand.readings.files.notes import UNMATCHED
from argand.readings.files.opening import FileReadings, open_arrow
from argand.readings.files.settings import FileSettings
from argand.readings.reading import quoted
from argand.readings.settings import ReadingSettings
from argand.storage import read_checkpoint, write_checkpoint, write_file

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WIRE_OPTIONS = {"format", "key_header", "ignore_kafka_key"}  # A frame has no encoding and no Kafka record.
OPTIONS = {
    name for model in (ReadingSettings, ModelSettings, EngineSettings, RunSettings) for name in model.model_fields
} - WIRE_OPTIONS


@dataclass(frozen=True, eq=False, repr=False)
class MappedTable:
    """What `map_table` found. Each frame is of the same library as the one that was mapped.

    `results`, `alerts` and `modes` have a column for each field of the service's messages. `row` is the position of
    the row that caused the message, and `time` is its `ts` as a UTC timestamp.
    """

    results: Any
    alerts: Any
    modes: Any
    rejections: Any
    notes: list[str]  # These say how the columns were read, as the summary of `argand map` does.
    _frame: Any = field(kw_only=True)
    _maps: "_LearnedMaps" = field(kw_only=True)

    def __iter__(self) -> Iterator[Any]:
        """Allow `results, alerts, modes = map_table(frame)`."""
        return iter((self.results, self.alerts, self.modes))

    def __repr__(self) -> str:
        counts = (
            f"MappedTable(results: {len(self.results):,}, alerts: {len(self.alerts):,}, modes: {len(self.modes):,}, "
            f"rejections: {len(self.rejections):,})"
        )
        return "\n".join([counts, *self.notes])

    @property
    def clusters(self) -> list[Profile]:
        """The profile of each cluster of each map, in the sensors' own units."""
        return [profile for each in self._maps.view.maps() for profile in each.profiles()]

    def plot(self, color: Any = None, ax: "Axes | None" = None, key: object = None) -> "Axes":
        """Draw the results with Matplotlib, and mark the centre of each cluster with its id.

        `color` names a column of the results or of the mapped frame, or has a value for each result. If there are
        several maps, this draws the one that has the machine `key`, or else the largest.
        """
        from argand.offline.plot import draw_on_pyplot, worth_drawing

        view, results = self._maps.view, self.results
        if key is None:
            learned = max(view.maps(), key=lambda each: each.readings_learned)
        elif (holding := view.map_holding(str(key))) is None:
            raise ValueError(f"no machine has the key {key!r}")
        else:
            learned = holding
        return draw_on_pyplot(
            ax,
            learned,
            view.model.grid_limit,
            np.column_stack([results["re"], results["im"]]),
            results["cluster"],
            self._column(color) if isinstance(color, str) else color,
            is_shown=worth_drawing(results["map"], results["status"], learned),
        )

    def _column(self, name: str) -> Any:
        if name in self.results.columns:
            return self.results[name]
        if name not in self._frame.columns:
            raise ValueError(f"neither the results nor the frame has a column {quoted(name)}")
        column, rows = self._frame[name], np.asarray(self.results["row"], np.int64)
        return column.iloc[rows] if frames.library_of(self._frame) == "pandas" else column[rows]


class _LearnedMaps:
    """Holds the engine of a finished run. It pickles as a checkpoint, so that a worker process can return it."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self.view = engine, engine.view

    def __getstate__(self) -> tuple[ModelSettings, EngineSettings, bytes]:
        return self.view.model, self.view.settings, seal(self._engine.snapshot())

    def __setstate__(self, state: tuple[ModelSettings, EngineSettings, bytes]) -> None:
        model, settings, sealed = state
        _LearnedMaps.__init__(self, Engine(model, settings))
        self._engine.restore(unseal(sealed, Snapshot))


def map_table(frame: Any, **options: Any) -> MappedTable:
    """Map a pandas or Polars frame of readings, which may have columns for the machine and the time.

    The options are those of `argand map`, such as `key="pump"`, `ignore=["notes"]` or `warm_up="14d"`. A frame that
    cannot be read without guessing raises ValueError. A row that cannot be mapped goes to `rejections`, with a warning.
    """
    library = frames.library_of(frame)
    if library is None:
        raise TypeError(f"map_table takes a pandas or Polars DataFrame, and not {type(frame).__name__}")
    for name in options.keys() - OPTIONS:
        hint = "".join(f"; did you mean {close!r}?" for close in get_close_matches(name, OPTIONS, n=1))
        raise TypeError(f"map_table has no option {name!r}{hint}")
    fields, settings = settings_from(FileSettings, options), settings_from(RunSettings, options)
    engine = Engine(settings_from(ModelSettings, options), settings_from(EngineSettings, options), fields)
    is_read_only = engine.view.settings.frozen or settings.dry_run
    _check(settings, is_read_only)
    if settings.checkpoint and (is_read_only or settings.checkpoint.exists()):
        engine.restore(read_checkpoint(settings.checkpoint))

    run, tables = Run(engine, fields, settings), OutputTables(engine.view.settings.with_values)
    try:
        table = frames.to_arrow(frame, fields.ignore)

        def read_all(handle: Callable[[EntryBlock], None], observe: Observer | None = None) -> FileReadings:
            opened = open_arrow(table, fields, settings.label_column, observe)
            batcher = Batcher(handle, run.fewest_rows)
            for part in opened.parts:
                batcher.add(part)
            batcher.flush()
            return opened

        list(run.rehearse(read_all))
        opened = read_all(lambda rows: tables.add(rows, run.process(rows)), run.sample.add_fields)
    except pa.ArrowException as error:
        raise ValueError(f"the frame has a column that cannot be read: {'; '.join(map(str, error.args))}") from None
    except FileError as error:
        raise ValueError(with_keyword_hint(str(error))) from None
    for note in opened.notes:
        if note.endswith(UNMATCHED) and len(frame):  # A stream may bring the field later, but a frame never will.
            raise ValueError(with_keyword_hint(note.removeprefix("Warning: ")))
    if not run.stats.messages["mapped"]:
        problem = f"the frame has no readings that could be mapped{tables.first_rejection()}."
        raise ValueError(" ".join([problem, *opened.notes]))

    notes = run.notes(opened.notes)
    scores = run.finish()
    if settings.checkpoint and not is_read_only:
        write_checkpoint(settings.checkpoint, engine.snapshot())
    if settings.report:
        write_file(settings.report, run.report("a data frame", notes))
    if rejected := run.stats.messages["rejected"]:
        notes.append(f"Warning: {rejected:,} row(s) were rejected, and are in `rejections`{tables.first_rejection()}.")
    for note in notes:
        if note.startswith("Warning: "):
            warnings.warn(with_keyword_hint(note.removeprefix("Warning: ")), stacklevel=2)

    results, alerts, modes, rejections = (
        frames.from_arrow(each, library) for each in tables.finish(keeps_row_order(opened.ordering))
    )
    if library == "pandas":  # With the frame's own index, `frame.join(results)` lines the rows up.
        results.index = frame.index[results["row"].to_numpy(np.int64)]
    return MappedTable(results, alerts, modes, rejections, notes + scores, _frame=frame, _maps=_LearnedMaps(engine))


def _check(settings: RunSettings, is_read_only: bool) -> None:
    """Find what would stop the run now, and not after a long table."""
    if conflict := settings.conflict():
        raise ValueError(with_keyword_hint(conflict))
    if is_read_only and not settings.checkpoint:
        raise ValueError("frozen needs a checkpoint")
    if settings.report and settings.report.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"report: {settings.report} is not a .html file")
    for path in (settings.checkpoint, settings.report):
        if path and not path.parent.is_dir():
            raise FileNotFoundError(f"the folder of {path} does not exist")
