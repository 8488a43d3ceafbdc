"""Sensors that stop or freeze."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from argand.engine.commands import Command
from argand.engine.engine import Engine
from argand.engine.state.codec import seal, unseal
from argand.engine.state.snapshot import Snapshot
from argand.model.novelty.verdicts import ALARM
from argand.model.settings import ModelSettings
from tests.unit.engine.test_modes import every_seed, readings
from tests.unit.model.machines import DAY, cycle, noise


def each_minute(rows, start=0):
    return [replace(reading, ts=60 * reading.ts) for reading in readings(rows, start=start)]


def watch(rows, **model):
    return Engine(ModelSettings(**model)).process(each_minute(rows))


def story(output):
    return [(alert.kind, alert.resolution or alert.event, [r.sensor for r in alert.reasons]) for alert in output.alerts]


def test_a_sensor_that_stops_is_missing_until_it_is_back():
    rows = noise(0, 3000, 3)
    rows[2000:2300, 1] = np.nan
    output = watch(rows)
    assert story(output) == [("missing", "opened", ["b"]), ("missing", "recovered", ["b"])]
    assert [alert.summary for alert in output.alerts] == [f"b is missing, last {rows[1999, 1]:.6g}", "b is back"]
    assert [n for n, result in enumerate(output.outcomes) if result.status == "alarm"] == list(range(2009, 2300))


def test_one_outage_does_not_excuse_the_next_and_one_that_lasts_persists_once():
    rows = noise(0, 9000, 3)
    rows[np.r_[1000:1500, 2000:2050, 4000:9000], 1] = np.nan
    assert [event for _, event, _ in story(watch(rows))] == ["opened", "recovered"] * 2 + ["opened", "persisted"]


def test_missing_sensors_and_a_fault_hide_nothing_of_each_other():
    rows = noise(0, 3000, 3)
    rows[2000:2600, 1], rows[2200:2400, 2] = np.nan, np.nan
    rows[2100:2500, 0] += 20
    assert story(watch(rows)) == [
        ("missing", "opened", ["b"]),
        ("unusual", "opened", ["a"]),
        ("missing", "updated", ["b", "c"]),
        ("unusual", "recovered", ["a"]),
        ("missing", "recovered", ["b"]),
    ]


@every_seed
@pytest.mark.parametrize("share", [0.9, 0.3, 0.02])
def test_a_sensor_that_reports_by_exception_raises_nothing(seed, share):
    rows = noise(seed, 50_000, 3)
    rows[20:, 1][np.random.default_rng(seed).random(49_980) > share] = np.nan
    assert [kind for kind, _, _ in story(watch(rows)) if kind == "missing"] == []


@pytest.mark.parametrize(("warm_up", "pages"), [(None, 1), ("1d", 0)])
def test_a_sensor_that_is_off_each_night_is_learned(warm_up, pages):
    rows = noise(0, 10 * DAY, 3)
    rows[(np.arange(10 * DAY) - 600) % DAY < 480, 1] = np.nan
    assert [event for _, event, _ in story(watch(rows, warm_up=warm_up))].count("opened") == pages


@pytest.mark.parametrize(
    ("command", "resolution", "reopens"),
    [
        (Command("1", "accept", "m"), "accepted", False),
        (Command("1", "reset", "m"), "reset", False),
        (Command("1", "mute", "m", sensor="b", duration_ms=6_000_000), "muted", True),
    ],
)
def test_an_operator_ends_it(command, resolution, reopens):
    rows, engine = noise(0, 3000, 3), Engine(ModelSettings())
    rows[1000:, 1] = np.nan
    engine.process(each_minute(rows[:1100]))
    view = next(engine.view.maps())
    assert view.fleet().statuses.tolist() == [view.machine("m").status] == [ALARM]
    assert story(engine.execute(command, ts=66_000_000)) == [("missing", resolution, ["b"])]
    assert [alert.source["line"] for alert in engine.process(each_minute(rows[1100:2000], 1100)).alerts] == [
        1209
    ] * reopens


@settings(derandomize=True, deadline=None, max_examples=15)
@given(cut=st.integers(990, 1400))
def test_batches_and_restores_change_nothing(cut):
    rows, before, after = noise(0, 1500, 3), Engine(ModelSettings()), Engine(ModelSettings())
    rows[1000:1200, 1], rows[1100:1300, 2] = np.nan, np.nan
    rows[1008:1150, 0] += 20
    entries, whole = each_minute(rows), watch(rows)
    first = before.process(entries[:cut])
    after.restore(unseal(seal(before.snapshot()), Snapshot))
    second = after.process(entries[cut:])
    assert ([*first.outcomes, *second.outcomes], first.alerts + second.alerts) == (whole.outcomes, whole.alerts)


@every_seed
@pytest.mark.parametrize("coupling", [0, 5])
def test_a_sensor_that_freezes_is_stuck_and_a_setpoint_is_not(seed, coupling):
    rows = noise(seed, 3000, 3)
    rows[:, 1] += coupling * np.sin(np.arange(3000) / 20)
    rows[:, 0] += coupling * np.sin(np.arange(3000) / 20)
    rows[:, 2], rows[2010:, 1] = 50, 0.25
    [alert] = watch(rows).alerts
    assert (alert.kind, alert.summary.partition(";")[0]) == ("stuck", "b stuck at 0.25")


def test_a_burst_of_exact_repeats_raises_nothing():
    entries = each_minute(noise(0, 3000, 3))
    assert Engine(ModelSettings()).process(entries[:2000] + entries[1999:2000] * 500 + entries[2000:]).alerts == []


@pytest.mark.parametrize("count", [1, 10, 200])
def test_readings_that_come_late_raise_nothing(count):
    days = np.column_stack([10 * cycle(8000), 5 * cycle(8000, phase=0.2)])
    entries = each_minute(days + 0.05 * noise(0, 8000, 2))
    entries[6400:6400] = [entries.pop(6000) for _ in range(count)]
    assert [alert for alert in Engine(ModelSettings()).process(entries).alerts if alert.source["line"] > 5000] == []


def test_two_long_outages_excuse_only_a_few_times_their_length():
    rows = noise(0, 10_000, 3)
    rows[np.r_[2000:3000, 3200:4200, 5000:10_000], 1] = np.nan
    assert 7000 < [alert.source["line"] for alert in watch(rows).alerts if alert.event == "opened"][2] < 8500


def test_an_incident_has_not_recovered_while_one_of_its_sensors_is_dead():
    rows = noise(0, 5000, 3)
    rows[2000:, 1], rows[3000:3600, 2] = np.nan, np.nan
    assert story(watch(rows))[-1] == ("missing", "persisted", ["b"])


def test_repeats_of_a_reading_that_lacks_a_sensor_raise_nothing():
    rows = noise(0, 3000, 3)
    rows[1999, 1] = np.nan
    entries = each_minute(rows)
    assert Engine(ModelSettings()).process(entries[:2000] + entries[1999:2000] * 500 + entries[2000:]).alerts == []


@pytest.mark.parametrize("resting", [50 + 5 * (np.arange(14_400) // 700 % 3), np.round(20 + 2 * cycle(14_400))])
def test_a_setpoint_or_a_coarse_sensor_is_never_stuck(resting):
    assert "stuck" not in [kind for kind, _, _ in story(watch(np.column_stack([resting, noise(0, 14_400, 2)])))]
