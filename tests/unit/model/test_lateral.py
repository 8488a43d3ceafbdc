"""What the default rule promises about the map itself."""

import numpy as np
import pytest

from tests.unit.model.streams import Machine, new_map, points

pytestmark = pytest.mark.parametrize("seed", range(3))


@pytest.mark.parametrize("features", [8, 128, 1024, pytest.param(4096, marks=pytest.mark.slow)])
def test_modes_fall_apart(features: int, seed: int) -> None:
    machine, online_map = Machine(5, features, seed), new_map(features, seed=seed)
    online_map.step(machine.rows(3000))
    assert machine.separation(online_map) > 0.9


def test_one_feature_keeps_its_levels_apart(seed: int) -> None:
    machine, online_map = Machine(3, 1, seed), new_map(1, seed=seed)
    machine.centres[:, 0] = 0, 10, 30
    online_map.step(machine.rows(5000))
    assert machine.separation(online_map) > 0.95


def test_learning_improves_on_the_starting_plane(seed: int) -> None:
    machine, online_map = Machine(20, 12, seed), new_map(12, seed=seed)
    online_map.step(machine.rows(400))
    confused_at_first = 1 - machine.separation(online_map)
    online_map.step(machine.rows(20_000))
    assert 1 - machine.separation(online_map) < confused_at_first / 10


def test_a_paused_mode_returns_to_its_place(seed: int) -> None:
    machine, online_map = Machine(4, 8, seed), new_map(8, seed=seed)
    online_map.step(machine.rows(20_000))
    before = machine.places(online_map)
    online_map.step(machine.rows(100_000, [1, 2, 3]))
    assert np.abs(machine.places(online_map) - before).max() < 0.1


def test_a_new_mode_leaves_the_others_in_place(seed: int) -> None:
    machine, online_map = Machine(5, 8, seed), new_map(8, seed=seed)
    online_map.step(machine.rows(20_000, [0, 1, 2, 3]))
    before = machine.places(online_map)
    online_map.step(machine.rows(20_000, [4]))
    assert np.abs(machine.places(online_map) - before)[:4].max() < 0.1
    assert machine.separation(online_map) > 0.9


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_a_machine_that_starts_switched_off(noise: float, seed: int) -> None:
    machine, online_map = Machine(5, 8, seed), new_map(8, seed=seed)
    online_map.step(3 + noise * machine.random.normal(size=(20_000, 8)))
    online_map.step(machine.rows(10_000))
    assert machine.separation(online_map) > 0.9


def test_units_and_offsets_do_not_matter(seed: int) -> None:
    rows, units = Machine(4, 8, seed).rows(5000), np.logspace(-9, 9, 8)
    plain = points(new_map(8, seed=seed).step(rows))
    converted = points(new_map(8, seed=seed).step((rows + 1000) * units))
    assert np.abs(plain - converted)[400:].mean() < 0.01


@pytest.mark.parametrize("glitch", [1e6, 1e200])
@pytest.mark.parametrize("when", [0, 150, 3000])
def test_a_glitch_does_no_lasting_harm(glitch: float, when: int, seed: int) -> None:
    machine, online_map = Machine(5, 8, seed), new_map(8, seed=seed)
    rows = machine.rows(8000)
    spread = rows.std(axis=0)
    rows[when, :4] = glitch
    online_map.step(rows)
    np.testing.assert_allclose(online_map.state()["scaling_factors"] * spread * np.sqrt(8), 1, rtol=0.3)
    assert machine.separation(online_map) > 0.9


def test_a_missing_value_is_not_zero(seed: int) -> None:
    machine, online_map = Machine(4, 8, seed), new_map(8, seed=seed)
    machine.centres += 1000
    rows = machine.rows(6000)
    holed = np.where(machine.random.random(rows.shape) < 0.2, np.nan, rows)
    online_map.step(holed)
    assert machine.separation(online_map) > 0.9
    assert np.median(np.abs(points(online_map.locate(holed)) - points(online_map.locate(rows)))) < 0.05


def test_drift_neither_collapses_the_map_nor_piles_it_on_the_edge(seed: int) -> None:
    machine, online_map = Machine(4, 6, seed), new_map(6, seed=seed)
    velocity = 0.1 * machine.random.normal(size=machine.centres.shape)
    for _ in range(150):
        machine.centres += velocity
        placed = online_map.step(machine.rows(10_000))
    assert (np.maximum(np.abs(placed.re), np.abs(placed.im)) == 1).mean() < 0.02
    assert points(placed).std() > 0.2
    assert machine.separation(online_map) > 0.9


