"""The `/api/...` routes."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from aiohttp import web

from argand.engine.results import encode
from argand.readings.reading import MAX_TEXT_LENGTH
from argand.telemetry.stats import ServiceStats
from argand.web.live import LiveMap
from argand.web.response_cache import ResponseCache

DEADLINE_S = 4
HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def api_routes(stats: ServiceStats, simulated: bool, ctl_options: Sequence[str]) -> list[web.RouteDef]:
    cache = ResponseCache()
    live = LiveMap(stats, cache, simulated, ctl_options)

    def route(name: str, answer: Callable[..., Awaitable[object]], *parameters: str) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            values = tuple(map(request.query.get, parameters))
            if len(request.query.get("q", "")) > MAX_TEXT_LENGTH:
                refusal = f"q is longer than any key, which has at most {MAX_TEXT_LENGTH} characters\n"
                return web.Response(status=400, text=refusal, headers=HEADERS)

            async def build() -> bytes:
                return encode(await answer(*values))

            try:
                async with asyncio.timeout(DEADLINE_S):
                    body = await cache.get((name, values), build)
            except TimeoutError:
                return web.Response(
                    status=503, text="the service is busy, or a commit is taking too long\n", headers=HEADERS
                )
            return web.Response(
                status=404 if body == b"null" else 200, body=body, content_type="application/json", headers=HEADERS
            )

        return web.get(f"/api/{name}", handle)

    return [
        route("overview", live.overview),
        route("incidents", live.incidents, "key", "page"),
        route("incident", live.incident, "id"),
        route("machines", live.machines, "q", "map", "mode"),
        route("machine", live.machine, "key", "sensor"),
        route("plane", live.plane, "key", "map", "cluster"),
        route("clusters", live.clusters, "key"),
    ]
