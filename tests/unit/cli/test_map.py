import json
import os
import re
import signal
import subprocess
import sys
from itertools import cycle

import numpy as np
import pytest

from argand.engine.engine import Engine
from argand.model.settings import ModelSettings
from argand.readings.reading import Rejected
from argand.storage import write_checkpoint
from tests.support import ARGAND, blobs, json_lines, reading, readings_of, run_argand, without_origin, write_csv

ROWS = blobs(900)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return json_lines(run_argand("map", write_csv(tmp_path_factory.mktemp("map") / "all.csv", ROWS)).stdout)


def test_one_result_a_row_on_the_grid(whole):
    assert [result["source"] for result in whole] == [{"line": line} for line in range(2, 902)]
    assert all(
        result[part] == round(result[part], 2) and abs(result[part]) <= 1 for result in whole for part in ("re", "im")
    )
    assert (whole[0]["status"], whole[400]["status"]) == ("warming", "ok")


def test_a_bad_row_is_reported_and_changes_nothing(whole, tmp_path):
    lines = write_csv(tmp_path / "rows.csv", ROWS).read_text().splitlines()
    done = run_argand("map", "-", input="\n".join([*lines[:50], "1,2,4", *lines[50:]]))
    assert "line 51: rejected: the row has 3 cell(s)" in done.stderr
    assert without_origin(json_lines(done.stdout)) == without_origin(whole)


def test_standard_input_is_mapped_as_it_arrives_and_sigterm_saves(whole, tmp_path):
    checkpoint = tmp_path / "map.argand"
    lines = write_csv(tmp_path / "rows.csv", ROWS[:3]).read_bytes().splitlines(keepends=True)
    command = [*ARGAND, "map", "-", "--checkpoint", checkpoint]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(lines[0])
        for line, expected in zip(lines[1:], whole, strict=False):
            process.stdin.write(line)
            assert json.loads(process.stdout.readline()) == expected
        process.send_signal(signal.SIGTERM)
        process.wait()
    rest = run_argand("map", write_csv(tmp_path / "rest.csv", ROWS[3:]), "--checkpoint", checkpoint)
    assert without_origin(json_lines(rest.stdout)) == without_origin(whole[3:])


def test_an_unusable_checkpoint_is_refused_and_kept(tmp_path):
    rows, checkpoint = write_csv(tmp_path / "rows.csv", ROWS), tmp_path / "map.argand"
    run_argand("map", rows, "--checkpoint", checkpoint)
    good = checkpoint.read_bytes()
    for content, seed, cause in [(good, "3", "--seed 0 (now 3)"), (good[:-1], "0", "damaged")]:
        checkpoint.write_bytes(content)
        done = run_argand("map", rows, "--checkpoint", checkpoint, env=os.environ | {"ARGAND_SEED": seed})
        assert (done.returncode, done.stdout, checkpoint.read_bytes()) == (1, "", content)
        assert cause in done.stderr


def test_a_flag_wins_over_its_variable(tmp_path):
    environment = os.environ | {"ARGAND_IGNORE": "s0,s1", "ARGAND_RULE": "nonsense"}
    rows = write_csv(tmp_path / "rows.csv", ROWS[:5])
    assert "--rule: Input should be" in run_argand("map", rows, env=environment).stderr
    assert "Features (2): 's2', 's3'" in run_argand("map", rows, "--rule", "snap", env=environment).stderr


def test_the_demo_says_that_it_is_simulated():
    done = run_argand("demo", "--count", 500, "--rate", 0, "--http-port", 0)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Mapped 500 simulated readings.")


def test_the_library_loads_no_kafka_or_http_code():
    code = "import sys; from argand import *; print({'aiokafka', 'aiohttp', 'prometheus_client'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_summary_profiles_each_cluster_and_results_announce_it(whole, tmp_path):
    summary = run_argand("map", write_csv(tmp_path / "rows.csv", ROWS)).stderr
    alive = set()
    for result in whole:
        assert result["cluster"] is None or result["cluster"] in alive
        for change in result.get("cluster_changes", ()):
            (alive.add if change["event"] in ("appeared", "split") else alive.remove)(change["cluster"])
    assert len(alive) == summary.count("set apart by") == 3
    assert all(f"Cluster {cluster}: " in summary for cluster in alive)


def test_a_colour_column_is_drawn_as_text_and_is_never_a_feature(whole, tmp_path):
    header, *lines = write_csv(tmp_path / "rows.csv", ROWS).read_text().splitlines()
    for values, shown in [(["$x^$", "_b"], "$x^$"), (range(900), "shade")]:
        table = "\n".join([f"{header},shade", *(f"{line},{value}" for line, value in zip(lines, cycle(values)))])
        done = run_argand("map", "-", "--plot", tmp_path / "map.svg", "--color", "shade", input=table)
        assert json_lines(done.stdout) == whole
        assert f"<!-- {shown} -->" in (tmp_path / "map.svg").read_text()


@pytest.mark.parametrize(("options", "passes"), [(["--passes=3"], 3), (["--passes=9", "--min-error=1e9"], 2)])
def test_passes_print_the_last_of_a_repeated_file(options, passes, tmp_path):
    repeated = run_argand("map", write_csv(tmp_path / "repeated.csv", np.tile(ROWS[:300], (passes, 1))))
    done = run_argand("map", write_csv(tmp_path / "rows.csv", ROWS[:300]), *options)
    assert without_origin(json_lines(done.stdout)) == without_origin(json_lines(repeated.stdout))[-300:]


