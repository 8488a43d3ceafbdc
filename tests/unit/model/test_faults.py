"""What the detector must find, and what it must leave alone."""

import numpy as np
import pytest

from argand.model.novelty.verdicts import ALARM
from argand.readings.pumps import SENSORS
from tests.unit.model.machines import DAY, blamed, cycle, every_seed, judge, minutes, noise, openings, pumps, two_modes


def only_opening(verdicts):
    (row,) = openings(verdicts)
    return row, dict(verdicts.events)[row]


@every_seed
@pytest.mark.parametrize("width", [1, 6, 200])
def test_noise_raises_nothing_and_a_small_shift_in_one_sensor_does(seed, width):
    rows = noise(seed, 5000, width)
    rows[4800:, 0] += 3
    row, opening = only_opening(judge(rows))
    assert 4800 < row < 4830
    assert blamed(opening)[0] == 0


@every_seed
def test_a_sensor_that_turns_noisy_alarms(seed):
    rows = noise(seed, 1900)
    rows[1000:, 2] *= 5
    verdicts = judge(rows)
    row, opening = verdicts.events[0]
    assert (1000 < row < 1030, blamed(opening)[0]) == (True, 2)
    assert np.mean(verdicts.status[1000:] == ALARM) > 0.9


@every_seed
@pytest.mark.parametrize(("period", "change"), [(300, -40), (DAY, 25), (DAY, -12)])
def test_a_smooth_sensor_that_leaves_its_range_alarms_at_once(seed, period, change):
    rows = 85 + 3 * cycle(7300, period, seed / 5)[:, None] + 0.1 * noise(seed, 7300, 1)
    rows[7200:] += change
    verdicts = judge(rows, minutes(7300))
    assert [row for row in openings(verdicts) if row > 2 * DAY] == [7201]
    assert (verdicts.status[7201:] == ALARM).all()


@every_seed
def test_a_smooth_sensor_that_slides_out_of_its_range_alarms(seed):
    rows = 89 + 3 * cycle(6300, phase=seed / 5)[:, None] + 0.1 * noise(seed, 6300, 1)
    rows[6000:, 0] -= np.linspace(0, 87, 300)
    assert (judge(rows, minutes(6300)).status[6040:] == ALARM).all()


@every_seed
@pytest.mark.parametrize(("before", "after"), [(0, 500), (0, 1e-6), (7, 5)])
def test_a_sensor_that_had_never_moved_alarms(seed, before, after):
    rows = noise(seed, 2500, 2)
    rows[:, 0] = np.where(np.arange(2500) < 2000, before, after)
    row, opening = only_opening(judge(rows))
    assert (row, opening.findings[0][:3]) == (2001, (0, after, pytest.approx(before, abs=1e-9)))


def turbine(seed, count):
    wind = 8 + 5 * cycle(count, 330) + 1.5 * cycle(count, 770) + 0.2 * noise(seed, count, 1)[:, 0]
    power = 3000 * np.clip((wind - 3) / 9, 0, 1) ** 3
    return np.column_stack([wind, power + 20 * noise(seed + 100, count, 1)[:, 0]])


@every_seed
def test_no_power_in_good_wind_names_the_power_expected(seed):
    rows = turbine(seed, 5400)
    start = 4000 + int(np.argmax(abs(rows[4000:, 0] - 10) < 0.2))
    expected, rows[start:, 1] = rows[start + 2, 1], 0
    row, opening = judge(rows[: start + 6]).events[-1]
    assert (start < row < start + 5, blamed(opening)[0]) == (True, 1)
    assert opening.findings[0].usual == pytest.approx(expected, rel=0.25)


@every_seed
@pytest.mark.parametrize("mode", [0, 1])
def test_a_relation_that_breaks_in_one_mode_alarms_though_it_is_the_other_modes(seed, mode):
    rows, modes = noise(seed, 4100, 3), np.arange(4100) // 100 % 2
    rows[:, 1] = np.where(modes, -1, 1) * rows[:, 0] + 0.05 * rows[:, 1]
    rows[:, 2] += 30 * modes
    start = 3820 + 100 * mode
    rows[start : start + 70, 1] *= -1
    row, opening = only_opening(judge(rows))
    assert start < row < start + 40
    assert {0, 1} & set(blamed(opening))  # the sensor that tells the modes apart would explain it too


@every_seed
def test_both_ends_of_a_broken_relation_are_given_with_what_each_should_read(seed):
    rows = noise(seed, 2010, 5)
    rows[:, 1] = 2 * rows[:, 0] + 0.05 * rows[:, 1]
    rows[2000:, :2] = 1, -2
    usual = {each.sensor: each.usual for each in only_opening(judge(rows))[1].findings}
    assert usual == pytest.approx({0: -1, 1: 2}, abs=0.4)


@every_seed
def test_a_mixture_of_two_known_modes_alarms(seed):
    rows = two_modes(seed, 10_000)
    rows[9920:, 0] -= 30
    row, opening = only_opening(judge(rows))
    assert (9920 < row < 9925, blamed(opening)) == (True, [0])
    assert opening.findings[0].usual == pytest.approx(30, abs=2)


@every_seed
def test_a_sensor_that_sticks_at_a_usual_value_alarms_and_one_that_rests_at_its_end_does_not(seed):
    rows = (noise(seed, 4000, 3) + 50).round(2)
    rows[:, 1] *= np.arange(4000) % 1000 > 100 + np.arange(4000) // 5
    rows[3500:, 0] = 50.2
    row, opening = only_opening(judge(rows))
    assert 3505 < row < 3530
    assert (blamed(opening), opening.findings[0].symptom) == ([0], "stuck")


