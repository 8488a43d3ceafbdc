"""This module sorts more tuples than fit in memory, by an external merge sort."""

import heapq
import os
import pickle
import tempfile
import weakref
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import Any

from argand.readings.files.errors import FileError

RUN_BYTES = 8 * 1024 * 1024  # When the tuples in memory come to this size, they are sorted and written out as a run.
TUPLE_BYTES = 300  # This is about what a tuple of small objects takes in memory.
FAN_IN = 128  # This many runs are merged at once, and a run has this many blocks, so a merge holds one run's worth.

Item = tuple[Any, ...]


class ExternalSort:
    """It keeps tuples in sorted runs. All but the last are in a file in TMPDIR, which is deleted with this object."""

    def __init__(self) -> None:
        self._items: list[Item] = []
        self._bytes = 0
        self._runs: list[Sequence[int]] = []  # Each has the offsets at which its blocks begin and end.
        self._block_items = RUN_BYTES

    def add(self, items: Sequence[Item], payload_bytes: int) -> None:
        """Take in some tuples, whose large members come to `payload_bytes` in all."""
        self._items += items
        self._bytes += payload_bytes + TUPLE_BYTES * len(items)
        if self._bytes >= RUN_BYTES:
            run, self._items, self._bytes = sorted(self._items), [], 0
            self._block_items = min(self._block_items, len(run) // FAN_IN + 1)
            self._runs.append(self._write(run))

    def runs(self) -> list[Iterable[Item]]:
        """Return the sorted runs, in the order in which their tuples were added."""
        return [*map(self._read, self._runs), sorted(self._items)]

    def merged(self) -> Iterable[Item]:
        """Return all the tuples in order. After this, `runs` no longer tells when they were added."""
        while len(self._runs) > FAN_IN:
            self._runs = [*self._runs[FAN_IN:], self._write(heapq.merge(*map(self._read, self._runs[:FAN_IN])))]
        return heapq.merge(*self.runs())

    @cached_property
    def _descriptor(self) -> int:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (the finalizer closes it)
        weakref.finalize(self, file.close)
        return file.fileno()

    def _write(self, run: Iterable[Item]) -> Sequence[int]:
        items = iter(run)
        with _as_file_error(), open(self._descriptor, "ab", closefd=False) as file:
            offsets = array("q", [file.tell()])
            while block := list(islice(items, self._block_items)):
                offsets.append(offsets[-1] + file.write(pickle.dumps(block)))
        return offsets

    def _read(self, offsets: Sequence[int]) -> Iterator[Item]:
        return chain.from_iterable(self._block(start, end) for start, end in pairwise(offsets))

    def _block(self, start: int, end: int) -> list[Item]:
        with _as_file_error():
            block: list[Item] = pickle.loads(os.pread(self._descriptor, end - start, start))
        return block


@contextmanager
def _as_file_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot sort the rows in a temporary file (see TMPDIR): {error}") from None
