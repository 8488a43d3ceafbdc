import io
import pickle
from collections import Counter
from itertools import pairwise

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot

from argand import StreamMap, map_table
from argand.engine import wire
from argand.model.settings import WARM_UP_READINGS
from tests.support import blobs, faulty_history, json_lines, run_argand

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ROWS = pd.DataFrame(blobs(900, 3), columns=["a", "b", "c"])
TIMES = pd.date_range("2026-03-01", periods=len(ROWS), freq="min", tz="Europe/Oslo")
UTC_TIMES = TIMES.tz_convert(None)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Two pumps with an alarm each: the file, and the results and alerts that `argand map` gives for it."""
    path = faulty_history(tmp_path_factory.mktemp("history") / "pumps.csv")
    outputs = ["--alerts", path.with_suffix(".jsonl"), "--checkpoint", path.with_suffix(".argand")]
    # A frame knows that this column holds text. The file's begins with empty cells, which could be a sensor's.
    done = run_argand("map", path, "--ignore=failure", *outputs)
    return path, json_lines(done.stdout), json_lines(path.with_suffix(".jsonl").read_text())


def records(frame):
    return (pl.from_pandas(frame) if isinstance(frame, pd.DataFrame) else frame).to_dicts()


def places(mapped):
    return mapped.results[["re", "im"]].to_numpy().tolist()


@pytest.mark.parametrize("library", [pd, pl])
def test_it_gives_what_the_command_gives(history, library):
    path, printed, alerted = history
    results, alerts, modes = map_table(library.read_csv(path))
    assert type(results) is type(alerts) is type(modes) is library.DataFrame
    assert len(alerted) >= 4
    for frame, messages in ((results, printed), (alerts, alerted)):
        for row, message in zip(records(frame), messages, strict=True):
            assert row["row"] == message["source"]["line"] - 2  # The file counts from 1, and has a header.
            assert row["time"].timestamp() * 1000 == message["ts"]
            # The ids of maps and incidents are made from the first reading's place in its file.
            shared = message.keys() - {"source", "map", "incident"}
            assert {name: row[name] for name in shared} == {name: message[name] for name in shared}


def test_there_is_a_column_for_each_field_of_each_message():
    mapped = map_table(ROWS, with_values=True)
    for frame, message in zip(mapped, (wire.Result, wire.Alert, wire.ModeChange), strict=True):
        assert set(frame.columns) == message.model_fields.keys() - {"source"} | {"row", "time"}
    assert list(mapped.results["values"]) == ROWS.to_dict("records")


def test_the_changes_of_mode_are_those_of_the_results():
    mapped = map_table(ROWS.iloc[np.tile(ROWS["a"].argsort(), 2)])
    modes = [row["mode"] for row in records(mapped.results)]
    changes = [(row, left, entered) for row, (left, entered) in enumerate(pairwise([None, *modes])) if left != entered]
    assert len(changes) >= 3
    assert [(each["row"], each["left"], each["entered"]) for each in records(mapped.modes)] == changes


def test_a_frame_that_is_grouped_by_machine_is_mapped_by_time_and_keeps_its_order(history):
    path, printed, _ = history
    frame = pd.read_csv(path).sort_values("asset", kind="stable")
    joined = frame.join(map_table(frame).results[["key", "re"]])
    assert list(joined["key"]) == list(frame["asset"])
    assert list(joined.sort_index()["re"]) == [result["re"] for result in printed]


@pytest.mark.parametrize(
    "frame",
    [
        ROWS.set_index(TIMES),
        ROWS.set_index(TIMES.rename("sampled")),
        ROWS.assign(time=TIMES, machine="p").set_index(["machine", "time"]),
        ROWS.assign(time=TIMES).set_index(np.arange(len(ROWS))[::-1] ** 2),
        ROWS.assign(time=TIMES.astype(str)).convert_dtypes(),
        ROWS.assign(time=TIMES).astype(object),
        ROWS.assign(time=TIMES).convert_dtypes(dtype_backend="pyarrow"),
        ROWS.set_axis([0, 1, 2], axis=1).assign(time=TIMES),
        ROWS.assign(time=UTC_TIMES.to_period("min")),
        ROWS.set_index(UTC_TIMES.to_period("min")),
        ROWS.assign(date=UTC_TIMES.date, time=UTC_TIMES.time),
        ROWS.assign(time=TIMES, band=pd.cut(ROWS["a"], 1)),
        ROWS.assign(time=TIMES).set_axis(pd.MultiIndex.from_arrays([[*"abc", "time"], [*["mean"] * 3, ""]]), axis=1),
    ],
    ids=[
        *["unnamed index", "named index", "two levels", "row names", "nullable", "objects", "arrow", "numbered"],
        *["periods", "period index", "date and clock", "intervals", "aggregated"],
    ],
)
def test_each_way_that_pandas_holds_a_table_gives_the_same(frame):
    before = frame.copy()
    mapped = map_table(frame)
    assert frame.equals(before)
    assert places(mapped) == places(map_table(ROWS))
    assert list(mapped.results["time"]) == list(TIMES)
    assert mapped.results.index.equals(frame.index)


def test_na_and_text_among_numbers_are_unknown():
    holed, mixed = ROWS.copy(), ROWS.astype(object)
    holed.loc[[500, 600], "b"] = np.nan
    mixed.loc[[500, 600], "b"] = [pd.NA, "Bad"]
    assert places(map_table(mixed)) == places(map_table(holed)) != places(map_table(ROWS))


def test_an_ignored_column_may_have_any_type():
    expected = places(map_table(ROWS))
    assert places(map_table(ROWS.assign(z=1j), ignore="z")) == expected
    assert places(map_table(pl.from_pandas(ROWS).with_columns(z=pl.lit(1, pl.Int128)), ignore="z")) == expected


def test_a_parquet_file_of_periods_is_refused(tmp_path):
    ROWS.assign(month=UTC_TIMES.to_period("M")).to_parquet(tmp_path / "rows.parquet")
    assert "'month' holds pandas periods" in run_argand("map", tmp_path / "rows.parquet").stderr


def test_a_mapped_table_can_be_pickled():
    mapped = map_table(ROWS)
    restored = pickle.loads(pickle.dumps(mapped))
    assert restored.results.equals(mapped.results) and restored.clusters == mapped.clusters != []


def test_a_rejected_row_is_listed_and_warned_of():
    frame = ROWS.copy()
    frame.loc[7] = np.nan
    with pytest.warns(UserWarning, match="position 7 was rejected"):
        mapped = map_table(frame)
    assert (list(mapped.rejections["row"]), list(mapped.rejections["kind"])) == ([7], ["no_features"])
    assert list(mapped.results.index) == [row for row in frame.index if row != 7]


def test_it_shares_checkpoints_with_the_command(history, tmp_path):
    path, printed, _ = history
    frame, checkpoint = pd.read_csv(path), tmp_path / "map.argand"
    map_table(frame[:3000], checkpoint=checkpoint)
    before = checkpoint.read_bytes()
    rest = map_table(frame[3000:], checkpoint=str(checkpoint), dry_run=True)
    assert list(rest.results["novelty"]) == [result["novelty"] for result in printed[3000:]]
    assert checkpoint.read_bytes() == before
    frozen = map_table(frame, checkpoint=path.with_suffix(".argand"), frozen=True)
    assert set(frozen.results["map"]) == {printed[0]["map"]}


def test_it_scores_failures_and_writes_a_report(history, tmp_path):
    mapped = map_table(pd.read_csv(history[0]), failures="failure", horizon="3h", report=tmp_path / "report.html")
    summary = run_argand("map", history[0], "--failures=failure", "--horizon=3h").stderr
    assert "failure" in mapped.notes[-2] + mapped.notes[-1]
    assert "\n".join(mapped.notes[-2:]) in summary
    assert (tmp_path / "report.html").read_text().startswith("<!doctype html>")


@pytest.mark.parametrize(
    ("frame", "options", "error", "cause"),
    [
        (ROWS.to_numpy(), {}, TypeError, "not ndarray"),
        (ROWS, {"sensitivty": 2}, TypeError, "did you mean 'sensitivity'"),
        (ROWS, {"detail": -1}, ValueError, "^detail: "),
        (ROWS, {"key": "pump"}, ValueError, "pump"),
        (ROWS, {"frozen": True}, ValueError, "needs a checkpoint"),
        (ROWS[:0], {}, ValueError, "no readings"),
        (ROWS.set_axis(["a", "a", "b"], axis=1), {}, ValueError, "'a'"),
        (pd.concat([ROWS.assign(time=TIMES, pump=name) for name in "xy"]), {}, ValueError, "--key pump"),
        (
            ROWS.assign(time=TIMES[:450].repeat(2), pump=[1, 2] * 450).set_index(["pump", "time"]),
            {},
            ValueError,
            "--key pump",
        ),
        (pl.from_pandas(ROWS).lazy(), {}, TypeError, "collect"),
        (ROWS.assign(z=1j), {}, ValueError, "column z"),
        (ROWS.assign(time=TIMES[:450].repeat(2), pump=["x", "y"] * 450), {}, ValueError, "--key pump.*in Python"),
    ],
)
def test_a_mistake_is_named(frame, options, error, cause):
    with pytest.raises(error, match=cause):
        map_table(frame, **options)


def drawn(axes):
    """Return the count of points under each label of the legend, and the texts on the map."""
    axes.figure.savefig(io.BytesIO())
    pyplot.close(axes.figure)
    labels = [text.get_text() for text in axes.get_legend().get_texts()]
    counts = {label: len(dots.get_offsets()) for label, dots in zip(labels, axes.collections, strict=True)}
    return counts, {text.get_text() for text in axes.texts}


def test_one_call_draws_a_stream_map_with_its_clusters():
    model = StreamMap().fit(ROWS)
    counts, badges = drawn(model.plot(ROWS))
    assert counts == Counter("none" if cluster < 0 else str(cluster) for cluster in model.predict(ROWS))
    assert badges == {str(cluster.id) for cluster in model.clusters} and len(badges) == 3
    assert drawn(model.plot())[0].keys() - {"none"} == badges
    assert drawn(model.plot(ROWS, color=["$x^$", None, "b"] * 300))[0] == {"$x^$": 300, "none": 300, "b": 300}
    with pytest.raises(ValueError, match="each of the 900"):
        model.plot(ROWS, color=[1, 2])


@pytest.mark.parametrize("library", [pd, pl])
def test_one_call_draws_a_mapped_table(history, library):
    mapped = map_table(library.read_csv(history[0]), map_per="key")
    assert drawn(mapped.plot(color="key", key="p2"))[0] == {"p2": 4000 - WARM_UP_READINGS}
    assert drawn(mapped.plot(color="asset", key="p1"))[0] == {"p1": 4000 - WARM_UP_READINGS}
    figure = mapped.plot(color="time").figure
    figure.draw_without_rendering()
    assert all(label.get_text().startswith("2026-03-0") for label in figure.axes[1].get_yticklabels())
    pyplot.close(figure)
    counts, badges = drawn(mapped.plot())
    assert sum(counts.values()) == 4000 - WARM_UP_READINGS and badges and badges <= counts.keys()
