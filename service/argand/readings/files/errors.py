"""This module defines the error that stops a whole file, whereas `Rejected` costs only one row."""

from collections.abc import Iterator
from typing import Any


class FileError(Exception):
    """The file cannot be read, or not without guessing. The message is one line, for the user."""


def deferred_error(failure: FileError | None) -> Iterator[Any]:
    """Return an empty iterator that raises the failure, if any. It is chained after the rows that could be read."""
    if failure:
        raise failure
    yield from ()
