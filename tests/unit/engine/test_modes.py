"""Each machine's mode, its changes, and windows."""

from array import array
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand import StreamMap
from argand.engine import wire
from argand.engine.commands import Command
from argand.engine.engine import Engine
from argand.engine.results import encode
from argand.engine.state.codec import seal, unseal
from argand.engine.state.snapshot import CheckpointError, Snapshot
from argand.model.settings import ModelSettings
from argand.readings.reading import Layout, Line, Reading

every_seed = pytest.mark.parametrize("seed", range(3))


def readings(rows, keys=("m",), start=0):
    layout = Layout.shared(rows.shape[1], tuple("abcd"[: rows.shape[1]]), False)
    return [
        Reading(layout, array("d", row), None, keys[n % len(keys)], 1000 * n, Line(n))
        for n, row in enumerate(rows.tolist(), start)
    ]


def around(seed, levels):
    return np.random.default_rng(seed).normal(levels[:, None], size=(len(levels), 2))


def column(output, name):
    return np.array([getattr(result, name) or 0 for result in output.outcomes])


def vibration(seed, kinds):
    """The kinds differ in size and in speed, and not in level."""
    waves = np.array([1, 4, 1])[kinds] * np.sin(np.array([0.3, 0.3, 1.2])[kinds] * np.arange(len(kinds)))
    return np.random.default_rng(seed).normal(np.column_stack([5 + waves, 0 * waves]), 0.1)


@every_seed
def test_the_mode_is_steady_where_the_cluster_flickers(seed):
    truth = np.arange(20_000) // 500 % 2
    output = Engine(ModelSettings()).process(readings(around(seed, 3.5 * truth)))
    clusters, modes = column(output, "cluster")[5000:], column(output, "mode")[5000:]
    assert np.count_nonzero(np.diff(clusters)) > 100
    assert np.count_nonzero(np.diff(modes)) == 30
    assert np.mean(modes == modes[400]) == pytest.approx(0.5, abs=0.01)


@every_seed
@pytest.mark.parametrize("regimes", [2, 6])
def test_a_machine_that_changes_on_most_readings_is_followed_beside_a_steady_one(seed, regimes):
    truth = np.random.default_rng(seed).integers(regimes, size=10_000)
    truth[1::2] = np.arange(5000) // 500 % 2
    rows = around(seed, 30 * truth)
    rows[5101::1000] = 30 - rows[5101::1000]  # lone readings in the other mode
    output = Engine(ModelSettings()).process(readings(rows, keys=("restless", "steady")))
    clusters, modes = column(output, "cluster")[4000:], column(output, "mode")[4000:]
    assert np.mean(clusters[::2] == modes[::2]) > 0.99
    assert np.count_nonzero(np.diff(modes[1::2])) == 6


