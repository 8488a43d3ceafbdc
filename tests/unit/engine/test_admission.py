"""Who has a place at --max-keys."""

from array import array

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand.engine import fleet
from argand.engine.commands import Command
from argand.engine.engine import Engine
from argand.engine.results import Result
from argand.engine.settings import EngineSettings
from argand.engine.state.codec import seal, unseal
from argand.engine.state.snapshot import Snapshot
from argand.model.novelty.verdicts import WARMING
from argand.model.settings import ModelSettings
from argand.readings.reading import Layout, Line, Reading
from tests.unit.engine.plant import healthy, in_time_order, new_engine, sent, told
from tests.unit.model.machines import noise

either_way = pytest.mark.parametrize("map_per", ["topic", "key"])


def capped(map_per, max_keys):
    return Engine(ModelSettings(), EngineSettings(map_per=map_per, max_keys=max_keys))


def from_keys(keys, level=0, seed=0, first=0):
    layout, rows = Layout.shared(2, None, False), (noise(seed, len(keys), 2) + level).tolist()
    return [Reading(layout, array("d", rows[n]), None, key, 1000 * (first + n), Line(n)) for n, key in enumerate(keys)]


def residents(engine):
    return sorted(key for each in engine.view.maps() for key in each.fleet().keys)


@either_way
def test_one_off_keys_never_crowd_out_a_machine(map_per):
    engine, keys = capped(map_per, 50), [f"stray{n}" for n in range(200)]
    keys += [key for n in range(600) for key in ("p1", f"later{n}")]
    output = engine.process(from_keys(keys))
    assert [notice.kind for notice in output.notices] == ["keys_full", "key_evicted"]
    assert output.notices[1].text == "'stray0' was forgotten after 1 reading(s), to make room for 'p1'"
    assert [
        (alert.key, alert.event) for alert in engine.process(from_keys(["p1"] * 9, 30, first=len(keys))).alerts
    ] == [("p1", "opened")]


@either_way
def test_machines_that_report_equally_often_or_are_established_keep_their_places(map_per):
    engine = capped(map_per, 3)
    engine.process(from_keys(list("abcdef") * 400 + ["z"] * 4000))
    assert residents(engine) == ["a", "b", "c"]


@either_way
@pytest.mark.parametrize("gone", ["a", "b", "c"])
def test_forgetting_frees_a_place_and_leaves_the_others_as_they_were(map_per, gone):
    engine, levels = capped(map_per, 3), {"a": 0, "b": 100, "c": 200}
    for key, level in levels.items():
        engine.process(from_keys([key] * 600, level))
    engine.process(from_keys([gone] * 9, -50, first=600))
    output = engine.execute(Command("1", "forget", gone))
    assert [(alert.key, alert.resolution) for alert in output.alerts] == [(gone, "reset")]
    assert engine.execute(Command("2", "forget", gone)).reply.outcome == "elsewhere"
    assert engine.process(from_keys(["d"], 900)).outcomes[0].status == "warming"
    del levels[gone]
    for key, level in levels.items():
        assert {each.status for each in engine.process(from_keys([key] * 50, level, seed=1, first=600)).outcomes} == {
            "ok"
        }
    assert residents(engine) == [*levels, "d"]


@pytest.mark.slow
@either_way
@settings(derandomize=True, deadline=None, max_examples=60)
@given(keys=st.lists(st.sampled_from("aaaabbbcdefg"), min_size=20, max_size=80), room=st.integers(1, 4))
def test_batches_and_restores_change_nothing(map_per, keys, room):
    entries, whole, single, outcomes = from_keys(keys), capped(map_per, room), capped(map_per, room), []
    for entry in entries:
        outcomes += single.process([entry]).outcomes
        stored, single = seal(single.snapshot()), capped(map_per, room)
        single.restore(unseal(stored, Snapshot))
    both = outcomes, whole.process(entries).outcomes
    ours, theirs = ([each if type(each) is Result else each.reason for each in run] for run in both)
    assert (ours, residents(single), single.snapshot().waiting) == (theirs, residents(whole), whole.snapshot().waiting)


def test_a_reset_machine_keeps_its_place():
    engine = capped("topic", 1)
    engine.process(from_keys(["a"] * 1000))
    engine.execute(Command("1", "reset", "a"))
    engine.process(from_keys(["z"] * 50))
    assert residents(engine) == ["a"]


def test_strays_that_send_one_sensor_a_message_make_room_once_they_are_stale():
    def piece(key, sensor, minute):
        layout = Layout.shared(1, (sensor,), False)
        return Reading(layout, array("d", [minute]), None, key, 60_000 * minute, Line(minute), is_partial=True)

    engine = capped("topic", 5)
    engine.process([piece(f"stray{n}", "a", 0) for n in range(10)])
    engine.process([piece("p1", sensor, minute) for minute in range(1440, 1450) for sensor in "ab"])
    assert residents(engine) == ["p1"]


def test_a_one_off_key_gets_no_large_state_and_one_that_goes_on_does(monkeypatch):
    monkeypatch.setattr(fleet, "SENSORS_WATCHED_AT_ONCE", 3)
    engine, columns = new_engine(), healthy(700)
    columns["a"][600:] += 50
    one_offs = [sent(healthy(1), f"once{n}", n) for n in range(200)]
    output = engine.process(in_time_order(sent(healthy(700, seed=1), "first"), *one_offs, sent(columns, "late")))
    stored = engine.snapshot().maps[""].maps[0].fleet
    assert (len(stored.keys), stored.watched_keys) == (202, ["first", "late"])
    assert (told(output), output.unwatched_readings) == ([("late", "unusual", "opened", "a")], 0)

    on_trial = engine.view.map_holding("once7")
    assert on_trial.machine("once7").status == WARMING
    for action in ("mute", "reset", "forget"):
        assert engine.execute(Command("1", action, "once7"), 0).reply.outcome == "applied"
    assert engine.execute(Command("1", "forget", "once8"), 0).reply.outcome == "applied"
    assert engine.view.totals().machines == 200
