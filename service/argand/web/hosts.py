"""This module decides under which host names the page and the API answer.

In DNS rebinding, a web page points its own name at this server, and the browser then lets it read the replies. Its
requests still carry that name in `Host`. An IP address or `localhost` cannot be taken over in that way.
"""

import ipaddress
import re
from collections.abc import Collection

from aiohttp import web

HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_HOST_AND_PORT = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d*)?", re.ASCII)


def host_name(host: str) -> str | None:
    """Return the name or address in a `Host` header, without its port or final dot, or None if it is malformed."""
    match = _HOST_AND_PORT.fullmatch(host.lower())
    return match[1] or match[2] if match else None


def is_allowed(host: str, allowed_names: Collection[str]) -> bool:
    """Say whether a `Host` header gives localhost, an IP address or one of the allowed names."""
    name = host_name(host) or ""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost" or name in allowed_names
    return True


def is_from_allowed_host(request: web.Request, allowed_names: Collection[str]) -> bool:
    return is_allowed(request.headers.get("Host", "localhost"), allowed_names)  # A browser always sends one.


def refusal_of_host(request: web.Request) -> web.Response:
    name = host_name(request.host) or "NAME"
    advice = f"To open the page under this name, start Argand with --allowed-host {name} (ARGAND_ALLOWED_HOST).\n"
    return web.Response(status=403, text=f"This host name is not allowed. {advice}", headers=HEADERS)
