"""These are a replica's own endpoints: its metrics and its health probes. They hold no plant data."""

import time
from collections.abc import Collection

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from argand.telemetry.stats import ServiceStats
from argand.web.hosts import is_from_allowed_host
from argand.web.metrics import registry_for

STALL_S = 90  # A loop is stalled after this long, which exceeds the deadlines that one iteration can run into.
PATHS = ("/metrics", "/healthz", "/readyz")


def monitoring_routes(stats: ServiceStats, allowed_names: Collection[str] = ()) -> list[web.RouteDef]:
    """Return the routes for `PATHS`. They answer under any host name, since Prometheus and probes use their own."""
    registry = registry_for(stats)

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def healthz(request: web.Request) -> web.Response:
        stalled = [loop for loop, beat_s in stats.heartbeats_s.items() if time.monotonic() - beat_s > STALL_S]
        problems = [f"stalled: {', '.join(stalled)}\n"] if stalled else []
        may_quote = is_from_allowed_host(request, allowed_names)  # The cause of a failure can quote a reading.
        problems += [
            f"{name}: {why if may_quote else 'it keeps failing; the log says why'}\n"
            for name, why in stats.stuck.items()
        ]
        return web.Response(status=503, text="".join(problems)) if problems else web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        return web.Response(text="ready\n") if stats.ready else web.Response(status=503, text="not ready\n")

    return list(map(web.get, PATHS, (metrics, healthz, readyz)))
