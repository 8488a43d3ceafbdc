"""The `/api/...` routes."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import web

from argand.engine.results import encode
from argand.telemetry.stats import ServiceStats
from argand.web.live import LiveMap
from argand.web.response_cache import ResponseCache

DEADLINE_S = 4
HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def api_routes(stats: ServiceStats, simulated: bool) -> list[web.RouteDef]:
    cache = ResponseCache()
    live = LiveMap(stats, cache, simulated)

    def route(name: str, parameter: str | None, answer: Callable[[str | None], Awaitable[object]]) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            value = request.query.get(parameter) if parameter else None

            async def build() -> bytes:
                return encode(await answer(value))

            try:
                async with asyncio.timeout(DEADLINE_S):
                    body = await cache.get((name, value), build)
            except TimeoutError:
                return web.Response(
                    status=503, text="the service is busy, or a commit is taking too long\n", headers=HEADERS
                )
            return web.Response(
                status=404 if body == b"null" else 200, body=body, content_type="application/json", headers=HEADERS
            )

        return web.get(f"/api/{name}", handle)

    return [
        route("overview", None, lambda _: live.overview()),
        route("machines", "q", lambda search: live.machines(search or "")),
        route("machine", "key", live.machine),
        route("plane", "key", live.plane),
        route("clusters", "key", live.clusters),
    ]
