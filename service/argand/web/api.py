"""The `/api/...` routes."""

from collections.abc import Callable
from typing import Any

from aiohttp import web
from msgspec.structs import asdict

from argand.engine.activity import Activity
from argand.engine.engine import WHOLE_TOPIC
from argand.engine.profiles import profiles
from argand.engine.results import encode
from argand.web.live import LiveMap
from argand.web.snapshots import Snapshots

MAX_MAPS = 20  # profiling a map takes about a millisecond, and the stream waits meanwhile
HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def api_routes(activity: Activity, simulated: bool) -> list[web.RouteDef]:
    live, snapshots = LiveMap(activity, simulated), Snapshots()

    def route(name: str, parameter: str | None, answer: Callable[[str | None], object]) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            value = request.query.get(parameter) if parameter else None
            body = await snapshots.get((name, value), lambda: encode(answer(value)))
            return web.Response(
                status=404 if body == b"null" else 200, body=body, content_type="application/json", headers=HEADERS
            )

        return web.get(f"/api/{name}", handle)

    return [
        route("overview", None, lambda _: live.overview()),
        route("machines", "q", lambda search: live.machines(search or "")),
        route("machine", "key", live.machine),
        route("plane", "key", live.plane),
        route("clusters", "key", lambda key: clusters(activity, key)),
    ]


def clusters(activity: Activity, key: str | None) -> dict[str, Any]:
    """The first few maps of this replica, or the one that has `key`."""
    mappers = {name: mapper for engine in activity.engines.values() for name, mapper in engine.mappers.items()}
    shown = [(name, mapper) for name, mapper in mappers.items() if key is None or name in (key, WHOLE_TOPIC)][:MAX_MAPS]
    return {
        "maps": len(mappers),
        "clusters": [
            {"key": name or None, **asdict(profile)} for name, mapper in shown for profile in profiles(mapper)
        ],
        "changes": [{"map": mapper.id, **asdict(change)} for _, mapper in shown for change in mapper.changes],
    }
