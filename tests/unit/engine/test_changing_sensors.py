"""Sensors and kinds of machine that come and go."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand import StreamMap
from argand.engine.commands import Command
from argand.engine.roster import MOST_KINDS
from argand.engine.state.snapshot import CheckpointError
from argand.readings.reading import Rejected
from argand.readings.settings import ReadingSettings
from tests.support import blobs
from tests.unit.engine.plant import (
    assert_replays,
    healthy,
    in_time_order,
    minute_of,
    new_engine,
    run,
    sent,
    shifted,
    told,
)

COUNT = 8000
MINUTES = np.arange(COUNT)
every_seed = pytest.mark.parametrize("seed", range(3))


def in_modes(seed, modes, names="abcx"):
    random = np.random.default_rng(seed)
    centres = np.array([random.permutation(3) for _ in names]).T * 12
    return dict(zip(names, (centres[modes] + random.normal(size=(len(modes), len(names)))).T, strict=True))


def only(values, when):
    return np.where(when, values, np.nan)


def places(results):
    return np.array([complex(result.re, result.im) for result in results])


def layouts(engine):
    return [each.layout.names for each in engine.view.maps()]


@every_seed
@pytest.mark.parametrize("stay", [30, 900])
def test_a_late_sensor_keeps_the_map_the_clusters_and_the_places(seed, stay):
    modes = np.where(MINUTES < 4000, MINUTES // 30, MINUTES // stay) % 3
    columns, engine = in_modes(seed, modes), new_engine()
    output = engine.process(sent(columns | {"x": only(columns["x"], MINUTES >= 4000)}))
    results = np.array(output.outcomes, object)
    assert (told(output), len({result.map for result in results})) == ([], 1)
    assert [change for result in results[4000:] for change in result.cluster_changes] == []
    for mode, profile in ((mode, next(engine.view.maps()).profiles()) for mode in range(3)):
        before, after = (results[(modes == mode) & when] for when in (abs(MINUTES - 3500) < 500, MINUTES > 5000))
        assert Counter(result.cluster for result in after)[before[-1].cluster] > 0.97 * len(after)
        assert abs(places(before).mean() - places(after).mean()) < 0.1
        assert profile[before[-1].cluster - 1].centre["x"] == pytest.approx(columns["x"][modes == mode].mean(), abs=0.3)


@every_seed
def test_a_late_sensor_can_split_a_cluster(seed):
    columns = healthy(COUNT, "abx", seed)
    columns["x"] = only(columns["x"] + 15 * (is_high := MINUTES // 40 % 2), MINUTES >= 2000)
    clusters = [result.cluster for result in run(sent(columns)).outcomes]
    pairs = Counter(zip(clusters[5000:], is_high[5000:].tolist(), strict=True)).most_common(2)
    assert len({cluster for (cluster, _), _ in pairs}) == 2 and sum(count for _, count in pairs) > 2900


@every_seed
@pytest.mark.parametrize("swing", [0, 10])
def test_a_late_sensor_is_watched_after_its_own_warm_up(seed, swing):
    columns = healthy(COUNT, "abx", seed)
    columns["x"] = only(columns["x"] + swing * np.sin(MINUTES / 50 + seed) + 60 * (MINUTES >= 3850), MINUTES >= 3000)
    opening = run(sent(columns)).alerts[0]
    assert (minute_of(opening) // 10, opening.reasons[0].sensor) == (385, "x")


@pytest.mark.parametrize("others", ["", "a", "abc"])
def test_a_renamed_sensor_is_one_missing_incident_and_is_then_watched(others):
    columns = healthy(COUNT, others + "x")
    values = columns.pop("x") + 30 * (MINUTES >= 7900)
    output = run(sent(columns | {"old": only(values, MINUTES < 2000), "new": only(values, MINUTES >= 2000)}))
    expected = [("missing", "opened", "old"), ("missing", "persisted", "old"), ("unusual", "opened", "new")]
    assert [each[1:] for each in told(output)] == expected
    assert len({result.map for result in output.outcomes}) == (1 if others else 2)


@every_seed
def test_an_accept_retires_the_old_name(seed):
    columns, engine = in_modes(seed, MINUTES // 30 % 3), new_engine()
    readings = sent(columns | {"x": only(columns["x"], MINUTES < 4000), "y": only(columns["x"], MINUTES >= 4000)})
    before = engine.process(readings[:4500]).outcomes
    assert told(engine.execute(Command("1", "accept", "m"))) == [("m", "missing", "accepted", "x")]
    after = engine.process(readings[4500:])
    assert (layouts(engine), told(after)) == ([("a", "b", "c", "y")], [])
    for start in (0, 30, 60):
        then, now = before[3600 + start :][:30], after.outcomes[start:][:30]
        assert (then[9].cluster, then[9].map) == (now[9].cluster, now[9].map)
        assert abs(places(then).mean() - places(now).mean()) < 0.1


@pytest.mark.parametrize("count", [1, 16, 300])
@pytest.mark.parametrize("names", [["uptime", "stage"], ["c"], ["c", "uptime"], ["b", "c", "uptime"]])
def test_boot_messages_do_no_lasting_harm(count, names):
    modes = MINUTES[:4000] // 30 % 3
    columns, engine = in_modes(0, modes, "abc"), new_engine()
    columns["a"] += 80 * (MINUTES[:4000] >= 3900)
    output = engine.process(sent(healthy(count, names), first=-count) + sent(columns))
    assert [each for each in told(output) if each[2] == "opened"] == [("m", "unusual", "opened", "a")]
    assert (
        len(
            set(zip([result.cluster for result in output.outcomes[count:]][3000:3900], modes[3000:], strict=False))
            - {(None, n) for n in range(3)}
        )
        == 3
    )
    assert sorted(engine.view.map_holding("m").layout.names) == ["a", "b", "c"]
    assert [key for each in engine.view.maps() for key in each.fleet().keys] == ["m"]


def test_after_many_heartbeats_the_real_sensors_still_spread_out():
    modes = MINUTES // 30 % 3
    columns = in_modes(0, modes, "abc") | healthy(COUNT, ["battery"])
    results = run(sent(healthy(2000, ["battery"]), first=-2000) + sent(columns)).outcomes[-2000:]
    centres = [places(results)[modes[-2000:] == mode].mean() for mode in range(3)]
    assert min(abs(centres[mode] - centres[mode - 1]) for mode in range(3)) > 0.2
    assert len({result.mode for result in results} - {None}) == 3


def test_each_machine_may_boot_and_still_join_its_like():
    machines = [
        sent(healthy(20, "uv"), f"m{n}", 600 * n - 20) + sent(healthy(900, seed=n), f"m{n}", 600 * n) for n in range(3)
    ]
    engine = new_engine()
    engine.process(in_time_order(*machines))
    assert (layouts(engine), engine.view.totals().machines) == ([("u", "v"), ("a", "b", "c")], 3)


@pytest.mark.parametrize("meter_key", ["meter", "room"])
@pytest.mark.parametrize("meter_names", ["wv", "wvt"])
def test_kinds_of_machine_are_mapped_as_if_alone(meter_key, meter_names):
    columns = healthy(1500, meter_names)
    columns["w"][1200:] *= 10
    room, meter = sent(healthy(1500, "th", seed=1), "room"), shifted(sent(columns, meter_key), 1000)
    output = run(in_time_order(room, meter))
    assert (output.outcomes[::2], output.outcomes[1::2]) == (run(room).outcomes, run(meter).outcomes)
    assert told(output) == [(meter_key, "unusual", "opened", "w")]


@pytest.mark.parametrize("kinds", [MOST_KINDS["topic"] + 1, 100])
def test_kinds_past_the_cap_are_refused_and_do_not_take_turns(kinds):
    machines = [sent(healthy(60, [f"s{n}"]), f"m{n}") for n in range(kinds)]
    *_, before, last = np.array(run(in_time_order(*machines)).outcomes, object).reshape(60, kinds)
    assert [getattr(each, "map", None) for each in before] == [getattr(each, "map", None) for each in last]
    refused = [each.reason for each in last if isinstance(each, Rejected)]
    assert len(refused) == kinds - MOST_KINDS["topic"] and "32 kinds of machine are the limit" in refused[0]


def test_stray_kinds_make_room_and_an_established_one_never_does():
    strays = [reading for n in range(200) for reading in sent(healthy(1, [f"junk{n}"]), "x", n)]
    engine = new_engine()
    output = engine.process(sent(healthy(500)) + strays + sent(healthy(500, "de"), "new"))
    assert {("a", "b", "c"), ("d", "e")} <= set(layouts(engine)) and output.outcomes[-1].status == "ok"
    assert "kinds_full" in {notice.kind for notice in output.notices}


@every_seed
@pytest.mark.parametrize("share", [0.1, 0.3])
@pytest.mark.slow
def test_a_machine_that_sends_only_what_changed_comes_to_one_map(seed, share):
    random = np.random.default_rng(seed)
    columns = {
        name: only(values, random.random(3000) < share)
        for name, values in healthy(3000, "abcdefghijklmnopqrst").items()
    }
    engine = new_engine()
    output = engine.process(sent(columns))
    assert (len({result.map for result in output.outcomes[600:]}), told(output)) == (1, [])
    assert len(engine.view.map_holding("m").layout.names) == 20


@pytest.mark.parametrize("age", [5, 20, 60])
def test_a_short_alarm_just_after_a_sensor_came_spoils_nothing(age):
    columns, minutes = healthy(2000, "abcx"), MINUTES[:2000]
    columns["x"] = only(columns["x"], minutes >= 450)
    columns["a"] += 30 * ((abs(minutes - 451 - age) <= 1) | (minutes >= 1900))
    assert [each[2:] for each in told(run(sent(columns)))] == [("opened", "a"), ("recovered", "a"), ("opened", "a")]
    assert_replays(sent(columns), {600, 1000})


def test_a_frozen_map_takes_nothing_new():
    engine = new_engine()
    engine.process(sent(healthy(500)))
    engine.execute(Command("1", "freeze"))
    output = engine.process(sent(healthy(5, "axyz")) + sent(healthy(1, "xy")))
    assert (layouts(engine), output.outcomes[-1].kind) == ([("a", "b", "c")], "wrong_layout")
    assert output.notices[0].text == "the field 'x' is left out: its map is frozen"


def test_the_library_takes_a_late_sensor():
    model = StreamMap()
    model.learn_many([dict(zip("ab", row, strict=True)) for row in blobs(100, 2).tolist()])
    model.learn_many([dict(zip("abcde", row, strict=True)) for row in blobs(1500, 5).tolist()])
    assert list(model.clusters[0].centre) == list("abcde")


def in_alarm():
    columns, engine = healthy(1000), new_engine()
    columns["a"][900:] += 30
    assert told(engine.process(in_time_order(sent(columns), sent(healthy(1000, seed=1), "n")))) != []
    return engine


@pytest.mark.parametrize(
    ("options", "names", "key", "maps"),
    [
        ({"ignore": ["a"]}, "bc", "m", [("b", "c")]),
        ({"feature": ["fields.b", "x"]}, "bx", "m", [("b", "x")]),
        ({"feature": ["x"]}, "x", "m", [("a", "b", "c"), ("x",)]),
        ({"key": "asset"}, "abc", "pump", [("a", "b", "c")]),
    ],
)
def test_other_field_options_leave_no_incident_behind(options, names, key, maps):
    engine = in_alarm()
    assert told(engine.follow_fields(ReadingSettings(), ReadingSettings(**options))) == [("m", "unusual", "reset", "a")]
    machines = [sent(healthy(1000, names, seed), each, 1000) for seed, each in enumerate((key, "n"))]
    output = engine.process(in_time_order(*machines))
    assert (told(output), output.outcomes[-1].status, layouts(engine)) == ([], "ok", maps)


def test_other_field_options_keep_an_incident_that_they_do_not_touch():
    engine = in_alarm()
    assert told(engine.follow_fields(ReadingSettings(), ReadingSettings(ignore=["c"]))) == []
    assert ("m", "unusual", "recovered", "a") in told(engine.process(sent(healthy(100, "ab"), first=1000)))


def test_options_that_leave_a_frozen_map_nothing_are_refused():
    (engine := in_alarm()).execute(Command("1", "freeze"))
    with pytest.raises(CheckpointError, match="--feature or --ignore leaves them all out"):
        engine.follow_fields(ReadingSettings(), ReadingSettings(feature=["x"]))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    spells=st.lists(
        st.tuples(
            st.sampled_from("mn"), st.sets(st.sampled_from("abcdefg"), min_size=1), st.sampled_from([1, 2, 70, 450])
        ),
        min_size=2,
        max_size=9,
    ),
    cuts=st.sets(st.integers(1, 1500), max_size=5),
    options=st.sampled_from([{}, {"map_per": "key"}, {"window": 8}, {"rule": "snap"}, {"rule": "kohonen"}]),
)
def test_any_history_of_sensors_replays_and_gives_numbers(spells, cuts, options):
    readings = []
    for key, names, count in spells:
        readings += sent(healthy(count, sorted(names), len(readings)), key, len(readings))
    assert_replays(readings, {cut % len(readings) for cut in cuts}, **options)
    results = [each for each in run(readings, **options).outcomes if not isinstance(each, Rejected)]
    assert np.isfinite([(each.re, each.im, each.error, each.novelty) for each in results]).all()
