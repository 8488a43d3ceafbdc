"""How incidents go on and end, and how what is normal goes on being learned."""

import numpy as np
import pytest

from argand.model.novelty.verdicts import ALARM, OK, WARMING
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
    two_modes,
    watching,
)


@every_seed
def test_a_short_excursion_gives_its_peak_and_then_the_present_value(seed):
    rows = noise(seed, 1100, 3) * [5, 1, 1] + [2705, 0, 0]
    rows[1000:1007, 0] = 5000
    verdicts = judge(rows)
    (opened, opening), (closed, closing) = verdicts.events
    assert np.flatnonzero(verdicts.status == ALARM).tolist() == list(range(opened, closed))
    assert (opened, closed < 1060, closing.ending) == (1001, True, "recovered")
    assert [each[:4] for each in opening.findings] == [(0, 5000, pytest.approx(2705, abs=10), 5000)]
    assert [each[:4] for each in closing.findings] == [(0, rows[closed, 0], pytest.approx(2705, abs=10), 5000)]


@every_seed
@pytest.mark.parametrize("change", [[3, 0, 0, 0, 0, 0], [1000, 0, 0, 0, 0, 0], [40] * 6])
@pytest.mark.parametrize(("step_ms", "day"), [(60e3, DAY), (10e3, 6 * DAY), (np.nan, 1000), (3600e3, 120)])
def test_a_lasting_change_persists_after_a_day_and_its_return_is_no_fault(seed, change, step_ms, day):
    rows = noise(seed, 8000 + day)
    rows[2000 : 5000 + day] += change
    rows[-100:, 1] += 10
    verdicts = judge(rows, 1.77e12 + step_ms * np.arange(len(rows)))
    first, second = openings(verdicts)
    assert (first < 2030, second > len(rows) - 100, endings(verdicts)) == (True, True, ["persisted"])
    lasted = np.count_nonzero(verdicts.status[:-100] == ALARM)
    assert (verdicts.status[first : first + lasted] == ALARM).all()
    least = 120 if change[0] == 3 else day  # A slight change need not wait for a day.
    assert least <= lasted < 3 * day  # Noise can look like growth for a while.


@pytest.mark.parametrize("e_fold", [300, 1000, 4000])
def test_a_runaway_stays_in_alarm(e_fold):
    rows = noise(0, 3000 + 11 * e_fold)
    rows[3000:, 0] += 5 * np.exp(np.arange(11 * e_fold) / e_fold)
    assert (judge(rows).status[3000 + 6 * e_fold :] == ALARM).all()


@every_seed
def test_after_a_change_has_persisted_the_new_level_is_what_is_usual(seed):
    rows = noise(seed, 8100)
    rows[2000:, 0] += 30
    rows[8000:, 0] += 30
    opened = [incident for _, incident in judge(rows).events if incident.event == "opened"]
    assert [incident.findings[0].usual for incident in opened] == pytest.approx([0, 30], abs=2)


def test_a_step_that_persists_in_two_modes_does_not_fuse_them():
    for seed in range(30):
        rows = noise(seed, 8000, 4) + np.arange(8000)[:, None] // 100 % 2 * [60, 40, 0, 0]
        rows[3000:, 2] += 20
        assert len(openings(judge(rows, minutes(8000)))) == 1, seed


@pytest.mark.parametrize(("readings", "passing"), [(1, -9999), (5, -9999), (300, 7)])
def test_what_passes_during_another_incident_does_not_become_normal(readings, passing):
    rows = noise(0, 6300)
    rows[3000:, 0] += 20
    rows[3200 : 3200 + readings, 1] += passing - (passing < 0) * rows[3200 : 3200 + readings, 1]
    rows[6000:, 1] += passing - (passing < 0) * rows[6000:, 1]
    assert openings(judge(rows)) == pytest.approx([3000, 6000], abs=10)


def test_the_leading_sensor_is_news_when_it_fails_again():
    rows = noise(0, 3900)
    rows[3000:, 0] += 20
    rows[np.r_[3000:3100, 3700:3800], 1] += 50
    assert [row for row, _ in judge(rows).events if row > 3200] == [3701]


@pytest.mark.parametrize("jump_ms", [3 * 86400e3, -1.77e12, 1e12])
def test_neither_a_pause_nor_a_wrong_clock_makes_an_incident_persist(jump_ms):
    rows, times = noise(0, 2000), minutes(2000)
    rows[1000:, 0] += 10
    times[1500:] += jump_ms
    assert (judge(rows, times).status[1005:] == ALARM).all()


def test_an_incident_persists_though_the_clock_has_stopped():
    rows = noise(0, 12_000)
    rows[1000:, 0] += 10
    assert endings(judge(rows, np.full(12_000, 1.77e12))) == ["persisted"]