@pytest.mark.parametrize("limit", [0.001, 1.0, 500.0])
def test_the_map_fills_the_square_whatever_its_size(limit: float, seed: int) -> None:
    online_map = new_map(8, seed=seed, grid_spacing=limit / 100, grid_limit=limit)
    placed = online_map.step(Machine(6, 8, seed).rows(8000))
    assert points(placed)[4000:].std() > 0.3 * limit
    assert (np.maximum(np.abs(placed.re), np.abs(placed.im)) == limit).mean() < 0.02


def test_a_steady_rise_stays_spread_out_and_off_the_edge(seed: int) -> None:
    rows = Machine(1, 3, seed).rows(200_000) + np.arange(200_000)[:, None]
    online_map = new_map(3, seed=seed)
    placed = online_map.step(rows)
    assert (np.maximum(np.abs(placed.re), np.abs(placed.im)) == 1).mean() < 0.02
    assert points(online_map.locate(rows[::100])).std() > 0.2


def test_a_stream_that_dwells_and_wanders_leaves_its_past_in_place(seed: int) -> None:
    random, online_map = np.random.default_rng(seed), new_map(5, seed=seed)
    days = np.arange(20_000)[:, None] / 1440
    rows = np.sin(2 * np.pi * days + np.arange(5)) + 2 * np.sin(days * random.uniform(0.1, 0.5, 5))
    rows += 0.02 * random.normal(size=rows.shape)
    online_map.step(rows[:10_000])
    before = points(online_map.locate(rows[:10_000]))
    online_map.step(rows[10_000:])
    assert np.median(abs(points(online_map.locate(rows[:10_000])) - before)) < 0.1 * before.std()


def test_sensors_that_seldom_move_do_not_keep_the_scaling_unsettled(seed: int) -> None:
    machine, online_map = Machine(10, 40, seed), new_map(40, seed=seed)
    rows = machine.rows(100_000).round()
    rows[:, :20] = machine.random.random((100_000, 20)) < np.logspace(-3, -1, 20)
    online_map.step(rows[:20_000])
    factors = online_map.state()["scaling_factors"]
    online_map.step(rows[20_000:])
    np.testing.assert_allclose(online_map.state()["scaling_factors"], factors, rtol=0.5)


def nearest_neighbour_accuracy(placed: np.ndarray, states: np.ndarray) -> float:
    """The even readings name the regions of the map, and the odd ones are judged by them."""
    return float((states[::2][abs(placed[1::2, None] - placed[::2]).argmin(axis=1)] == states[1::2]).mean())


def test_a_curved_stream_is_unfolded_where_a_plane_would_mix_it(seed: int) -> None:
    """Two concentric shells lie on top of each other in every linear view."""
    random = np.random.default_rng(seed)
    states, rows = random.integers(2, size=20_000), random.normal(size=(20_000, 3))
    rows *= ((1 + 0.5 * states) / np.linalg.norm(rows, axis=1))[:, None]
    placed = points(new_map(3, seed=seed).step(rows))
    on_a_plane = nearest_neighbour_accuracy(rows[-2000:, :2] @ [1, 1j], states[-2000:])
    assert 1 - nearest_neighbour_accuracy(placed[-2000:], states[-2000:]) < (1 - on_a_plane) / 2


def test_a_young_map_keeps_what_it_has_placed_when_a_state_comes_from_further_out(seed: int) -> None:
    machine, online_map = Machine(4, 8, seed), new_map(8, seed=seed)
    machine.centres[3] *= 10
    online_map.step(machine.rows(600, [0, 1, 2]))
    before = machine.places(online_map)[:3]
    online_map.step(machine.rows(3000, [3]))
    assert abs(machine.places(online_map)[:3] - before).max() < 0.1 * before.std()


def test_states_that_come_one_after_another_each_get_room(seed: int) -> None:
    machine, online_map = Machine(8, 8, seed), new_map(8, seed=seed)
    online_map.step(machine.rows(20_000, [0, 1, 2]))
    for mode in range(3, 8):
        online_map.step(machine.rows(2000, [mode]))
    clouds = machine.clouds(online_map)
    for mode in range(3, 8):
        is_distinct = np.linalg.norm(machine.centres - machine.centres[mode], axis=1) > 6  # or their readings mingle
        assert np.median(abs(clouds[mode, :, None] - clouds[is_distinct].ravel()).min(axis=1)) > 0.05


