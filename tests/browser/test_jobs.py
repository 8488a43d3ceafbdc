"""This tests an engineer's daily jobs, against real Kafka and two replicas that share the machines between them."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from argand.readings.formats.standard import encode_reading
from tests.browser.steps import act, choose_range, downloaded, drawn_range
from tests.kafka.broker import LocalKafka
from tests.kafka.harness import Pipeline, wait_for
from tests.page import MINUTE_MS, TOKEN, pump_tables, readings_from

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.slow]

KEYS = [f"pump-{n}" for n in range(6)]


def plant():
    """Two pumps shake together twice, the second time to the end. Another has one spike, and the last runs hot."""
    tables = pump_tables(3000, KEYS, faulty=2, vib=[*range(1000, 1040), *range(2900, 3000)])
    tables["pump-1"][2900:, 0] += 5
    tables["pump-2"][2300, 1] = 61.5
    tables["pump-5"][:, 1] += 1
    return tables


async def test_an_engineers_day(page, tmp_path):
    tables = plant()
    readings = readings_from(tables, ("vib", "temp", "flow"), MINUTE_MS)
    with LocalKafka(tmp_path / "kafka") as broker, Pipeline(broker.address, tmp_path) as pipeline:
        pipeline.create(partitions=2)
        one, other = (pipeline.serve("--map-per=key", f"--page-token={TOKEN}", has_page=True) for _ in range(2))
        await asyncio.to_thread(
            wait_for, lambda: one.metric("argand_shards") == other.metric("argand_shards") == 1, "shards"
        )
        pipeline.produce(list(map(encode_reading, readings)), [each.key for each in readings])
        for replica in (one, other):
            await asyncio.to_thread(replica.wait_shown, len(readings))
            assert 0 < replica.metric("argand_machines") < len(KEYS)
            await page.goto(f"http://127.0.0.1:{replica.port}")
            await expect(page.locator("#machines a")).to_have_count(len(KEYS))

        # Tuesday night has each reading, and the whole history still has the spike.
        await page.locator("#machines a", has_text="pump-2").click()
        await expect(page.locator("[data-sensor=temp]")).to_contain_text("to 61.5")
        assert await drawn_range(page, "temp") == pytest.approx([tables["pump-2"][:, 1].min(), 61.5], abs=0.01)
        await choose_range(page, "2026-03-03T22:00", "2026-03-04T06:00")
        await expect(page.locator("#hours-card")).to_contain_text(re.compile(r"8\.0\d hours"))
        night = tables["pump-2"][2220:2701, 2]
        assert await drawn_range(page, "flow") == pytest.approx([night.min(), night.max()], abs=0.01)

        await page.get_by_role("link", name="Modes").click()
        await expect(page.locator(".strip .mode").first).to_be_visible()
        assert sum(float(row["hours"]) for row in await downloaded(page)) == pytest.approx(6 * 481 / 60)
        await page.get_by_label("Range", exact=True).last.select_option("All history")
        await expect(page.get_by_role("link", name="Compare")).to_have_attribute("href", "#view=compare")
        await page.get_by_role("link", name="Compare").click()
        await expect(page.locator("#changed a").first).to_contain_text(re.compile("pump-1.*↑ vib"))
        await expect(page.locator("#unlike a").first).to_contain_text(re.compile("pump-5.*↑ temp"))

        await page.get_by_role("link", name="Incidents", exact=True).click()
        await page.get_by_label("Order").select_option("Most severe first")
        await expect(page.locator("#incidents a").first).to_contain_text(re.compile("pump-1with 1 other machine.*Open"))
        await page.locator("#incidents a").first.click()
        await expect(page.locator("#together a")).to_contain_text(["pump-0"])
        await expect(page.locator("#alike a")).to_have_count(2)
        await act(page, "Acknowledge", why="on my way")
        await act(page, "Label", name="loose coupling")
        await act(page, "Mute 2 machines", why="repair")

        # The link works at the other replica, which knows who did what.
        await page.goto(page.url.replace(str(other.port), str(one.port)))
        await expect(page.locator("#incident-card")).to_contain_text(re.compile("loose coupling.*Muted.*night shift"))
        await expect(page.locator("#actions-card")).to_contain_text("on my way")
        await page.get_by_role("link", name="Fleet").click()
        await expect(page.locator("#machines a", has_text="Muted")).to_have_count(2)
        commands = [each["action"] for each in pipeline.results(pipeline.control) if each.get("by") == "night shift"]
        assert commands == ["acknowledge", "label", "mute", "mute"]
        assert TOKEN not in one.log.read_text()

        broker.kill()
        await expect(page.get_by_role("alert")).to_contain_text("cannot read from Kafka", timeout=90_000)
        await page.reload()
        await expect(page.locator("#machines a", has_text="Unknown")).to_have_count(len(KEYS))
