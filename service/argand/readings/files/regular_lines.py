"""This module parses many regular lines at once with Arrow. Such a line is one row, with one cell for each column."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, overload

import numpy as np

from argand.readings.columns import Column
from argand.readings.files.numbers import UNKNOWN
from argand.readings.files.records import SPACES, split_line

MIN_LINES = 128  # Arrow has a cost for each column, which fewer lines do not repay.
NULLS = sorted({spelling for word in UNKNOWN for spelling in (word, word.upper(), word.title())})
NO_MARK = "\x01"  # Arrow needs a decimal mark, and neither may be read until the file has shown its own.
DECIMAL_MARKS = {"point": ".", "comma": ",", None: NO_MARK}


class RegularLines(Sequence[list[str]]):
    """These are consecutive regular lines. Each item is the cells of one line."""

    def __init__(self, texts: Sequence[str], separator: str, width: int) -> None:
        self._texts, self._separator, self._width = texts, separator, width

    @classmethod
    def of(cls, texts: Sequence[str], separator: str, width: int) -> "RegularLines | None":
        """Return None unless the lines are many, and every quote is at one end of a cell that holds no separator."""
        if (
            len(texts) < MIN_LINES
            or separator == SPACES
            or set(map(str.count, texts, repeat(separator))) != {width - 1}
        ):
            return None
        if NO_MARK in (text := "\n".join(texts)):
            return None
        if quotes := text.count('"'):
            if max(map(len, texts)) > csv.field_size_limit():  # `split_line` may refuse such a line.
                return None
            ends = re.escape(separator) + "\n"
            if 2 * len(re.findall(f'"(?<![^{ends}]")[^"{ends}]*"(?![^{ends}])', text)) != quotes:
                return None
        return cls(texts, separator, width)

    def __len__(self) -> int:
        return len(self._texts)

    def __iter__(self) -> Iterator[list[str]]:
        return map(split_line, self._texts, repeat(self._separator))

    @overload
    def __getitem__(self, rows: int) -> list[str]: ...
    @overload
    def __getitem__(self, rows: slice) -> "RegularLines": ...
    def __getitem__(self, rows: int | slice) -> "list[str] | RegularLines":
        if isinstance(rows, slice):
            return RegularLines(self._texts[rows], self._separator, self._width)
        return split_line(self._texts[rows], self._separator)

    def end_cells(self) -> tuple[list[str], list[str]]:
        """Return each line's first cell and each one's last, without their quotes and spaces."""
        texts, separator = self._texts, self._separator
        firsts = [text.partition(separator)[0].strip('"').strip() for text in texts]
        lasts = [text.rpartition(separator)[2].strip('"').strip() for text in texts]
        return firsts, lasts

    def columns(self, numbers_at: list[int], texts_at: list[int], decimal: str | None) -> dict[int, Column] | None:
        """Return some columns by their places, or None if a cell that should be a number is not a plain one."""
        import pyarrow as pa  # It is slow to load, and a short file does without it.
        from pyarrow import csv as arrow_csv

        kinds = dict.fromkeys(map(str, numbers_at), pa.float64()) | dict.fromkeys(map(str, texts_at), pa.string())
        data, names = "\n".join(self._texts).encode(), list(map(str, range(self._width)))
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(b"\n" + data),  # Arrow would drop a byte order mark at the very start.
                arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 2, column_names=names),
                arrow_csv.ParseOptions(delimiter=self._separator),
                arrow_csv.ConvertOptions(
                    column_types=kinds,
                    include_columns=list(kinds),
                    null_values=NULLS,
                    decimal_point=DECIMAL_MARKS[decimal],
                ),
                pa.system_memory_pool(),
            )
        except pa.ArrowInvalid:
            return None
        columns: dict[int, Column] = {place: table[str(place)].to_pylist() for place in texts_at}
        return columns | {place: _floats(table[str(place)].combine_chunks()) for place in numbers_at}


def _floats(column: Any) -> Column:
    """Return an Arrow column as floats, with NaN for null. Arrow's own conversion would import pandas if it could."""
    validity, cells = column.buffers()
    numbers = np.frombuffer(cells, np.float64, len(column))
    if not column.null_count:
        return numbers
    return np.where(
        np.unpackbits(np.frombuffer(validity, np.uint8), count=len(column), bitorder="little"), numbers, np.nan
    )
