"""Novelty and alarms, on simulated machines."""

from itertools import islice

import numpy as np
import pytest

from argand.model.novelty.detector import NoveltyDetector
from argand.model.novelty.protocol import ALARM, OK, WARMING, Verdicts
from argand.readings.pumps import SENSORS, simulate_pumps

SEEDS = range(5)
every_seed = pytest.mark.parametrize("seed", SEEDS)


def noise(seed: int, count: int, width: int = 6) -> np.ndarray:
    return np.random.default_rng(seed).normal(size=(count, width))


def watching(width: int, machines: int = 1) -> NoveltyDetector:
    watch = NoveltyDetector(width)
    assert [watch.add() for _ in range(machines)] == list(range(machines))
    return watch


def step(watch: NoveltyDetector, rows: np.ndarray, machines: np.ndarray) -> Verdicts:
    return watch.step(rows, machines, np.full(len(rows), np.nan))


def feed(watch: NoveltyDetector, rows: np.ndarray) -> Verdicts:
    return step(watch, rows, np.arange(len(rows)) % len(watch))


def judge(rows: np.ndarray, machines: int = 1) -> Verdicts:
    return feed(watching(rows.shape[1], machines), rows)


def openings(verdicts: Verdicts) -> list[bool]:
    return [incident.opened for _, incident in verdicts.events]


def pumps(count: int, readings: int, seed: int, fault_from: int | None = None) -> np.ndarray:
    return np.array([reading.values for reading in islice(simulate_pumps(count, seed, fault_from), readings)])


def same_state(left: dict[str, np.ndarray], right: dict[str, np.ndarray]) -> bool:
    return left.keys() == right.keys() and all(left[name].tobytes() == right[name].tobytes() for name in left)