@every_seed
def test_a_sensor_that_stays_frozen_persists_once(seed):
    rows = noise(seed, 9000)
    rows[1000:, 0] = 0.3
    verdicts = judge(rows)
    assert (len(openings(verdicts)), endings(verdicts)) == (1, ["persisted"])


@every_seed
def test_a_faulty_sensor_that_goes_missing_has_not_recovered(seed):
    rows = noise(seed, 1500)
    rows[1000:, 0] += 10
    rows[1100:, 0] = np.nan
    assert (judge(rows).status[1005:] == ALARM).all()


@every_seed
@pytest.mark.parametrize("first_size", [8, 1e4])
@pytest.mark.parametrize("correlation", [0, 3])
def test_a_second_fault_is_announced_while_the_first_is_open(seed, first_size, correlation):
    rows = noise(seed, 2600)
    rows[:, 1] += correlation * rows[:, 0]
    rows[2000:, 0] += first_size
    rows[2200:, 1] += 10 * (1 + correlation)
    (_, opening), (row, update) = judge(rows).events
    assert (blamed(opening)[0], update.event, 2200 <= row < 2210) == (0, "updated", True)
    assert {each.sensor: each.is_news for each in update.findings} == {0: False, 1: True}


@pytest.mark.parametrize("faulty", [[0], [0, 1]])
def test_a_steady_fault_is_no_news_as_the_modes_change_and_is_set_against_the_present_one(faulty):
    is_working, needless_updates = np.arange(5870) // 60 % 2, 0
    for seed in range(20):
        rows = noise(seed, 5870, 2) * [25, 0.5] + np.where(is_working[:, None], [2500, 45], [300, 30])
        rows[5000:, faulty] += np.array([600, 5])[faulty]
        detector = watching(2)
        needless_updates += sum(row > 5030 for row, _ in feed(detector, rows).events)
        expected = {each.sensor: each.expected for each in detector.accept(0).findings}
        assert expected[0] == pytest.approx(2500, abs=80)
    assert needless_updates <= 2


@every_seed
def test_a_second_fault_that_passes_is_announced_again_and_does_not_persist_with_the_first(seed):
    rows = noise(seed, 5600)
    rows[2000:, 0] += 30
    for start in (2300, 2800, 5500):
        rows[start : start + 100, 1] += 30
    events = judge(rows, minutes(5600)).events
    news = [(row, each.event) for row, each in events if any(f.is_news and f.sensor == 1 for f in each.findings)]
    assert news == [(2301, "updated"), (2801, "updated"), (5501, "opened")]


@every_seed
def test_a_fault_that_joins_late_leaves_time_to_act(seed):
    rows = noise(seed, 7000)
    rows[2000:, 0] += 30
    rows[3430:, 1] += 30
    row, closing = judge(rows, minutes(7000)).events[-1]
    assert (row >= 3430 + DAY / 2, closing.ending) == (True, "persisted")


@every_seed
@pytest.mark.parametrize("stand_in", [np.nan, -9999])
def test_a_day_without_a_sensors_value_teaches_nothing_of_it(seed, stand_in):
    rows = noise(seed, 4600) + 50
    rows[2000:2050, 0] += 30
    rows[2050:4000, 0] = stand_in
    rows[4500:, 0] += 30
    verdicts = judge(rows, minutes(4600))
    assert (openings(verdicts), endings(verdicts)) == ([2001, 4501], ["persisted"])


@every_seed
def test_a_fault_that_gets_much_worse_is_announced_at_a_bounded_rate(seed):
    rows = noise(seed, 1900, 40)
    rows[1000:, 0] += np.where(np.arange(900) < 200, 10, 100)
    rows[1300:] += np.arange(600)[:, None] * (np.arange(600)[:, None] > 10 * np.arange(40))
    events = judge(rows).events
    assert (events[1][0], events[1][1].event, events[1][1].findings[0].value > 90) == (1201, "updated", True)
    assert 4 < len(events) < 12


