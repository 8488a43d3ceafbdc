"""The files that commands open: readings, with progress, and checkpoints, written atomically."""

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

from argand.readings.applying import Observer
from argand.readings.columns import flattened, joined
from argand.readings.files.blocks import Block
from argand.readings.files.errors import FileError
from argand.readings.files.opening import PARQUET_START, FileReadings, open_readings
from argand.readings.files.order import Ordering
from argand.readings.files.settings import FileSettings
from argand.readings.reading import Entry, Line, Rejected

BUFFER_BYTES = 256 * 1024
LONG_FILE_BYTES = 1024 * 1024
SINGLES_IN_A_BLOCK = 5000

Row = tuple[Line, Entry]
Rows = Block[Line, Entry]


def read_in_batches(
    file: BinaryIO,
    settings: FileSettings,
    handle: Callable[[Rows], None],
    show_progress: bool = True,
    carry: str | None = None,
    observe: Observer | None = None,
    on_open: Callable[[Ordering], None] = lambda _: None,
    fewest_rows: Callable[[], int] = lambda: 0,
) -> list[str]:
    """Hand over all the rows read so far before each wait for more. Return the notes for the summary.

    Before the first rows, `on_open` is told whether they have been sorted. A regular file never has to be waited for,
    so all its batches but the last have at least `fewest_rows`.
    """
    status = os.fstat(file.fileno())
    batcher = _Batcher(handle, fewest_rows if stat.S_ISREG(status.st_mode) else lambda: 0)
    is_long = stat.S_ISREG(status.st_mode) and status.st_size > LONG_FILE_BYTES
    is_hidden = not (show_progress and is_long and sys.stderr.isatty())
    progress: Callable[..., Any] = partial(click.progressbar, file=sys.stderr, hidden=is_hidden)
    with ExitStack() as bars:
        source = _Watched(file, batcher.offer, bars.enter_context(progress(length=status.st_size)).update)
        try:
            with opened_file(file, settings, carry, observe, source) as opened:
                on_open(opened.ordering)
                parts: Iterable[Row | Rows] = opened.parts
                if count := opened.ordering.count:  # The bytes have all been read, so a second bar follows the rows.
                    bars.close()
                    parts = bars.enter_context(progress(opened.rows, length=count, update_min_steps=count // 100))
                for part in parts:
                    batcher.add(part)
        finally:
            batcher.flush()
    return opened.notes


class _Batcher:
    """It gathers single rows and blocks, in their order."""

    def __init__(self, handle: Callable[[Rows], None], fewest_rows: Callable[[], int]) -> None:
        self._handle, self._fewest_rows = handle, fewest_rows
        self._blocks: list[Rows] = []
        self._singles: list[Row] = []  # These come after the blocks.

    def add(self, part: Row | Rows) -> None:
        if isinstance(part, tuple):
            self._singles.append(part)
            if len(self._singles) == SINGLES_IN_A_BLOCK:
                self.offer()
        else:
            self.offer()
            self._blocks.append(part)
            self.offer()

    def offer(self) -> None:
        """Hand the rows over, if they are enough."""
        self._gather_singles()
        if sum(len(block.lines) for block in self._blocks) >= self._fewest_rows():
            self.flush()

    def flush(self) -> None:
        self._gather_singles()
        blocks, self._blocks = self._blocks, []
        if blocks:
            self._handle(Block(flattened(each.lines for each in blocks), joined(each.contents for each in blocks)))

    def _gather_singles(self) -> None:
        rows, self._singles = self._singles, []
        if rows:
            self._blocks.append(Block([line for line, _ in rows], [entry for _, entry in rows]))


@contextmanager
def opened_file(
    file: BinaryIO,
    settings: FileSettings,
    carry: str | None = None,
    observe: Observer | None = None,
    source: io.RawIOBase | None = None,
    is_sample: bool = False,
) -> Iterator[FileReadings]:
    """A file that cannot be read ends the command with one line. Its bytes come through `source`, if there is one."""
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
    """Through a buffer of our own, which writes all of it. Under PYTHONUNBUFFERED, Python's can stop short."""
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        output.write(data)
