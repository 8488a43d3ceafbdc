"""These are the steps in the browser that several tests share."""

import csv
import io

from playwright.async_api import expect

from tests.page import TOKEN

MARKUP = '<img src=x onerror="document.title=1">&#?/'
SIDEWAYS_OVERFLOW = "document.documentElement.scrollWidth - innerWidth"
PIXELS_OF_COLOUR = """name => {
    const canvas = document.getElementById("plane");
    const wanted = getComputedStyle(canvas).getPropertyValue(name).match(/\\w\\w/g).map(hex => parseInt(hex, 16));
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let count = 0;
    for (let at = 0; at < data.length; at += 4) count += wanted.every((part, j) => Math.abs(data[at + j] - part) < 4);
    return count;
}"""
# It reads the top and the bottom of a chart's band off its own axis, as a person would.
DRAWN_RANGE = """chart => {
    const levels = [...chart.querySelectorAll(".level")];
    const [[y0, v0], [y1, v1]] = [levels[0], levels.at(-1)].map(level =>
        [level.querySelector("path").getBBox().y, Number(level.textContent.replaceAll(",", ""))]);
    const { y, height } = chart.querySelector(".band").getBBox();
    return [y + height, y].map(pixel => v0 + (pixel - y0) * (v1 - v0) / (y1 - y0));
}"""


async def drawn_range(page, sensor):
    return await page.locator(f"figure[data-sensor={sensor}] .chart").evaluate(DRAWN_RANGE)


async def choose_range(page, start, end):
    await page.get_by_label("From", exact=True).fill(start)
    await page.get_by_label("To", exact=True).fill(end)
    await page.get_by_role("button", name="Show").click()


async def act(page, title, why="", **fields):
    await page.get_by_role("button", name=title, exact=True).click()
    form = page.get_by_role("dialog")
    for name, text in ({"note": why, "by": "night shift", "token": TOKEN} | fields).items():
        await form.locator(f"[name={name}]").fill(text)
    await form.get_by_role("button", name="Send").click()
    await expect(form).to_be_hidden()


async def downloaded(page):
    async with page.expect_download() as download:
        await page.get_by_role("button", name="Download").click()
    return list(csv.DictReader(io.StringIO((await (await download.value).path()).read_text("utf-8-sig"))))