def two_modes(seed: int, count: int) -> np.ndarray:
    return noise(seed, count) + 30.0 * (np.arange(count) // 100 % 2)[:, None]


def test_warm_up_takes_400_readings_and_unwatched_rows_teach_nothing() -> None:
    watch = watching(6)
    verdicts = step(watch, noise(0, 1000), np.arange(1000) % 2 - 1)
    assert verdicts.status[1::2].tolist() == [WARMING] * 400 + [OK] * 100
    assert not verdicts.status[::2].any()
    assert not verdicts.novelty[::2].any()
    assert verdicts.novelty[1] == 0
    assert watch.describe(0).seen == 500


@every_seed
@pytest.mark.parametrize("width", [1, 6, 200])
def test_noise_raises_nothing_and_a_fault_in_one_sensor_does(seed: int, width: int) -> None:
    rows = noise(seed, 5000, width)
    rows[4800:, 0] += 3
    [(row, incident)] = judge(rows).events
    assert 4800 < row < 4850
    assert incident.strangeness.argmax() == 0


@every_seed
def test_an_incident_opens_once_explains_itself_and_closes_once(seed: int) -> None:
    rows = 0.1 * noise(seed, 2000, 3) + [2.3, 60, -5]
    rows[1000:1300, 0] += 4.8
    verdicts = judge(rows)
    (opened, opening), (closed, closing) = verdicts.events
    assert 1000 < opened < 1020
    assert 1300 < closed < 1350
    assert np.flatnonzero(verdicts.status == ALARM).tolist() == list(range(opened, closed))
    assert opening.usual == pytest.approx([2.3, 60, -5], abs=0.05)
    assert opening.values == pytest.approx([7.1, 60, -5], abs=0.3)
    assert (opening.strangeness >= 1).tolist() == [True, False, False]
    assert (opening.opened, closing.opened, closing.is_new_mode) == (True, False, False)


@every_seed
@pytest.mark.parametrize("fault", [[2.5, 0, 0, 0, 0, 0], [40] * 6])
def test_a_lasting_fault_is_not_learned_away(seed: int, fault: list[float]) -> None:
    rows = noise(seed, 30_000)
    rows[1000:] += fault
    verdicts = judge(rows)
    assert openings(verdicts) == [True]
    assert (verdicts.status[1100:] == ALARM).all()


@every_seed
def test_a_sensor_that_turns_noisy_alarms(seed: int) -> None:
    rows = noise(seed, 3000)
    rows[1000:, 2] *= 5
    assert openings(judge(rows)) == [True]


@every_seed
def test_a_fault_that_comes_and_goes_quickly_does_not_flap(seed: int) -> None:
    rows = noise(seed, 6000)
    rows[1000:, 0] += 8 * (np.arange(5000) // 50 % 2)
    assert len(judge(rows).events) <= 5  # of 100 changes


@every_seed
def test_lone_spikes_are_novel_but_raise_nothing(seed: int) -> None:
    rows = noise(seed, 3000)
    rows[25::50] += 1000
    verdicts = judge(rows)
    assert not verdicts.events
    assert verdicts.novelty[25::50].min() > 1 > np.delete(verdicts.novelty, np.s_[25::50])[400:].max()


@every_seed
def test_slow_drift_raises_nothing(seed: int) -> None:
    rows = noise(seed, 30_000)
    rows[:, 0] += np.linspace(0, 30, len(rows))
    assert not judge(rows).events


@every_seed
def test_single_steps_of_quantised_and_constant_sensors_raise_nothing(seed: int) -> None:
    rows = noise(seed, 9000)
    rows[:, 0] = 7.0 + 250 * (np.arange(9000) >= 1000)
    rows[:, 1] = 20 + 0.5 * (np.arange(9000) // 1500)
    rows[:, 2] = (0.2 * rows[:, 2] + (np.arange(9000) >= 2000)).round()
    assert not judge(rows).events


@every_seed
def test_many_steps_of_a_quantised_sensor_alarm(seed: int) -> None:
    rows = (0.3 * noise(seed, 1500)).round()
    rows[1000:, 1] += 4
    assert openings(judge(rows)) == [True]


@every_seed
def test_switches_between_known_modes_raise_nothing_but_a_mixture_of_them_does(seed: int) -> None:
    rows = two_modes(seed, 10_000)
    rows[9900:, 0] -= 30
    [(row, _)] = judge(rows).events
    assert row > 9900


@every_seed
@pytest.mark.parametrize("start", [0, 200, 394])
def test_a_mode_seen_briefly_in_warm_up_is_known(seed: int, start: int) -> None:
    rows = noise(seed, 2000)
    rows[start : start + 6] += 40
    rows[1000:1500] += 40
    assert not judge(rows).events


@every_seed
def test_more_modes_than_places_all_stay_known(seed: int) -> None:
    centres = 30 * noise(seed + 100, 13)
    assert not judge(noise(seed, 5000) + centres[np.arange(5000) // 30 % 13]).events


@every_seed
@pytest.mark.parametrize("shift", [2.5, 50])
def test_accept_adds_a_normal_state_and_keeps_the_others(seed: int, shift: float) -> None:
    watch, rows = watching(6), noise(seed, 4000)
    rows[600:1500, 0] += shift
    rows[2000:2500, 0] += shift
    rows[3500:, 1] += 10
    assert openings(feed(watch, rows[:700])) == [True]
    watch.accept(0)
    assert watch.statuses().tolist() == [OK]
    assert not feed(watch, rows[700:3500]).events
    assert openings(feed(watch, rows[3500:])) == [True]


@every_seed
def test_a_mode_that_comes_and_goes_twice_is_learned(seed: int) -> None:
    rows = two_modes(seed, 5000)
    for start in (1000, 2000, 3000, 4000):
        rows[start : start + 100] -= 40
    verdicts = judge(rows)
    assert [(event.opened, event.is_new_mode) for _, event in verdicts.events] == [
        (True, False),
        (False, False),
        (True, False),
        (False, True),
    ]


@every_seed
def test_a_returning_fault_in_few_sensors_is_never_a_mode(seed: int) -> None:
    rows = two_modes(seed, 9000)
    for start in range(1000, 9000, 1000):
        rows[start : start + 100, :2] -= 40
    assert openings(judge(rows)) == [True, False] * 8


@every_seed
def test_a_lasting_fault_that_shows_in_one_mode_only_is_never_a_mode(seed: int) -> None:
    rows = two_modes(seed, 6000)
    rows[1000:, :4] += 12 * (np.arange(5000) // 100 % 2)[:, None]
    verdicts = judge(rows)
    assert not any(incident.is_new_mode for _, incident in verdicts.events)
    assert verdicts.status[-1] == ALARM


@every_seed
@pytest.mark.parametrize(("is_alike", "expected"), [(True, []), (False, [True])])
def test_only_a_like_machine_vouches_for_a_mode(seed: int, is_alike: bool, expected: list[bool]) -> None:
    rows = noise(seed, 2000)
    rows[0:400:2] += 0 if is_alike else -30
    rows[400::2] += 30
    rows[1501::2] += 30
    assert openings(judge(rows, machines=2)) == expected


@every_seed
def test_healthy_pumps_raise_nothing(seed: int) -> None:
    assert not judge(pumps(8, 25_000, seed), machines=8).events


@every_seed
def test_the_bearing_fault_alarms_once_for_its_pump_and_names_vibration(seed: int) -> None:
    [(row, incident)] = judge(pumps(8, 16_000, seed, fault_from=5000), machines=8).events
    assert row % 8 + 1 == 3
    assert 5000 < row < 5000 + 8 * 300
    vibration = SENSORS.index("vibration_mm_s")
    assert incident.strangeness.argmax() == vibration
    assert incident.values[vibration] > incident.usual[vibration]


def test_the_bearing_fault_changes_nothing_else() -> None:
    rows, columns = np.nonzero(pumps(8, 4000, 0, fault_from=1000) != pumps(8, 4000, 0))
    assert (rows.min(), set(rows % 8), set(columns)) == (1002, {2}, {0, 1})


@every_seed
@pytest.mark.parametrize("where", [[0], [3], [6], [2, 5], [4, 6], [50, 51, 300, 700]])
def test_glitches_leave_results_finite_and_the_watch_alert(seed: int, where: list[int]) -> None:
    rows = noise(seed, 1500)
    rows[where, :3] = 1e200, -np.inf, np.finfo(float).max
    rows[1200:, 0] += 5
    verdicts = judge(rows)
    assert np.isfinite(verdicts.novelty).all()
    [(row, incident)] = verdicts.events
    assert 1200 < row < 1230
    assert np.isfinite([incident.usual, incident.values, incident.strangeness]).all()


@every_seed
def test_any_input_leaves_a_state_that_restores(seed: int) -> None:
    values = [0.0, 5e-324, 1e-200, 1.0, -1e200, 1e308, np.inf, -np.inf, np.nan]
    random, watch = np.random.default_rng(seed), watching(3)
    for _ in range(20):
        rows = random.choice(values, (100, 3)).repeat(random.integers(1, 12, 100), axis=0)
        assert np.isfinite(feed(watch, rows).novelty).all()
        watch.accept(0)
        NoveltyDetector(3).restore(watch.state())


@every_seed
def test_gaps_and_late_sensors_raise_nothing_and_hide_nothing(seed: int) -> None:
    rows = two_modes(seed, 3000)
    rows[noise(seed + 100, 3000) > 0.8] = np.nan
    rows[:900, 0] = rows[:, 5] = rows[20:30] = np.nan
    rows[2500:, 0] += 8
    [(row, incident)] = judge(rows).events
    assert row > 2500
    assert incident.strangeness.argmax() == 0
    assert np.isnan(incident.usual[5])


def test_units_do_not_matter() -> None:
    rows = pumps(4, 6000, 0, fault_from=3000)
    plain, scaled = judge(rows, 4), judge(rows * [1e-30, -1e30, 1e-3, 7, 1, 1] + [0, 0, 0, 0, 1000, 0], 4)
    assert scaled.novelty == pytest.approx(plain.novelty, abs=1e-3)
    assert scaled.status.tolist() == plain.status.tolist()


def test_batches_and_restores_change_nothing() -> None:
    rows, machines = pumps(4, 6000, 1, fault_from=3000), np.arange(6000) % 4
    whole, pieces = watching(6, 4), watching(6, 4)
    expected, parts = step(whole, rows, machines), []
    for part in np.split(np.arange(6000), np.sort(np.random.default_rng(0).integers(6000, size=200))):
        state, pieces = pieces.state(), NoveltyDetector(6)
        pieces.restore(state)
        parts.append(step(pieces, rows[part], machines[part]))
    assert np.concatenate([part.novelty for part in parts]).tolist() == expected.novelty.tolist()
    assert np.concatenate([part.status for part in parts]).tolist() == expected.status.tolist()
    assert sum(len(part.events) for part in parts) == len(expected.events) > 0
    assert same_state(pieces.state(), whole.state())


def test_unlike_machines_do_not_affect_each_other() -> None:
    machines = np.random.default_rng(0).integers(3, size=4000)
    rows = noise(0, 4000) + 100 * machines[:, None]
    rows[3000:, 0] += 6
    together = step(watching(6, 3), rows, machines)
    assert openings(together) == [True] * 3
    for machine in range(3):
        assert judge(rows[machines == machine]).novelty.tolist() == together.novelty[machines == machine].tolist()


def test_score_and_glance_are_pure_and_agree_with_step() -> None:
    watch, rows = watching(6), noise(0, 600)
    feed(watch, rows[:500])
    before = watch.state()
    scores = watch.score(rows[500:], 0)
    watch.describe(0).usual[:] = 0
    assert same_state(watch.state(), before)
    assert scores[0] == feed(watch, rows[500:501]).novelty[0] == watch.describe(0).novelty == watch.novelties()[0]


def test_reset_forgets_one_machine_and_adding_keeps_the_rest() -> None:
    watch = watching(6, 2)
    feed(watch, noise(0, 1000))
    watch.reset(0)
    for _ in range(20):
        watch.add()
    assert watch.statuses().tolist() == [WARMING, OK] + [WARMING] * 20
    rows = noise(1, 600) + 50
    assert step(watch, rows, np.zeros(600, np.int64)).novelty.tolist() == judge(rows).novelty.tolist()


def test_bad_arguments_are_refused_and_change_nothing() -> None:
    watch = watching(6)
    before = watch.state()
    with pytest.raises(ValueError, match="index below 1"):
        step(watch, noise(0, 2), np.array([0, 1]))
    with pytest.raises(ValueError, match="rows of 6 values"):
        step(watch, noise(0, 2, 5), np.array([0, 0]))
    with pytest.raises(ValueError, match="no machine"):
        watch.describe(-1)
    for state in ({}, watching(5).state(), before | {"nearest_state": np.array([99])}):
        with pytest.raises(ValueError, match="the state"):
            watch.restore(state)
    assert same_state(watch.state(), before)
