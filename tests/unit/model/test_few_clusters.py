"""A map finds the states that a plant's people would recognise, and no others. All the streams are simulated."""

import statistics
from itertools import product

import numpy as np
import pytest

from argand import StreamMap
from argand.engine.commands import Command
from argand.engine.engine import Engine
from argand.machines.table import MachineTable
from argand.machines.transforms.windows import Windows
from argand.model.map.state import MOST_CLUSTERS, MOST_NAMED
from argand.model.settings import ModelSettings
from argand.model.ticks import timeless_ticks
from tests.support import readings_of
from tests.unit.model.streams import Machine, new_map

pytestmark = pytest.mark.parametrize("seed", range(3))
SENSORS = ("rpm", "flow", "power", "vib")


def wander(random, shape, memory):
    """Return AR(1) processes with unit variance."""
    rows = random.normal(0, np.sqrt(1 - memory**2), shape)
    for i in range(1, len(rows)):
        rows[i] += memory * rows[i - 1]
    return rows


CLOUDS = {
    "skewed": lambda random, shape: random.lognormal(size=shape),
    "skewed together": lambda random, shape: np.exp(random.normal(random.normal(size=(shape[0], 1)), 1, shape) / 2),
    "heavy-tailed": lambda random, shape: random.standard_t(2.5, shape),
    "heavy-tailed together": lambda random, shape: random.normal(0, random.chisquare(3, (shape[0], 1)) ** -0.5, shape),
    "coarsely rounded": lambda random, shape: random.normal(random.random(shape[1]), 1, shape).round(),
    "repeated": lambda random, shape: random.normal(size=(300, shape[1]))[np.arange(shape[0]) % 300],
}


def main_ids(clusters, states, share=0.9):
    """Return the id that most of each state's readings have. It must hold that share of them."""
    counts = [np.bincount(clusters[states == state] + 1) for state in np.unique(states)]
    assert min(each.max() / each.sum() for each in counts) >= share
    return [int(each.argmax()) - 1 for each in counts]


def ids_given(placed):
    return sum(change.event in ("appeared", "split") for _, change in placed.changes)


@pytest.mark.parametrize("features", [1, 3, 10, 30])
@pytest.mark.parametrize("shape", CLOUDS)
def test_one_steady_cloud_is_one_cluster_whatever_its_shape(shape, features, seed):
    placed = new_map(features).step(CLOUDS[shape](np.random.default_rng(seed), (20_000, features)))
    assert ids_given(placed) == 1
    assert (placed.cluster[5000:] == 1).mean() > 0.98


@pytest.mark.parametrize("features", [1, 3, 8])
@pytest.mark.parametrize(("memory", "noise"), [(0.99, 0), (0.998, 0), (0.999, 0.5)])
def test_a_cloud_that_wanders_slowly_is_one_cluster(memory, noise, features, seed):
    """Before it has come back on itself, its trail may be cut once."""
    random, online_map = np.random.default_rng(seed), new_map(features)
    placed = online_map.step(random.normal(wander(random, (30_000, features), memory), noise))
    assert ids_given(placed) <= 2
    assert online_map.cluster_count == 1


