"""Measure the page with a large simulated fleet and a long history: what it stores, and how soon each view shows.

python -m benchmarks.page --machines 10000 --days 365 --readings-a-day 1

No broker is used, and each view is opened in Chromium over the whole history. The page pays for each row that it
stores, so its worst case is a fleet that reports so seldom that no two readings share a row. To measure its memory, run
this twice with the same --keep. That figure includes the benchmark's own memory.
"""

import argparse
import asyncio
import resource
import shutil
import time
from array import array
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from playwright.async_api import async_playwright

from argand.engine.engine import Engine
from argand.engine.settings import EngineSettings
from argand.engine.state.codec import seal
from argand.model.settings import ModelSettings
from argand.page.actions import Actions
from argand.page.answers.fleet import Link
from argand.page.app import page_app
from argand.page.settings import AccessSettings, PageSettings
from argand.page.store.database import Database
from argand.readings.reading import Layout, Line, Reading
from argand.summaries.messages import Events, Received
from argand.summaries.rows import DAY_MS
from argand.summaries.summariser import Origin, Summariser
from argand.web.listener import listening

READINGS_A_SUMMARY = 100_000  # A replica that clears a backlog maps about so many in a second.
VIEWS = {
    "Fleet": "",
    "A machine": "key=machine-7",
    "A machine's last week": f"key=machine-7&last={7 * DAY_MS}",
    "Incidents": "view=incidents",
    "Modes": "view=hours",
    "Compare": "view=compare",
}


def fill(database: Database, machines: int, sensors: int, steps: int, step_ms: int) -> None:
    """Each machine moves between three states now and then, and one in a hundred has a fault near the end."""
    random, layout = np.random.default_rng(0), Layout.shared(sensors, tuple(f"s{j}" for j in range(sensors)), False)
    engine = Engine(ModelSettings(warm_up=min(steps // 4, 400)), EngineSettings(max_keys=machines))
    summariser, keys = Summariser(engine.view, Origin()), [f"machine-{number}" for number in range(machines)]
    centres, states = random.normal(50, 10, (3, sensors)), random.integers(3, size=machines)
    now_ms, at_once = time.time_ns() // 1_000_000, max(READINGS_A_SUMMARY // machines, 1)
    summarising_s = storing_s = sent_bytes = 0
    for first in range(0, steps, at_once):
        readings = []
        for step in range(first, min(first + at_once, steps)):
            states = np.where(random.random(machines) < 0.02, random.integers(3, size=machines), states)
            rows, ts = random.normal(centres[states]), now_ms - (steps - step) * step_ms
            rows[7::100, 0] += 20 * (0.9 < step / steps < 0.95)
            readings += [
                Reading(layout, array("d", row), None, key, ts, Line(step))
                for key, row in zip(keys, rows.tolist(), strict=True)
            ]
        output, began_s = engine.process(readings), time.process_time()
        summariser.add(output)
        sent_bytes += len(seal(summary := summariser.take(first)))
        summarising_s += (between_s := time.process_time()) - began_s
        database.add([Received(Events(0, output.alerts), now_ms), Received(summary, now_ms)])
        storing_s += time.process_time() - between_s
    count = machines * steps
    print(f"A reading costs the replica {summarising_s / count * 1e6:.2f} µs.")
    print(f"It costs the page {storing_s / count * 1e6:.1f} µs.")
    print(f"It takes {sent_bytes / count:.1f} bytes in the topic.")


async def time_views(database: Database) -> None:
    app = page_app(database, Link(), Actions(AccessSettings(), None), ())
    async with listening(app, "127.0.0.1", 0) as address, async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        for name, view in VIEWS.items():
            page, began_s = await browser.new_page(), time.monotonic()
            await page.goto(f"{address}/#{view}")
            await page.wait_for_selector("#view .card", timeout=120_000)
            print(f"{name}: {time.monotonic() - began_s:.1f} s")
            await page.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"machines": 10_000, "sensors": 8, "days": 365, "readings-a-day": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--keep", type=Path, help="Keep the database in this file. If it exists, only time its views.")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        is_new = not (path := given.keep or Path(folder, "page.sqlite")).exists()
        database = Database(path, PageSettings().page_disk_mb * 1e6)
        if is_new:
            fill(
                database,
                given.machines,
                given.sensors,
                given.days * given.readings_a_day,
                DAY_MS // given.readings_a_day,
            )
        database.close()
        print(f"The database has {path.stat().st_size / 1e6:,.0f} MB.")
        asyncio.run(time_views(database))
        database.close()
    if not is_new:
        print(f"The peak memory was {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:,.0f} MB.")


if __name__ == "__main__":
    main()
