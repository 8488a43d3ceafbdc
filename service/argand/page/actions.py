"""This module checks that a person may act on the page, and turns their request into operator commands."""

import hmac
import secrets
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from argand.engine.commands import MAX_NAME_LENGTH, Command, Reply
from argand.page.settings import AccessSettings
from argand.page.store.facts import Json

MAX_KEYS = 1000  # One request may act on this many machines. `actions.js` has the same limit.

# This sends commands and returns, for each one, a reply from every shard. A shard that did not answer gives None.
Send = Callable[[list[Command]], Awaitable[list[list[Reply | None]]]]


class Request(Struct, forbid_unknown_fields=True):
    """The body of a request. It has the fields of a `Command`, but with a list of keys in place of one.

    A `label` action with no name marks its incident as normal.
    """

    action: Literal["acknowledge", "label", "unlabel", "accept", "name", "mute", "unmute"]
    keys: Annotated[list[str | None], Meta(min_length=1, max_length=MAX_KEYS)] = msgspec.field(
        default_factory=lambda: [None]
    )
    incident: str | None = None
    name: str = ""
    map: str | None = None
    cluster: int | None = None
    sensor: str | None = None
    start_ms: int | None = None
    duration_ms: int = 0
    by: str = ""
    note: str = ""


class Actions:
    """This handles the page's requests to act. With `is_open`, anyone may act unless the settings restrict it."""

    def __init__(self, settings: AccessSettings, send: Send, is_open: bool = False) -> None:
        self._settings, self._send = settings, send
        self._is_open = is_open and not (settings.page_token or settings.auth_header)

    def access(self, request: web.Request) -> Json:
        """Tell the page whether to offer actions, whether to ask for a token, and whom the proxy has named."""
        user = self._named_user(request)
        needs_token = not user and bool(self._settings.page_token)
        return {"may_act": bool(user or needs_token or self._is_open), "needs_token": needs_token, "user": user}

    async def act(self, request: web.Request) -> Json:
        """Authorise a request, send one command for each of its keys, and return the outcome of each."""
        _refuse_other_sites(request)
        if not (user := self._named_user(request)) and not self._is_open:
            self._check_token(request)
        try:
            asked = msgspec.json.decode(await request.read(), type=Request)
            commands = _commands(asked, user or asked.by.strip())
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"The request is not a valid action: {error}.") from None
        replies = await self._send(commands)
        labels = [label for reply in replies[0] if reply for label in reply.labels]
        # Pass a new label on to the other shards, which have machines of that kind too.
        if labels and len(replies[0]) > 1:
            await self._send([Command(secrets.token_hex(6), "label", label=labels[0])])
        return {
            "outcomes": [{"key": command.key} | _outcome(own) for command, own in zip(commands, replies, strict=True)]
        }

    def _named_user(self, request: web.Request) -> str | None:
        name = request.headers.get(self._settings.auth_header, "") if self._settings.auth_header else ""
        return name.encode(errors="replace").decode().strip()[:MAX_NAME_LENGTH] or None

    def _check_token(self, request: web.Request) -> None:
        token, header = self._settings.page_token, self._settings.auth_header
        if not token:
            cause = f"The proxy has named no user in {header}." if header else ""
            raise web.HTTPForbidden(text=cause or "Actions are off. Start Argand with --page-token or --auth-header.")
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {token}".encode()):
            raise web.HTTPForbidden(text="The token is wrong.")


def _refuse_other_sites(request: web.Request) -> None:
    """Guard against cross-site request forgery (CSRF).

    A browser sends a proxy's login along with any site's request, but its headers say which site that was. Requiring
    JSON is a second guard: another site can send JSON only after a CORS preflight, which is never granted.
    """
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    is_own = site == "same-origin" if site else origin is None or urlsplit(origin).netloc == request.host
    if not is_own:
        raise web.HTTPForbidden(text="Actions are accepted only from the page itself, not from another site.")
    if request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="Send the action as application/json.")


def _commands(asked: Request, by: str) -> list[Command]:
    """Return one command for each distinct key. The ids share a prefix, by which their replies are found."""
    if not by:
        raise web.HTTPBadRequest(text="Give your name, which is recorded with the action.")
    if asked.action == "mute" and asked.duration_ms <= 0:
        raise web.HTTPBadRequest(text="A mute must end after it begins.")
    fields, prefix = msgspec.structs.asdict(asked) | {"by": by, "name": asked.name.strip()}, secrets.token_hex(6)
    keys = dict.fromkeys(fields.pop("keys"))
    return [msgspec.convert(fields | {"id": f"{prefix}{n:03x}", "key": key}, Command) for n, key in enumerate(keys)]


def _outcome(replies: list[Reply | None]) -> Json:
    """Combine the shards' replies to one command. "elsewhere" means that a shard does not have its target."""
    answers = {reply.outcome: reply.message for reply in replies if reply}
    if "refused" in answers:
        return {"outcome": "refused", "message": answers["refused"]}
    if "applied" in answers:
        return {"outcome": "applied", "message": answers["applied"]}
    if None in replies:
        return {"outcome": "waiting", "message": "the service has not answered, and will apply it when it next runs"}
    return {"outcome": "refused", "message": answers["elsewhere"]}
