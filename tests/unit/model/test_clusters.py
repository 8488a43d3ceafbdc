"""What a map promises about its clusters and their ids."""

from itertools import islice

import numpy as np
import pytest

from argand.model.clusters.profiles import ClusterChange
from argand.model.map.online_map import OnlineMap, Placements
from argand.model.settings import ModelSettings
from argand.readings.pumps import MODES, simulate_pumps
from tests.unit.model.streams import Machine, new_map

pytestmark = pytest.mark.parametrize("seed", range(3))


def living(online_map: OnlineMap) -> list[int]:
    return [profile.id for profile in online_map.clusters()]


def events(placed: Placements) -> list[ClusterChange]:
    return [change for _, change in placed.changes]


def id_of(online_map: OnlineMap, rows: np.ndarray) -> int:
    """Return the id that nearly all of the rows get."""
    ids, counts = np.unique(online_map.locate(rows).cluster, return_counts=True)
    assert counts.max() >= 0.95 * len(rows)
    return int(ids[counts.argmax()])


def mode_ids(machine: Machine, online_map: OnlineMap) -> list[int]:
    return [id_of(online_map, machine.rows(200, [mode])) for mode in range(len(machine.centres))]


@pytest.mark.parametrize("rule", ["lateral", "snap", "kohonen"])
@pytest.mark.parametrize(("modes", "features"), [(4, 8), (40, 128), (3, 1024)])
def test_each_mode_is_one_cluster(rule: str, modes: int, features: int, seed: int) -> None:
    machine, online_map = Machine(modes, features, seed), new_map(features, rule=rule if features < 1024 else "lateral")
    online_map.step(machine.rows(200 * modes))
    assert sorted(mode_ids(machine, online_map)) == living(online_map)


