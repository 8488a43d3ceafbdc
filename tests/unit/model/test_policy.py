"""What the detector learns unasked, whom it blames, and what it makes of timing. All the machines are simulated."""

import numpy as np
import pytest

from argand.model.novelty.verdicts import ALARM
from tests.unit.model.machines import (
    DAY,
    blamed,
    cycle,
    endings,
    every_seed,
    feed,
    judge,
    minutes,
    noise,
    openings,
    pumps,
    two_modes,
    watching,
)

ODD_TIMES = [1500, 3900, 5200, 8800, 10_300, 13_100]


@every_seed
@pytest.mark.parametrize("size", [20, 1000])
def test_a_severe_trip_pages_every_time_and_on_every_machine(seed, size):
    rows, machines = noise(seed, 4 * 15_000, 3), np.arange(4 * 15_000) % 4
    trips = [(0, start) for start in ODD_TIMES[:4]] + [(1, ODD_TIMES[4]), (2, ODD_TIMES[4] + 700), (3, ODD_TIMES[5])]
    for machine, start in trips:
        rows[4 * start + machine : 4 * (start + 40) : 4] -= size
    verdicts = feed(watching(3, 4), rows, minutes(15_000).repeat(4), machines)
    assert [(row % 4, row // 4 - 1) for row in openings(verdicts)] == trips
    assert set(endings(verdicts)) == {"recovered"}


@every_seed
def test_a_fault_that_has_persisted_on_most_machines_still_pages_on_the_next(seed):
    rows, machines = noise(seed, 4 * 6000, 3), np.arange(4 * 6000) % 4
    for machine, start in enumerate([1000, 1100, 1200, 5000]):
        rows[4 * start + machine :: 4] += 30
    assert [row % 4 for row in openings(feed(watching(3, 4), rows, machines=machines))] == [0, 1, 2, 3]


@every_seed
def test_a_fault_that_has_persisted_is_not_lent_to_a_new_machine(seed):
    rows = noise(seed, 3400, 3)
    rows[1000:3000] += 30
    rows[3300:] += 30
    feed(detector := watching(3, 2), rows[:3000], machines=0)
    later = np.r_[noise(seed + 100, 400, 3), rows[3000:]]
    assert openings(feed(detector, later, machines=1)) == [701]


@every_seed
def test_a_fault_in_the_hour_of_a_routine_job_is_not_excused_with_it(seed):
    rows = noise(seed, 9 * DAY, 3)
    in_job = abs(np.arange(len(rows)) % DAY - 620) < 20
    rows[in_job, 0] += 60
    for day in (4, 7):
        rows[day * DAY + 610 : day * DAY + 630, 1] += 40
    events = judge(rows, minutes(len(rows))).events
    news = [row for row, turn in events if any(each.sensor == 1 and each.is_news for each in turn.findings)]
    assert news == pytest.approx([4 * DAY + 611, 7 * DAY + 611], abs=8)


@every_seed
@pytest.mark.parametrize("power", [0.7, 1, 2])
@pytest.mark.parametrize("step_ms", [600e3, np.nan])
def test_a_fault_that_is_still_growing_stays_in_alarm(seed, power, step_ms):
    rows = noise(seed, 4000, 4)
    rows[1000:, 0] += 300 * np.linspace(0, 1, 3000) ** power
    verdicts = judge(rows, 1.77e12 + step_ms * np.arange(4000))
    assert (len(openings(verdicts)), endings(verdicts)) == (1, [])


def turbine(seed, count):
    """Simulate a wind turbine. It stands still in a calm, so no power at all is a mode of its own."""
    wind = np.maximum(7 + 6 * cycle(count, 330) + 1.5 * cycle(count, 770), 0) + 0.3 * noise(seed, count, 1)[:, 0]
    power = 3500 * np.clip((wind - 3) / 9, 0, 1) ** 3
    return np.column_stack([wind, power * (1 + 0.02 * noise(seed + 100, count, 1)[:, 0])])


@every_seed
def test_a_turbine_that_stays_stopped_in_wind_has_not_recovered(seed):
    rows = turbine(seed, 7000)
    start = 5000 + int(np.argmax(rows[5000:, 0] > 11))
    owed, rows[start : start + 900, 1] = rows[:, 1].copy(), 0
    verdicts = judge(rows)
    recoveries = [row for row, turn in verdicts.events if turn.ending == "recovered"]
    assert (owed - rows[:, 1])[recoveries].max(initial=0) < 1200
    assert np.mean(verdicts.status[start + 2 : start + 900][rows[start + 2 : start + 900, 0] > 11] == ALARM) > 0.9


def inverter(seed, days):
    """Simulate an inverter's dc and ac power, the sunshine and the module's temperature, every quarter of an hour."""
    errors = noise(seed, days * 96, 4)
    sun = np.maximum(cycle(days * 96, 96, -0.25), 0) * (0.9 + 0.03 * errors[:, 0])
    dc = 12_000 * sun * (1 + 0.01 * errors[:, 1])
    rows = np.column_stack([dc, 0.098 * dc * (1 + 0.002 * errors[:, 2]), sun, 20 + 35 * sun + 0.5 * errors[:, 3]])
    return rows, 1.77e12 // 86400e3 * 86400e3 + 900e3 * np.arange(days * 96)


@every_seed
def test_the_first_reason_is_the_output_that_fell_and_not_the_weather(seed):
    rows, times = inverter(seed, 21)
    rows[20 * 96 + 46 : 20 * 96 + 56, :2] = 0
    row, opening = judge(rows, times).events[0]
    assert (row, set(blamed(opening))) == (pytest.approx(20 * 96 + 47, abs=2), {0, 1})


@pytest.mark.parametrize("seed", range(20))
def test_one_sensor_that_is_left_behind_by_a_change_of_mode_is_blamed_before_all_the_rest(seed):
    rows = two_modes(seed, 3120)
    rows[3100:, 3] -= 30
    row, opening = judge(rows).events[0]
    assert (row, blamed(opening)[0]) == (3101, 3)


@every_seed
def test_a_known_fault_that_has_passed_does_not_keep_a_lasting_change_from_persisting(seed):
    rows = noise(seed, 7000)
    rows[2000:2100, 0] += 50
    rows[2050:, 1] += 30
    feed(detector := watching(6), rows[:2020])
    detector.set_labels([detector.open_example(0)], lambda machine: [])
    detector.set_known_fault(0, True)
    assert endings(feed(detector, rows[2020:])) == ["persisted"]


@every_seed
def test_a_known_fault_does_not_persist_though_another_sensor_began_its_incident(seed):
    rows = noise(seed, 7000, 3)
    rows[1000:1050, 0] += 30
    rows[2000:2004, 1] -= 30
    rows[2010:, 0] += 30
    feed(detector := watching(3), rows[:1020])
    detector.set_labels([detector.open_example(0)], lambda machine: [])
    assert (feed(detector, rows[1020:]).status[1000:] == ALARM).all()


@every_seed
def test_a_severe_fault_that_ramps_up_on_the_first_day_is_no_daily_cycle(seed):
    rows, starts = noise(seed, 3000, 3), [600, 900, 1310, 1750, 2600]
    for start in starts:
        rows[start : start + 50, 0] += np.linspace(0, 30, 50)
    assert openings(judge(rows, minutes(3000))) == pytest.approx(np.add(starts, 15), abs=15)


@every_seed
def test_context_is_never_blamed_and_never_alarms_but_explains_the_rest(seed):
    """The output does not move here, because the inverter fails to start at dawn."""
    rows, times = inverter(seed, 21)
    rows[15 * 96 : 15 * 96 + 20, 3] -= 40  # This is a frosty night.
    rows[20 * 96 :, :2] = 0
    detector = watching(4)
    detector.set_columns(np.zeros(4, np.int8), np.array([False, False, True, True]))
    verdicts = feed(detector, rows, times)
    assert openings(verdicts) == [pytest.approx(20 * 96 + 32, abs=8)]
    assert {sensor for _, turn in verdicts.events for sensor in blamed(turn)} <= {0, 1}


def only_opening_after(verdicts, settled):
    [(row, opening)] = [(row, turn) for row, turn in verdicts.events if turn.event == "opened" and row > settled]
    return row, opening.findings[0].symptom


@every_seed
def test_a_nightly_job_that_does_not_run_alarms_and_one_that_follows_summer_time_does_not(seed):
    minute = np.arange(30 * 288) * 5
    local = (minute + 60 * (minute > 14 * DAY)) % DAY
    rows = noise(seed, len(minute), 2)
    rows[(local >= 120) & (local < 160) & (minute // DAY != 20), 0] += 60
    row, symptom = only_opening_after(judge(rows, 1.77e12 // 86400e3 * 86400e3 + 60e3 * minute), 5 * 288)
    assert (minute[row], symptom) == (pytest.approx(20 * DAY + 200, abs=120), "routine")


@every_seed
@pytest.mark.parametrize("weekday", [0, 2, 4])
def test_a_dead_weekday_alarms_though_weekends_are_as_quiet(seed, weekday):
    day = np.arange(35 * 96) / 96
    rows = noise(seed, len(day), 2)
    rows[(day % 7 < 5) & (abs(day % 1 - 0.5) < 0.2) & (day // 1 != 28 + weekday), 0] += 50
    row, symptom = only_opening_after(judge(rows, 1.77e12 // 86400e3 * 86400e3 + 86400e3 * day), 0)
    assert (day[row], symptom) == (pytest.approx(28.4 + weekday, abs=0.1), "routine")


@every_seed
@pytest.mark.parametrize(("period", "expected", "within"), [(6, "unsteady", 60), (10_000, "lasting", 360)])
def test_short_cycling_and_a_run_that_never_ends_alarm(seed, period, expected, within):
    is_on = np.r_[np.arange(7000) % 70 < 30, np.arange(600) % period < period / 2]
    row, symptom = only_opening_after(judge(noise(seed, 7600, 2) + 50 * is_on[:, None], minutes(7600)), 0)
    assert (7000 < row < 7000 + within, symptom) == (True, expected)


@every_seed
@pytest.mark.parametrize("every", [2, 3, 5, 8])
def test_strange_readings_that_are_not_consecutive_alarm(seed, every):
    rows = noise(seed, 3200)
    rows[3000::every, 0] += 100
    verdicts = judge(rows)
    assert (openings(verdicts), endings(verdicts)) == ([3000 + every], [])


@every_seed
def test_a_peak_and_its_usual_are_of_one_reading_though_the_mode_has_changed_since(seed):
    is_hot = np.arange(3400) // 100 % 2
    rows = noise(seed, 3400, 3) + np.where(is_hot[:, None], [90, 60, 60], [30, 0, 0])
    rows[3060:3095, 0] += 45
    row, closing = judge(rows).events[-1]
    [finding] = closing.findings
    assert (is_hot[row], closing.ending) == (1, "recovered")
    assert finding[1:5] == pytest.approx((90, 90, 77, 30), abs=4)


@every_seed
def test_a_solar_plant_is_quiet_on_its_first_mornings(seed):
    plant = [inverter(100 * seed + number, 10) for number in range(22)]
    rows, times = np.stack([each for each, _ in plant], axis=1).reshape(-1, 4), plant[0][1].repeat(22)
    assert judge(rows, times, machines=22).events == []


@pytest.mark.slow
def test_most_fleets_of_healthy_pumps_are_quiet_from_a_cold_start():
    assert sum(bool(judge(pumps(8, 20_000, seed), machines=8).events) for seed in range(20)) <= 3


@every_seed
def test_peers_do_not_excuse_a_fault_whose_values_are_normal_for_all_of_them(seed):
    rows = noise(seed, 4 * 1500, 3)
    rows[4 * 1300 :: 4, 0] = 0.3
    [(row, opening)] = judge(rows, machines=4).events
    assert (row % 4, opening.findings[0].symptom) == (0, "stuck")
