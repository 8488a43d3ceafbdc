"""Checkpoint files of each release open, and go on as they did in that release."""

import pytest

from argand import StreamMap
from argand.engine.commands import Command
from argand.engine.engine import Engine
from argand.engine.results import Result, encode
from argand.engine.settings import EngineSettings
from argand.engine.state.codec import seal, unseal
from argand.engine.state.compatibility import stored_model
from argand.engine.state.snapshot import Snapshot
from argand.readings.messages import MessageReader
from argand.readings.settings import ReadingSettings
from tests.released.pinned import (
    FOLDER,
    assert_goes_on,
    every_format,
    movement,
    names,
    pinned,
    places,
    plain,
    turns,
    warming,
)
from tests.support import FakeRecord, blobs, closed_incidents, json_lines, run_argand

every_file = pytest.mark.parametrize("name", names("file"))
WINDOW = "format-2/file-window"
without_window = pytest.mark.parametrize("name", [name for name in names("file") if name != WINDOW])


def opened(case, frozen=False):
    """Stored once more in today's format, as the first checkpoint after an upgrade is."""
    model = {name: value for name, value in case["settings"].items() if name != "max_keys"}
    settings = stored_model(model), EngineSettings(**case["settings"], frozen=frozen)
    first, second = Engine(*settings), Engine(*settings)
    first.restore(unseal(case["checkpoint"], Snapshot))
    second.restore(unseal(seal(first.snapshot()), Snapshot))
    return second


def go_on(engine, case):
    records = [FakeRecord(encode(message), offset=n) for n, message in enumerate(case["input"], case["first_offset"])]
    output = engine.process(MessageReader(ReadingSettings()).read(records)[1])
    return plain([outcome for outcome in output.outcomes if isinstance(outcome, Result)]), plain(output.alerts)


def without_briefs(status):
    """What sets a cluster apart is not stored. It is worked out by today's rules."""
    clusters = {
        name: [each | {"set_apart_by": None, "most_like": None} for each in profiles]
        for name, profiles in status["clusters"].items()
    }
    return status | {"clusters": clusters}


def with_new_fields(alert):
    reasons = [each | {"expected": None, "symptom": "value"} for each in alert["reasons"]]
    return alert | {"reasons": reasons, "label": None, "seen_before": 0}


@every_file
def test_it_holds_the_same_clusters_names_and_incidents(name):
    case = pinned(name)
    status = plain(opened(case).execute(Command("1", "status")).reply.status)
    # The defaults are for the fields that format 1 lacked.
    alarms = [{"kind": "unusual", "since": each["ts"]} | each for each in case["status"]["open_alarms"]]
    for alarm in alarms:
        alarm["reasons"] = [{"peak": reason["value"]} | reason for reason in alarm["reasons"]]
    alarms = [*map(with_new_fields, alarms)]
    for alarm in alarms:
        for reason in alarm["reasons"]:
            reason["symptom"] = "stuck" if f"{reason['sensor']} stuck at" in alarm["summary"] else "value"
    assert without_briefs(status) == without_briefs({"mutes": []} | case["status"] | {"open_alarms": alarms})


def test_it_holds_the_same_closed_incidents_and_sensor_types():
    view = opened(case := pinned("format-2/file-plant")).view
    assert plain(closed_incidents(view)) == [*map(with_new_fields, case["closed_incidents"])] != []
    assert {each.id: each.sensor_types() for each in view.maps()} == case["sensor_types"]


@without_window
def test_it_goes_on_as_pinned(name):
    case = pinned(name)
    results, alerts = go_on(opened(case), case)
    assert_goes_on(results, case["results"])
    assert (warming(results), turns(alerts)) == (warming(case["results"]), turns(case["alerts"]))


@pytest.mark.parametrize("name", [name for name in names("file") if name.endswith(("one-map", "map-per-key"))])
def test_its_baselines_find_a_new_fault_and_take_an_accept(name):
    engine = opened(case := pinned(name))
    assert engine.execute(Command("1", "accept", "p2")).reply.outcome == "applied"
    for message in case["input"][6:]:
        message["features"]["temp"] += 10 * (message["key"] == "p1")
    (opening,) = [
        alert for alert in go_on(engine, case | {"input": case["input"][:60]})[1] if alert["event"] == "opened"
    ]
    assert (opening["key"], opening["reasons"][0]["sensor"]) == ("p1", "temp")
    assert opening["reasons"][0]["usual"] == pytest.approx(60, abs=1)


@without_window
def test_it_places_readings_as_pinned_when_frozen(name):
    case = pinned(name)
    results, expected = go_on(opened(case, frozen=True), case)[0], case["frozen_results"]
    assert [[*each[:5], each[7]] for each in places(results)] == [[*each[:5], each[7]] for each in places(expected)]
    assert movement(results, expected) < 0.05
    if case["settings"].get("rule", "lateral") != "lateral":
        assert places(results) == places(expected)


@pytest.mark.parametrize("frozen", [False, True])
def test_its_windows_go_on_as_pinned_but_leave_no_tail_after_a_change_of_level(frozen):
    case, tail = pinned(WINDOW), 3  # 0.2.0 made that cluster of the windows' tails.
    (results, alerts), expected = go_on(opened(case, frozen), case), case["frozen_results" if frozen else "results"]
    assert_goes_on(results[:60], expected[:60])
    assert tail in {each["cluster"] for each in expected} - {each["cluster"] for each in results}
    settled = [(ours["cluster"], theirs["cluster"]) for ours, theirs in zip(results, expected, strict=True)]
    assert {ours for ours, theirs in settled if theirs == 1} == {1}
    assert {ours for ours, theirs in settled if theirs == 2} == {2}
    assert frozen or (warming(results), turns(alerts)) == (warming(expected), turns(case["alerts"]))


@every_format
def test_the_command_goes_on_from_it(folder, tmp_path):
    case = pinned(f"{folder}/file-one-map")
    (tmp_path / "map").write_bytes(case["checkpoint"])
    lines = b"\n".join(map(encode, case["input"])).decode()
    results = json_lines(run_argand("map", "-", "--checkpoint", tmp_path / "map", input=lines).stdout)
    assert_goes_on(
        [ours | {"source": theirs["source"]} for ours, theirs in zip(results, case["results"], strict=True)],
        case["results"],
    )


def test_the_library_opens_it():
    """This file was learned from `blobs(1000)`, under the key "pump"."""
    model = StreamMap.load(FOLDER / "format-1" / "blobs.argand")
    assert set(model.predict_many(blobs(1000)[:100])) == {1, 2, 3}
    assert model.score_many(blobs(1000)[:100]).max() < 1 < model.score_one([1e6] * 4)
