"""Gathers a file's rows into the batches that the engine takes."""

from collections.abc import Callable

from argand.readings.columns import flattened, joined
from argand.readings.files.blocks import Block
from argand.readings.reading import Entry, Line

SINGLES_IN_A_BLOCK = 5000

Row = tuple[Line, Entry]
EntryBlock = Block[Line, Entry]


class Batcher:
    """Takes single rows and blocks of rows, and calls `handle` with them in order, at least `fewest_rows` at a time."""

    def __init__(self, handle: Callable[[EntryBlock], None], fewest_rows: Callable[[], int]) -> None:
        self._handle, self._fewest_rows = handle, fewest_rows
        self._blocks: list[EntryBlock] = []
        self._singles: list[Row] = []  # These come after the blocks.

    def add(self, part: Row | EntryBlock) -> None:
        if isinstance(part, tuple):
            self._singles.append(part)
            if len(self._singles) == SINGLES_IN_A_BLOCK:
                self.offer()
        else:
            self.offer()
            self._blocks.append(part)
            self.offer()

    def offer(self) -> None:
        """Hand the rows over if there are enough of them."""
        self._gather_singles()
        if sum(len(block.lines) for block in self._blocks) >= self._fewest_rows():
            self.flush()

    def flush(self) -> None:
        """Hand the rows over, however few there are."""
        self._gather_singles()
        blocks, self._blocks = self._blocks, []
        if blocks:
            self._handle(Block(flattened(each.lines for each in blocks), joined(each.contents for each in blocks)))

    def _gather_singles(self) -> None:
        rows, self._singles = self._singles, []
        if rows:
            self._blocks.append(Block([line for line, _ in rows], [entry for _, entry in rows]))
