"""Incidents and machines over time: on the live map, through a lost broker, and in a report."""

import asyncio
import json
import re
import shlex
from itertools import islice

import pytest
from playwright.async_api import expect

from argand.engine.commands import Command
from argand.readings.formats.standard import encode_reading
from tests.browser.service import FAULT_FROM, MARKUP, PIXELS_OF_COLOUR, SIDEWAYS_OVERFLOW, START_MS, steady_pumps
from tests.kafka.broker import LocalKafka
from tests.kafka.harness import Pipeline
from tests.support import faulty_history, reading, run_argand

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_an_incident_has_a_link_its_times_and_a_chart_that_outlast_a_reset(page, service):
    service.take_shard()
    service.feed(FAULT_FROM + 400)
    await page.goto(service.address)
    await page.locator("#alarms .opened").click()
    await expect(page.locator("#incident")).to_contain_text("since 2 Mar 2026, 08:16:4")
    link = page.url
    service.engine.execute(Command("1", "reset"), START_MS + 1_200_000)
    await page.goto("about:blank")
    await page.goto(link)
    await expect(page.locator("#incident")).to_contain_text(re.compile("Reset.*08:16:4. to 2 Mar 2026, 08:20:00"))
    chart = page.locator("#incident figure", has_text="vibration_mm_s")
    await expect(chart.locator(".tick text").last).to_have_text(re.compile(r"^08:1\d$"))
    value, expected = [await chart.locator(line).bounding_box() for line in (".value", ".expected")]
    assert value["height"] > 60 and expected["height"] < 15


async def test_a_machine_leads_to_its_open_incident_when_too_many_are_open_to_list(page, service, monkeypatch):
    monkeypatch.setattr("argand.web.live.MAX_OPEN_ALARMS", 0)
    service.take_shard()
    service.feed(FAULT_FROM + 400)
    await page.goto(f"{service.address}/#key=simulated-pump-3")
    await page.locator("#machine .opened").click()
    await expect(page.locator("#incident figure").first).to_contain_text("vibration_mm_s")


async def test_an_open_alarm_follows_its_sensor(page, service):
    service.take_shard()
    service.feed(FAULT_FROM + 400)
    await page.goto(f"{service.address}/#key=simulated-pump-3")
    last = list(islice(service.pumps, 4))
    last[2].values[0] = 9.87
    service.send(last)
    await expect(page.locator("#machine tr.alarm")).to_contain_text("9.87")
    await expect(page.locator("#alarms .opened")).to_contain_text("vibration_mm_s 9.87")


async def test_a_machine_has_its_mode_any_sensors_chart_and_the_time_of_its_values(page, service):
    service.take_shard()
    service.feed(3000)
    mode = service.engine.view.map_for(None).mode("simulated-pump-2")
    service.engine.execute(Command("1", "name", cluster=mode, name="part load"))
    service.send([each for each in islice(service.pumps, 900) if each.key != "simulated-pump-2"])
    await page.goto(f"{service.address}/#key=simulated-pump-2")
    await expect(page.locator("#last-reading")).to_contain_text(re.compile("at 2 Mar 2026, 08:12:29, .* ago"))
    await expect(page.locator("#mode")).to_contain_text("part load")
    await expect(page.locator("#modes tr").nth(1)).to_contain_text(re.compile("part load.*minutes"))
    await page.locator("#sensor").select_option("speed_rpm")
    await expect(page.locator("#machine figure").first).to_contain_text(re.compile("speed_rpm.*1,900"))


async def test_a_chart_has_two_levels_at_least_to_give_its_scale(page, service):
    service.take_shard()
    service.send([reading({"vib": value}, key="p") for value in (1.2, 8.6) * 10])
    await page.goto(f"{service.address}/#key=p")
    await expect(page.locator("#machine .chart").first.locator(".level")).to_have_text(["2", "4", "6", "8"])


async def test_older_incidents_are_a_page_away(page, service, monkeypatch):
    monkeypatch.setattr("argand.web.live.INCIDENTS_A_PAGE", 2)
    readings = list(islice(service.pumps, FAULT_FROM))
    for pump, start in enumerate((2400, 2800, 3200)):
        for each in readings[start + pump : start + 80 : 4]:
            each.values[1] *= 2
    service.take_shard()
    service.send(readings)
    await page.goto(service.address)
    await expect(page.locator("#alarms .name")).to_have_text(["simulated-pump-3", "simulated-pump-2"])
    await page.get_by_role("button", name="Older").click()
    await expect(page.locator("#alarms .name")).to_have_text(["simulated-pump-1"])


