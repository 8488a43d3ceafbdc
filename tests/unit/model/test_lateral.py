"""What the default rule promises about the map itself."""

import numpy as np
import pytest

from tests.unit.model.streams import Machine, new_map, points

pytestmark = pytest.mark.parametrize("seed", range(3))


@pytest.mark.parametrize("features", [8, 128, 1024])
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
    at_first = machine.separation(online_map)
    online_map.step(machine.rows(20_000))
    assert machine.separation(online_map) > at_first + 0.1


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
    assert np.median(abs(points(online_map.locate(rows[:10_000])) - before)) < 0.15 * before.std()


def test_sensors_that_seldom_move_do_not_keep_the_scaling_unsettled(seed: int) -> None:
    machine, online_map = Machine(10, 40, seed), new_map(40, seed=seed)
    rows = machine.rows(100_000).round()
    rows[:, :20] = machine.random.random((100_000, 20)) < np.logspace(-3, -1, 20)
    online_map.step(rows[:20_000])
    factors = online_map.state()["scaling_factors"]
    online_map.step(rows[20_000:])
    np.testing.assert_allclose(online_map.state()["scaling_factors"], factors, rtol=0.5)
