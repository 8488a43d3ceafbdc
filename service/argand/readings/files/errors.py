"""The failure that costs a whole file, where `Rejected` costs one row."""

from collections.abc import Iterator
from typing import Any


class FileError(Exception):
    """The file cannot be read, or not without guessing. The message is one line, for the user."""


def raising(failure: FileError | None) -> Iterator[Any]:
    """The rows before the damage in a file still count, so this follows them."""
    if failure:
        raise failure
    yield from ()
