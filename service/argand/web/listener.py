"""This module serves an aiohttp application so that no client can use up the process's descriptors or memory.

A connection carries one request of limited size and is closed at a deadline. When too many are open, the oldest is
closed to make room. Refusing the newest instead would let stalled clients keep a health probe out.
"""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

MAX_CONNECTIONS = 256
# A request takes six turns of the event loop to answer, so a flood must need more turns than that to displace it.
ACCEPTS_PER_TURN = 24
CONNECTION_DEADLINE_S = 30
MAX_URL_BYTES = 32_768  # This is room for the longest key and sensor, percent-encoded.
MAX_PATH_LENGTH = 1024  # The time that aiohttp's router takes grows with the square of this.
MAX_REQUEST_BYTES = 131_072
MAX_UNSENT_BYTES = 64 << 20  # This is for the replies of all connections together.

log = logging.getLogger(__name__)
# A malformed request is explained to its sender. Logging its traceback too would let any client fill the log.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


@asynccontextmanager
async def listening(app: web.Application, host: str, port: int) -> AsyncIterator[str]:
    """Serve `app` while the block runs, and yield its address, such as `http://127.0.0.1:8000`."""
    app.on_response_prepare.append(_end_keep_alive)
    runner = web.AppRunner(
        app,
        logger=log,
        access_log=None,
        shutdown_timeout=1,
        handler_cancellation=True,
        auto_decompress=False,
        max_line_size=MAX_URL_BYTES,
    )
    async with AsyncExitStack() as stack:
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        new_handler, connections = cast(web.Server, runner.server), list[asyncio.Transport]()
        new_handler.request_handler = partial(_refuse_long_path, new_handler.request_handler)
        try:
            server = await asyncio.get_running_loop().create_server(
                lambda: _Connection(new_handler(), connections), host, port, backlog=ACCEPTS_PER_TURN
            )
        except OSError as error:
            raise OSError(f"cannot listen on this --http-host and --http-port: {error.strerror}") from None
        stack.callback(server.close)
        # asyncio also gives `backlog` to the kernel, whose queue must be long or a flood would crowd a probe out of it.
        for each in server.sockets:
            with each.dup() as same_socket:
                same_socket.listen(socket.SOMAXCONN)
        url_host = f"[{host}]" if ":" in host else host
        yield f"http://{url_host}:{server.sockets[0].getsockname()[1]}"


async def _refuse_long_path(
    route: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]], request: web.BaseRequest
) -> web.StreamResponse:
    """Check the path before it is routed, which is earlier than a middleware could."""
    if len(request.rel_url.raw_path) <= MAX_PATH_LENGTH:
        return await route(request)
    refusal = web.Response(status=414, text=f"a path has at most {MAX_PATH_LENGTH} characters\n")
    refusal.force_close()
    return refusal


async def _end_keep_alive(_: web.Request, response: web.StreamResponse) -> None:
    response.force_close()
    response.headers["Connection"] = "close"


class _Connection(asyncio.Protocol):
    """A connection passes its events on to aiohttp's handler for as long as it keeps within the limits."""

    def __init__(self, handler: asyncio.Protocol, oldest_first: list[asyncio.Transport]) -> None:
        self._handler, self._oldest_first = handler, oldest_first
        self._received_bytes = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        # `abort` is used throughout, because `close` would wait for a client that never reads.
        self._deadline = asyncio.get_running_loop().call_later(CONNECTION_DEADLINE_S, self._transport.abort)
        self._oldest_first.append(self._transport)
        if len(self._oldest_first) > MAX_CONNECTIONS:
            self._oldest_first.pop(0).abort()
        self._handler.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._received_bytes += len(data)
        if self._received_bytes > MAX_REQUEST_BYTES:
            self._transport.abort()
        else:
            self._handler.data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._deadline.cancel()
        if self._transport in self._oldest_first:
            self._oldest_first.remove(self._transport)
        self._handler.connection_lost(error)

    def pause_writing(self) -> None:
        self._handler.pause_writing()
        unsent_bytes = 0
        for transport in reversed(self._oldest_first):
            if size := transport.get_write_buffer_size():
                unsent_bytes += size
                if unsent_bytes > MAX_UNSENT_BYTES and transport is not self._transport:
                    transport.abort()

    def resume_writing(self) -> None:
        self._handler.resume_writing()