def test_the_changes_tell_every_stay_and_name_no_cluster_that_has_ended():
    random, engine = np.random.default_rng(0), Engine(ModelSettings())
    levels = np.r_[10 * (np.arange(3000) // 100 % 2), random.uniform(0, 10, 20_000)]
    output = engine.process(readings(random.normal(levels, 0.3 + (np.arange(23_000) < 3000))[:, None], keys=("x", "y")))
    for key in "xy":
        results = [result for result in output.outcomes if result.key == key]
        turns = [0] + [n for n, (a, b) in enumerate(pairwise(results), 1) if a.mode != b.mode]
        told = [
            (c.left, c.entered, c.source, c.lasted_ms, c.lasted_readings) for c in output.mode_changes if c.key == key
        ]
        assert told == [
            (results[a].mode, results[b].mode, results[b].source, 2000 * (b - a), b - a) for a, b in pairwise(turns)
        ]
    ended = {c.cluster: r.ts for r in output.outcomes for c in r.cluster_changes if c.event == "merged"}
    assert ended
    assert all(result.ts <= ended.get(result.mode, np.inf) for result in output.outcomes)
    wire.ModeChange.model_validate_json(encode(output.mode_changes[-1]))


@pytest.mark.parametrize("key", ["m", None])
def test_changes_carry_names_and_a_reset_ends_the_stay(key):
    engine, rows = Engine(ModelSettings()), around(0, 20 * (np.arange(2100) // 100 % 2))
    high = engine.process(readings(rows[:2000])).outcomes[-1].mode
    engine.execute(Command("1", "name", cluster=high, name="full load"))
    [change] = engine.process(readings(rows[2000:], start=2000)).mode_changes
    assert (change.left, change.left_name, change.entered_name) == (high, "full load", None)
    [end] = engine.execute(Command("2", "reset", key), ts=9_000_000).mode_changes
    assert (end.left, end.entered, end.ts, end.lasted_ms) == (change.entered, None, 9_000_000, 2_099_000 - change.ts)


def test_a_name_keeps_its_cluster_after_a_restart():
    random, engine, restarted = np.random.default_rng(0), Engine(ModelSettings()), Engine(ModelSettings())
    engine.process(readings(random.normal(random.choice([0, 10], (3000, 1)))))
    engine.execute(Command("1", "name", cluster=2, name="idle"))
    restarted.restore(engine.snapshot())
    engine.execute(Command("2", "name", cluster=2, name=""))
    for each, count in ((engine, 1), (restarted, 2)):
        each.process(readings(random.uniform(0, 10, (30_000, 1))))
        assert each.view.totals().clusters == count


@settings(derandomize=True, deadline=None, max_examples=10)
@given(cut=st.integers(1, 2999), window=st.sampled_from([None, 30]))
def test_batches_and_restores_change_nothing(cut, window):
    model = ModelSettings(window=window)
    entries = readings(vibration(0, np.arange(3000) // 400 % 3), keys=("x", "y"))
    whole, before, after = Engine(model).process(entries), Engine(model), Engine(model)
    first = before.process(entries[:cut])
    after.restore(unseal(seal(before.snapshot()), Snapshot))
    second = after.process(entries[cut:])
    assert [*first.outcomes, *second.outcomes] == whole.outcomes
    assert first.mode_changes + second.mode_changes == whole.mode_changes != []


@every_seed
def test_a_window_tells_kinds_of_motion_apart_and_describes_them_in_the_sensors_terms(seed):
    kinds, engine = np.arange(18_000) // 1500 % 3, Engine(ModelSettings(window=100))
    modes = column(engine.process(readings(vibration(seed, kinds))), "mode")
    is_judged = (np.arange(18_000) > 6000) & (np.arange(18_000) % 1500 > 400)
    profiles = {profile.id: profile for profile in next(engine.view.maps()).profiles()}
    for kind, (size, speed) in enumerate([(1, 0.3), (4, 0.3), (1, 1.2)]):
        [mode] = set(modes[is_judged & (kinds == kind)])
        profile = profiles.pop(mode)
        assert profile.centre == pytest.approx({"a": 5, "b": 0}, abs=0.1)
        assert profile.spread["a"] == pytest.approx(size / 2**0.5, rel=0.15)
        assert profile.period["a"] == pytest.approx(2 * np.pi / speed, rel=0.25)
        assert {each.sensor for each in profile.set_apart_by} == {"a"}


@every_seed
def test_a_steady_vibration_with_spikes_and_gaps_is_one_mode(seed):
    rows = vibration(seed, np.zeros(20_000, int))
    rows[700::900, 0], rows[::7, 1] = -9999, np.nan
    modes = column(Engine(ModelSettings(window=100)).process(readings(rows)), "mode")
    assert np.mean(modes[2000:] == modes[-1]) > 0.95


def test_a_window_is_fixed_for_a_maps_life_and_the_library_looks_ahead_without_moving_it():
    model, rows = StreamMap(window=50), vibration(0, np.arange(4000) // 500 % 2)
    model.learn_many(rows[:3000])
    foreseen = model.predict_many(rows[3000:])
    assert foreseen[400] != foreseen[900]
    assert (model.predict_many(rows[3000:]) == foreseen).all()
    with pytest.raises(CheckpointError, match="--window"):
        Engine(ModelSettings()).restore(Engine(ModelSettings(window=50)).snapshot())


@every_seed
@pytest.mark.parametrize("period", [7, 21, 100])
def test_a_clean_wave_is_one_mode_in_a_window_of_three_cycles(seed, period):
    waves = np.sin(2 * np.pi * np.arange(20_000)[:, None] / period + np.arange(3))
    rows = np.random.default_rng(seed).normal(waves, 0.05)
    assert len(Engine(ModelSettings(window=max(3 * period, 50))).process(readings(rows)).mode_changes) <= 3


def test_a_map_that_is_taken_up_elsewhere_announces_each_machines_mode():
    taught, served, rows = (
        Engine(ModelSettings()),
        Engine(ModelSettings()),
        around(0, 20 * (np.arange(2000) // 100 % 2)),
    )
    mode = taught.process(readings(rows[:1950])).outcomes[-1].mode
    served.deploy(taught.snapshot())
    [change] = served.process(readings(rows[1950:], start=1950)).mode_changes
    assert (change.left, change.entered, change.lasted_readings, change.source) == (None, mode, 0, Line(1950))
