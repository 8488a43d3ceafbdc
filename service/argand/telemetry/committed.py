"""Lets readers see an engine only when all that it has done is committed."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from argand.engine.view import EngineView

Answer = TypeVar("Answer")
Question = Callable[[EngineView], Answer]


class CommittedView:
    """While the engine is ahead of its last commit, questions wait for the next one. The stream never waits."""

    def __init__(self, view: EngineView) -> None:
        self._view = view
        self._waiting: list[Callable[[], None]] | None = None

    def hold(self) -> None:
        """Call this before the engine changes."""
        if self._waiting is None:
            self._waiting = []

    def release(self) -> None:
        """Call this once the changes have committed."""
        waiting, self._waiting = self._waiting or [], None
        for reply in waiting:
            reply()

    async def ask(self, question: Question[Answer]) -> Answer:
        if self._waiting is None:
            return question(self._view)
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()

        def reply() -> None:
            if not answer.done():  # the asker may have given up
                try:
                    answer.set_result(question(self._view))
                except Exception as error:  # the asker's fault, and no reason to stop the stream
                    answer.set_exception(error)

        self._waiting.append(reply)
        return await answer
