"""This module builds the page's web application: its static files and the routes of its JSON API."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from sqlite3 import Connection
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import json
from multidict import MultiMapping

from argand.kafka.ports import Refused, describe
from argand.machines.table import Key
from argand.page.actions import Actions
from argand.page.answers import fleet, incidents, maps, past
from argand.page.answers.fleet import Link
from argand.page.assets import asset_routes
from argand.page.store.database import Database
from argand.page.store.histories import history
from argand.page.store.pyramid import Range
from argand.readings.reading import MAX_TEXT_LENGTH
from argand.web.hosts import HEADERS, is_from_allowed_host, refusal_of_host

MAX_SENSORS_IN_QUERY, MAX_NAMES_IN_QUERY = 64, 100  # Further sensors, or further keys and incident ids, are ignored.
# An answer that took longer than SLOW_S is cached for REUSE_FACTOR times as long as it took. A pool caches MAX_REUSED.
SLOW_S, REUSE_FACTOR, MAX_REUSED = 0.05, 5, 16

Query = MultiMapping[str]
Answer = Callable[[Connection, Query], Any]


def page_app(
    database: Database,
    link: Link,
    actions: Actions,
    allowed_names: Collection[str],
    open_routes: Sequence[web.RouteDef] = (),
    is_simulated: bool = False,
) -> web.Application:
    """Return the application. Only the `open_routes` answer under a host name that is not allowed."""
    quick: dict[str, Answer] = {
        "overview": lambda db, _: fleet.overview(db, link) | {"simulated": is_simulated},
        "fleet": lambda db, _: fleet.fleet(db),
        "machines": lambda db, q: fleet.machines(db, q.get("q"), q.get("map"), _number(q, "mode"), _page(q)),
        "machine": lambda db, q: fleet.machine(db, q.get("key"), q.get("sensor")),
        "latest": lambda db, q: fleet.latest(db, q.get("key")),
        "history": lambda db, q: history(db, q.get("key"), _range(q), q.getall("sensor", [])[:MAX_SENSORS_IN_QUERY]),
        "incidents": lambda db, q: incidents.closed(db, q.get("key"), _page(q)),
        "incident": lambda db, q: incidents.incident(db, q.get("id")),
        "named": lambda db, q: incidents.by_id(db, q.getall("id", [])[:MAX_NAMES_IN_QUERY]),
        "plane": lambda db, q: maps.plane(db, q.get("key"), q.get("map"), _range(q) if _range(q) != Range() else None),
        "clusters": lambda db, q: maps.clusters(db, q.get("key")),
        "timeline": lambda db, q: incidents.in_range(db, _keys(q), _range(q)),
    }
    slow: dict[str, Answer] = {
        "hours": lambda db, q: past.hours(db, _keys(q), _range(q)),
        "comparison": lambda db, q: past.comparison(db, _range(q)),
    }
    # The slow routes have threads of their own, so that they never delay the display of an alarm.
    pools = [_QueryPool(database, quick), _QueryPool(database, slow)]

    async def access(request: web.Request) -> web.Response:
        return _as_json(json.encode(actions.access(request)))

    async def act(request: web.Request) -> web.Response:
        try:
            return _as_json(json.encode(await actions.act(request)))
        except (OSError, Refused) as error:
            raise web.HTTPServiceUnavailable(text=f"The action may not have been sent: {describe(error)}.") from None

    @web.middleware
    async def check_host(request: web.Request, handler: Handler) -> web.StreamResponse:
        if any(request.path == route.path for route in open_routes) or is_from_allowed_host(request, allowed_names):
            return await handler(request)
        return refusal_of_host(request)

    app = web.Application(middlewares=[check_host])
    app.add_routes([*open_routes, *asset_routes(), web.get("/api/access", access), web.post("/api/actions", act)])
    for pool in pools:
        app.add_routes(pool.routes())
        app.on_cleanup.append(pool.close)
    return app


class _QueryPool:
    """This runs some routes' queries in a pool of threads. Concurrent requests for one URL share one answer."""

    def __init__(self, database: Database, answers: dict[str, Answer]) -> None:
        self._database, self._answers, self._threads = database, answers, ThreadPoolExecutor(2)
        self._shared: dict[Hashable, Awaitable[bytes]] = {}
        self._free_threads = asyncio.Semaphore(2)

    def routes(self) -> list[web.RouteDef]:
        return [web.get(f"/api/{name}", partial(self._handle, answer)) for name, answer in self._answers.items()]

    async def close(self, _: web.Application) -> None:
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)

    async def _handle(self, answer: Answer, request: web.Request) -> web.Response:
        if len(request.query.get("q", "")) > MAX_TEXT_LENGTH:
            refusal = f"q is longer than any key, which has at most {MAX_TEXT_LENGTH} characters\n"
            raise web.HTTPBadRequest(text=refusal, headers=HEADERS)
        name = request.raw_path
        if name not in self._shared:
            # Queue here, so that a request whose client has left meanwhile costs no work.
            await self._free_threads.acquire()
            if name in self._shared:
                self._free_threads.release()
            else:
                self._shared[name] = asyncio.create_task(self._compute(name, answer, request.query))
        return _as_json(await asyncio.shield(self._shared[name]))

    async def _compute(self, name: str, answer: Answer, query: Query) -> bytes:
        loop, began_s = asyncio.get_running_loop(), time.monotonic()
        try:
            return await loop.run_in_executor(self._threads, self._read, answer, query)
        finally:
            self._free_threads.release()
            if (took_s := time.monotonic() - began_s) > SLOW_S and len(self._shared) <= MAX_REUSED:
                loop.call_later(REUSE_FACTOR * took_s, self._shared.pop, name)
            else:
                del self._shared[name]

    def _read(self, answer: Answer, query: Query) -> bytes:
        with self._database.transaction() as db:
            return json.encode(answer(db, query))


def _as_json(body: bytes) -> web.Response:
    """Return a JSON response. An answer of None means that there is no such thing, so its status is 404."""
    return web.Response(
        status=404 if body == b"null" else 200, body=body, content_type="application/json", headers=HEADERS
    )


def _number(query: Query, name: str) -> int | None:
    if (text := query.get(name)) is None or text == "":
        return None
    if not (text.isascii() and text.removeprefix("-").isdecimal() and len(text) < 17):
        raise web.HTTPBadRequest(text=f"{name} must be a whole number\n", headers=HEADERS)
    return int(text)


def _page(query: Query) -> int:
    return max(_number(query, "page") or 0, 0)


def _range(query: Query) -> Range:
    from_ms, to_ms, whole = _number(query, "from"), _number(query, "to"), Range()
    return Range(whole.from_ms if from_ms is None else from_ms, whole.to_ms if to_ms is None else to_ms)


def _keys(query: Query) -> list[Key] | None:
    """Return the keys asked for, or None for the whole fleet. `keyless` asks for the readings that have no key."""
    keys: list[Key] = [*query.getall("key", [])[:MAX_NAMES_IN_QUERY]]
    if "keyless" in query:
        keys.append(None)
    return keys or None
