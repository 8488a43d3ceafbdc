"""These helpers run the real engine, database and page in one process, and simulate machines to feed them."""

import time
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import numpy as np
from aiohttp import ClientSession

from argand.engine.engine import Engine
from argand.engine.settings import EngineSettings
from argand.model.settings import ModelSettings
from argand.page.actions import Actions
from argand.page.answers.fleet import Link
from argand.page.app import page_app
from argand.page.local import LocalHistory, execute_locally, temporary_database
from argand.page.settings import AccessSettings
from argand.telemetry.stats import ServiceStats
from argand.web.listener import listening
from argand.web.server import monitoring_routes
from argand.web.settings import HttpSettings
from tests.support import reading

START_MS = 1_772_438_400_000  # This is 08:00 UTC on Monday 2 March 2026.
MINUTE_MS, HOUR_MS, DAY_MS = 60_000, 3_600_000, 86_400_000
TOKEN = "open-sesame"


def readings_from(tables, names, step_ms, start=0):
    """Return the readings of several machines in time order. Each machine has a table, with a row for each time."""
    return [
        reading(dict(zip(names, row, strict=True)), line=n * len(tables) + k, key=key, ts=START_MS + step_ms * n)
        for n, rows in enumerate(zip(*(table.tolist() for table in tables.values()), strict=True), start)
        for k, (key, row) in enumerate(zip(tables, rows, strict=True))
    ]


def pump_tables(count, keys, faulty=1, **faults):
    """Return a table of simulated values for each key.

    Each fault names a sensor and some rows, and adds 3 to those values of the first `faulty` pumps.
    """
    tables = np.random.default_rng(0).normal([2, 60, 9], 0.1, (count, len(keys), 3))
    for j, name in enumerate(("vib", "temp", "flow")):
        tables[list(faults.get(name, ())), :faulty, j] += 3
    return {key: tables[:, k].round(4) for k, key in enumerate(keys)}


def pumps(count, keys="ab", step_ms=1000, faulty=1, **faults):
    return readings_from(pump_tables(count, keys, faulty, **faults), ("vib", "temp", "flow"), step_ms)


def inverters(count=6, days=30, weak=1.0, losing=0.0):
    """Return the readings of simulated inverters under one sky, in weather that gets better.

    The second always gives the share `weak` of its output. The first loses the share `losing` over the last 20 days.
    """
    random, hours = np.random.default_rng(0), np.arange(days * 48) / 2
    weather = np.repeat(random.uniform(0.4, 1, days) * np.linspace(0.7, 1, days), 48)
    sun = np.maximum(np.sin(hours * np.pi / 12), 0) * weather
    tables = {}
    for k in range(count):
        share = weak if k == 1 else 1 - losing * np.clip((hours / 24 - days + 20) / 20, 0, 1) * (k == 0)
        power = 1000 * sun * share * random.normal(1, 0.02, len(sun))
        tables[f"inverter-{k}"] = np.column_stack(
            [power, sun * random.normal(1, 0.02, len(sun)), random.normal(20 + 30 * sun)]
        )
    return readings_from(tables, ("power", "sun", "temp"), 30 * MINUTE_MS)


class LocalPage:
    def __init__(self, database, model, settings, access, stats, allowed_host):
        self.engine, self.link, self.database = Engine(model, settings), Link(), database
        self.history = LocalHistory(database, self.engine.view, finest_ms=1000)
        self._actions = Actions(access, partial(execute_locally, self.engine, self.history))
        self._stats, self._names = stats, HttpSettings(allowed_host=allowed_host).allowed_names
        self._listening, self._port, self._summaries = AsyncExitStack(), 0, 0

    async def listen(self):
        app = page_app(
            self.database, self.link, self._actions, self._names, monitoring_routes(self._stats, self._names)
        )
        self.address = await self._listening.enter_async_context(listening(app, "127.0.0.1", self._port))
        self._port = int(self.address.rpartition(":")[2])

    async def stop(self):
        await self._listening.aclose()

    def feed(self, readings, at_once=5000):
        """Map the readings and return the alerts. Summaries are dated an hour apart, so each has a census."""
        alerts = []
        for start in range(0, len(readings), at_once):
            self.history.add(output := self.engine.process(readings[start : start + at_once]))
            self._summaries += 1
            self.history.write(time.monotonic() + 3600 * self._summaries)
            alerts += output.alerts
        return alerts

    async def get(self, route, **query):
        async with ClientSession(self.address) as client, client.get(f"/api/{route}", params=query) as reply:
            return await reply.json()

    async def post(self, action, headers=(), **request):
        async with ClientSession(self.address, headers={"Authorization": f"Bearer {TOKEN}", **dict(headers)}) as client:
            reply = await client.post("/api/actions", **request or {"json": {"by": "tester", **action}})
            return reply.status, await (reply.json() if reply.ok else reply.text())


@asynccontextmanager
async def local_page(model=None, access=None, stats=None, allowed_host=(), **settings):
    with temporary_database() as database:
        access = access or AccessSettings(page_token=TOKEN)
        page = LocalPage(
            database,
            model or ModelSettings(),
            EngineSettings(**settings),
            access,
            stats or ServiceStats(),
            allowed_host,
        )
        await page.listen()
        try:
            yield page
        finally:
            await page.stop()
