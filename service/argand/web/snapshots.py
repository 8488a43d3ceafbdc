"""Keeps browsers from slowing the stream, which shares their event loop.

An answer is reused for a while, and all answers together get a fixed share of the time. Past that share,
requests wait and the stream does not.
"""

import asyncio
import time
from collections.abc import Callable, Hashable

FRESH_S = 0.5
TIME_SHARE = 0.05
BURST_S = 0.25  # of work that may be done at once, after a quiet spell
MAX_KEPT = 64


class Snapshots:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._kept: dict[Hashable, tuple[float, bytes]] = {}
        self._turn = asyncio.Lock()
        self._paid_until_s = 0.0

    async def get(self, name: Hashable, build: Callable[[], bytes]) -> bytes:
        asked_s = self._clock()
        if (body := self._made_since(name, asked_s - FRESH_S)) is not None:
            return body
        async with self._turn:
            if (body := self._made_since(name, asked_s - FRESH_S)) is not None:
                return body
            await asyncio.sleep(max(0, self._paid_until_s - BURST_S / TIME_SHARE - self._clock()))
            start_s = self._clock()
            try:
                body = build()
            finally:
                end_s = self._clock()
                self._paid_until_s = max(self._paid_until_s, start_s) + (end_s - start_s) / TIME_SHARE
            self._kept.pop(name, None)
            self._kept[name] = end_s, body
            if len(self._kept) > MAX_KEPT:
                del self._kept[next(iter(self._kept))]
            return body

    def _made_since(self, name: Hashable, since_s: float) -> bytes | None:
        kept = self._kept.get(name)
        return kept[1] if kept and kept[0] >= since_s else None
