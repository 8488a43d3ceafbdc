"""The page never misleads, and works by keyboard, on a phone and in the dark."""

import re
import time

import pytest
from playwright.async_api import expect

from tests.browser.steps import MARKUP, PIXELS_OF_COLOUR, SIDEWAYS_OVERFLOW, act, downloaded, drawn_range
from tests.page import MINUTE_MS, START_MS, TOKEN, inverters, pump_tables, pumps, readings_from
from tests.support import reading

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_it_gives_no_all_clear_unless_the_service_is_watching(page, service, monkeypatch):
    async def expect_no_all_clear(state):
        await expect(page.locator("#state")).to_have_text(state)
        await expect(page.get_by_role("alert")).to_contain_text("is not known")
        assert not re.search(r"\bOK\b|Live|No open alarms", await page.locator("body").inner_text())

    await page.goto(service.address)
    await expect_no_all_clear("Waiting for readings")
    service.feed(pumps(1000))
    await expect(page.locator("#alarms-card")).to_contain_text("No open alarms")
    await expect(page.locator("#machines .pill")).to_have_text(["OK", "OK"])
    for trouble, state in (("stalled", "Stalled"), ("no_broker", "No broker"), ("starting", "Starting")):
        service.link.trouble = trouble
        await expect_no_all_clear(state)
    service.link.trouble, now_s = None, time.time
    monkeypatch.setattr("argand.page.answers.fleet.time.time", lambda: now_s() + 70)
    await expect_no_all_clear("No readings")
    await service.stop()
    await expect_no_all_clear("Disconnected")


async def test_a_machine_that_is_chosen_during_an_outage_shows_nothing_of_the_last(page, service):
    service.feed(pumps(1000, vib=range(900, 1000)))
    await page.goto(f"{service.address}/#key=a")
    await page.get_by_role("button", name="Accept").click()
    await service.stop()
    await page.evaluate("location.hash = 'key=b'")
    await expect(page.locator("#view")).to_have_text("This cannot be loaded now.")
    await expect(page.get_by_role("dialog")).to_be_hidden()
    await service.listen()
    await expect(page.locator("#machine-card h2")).to_have_text("b")


async def test_a_muted_machine_says_so_and_its_values_go_on(page, service):
    readings = pumps(1000, vib=range(900, 1000))
    service.feed(readings[:1700])
    await page.goto(f"{service.address}/#key=a")
    await act(page, "Mute", why="new seal")
    service.feed(readings[1700:])
    await expect(page.locator("#values-card tr", has_text="vib")).to_contain_text(f"{readings[-2].values[0]:.2f}")
    await expect(page.locator("#status")).to_have_text("Muted")
    await expect(page.locator("#machine-card")).to_contain_text("is muted until 2 Mar 2026, 11:14")
    await act(page, "Unmute")
    await act(page, "Mute", **{"from": "2026-03-05T06:00", "until": "2026-03-05T14:00"})
    await expect(page.locator("#machine-card")).to_contain_text("from 5 Mar 2026, 06:00:00 until 5 Mar 2026, 14:00:00")
    await expect(page.locator("#actions-card li").last).to_contain_text(re.compile("night shift muted it.*new seal"))


async def test_a_clock_that_is_ahead_hides_no_other_machines_mute_or_last_hour(page, service):
    readings = pumps(1000, "abc")
    for each in readings[2::3]:
        each.ts += 8 * 60 * MINUTE_MS
    service.feed(readings)
    await page.goto(f"{service.address}/#key=a&last={60 * MINUTE_MS}")
    await act(page, "Mute")
    await expect(page.locator("#status")).to_have_text("Muted")
    for key in "ac":
        await page.goto(f"{service.address}/#key={key}&last={10 * MINUTE_MS}")
        await expect(page.locator("#machine-card h2")).to_have_text(key)
        await expect(page.locator("figure[data-sensor=vib] .band")).to_be_visible()


