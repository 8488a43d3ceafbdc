"""The live map in real Chromium, against the real engine and HTTP server."""

import asyncio
import re
import shutil
from array import array
from contextlib import AsyncExitStack
from itertools import cycle, islice

import numpy as np
import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from argand.engine.commands import Command
from argand.engine.engine import Engine
from argand.engine.settings import EngineSettings
from argand.model.settings import ModelSettings
from argand.readings.pumps import MODES, SENSORS, simulate_pumps
from argand.readings.reading import MAX_TEXT_LENGTH, Layout, Line, Reading
from argand.telemetry.stats import ServiceStats, ShardStats
from argand.web.server import serving_http
from argand.web.settings import HttpSettings
from tests.kafka.broker import require

pytestmark = pytest.mark.asyncio(loop_scope="module")
expect.set_options(timeout=30_000)

FAULT_FROM = 4000
MARKUP = '<img src=x onerror="document.title=1">&#?/'
PIXELS_OF_COLOUR = """name => {
    const canvas = document.getElementById("plane");
    const wanted = getComputedStyle(canvas).getPropertyValue(name).match(/\\w\\w/g).map(hex => parseInt(hex, 16));
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let count = 0;
    for (let at = 0; at < data.length; at += 4) count += wanted.every((part, j) => Math.abs(data[at + j] - part) < 4);
    return count;
}"""
HURRY_POLLS = "{ const later = setTimeout; setTimeout = (call, ms) => later(call, Math.min(ms, 300)); }"
SIDEWAYS_OVERFLOW = "document.documentElement.scrollWidth - innerWidth"


def steady_pumps():
    """Four pumps, each in a mode of its own. Pump 3's vibration jumps at `FAULT_FROM`, beyond any doubt."""
    random, layout = np.random.default_rng(0), Layout.shared(len(SENSORS), SENSORS, False)
    for line, (pump, mode) in enumerate(cycle(enumerate(MODES.values(), start=1))):
        row = mode.sensors() * random.normal(1, 0.02, len(SENSORS))
        row[0] += 5 * (pump == 3 and line >= FAULT_FROM)
        yield Reading(layout, array("d", row), None, f"simulated-pump-{pump}", None, Line(line))


class Service:
    def __init__(self):
        self.stats = ServiceStats(ready=True)
        self.pumps = steady_pumps()
        self.port = 0
        self._listening = AsyncExitStack()

    async def listen(self):
        settings = HttpSettings(http_port=self.port)
        self.address = await self._listening.enter_async_context(serving_http(settings, self.stats, simulated=True))
        self.port = int(self.address.rpartition(":")[2])

    async def stop(self):
        await self._listening.aclose()

    def take_shard(self, shard=0, **settings):
        self.engine = Engine(ModelSettings(), EngineSettings(**settings))
        self.stats.shards[shard] = ShardStats(self.engine.view)

    def feed(self, count):
        readings = list(islice(self.pumps, count))
        for start in range(0, count, 200):
            self.stats.count(self.engine.process(readings[start : start + 200]))


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    require("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        yield browser
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def service():
    service = Service()
    await service.listen()
    yield service
    await service.stop()


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser, service, monkeypatch):
    """Every test also fails on a script error, a breach of the page's policy, or a request to another host."""
    page = await browser.new_page(viewport={"width": 1400, "height": 900})
    monkeypatch.setattr("argand.web.response_cache.FRESH_S", 0)
    await page.add_init_script(HURRY_POLLS)
    faults = []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: line.type == "error" and "Failed to load" not in line.text and faults.append(line))
    page.on("request", lambda request: request.url.startswith(service.address) or faults.append(request.url))
    yield page
    await page.close()
    assert not faults


async def test_the_page_follows_a_replica_from_its_start_to_a_live_map(page, service):
    service.stats.ready = False
    await page.goto(service.address)
    await expect(page.locator("#notice")).to_contain_text("Starting")
    service.stats.ready = True
    await expect(page.locator("#notice")).to_contain_text("Standby")
    service.take_shard()
    await expect(page.locator("#notice")).to_contain_text("Waiting for readings")
    await expect(page.locator("#machines")).to_have_text("No machines yet.")
    service.feed(40)
    await expect(page.locator("#notice")).to_contain_text("Warming up")
    await expect(page.locator("#plane")).to_have_attribute("aria-label", re.compile("The map: 40 readings"))
    service.feed(3000)
    await expect(page.locator("#state")).to_have_text("Live")
    await expect(page.locator("#figures")).to_contain_text("3,040")
    await expect(page.locator("#clusters summary")).to_have_count(len(service.engine.view.map_for(None).profiles()))
    await expect(page.get_by_text("Simulated pumps")).to_be_visible()
    await expect(page.locator("#notice")).to_be_hidden()
    await expect(page.locator("#share")).to_be_hidden()


