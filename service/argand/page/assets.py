"""This module serves the page's static files. They are read at the start, so no request names a path on disk."""

from collections.abc import Awaitable, Callable
from importlib.resources import files

from aiohttp import web

CONTENT_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
# Trusted Types make the browser itself refuse to parse any string as markup.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = {"Content-Security-Policy": POLICY, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-cache"}


def asset_routes() -> list[web.RouteDef]:
    return [
        web.get("/" if file.name == "index.html" else f"/static/{file.name}", _serving(file.read_bytes(), content_type))
        for file in (files("argand.page") / "static").iterdir()
        if (content_type := CONTENT_TYPES.get(file.name.rpartition(".")[2]))
    ]


def _serving(body: bytes, content_type: str) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def serve(_: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8", headers=HEADERS)

    return serve
