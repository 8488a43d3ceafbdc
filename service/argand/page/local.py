"""This module fills the page's database straight from an engine, with no Kafka. The demo and reports use it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from argand.engine.commands import Command, Reply
from argand.engine.engine import Engine
from argand.engine.output import Output
from argand.engine.view import EngineView
from argand.page.store.database import Database, opened
from argand.summaries.messages import Action, Events, Received, action_of
from argand.summaries.summariser import Origin, Summariser

MAX_BYTES = 1e9  # This bounds a temporary database.


class LocalHistory:
    """This summarises an engine's outputs, and writes the records that a service would send through Kafka."""

    def __init__(self, database: Database, view: EngineView, finest_ms: int) -> None:
        self.database, self.summariser = database, Summariser(view, Origin(), finest_ms)
        self._events: list[Received] = []

    def add(self, output: Output, actions: Sequence[Action] = ()) -> None:
        self.summariser.add(output, actions)
        if output.alerts or actions:
            self._events.append(Received(Events(0, output.alerts, list(actions)), _now_ms()))

    def write(self, now_s: float) -> None:
        """Put all that has been added into the database."""
        events, self._events = self._events, []
        self.database.add([Received(self.summariser.take(now_s), _now_ms()), *events])


async def execute_locally(engine: Engine, history: LocalHistory, commands: list[Command]) -> list[list[Reply | None]]:
    """Apply commands to the engine and record them. Return the replies as a service with one shard would."""
    replies = []
    for command in commands:
        now_ms = _now_ms()
        output = engine.execute(command, now_ms)
        assert output.reply is not None
        action = action_of(command, output.reply, now_ms)
        history.add(output, [action] if action else [])
        replies.append(list[Reply | None]([output.reply]))
    history.write(time.monotonic())
    return replies


@contextmanager
def temporary_database() -> Iterator[Database]:
    with TemporaryDirectory(prefix="argand-") as folder, opened(Path(folder), "history", MAX_BYTES) as database:
        yield database


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
