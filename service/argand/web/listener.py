"""This module serves an aiohttp application so that no client can use up the process's descriptors or memory.

A connection carries one request of limited size and is closed at a deadline. When too many are open, the oldest is
closed to make room. Refusing the newest instead would let stalled clients keep a health probe out.
"""

import asyncio
import logging
import socket
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import cast

from aiohttp import web
from aiohttp.http import HttpProcessingError

MAX_CONNECTIONS = 256
# A request takes about five turns of the event loop to answer, and a flood must not displace it in that time.
REQUESTS_PER_TURN = 16
MAX_ACCEPTS_PER_TURN = 1024
CONNECTION_DEADLINE_S = 30
MAX_URL_BYTES = 32_768  # This is room for the longest key and sensor, percent-encoded.
MAX_PATH_LENGTH = 1024  # The time that aiohttp's router takes grows with the square of this.
MAX_REQUEST_BYTES = 131_072
MAX_UNSENT_BYTES = 64 << 20  # This is for the replies of all connections together.

# This is given a connection and the start of its request, and says whether it has handed that to another process.
Divert = Callable[[socket.socket, bytes], bool]

log = logging.getLogger(__name__)
# A malformed request is explained to its sender. Logging its traceback too would let any client fill the log.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


@asynccontextmanager
async def listening(app: web.Application, host: str, port: int, divert: Divert | None = None) -> AsyncIterator[str]:
    """Serve `app` while the block runs, and yield its address, such as `http://127.0.0.1:8000`."""
    async with serving(app, divert) as acceptor, AsyncExitStack() as stack:
        loop = asyncio.get_running_loop()
        try:
            bound = await loop.create_server(asyncio.Protocol, host, port, start_serving=False)
        except OSError as error:
            raise OSError(f"cannot listen on this --http-host and --http-port: {error.strerror}") from None
        stack.callback(bound.close)
        for each in bound.sockets:
            port_socket = stack.enter_context(each.dup())
            port_socket.listen(socket.SOMAXCONN)
            loop.add_reader(port_socket, acceptor.accept, port_socket)
            stack.callback(loop.remove_reader, port_socket)
        url_host = f"[{host}]" if ":" in host else host
        yield f"http://{url_host}:{bound.sockets[0].getsockname()[1]}"


@asynccontextmanager
async def serving(app: web.Application, divert: Divert | None = None) -> AsyncIterator["Acceptor"]:
    """Serve `app` on the connections that are given to the acceptor."""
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
    await runner.setup()
    server = cast(web.Server, runner.server)
    server.request_handler = partial(_refuse_long_path, server.request_handler)
    acceptor = Acceptor(server, divert)
    try:
        yield acceptor
    finally:
        acceptor.close()
        await runner.cleanup()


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


class Acceptor:
    """The acceptor takes connections from the kernel's queue, and skips past stalled ones to reach whole requests.

    If it served them in order, a health probe would wait behind them for seconds whenever the event loop is busy.
    """

    def __init__(self, new_handler: web.Server, divert: Divert | None) -> None:
        self._divert = divert
        self._unread: dict[socket.socket, asyncio.TimerHandle] = {}  # These clients have sent nothing yet.
        self._oldest_first: list[asyncio.Transport] = []
        self._new_connection = lambda: _Connection(new_handler(), self._oldest_first)
        self._starting: set[asyncio.Task[object]] = set()

    def accept(self, port_socket: socket.socket) -> None:
        room = max(MAX_CONNECTIONS - len(self._oldest_first) - len(self._starting), REQUESTS_PER_TURN)
        whole, unfinished = list[socket.socket](), deque[socket.socket]()
        with suppress(OSError):  # The queue is empty.
            for _ in range(MAX_ACCEPTS_PER_TURN):
                client = port_socket.accept()[0]
                (whole if b"\r\n\r\n" in (_peek(client) or b"") else unfinished).append(client)
                if len(unfinished) > room:
                    unfinished.popleft().close()
                if len(whole) == REQUESTS_PER_TURN:
                    break
        for client in (*unfinished, *whole):
            self._dispatch(client)

    def adopt(self, client: socket.socket) -> None:
        """Serve a connection in this process."""
        task = asyncio.create_task(asyncio.get_running_loop().connect_accepted_socket(self._new_connection, client))
        self._starting.add(task)
        task.add_done_callback(self._starting.discard)

    def close(self) -> None:
        for client in list(self._unread):
            self._drop(client)

    def _dispatch(self, client: socket.socket) -> None:
        """Serve or divert a connection. `divert` needs its first bytes, and browsers connect before they send any."""
        self._stop_waiting(client)
        if self._divert is None:
            self.adopt(client)
        elif (start := _peek(client)) is None:
            loop = asyncio.get_running_loop()
            loop.add_reader(client, self._dispatch, client)
            self._unread[client] = loop.call_later(CONNECTION_DEADLINE_S, self._drop, client)
            if len(self._unread) > MAX_CONNECTIONS:
                self._drop(next(iter(self._unread)))
        elif not start or self._divert(client, start):
            client.close()
        else:
            self.adopt(client)

    def _stop_waiting(self, client: socket.socket) -> None:
        if deadline := self._unread.pop(client, None):
            deadline.cancel()
            asyncio.get_running_loop().remove_reader(client)

    def _drop(self, client: socket.socket) -> None:
        self._stop_waiting(client)
        client.close()


def _peek(client: socket.socket) -> bytes | None:
    """Return what has come so far, which is empty if the client has gone, and None if it has sent nothing yet."""
    try:
        return client.recv(MAX_URL_BYTES, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except BlockingIOError:
        return None
    except OSError:
        return b""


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
