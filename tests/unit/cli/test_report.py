import base64
import csv
import gzip
import json
import re

import pytest

from argand.engine.engine import Engine
from argand.model.settings import ModelSettings
from argand.readings.reading import Line
from argand.report.failures import KnownFailures
from argand.report.history import HistoryRecorder
from argand.report.spans import Span
from tests.support import blobs, faulty_history, readings_of, run_argand


def data_in(path):
    return json.loads(gzip.decompress(base64.b64decode(re.search(r'gzip">(.*?)</script>', path.read_text())[1])))


@pytest.mark.parametrize("has_times", [True, False])
def test_known_failures_are_scored_and_are_no_feature(tmp_path, has_times):
    history, report = faulty_history(tmp_path / "history.csv", has_times=has_times), tmp_path / "report.html"
    done = run_argand("map", history, "--failures", "failure", "--report", report)
    assert "Features (2): 'temp', 'vib'." in done.stderr
    early = "99 minutes" if has_times else "198 line(s)"
    assert f"Caught 1 of 2 known failure(s), typically {early} before it began." in done.stderr
    # 4,000 minutes are 0.397 weeks.
    assert f"1 page(s) were false: {'2.52 a week' if has_times else '1.25 in 10,000 lines'}" in done.stderr
    data = data_in(report)
    assert [(each["label"], each["verdict"] is None) for each in data["failures"]] == [("worn", False), ("leak", True)]
    assert [each["incident"] in data["score"]["false_pages"] for each in data["timeline"]["incidents"]] == [True, False]
    assert (data["overview"]["messages"]["mapped"], len(data["machines"]), len(data["histories"])) == (8000, 2, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--report", "history.csv"], "would overwrite"),
        (["--report", "nowhere/report.html"], "folder that can be written"),
        (["--failures", "broken"], "--failures 'broken' matches no column"),
        (["--failures", "failure", "--horizon", "soon"], "--horizon"),
    ],
)
def test_a_wrong_option_is_named_before_any_row_is_mapped(tmp_path, arguments, cause):
    done = run_argand("map", faulty_history(tmp_path / "history.csv").name, *arguments, cwd=tmp_path)
    assert done.returncode and cause in done.stderr and not done.stdout


def scored(marks, *spans, horizon=10):
    failures = KnownFailures()
    for place in range(1000):
        failures.add("a", place, "1" if place in marks else ["0", "", "No", "OK", None][place % 5] or None)
    score = failures.score(
        {str(n): Span(*span) for n, span in enumerate(spans)}, 0, 1000, 1000, horizon, is_timed=False
    )
    return [failure.lead for failure in score.failures], score.false_pages


def test_what_counts_as_caught():
    failure = range(500, 520)
    assert scored(failure, ("a", 100, 100, None)) == ([400], [])
    assert scored(failure, ("a", 480, 480, 490)) == ([20], [])
    assert scored(failure, ("a", 480, 480, 489)) == ([None], ["0"])
    assert scored(failure, ("a", 510, 510, 600), ("a", 519, 519, 600)) == ([-10], [])
    assert scored(failure, ("a", 490, 520, 600)) == ([None], ["0"])  # a silence that is told too late
    assert scored(failure, ("b", 500, 500, 600)) == ([None], ["0"])
    assert scored([500, 505], ("a", 499, 499, 502)) == ([1, None], [])


@pytest.mark.parametrize(("horizon", "is_told"), [(10, False), (60, True)])
def test_a_horizon_that_excuses_much_of_the_history_is_pointed_out(horizon, is_told):
    failures = KnownFailures()
    for place in range(1000):
        failures.add("a", place, "1" if place % 100 == 99 else None)
    *_, last = failures.score({}, 0, 1000, 1000, horizon, is_timed=True).lines()
    assert ("covers 60%" in last and "shorter --horizon" in last) == is_told


def parts_of(history, cut):
    header, *rows = history.read_text().splitlines(keepends=True)
    for name, part in {"early.csv": rows[:cut], "late.csv": rows[cut:]}.items():
        history.with_name(name).write_text("".join([header, *part]))
    return history.with_name("early.csv"), history.with_name("late.csv")


