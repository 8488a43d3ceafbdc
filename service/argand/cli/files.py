"""Opens a command's file of readings, with a progress bar, and writes its standard output."""

import io
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any, BinaryIO

import click

from argand.offline.batching import Batcher, EntryBlock, Row
from argand.readings.applying import Observer
from argand.readings.files.errors import FileError
from argand.readings.files.opening import PARQUET_START, FileReadings, open_readings
from argand.readings.files.order import Ordering
from argand.readings.files.settings import FileSettings
from argand.readings.reading import Line, Rejected

BUFFER_BYTES = 256 * 1024
LONG_FILE_BYTES = 1024 * 1024


def read_in_batches(
    file: BinaryIO,
    settings: FileSettings,
    handle: Callable[[EntryBlock], None],
    show_progress: bool = True,
    carry: str | None = None,
    observe: Observer | None = None,
    on_open: Callable[[Ordering], None] = lambda _: None,
    fewest_rows: Callable[[], int] = lambda: 0,
) -> list[str]:
    """Call `handle` on the file's rows, a batch at a time, and return the notes for the summary.

    Before the first batch, `on_open` is told whether the rows have been sorted. The rows of a pipe are handed over
    before each wait for more. A regular file causes no waits, so all its batches but the last have `fewest_rows`.
    """
    status = os.fstat(file.fileno())
    batcher = Batcher(handle, fewest_rows if stat.S_ISREG(status.st_mode) else lambda: 0)
    is_long = stat.S_ISREG(status.st_mode) and status.st_size > LONG_FILE_BYTES
    is_hidden = not (show_progress and is_long and sys.stderr.isatty())
    progress: Callable[..., Any] = partial(click.progressbar, file=sys.stderr, hidden=is_hidden)
    with ExitStack() as bars:
        source = _Watched(file, batcher.offer, bars.enter_context(progress(length=status.st_size)).update)
        try:
            with opened_file(file, settings, carry, observe, source) as opened:
                on_open(opened.ordering)
                parts: Iterable[Row | EntryBlock] = opened.parts
                if count := opened.ordering.count:  # The bytes have all been read, so a second bar follows the rows.
                    bars.close()
                    parts = bars.enter_context(progress(opened.rows, length=count, update_min_steps=count // 100))
                for part in parts:
                    batcher.add(part)
        finally:
            batcher.flush()
    return opened.notes


@contextmanager
def opened_file(
    file: BinaryIO,
    settings: FileSettings,
    carry: str | None = None,
    observe: Observer | None = None,
    source: io.RawIOBase | None = None,
    is_sample: bool = False,
) -> Iterator[FileReadings]:
    """Open a file's readings, or end the command with a one-line error. The bytes are read from `source`, if given."""
    is_at_start = file.seekable() and file.tell() == 0

    def spool(chunks: Iterator[bytes]) -> IO[bytes]:
        if is_at_start and os.pread(file.fileno(), len(PARQUET_START), 0) == PARQUET_START:
            return file
        try:
            copy = copies.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (the stack closes it)
            copy.writelines(chunks)
            copy.flush()
        except OSError as error:
            raise FileError(f"cannot copy the data to a temporary file (see TMPDIR): {error}") from None
        return copy

    stream: io.BufferedReader = io.BufferedReader(source or _Watched(file, lambda: None, lambda _: None), BUFFER_BYTES)
    with ExitStack() as copies:
        try:
            yield open_readings(stream, settings, spool, carry, observe, can_wait=file.seekable(), is_sample=is_sample)
        except FileError as error:
            raise click.ClickException(f"{file.name}: {error}") from None


def report_rejection(line: Line, rejected: Rejected) -> None:
    item = "" if rejected.item is None else f", item {rejected.item}"
    clear_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
    click.echo(f"{clear_bar}{line}{item}: rejected: {rejected.reason}", err=True)


class _Watched(io.RawIOBase):
    """Wraps a file, and makes a call before each read and another, with the count of bytes, after it."""

    def __init__(self, file: Any, before_read: Callable[[], None], after_read: Callable[[int], None]) -> None:
        self._file, self._before_read, self._after_read = file, before_read, after_read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._before_read()
        size: int = self._file.readinto1(buffer)
        self._after_read(size)
        return size


def write_output(data: bytes) -> None:
    """Write all the bytes to standard output. Under PYTHONUNBUFFERED, `sys.stdout.buffer` may write only some."""
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        output.write(data)
