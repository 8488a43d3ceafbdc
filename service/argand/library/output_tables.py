"""Collects an engine's messages as Arrow tables, with a column for each field."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from argand.engine.output import Output
from argand.engine.results import Result
from argand.offline.batching import EntryBlock
from argand.readings.reading import Rejected

INTEGER, NUMBER, TEXT = pa.int64(), pa.float64(), pa.string()
CLUSTER_CHANGES = pa.list_(pa.struct({"event": TEXT, "cluster": INTEGER, "other": INTEGER}))
REASONS = pa.list_(
    pa.struct({"sensor": TEXT, "value": NUMBER, "usual": NUMBER, "peak": NUMBER, "expected": NUMBER, "symptom": TEXT})
)
# These are the fields that need no conversion. The types are given so that an empty table has them too.
RESULT_FIELDS = {
    "key": TEXT, "ts": INTEGER, "re": NUMBER, "im": NUMBER, "error": NUMBER, "cluster": INTEGER, "mode": INTEGER,
    "novelty": NUMBER, "status": TEXT, "map": TEXT, "late": pa.bool_(),
}  # fmt: skip
ALERT_FIELDS = {
    "key": TEXT, "ts": INTEGER, "event": TEXT, "incident": TEXT, "kind": TEXT, "summary": TEXT, "novelty": NUMBER,
    "since": INTEGER, "resolution": TEXT, "label": TEXT, "seen_before": INTEGER, "map": TEXT,
}  # fmt: skip
MODE_FIELDS = {
    "key": TEXT, "ts": INTEGER, "left": INTEGER, "entered": INTEGER, "left_name": TEXT, "entered_name": TEXT,
    "lasted_ms": INTEGER, "lasted_readings": INTEGER, "map": TEXT,
}  # fmt: skip


class RejectedRow(NamedTuple):
    row: int
    kind: str
    reason: str


class OutputTables:
    """Results are converted a batch at a time, because they take far less memory as columns."""

    def __init__(self, with_values: bool) -> None:
        self._with_values = with_values
        self._results: list[Any] = []
        self._ids: list[str | int | None] = []
        self._rare = Output()  # This holds the alerts and the changes of mode.
        self._rejections: list[RejectedRow] = []

    def add(self, rows: EntryBlock, output: Output) -> None:
        if results := output.results():
            self._results.append(self._results_table(results))
            self._ids += map(attrgetter("id"), results)
        self._rare.alerts += output.alerts
        self._rare.mode_changes += output.mode_changes
        if output.tally.rejected:
            for line, outcome in zip(rows.lines, output.outcomes, strict=True):
                if isinstance(outcome, Rejected):
                    self._rejections.append(RejectedRow(line.line - 1, outcome.kind, outcome.reason))

    def first_rejection(self) -> str:
        """Return the end of a sentence that gives the first rejection's cause, or nothing if there was none."""
        if not self._rejections:
            return ""
        first = min(self._rejections)
        return f"; the row at position {first.row} was rejected because {first.reason}"

    def finish(self, in_row_order: bool) -> tuple[Any, Any, Any, Any]:
        """Return the results, the alerts, the changes of mode and the rejections."""
        has_text_ids = any(isinstance(each, str) for each in self._ids)
        ids = [each if each is None else str(each) for each in self._ids] if has_text_ids else self._ids
        results = pa.concat_tables(self._results, promote_options="permissive")
        results = results.append_column("id", pa.array(ids, TEXT if has_text_ids else INTEGER))

        alerts, changes = self._rare.alerts, self._rare.mode_changes
        alerts_table = _table(alerts, ALERT_FIELDS, [(alert.source or {}).get("line") for alert in alerts])
        reasons = pa.array(msgspec.to_builtins([alert.reasons for alert in alerts]), REASONS)
        modes = _table(changes, MODE_FIELDS, [getattr(change.source, "line", None) for change in changes])
        rejections = pa.Table.from_pylist(
            [each._asdict() for each in sorted(self._rejections)],
            pa.schema({"row": INTEGER, "kind": TEXT, "reason": TEXT}),
        )
        return (
            results.sort_by("row") if in_row_order else results,
            alerts_table.append_column("reasons", reasons),
            modes,
            rejections,
        )

    def _results_table(self, results: Sequence[Result]) -> Any:
        table = _table(results, RESULT_FIELDS, list(map(attrgetter("source.line"), results)))
        changes = [msgspec.to_builtins(each.cluster_changes) if each.cluster_changes else None for each in results]
        table = table.append_column("cluster_changes", pa.array(changes, CLUSTER_CHANGES))
        if self._with_values:
            table = table.append_column("cluster_name", pa.array([each.cluster_name for each in results], TEXT))
            values = msgspec.json.decode(msgspec.json.encode([each.values for each in results]))
            table = table.append_column("values", pa.array(values))
        return table


def _table(messages: Sequence[Any], fields: dict[str, Any], lines: list[int | None]) -> Any:
    """Return the messages' fields, after the columns `row` and `time`. A message's line is counted from 1."""
    columns = {name: pa.array(list(map(attrgetter(name), messages)), kind) for name, kind in fields.items()}
    rows = pa.array([line and line - 1 for line in lines], INTEGER)
    return pa.table({"row": rows, "time": columns["ts"].cast(pa.timestamp("ms", "UTC"))} | columns)