@pytest.mark.parametrize(("shape", "states"), [("skewed", 3), ("skewed", 6), ("heavy-tailed", 6)])
@pytest.mark.slow
def test_ids_stop_growing_while_the_states_do_not_change(shape, states, seed):
    """The far readings of several states must not pool into a loud state that comes and goes."""
    random, online_map, centres = np.random.default_rng(seed), new_map(10), 30 * np.eye(10)[:states]
    rows = centres[np.arange(500_000) // 700 % states] + CLOUDS[shape](random, (500_000, 10))
    assert ids_given(online_map.step(rows[:5000])) == states
    assert online_map.step(rows[5000:]).changes == []


@pytest.mark.parametrize("length", [5, 20])
def test_a_passage_between_states_is_not_a_state(length, seed):
    machine, online_map = Machine(4, 8, seed), new_map(8)
    states = np.repeat(machine.random.integers(1, 4, 60).cumsum() % 4, 500)
    ramps = np.mean([machine.centres[np.roll(states, lag)] for lag in range(length)], axis=0)
    clusters, is_settled = online_map.step(machine.random.normal(ramps)).cluster, np.arange(30_000) % 500 >= length
    is_settled[:10_000] = False
    assert sorted(main_ids(clusters[is_settled], states[is_settled])) == online_map.cluster_ids()


@pytest.mark.parametrize(("window", "noise"), [(100, 0.01), (100, 0.1), (20, 0.01), (400, 0.03)])
def test_the_tail_of_a_window_is_not_a_state(window, noise, seed):
    random = np.random.default_rng(seed)
    postures = np.repeat(random.integers(1, 3, 24).cumsum() % 3, 9 * window)
    model = StreamMap(window=window)
    model.learn_many(random.normal(np.eye(3)[postures], noise))
    assert [profile.id for profile in model.clusters] == [1, 2, 3]


def test_a_switch_among_drifting_sensors_parts_its_two_states(seed):
    random, is_on = np.random.default_rng(seed), np.arange(30_000) % 1440 < 500
    rows = np.column_stack([random.normal(is_on * 10, 0.3), wander(random, (30_000, 4), 0.999)])
    placed = new_map(5).step(rows)
    clusters, is_on = placed.cluster[5000:], is_on[5000:]
    mixed = sum(min(np.sum(is_on[clusters == each]), np.sum(~is_on[clusters == each])) for each in set(clusters) - {-1})
    assert mixed < 0.001 * len(clusters)
    assert (clusters >= 0).mean() > 0.99


@pytest.mark.parametrize("set_points", [70, 150])
@pytest.mark.slow
def test_a_new_state_gets_an_id_however_many_there_are(set_points, seed):
    random, online_map = np.random.default_rng(seed), new_map(6)
    centres = 10 * random.normal(size=(set_points + 1, 6))
    online_map.step(random.normal(np.repeat(centres[:-1], 300, axis=0), 0.3))
    before = online_map.cluster_ids()
    assert len(before) >= min(set_points, MOST_CLUSTERS - 5)
    online_map.protect(before[:MOST_NAMED])
    clusters = online_map.step(random.normal(centres[-1] + 40, 0.3, (6000, 6))).cluster
    assert clusters[-1] > max(before)
    assert (clusters[1500:] == clusters[-1]).all()
    assert set(before[:MOST_NAMED]) <= set(online_map.cluster_ids())


def test_names_leave_room_for_new_states(seed):
    random, engine = np.random.default_rng(seed), Engine(ModelSettings())
    engine.process(readings_of(random.normal(np.repeat(10 * random.normal(size=(70, 6)), 200, axis=0), 0.3)))
    *named, last = [profile.id for profile in next(engine.view.maps()).profiles()][: MOST_NAMED + 1]

    def name(cluster, text):
        return engine.execute(Command(f"{cluster} {text}", "name", cluster=cluster, name=text)).reply.outcome

    assert {name(cluster, "a set point") for cluster in named} == {"applied"}
    assert (name(last, "one more"), name(named[0], "renamed")) == ("refused", "applied")
    assert (name(named[0], ""), name(last, "in its place")) == ("applied", "applied")


@pytest.mark.parametrize(("loudness", "features"), [(10, 8), (10, 20), *product([30, 100, 1000], [4, 8, 20])])
def test_quiet_states_stay_apart_beside_a_loud_one(loudness, features, seed):
    random, states, online_map = np.random.default_rng(seed), np.arange(18_000) // 200 % 6, new_map(features)
    centres = 6 * np.eye(6, features)
    rows = random.normal(centres[states], np.where(states == 5, loudness, 1)[:, None])
    clusters = online_map.step(rows).cluster
    assert sorted(main_ids(clusters[9000:], states[9000:])) == online_map.cluster_ids()


@pytest.mark.parametrize("names", [1, 5])
def test_beside_named_clusters_the_rest_are_grouped_as_well_as_without(names, seed):
    machine, online_map = Machine(25, 2, seed), new_map(2)
    machine.centres = 8.0 * np.mgrid[:5, :5].reshape(2, -1).T
    online_map.step(machine.rows(1000))
    online_map.protect(named := online_map.cluster_ids()[:names])
    online_map.step(machine.rows(40_000))
    assert sorted(online_map.locate(machine.centres).cluster) == online_map.cluster_ids()
    assert set(named) <= set(online_map.cluster_ids())


@pytest.mark.parametrize("names", [0, 5])
def test_many_states_that_begin_at_once_are_not_swallowed_by_two_that_were_joined(names, seed):
    """A landmark that is founded while they are new can straddle two of them."""
    machine, online_map = Machine(25, 2, seed), new_map(2)
    machine.centres = 8.0 * np.mgrid[:5, :5].reshape(2, -1).T
    online_map.step(machine.rows(3000, list(range(0, 25, 6))))
    online_map.protect(online_map.cluster_ids()[:names])
    online_map.step(machine.rows(40_000))
    assert np.unique(online_map.locate(machine.centres).cluster, return_counts=True)[1].max() <= 4


def differences(centres, spreads, seed):
    """Learn states that take turns, and return each one's most like state and what sets it apart from that."""
    random, model, states = np.random.default_rng(seed), StreamMap(), np.arange(9000) // 300 % len(centres)
    rows = [
        dict(zip(SENSORS, row, strict=True))
        for row in random.normal(np.array(centres)[states], np.array(spreads)[states])
    ]
    for row in rows:
        model.learn_one(row)
    ids = [statistics.mode(map(model.predict_one, rows[300 * n : 300 * n + 50])) for n in range(len(centres))]
    profiles = {profile.id: profile for profile in model.clusters}
    return [
        (
            ids.index(profiles[each].most_like),
            {(d.sensor, d.aspect, d.contrast > 0) for d in profiles[each].set_apart_by},
        )
        for each in ids
    ]


def test_a_profile_tells_a_worn_pump_from_the_healthy_one(seed):
    centres = [[0, 0, 0, 0.1], [1480, 80, 30, 2.0], [1480, 80, 30, 3.0]]
    _, healthy, worn = differences(centres, [[5, 1, 0.5, 0.1]] * 3, seed)
    assert (healthy, worn) == ((2, {("vib", "level", False)}), (1, {("vib", "level", True)}))


def test_a_profile_says_so_when_a_state_differs_only_in_loudness(seed):
    for other, (most_like, traits) in enumerate(differences([[0] * 4] * 2, [[100] * 4, [1] * 4], seed)[::-1]):
        assert (most_like, {trait[1:] for trait in traits}) == (other, {("spread", other == 1)})


@pytest.mark.parametrize("low", [20, 100, 200, 330])
def test_a_profile_says_which_way_an_angle_differs(low, seed):
    random, model = np.random.default_rng(seed), StreamMap(angle=["wind"])
    for wind in random.normal(low + 50 * (np.arange(2000) // 100 % 2), 2) % 360:
        model.learn_one({"wind": wind})
    is_above = {round(p.centre["wind"], -1): p.set_apart_by[0].contrast > 0 for p in model.clusters}
    assert is_above == {low: False, (low + 50) % 360: True}


def test_a_named_cluster_of_a_short_loud_spell_lasts(seed):
    """Once the scale has shrunk again, its landmarks look like glitches."""
    for stream in range(40 * seed, 40 * seed + 40):
        random, online_map = np.random.default_rng(stream), new_map(3)
        online_map.step(random.normal(0, np.repeat([1, 100, 1], [400, 60, 300])[:, None], (760, 3)))
        online_map.protect(named := online_map.cluster_ids())
        online_map.step(random.normal(size=(8000, 3)))
        assert set(named) <= {profile.id for profile in online_map.clusters()}


@pytest.mark.parametrize("glitch", [-9999, 9999])
@pytest.mark.parametrize("delay", [1, 10, 20])
def test_a_glitch_while_a_level_changes_leaves_no_trail_in_a_window(delay, glitch, seed):
    rows = np.random.default_rng(seed).normal(20 * (np.arange(600) >= 500))[:, None]
    rows[500 + delay], table = glitch, MachineTable(1)
    windows = Windows(table, 100)
    table.add([None])
    levels, root_spreads, _ = windows.step(rows, np.zeros(600, int), timeless_ticks(600))[500:].T
    assert abs(levels).max() < 25
    assert root_spreads.max() ** 2 < 11  # which is what the change alone gives if it counts as a swing


def test_night_is_a_state_of_a_solar_plant_though_dawn_leaves_no_gap(seed):
    random, hours = np.random.default_rng(seed), np.arange(6000) / 4
    sun = np.sin(hours * np.pi / 12).clip(0) * (1 + wander(random, (6000, 1), 0.9)[:, 0] / 6)
    air = 25 + 3 * np.sin((hours - 2) * np.pi / 12) + wander(random, (6000, 1), 0.99)[:, 0]
    clusters = new_map(4).step(np.column_stack([sun, sun * random.normal(1, 0.02, 6000), air, air + 30 * sun])).cluster
    is_judged = ((sun == 0) | (sun > 0.7)) & (hours > 500)
    night, noon = main_ids(clusters[is_judged], sun[is_judged] > 0)
    assert night != noon
