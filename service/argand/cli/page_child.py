"""A replica runs its page in a child process, and passes each browser's connection to it unread.

So the page and the metrics share one port, and a browser costs the replica only the work of accepting a connection.
The child gets its settings on standard input, where no other user can read them, and ends when its parent does.
"""

import asyncio
import logging
import os
import pickle
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from argand.cli.running import LogSettings, start_logging
from argand.kafka.runtime.stopping import cancel
from argand.web.listener import Divert, serving
from argand.web.server import PATHS

RESTART_S = 5  # A child that has ended is started again after this long.
STOP_S = 5  # A child that is asked to stop is killed after this long.
NICENESS = 10  # The page runs at a lower priority, so that it cannot slow the stream.

log = logging.getLogger(__name__)


@asynccontextmanager
async def page_in_child(*arguments: Any) -> AsyncIterator[Divert]:
    """Keep a child running `service_page` with these arguments, and yield a function that passes it connections."""
    own_end, childs_end = socket.socketpair()
    own_end.setblocking(False)

    def divert(client: socket.socket, start: bytes) -> bool:
        """Pass a connection to the child, unless the `start` of its request may be for the probes or the metrics."""
        path = start.partition(b" ")[2]
        if any(path.startswith(own) or own.startswith(path) for own in map(str.encode, PATHS)):
            return False
        try:
            return bool(socket.send_fds(own_end, [b"."], [client.fileno()]))
        except OSError:  # The socket to the child is full, so the replica answers.
            return False

    async def keep_running() -> None:
        while True:
            command = [sys.executable, "-P", "-m", __name__, str(childs_end.fileno())]
            child = await asyncio.create_subprocess_exec(
                *command, stdin=asyncio.subprocess.PIPE, pass_fds=[childs_end.fileno()]
            )
            try:
                await child.communicate(pickle.dumps((logging.getLogger().level, arguments)))
            except asyncio.CancelledError:
                own_end.close()
                await _wait_or_kill(child)
                raise
            log.warning(
                "the page's process ended with status %s, and starts again in %d s", child.returncode, RESTART_S
            )
            await asyncio.sleep(RESTART_S)

    with own_end, childs_end:
        running = asyncio.create_task(keep_running())
        try:
            yield divert
        finally:
            await cancel(running)


async def _wait_or_kill(child: asyncio.subprocess.Process) -> None:
    try:
        await asyncio.wait_for(child.wait(), STOP_S)
    except TimeoutError:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()


async def _serve(channel: socket.socket, arguments: tuple[Any, ...]) -> None:
    """In the child, serve each connection that arrives on the channel, until the parent closes that."""
    from argand.page.running import service_page

    parent_has_gone, loop = asyncio.Event(), asyncio.get_running_loop()
    async with service_page(*arguments) as app, serving(app) as acceptor:

        def receive() -> None:
            data, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
            for descriptor in descriptors:
                acceptor.adopt(socket.socket(fileno=descriptor))
            if not data:
                loop.remove_reader(channel)
                parent_has_gone.set()

        loop.add_reader(channel, receive)
        await parent_has_gone.wait()


def _main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # These reach the whole process group. The parent acts on them.
        signal.signal(number, signal.SIG_IGN)
    os.nice(NICENESS)
    level, arguments = pickle.load(sys.stdin.buffer)
    start_logging(LogSettings(log_level=logging.getLevelName(level).lower()))
    asyncio.run(_serve(socket.socket(fileno=int(sys.argv[1])), arguments))


if __name__ == "__main__":
    _main()