@pytest.mark.parametrize("sensors", [slice(None), slice(1)], ids=["all", "one"])
def test_a_reading_that_is_unlike_anything_seen_lands_outside_every_cluster(sensors: slice, seed: int) -> None:
    machine, online_map = Machine(6, 8, seed), new_map(8, seed=seed)
    online_map.step(machine.rows(20_000))
    strangers = machine.rows(200)
    strangers[:, sensors] += 30 * machine.random.choice([-1, 1], strangers[:, sensors].shape)
    assert abs(points(online_map.locate(strangers))[:, None] - machine.clouds(online_map).ravel()).min() > 0.1


@pytest.mark.parametrize("first_weak_day", [0, 20])
def test_a_machine_that_yields_less_than_its_peers_lies_apart_from_them(first_weak_day: int, seed: int) -> None:
    """Twelve simulated inverters share the weather, and the first yields 8% less."""
    random, hours = np.random.default_rng(seed), np.arange(3000)[:, None] / 4
    sun = np.maximum(np.sin(2 * np.pi * hours / 24), 0) * random.uniform(0.6, 1, hours.shape)
    air = 25 + 5 * np.sin(2 * np.pi * hours / 24 - 1) + 2 * np.sin(hours / 50)
    power = sun * (1 + 0.01 * random.normal(size=(3000, 12)))
    power[96 * first_weak_day :, 0] *= 0.92
    rows = np.stack(np.broadcast_arrays(power, 0.97 * power, air, air + 25 * sun, sun), axis=2)
    placed = points(new_map(5, seed=seed).step(rows.reshape(-1, 5))).reshape(3000, 12)[2000:][sun[2000:, 0] > 0.3]
    middle = np.median(placed.real, axis=1) + 1j * np.median(placed.imag, axis=1)
    weak, *healthy = abs(placed - middle[:, None]).mean(axis=0)
    assert weak > max(3 * max(healthy), 0.02)


@pytest.mark.parametrize("stay", [1, 150])
@pytest.mark.parametrize("trouble", ["loud", "heavy-tailed"])
def test_quiet_states_are_not_crushed(trouble: str, stay: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    states = random.integers(6, size=12_000 // stay).repeat(stay)
    rows = 1.5 * random.normal(size=(6, 8))[states] + 0.3 * random.normal(size=(12_000, 8))
    if trouble == "loud":
        rows[states == 5] = 80 * random.normal(size=rows[states == 5].shape)
    else:
        rows = np.exp(1.5 * rows)
    placed, is_quiet = points(new_map(8, seed=seed).step(rows))[6000:], states[6000:] < 5
    assert nearest_neighbour_accuracy(placed[is_quiet][:4000], states[6000:][is_quiet][:4000]) > 0.95


def test_sensors_that_rest_and_leap_do_not_drown_the_modes(seed: int) -> None:
    machine, online_map = Machine(5, 108, seed), new_map(108, seed=seed)
    modes = machine.random.integers(5, size=10_000)
    rows = machine.centres[modes] + machine.random.normal(size=(10_000, 108))
    rows[:, 8:] = machine.random.integers(1, 256, (10_000, 100)) * (machine.random.random((10_000, 100)) < 0.01)
    assert nearest_neighbour_accuracy(points(online_map.step(rows))[-2000:], modes[-2000:]) > 0.95


def neighbours_kept(placed: np.ndarray, rows: np.ndarray) -> float:
    """Return the share of each row's 20 nearest neighbours that are also among its nearest on the map."""
    near = [abs(each - each[:, None]).argsort(axis=1)[:, :20] for each in (placed, rows @ [1, 1j])]
    return float(np.mean([len(np.intersect1d(*both)) for both in zip(*near, strict=True)]) / 20)


@pytest.mark.parametrize("past", ["constant", "replaced", "joined and left"])
def test_a_past_that_says_nothing_of_the_present_sensors_does_not_spoil_the_map(past: str, seed: int) -> None:
    random, online_map = np.random.default_rng(seed), new_map(2, seed=seed)
    online_map.step(np.zeros((1000, 2)) if past == "constant" else random.random((10_000, 2)))
    if past == "replaced":
        online_map.rearrange(np.array([-1, -1]), np.zeros(2, bool))
    elif past == "joined and left":
        online_map.rearrange(np.array([0, 1, -1, -1]), np.zeros(4, bool))
        online_map.step(np.column_stack([np.full((300, 2), np.nan), random.random((300, 2))]))
        online_map.rearrange(np.array([2, 3]), np.zeros(2, bool))
    online_map.step(random.random((20_000, 2)))
    rows = random.random((1000, 2))
    assert neighbours_kept(points(online_map.locate(rows)), rows) > 0.8