async def test_a_copied_command_has_the_key_as_one_word(page, service):
    key, readings = "-it's $(p3)", list(islice(service.pumps, FAULT_FROM + 400))
    for each in readings[2::4]:
        each.key = key
    service.take_shard()
    service.send(readings)
    await page.context.grant_permissions(["clipboard-read"])
    await page.goto(service.address)
    await page.locator("#alarms .opened").click()
    for place, words in enumerate(
        (["accept", "--brokers", "kafka:9092"], ["mute", "--brokers", "kafka:9092", "--for", "2h"])
    ):
        await page.locator("#incident").get_by_role("button", name="Copy").nth(place).click()
        assert shlex.split(await page.evaluate("navigator.clipboard.readText()")) == [
            "argand",
            "ctl",
            *words,
            "--",
            key,
        ]


@pytest.mark.slow
async def test_a_lost_broker_leaves_a_warning_and_the_last_picture_and_a_restart_the_record(page, tmp_path):
    with LocalKafka(tmp_path / "kafka") as broker, Pipeline(broker.address, tmp_path) as pipeline:
        pipeline.create()
        pipeline.produce([encode_reading(each) for each in islice(steady_pumps(), FAULT_FROM + 400)])
        replica = pipeline.serve()
        await asyncio.to_thread(replica.wait_mapped, FAULT_FROM + 400)
        await page.goto(f"http://127.0.0.1:{replica.port}")
        await page.locator("#alarms .opened").click()
        await expect(page.locator("#incident .chart")).to_be_visible()
        route = f"/api/incident?id={pipeline.results(f'{pipeline.output}.alerts')[0]['incident']}"
        record = json.loads(replica.get(route))

        broker.kill()
        await expect(page.get_by_role("alert")).to_contain_text(
            re.compile("cannot reach Kafka.*how it was at"), timeout=90_000
        )
        await expect(page.locator(".machine")).to_have_count(4)
        await expect(page.locator("#alarms .opened")).to_contain_text("simulated-pump-3")
        await page.reload()
        await expect(page.get_by_role("alert")).to_contain_text("cannot reach Kafka")
        await expect(page.locator("#alarms .opened")).to_contain_text("simulated-pump-3")

        replica.kill()
        await asyncio.to_thread(broker.start)
        for _ in range(2):  # from a replay, and then from the checkpoint alone
            replica = pipeline.serve()
            await asyncio.to_thread(replica.wait_ready)
            assert json.loads(replica.get(route)) == record
            replica.stop()


async def test_a_report_opens_from_its_file_alone_and_keeps_names_as_text(page, tmp_path):
    key, report = f"</script>{MARKUP}$data", tmp_path / "report.html"
    done = run_argand("map", faulty_history(tmp_path / "history.csv", key), "--failures", "failure", "--report", report)
    assert done.returncode == 0, done.stderr
    await page.context.set_offline(True)
    await page.goto(report.as_uri())
    await expect(page.locator("#failures tr").nth(2)).to_contain_text(re.compile("p2.*leak.*4 Mar 2026, 18:20.*Missed"))
    await expect(page.locator(".lane > .name")).to_have_text([key, "p2"])
    await expect(page.locator(".lane .open")).to_have_count(2)
    await expect(page.locator("#modes details").first).to_contain_text("Centre")
    assert await page.evaluate(PIXELS_OF_COLOUR, "--alarm") > 20
    await page.get_by_role("link", name="Caught 99 minutes before").click()
    await expect(page.locator("article:target figure")).to_contain_text("vib")
    await expect(page.locator("article:target .chart")).to_be_in_viewport()
    assert await page.locator("section img").count() == 0


async def test_on_a_phone_a_report_of_many_machines_shows_its_whole_time_axis_and_its_warnings(page, tmp_path):
    report = tmp_path / "report.html"
    rows = [f"{START_MS - 60_000 * n},p{key},{n % 7},{n % 5}" for n in range(30) for key in range(60)]
    run_argand("map", "-", "--report", report, input="\n".join(["ts,key,vib,temp", *rows]))
    await page.set_viewport_size({"width": 360, "height": 740})
    await page.goto(report.as_uri())
    await expect(page.locator("#warnings")).to_contain_text("back in time")
    await page.locator("#timeline").scroll_into_view_if_needed()
    for part in (page.locator(".lane > svg").first, page.locator(".lane .tick text").last):
        await expect(part).to_be_in_viewport(ratio=0.99)
    assert await page.evaluate(SIDEWAYS_OVERFLOW) <= 0
