"""The live map in real Chromium, against the real engine and HTTP server."""

import asyncio
import re
from itertools import islice

import numpy as np
import pytest
from playwright.async_api import expect

from argand.engine.commands import Command
from argand.readings.pumps import simulate_pumps
from argand.readings.reading import MAX_TEXT_LENGTH, Layout
from tests.browser.service import FAULT_FROM, MARKUP, PIXELS_OF_COLOUR, SIDEWAYS_OVERFLOW
from tests.support import reading

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_the_page_follows_a_replica_from_its_start_to_a_live_map(page, service):
    service.stats.ready = False
    await page.goto(service.address)
    await expect(page.locator("#notice")).to_contain_text("Starting")
    service.stats.ready = True
    await expect(page.locator("#notice")).to_contain_text("Standby")
    service.take_shard()
    await expect(page.locator("#notice")).to_contain_text("Waiting for readings")
    await expect(page.locator("#machines-note")).to_have_text("No machines yet.")
    service.feed(40)
    await expect(page.locator("#notice")).to_contain_text("Warming up")
    await expect(page.locator("#plane")).to_have_attribute("aria-label", re.compile("The map: 40 readings"))
    service.feed(3000)
    await expect(page.locator("#state")).to_have_text("Live")
    await expect(page.locator("#figures")).to_contain_text("3,040")
    await expect(page.locator("#clusters a")).to_have_count(len(service.engine.view.map_for(None).profiles()))
    await expect(page.get_by_text("Simulated pumps")).to_be_visible()
    await expect(page.locator("#notice")).to_be_hidden()
    await expect(page.locator("#share")).to_be_hidden()


async def test_an_alarm_leads_to_its_machine_and_shows_how_it_ended(page, service):
    service.take_shard()
    service.feed(FAULT_FROM + 400)
    await page.goto(service.address)
    alarm = page.locator("#alarms .opened")
    await expect(alarm).to_contain_text("vibration_mm_s")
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
    for place, each in enumerate(readings):
        each.key, each.layout = keys[(place + 2) % 4], layout
    service.pumps = iter(readings)
    service.take_shard()
    service.feed(len(readings))
    first = service.engine.view.map_for(None).profiles()[0]
    service.engine.execute(Command("1", "name", cluster=first.id, name=MARKUP))
    await page.goto(service.address)
    await expect(page.locator("#clusters")).to_contain_text(MARKUP)
    await expect(page.locator("#alarms .opened")).to_contain_text(MARKUP)
    for name in (*keys[:2], "(empty key)", "(no key)"):
        await page.locator("#machines").get_by_title(name).first.click()
        await expect(page.locator("#machine h2 .name")).to_have_attribute("title", name)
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
    await expect(page.locator("#machine table").first).to_be_visible()
    await expect(page.locator("#machine h2")).to_be_in_viewport()
    assert await page.evaluate(SIDEWAYS_OVERFLOW) <= 0
    for box in await asyncio.gather(*(card.bounding_box() for card in await page.locator(".card").all())):
        assert box["width"] > 320 and box["height"] > 60
    await expect(page.locator("body")).to_have_css("background-color", "rgb(242, 244, 247)")
    await page.emulate_media(color_scheme="dark")
    await expect(page.locator("body")).to_have_css("background-color", "rgb(12, 16, 22)")
    await page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert await page.evaluate(PIXELS_OF_COLOUR, "--ink") > 20  # the canvas has the dark palette too


async def test_with_a_map_for_each_key_the_plane_follows_the_machine_and_the_share_is_told(page, service):
    service.stats.shard_count = 6
    service.pumps = simulate_pumps(150)
    service.take_shard(4, map_per="key")
    service.feed(450)
    await page.goto(service.address)
    await expect(page.locator("#share")).to_contain_text("1 of 6 shards (4)")
    await expect(page.locator("#plane-title")).to_have_text("Map of simulated-pump-1")
    await expect(page.locator("#machines-note")).to_contain_text("50 more")
    await page.get_by_role("searchbox").fill("PUMP-149")
    await expect(page.locator(".machine")).to_have_count(1)
    await page.locator(".machine").click()
    await expect(page.locator("#plane-title")).to_have_text("Map of simulated-pump-149")
    await expect(page.locator("#plane-note")).to_contain_text(service.engine.view.map_for("simulated-pump-149").id)
    await page.goto(f"{service.address}/#key=elsewhere")
    await expect(page.locator("#machine")).to_contain_text("no machine with that key")
    await expect(page.locator("#plane-title")).to_have_text("Map")
    await expect(page.locator("#plane")).to_have_attribute("aria-label", "The map: 0 readings in 0 clusters")


