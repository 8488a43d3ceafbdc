"""The HTTP endpoints. They only read."""

import time
from collections.abc import Collection, Sequence
from contextlib import AbstractAsyncContextManager

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from argand.telemetry.stats import ServiceStats
from argand.web.api import HEADERS, api_routes
from argand.web.hosts import host_name, is_allowed
from argand.web.listener import listening
from argand.web.metrics import registry_for
from argand.web.page import page_routes
from argand.web.settings import HttpSettings

STALL_S = 90  # longer than the deadlines that one turn of a loop can run into


def build_app(
    stats: ServiceStats, simulated: bool = False, ctl_options: Sequence[str] = (), allowed_names: Collection[str] = ()
) -> web.Application:
    registry = registry_for(stats)

    def has_allowed_host(request: web.Request) -> bool:
        return is_allowed(request.headers.get("Host", "localhost"), allowed_names)  # A browser always sends one.

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def healthz(request: web.Request) -> web.Response:
        stalled = [loop for loop, beat_s in stats.heartbeats_s.items() if time.monotonic() - beat_s > STALL_S]
        ills = [f"stalled: {', '.join(stalled)}\n"] * bool(stalled)
        for name, why in stats.stuck.items():  # The cause of a failure can quote a reading.
            ills.append(f"{name}: {why if has_allowed_host(request) else 'it keeps failing; the log says why'}\n")
        return web.Response(status=503, text="".join(ills)) if ills else web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ready\n") if stats.ready else web.Response(status=503, text="not ready\n")

    @web.middleware
    async def check_host(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Prometheus and probes come by a service's name, and what they read holds no plant data.
        if request.match_info.handler in (metrics, healthz, readyz) or has_allowed_host(request):
            return await handler(request)
        name = host_name(request.host) or "NAME"
        advice = f"To open the page under this name, start Argand with --allowed-host {name} (ARGAND_ALLOWED_HOST).\n"
        return web.Response(status=403, text=f"This host name is not allowed. {advice}", headers=HEADERS)

    app = web.Application(middlewares=[check_host])
    app.add_routes([*page_routes(), *api_routes(stats, simulated, ctl_options)])
    app.add_routes([web.get("/metrics", metrics), web.get("/healthz", healthz), web.get("/readyz", readyz)])
    return app


def serving_http(
    settings: HttpSettings, stats: ServiceStats, simulated: bool = False, ctl_options: Sequence[str] = ()
) -> AbstractAsyncContextManager[str]:
    """Listen while the block runs, and give it the address. The name in that address is always allowed."""
    allowed_names = {*settings.allowed_host, host_name(settings.http_host) or "localhost"}
    app = build_app(stats, simulated, ctl_options, allowed_names)
    return listening(app, settings.http_host, settings.http_port)
