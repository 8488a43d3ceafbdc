"""Deadlines for aiokafka's clients, which can wait for ever on a dead broker."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

DEADLINE_S = 20
CLOSE_DEADLINE_S = 2


def deadline() -> asyncio.Timeout:
    return asyncio.timeout(DEADLINE_S)


@asynccontextmanager
async def running(start: Callable[[], Awaitable[None]], *closers: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Start a client, and afterwards give each of its closers a short time to finish."""
    try:
        async with deadline():
            await start()
        yield
    finally:
        for close in closers:
            closing = asyncio.ensure_future(close())
            closing.add_done_callback(lambda done: done.cancelled() or done.exception())
            await asyncio.wait([closing], timeout=CLOSE_DEADLINE_S)
            closing.cancel()
