import time

import numpy as np
import pytest

from argand.engine.commands import Command
from argand.summaries.messages import Events, Received
from tests.page import DAY_MS, MINUTE_MS, START_MS, inverters, local_page, pump_tables, pumps, readings_from
from tests.support import blobs, reading

SENSORS = ("vib", "temp", "flow")


async def test_the_state_goes_from_empty_to_live_and_says_when_the_readings_have_stopped(page, monkeypatch):
    states, readings = [(await page.get("overview"))["state"]], pumps(1000)
    for part in (readings[:20], readings[20:]):
        page.feed(part)
        states.append((await page.get("overview"))["state"])
    later_s = time.time() + 70
    monkeypatch.setattr("argand.page.answers.fleet.time.time", lambda: later_s)
    assert [*states, (await page.get("overview"))["state"]] == ["empty", "warming", "live", "no_readings"]


async def test_machines_come_worst_first_a_page_at_a_time_and_are_found_as_people_type_them(page):
    page.feed([reading([n % 7], key=f"Pümp-{n:02}", ts=START_MS) for n in range(150)])
    pages = [await page.get("machines", page=number) for number in range(2)]
    assert [(each["matches"], len(each["machines"])) for each in pages] == [(150, 100), (150, 50)]
    assert [each["key"] for each in (await page.get("machines", q="pump 3"))["machines"]][:2] == ["Pümp-03", "Pümp-13"]


async def test_a_machine_has_its_alarm_with_its_latest_value_and_a_chart_of_the_sensor_to_blame(page):
    readings = pumps(1000, temp=range(900, 1000))
    page.feed(readings, at_once=1900)
    machine, overview = await page.get("machine", key="a"), await page.get("overview")
    assert (machine["status"], machine["chart"]["sensor"], machine["seen"]) == ("alarm", "temp", 1000)
    assert max(machine["sensors"], key=lambda each: each["strangeness"])["sensor"] == "temp"
    assert overview["alarms"]["open"][0]["reasons"][0]["value"] == readings[-2].values[1]
    assert [each["key"] for each in (await page.get("machines"))["machines"]] == ["a", "b"]
    assert await page.get("machine", key="c") is None


async def test_an_incident_has_each_blamed_sensor_before_and_during_it_and_outlasts_a_reset(page):
    opening, *_ = page.feed(pumps(3000, vib=range(2000, 2600), temp=range(2300, 2600)))
    page.history.add(page.engine.execute(Command("1", "reset"), START_MS + 3_000_000))
    page.history.write(1e12)
    found = await page.get("incident", id=opening.incident)
    assert (await page.get("machines"))["matches"] == 0
    for sensor, level, begins_ms in (("vib", 2, 2_000_000), ("temp", 60, 2_300_000)):
        (chart,) = [chart for chart in found["charts"] if chart["sensor"] == sensor]
        times, values, expected = (np.array(chart["points"], float) - [START_MS, 0, 0]).T
        is_clear = np.minimum(abs(times - begins_ms), abs(times - 2_600_000)) > 10_000
        assert times[0] < 1_500_000 and times[-1] > 2_600_000
        assert values[is_clear] == pytest.approx(
            (level + 3 * ((times >= begins_ms) & (times < 2_600_000)))[is_clear], abs=0.5
        )
        assert expected == pytest.approx(np.full(len(times), level), abs=0.5)


async def test_incidents_are_grouped_by_their_starts_rated_by_their_peaks_and_linked_to_their_like(page):
    readings = pumps(3000, "abc", faulty=2, vib=[*range(900, 940), *range(2500, 2540)], temp=range(1700, 1740))
    readings[3 * 2530].values[0] += 30
    page.feed(readings, at_once=700)
    incidents = sorted((await page.get("timeline"))["incidents"], key=lambda each: (each["start_ms"], each["key"]))
    assert [each["key"] for each in incidents] == list("ababab")
    assert len({each["group"] for each in incidents}) == 3 and incidents[0]["group"] == incidents[1]["group"]
    assert max(incidents, key=lambda each: each["severity"]) is incidents[4]
    assert set((await page.get("incident", id=incidents[4]["incident"]))["alike"]) == {
        each["incident"] for each in incidents[:2]
    }
    assert (await page.get("timeline", key="b", **{"from": START_MS + 1_000_000}))["count"] == 2


async def test_a_shard_that_has_lost_its_state_leaves_no_alarm_open(page):
    page.feed(pumps(1000, vib=range(900, 1000)))
    page.database.add([Received(Events(0, still_open=[]), START_MS + DAY_MS)])
    alarms = (await page.get("overview"))["alarms"]
    assert (alarms["open_count"], alarms["closed"][0]["resolution"]) == (0, "reset")