@pytest.mark.parametrize("has_times", [True, False])
def test_an_incident_that_a_checkpoint_left_open_catches_its_failure(tmp_path, has_times):
    for part in parts_of(faulty_history(tmp_path / "history.csv", has_times=has_times), 3900):
        done = run_argand("map", part, "--failures", "failure", "--checkpoint", tmp_path / "saved")
    assert "Caught 1 of 2" in done.stderr and "1 page(s) were false" in done.stderr


def test_an_incident_that_an_earlier_pass_left_open_is_no_false_page(tmp_path):
    early, _ = parts_of(faulty_history(tmp_path / "history.csv"), 3900)
    run_argand("map", early, "--failures", "failure", "--passes", "2", "--report", report := tmp_path / "report.html")
    data = data_in(report)
    (inherited,) = [each for each in data["timeline"]["incidents"] if each["start_ms"] == data["overview"]["first_ts"]]
    assert inherited["start_ms"] <= inherited["end_ms"] and inherited["incident"] not in data["score"]["false_pages"]


def test_a_pipe_with_its_newest_row_first_is_warned_of(tmp_path):
    history, report = faulty_history(tmp_path / "history.csv"), tmp_path / "report.html"
    header, *rows = history.read_text().splitlines(keepends=True)
    done = run_argand("map", "-", "--failures", "failure", "--report", report, input="".join([header, *rows[::-1]]))
    order, lateness = [note for note in data_in(report)["about"]["notes"] if note.startswith("Warning")]
    assert "the rows are newest first" in order and order in done.stderr
    assert "were late" in lateness and lateness in done.stderr


def test_a_clock_that_was_unset_for_long_adds_nothing_to_the_length_of_a_history():
    engine, start, minute = Engine(ModelSettings()), 1_772_438_400_000, 60_000
    account, readings = HistoryRecorder(engine.view, None, has_failures=True), readings_of(blobs(4000))
    for n, each in enumerate(readings):
        each.ts = minute * n + start * (n >= 1000)
    account.add([(Line(n), each) for n, each in enumerate(readings)], engine.process(readings))
    account.finish(None)
    assert account.score.length == pytest.approx(4000 * minute, rel=0.01)


def test_a_machine_that_is_mostly_in_alarm_catches_its_failures_by_chance():
    failures = KnownFailures()
    failures.add("a", 900, "1")
    spans = {"long": Span("a", 100, 100, 895), "other": Span("b", 0, 0, 1000)}
    lines = list(failures.score(spans, 0, 1000, 1000, 10, is_timed=False).lines())
    assert lines[1] == "Their machines were in alarm for 79.5% of the time, so 0.8 would have been caught by chance."


def test_a_wrong_clock_in_a_failure_does_not_excuse_the_pages_before_it():
    failures, start = KnownFailures(), 1_772_438_400_000
    for place in (start, 0, start + 2):
        failures.add("a", place, "1")
    early = Span("a", start - 500, start - 500, start - 400)
    assert failures.score({"early": early}, start - 1000, start, 1000, 10, is_timed=True).false_pages == ["early"]


def test_a_report_has_all_that_the_terminal_says_of_the_file(tmp_path):
    done = run_argand("map", "-", "--report", report := tmp_path / "report.html", input="time,a\n3,1\n4,2\n5,3\n")
    notes = data_in(report)["about"]["notes"]
    assert any("without guessing" in note for note in notes) and all(note in done.stderr for note in notes)


@pytest.mark.parametrize("has_times", [True, False])
def test_a_report_keeps_the_peaks_of_its_file(tmp_path, has_times):
    history = faulty_history(tmp_path / "history.csv", has_times=has_times)
    run_argand("map", history, "--failures", "failure", "--report", report := tmp_path / "report.html")
    rows = list(csv.DictReader(history.open()))
    for machine in data_in(report)["machines"]:
        for chart in machine["history"]["charts"]:
            values = [float(row[chart["sensor"]]) for row in rows if row["asset"] == machine["key"]]
            assert (min(chart["low"]), max(chart["high"])) == (min(values), max(values))