async def test_a_group_of_alarms_has_the_row_of_its_worst(page, service):
    tables = pump_tables(1000, "ab")
    tables["a"][950:, 0] += 30
    tables["b"][953:, 1] += 1
    service.feed(readings_from(tables, ("vib", "temp", "flow"), 1000))
    await page.goto(service.address)
    await expect(page.locator("#alarms-card .incident")).to_have_text(re.compile("^awith 1 other machine"))


async def test_a_wrong_token_and_a_refusal_are_shown_in_the_form(page, service):
    service.feed(pumps(600))
    await page.goto(f"{service.address}/#key=a")
    await page.get_by_role("button", name="Mute").click()
    await page.get_by_label("Your name").fill("someone")
    await page.get_by_label("Token").fill("wrong")
    await page.keyboard.press("Enter")
    await expect(page.locator("#outcome")).to_have_text("The token is wrong.")


async def test_two_kinds_of_machine_have_clusters_of_their_own(page, service):
    fans = [reading({"rpm": 900 + n % 7, "hum": n % 3}, key="fan", ts=START_MS + 1000 * n) for n in range(1000)]
    service.feed(sorted([*pumps(1000, "a"), *fans], key=lambda each: each.ts))
    await page.goto(service.address)
    await expect(page.locator("#machines a", has_text="fan")).to_contain_text(re.compile(r"Cluster B\d"))
    await expect(page.locator("#machines a", has_text="Cluster A1")).to_have_count(1)
    marks = await page.locator("#machines .mark").evaluate_all("marks => marks.map(mark => mark.outerHTML)")
    assert len(set(marks)) == 2
    await page.locator("#map-choice").select_option("Map B")
    await expect(page.locator("#map-card")).to_contain_text("1 machine (fan) with the sensors hum, rpm")


async def test_lists_have_pages_and_a_search_stays_in_its_own_view(page, service):
    keys = [f"Pümp-{n:02}" for n in range(120)]
    service.feed(pumps(450, keys), at_once=20_000)
    await page.goto(service.address)
    for _ in range(2):
        await page.locator("#machines-next").click()
    await expect(page.locator("#machines-card .pager")).to_contain_text("101 to 120 of 120")
    await page.get_by_label("Find a machine").fill("pump 3")
    await expect(page.locator("#machines b").first).to_have_text("Pümp-03")
    await expect(page.locator("#clusters a")).to_contain_text(["120 machines now"])
    await page.locator("#clusters a").click()
    await expect(page.locator("#machines-card .pager")).to_contain_text("1 to 50 of 120")
    await act(page, "Name", name=MARKUP)
    await expect(page.locator("#cluster-card h2")).to_have_text(MARKUP)


async def test_a_new_alarm_comes_first_under_the_pointer_too_and_a_row_has_one_zone(page, service):
    readings = [
        each
        for each in pumps(1600, "abc", vib=[*range(600, 640), *range(1500, 1600)])
        if each.key != "c" or each.ts < START_MS + 10**6
    ]
    service.feed(readings[:3800])
    await page.goto(service.address)
    await page.locator("#alarms a").hover()
    await expect(page.locator("#alarms a")).to_contain_text(
        "no reading since 2 Mar 2026, 09:16:39since 2 Mar 2026, 09:16:39"
    )
    service.feed(readings[3800:])
    await expect(page.locator("#alarms b")).to_have_text(["a", "c"])
    await expect(page).to_have_title("(2) Argand")
    await page.get_by_role("link", name="All incidents").click()
    await expect(page.locator("#incidents .end")).to_contain_text(["Open", "Open", "Recovered"])