async def test_an_alarm_leads_to_its_machine_and_shows_how_it_ended(page, service):
    service.take_shard()
    service.feed(FAULT_FROM + 400)
    (opening,) = service.engine.view.map_for(None).fleet().open
    await page.goto(service.address)
    alarm = page.locator(".incident.opened")
    await expect(alarm).to_contain_text(opening.summary)
    await expect(page.locator(".machine").first).to_contain_text(re.compile("simulated-pump-3.*Alarm"))
    await expect(page).to_have_title("(1) Argand")
    assert await page.evaluate(PIXELS_OF_COLOUR, "--alarm") > 20
    ink_without_trail = await page.evaluate(PIXELS_OF_COLOUR, "--ink")

    await alarm.click()
    await expect(page.locator("#plane")).to_have_attribute("aria-label", re.compile("trail of simulated-pump-3"))
    await expect(page.locator("#machine tr.alarm").first).to_contain_text("vibration_mm_s▲")
    assert await page.evaluate(PIXELS_OF_COLOUR, "--ink") > ink_without_trail + 500

    service.engine.execute(Command("1", "accept", "simulated-pump-3"))
    await expect(page.locator(".incident.closed").first).to_contain_text("Accepted as normal")
    await expect(alarm).to_have_count(0)


async def test_keys_and_names_stay_text_and_each_machine_can_be_chosen(page, service):
    keys = [MARKUP, "\N{WRENCH}" * MAX_TEXT_LENGTH, "", None]
    layout = Layout.shared(6, tuple(f"{MARKUP}{j}" for j in range(6)), False)
    readings = list(islice(service.pumps, FAULT_FROM + 400))
    for place, reading in enumerate(readings):
        reading.key, reading.layout = keys[(place + 2) % 4], layout
    service.pumps = iter(readings)
    service.take_shard()
    service.feed(len(readings))
    first = service.engine.view.map_for(None).profiles()[0]
    service.engine.execute(Command("1", "name", cluster=first.id, name=MARKUP))
    await page.goto(service.address)
    await expect(page.locator("#clusters summary .row").first).to_contain_text(MARKUP)
    await expect(page.locator(".incident.opened")).to_contain_text(MARKUP)
    for name in (*keys[:2], "(empty key)", "(no key)"):
        await page.locator("#machines").get_by_text(name).first.click()
        await expect(page.locator("#machine h2 .name")).to_have_text(name)
        await expect(page.locator("#machine td").first).to_have_text(f"{MARKUP}0")
        assert await page.evaluate(SIDEWAYS_OVERFLOW) <= 0
    assert await page.locator("main img").count() == 0


async def test_a_lost_service_is_announced_and_found_again(page, service):
    service.take_shard()
    service.feed(3000)
    await page.goto(service.address)
    await expect(page.locator("#state")).to_have_text("Live")
    await service.stop()
    await expect(page.get_by_role("alert")).to_contain_text("does not answer")
    await expect(page.locator(".machine")).to_have_count(4)
    await service.listen()
    await expect(page.locator("#state")).to_have_text("Live")
    await expect(page.get_by_role("alert")).to_be_hidden()


async def test_a_narrow_window_holds_every_panel_in_light_and_dark(page, service):
    service.take_shard()
    service.feed(FAULT_FROM + 400)
    await page.set_viewport_size({"width": 360, "height": 740})
    await page.goto(f"{service.address}/#key=simulated-pump-3")
    await expect(page.locator("#machine table")).to_be_visible()
    assert await page.evaluate(SIDEWAYS_OVERFLOW) <= 0
    for box in await asyncio.gather(*(card.bounding_box() for card in await page.locator(".card").all())):
        assert box["width"] > 320 and box["height"] > 60
    await expect(page.locator("body")).to_have_css("background-color", "rgb(242, 244, 247)")
    await page.emulate_media(color_scheme="dark")
    await expect(page.locator("body")).to_have_css("background-color", "rgb(12, 16, 22)")
    await page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert await page.evaluate(PIXELS_OF_COLOUR, "--alarm") > 20  # the canvas has the dark palette too


async def test_with_a_map_for_each_key_the_plane_follows_the_machine_and_the_share_is_told(page, service):
    service.stats.shard_count = 6
    service.pumps = simulate_pumps(150)
    service.take_shard(4, map_per="key")
    service.feed(450)
    await page.goto(service.address)
    await expect(page.locator("#share")).to_contain_text("1 of 6 shards (4)")
    await expect(page.locator("#plane-title")).to_have_text("Map of simulated-pump-1")
    await expect(page.locator("#machines")).to_contain_text("50 more")
    await page.get_by_role("searchbox").fill("PUMP-149")
    await expect(page.locator(".machine")).to_have_count(1)
    await page.locator(".machine").click()
    await expect(page.locator("#plane-title")).to_have_text("Map of simulated-pump-149")
    await expect(page.locator("#plane-note")).to_contain_text(service.engine.view.map_for("simulated-pump-149").id)
    await page.goto(f"{service.address}/#key=elsewhere")
    await expect(page.locator("#machine")).to_contain_text("no machine with that key")