@pytest.mark.parametrize("features", [1, 2, 6, 16, 64])
@pytest.mark.parametrize("shape", ["gaussian", "uniform", "elongated"])
def test_one_cloud_is_one_cluster(shape: str, features: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    rows = random.random((10_000, features)) if shape == "uniform" else random.normal(size=(10_000, features))
    if shape == "elongated":
        rows += 10 * random.normal(size=(10_000, 1)) * random.normal(size=features)
    placed = new_map(features).step(rows)
    assert events(placed) == [("appeared", 1, None)]
    assert (placed.cluster[1000:] == 1).mean() > 0.98


@pytest.mark.parametrize("pumps", [1, 8])
def test_the_pumps_show_their_modes(pumps: int, seed: int) -> None:
    rows = np.array([reading.values for reading in islice(simulate_pumps(pumps, seed), 10_000)])
    online_map = new_map(rows.shape[1])
    online_map.step(rows[:2000])
    ids = online_map.locate(np.array([mode.sensors() for mode in MODES.values()])).cluster
    assert sorted(ids) == living(online_map)
    assert online_map.step(rows[2000:]).changes == []


def test_a_paused_mode_keeps_its_id(seed: int) -> None:
    machine, online_map = Machine(4, 8, seed), new_map(8)
    online_map.step(machine.rows(5000))
    before = mode_ids(machine, online_map)
    assert online_map.step(machine.rows(300_000, [1, 2, 3])).changes == []
    assert mode_ids(machine, online_map) == before


def test_a_new_mode_soon_gets_a_new_id(seed: int) -> None:
    machine, online_map = Machine(5, 16, seed), new_map(16)
    online_map.step(machine.rows(20_000, [0, 1, 2, 3]))
    *before, unknown = mode_ids(machine, online_map)
    assert unknown == -1
    assert events(online_map.step(machine.rows(300, [4]))) == [("appeared", 5, None)]
    assert mode_ids(machine, online_map) == [*before, 5]


def changes_with_sizes(online_map: OnlineMap, rows: np.ndarray) -> list[tuple[ClusterChange, dict[int, int]]]:
    """Return each change, with the clusters' sizes while both parts had an id."""
    found = []
    for batch in np.split(rows, len(rows) // 20):
        before = online_map.clusters()
        for change in events(online_map.step(batch)):
            both = before if change.event == "merged" else online_map.clusters()
            found.append((change, {profile.id: profile.size for profile in both}))
    return found


def test_the_larger_part_keeps_the_id_through_a_merge(seed: int) -> None:
    random, online_map = np.random.default_rng(seed), new_map(1)
    online_map.step(random.normal(random.choice([0, 10], (3000, 1), p=[0.3, 0.7])))
    [(change, sizes)] = changes_with_sizes(online_map, random.uniform(0, 10, (20_000, 1)))
    small, large = sorted(sizes, key=sizes.get)
    assert (change, living(online_map)) == (("merged", small, large), [large])


def test_the_larger_part_keeps_the_id_through_a_split(seed: int) -> None:
    random, online_map = np.random.default_rng(seed), new_map(1)
    online_map.step(random.uniform(-2, 12, (3000, 1)))
    rows = random.normal(random.choice([0, 10], (20_000, 1), p=[0.3, 0.7]))
    [(change, sizes)] = changes_with_sizes(online_map, rows)
    assert (change, sorted(sizes, key=sizes.get)) == (("split", 2, 1), [2, 1])
    assert sorted(online_map.locate(np.array([[0.0], [10.0]])).cluster) == [1, 2]


def test_a_named_cluster_is_never_merged_or_retired(seed: int) -> None:
    random, online_map = np.random.default_rng(seed), new_map(1)
    online_map.step(random.normal(random.choice([0, 10, 40], (3000, 1))))
    low, high, far = online_map.locate(np.array([[0.0], [10.0], [40.0]])).cluster.tolist()
    online_map.protect([low, far])
    assert online_map.step(random.uniform(0, 10, (1_010_000, 1))).changes == []
    assert online_map.locate(np.array([[0.0], [10.0], [40.0]])).cluster.tolist() == [low, high, far]


def test_a_forgotten_mode_retires_and_its_id_is_not_reused(seed: int) -> None:
    random, online_map = np.random.default_rng(seed), new_map(1)
    online_map.step(random.normal(random.choice([0, 20], (2000, 1))))
    forgotten = id_of(online_map, np.array([[20.0]]))
    assert events(online_map.step(random.normal(size=(1_010_000, 1)))) == [("retired", forgotten, None)]
    assert events(online_map.step(random.normal(20, size=(200, 1)))) == [("appeared", 3, None)]


def test_the_changes_account_for_every_id(seed: int) -> None:
    machine, online_map = Machine(6, 8, seed), new_map(8)
    drift = machine.random.normal(0, 0.1, (60_000, 8)).cumsum(axis=0)
    placed = online_map.step(machine.rows(60_000) + drift)
    alive, used, since = set(), set(), 0
    for row, (event, cluster, other) in placed.changes:
        assert set(placed.cluster[since : row + 1]) <= alive | {-1}
        assert other in alive if event in ("split", "merged") else other is None
        if event in ("appeared", "split"):
            assert cluster not in used
            alive.add(cluster)
            used.add(cluster)
        else:
            alive.remove(cluster)
        since = row + 1
    assert sorted(alive) == living(online_map)
    assert used > alive


@pytest.mark.parametrize("repeats", [False, True])
def test_spikes_get_no_cluster_and_make_none(repeats: bool, seed: int) -> None:
    machine, online_map = Machine(3, 8, seed), new_map(8)
    rows = machine.rows(30_000)
    spikes = rows[150::500]
    spikes[:] = -9999 if repeats else machine.random.normal(0, 100, spikes.shape)
    assert (online_map.step(rows).cluster[150::500] == -1).all()
    assert sorted(mode_ids(machine, online_map)) == living(online_map) == [1, 2, 3]


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_machine_that_starts_switched_off(noise: float, seed: int) -> None:
    machine, online_map = Machine(4, 8, seed), new_map(8)
    idle = 3 + noise * machine.random.normal(size=(5000, 8))
    online_map.step(np.vstack([idle, machine.rows(5000)]))
    assert id_of(online_map, idle) == 1
    assert [1, *sorted(mode_ids(machine, online_map))] == living(online_map)


def test_units_and_offsets_do_not_matter(seed: int) -> None:
    rows = Machine(4, 8, seed).rows(5000)
    plain, converted = new_map(8).step(rows), new_map(8).step((rows + 1000) * np.logspace(-9, 9, 8))
    assert (plain.cluster == converted.cluster).mean() > 0.99


def test_missing_values_are_unknown(seed: int) -> None:
    machine, online_map = Machine(3, 12, seed), new_map(12)
    online_map.step(100 + machine.rows(3000))
    rows = 100 + machine.rows(200, [0])
    expected = id_of(online_map, rows)
    rows[:, :3] = np.nan
    assert id_of(online_map, rows) == expected
    assert id_of(online_map, rows * np.nan) == -1


def test_profiles_are_in_the_users_units(seed: int) -> None:
    random, online_map = np.random.default_rng(seed), new_map(4, grid_limit=5.0)
    is_hot = (random.random(5000) < 0.25) & (np.arange(5000) < 4900)
    rows = random.normal([300, 0.02, 7, np.nan], [2, 0.001, 0, 1], (5000, 4))
    rows[is_hot, 0] += 50
    online_map.step(rows)
    cold, hot = sorted(online_map.clusters(), key=lambda profile: profile.centre[0])
    for profile, own in ((cold, rows[~is_hot]), (hot, rows[is_hot])):
        placed = online_map.locate(own)
        assert profile.size == pytest.approx(len(own), rel=0.01)
        np.testing.assert_allclose(profile.centre, own.mean(axis=0), rtol=1e-3)
        np.testing.assert_allclose(profile.spread, own.std(axis=0), rtol=0.05)
        assert (profile.re, profile.im) == pytest.approx((placed.re.mean(), placed.im.mean()), abs=0.1)
    np.testing.assert_allclose([cold.contrast, hot.contrast], [[-2, 0, 0, 0], [2, 0, 0, 0]], atol=0.15)
    assert (cold.readings_ago, hot.readings_ago) == (0, 4999 - np.flatnonzero(is_hot)[-1])
    assert online_map.seen == 5000


@pytest.mark.parametrize("distance", [50, 10_000])
def test_a_far_new_mode_does_not_merge_the_old_ones(distance: float, seed: int) -> None:
    random, online_map = np.random.default_rng(seed), new_map(2, seed=seed)
    centres = np.array([[0.0, 0.0], [10.0, 0.0], [0.0, 10.0], [distance, distance]])
    online_map.step(centres[random.integers(3, size=5000)] + random.normal(size=(5000, 2)))
    before = online_map.locate(centres[:3]).cluster.tolist()
    online_map.step(centres[random.integers(4, size=10_000)] + random.normal(size=(10_000, 2)))
    after = online_map.locate(centres).cluster.tolist()
    assert after[:3] == before
    assert len(set(after) - {-1}) == 4


def assert_apart(rows: np.ndarray, modes: np.ndarray, share: float = 0.95) -> None:
    """Each mode but −1 has an id of its own, for most of its last readings."""
    clusters, last = new_map(rows.shape[1]).step(rows).cluster[-2000:], modes[-2000:]
    counts = [np.bincount(clusters[last == mode] + 1) for mode in range(modes.max() + 1)]
    assert len({each.argmax() for each in counts} - {0}) == len(counts)
    assert min(each.max() / each.sum() for each in counts) >= share


@pytest.mark.parametrize("in_transit", [0.1, 0.5])
def test_dense_modes_joined_by_a_bridge_are_apart(in_transit: float, seed: int) -> None:
    random = np.random.default_rng(seed)
    modes = np.where(random.random(20_000) < in_transit, -1, random.integers(2, size=20_000))
    along = np.where(modes < 0, random.random(20_000), modes)
    assert_apart(random.normal(along[:, None] * [15, 15, 5]), modes)


def test_a_turbine_has_standstill_part_load_and_full_power(seed: int) -> None:
    random = np.random.default_rng(seed)
    wind = 8 * random.weibull(2, 50_000)
    is_stopped = (random.random(50_000) < 0.06) & (wind > 5)
    power = np.clip((wind**3 - 27) / 1700, 0, 1) * ~is_stopped * random.normal(1, 0.03, 50_000)
    rotor = random.normal(wind.clip(5, 11) * (wind > 3) * ~is_stopped, 0.2)
    rows = np.column_stack([random.normal(wind, 0.3), power, rotor, random.normal(size=50_000)])
    assert_apart(
        rows, np.select([is_stopped | (wind < 2.5), (wind > 4) & (wind < 10), wind > 13], [0, 1, 2], -1), share=0.85
    )


@pytest.mark.parametrize("broad", [1, 30])
def test_tight_modes_that_lie_close_are_apart(broad: float, seed: int) -> None:
    random = np.random.default_rng(seed)
    centres, modes = 100 * random.normal(size=(3, 6)), random.integers(3, size=10_000)
    centres[1] = centres[0] + 6
    assert_apart(random.normal(centres[modes], np.array([1, 1, broad])[modes, None]), modes)


@pytest.mark.parametrize("tails", [3, 100])
def test_one_mode_that_holds_most_readings_hides_no_other(tails: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    modes = random.choice(5, 20_000, p=[0.8, 0.05, 0.05, 0.05, 0.05])
    assert_apart(4 * random.normal(size=(5, 10))[modes] + random.standard_t(tails, (20_000, 10)), modes, share=0.85)


def test_a_late_mode_that_differs_in_one_sensor_is_found(seed: int) -> None:
    machine = Machine(3, 8, seed)
    machine.centres = np.vstack([machine.centres, machine.centres[0] + 9 * np.eye(8)[0]])
    modes = np.r_[machine.random.integers(3, size=200_000), np.arange(3000) // 300 % 2 * 3]
    assert_apart(machine.random.normal(machine.centres[modes]), np.select([modes == 0, modes == 3], [0, 1], -1))


def test_many_small_modes_that_fill_the_stream_evenly_are_found(seed: int) -> None:
    for stream in range(10 * seed, 10 * seed + 10):
        machine, online_map = Machine(25, 2, stream), new_map(2)
        machine.centres = 8.0 * np.mgrid[:5, :5].reshape(2, -1).T
        online_map.step(machine.rows(20_000))
        assert len(set(online_map.locate(machine.centres).cluster)) == 25


def test_the_steps_of_a_coarse_sensor_are_not_modes_and_a_switchs_are(seed: int) -> None:
    random = np.random.default_rng(seed)
    assert len(events(new_map(1).step(random.normal(0, 2, (10_000, 1)).round()))) == 1
    is_on = np.arange(10_000) // 100 % 2
    assert_apart(np.column_stack([is_on, random.normal(size=(10_000, 3))]), is_on)


def test_detail_gives_finer_clusters_and_can_change_later(seed: int) -> None:
    machine = Machine(30, 12, seed)
    machine.centres *= 0.35
    rows, counts = machine.rows(20_000), []
    for detail in (0.25, 1, 4):
        (online_map := new_map(12, detail=detail)).step(rows)
        counts.append(online_map.cluster_count)
    assert counts[0] < counts[1] < counts[2]
    online_map.reconfigure(ModelSettings(detail=0.25))
    online_map.step(rows)
    assert online_map.cluster_count < counts[2]


def test_a_cloud_that_the_stream_creeps_through_does_not_churn_ids(seed: int) -> None:
    rows = np.random.default_rng(seed).normal(size=(30_000, 8))
    for i in range(1, len(rows)):
        rows[i] += 0.99 * rows[i - 1]
    assert len(new_map(8).step(rows).changes) <= 6


def test_overlapping_modes_do_not_all_become_one(seed: int) -> None:
    machine, online_map = Machine(12, 6, seed), new_map(6)
    machine.centres /= 2
    online_map.step(machine.rows(20_000))
    assert len(set(online_map.locate(machine.centres).cluster)) >= 4


def test_a_name_stays_where_it_was_given_as_the_stream_drifts_by(seed: int) -> None:
    random, online_map, centres = np.random.default_rng(seed), new_map(2), np.array([[0.0, 0], [10, 0], [0, 10]])
    online_map.step(random.normal(random.choice(centres, 3000)))
    named = online_map.locate(centres).cluster.tolist()
    online_map.protect(named)
    online_map.step(random.normal(np.linspace(*centres[:2], 100_000)))
    assert online_map.locate(centres).cluster.tolist() == named
