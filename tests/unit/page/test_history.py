import numpy as np
import pytest

from argand.model.settings import ModelSettings
from argand.page.store.database import Database, opened
from argand.page.store.facts import fact
from tests.page import DAY_MS, HOUR_MS, MINUTE_MS, START_MS, local_page, pump_tables, pumps, readings_from
from tests.support import blobs, reading

SENSORS = ("vib", "temp", "flow")


def assert_shows(history, table, step_ms):
    """Assert that each point has exactly the count and the range of the input's rows between its times."""
    (chart,) = history["charts"]
    for first, last, count, low, high in zip(
        history["first_ms"], history["last_ms"], history["readings"], chart["low"], chart["high"], strict=True
    ):
        own = table[(first - START_MS) // step_ms : (last - START_MS) // step_ms + 1, SENSORS.index(chart["sensor"])]
        assert (count, low, high) == (len(own), own.min(), own.max())


async def test_a_chart_has_the_range_of_its_rows_at_any_zoom(page):
    tables = pump_tables(20_000, "ab", vib=[12_345])
    page.feed(readings_from(tables, SENSORS, MINUTE_MS), at_once=3001)
    whole = await page.get("history", key="a", sensor="vib")
    assert_shows(whole, tables["a"], MINUTE_MS)
    assert sum(whole["readings"]) == 20_000 and 300 <= len(whole["readings"]) <= 601
    night = await page.get(
        "history",
        key="a",
        sensor="vib",
        **{"from": START_MS + 8 * DAY_MS + 10 * HOUR_MS, "to": START_MS + 8 * DAY_MS + 18 * HOUR_MS},
    )
    assert_shows(night, tables["a"], MINUTE_MS)
    assert night["readings"] == [1] * 481 and max(night["charts"][0]["high"]) == tables["a"][12_345, 0] > 4


async def test_a_backlog_is_summarised_more_coarsely_and_keeps_its_peaks(page, monkeypatch):
    monkeypatch.setattr("argand.summaries.pending.MAX_BLOCK_CELLS", 700)
    monkeypatch.setattr("argand.summaries.pending.MAX_RAW_CELLS", 1000)
    tables = pump_tables(4000, "ab", temp=[3333])
    readings = readings_from(tables, SENSORS, 1000)
    for start in range(0, len(readings), 500):
        page.history.add(page.engine.process(readings[start : start + 500]))
    page.history.write(0)
    history = await page.get("history", key="a", sensor="temp")
    assert len(history["readings"]) <= 50 and sum(history["readings"]) == 4000
    assert max(history["charts"][0]["high"]) == tables["a"][3333, 1]


async def test_a_full_disk_costs_the_old_history_its_detail_and_neither_its_peaks_nor_its_incidents(page, tmp_path):
    page.history.database = page.database = Database(tmp_path / "small", most_bytes=2e6)
    await page.stop()
    await page.listen()
    tables = pump_tables(30_000, "ab", vib=range(2000, 2030))
    opening, *_ = page.feed(readings_from(tables, SENSORS, MINUTE_MS), at_once=2000)
    page.database.close()
    assert (tmp_path / "small").stat().st_size < 3e6
    old = await page.get("history", key="a", sensor="vib", **{"to": START_MS + 3000 * MINUTE_MS, "from": START_MS})
    assert_shows(old, tables["a"], MINUTE_MS)
    assert min(old["readings"]) > 1 and sum(old["readings"]) > 3000
    new = await page.get("history", key="a", sensor="vib", **{"from": START_MS + 29_900 * MINUTE_MS})
    assert new["readings"] == [1] * 100
    (chart,) = (await page.get("incident", id=opening.incident))["histories"]
    assert set(chart["readings"]) == {1} and max(chart["charts"][0]["high"]) == tables["a"][:, 0].max()
    assert sum(each["ms"] for each in (await page.get("hours", key="a"))["modes"]) == 29_999 * MINUTE_MS


async def test_hours_in_each_mode_are_those_of_the_results(page):
    rows = np.repeat(blobs(60, 3), 50, axis=0) + np.random.default_rng(0).normal(size=(3000, 3))
    readings = readings_from({"a": rows, "b": rows[::-1]}, SENSORS, 10 * MINUTE_MS)
    page.history.add(output := page.engine.process(readings))
    page.history.write(0)
    heirs = {
        change.cluster: change.other
        for each in output.outcomes
        for change in each.cluster_changes
        if change.event == "merged"
    }
    span, expected = {"from": START_MS + 3 * DAY_MS + 1, "to": START_MS + 19 * DAY_MS + 7 * HOUR_MS}, {}
    for each in (each for each in output.outcomes if span["from"] <= each.ts <= span["to"]):
        name = each.key, heirs.get(each.mode, each.mode)
        expected[name] = expected.get(name, 0) + 10 * MINUTE_MS
    assert len(expected) >= 6
    assert {(each["key"], each["mode"]): each["ms"] for each in (await page.get("hours", **span))["modes"]} == expected


async def test_an_outage_is_no_time_in_a_mode_and_a_backfill_is_charted_at_its_own_time(page):
    readings = pumps(3000, "a", MINUTE_MS)
    page.feed([*readings[:1000], *readings[2000:]])
    page.feed(readings[1000:2000][:5])
    assert sum(each["ms"] for each in (await page.get("hours"))["modes"]) == 1998 * MINUTE_MS
    gap = await page.get("history", key="a", **{"from": readings[1000].ts, "to": readings[1999].ts})
    assert gap["first_ms"] == [each.ts for each in readings[1000:1005]]
    assert (await page.get("machine", key="a"))["last_ts"] == readings[-1].ts


async def test_a_scan_that_comes_as_several_messages_has_its_time_once(page):
    page.feed(
        [
            reading({name: value}, key="a", ts=START_MS + n * MINUTE_MS)
            for n, row in enumerate(pump_tables(1000, "a")["a"].tolist())
            for name, value in zip(SENSORS, row, strict=True)
        ]
    )
    assert sum(each["ms"] for each in (await page.get("hours"))["modes"]) == pytest.approx(999 * MINUTE_MS, rel=0.01)


@pytest.mark.parametrize("wrong_ms", [0, START_MS + 30 * DAY_MS, 2**62])
async def test_one_wrong_time_does_not_stretch_the_history(page, wrong_ms):
    readings = pumps(1000, "a", MINUTE_MS)
    readings[500].ts = wrong_ms
    page.feed(readings)
    overview = await page.get("overview")
    assert (overview["first_ts"], overview["last_ts"], overview["strays"]) == (START_MS, readings[-1].ts, 1)


async def test_a_sensor_that_joins_has_a_chart_from_then_on(page):
    page.feed(
        [
            reading({"a": n % 5} | ({"b": n % 3} if n >= 300 else {}), key="p", ts=START_MS + 1000 * n)
            for n in range(500)
        ]
    )
    a, b = (await page.get("history", key="p", sensor=["a", "b"]))["charts"]
    assert a["mean"] == [n % 5 for n in range(500)] and set(b["mean"][:300]) == {None} and b["mean"][-3:] == [2, 0, 1]


async def test_a_total_is_charted_as_its_rate_and_an_angle_beside_its_expected_one():
    noise = np.random.default_rng(0).normal(size=(500, 2))
    table = np.column_stack([(10 + 0.1 * noise[:, 0]).cumsum(), 5 * noise[:, 1] % 360])
    async with local_page(ModelSettings(total=("kwh",), angle=("wind",))) as page:
        page.feed(readings_from({"p": table}, ("kwh", "wind"), HOUR_MS))
        *_, kwh, wind = (await page.get("history", key="p", sensor=["kwh", "wind"]))["charts"]
    assert kwh["is_rate"] and kwh["mean"][-20:] == pytest.approx([10] * 20, abs=0.5)
    assert np.ptp(wind["mean"][-20:]) > 300 and wind["mean"][-20:] == pytest.approx(wind["expected"][-20:], abs=25)


def test_replicas_that_share_a_folder_get_a_file_each_and_a_damaged_one_is_made_again(tmp_path):
    with opened(tmp_path, "page", 1e9) as first, opened(tmp_path, "page", 1e9) as second:
        first.add([], owner="first")
        second.add([], owner="second")
    (tmp_path / "page.1.sqlite").write_bytes(b"damaged" * 1000)
    with (
        opened(tmp_path, "page", 1e9) as first,
        opened(tmp_path, "page", 1e9) as second,
        first.transaction() as one,
        second.transaction() as other,
    ):
        assert (fact(one, "owner"), fact(other, "owner")) == ("first", None)