@every_seed
def test_a_fault_that_comes_and_goes_quickly_does_not_flap(seed):
    rows = noise(seed, 6000)
    rows[1000:, 0] += 8 * (np.arange(5000) // 50 % 2)
    assert 1 <= len(openings(judge(rows))) <= 4  # of 50 returns


@every_seed
def test_a_fault_that_shows_in_one_mode_only_does_not_flap(seed):
    rows = two_modes(seed, 6000)
    rows[1000:, 0] += 12 * (np.arange(5000) // 100 % 2)
    assert 1 <= len(openings(judge(rows, minutes(6000)))) <= 5  # of 25 returns


@every_seed
def test_a_fault_that_returns_at_odd_times_goes_on_paging(seed):
    rows = two_modes(seed, 30_000)
    starts = 1000 + np.cumsum([0, 1900, 2500, 1100, 3300, 2100, 5000, 3700])
    for start in starts:
        rows[start : start + 40, :2] -= 50
    verdicts = judge(rows, minutes(30_000))
    assert (openings(verdicts), set(endings(verdicts))) == ((starts + 1).tolist(), {"recovered"})


@every_seed
@pytest.mark.parametrize("period", [DAY, 7 * DAY])
def test_a_job_at_one_time_of_day_is_learned(seed, period):
    rows = noise(seed, 8 * period, 2)
    rows[abs(np.arange(len(rows)) % period - 620) < 20, 0] += 60
    verdicts = judge(rows, minutes(len(rows)))
    assert endings(verdicts) == ["recovered"] * 3 + ["new_mode"]


@every_seed
def test_a_fault_that_moves_every_sensor_is_no_mode_however_often_it_comes(seed):
    rows = two_modes(seed, 5000)
    for start in (1000, 2000, 3000, 4000):
        rows[start : start + 100] -= 40
    assert endings(judge(rows)) == ["recovered"] * 4


def plant(seed, days, per_day):
    """Simulate a plant that works weekdays from 8 to 17 under a varying load, outdoors through the seasons."""
    day = np.arange(days * per_day) / per_day
    is_working = (day % 7 < 5) & (abs(day % 1 - 0.52) < 0.19)
    errors = noise(seed, len(day), 4)
    load = np.where(is_working, 70 + 20 * np.sin(day * 23) + 3 * errors[:, 0], 5 + 0.5 * errors[:, 0])
    outside = 10 - 10 * np.cos(2 * np.pi * day / 365) + 4 * np.sin(2 * np.pi * day) + 0.2 * errors[:, 1]
    rows = np.column_stack([load, outside, outside + 0.4 * load + 0.5 * errors[:, 2], 2 * load + errors[:, 3]])
    return rows, 1.77e12 + 86400e3 * day


@pytest.mark.parametrize("start_day", [0, 2.5, 5, 180.25])
@pytest.mark.parametrize(("days", "per_day"), [(365, 96), (120, DAY), (21, 8640)])
def test_days_weeks_and_seasons_are_learned_whenever_the_service_starts(start_day, days, per_day):
    rows, times = (part[int(start_day * per_day) :] for part in plant(0, int(start_day) + days, per_day))
    rows[-20:, 2] += 15
    verdicts = judge(rows, times)
    *false, true = openings(verdicts)
    assert (len(rows) - 20 < true < len(rows) - 15, len(false) <= 12) == (True, True)
    assert len([row for row in false if row > 12 * per_day]) <= 1


@every_seed
@pytest.mark.parametrize("shift", [4, 50])
@pytest.mark.parametrize("accepted_after", [0, 100])
def test_an_accept_holds_keeps_the_old_normal_and_hides_no_other_fault(seed, shift, accepted_after):
    rows = noise(seed, 4000)
    rows[600:1500, 0] += shift
    rows[2000:2500, 0] += shift
    rows[3500:, 0] -= 15
    at = openings(judge(rows))[0] + 1 + accepted_after
    feed(detector := watching(6), rows[:at])
    assert detector.accept(0).ending == "accepted"
    assert detector.statuses().tolist() == [OK]
    assert openings(feed(detector, rows[at:])) == [pytest.approx(3502 - at, abs=1)]


@every_seed
def test_an_accept_holds_for_a_fault_that_swings(seed):
    rows = noise(seed, 4000)
    rows[600:, 0] += 10 * cycle(3400, 90)
    feed(detector := watching(6), rows[:630])
    assert detector.accept(0)
    assert not feed(detector, rows[630:]).events


@every_seed
@pytest.mark.parametrize(("after", "size"), [(5, 50), (60, 10), (125, 6), (250, 6)])
def test_another_sensor_is_watched_after_an_accept(seed, after, size):
    rows = noise(seed, 1100)
    rows[600:, 0] += 50
    rows[700 + after :, 1] += size
    feed(detector := watching(6), rows[:700])
    detector.accept(0)
    assert openings(feed(detector, rows[700:])) == [pytest.approx(after + 8, abs=8)]


@pytest.mark.parametrize(
    ("warm_up", "readings"), [(None, 400), (100, 100), ("5000", 5000), ("2d", 2 * DAY), ("all", 6000)]
)
def test_warm_up_lasts_as_asked_and_raises_nothing(warm_up, readings):
    rows = noise(0, 6000)
    rows[readings - 30 : readings - 10, 0] += 50
    verdicts = judge(rows, minutes(6000), warm_up=warm_up)
    assert verdicts.status.tolist() == [WARMING] * readings + [OK] * (6000 - readings)


def test_a_history_that_is_taught_whole_is_then_served_at_once():
    rows = noise(0, 6000)
    rows[3000:3100, 0] += 50
    rows[5200:5300, 0] += 50
    rows[5500:, 1] += 10
    feed(teacher := watching(6, warm_up="all"), rows[:5000])
    (served := watching(6)).restore(teacher.state())
    verdicts = feed(served, rows[5000:])
    assert (verdicts.status[0], openings(verdicts)) == (OK, [pytest.approx(502, abs=1)])
