"""Running totals and angles."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from argand import StreamMap
from argand.model.settings import ModelSettings
from tests.unit.engine.plant import assert_replays, healthy, in_time_order, minute_of, new_engine, run, sent, told
from tests.unit.model.machines import DAY, cycle

COUNT = 6000
RANDOM = np.random.default_rng(0)
MINUTES, NOISE = np.arange(COUNT), RANDOM.normal(size=COUNT)
IS_ON = MINUTES // 100 % 2
WATTS = IS_ON * (900 + 15 * NOISE)
KWH = np.cumsum(WATTS) / 60_000
TOTALS = {
    "coarse": np.round(1200 + KWH, 2),
    "exact": 5e6 + KWH,
    "run hours": 800 + np.cumsum(IS_ON) // 60.0,
    "uptime": 60.0 * MINUTES,
    "reset once": np.round(np.where(MINUTES < 3150, 1200 + KWH, KWH - KWH[3150]), 3),
    "reset daily": np.round(KWH - KWH[MINUTES // DAY * DAY], 3),
    "replaced": np.round(1200 + KWH - 300 * (MINUTES >= 3150), 3),
    "steps back": np.round(1200 + KWH - 0.1 * (MINUTES >= 1150), 3),
    "16 bits": np.round(3000 * KWH) % 65536,
    "drops out": np.where(MINUTES % 1000 == 950, 0, np.round(1200 + KWH, 3)),
}
WANDER = np.cumsum(6 * NOISE)
ANGLES = {
    "north": np.round(8 * NOISE) % 360,
    "all round": WANDER % 360,
    "signed": (180 + 8 * NOISE + 180) % 360 - 180,
    "radians": (0.2 * NOISE) % math.tau,
}
LEVELS = {
    "noise": 100 + 30 * NOISE,
    "uniform": RANDOM.uniform(0, 360, COUNT),
    "off and on": IS_ON * (356 + NOISE),
    "mostly idle": np.where(MINUTES % 50 < 45, np.abs(NOISE) / 3, 5 + 40 * np.abs(NOISE)),
    "interpolated": np.interp(MINUTES, [0, 2500, 2600, COUNT], [998.1, 998.6, 992.2, 997.8]),
    "switch": IS_ON * 1.0,
    "steps of a cycle": MINUTES // 10 % 5 * 1.0,
    "setpoint": 50 + 5.0 * (MINUTES // 700 % 3),
    "smooth day": 20 + 5 * cycle(COUNT),
}


def watch(values, **settings):
    engine = new_engine(**settings)
    output = engine.process(sent({"watts": WATTS, "x": values}))
    return output, next(engine.view.maps())


@pytest.mark.parametrize("name", TOTALS)
def test_a_total_is_recognised_and_raises_nothing(name):
    output, learned = watch(TOTALS[name])
    assert (learned.sensor_types(), told(output)) == ({"x": "total"}, [])
    assert [notice.text.partition(",")[0] for notice in output.notices] == ["'x' is a running total"]
    assert {result.cluster for result in output.outcomes[1000:]} - {None} == {1, 2}


def test_a_fault_shows_in_its_rate():
    output, _ = watch(KWH + 0.05 * np.maximum(MINUTES - 4000, 0))
    (reason,) = output.alerts[0].reasons
    assert (minute_of(output.alerts[0]) // 10, reason.value) == (400, pytest.approx(3))
    assert output.alerts[0].summary.startswith("the rate of x 3, usually ")


def test_gaps_repeats_and_late_readings_leave_the_rate_alone():
    readings = sent({"watts": 900 + 15 * NOISE, "x": np.cumsum(900 + 15 * NOISE) / 60_000})
    readings[4000:4000] = [readings.pop(3900) for _ in range(30)]
    readings[3000:3000] = readings[2999:3000] * 200
    assert told(run(readings[:2000] + readings[2008:])) == []


def test_without_times_it_rises_by_the_reading():
    engine = new_engine()
    engine.process([replace(reading, ts=None) for reading in sent({"noise": NOISE, "x": 7.0 * MINUTES})])
    assert next(engine.view.maps()).profiles()[0].centre["x"] == 7


def test_each_machine_has_its_own_total_and_all_may_reset_at_once():
    engine = new_engine()
    machines = [sent({"watts": WATTS, "x": (1 + n / 50) * TOTALS["reset daily"]}, f"m{n}") for n in range(8)]
    assert (told(engine.process(in_time_order(*machines))), next(engine.view.maps()).sensor_types()) == (
        [],
        {"x": "total"},
    )


@pytest.mark.parametrize("is_coarse", [False, True])
def test_a_fleet_that_borrows_baselines_has_its_total_recognised_first(is_coarse):
    counts, engine = 10_000 + MINUTES[:300] + np.random.default_rng(0).normal(0, 0.1, (50, 300)), new_engine()
    machines = [sent(healthy(300, "a", n) | {"x": x // 4 if is_coarse else x}, f"m{n}") for n, x in enumerate(counts)]
    assert told(engine.process(in_time_order(*machines))) == []
    assert next(engine.view.maps()).sensor_types() == {"x": "total"}


def test_a_level_that_climbed_at_the_start_is_watched_as_a_level():
    output, _ = watch(np.where(MINUTES < 3000, np.minimum(20 + MINUTES // 3, 80), 30.0))
    assert (told(output)[0], minute_of(output.alerts[0]) // 10) == (("m", "unusual", "opened", "x"), 300)


def test_a_leak_that_only_rises_stays_in_alarm():
    output, _ = watch(np.maximum(MINUTES - 3000, 0) * 0.5)
    assert told(output)[0] == ("m", "unusual", "opened", "x")
    assert {result.status for result in output.outcomes[3010:]} == {"alarm"}


@pytest.mark.parametrize("start", [450, 700, 3000])
def test_a_leak_is_never_taken_for_a_total_and_the_option_is_suggested_once(start):
    output, learned = watch(np.maximum(MINUTES - start, 0) * 0.5)
    assert learned.sensor_types() == {}
    assert {result.status for result in output.outcomes[start + 10 : start + 1400]} == {"alarm"}
    assert [notice.text.endswith("name it with --total") for notice in output.notices] == [True]


def test_a_type_that_was_taken_back_is_not_inferred_again():
    climbs = np.concatenate([np.arange(300.0), np.arange(300.0, 280, -1), 280 + np.arange(COUNT - 320.0)])
    output, learned = watch(climbs + NOISE / 10)
    assert (learned.sensor_types(), len(output.notices)) == ({}, 2)


@pytest.mark.parametrize("seed", range(10))
def test_a_meter_beside_a_noisy_sensor_raises_nothing(seed):
    random = np.random.default_rng(seed)
    columns = {"m3": 310 + np.cumsum(random.normal(4, 0.6, 1500)) / 1000, "temp": random.normal(12, 0.3, 1500)}
    assert told(run(sent(columns, step_ms=300_000))) == []


@pytest.mark.parametrize("scale", [0.3, 1, 3, 20, 40, 60])
@pytest.mark.parametrize("shape", ["exponential", "lognormal", "laplace"])
def test_a_skewed_or_heavy_tailed_sensor_is_never_taken_for_an_angle(shape, scale):
    values = scale * getattr(np.random.default_rng(0), shape)(size=COUNT)
    assert watch(values)[0].notices == []


@pytest.mark.parametrize("hours_left", [3, 6])
def test_a_meter_that_rests_overnight_is_a_total_again_in_the_morning(hours_left):
    is_on = (MINUTES + 600 - 60 * hours_left) % DAY < 600
    output, learned = watch(np.cumsum(is_on * (1 + NOISE / 50) * (1 + 3 * (MINUTES >= 5800))), warm_up="2d")
    assert (learned.sensor_types(), [minute_of(alert) // 10 for alert in output.alerts[:1]]) == ({"x": "total"}, [580])


def test_a_heading_that_first_climbed_like_a_total_becomes_an_angle():
    heading = np.where(MINUTES < 150, 200.0 + MINUTES, ANGLES["north"])
    assert watch(heading)[1].sensor_types() == {"x": "angle"}


def test_a_change_of_type_late_in_the_warm_up_hides_no_other_sensors_fault():
    columns = healthy(600, "ax")
    columns["a"][430:] += 30
    readings, before, after = sent(columns), new_engine(), new_engine(angle=["x"])
    before.process(readings[:380])
    after.restore(before.snapshot())
    assert told(after.process(readings[380:]))[0] == ("m", "unusual", "opened", "a")


def test_a_given_angle_that_stays_near_zero_is_in_degrees():
    output, _ = watch(np.where(MINUTES < 3000, 2 + NOISE / 2, 10 + NOISE / 2), angle=["x"])
    assert minute_of(output.alerts[0]) // 10 == 300


@pytest.mark.parametrize(("turn", "first"), [(360, 3), (360, 350), (math.tau, 0.05)])
def test_the_option_takes_degrees_and_radians(turn, first):
    values = (ANGLES["north"] + 180 * (MINUTES >= 5000)) % 360 * turn / 360
    values[:30] = first
    output, learned = watch(values, angle=["x"])
    assert minute_of(output.alerts[0]) // 10 == 500
    assert learned.profiles()[-1].centre["x"] == pytest.approx(turn / 2, rel=0.03)


@pytest.mark.parametrize("name", ANGLES)
def test_an_angle_is_recognised(name):
    assert watch(ANGLES[name])[1].sensor_types() == {"x": "angle"}


@pytest.mark.parametrize("name", ["north", "signed", "radians"])
def test_crossing_its_seam_is_no_change(name):
    output, learned = watch(ANGLES[name])
    assert (told(output), len(learned.profiles())) == ([], 2)


@pytest.mark.parametrize("seed", range(3))
def test_a_steady_wind_is_one_cluster(seed):
    columns = healthy(COUNT, ["speed", "direction"], seed)
    output = run(sent(columns | {"direction": 8 * (columns["direction"] - 10) % 360}))
    assert {result.cluster for result in output.outcomes} == {None, 1}


@pytest.mark.parametrize("bearing", [90, 180, 300])
def test_a_swing_is_told_in_degrees(bearing):
    output, learned = watch((ANGLES["north"] + bearing * (MINUTES >= 5000)) % 360)
    (reason,) = output.alerts[0].reasons
    assert (reason.sensor, reason.value) == ("x", (ANGLES["north"][minute_of(output.alerts[0])] + bearing) % 360)
    assert min(reason.usual, 360 - reason.usual) < 20 and abs(reason.peak - bearing) < 30
    first, *_, last = learned.profiles()
    assert (last.centre["x"], first.spread["x"]) == (pytest.approx(bearing, abs=5), pytest.approx(8, abs=1))


@pytest.mark.parametrize("name", LEVELS)
def test_other_sensors_end_as_levels(name):
    assert watch(LEVELS[name])[1].sensor_types() == {}


def test_a_historians_straight_line_is_never_taken_for_a_total():
    assert watch(np.round(LEVELS["interpolated"], 4))[0].notices == []


def test_options_overrule_the_values():
    assert watch(TOTALS["uptime"], level=["x"])[1].sensor_types() == {}
    assert watch(LEVELS["noise"], angle=["x"], total=["watts"])[1].sensor_types() == {"watts": "total", "x": "angle"}
    with pytest.raises(ValueError, match="'x' is given as more than one"):
        ModelSettings(level=["x"], angle=["x"])


def test_an_option_changes_a_stored_map_in_place():
    readings, before, after = sent({"watts": WATTS, "x": TOTALS["exact"]}), new_engine(), new_engine(level=["x"])
    first = before.process(readings[:3000])
    after.restore(before.snapshot())
    assert after.process(readings[3000:]).outcomes[-1].map == first.outcomes[0].map
    assert next(after.view.maps()).sensor_types() == {}


def test_the_library_places_both_sides_of_the_seam_together():
    model = StreamMap()
    model.learn_many(np.column_stack([WATTS, ANGLES["all round"]]))
    left, right, opposite = model.transform_many([[900, 359], [900, 1], [900, 180]])
    assert math.dist(left, right) < 0.05 < math.dist(left, opposite)


@settings(derandomize=True, deadline=None, max_examples=12)
@given(
    cuts=st.sets(st.integers(1, 899), max_size=6),
    model=st.sampled_from(
        [{}, {"window": 8}, {"rule": "snap"}, {"rule": "snap", "neuron": "linear"}, {"rule": "kohonen"}]
    ),
)
def test_batches_and_restores_change_nothing(cuts, model):
    columns = healthy(COUNT, "a") | {"kwh": TOTALS["coarse"], "wind": ANGLES["north"], "day": LEVELS["smooth day"]}
    assert_replays(sent(columns)[:900], cuts, **model)
