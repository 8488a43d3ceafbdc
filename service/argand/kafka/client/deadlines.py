"""This module puts deadlines on aiokafka's calls. With the broker down, its commit and its `stop()` never return.

A commit that is cancelled at its deadline may still happen. A restore finds out from the state topic whether it did.
"""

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