async def test_a_chart_leaves_a_gap_open_and_zooms_by_dragging(page, service):
    readings = pumps(3000, "a", MINUTE_MS, vib=[2500])
    service.feed([*readings[:1000], *readings[2000:]])
    await page.goto(f"{service.address}/#key=a")
    chart = page.locator("[data-sensor=vib] .chart")
    assert (await chart.locator(".band").get_attribute("d")).count("M") == 2
    assert (await drawn_range(page, "vib"))[1] == pytest.approx(readings[2500].values[0], abs=0.01)
    box = await chart.bounding_box()
    await page.mouse.move(box["x"] + 0.1 * box["width"], box["y"] + 50)
    await page.mouse.down()
    await page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + 50, steps=3)
    await page.mouse.up()
    await expect(page).to_have_url(re.compile(r"key=a&from=\d+&to=\d+"))
    await expect(page.locator("[data-sensor=vib] figcaption")).to_contain_text(
        re.compile(r"2 Mar 2026, \d\d:\d\d:00: [12]\.\d+(, |$)")
    )
    assert (await drawn_range(page, "vib"))[1] < 2.5


async def test_keys_stay_text_in_the_page_and_in_a_spreadsheet(page, service):
    keys = [MARKUP, '=HYPERLINK("x")', "", None]
    service.feed(pumps(500, keys))
    await page.goto(service.address)
    for place, name in enumerate([*keys[:2], "(empty key)", "(no key)"]):
        await page.locator("#machines a", has_text=name).click()
        await expect(page.locator("#machine-card h2")).to_have_text(name)
        await expect(page.locator(".chart")).to_have_count(3)
        assert {row["key"] for row in await downloaded(page)} == {"'" * (place == 1) + (keys[place] or "")}
        await page.go_back()
    assert await page.locator("body img").count() == 0


async def test_an_alarm_is_reached_read_and_accepted_by_keyboard_alone(page, service):
    async def tab_to(selector):
        await expect(page.locator(selector).first).to_be_visible()
        for _ in range(40):
            await page.keyboard.press("Tab")
            if await page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reached {selector}")

    service.feed(pumps(1000, "abc", vib=range(900, 1000)))
    await page.goto(service.address)
    await tab_to("#machines a")
    await page.keyboard.press("End")
    last = await page.evaluate("document.activeElement.id")
    await page.wait_for_timeout(700)
    assert (
        await page.evaluate("document.activeElement.id")
        == last
        == await page.locator("#machines a").last.get_attribute("id")
    )
    for key in ("Home", "Enter"):
        await page.keyboard.press(key)
    await tab_to(".chart")
    await page.keyboard.press("ArrowRight")
    await expect(page.locator("figcaption").first).to_contain_text("2 Mar 2026, 09:00:00")
    await page.locator("#view").focus()
    await tab_to("[id='do Accept']")
    await page.keyboard.press("Enter")
    for text, key in (("fine", "Tab"), ("night shift", "Tab"), (TOKEN, "Enter")):
        await page.keyboard.type(text)
        await page.keyboard.press(key)
    await expect(page.locator("#status")).to_have_text("OK")


@pytest.mark.parametrize("scheme", ["light", "dark"])
async def test_every_view_fits_a_phone(page, service, scheme):
    readings = inverters(losing=0.3)
    for each in readings[::6]:
        each.key = "plant/north/" * 8
    readings[-6].values[0] = 1e6
    opening = [alert for alert in service.feed(readings) if alert.event == "opened"][-1]
    await page.set_viewport_size({"width": 360, "height": 740})
    await page.emulate_media(color_scheme=scheme)
    views = [f"incident={opening.incident}", "key=inverter-1", "view=incidents", "view=hours", "view=compare", ""]
    for address in views:
        await page.goto(f"{service.address}/?{address}#{address}")
        await expect(page.locator("#view .card").first).to_be_visible()
        assert await page.evaluate(SIDEWAYS_OVERFLOW) <= 0, address
    assert await page.evaluate(PIXELS_OF_COLOUR, "--c1") > 0
    is_dark = await page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 50")
    assert is_dark == (scheme == "dark")
