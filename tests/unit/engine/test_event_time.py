"""Late readings, wrong times and clocks that are set."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from argand.engine.commands import Command
from argand.engine.engine import Engine
from argand.engine.settings import EngineSettings
from argand.machines.feed import UNWITNESSED_READINGS
from argand.model.settings import ModelSettings
from argand.model.ticks import LATE
from benchmarks.ticks import ticks_of
from tests.unit.engine.plant import (
    MINUTE_MS,
    START_MS,
    assert_replays,
    healthy,
    minute_of,
    new_engine,
    run,
    sent,
    shifted,
    told,
)

HOUR_MS, DAY_MS = 60 * MINUTE_MS, 1440 * MINUTE_MS
YEAR_MS, TO_2099_MS = 365 * DAY_MS, 73 * 365 * DAY_MS
FAULT = ("m", "unusual", "opened", "a")


def with_fault(count, start, stop=None, key="m", seed=0):
    columns = healthy(count, seed=seed)
    columns["a"][start:stop] += 20
    return sent(columns, key)


def in_turn(*machines):
    """Each machine's readings keep their places, whatever their times."""
    return sorted((reading for own in machines for reading in own), key=lambda reading: reading.source.line)


def peers(count, machines=2):
    return [sent(healthy(count, seed=10 + n), f"p{n}") for n in range(machines)]


def late(output):
    return [n for n, result in enumerate(output.outcomes) if result and result.late]


def verdicts(outcomes):
    return [(result.novelty, result.status) for result in outcomes]


def live(readings, error_ms=0):
    """Return when each was sent: a little after its time, by a clock that is not wrong."""
    return [reading.ts - error_ms + 20 for reading in readings]


