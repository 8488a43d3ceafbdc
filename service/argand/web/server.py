"""The HTTP endpoints. They only read."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from argand.telemetry.stats import ServiceStats
from argand.web.api import api_routes
from argand.web.metrics import registry_for
from argand.web.page import page_routes
from argand.web.settings import HttpSettings

STALL_S = 90  # longer than the deadlines that one turn of a loop can run into
MAX_URL = 32_768  # bytes: room for the longest key and sensor, percent-encoded


def build_app(stats: ServiceStats, simulated: bool = False, ctl_options: Sequence[str] = ()) -> web.Application:
    registry = registry_for(stats)

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def healthz(_: web.Request) -> web.Response:
        stalled = [loop for loop, beat_s in stats.heartbeats_s.items() if time.monotonic() - beat_s > STALL_S]
        ills = [f"stalled: {', '.join(stalled)}\n"] * bool(stalled)
        ills += [f"{name}: {why}\n" for name, why in stats.stuck.items()]
        return web.Response(status=503, text="".join(ills)) if ills else web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ready\n") if stats.ready else web.Response(status=503, text="not ready\n")

    app = web.Application()
    app.add_routes([*page_routes(), *api_routes(stats, simulated, ctl_options)])
    app.add_routes([web.get("/metrics", metrics), web.get("/healthz", healthz), web.get("/readyz", readyz)])
    return app


@asynccontextmanager
async def serving_http(
    settings: HttpSettings, stats: ServiceStats, simulated: bool = False, ctl_options: Sequence[str] = ()
) -> AsyncIterator[str]:
    """Listen while the block runs, and give it the address."""
    app = build_app(stats, simulated, ctl_options)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, max_line_size=MAX_URL)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.http_host, settings.http_port).start()
        except OSError as error:
            raise OSError(f"cannot listen on this --http-host and --http-port: {error.strerror}") from None
        yield f"http://{settings.http_host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