@every_seed
def test_lone_spikes_are_novel_but_raise_nothing_and_hide_nothing(seed):
    rows = noise(seed, 3100)
    rows[25:3000:50] += 1000 * noise(seed, 60)
    rows[3000:, 0] += 6
    verdicts = judge(rows)
    assert 3000 < only_opening(verdicts)[0] < 3020
    assert verdicts.novelty[1025:3000:50].min() > 1


@every_seed
def test_slow_drift_raises_nothing(seed):
    rows = noise(seed, 30_000)
    rows[:, 0] += np.linspace(0, 15, len(rows))
    assert not judge(rows).events


@every_seed
def test_single_steps_of_a_coarse_sensor_raise_nothing_and_many_do(seed):
    rows = noise(seed, 9100)
    rows[:, 0] = 20 + 0.1 * (np.arange(9100) // 1500)
    rows[:, 1] = (0.25 * rows[:, 1]).round()
    rows[9000:, 1] += 5
    assert 9000 < only_opening(judge(rows))[0] < 9010


@every_seed
@pytest.mark.parametrize("start", [0, 200, 394])
def test_a_mode_seen_briefly_in_warm_up_is_known(seed, start):
    rows = noise(seed, 2000)
    rows[start : start + 6] += 40
    rows[1000:1500] += 40
    assert (judge(rows).status[:1200] != ALARM).all()


@every_seed
def test_many_modes_all_stay_known(seed):
    centres = 30 * noise(seed + 100, 13)
    assert not judge(noise(seed, 5000) + centres[np.arange(5000) // 30 % 13]).events


@every_seed
@pytest.mark.parametrize("sentinel", [-9999, -8888, 1e30])
@pytest.mark.parametrize("start", [0, 100, 380])
def test_a_sentinel_in_warm_up_does_not_become_what_is_usual(seed, sentinel, start):
    modes = np.arange(5100) // 75 % 2
    rows = noise(seed, 5100, 2) * [20, 0.3] + np.where(modes[:, None], [2500, 45], [300, 30])
    rows[start : start + 10, 0] = sentinel
    rows[5040:, 0] += 600
    row, opening = only_opening(judge(rows))
    assert (row, blamed(opening)[0], opening.findings[0].usual) == (5041, 0, pytest.approx(2500, abs=60))


@every_seed
def test_a_sentinel_that_was_in_warm_up_alarms_when_it_returns(seed):
    rows = noise(seed, 1000, 2) + 50
    rows[100:130, 0] = rows[900:, 0] = -9999
    assert only_opening(judge(rows))[0] == 901


@every_seed
@pytest.mark.parametrize("where", [[0], [3], [2, 5], [50, 51, 300, 700]])
def test_glitches_leave_results_finite_and_the_detector_alert(seed, where):
    rows = noise(seed, 1500)
    rows[where, :3] = 1e20, -np.inf, np.finfo(float).max
    rows[1200:, 0] += 5
    verdicts = judge(rows)
    assert np.isfinite(verdicts.novelty).all()
    assert 1200 < only_opening(verdicts)[0] < 1230


@every_seed
def test_gaps_and_late_sensors_raise_nothing_and_hide_nothing(seed):
    rows = two_modes(seed, 3000)
    rows[:, 2] += 5 * (rows[:, 1] - 30 * (np.arange(3000) // 100 % 2))
    rows[noise(seed + 100, 3000) > 0.8] = np.nan
    rows[:900, 0] = rows[:, 5] = rows[20:30] = np.nan
    rows[2500:, 0] += 8
    row, opening = only_opening(judge(rows))
    assert (2500 < row < 2520, blamed(opening)) == (True, [0])


@every_seed
@pytest.mark.parametrize("every", [30, 60])
def test_a_sensor_that_seldom_reports_is_watched(seed, every):
    rows = noise(seed, 7000)
    rows[np.arange(7000) % every > 0, 0] = np.nan
    rows[6000:, 0] += 100
    row, opening = only_opening(judge(rows))
    assert (6000 <= row <= 6000 + every, blamed(opening)[0]) == (True, 0)


def test_healthy_pumps_page_less_than_once_in_20_000_readings():
    assert sum(len(openings(judge(pumps(8, 25_000, seed), machines=8))) for seed in range(4)) < 5


def test_the_bearing_fault_alarms_for_its_pump_and_names_vibration():
    vibration, named_first = SENSORS.index("vibration_mm_s"), 0
    for seed in range(10):
        events = judge(pumps(8, 8000, seed, fault_from=5000), machines=8).events
        own = [(row, incident) for row, incident in events if row % 8 + 1 == 3 and row > 5000]
        assert own[0][0] < 5000 + 8 * 150
        assert vibration in blamed(own[-1][1])
        named_first += blamed(own[0][1])[0] == vibration
    assert named_first >= 7


def test_the_bearing_fault_changes_nothing_else():
    rows, columns = np.nonzero(pumps(8, 4000, 0, fault_from=1000) != pumps(8, 4000, 0))
    assert (rows.min(), set(rows % 8), set(columns)) == (1002, {2}, {0, 1})


@every_seed
def test_more_sensitivity_alarms_sooner(seed):
    rows = noise(seed, 3400)
    rows[3000:, 0] += np.linspace(0, 20, 400)
    first = [openings(judge(rows, sensitivity=sensitivity))[0] for sensitivity in (0.5, 1, 2)]
    assert 3000 < first[2] < first[1] < first[0]
