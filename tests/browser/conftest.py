import shutil

import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.kafka.broker import require
from tests.page import local_page

expect.set_options(timeout=30_000)

OWN = ("http://127.0.0.1:", "file:", "data:", "blob:")
HURRY_POLLS = "{ const later = setTimeout; setTimeout = (call, ms) => later(call, ms === 1000 ? 300 : ms); }"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    require("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        yield browser
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def service():
    async with local_page() as service:
        yield service


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser):
    """Every test also fails on a script error, a breach of the page's policy, or a request to another host."""
    page = await browser.new_page(viewport={"width": 1400, "height": 900}, locale="en-GB", timezone_id="Europe/Berlin")
    await page.add_init_script(HURRY_POLLS)
    faults = []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: line.type == "error" and "Failed to load" not in line.text and faults.append(line))
    page.on("request", lambda request: request.url.startswith(OWN) or faults.append(request.url))
    yield page
    await page.close()
    assert not faults
