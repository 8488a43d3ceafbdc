"""Machines that stop reporting."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from argand.engine.commands import Command
from argand.model.novelty.verdicts import ALARM
from argand.readings.reading import Offset
from tests.unit.engine.plant import (
    MINUTE_MS,
    START_MS,
    assert_replays,
    healthy,
    in_time_order,
    minute_of,
    new_engine,
    run,
    sent,
    shifted,
    told,
)
from tests.unit.model.machines import DAY

HOUR_MS, YEAR_MS = 60 * MINUTE_MS, 365 * DAY * MINUTE_MS
OPENED, RECOVERED = ("p1", "silent", "opened"), ("p1", "silent", "recovered")
either_way = pytest.mark.parametrize("map_per", ["topic", "key"])


def pumps(count=3, minutes=2000):
    return [sent(healthy(minutes, seed=n), f"p{n}") for n in range(count)]


def with_pause(start, stop, count=3, minutes=2000):
    machines = pumps(count, minutes)
    del machines[1][start:stop]
    return machines


def on_partitions(machines):
    return [[replace(r, source=Offset(n, r.source.line)) for r in own] for n, own in enumerate(machines)]


def outages(output):
    return [notice.text for notice in output.notices if notice.kind == "feed_outage"]


@either_way
@pytest.mark.parametrize("count", [2, 30])
def test_a_machine_that_stops_is_silent_until_it_is_back(map_per, count):
    output = run(in_time_order(*with_pause(1000, 1500, count)), map_per=map_per)
    opening, closing = output.alerts
    assert (told(output), outages(output)) == ([OPENED, RECOVERED], [])
    assert (opening.since, opening.summary) == (START_MS + 999 * MINUTE_MS, "no reading since 2026-03-14T16:39:00Z")
    assert 1010 <= minute_of(opening) <= 1016
    assert (minute_of(closing), closing.summary) == (1500, "reports again after 8.3 hours")


def test_one_outage_does_not_excuse_the_next():
    machines = pumps(minutes=4000)
    del machines[1][3000:3030], machines[1][1000:1500]
    assert told(run(in_time_order(*machines))) == [OPENED, RECOVERED] * 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("share", [0.7, 0.2, 0.03])
@pytest.mark.slow
def test_machines_that_report_by_exception_raise_nothing(seed, share):
    random = np.random.default_rng(seed)
    machines = [[r for r in own if random.random() < share] for own in pumps(4, 30_000)]
    assert [each for each in told(run(in_time_order(*machines))) if each[1] == "silent"] == []


@pytest.mark.parametrize(("warm_up", "pages"), [(None, [1]), ("2d", [])])
def test_a_night_shift_is_learned_and_a_stop_in_the_day_is_still_found(warm_up, pages):
    machines = pumps(minutes=10 * DAY)
    machines[1] = [r for n, r in enumerate(machines[1]) if n % DAY < 600 and n < 9 * DAY + 200]
    opened = [minute_of(a) for a in run(in_time_order(*machines), warm_up=warm_up).alerts if a.event == "opened"]
    assert [minute // DAY + 1 for minute in opened] == [*pages, 10]
    assert opened[-1] < 9 * DAY + 220


@pytest.mark.parametrize("error_ms", [-START_MS, -2 * HOUR_MS, 2 * HOUR_MS, 5 * YEAR_MS])
@pytest.mark.parametrize("wrong", [slice(None), slice(700, None), slice(700, 701), slice(700, None, 2)])
def test_a_wrong_clock_silences_nobody_and_hides_nobody(error_ms, wrong):
    machines = with_pause(1500, 2000)
    machines[0][wrong] = shifted(machines[0][wrong], error_ms)
    output = run(sorted((r for own in machines for r in own), key=lambda r: r.source.line))
    assert told(output) == [OPENED]
    assert 1505 <= minute_of(output.alerts[0]) <= 1520


@either_way
@pytest.mark.parametrize("count", [1, 3, 40])
def test_an_outage_of_the_whole_feed_is_one_notice(map_per, count):
    output = run(in_time_order(*(own[:1000] + own[1300:] for own in pumps(count))), map_per=map_per)
    assert (told(output), outages(output)) == ([], ["no machine reported for 5.0 hours, from 2026-03-14T16:39:00Z"])


def test_a_plant_that_rests_each_night_is_noted_once_and_no_less_watched():
    machines = [[r for n, r in enumerate(own) if n % DAY < 600] for own in pumps(minutes=6 * DAY)]
    del machines[1][-100:]
    output = run(in_time_order(*machines))
    assert (told(output), len(outages(output))) == ([OPENED], 1)


@pytest.mark.parametrize("minutes", [25, 180])
def test_an_outage_raises_nothing_where_a_slow_machine_is_back_first(minutes):
    slow = [own[n % 30 :: 30] for n, own in enumerate(pumps(40, 3000)[5:])]
    readings = in_time_order(*slow, *pumps(5, 3000))
    assert told(run([r for r in readings if not 2000 <= r.source.line < 2000 + minutes])) == []


def test_a_late_reading_is_no_return():
    readings = in_time_order(*with_pause(1000, 2000))
    readings.insert(4000, pumps()[1][700])
    assert told(run(readings)) == [OPENED]


@pytest.mark.parametrize("is_renamed", [True, False], ids=["renamed", "booting"])
def test_a_return_on_another_map_ends_it(is_renamed):
    machines = with_pause(1000, 2000 if is_renamed else 1103)
    readings = in_time_order(*machines, sent(healthy(900 if is_renamed else 3, "xy"), "p1", 1100))
    assert told(run(readings)) == [OPENED, RECOVERED] + [("p1", "missing", "opened", "a", "b", "c")] * is_renamed
    assert_replays(readings, {3100, 3203, 3230})


def test_histories_one_after_another_raise_nothing():
    assert told(run([reading for own in pumps() for reading in own])) == []


def test_uploads_in_bursts_raise_nothing():
    machines = pumps(minutes=6000)
    arrivals = [(n + (-n - 20 * k) % 60, r) for k, own in enumerate(machines) for n, r in enumerate(own)]
    assert told(run([r for _, r in sorted(arrivals, key=lambda each: each[0])])) == []


@pytest.mark.parametrize("error_ms", [0, 2 * HOUR_MS, 5 * YEAR_MS])
def test_a_backlog_is_judged_across_partitions_only_at_its_end(error_ms):
    machines, engine = on_partitions(with_pause(1500, 2000)), new_engine()
    machines[2] = shifted(machines[2], error_ms)
    assert told(engine.process([r for start in (0, 700, 1400) for own in machines for r in own[start:][:700]])) == []
    assert told(engine.pass_time(*max(engine.view.feed_times().values()))) == [OPENED]


def test_a_machine_alone_in_its_partition_is_found_in_time():
    engine, alerts, ran_ms = new_engine(), [], 0
    for reading in in_time_order(*on_partitions(with_pause(600, 700, minutes=800))):
        alerts += engine.process([reading]).alerts
        now = engine.view.feed_times()[0]
        alerts += engine.pass_time(now.ran_ms - ran_ms, now.latest_ms).alerts
        ran_ms = now.ran_ms
    assert [(alert.key, minute_of(alert) // 10) for alert in alerts] == [("p1", 61), ("p1", 70)]


def test_readings_that_wander_over_partitions_are_judged_too():
    readings = in_time_order(*with_pause(1000, 2000, count=8))
    partitions = np.random.default_rng(0).integers(3, size=len(readings)).tolist()
    assert told(run([replace(r, source=Offset(p, 0)) for r, p in zip(readings, partitions, strict=True)])) == [OPENED]


@either_way
@pytest.mark.parametrize(
    ("command", "resolution", "later"),
    [
        (Command("1", "accept", "p1"), "accepted", []),
        (Command("1", "reset", "p1"), "reset", []),
        (Command("1", "forget", "p1"), "reset", []),
        (Command("1", "mute", "p1", duration_ms=300 * MINUTE_MS), "muted", [140]),
    ],
)
def test_an_operator_ends_it(map_per, command, resolution, later):
    readings, engine = in_time_order(*with_pause(1000, 2000)), new_engine(map_per)
    engine.process(readings[:3200])
    assert engine.view.map_holding("p1").machine("p1").status == ALARM
    assert told(engine.execute(command, START_MS + 1100 * MINUTE_MS)) == [("p1", "silent", resolution)]
    assert [minute_of(alert) // 10 for alert in engine.process(readings[3200:]).alerts] == later


def test_the_machines_of_an_import_are_not_awaited_until_they_report():
    readings, history, engine = in_time_order(*with_pause(1000, 2000)), new_engine(), new_engine()
    history.process(readings[:3200])
    engine.execute(Command("1", "import"), upload=history.snapshot())
    assert told(engine.process(readings[3200:])) == []


@settings(derandomize=True, deadline=None, max_examples=10)
@given(cuts=st.sets(st.integers(1, 2700), max_size=6), map_per=st.sampled_from(["topic", "key"]))
def test_batches_and_restores_change_nothing(cuts, map_per):
    machines = with_pause(500, 600, count=4, minutes=800)
    del machines[2][505:700]
    assert_replays(in_time_order(*machines), cuts, map_per=map_per)