def test_each_method_can_be_chosen(whole, tmp_path):
    rows, plot = write_csv(tmp_path / "rows.csv", ROWS), tmp_path / "map.svg"
    methods = [
        ["--neuron=linear"],
        ["--rule=kohonen"],
        ["--rule=snap", "--neuron=linear"],
        ["--rule=snap", "--plot", plot],
    ]
    runs = [whole, *(json_lines(run_argand("map", rows, *method).stdout) for method in methods)]
    assert [len(results) for results in runs] == [900] * 5
    assert len({tuple(result["re"] for result in results) for results in runs}) == 5
    assert "field of values" in plot.read_text()


@pytest.mark.parametrize("ts", [-9e13, -9e16, -9e19, -7e10, "0001-01-01T00:00:00+01:00", "9999-12-31T23:59:59-01:00"])
def test_a_time_beyond_the_calendar_is_rejected(ts):
    with pytest.raises(Rejected, match="outside the years 1 to 9999"):
        reading([1.0], ts=ts)


def test_the_summary_shows_any_time_that_a_checkpoint_holds(tmp_path):
    engine, readings = Engine(ModelSettings()), readings_of(ROWS)
    for each in readings:
        each.ts = -9 * 10**13
    engine.process(readings)
    write_checkpoint(tmp_path / "map", engine.snapshot())
    times = "0001-01-01T00:00:00", -9e13, "0001-01-01T00:00:00.001"  # The last confirms the leap.
    lines = [json.dumps({"features": ROWS[0].tolist(), "ts": ts}) for ts in times]
    done = run_argand("map", "-", "--checkpoint", tmp_path / "map", input="\n".join(lines))
    assert done.returncode == 0
    for shown in ("at -90000000000000 ms", "at 0001-01-01T00:00:00Z", "line 2: rejected: the time"):
        assert shown in done.stderr


def test_a_late_field_is_reported_though_an_earlier_pass_met_it_first(tmp_path):
    messages = [{"a": n, "b": n % 3} | ({"extra": 1} if n > 30 else {}) for n in range(40)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, messages)))
    assert run_argand("map", tmp_path / "rows.jsonl", "--passes=2").stderr.count("the new field 'extra'") == 1


def test_alerts_go_to_a_file_that_is_never_the_input(tmp_path):
    rows = np.random.default_rng(0).normal(size=(900, 2))
    rows[700:750, 1] += 50
    path, alerts = write_csv(tmp_path / "rows.csv", rows), tmp_path / "alerts.jsonl"
    assert run_argand("map", path, "--alerts", alerts, "--warm-up", 600, "--sensitivity", 0.8).returncode == 0
    assert [(a["event"], a["reasons"][0]["sensor"]) for a in json_lines(alerts.read_text())] == [
        ("opened", "s1"),
        ("closed", "s1"),
    ]
    before = path.read_bytes()
    assert "would overwrite" in run_argand("map", path, "--alerts", path).stderr
    assert path.read_bytes() == before
    assert "not in a folder" in run_argand("map", path, "--alerts", tmp_path / "nowhere" / "alerts.jsonl").stderr
    path.write_text("")
    assert run_argand("map", path, "--alerts", alerts).returncode == 1
    assert len(json_lines(alerts.read_text())) == 2


@pytest.mark.parametrize(
    ("text", "cause"), [("10", "fewer than 50"), ("soon", "not a count"), ("-5", "not a count"), ("1e9", "not a count")]
)
def test_a_warm_up_that_cannot_be_meant_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        ModelSettings(warm_up=text)


@pytest.mark.parametrize(
    ("has_times", "unit", "lengths"),
    [(True, "time", ["50 minutes", "2.5 hours"]), (False, "readings", ["50 r", "150 r"])],
)
def test_the_summary_gives_each_modes_share_and_usual_length(has_times, unit, lengths):
    """An outage of months counts for nothing."""
    rows = np.random.default_rng(0).normal(20 * (np.arange(100_000) % 200 < 50)).tolist()
    lines = [
        json.dumps({"features": [x]} | ({"ts": 1.77e9 + 60 * n + 1e7 * (n > 9010)} if has_times else {}))
        for n, x in enumerate(rows)
    ]
    summary = run_argand("map", "-", input="\n".join(lines)).stderr
    found = sorted(re.findall(rf"the mode for ([\d.]+)% of the {unit}, usually for (.*)", summary))
    assert [float(share) for share, _ in found] == pytest.approx([25, 75], abs=0.6)
    assert [text[: len(length)] for (_, text), length in zip(found, lengths, strict=True)] == lengths


@pytest.mark.parametrize(("passes", "runs"), [(1, 1), (2, 1), (1, 2)])
def test_late_rows_are_marked_and_counted(passes, runs, tmp_path):
    minutes = [*range(100), 40, 41, 42, *range(100, 200)]
    lines = [json.dumps({"features": ROWS[n].tolist(), "ts": 1_773_446_400 + 60 * n}) for n in minutes]
    (tmp_path / "rows.jsonl").write_text("\n".join(lines))
    options = "--passes", passes, "--checkpoint", tmp_path / "map", "--report", tmp_path / "report.html"
    *_, done = [run_argand("map", tmp_path / "rows.jsonl", *options) for _ in range(runs)]
    assert [n for n, result in enumerate(json_lines(done.stdout)) if "late" in result] == [100, 101, 102]
    assert "Warning: 3 reading(s) were late" in done.stderr
