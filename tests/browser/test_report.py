"""A report is the same page in one file."""

import csv
import re

import pytest
from playwright.async_api import expect

from tests.browser.steps import MARKUP, SIDEWAYS_OVERFLOW, choose_range, downloaded, drawn_range
from tests.page import START_MS
from tests.support import faulty_history, run_argand

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def opened(page, tmp_path, *arguments, **options):
    done = run_argand("map", *arguments, "--report", report := tmp_path / "report.html", **options)
    assert done.returncode == 0, done.stderr
    await page.context.set_offline(True)
    await page.goto(report.as_uri())


async def test_it_opens_from_its_file_alone_with_every_view(page, tmp_path):
    history = faulty_history(tmp_path / "history.csv", key := f"</script>{MARKUP}$data")
    await opened(page, tmp_path, history, "--failures", "failure")
    await expect(page.locator("#failures-card")).to_contain_text(re.compile("in alarm for 3.2% of the time"))
    await expect(page.locator("#failures-card tr").nth(2)).to_have_text(
        re.compile("leak on p24 Mar 2026, 18:20.*Missed")
    )
    await page.get_by_role("link", name="Caught 99 minutes before").click()
    await expect(page.locator("#incident-card h2")).to_contain_text(key)
    values = [float(row["vib"]) for row in csv.DictReader(history.open()) if row["asset"] == key]
    assert (await drawn_range(page, "vib"))[1] == pytest.approx(max(values), abs=0.01)
    assert await page.get_by_role("button", name="Acknowledge").count() == await page.locator("body img").count() == 0

    await page.locator("#incident-card h2 a").click()
    await choose_range(page, "2026-03-02T22:00", "2026-03-03T06:00")
    await expect(page.locator("#hours-card")).to_contain_text("8.02 hours")
    assert await drawn_range(page, "vib") == pytest.approx([min(values[840:1321]), max(values[840:1321])], abs=0.01)
    await page.get_by_role("link", name="Modes").click()
    await expect(page.locator("#timelines-card figure")).to_have_count(2)
    assert sum(float(row["hours"]) for row in await downloaded(page)) == pytest.approx(2 * 481 / 60)
    await page.get_by_role("link", name="Compare").click()
    await expect(page.locator("#changed a")).to_have_count(2)


async def test_a_file_with_no_times_goes_by_its_lines(page, tmp_path):
    await opened(page, tmp_path, faulty_history(tmp_path / "history.csv", has_times=False), "--failures", "failure")
    await page.get_by_role("link", name="Incidents", exact=True).click()
    await expect(page.locator("#incidents a").last).to_contain_text(re.compile(r"line 3,80\d, for \d+ lines"))
    await page.get_by_role("link", name="Modes").click()
    assert sum(int(row["readings"]) for row in await downloaded(page)) == 8000


async def test_on_a_phone_it_shows_its_warnings_and_its_whole_time_axis(page, tmp_path):
    rows = [f"{START_MS - 60_000 * n},p{key},{n % 7},{n % 5}" for n in range(30) for key in range(60)]
    await page.set_viewport_size({"width": 360, "height": 740})
    await opened(page, tmp_path, "-", input="\n".join(["ts,key,vib,temp", *rows]))
    await expect(page.locator("#report-card .alarm").first).to_contain_text("back in time")
    await page.get_by_role("link", name="Modes").click()
    await page.locator(".strip text").last.scroll_into_view_if_needed()
    await expect(page.locator(".strip text").last).to_be_in_viewport(ratio=0.99)
    assert await page.evaluate(SIDEWAYS_OVERFLOW) <= 0
