"""This module tells a table's rows from its other lines, such as repeated headers, totals and further tables."""

from collections.abc import Iterator

from argand.readings.files.blocks import Block, Parts
from argand.readings.files.head import ANNOTATIONS, Head, fit, is_blank, is_header
from argand.readings.files.lines import NumberedLine
from argand.readings.files.numbers import is_text
from argand.readings.files.records import split_records
from argand.readings.files.regular_lines import RegularLines
from argand.readings.reading import Rejected, quoted

TOTALS = frozenset({"Total", "TOTAL", "Totals", "Grand Total", "Sum", "Average", "Mean"})

Cells = list[str] | Rejected


class TableRows:
    """It splits the lines below a table's head into rows, and keeps track of where other tables begin."""

    def __init__(self, head: Head) -> None:
        self._head, self._own_names = head, [name for name in head.names if name]
        self._names = frozenset(self._own_names)
        self._suspect_first_cells = TOTALS | self._names  # A line that starts with one of these may not be a row.
        self._first_cells = {cells[0] for _, cells in head.sample[:-1]}
        self._last_line = head.first_line
        self._other_table = 0  # While the lines belong to another table, this is the line on which it began.

    def parts(self, batches: Iterator[list[NumberedLine]]) -> Parts[int, Cells]:
        """Yield each row's line with a cell for each column, or with the reason why it is no row of this table."""
        bodies = map(self._body, batches)
        for body in bodies:
            if block := self._as_block(body):
                self._last_line = block.lines[-1]
                yield block
                continue
            for line, cells in split_records(body, self._head.separator, bodies):
                if (row := self._row(line, cells)) is not None:
                    yield line, row

    def _body(self, batch: list[NumberedLine]) -> list[NumberedLine]:
        first_line = self._head.first_line
        return [line for line in batch if line[0] >= first_line and not line[1].startswith(ANNOTATIONS)]

    def _as_block(self, body: list[NumberedLine]) -> Block[int, Cells] | None:
        """Return the lines as a block if each of them is plainly a row of this table, so that `_row` is not needed."""
        lines = range(self._last_line + 1, self._last_line + 1 + len(body))
        if self._other_table or not body or (body[0][0], body[-1][0]) != (lines[0], lines[-1]):
            return None
        if (rows := RegularLines.of([text for _, text in body], self._head.separator, len(self._head.names))) is None:
            return None
        firsts, lasts = rows.end_cells()
        if not (self._suspect_first_cells.isdisjoint(firsts) and self._names.isdisjoint(lasts)):
            return None
        with_gaps = (_names_in(rows[row]) for row, first in enumerate(firsts) if not first) if "" in firsts else ()
        return Block(lines, rows) if all(cells and self._names.isdisjoint(cells) for cells in with_gaps) else None

    def _row(self, line: int, cells: list[str]) -> Cells | None:
        """Return a line's cells, or its rejection, or None if it is blank or repeats the header."""
        width, names = len(self._head.names), self._names
        follows_gap, self._last_line = line > self._last_line + 1, line
        if len(cells) == width and not (follows_gap or self._other_table):
            first = cells[0].strip()
            if first and first not in self._suspect_first_cells and cells[-1].strip() not in names:
                return cells
        if is_blank(cells):
            self._last_line = 0
            return None
        if self._own_names and _names_in(cells) == self._own_names:  # Files have been joined end to end.
            self._other_table = 0
            return None
        if not self._other_table and (follows_gap or not names.isdisjoint(cells)) and is_header(cells):
            self._other_table = line
        if self._other_table:
            return Rejected("malformed", f"it belongs to another table, which begins on line {self._other_table}")
        if not cells:
            return Rejected("malformed", "a quoted cell is not closed, or is too long")
        if not (fitted := fit(cells, width)):
            return Rejected("malformed", f"the row has {len(cells)} cell(s), but the table has {width} column(s)")
        if cells[0] in TOTALS and cells[0] not in self._first_cells and not any(map(is_text, cells[1:])):
            return Rejected("bad_field", f"{quoted(cells[0])} sums up other rows and is not a reading")
        return fitted


def _names_in(cells: list[str]) -> list[str]:
    return [name for cell in cells if (name := cell.strip().strip('\ufeff"'))]
