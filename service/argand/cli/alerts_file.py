"""Writes the file of `--alerts`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from argand.engine.results import encode
from argand.machines.alerts import Alert
from argand.storage import Write, writing


@contextmanager
def alerts_file(path: Path | None, is_live: bool) -> Iterator[Callable[[list[Alert]], None]]:
    """Yield a function that adds alerts to the file. A run that never calls it leaves the old file alone.

    The file is replaced when the checkpoint would be: at the end of the input, or on a stop signal. Live input may
    never end and cannot be read again, so its alerts are written in place as they come.
    """
    with ExitStack() as stack:

        @cache
        def opened(path: Path) -> Write:
            return stack.enter_context(writing(path, in_place=is_live))

        def add(alerts: list[Alert]) -> None:
            if path:
                opened(path)(b"".join(encode(alert) + b"\n" for alert in alerts))

        try:
            yield add
        except KeyboardInterrupt:
            stack.close()
            raise
