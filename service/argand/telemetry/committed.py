"""Lets readers see an engine only when all that it has done is committed."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, TypeVar

from argand.engine.view import EngineView, Totals

TOTALS_REUSE_S_A_MAP = 0.0001  # about a hundred times as long as counting takes

Answer = TypeVar("Answer")
Question = Callable[[EngineView], Answer]


class CommittedView:
    """While the engine is ahead of its last commit, questions wait for the next one. The stream never waits."""

    def __init__(self, view: EngineView) -> None:
        self._view = view
        self._waiting: dict[asyncio.Future[Any], Question[Any]] | None = None
        self._totals, self._totals_due_s = view.totals(), 0.0

    @property
    def is_awaited(self) -> bool:
        """Whether a question is waiting for the next commit."""
        return bool(self._waiting)

    def hold(self) -> None:
        """Call this before the engine changes."""
        if self._waiting is None:
            self._waiting = {}

    def release(self) -> None:
        """Call this once the changes have committed."""
        waiting, self._waiting = self._waiting or {}, None
        self.totals()
        for answer, question in waiting.items():
            if not answer.done():  # the asker may have given up
                try:
                    answer.set_result(question(self._view))
                except Exception as error:  # the asker's fault, and no reason to stop the stream
                    answer.set_exception(error)

    def abandon(self) -> None:
        """Call this when the engine is dropped."""
        for answer in self._waiting or ():
            if not answer.done():
                answer.set_exception(TimeoutError("the commit never came"))

    def totals(self) -> Totals:
        """Metrics must answer while the broker is away, so these do not wait. They are from a recent commit."""
        if self._waiting is None and (now_s := time.monotonic()) >= self._totals_due_s:
            self._totals = self._view.totals()
            self._totals_due_s = now_s + TOTALS_REUSE_S_A_MAP * self._totals.maps
        return self._totals

    async def ask(self, question: Question[Answer]) -> Answer:
        if (waiting := self._waiting) is None:
            return question(self._view)
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        waiting[answer] = question
        try:
            return await answer
        finally:
            del waiting[answer]  # While a commit hangs, abandoned questions would otherwise pile up.
