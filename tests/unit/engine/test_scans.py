"""Messages that share a machine and a time."""

import math
from array import array

import numpy as np
import pytest
from msgspec.structs import replace

from argand.readings.reading import Layout
from tests.unit.engine.plant import assert_replays, healthy, in_time_order, minute_of, new_engine, run, sent, told

either_form = pytest.mark.parametrize("has_blanks", [True, False], ids=["table", "messages"])


def oven(key="m", seed=0):
    """The fan follows the heat until minute 2,500. It then runs the other way, within its usual range."""
    columns, swing = healthy(3000, ["fan", "heat", "vib"], seed), 30 * np.sin(np.arange(3000) / 20)
    columns["heat"] += swing
    columns["fan"] += np.where(np.arange(3000) < 2500, swing, -swing)
    return sent(columns, key)


def split(readings, has_blanks):
    """Send each sensor in a message of its own, with every machine's first sensor first."""
    messages = []
    for reading in readings:
        for place, name in enumerate(reading.layout.names):
            if has_blanks:
                values = [value if n == place else math.nan for n, value in enumerate(reading.values)]
                message = replace(reading, values=array("d", values))
            else:
                message = replace(reading, layout=Layout.shared(1, (name,), False), values=reading.values[place:][:1])
            messages.append((reading.ts, place, message))
    return [message for _, _, message in sorted(messages, key=lambda each: each[:2])]


def story(output):
    return [(minute_of(alert), *event) for alert, event in zip(output.alerts, told(output), strict=True)]


@either_form
@pytest.mark.parametrize("machines", [1, 3])
def test_a_broken_relation_is_found_as_in_whole_readings(machines, has_blanks):
    whole, engine = in_time_order(*(oven(f"m{n}", n) for n in range(machines))), new_engine()
    output = engine.process(split(whole, has_blanks))
    openings = [[each[:4] for each in story(both) if each[3] == "opened"] for both in (output, run(whole))]
    assert openings[0] == openings[1] and len(openings[0]) == machines
    assert len(output.outcomes) == 3 * len(whole) and len({result.map for result in output.outcomes}) == 1
    assert next(engine.view.maps()).machine("m0").seen == pytest.approx(3000, abs=3)
    assert output.unknown_values.total() <= 3 * machines


@either_form
def test_a_sensor_that_drops_out_of_the_scans_is_missing_and_hides_no_fault(has_blanks):
    messages = split(oven(), has_blanks)
    messages = [each for n, each in enumerate(messages) if n < 6000 or n % 3 != 2]
    assert [each[2:4] for each in story(run(messages))][:2] == [("missing", "opened"), ("unusual", "opened")]


@either_form
def test_a_slow_sensor_that_ends_its_scans_is_missed_when_it_stops(has_blanks):
    messages = split(sent(healthy(2200)), has_blanks)
    messages = [each for n, each in enumerate(messages) if n % 3 != 2 or (n < 6000 and n // 3 % 5 == 0)]
    ((minute, *event),) = story(run(messages))
    assert event == ["m", "missing", "opened", "c"] and 2000 < minute < 2050


def test_scans_of_any_size_are_nearly_all_judged():
    random, engine = np.random.default_rng(0), new_engine()
    engine.process([each for each in split(sent(healthy(3000, "abcdefgh")), True) if random.random() < 0.6])
    assert next(engine.view.maps()).machine("m").seen > 0.95 * 3000


def test_whole_readings_with_coarse_times_are_each_judged():
    readings, engine = sent(healthy(1000)), new_engine()
    engine.process([replace(each, ts=readings[n // 10 * 10].ts) for n, each in enumerate(readings)])
    assert next(engine.view.maps()).machine("m").seen == 1000


def test_keyless_devices_that_share_a_records_time_keep_their_own_maps():
    readings = in_time_order(sent(healthy(50, "ab"), None), sent(healthy(50, "xy"), None))
    assert len({each.map for each in new_engine().process(readings, [each.ts for each in readings]).outcomes}) == 2


@either_form
def test_batches_and_restores_change_nothing(has_blanks):
    messages = split(in_time_order(oven("m0")[:500], oven("m1", 1)[:500]), has_blanks)
    assert_replays(messages, {1, 2, 3, 5, 8, 1501, 1503, 2000})


@pytest.mark.parametrize("lag_ms", [2000, 200_000])
def test_sensors_that_are_always_dated_a_little_earlier_are_judged(lag_ms):
    columns = healthy(3000)
    columns["c"][2500:] += 20
    messages = split(sent(columns), has_blanks=True)
    messages[2::3] = [replace(each, ts=each.ts - lag_ms) for each in messages[2::3]]
    output = run(messages)
    assert told(output) == [("m", "unusual", "opened", "c")] and output.late_readings <= 5
    assert run([*messages, messages[-1], messages[-6]]).late_readings == output.late_readings + 2