async def test_a_standby_and_a_missing_input_topic_give_no_all_clear(page, service):
    await page.goto(service.address)
    await expect(page.get_by_role("alert")).to_contain_text(re.compile("No machine is being watched.*look at another"))
    await expect(page.locator("#no-alarms")).to_have_text("Alarms are not known.")
    service.stats.ready, service.stats.waits_for = False, "input"
    await expect(page.get_by_role("alert")).to_contain_text("waiting for its input topic")
    await expect(page.locator("#no-alarms")).to_have_text("Alarms are not known.")


async def test_a_row_stays_under_the_pointer_and_the_focus_while_the_order_changes(page, service):
    service.pumps = simulate_pumps(300)
    service.take_shard()
    service.feed(300 * 450)
    await page.goto(service.address)
    rows = page.locator(".machine")

    async def reshuffle():
        service.feed(300 * 20)
        await expect(page.locator("#figures")).to_contain_text(f"{service.stats.messages['mapped']:,}")
        for _ in range(2):  # the list of that poll may have been fetched before its figures
            await page.wait_for_event("response", lambda response: "overview" in response.url)

    await rows.nth(7).hover()
    before = await rows.locator(".row:first-child .name").all_text_contents()
    await reshuffle()
    await page.mouse.down()
    await page.mouse.up()
    await expect(page.locator("#machine h2 .name")).to_have_text(before[7])

    await page.get_by_role("searchbox").click()
    await reshuffle()
    assert await rows.locator(".row:first-child .name").all_text_contents() != before
    for key in ("Tab", "ArrowDown", "ArrowDown"):
        await page.keyboard.press(key)
    focused = await page.locator(":focus .name").first.text_content()
    await reshuffle()
    await page.keyboard.press("Enter")
    await expect(page.locator("#machine h2 .name")).to_have_text(focused)
    assert await page.locator("#machines [tabindex='0']").count() == 1


async def test_the_first_alarm_is_the_first_tab_stop(page, service):
    service.take_shard()
    service.feed(FAULT_FROM + 400)
    await page.goto(service.address)
    await expect(page.locator("#alarms .opened")).to_be_visible()
    await page.keyboard.press("Tab")
    await expect(page.locator("#alarms .opened")).to_be_focused()


async def test_a_cluster_lists_its_machines_and_all_its_sensors_with_the_telling_one_first(page, service):
    random = np.random.default_rng(0)
    rows = random.normal(size=(6000, 60)) * 0.01
    rows[:, 50:] += 10 * (np.arange(6000)[:, None] % 16 // 2 == np.arange(10))  # two machines in each of eight modes
    rows[:, :50] = 1
    service.take_shard()
    service.send(
        [reading({f"s{j}": v for j, v in enumerate(row)}, key=f"m{n % 16}") for n, row in enumerate(rows.tolist())]
    )
    await page.goto(service.address)
    await expect(page.locator("#clusters a")).to_have_count(8)
    for link in await page.locator("#clusters a").all():
        await expect(link).to_be_in_viewport(ratio=0.99)
    await page.locator("#clusters a", has_text="↑ s57").filter(has_text="against #").click()
    await expect(page.locator(".machine")).to_have_count(2)
    assert sorted(await page.locator(".machine .row:first-child .name").all_text_contents()) == ["m14", "m15"]
    await expect(page.locator("#cluster td.name")).to_have_count(60)
    # Its own sensor and that of the cluster most like it tell the two apart equally.
    assert "s57" in (await page.locator("#cluster td.name").all_text_contents())[:2]
    await expect(page.locator("#cluster code")).to_contain_text("argand ctl name --brokers kafka:9092 --key=m1")


async def test_close_values_and_long_names_can_be_told_apart(page, service):
    names = ("drive_end_bearing_temperature_c", "drive_end_bearing_vibration_mm_s")
    rows = np.random.default_rng(0).normal(50, 0.003, (1000, 2))
    rows[980:, 0] = 50.04 + 1e-6 * np.arange(20)
    service.take_shard()
    service.send([reading(dict(zip(names, row, strict=True)), key="p") for row in rows.tolist()])
    await page.goto(f"{service.address}/#key=p")
    await expect(page.locator("#machine tr.alarm td")).to_contain_text([names[0], "▲ 50.04", re.compile("^50$")])
    for name in await page.locator("#machine td .name").all():
        assert await name.evaluate(
            "name => name.getBoundingClientRect().right <= name.closest('td').getBoundingClientRect().right"
        )
    await expect(page.locator("#machine table").first.locator(".name")).to_have_text(names)


async def test_search_takes_names_as_people_type_them(page, service):
    service.take_shard()
    keys = ["Pump-13", "pump_03", "Pump-4", "Kühlturm Süd", "Søndre"]
    service.send([reading([n], key=key) for n in range(20) for key in keys])
    await page.goto(service.address)
    for typed, found in {"pump 3": ["pump_03", "Pump-13"], "kuhlturm sud": keys[3:4], "sondre": keys[4:]}.items():
        await page.get_by_role("searchbox").fill(typed)
        await expect(page.locator(".machine .row:first-child .name")).to_have_text(found)
