"""The commands share these helpers for logging, signals, rate limits and errors of one line."""

import asyncio
import logging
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
    """Silence the Kafka client, which logs every retry as an error. Argand reports the failures that matter."""
    for name in ("aiokafka", "asyncio"):  # asyncio logs the futures that a failed client leaves behind.
        logging.getLogger(name).setLevel(level)


def interrupt_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@contextmanager
def one_line_errors(*expected: type[Exception]) -> Iterator[None]:
    """Turn an `OSError` or an expected error into a message of one line and exit status 1, with no traceback."""
    caught: tuple[type[Exception], ...] = (OSError, *expected)
    try:
        yield
    except BrokenPipeError:
        raise  # The reader of the output has left, as `head` does. Click then exits quietly.
    except caught as error:
        raise click.ClickException(describe(error)) from None


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into advice to install this optional extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"run `pip install '.[{extra}]'` in Argand's folder"
        raise click.ClickException(f"this needs {error.name}: {advice}") from None


def run(main: Callable[[asyncio.Event], Awaitable[None]], *expected: type[Exception]) -> None:
    """Run `main` in an event loop under `one_line_errors`, and set its event on SIGTERM or SIGINT."""

    async def with_signals() -> None:
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        await main(stopping)

    with one_line_errors(*expected):
        asyncio.run(with_signals())


class RateLimiter:
    """This spaces out work so that it averages `rate` items a second. A rate of 0 is no limit."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._due_s: float | None = None
        self.batch_size = max(1, min(round(rate / 100), 5000)) if rate else 5000

    async def admit(self, items: int) -> None:
        """Wait until a batch of this many items may start."""
        now_s = time.monotonic()
        # After a stall the work catches up, but by at most one second's worth.
        start_s = now_s if self._due_s is None else max(self._due_s, now_s - 1)
        self._due_s = start_s + (items / self._rate if self._rate else 0)
        await asyncio.sleep(start_s - now_s)