async def test_a_slow_machine_does_not_join_the_incidents_of_fast_ones(page):
    slow, fast = pump_tables(1000, ["tank"], vib=range(979, 1000)), pump_tables(12_000, "ab")
    fast["a"][11_762:, 0] += 3
    fast["b"][11_790:, 0] += 3
    readings = readings_from(slow, SENSORS, 60 * MINUTE_MS) + readings_from(fast, SENSORS, 5 * MINUTE_MS)
    page.feed(sorted(readings, key=lambda each: each.ts))
    groups = {each["key"]: each["group"] for each in (await page.get("timeline"))["incidents"]}
    assert groups["tank"] == groups["a"] != groups["b"]


async def test_clusters_are_served_with_their_changes_and_the_map_with_its_directions(page):
    rows = blobs(1500)
    page.feed(readings_from({"a": np.column_stack([rows, np.random.default_rng(1).normal(size=1500)])}, "vwxyz", 1000))
    served, plane = await page.get("clusters"), await page.get("plane", **{"from": 0})
    assert len(served["clusters"]) == 3
    assert {each["id"] for each in served["clusters"]} <= {change["cluster"] for change in served["changes"]}
    assert {each["sensor"] for each in plane["directions"][:4]} == set("vwxy")
    for arrow in plane["directions"][:4]:
        ordered = sorted(served["clusters"], key=lambda each: each["centre"][arrow["sensor"]])
        assert sum(arrow[axis] * (ordered[-1][axis] - ordered[0][axis]) for axis in ("re", "im")) > 0


@pytest.mark.parametrize("map_per", ["topic", "key"])
async def test_a_weak_inverter_is_unlike_its_peers_and_one_that_loses_output_has_changed(map_per):
    async with local_page(map_per=map_per) as page:
        page.feed(inverters(weak=0.92, losing=0.3))
        early, whole = await page.get("comparison", to=START_MS + 9 * DAY_MS), await page.get("comparison")
    for ranked, key, change in ((early["unlike"], "inverter-1", -0.08), (whole["changed"], "inverter-0", -0.28)):
        sensor = ranked[0]["sensors"][0]
        assert (ranked[0]["key"], sensor["sensor"]) == (key, "power") and ranked[0]["score"] > 2 > ranked[1]["score"]
        assert sensor["value"] / sensor["reference"] - 1 == pytest.approx(change, abs=0.03)


@pytest.mark.parametrize(("losing", "has_changed"), [(0.3, True), (0, False)])
async def test_a_lone_inverter_is_set_against_its_own_baseline_in_like_weather(page, losing, has_changed):
    page.feed(inverters(count=1, losing=losing))
    found = await page.get("comparison")
    assert found["unlike"] == [] and (found["changed"][0]["score"] > 2) == has_changed
    assert not has_changed or found["changed"][0]["sensors"][0]["sensor"] == "power"


async def test_machines_that_work_at_their_own_times_are_compared_within_their_modes(page):
    random, centres, tables = np.random.default_rng(0), np.array([[10, 50, 1], [40, 60, 3], [90, 75, 8]]), {}
    for k in range(5):
        modes = np.repeat(random.choice(3, 60, p=random.dirichlet([3] * 3)), 50)
        tables[f"p{k}"] = centres[modes] * random.normal(1, 0.02, (3000, 3))
    tables["p3"][:, 0] *= 0.9
    tables["p4"][:, 1] += np.linspace(-2, 8, 3000).clip(0)
    page.feed(readings_from(tables, ("flow", "temp", "vib"), MINUTE_MS))
    early, whole = await page.get("comparison", to=START_MS + 900 * MINUTE_MS), await page.get("comparison")
    for ranked, expected in ((early["unlike"], ("p3", "flow")), (whole["changed"], ("p4", "temp"))):
        assert (ranked[0]["key"], ranked[0]["sensors"][0]["sensor"]) == expected and ranked[1]["score"] < 2


@pytest.mark.parametrize("readings", [1, 4, 12, 100])
async def test_alike_machines_get_low_scores_over_any_range(page, readings):
    page.feed(pumps(600, [f"p{k}" for k in range(20)], 15 * MINUTE_MS))
    found = await page.get("comparison", **{"from": START_MS + (600 - readings) * 15 * MINUTE_MS})
    assert len(found["unlike"]) == 20 and found["unlike"][0]["score"] < 1


async def test_a_machine_is_compared_by_the_sensors_that_it_has_now(page):
    """Until `kwh` is recognised as a total, its values only rise. Those early rows must not count as a change."""
    watts = np.random.default_rng(0).normal(500, 10, 4000)
    page.feed(readings_from({"meter": np.column_stack([watts, watts.cumsum()])}, ("watts", "kwh"), MINUTE_MS))
    assert (await page.get("comparison"))["changed"][0]["score"] < 1


@pytest.mark.parametrize("route", ["plane", "clusters", "hours", "comparison", "timeline", "history", "fleet", "named"])
async def test_each_route_answers_with_next_to_no_history(page, route):
    assert isinstance(await page.get(route), dict)
    page.feed([reading({"a": 1e300, "b": None}, ts=START_MS)])
    assert isinstance(await page.get(route), dict)
