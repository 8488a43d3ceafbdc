"""Keeps browsers from slowing the stream, which shares their event loop.

An answer is reused for a while, and all answers together get a fixed share of the time. Past that share,
requests wait and the stream does not.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

FRESH_S = 0.5
TIME_SHARE = 0.05
BURST_S = 0.25  # of work that may be done at once, after a quiet spell
SLICE_S = 0.02  # Long work lets the stream run this often.
MAX_KEPT = 64

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


class ResponseCache:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._kept: dict[Hashable, tuple[float, bytes]] = {}
        self._turn = asyncio.Lock()
        self._paid_until_s = 0.0
        self._idle_s = 0.0  # of the answer being built: time in which the stream was free to run

    async def get(self, name: Hashable, build: Callable[[], Awaitable[bytes]]) -> bytes:
        asked_s = self._clock()
        if (body := self._made_since(name, asked_s - FRESH_S)) is not None:
            return body
        async with self._turn:
            if (body := self._made_since(name, asked_s - FRESH_S)) is not None:
                return body
            await asyncio.sleep(max(0, self._paid_until_s - BURST_S / TIME_SHARE - self._clock()))
            start_s, self._idle_s = self._clock(), 0.0
            try:
                body = await build()
            finally:
                end_s = self._clock()
                self._paid_until_s = max(self._paid_until_s, start_s) + (end_s - start_s - self._idle_s) / TIME_SHARE
            self._kept.pop(name, None)
            self._kept[name] = end_s, body
            if len(self._kept) > MAX_KEPT:
                del self._kept[next(iter(self._kept))]
            return body

    async def in_slices(self, values: Iterable[Value]) -> list[Value]:
        """Collect values that take long to compute, and let the stream run in between."""
        collected, pause_s = [], self._clock() + SLICE_S
        for value in values:
            collected.append(value)
            if self._clock() >= pause_s:
                with self.waiting():
                    await asyncio.sleep(0)
                pause_s = self._clock() + SLICE_S
        return collected

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Time that a build spends in this block is not charged."""
        start_s = self._clock()
        try:
            yield
        finally:
            self._idle_s += self._clock() - start_s

    def charged(self, work: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
        """Work that is done for a build while it is `waiting`, and is charged all the same."""

        def timed(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
            start_s = self._clock()
            try:
                return work(*arguments, **keywords)
            finally:
                self._idle_s -= self._clock() - start_s

        return timed

    def _made_since(self, name: Hashable, since_s: float) -> bytes | None:
        kept = self._kept.get(name)
        return kept[1] if kept and kept[0] >= since_s else None
