"""What the long-running commands share: logs, signals, and failures told in one line."""

import asyncio
import getpass
import logging
import os
import signal
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Literal

import click
from pydantic import BaseModel, Field

from argand.kafka.ports import describe


class LogSettings(BaseModel):
    log_level: Literal["debug", "info", "warning"] = Field("info", description="'debug' adds the Kafka client's log.")


def start_logging(settings: LogSettings) -> None:
    logging.basicConfig(level=settings.log_level.upper(), format="%(asctime)s %(levelname)s %(message)s")
    quiet_kafka_client(logging.INFO if settings.log_level == "debug" else logging.CRITICAL)


def quiet_kafka_client(level: int = logging.CRITICAL) -> None:
    """The client logs every retry as an error. Argand reports the failures that matter, once."""
    for name in ("aiokafka", "asyncio"):  # asyncio reports the futures that a failed client leaves behind
        logging.getLogger(name).setLevel(level)


def interrupt_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@contextmanager
def one_line_errors(*expected: type[Exception]) -> Iterator[None]:
    told: tuple[type[Exception], ...] = (OSError, *expected)
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has left, as `head` does; click ends quietly
    except told as error:
        raise click.ClickException(describe(error)) from None


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"run `pip install '.[{extra}]'` in Argand's folder"
        raise click.ClickException(f"this needs {error.name}: {advice}") from None


def run(main: Callable[[asyncio.Event], Awaitable[None]], *expected: type[Exception]) -> None:
    """Run `main`, setting its event on SIGTERM or SIGINT."""

    async def with_signals() -> None:
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        await main(stopping)

    with one_line_errors(*expected):
        asyncio.run(with_signals())


class Pace:
    """Spaces out work so that it averages `rate` items a second. A rate of 0 is no limit."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._due_s: float | None = None
        self.batch_size = max(1, min(round(rate / 100), 5000)) if rate else 5000

    async def admit(self, items: int) -> None:
        now_s = time.monotonic()
        # A stall is made up for, but with no more than a second's worth.
        start_s = now_s if self._due_s is None else max(self._due_s, now_s - 1)
        self._due_s = start_s + (items / self._rate if self._rate else 0)
        await asyncio.sleep(start_s - now_s)


def user_name() -> str:
    """Return who is running the command. A container's user may have a number and no name."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"