@pytest.mark.parametrize("window", [None, 10])
@pytest.mark.parametrize("block", [1, 50, 400])
def test_a_backfill_is_mapped_and_changes_nothing_about_its_machine(block, window):
    readings, history = with_fault(3000, 2000), shifted(with_fault(400, 100, 200, seed=1), -30 * DAY_MS)
    mixed = readings[:2100]
    for n in range(400 // block):
        mixed += [*history[n * block : (n + 1) * block], readings[2100 + n]]
    mixed += readings[2100 + 400 // block :]
    plain, engine = new_engine(window=window), new_engine(window=window)
    expected, output = plain.process(readings), engine.process(mixed)
    assert [mixed[n] for n in late(output)] == history and output.late_readings == 400
    assert verdicts(each for each in output.outcomes if not each.late) == verdicts(expected.outcomes)
    assert output.alerts == expected.alerts and told(output) == [FAULT]
    assert next(engine.view.maps()).readings_learned == next(plain.view.maps()).readings_learned + 400
    assert next(engine.view.maps()).machine("m").seen == 3000


def test_a_late_reading_is_scored_and_an_old_fault_does_not_become_normal():
    readings, history = with_fault(3000, 2500), shifted(with_fault(450, 50, 400, seed=1), -30 * DAY_MS)
    output = run(readings[:2000] + history + readings[2000:])
    novelties = np.array([result.novelty for result in output.outcomes[2000:2450]])
    assert np.median(novelties[:50]) < 1 < np.median(novelties[50:400])
    assert {result.status for result in output.outcomes[2000:2450]} == {"ok"}
    assert told(output) == [FAULT] and minute_of(output.alerts[0]) == 2501


def test_a_backfill_changes_no_mode_and_adds_no_hours():
    columns = healthy(4000)
    columns["a"] += 30 * (np.arange(4000) // 200 % 2)
    readings, engine = sent(columns), new_engine()
    output = engine.process(readings[:3100] + readings[100:500] + readings[3100:])
    assert len(late(output)) == 400 and len({result.mode for result in output.outcomes[3099:3501]}) == 1
    stays = output.mode_changes + next(engine.view.maps()).stays()
    assert sum(stay.lasted_ms for stay in stays) == 3999 * MINUTE_MS
    assert sum(stay.lasted_readings for stay in stays) == 4000


def test_a_gap_that_is_filled_between_live_readings_is_late_from_its_second_reading():
    readings = sent(healthy(3000))
    mixed = [reading for pair in zip(readings[2300:2600], readings[2000:2300], strict=True) for reading in pair]
    output = run(readings[:2000] + mixed + readings[2600:])
    assert (late(output), told(output)) == (list(range(2003, 2600, 2)), [])


def test_a_long_backfill_of_one_machine_in_a_fleet_is_all_late():
    readings = in_turn(with_fault(3000, 2000), *peers(3000))
    history = shifted(sent(healthy(3 * UNWITNESSED_READINGS)), -30 * DAY_MS)
    output = run(readings[:6300] + history + readings[6300:])
    assert (len(late(output)), told(output)) == (len(history), [FAULT])


def test_a_long_backfill_of_a_lone_machine_is_all_late_if_it_was_sent_at_once():
    readings, history = with_fault(3000, 2000), shifted(sent(healthy(5000)), -30 * DAY_MS)
    sent_ms = live(readings)
    sent_ms[2100:2100] = [sent_ms[2099] + n for n in range(5000)]
    output = new_engine().process(readings[:2100] + history + readings[2100:], sent_ms)
    assert (len(late(output)), told(output)) == (5000, [FAULT])


@pytest.mark.parametrize("by_ms", [DAY_MS, YEAR_MS, START_MS])
@pytest.mark.parametrize(("witness", "most_late"), [("sending", 9), ("peers", 9), (None, UNWITNESSED_READINGS - 1)])
def test_a_clock_that_is_set_back_is_followed(witness, most_late, by_ms):
    readings = with_fault(3000, 2600)
    sent_ms = live(readings) if witness == "sending" else None
    readings[2000:] = shifted(readings[2000:], -by_ms)
    output = new_engine().process(in_turn(readings, *peers(3000, 2 * (witness == "peers"))), sent_ms)
    assert (len(late(output)), told(output)) == (most_late, [FAULT])


@pytest.mark.parametrize("witness", ["sending", "peers", None])
def test_a_clock_that_is_set_back_is_followed_though_some_readings_overtake_others(witness):
    readings = with_fault(3000, 2800)
    sent_ms = live(readings) if witness == "sending" else None
    readings[2000:] = shifted(readings[2000:], -YEAR_MS)
    readings[2004::8] = shifted(readings[2004::8], -90_000)
    assert told(new_engine().process(in_turn(readings, *peers(3000, 2 * (witness == "peers"))), sent_ms)) == [FAULT]


def test_a_whole_fleet_that_is_set_back_is_followed():
    machines = [own[:2000] + shifted(own[2000:], -YEAR_MS) for own in (with_fault(3000, 2600), *peers(3000, 5))]
    output = run(in_turn(*machines))
    assert told(output) == [FAULT] and late(output)[-1] < 6 * (2020 + UNWITNESSED_READINGS)


def test_a_clock_that_falls_to_zero_and_stays_there_is_followed():
    readings = with_fault(3000, 2100)
    sent_ms = live(readings)
    output = new_engine().process(readings[:2000] + [replace(each, ts=0) for each in readings[2000:]], sent_ms)
    assert (len(late(output)), told(output)) == (9, [FAULT])


@pytest.mark.parametrize("error_ms", [HOUR_MS, 8 * HOUR_MS, 30 * DAY_MS, TO_2099_MS])
@pytest.mark.parametrize("row", [100, 1500, 2100])
def test_one_time_that_is_ahead_changes_nothing_else(row, error_ms):
    columns = healthy(3000, "ab") | {"kwh": np.cumsum(healthy(3000, "a", seed=3)["a"])}
    columns["a"][2000:2300] += 20
    columns["b"][2500:2600] = np.nan
    readings = sent(columns)
    expected = run(readings, warm_up="20h")
    readings[row] = replace(readings[row], ts=readings[row].ts + error_ms)
    output = run(readings, warm_up="20h")
    assert [each.status for each in output.outcomes] == [each.status for each in expected.outcomes]
    assert [(each.kind, each.ts) for each in output.alerts] == [(each.kind, each.ts) for each in expected.alerts]
    assert len(output.alerts) == 4 and late(output) == [] and output.notices == expected.notices


@pytest.mark.parametrize("every", [2, 8])
@pytest.mark.parametrize("error_ms", [HOUR_MS, 8 * HOUR_MS, YEAR_MS])
def test_times_that_are_now_and_then_ahead_of_their_sending_do_not_confirm_each_other(error_ms, every):
    readings = with_fault(3000, 2600)
    sent_ms = live(readings)
    readings[2000::every] = shifted(readings[2000::every], error_ms)
    output = new_engine().process(readings, sent_ms)
    assert (late(output), told(output), output.notices) == ([], [FAULT], [])


@pytest.mark.parametrize(("row", "most_late"), [(0, 1), (1, 0)])
def test_a_wrong_time_at_the_very_start_is_soon_outvoted(row, most_late):
    readings = with_fault(1000, 900)
    readings[row] = replace(readings[row], ts=START_MS + TO_2099_MS)
    output = run(readings)
    assert (len(late(output)), told(output)) == (most_late, [FAULT])


@pytest.mark.parametrize(("row", "error_ms"), [(1, 8 * HOUR_MS), (1, 30 * DAY_MS), (0, -30 * DAY_MS)])
def test_newcomers_whose_first_step_is_wrong_hide_no_silence_and_gain_no_hours(row, error_ms):
    newcomers = [sent(healthy(500 - 100 * n, seed=n), f"n{n}", first=1000 + 100 * n) for n in range(2)]
    for own in newcomers:
        own[row] = replace(own[row], ts=own[row].ts + error_ms)
    engine = new_engine()
    output = engine.process(in_turn(sent(healthy(1400)), *newcomers, *peers(1500)))
    assert told(output) == [("m", "silent", "opened")] and output.alerts[0].source["line"] <= 1420
    stays = [stay for stay in output.mode_changes + next(engine.view.maps()).stays() if stay.key == "n0"]
    assert 495 * MINUTE_MS <= sum(stay.lasted_ms or 0 for stay in stays) < 500 * MINUTE_MS


def test_a_slow_machines_first_step_counts_in_its_hours():
    ticks = ticks_of(START_MS + DAY_MS * np.arange(5.0), np.zeros(5, np.int64))
    assert ticks["active_ms"].sum() == 4 * DAY_MS


@pytest.mark.parametrize("error_ms", [-START_MS, 8 * HOUR_MS, TO_2099_MS])
@pytest.mark.parametrize("row", [1999, 2010])
def test_one_wrong_time_neither_ends_nor_stretches_a_mute(row, error_ms):
    readings, engine = with_fault(2300, 2005), new_engine()
    readings[row] = replace(readings[row], ts=readings[row].ts + error_ms)
    engine.process(readings[:2000])
    reply = engine.execute(Command("1", "mute", "m", duration_ms=2 * HOUR_MS), START_MS + 2000 * MINUTE_MS).reply
    assert reply.message == "'m' is muted until 2026-03-15T11:20:00Z"
    assert [minute_of(alert) for alert in engine.process(readings[2000:]).alerts] == [2121]


@pytest.mark.parametrize("error_ms", [8 * HOUR_MS, -8 * HOUR_MS, -YEAR_MS])
def test_a_mute_lasts_as_long_whatever_the_clock_shows(error_ms):
    readings, engine = shifted(with_fault(2300, 2005), error_ms), new_engine()
    sent_ms = live(readings, error_ms)
    engine.process(readings[:2000], sent_ms[:2000])
    engine.execute(Command("1", "mute", "m", duration_ms=2 * HOUR_MS), sent_ms[2000])
    assert [alert.source["line"] for alert in engine.process(readings[2000:], sent_ms[2000:]).alerts] == [2121]


def test_a_mute_keeps_its_length_when_the_clock_is_set_back():
    readings, engine = with_fault(2300, 2005), new_engine()
    sent_ms = live(readings)
    engine.process(readings[:2000], sent_ms[:2000])
    engine.execute(Command("1", "mute", "m", duration_ms=2 * HOUR_MS), sent_ms[2000])
    (alert,) = engine.process(shifted(readings[2000:], -YEAR_MS), sent_ms[2000:]).alerts
    assert 2121 <= alert.source["line"] <= 2131


@pytest.mark.parametrize(
    ("wrong", "error_ms", "ahead"),
    [(slice(None), 8 * HOUR_MS, 1), (slice(None), 8 * HOUR_MS, 3), (slice(700, None), 8 * HOUR_MS, 1)]
    + [(slice(row, row + 1), TO_2099_MS, 1) for row in (700, 1499)],
)
def test_a_machine_whose_clock_is_ahead_is_found_silent_as_soon_as_any(wrong, error_ms, ahead):
    machines = peers(2000, 5)
    for own in machines[:ahead]:
        del own[1500:]
        own[wrong] = shifted(own[wrong], error_ms)
    alerts = run(in_turn(*machines)).alerts
    assert sorted((alert.key, alert.kind) for alert in alerts) == [(f"p{n}", "silent") for n in range(ahead)]
    assert all(1510 <= alert.source["line"] <= 1520 for alert in alerts)


@pytest.mark.parametrize("error_ms", [0, 8 * HOUR_MS])
def test_gateways_that_send_what_they_held_one_after_another_silence_nobody(error_ms):
    machines = [shifted(own, error_ms) for own in peers(3000, 4)]
    before, after = in_turn(*(own[:1000] for own in machines)), in_turn(*(own[2500:] for own in machines))
    held = [reading for own in machines for reading in own[1000:2500]]
    sent_ms = live(before, error_ms) + [START_MS + 2499 * MINUTE_MS + n for n in range(6000)] + live(after, error_ms)
    output = new_engine().process(before + held + after, sent_ms)
    assert (told(output), late(output)) == ([], [])


def test_another_pass_and_an_import_may_begin_at_an_earlier_time():
    readings, first, second = sent(healthy(600)), new_engine(), new_engine()
    first.process(readings)
    second.execute(Command("1", "import"), upload=first.snapshot())
    first.rewind()
    assert late(first.process(readings)) == late(second.process(readings)) == []
    assert len(late(first.process(readings[:100]))) == 100


def changes(minute, **values):
    (reading,) = sent({name: [value] for name, value in values.items()}, first=minute)
    return replace(reading, is_partial=True, ends_round=True)


def test_a_late_or_wrongly_dated_change_does_not_get_into_the_values_that_are_held():
    engine = Engine(ModelSettings(), EngineSettings(with_values=True))
    messages = [changes(0, a=1, b=2), changes(1, a=3), changes(-500, b=9), changes(2, a=4)]
    messages += [changes(10**7, a=5), changes(3, a=6)]
    values = [bytes(result.values) for result in engine.process(messages).outcomes]
    assert (values[3], values[5]) == (b'{"a":4.0,"b":2.0}', b'{"a":6.0,"b":2.0}')


@pytest.mark.parametrize("wrong", [[], [changes(10**7, b=7), changes(1, b=2)]], ids=["right times", "one far ahead"])
def test_a_backfill_of_changes_that_is_out_of_order_leaves_the_live_value_held(wrong):
    engine = Engine(ModelSettings(), EngineSettings(with_values=True))
    backfill = [changes(-500, b=9)] + [changes(-minute, b=8) for minute in (501, 400, 502, 503) if not wrong]
    engine.process([changes(0, a=1, b=2), *wrong, changes(1, a=3), *backfill])
    assert bytes(engine.process([changes(2, a=4)]).outcomes[0].values) == b'{"a":4.0,"b":2.0}'


TIMES = st.lists(st.integers(-3, 3) | st.integers(-(10**4), 10**4) | st.sampled_from([-(10**7), 10**7]), max_size=80)


@settings(derandomize=True, deadline=None)
@given(errors=TIMES)
def test_time_never_runs_backwards_and_only_an_older_reading_is_late(errors):
    times_ms = START_MS + MINUTE_MS * (np.arange(len(errors)) + np.array(errors, np.float64))
    ticks = ticks_of(times_ms, np.zeros(len(errors), np.int64))
    assert (ticks["step_ms"] >= 0).all() and (ticks["active_ms"] >= 0).all()
    assert all(times_ms[n] < times_ms[:n].max() for n in np.flatnonzero(ticks["timeliness"] >= LATE))


@settings(derandomize=True, deadline=None)
@given(gaps=st.lists(st.integers(0, 5) | st.integers(0, 10**5), min_size=1, max_size=80))
def test_readings_in_order_are_never_late_and_no_time_is_lost(gaps):
    times_ms = START_MS + MINUTE_MS * np.cumsum([0, *gaps, 1, 1], dtype=np.float64)
    ticks = ticks_of(times_ms, np.zeros(len(times_ms), np.int64))
    assert (ticks["timeliness"] < LATE).all() and ticks["step_ms"].sum() == pytest.approx(times_ms[-1] - times_ms[0])


@settings(derandomize=True, deadline=None, max_examples=10)
@given(cuts=st.sets(st.integers(1, 2700), max_size=8), map_per=st.sampled_from(["topic", "key"]))
def test_batches_and_restores_change_nothing(cuts, map_per):
    machines = [with_fault(900, 600, 700), *peers(900)]
    machines[0][620:650:3] = shifted(machines[0][620:650:3], -DAY_MS)
    machines[1][300:] = shifted(machines[1][300:], -YEAR_MS)
    machines[2][500:501] = shifted(machines[2][500:501], TO_2099_MS)
    assert_replays(in_turn(*machines), cuts | {905, 1503}, map_per=map_per)


@pytest.mark.parametrize("every", [4, 8])
def test_times_that_are_now_and_then_ahead_do_not_confirm_each_other_in_a_file(every):
    readings = with_fault(3000, 2500)
    readings[1000::every] = shifted(readings[1000::every], 8 * HOUR_MS)
    output = run(readings)
    assert (late(output), told(output)) == ([], [FAULT])
