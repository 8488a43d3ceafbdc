"""Prints the results of `argand map` in the order of the file's rows."""

from collections.abc import Sequence
from itertools import count, islice
from typing import cast

from argand.cli.files import write_output
from argand.engine.results import Result, encode_lines
from argand.offline.run import keeps_row_order
from argand.readings.files.order import Ordering
from argand.readings.files.sorting import ExternalSort
from argand.readings.reading import Line

LINES_AT_ONCE = 1000


class ResultPrinter:
    """Results are printed as they come, except those of a sorted file, which are held until `finish`."""

    def __init__(self) -> None:
        self._held: ExternalSort | None = None
        self._numbers = count()

    def begin(self, ordering: Ordering) -> None:
        if keeps_row_order(ordering):
            self._held = ExternalSort()

    def add(self, results: Sequence[Result]) -> None:
        if self._held is None:
            write_output(encode_lines(results))
            return
        texts = encode_lines(results).splitlines(keepends=True)
        sources = cast(list[Line], [result.source for result in results])
        items = [(at.line, at.item or 0, next(self._numbers), text) for at, text in zip(sources, texts, strict=True)]
        self._held.add(items, sum(map(len, texts)))

    def finish(self) -> None:
        """Print the results that are held. A second call prints nothing."""
        held, self._held = self._held, None
        items = iter(held.merged() if held else ())
        while texts := [item[-1] for item in islice(items, LINES_AT_ONCE)]:
            write_output(b"".join(texts))
