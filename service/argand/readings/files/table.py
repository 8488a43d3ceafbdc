"""The rows of a table, as readings."""

from collections.abc import Iterable, Iterator
from itertools import compress, dropwhile
from typing import Any

from argand.readings.files.columns import MIN_ROWS_TO_JUDGE, choose_columns
from argand.readings.files.head import Head, fit, is_blank
from argand.readings.files.lines import NumberedLine
from argand.readings.files.numbers import NumberReader, is_number, is_text, is_unknown
from argand.readings.files.records import split_records
from argand.readings.files.settings import FileSettings
from argand.readings.mapping import FieldMapping
from argand.readings.reading import Entry, Line, Rejected, quoted
from argand.readings.settings import ReadingSettings

TOTALS = frozenset({"Total", "TOTAL", "Totals", "Grand Total", "Sum", "Average", "Mean"})


class Table:
    def __init__(self, head: Head, settings: FileSettings, carry: str | None) -> None:
        self._head = head
        self._width = len(head.names)
        self._columns = columns = choose_columns(head, settings, carry)
        self._names = [column.name for column in columns.features]
        indexes = {column.index for column in columns.features}
        self._is_feature = [index in indexes for index in range(self._width)]
        self._all_are_features = all(self._is_feature)
        self._usual_first_cells = {cells[0] for _, cells in head.sample[:-1]}
        self._labels = [(name, column.index) for name, column in (("id", columns.id), ("key", columns.key)) if column]
        self._mapping = FieldMapping(ReadingSettings(key=None, ignore=()))  # the options have chosen the columns
        self._numbers = NumberReader(settings.decimal, head.separator)
        self._numbers.settle((line, cell) for line, cells in head.sample for cell in compress(cells, self._is_feature))
        self._never_numeric = {column.name for column in columns.features if not column.values}
        self._perhaps_numeric = columns.texts if len(head.sample) < MIN_ROWS_TO_JUDGE else []
        self.notes = head.notes + columns.notes

    def rows(self, lines: Iterable[NumberedLine]) -> Iterator[tuple[Line, Entry]]:
        body = dropwhile(lambda line: line[0] < self._head.first_line, lines)
        for number, cells in split_records(body, self._head.separator):
            line = Line(number)
            try:
                fitted = cells if len(cells) == self._width else self._fitted(cells)
                reading = self._mapping.reading(self._fields(fitted, line), line)
                if reading and (carried := self._columns.carried):
                    reading.carried = fitted[carried.index].strip() or None
                yield line, reading
            except Rejected as rejected:
                if not is_blank(cells) and not self._repeats_header(cells):
                    yield line, rejected

    def _fields(self, cells: list[str], line: Line) -> dict[str, Any]:
        if cells[0] in TOTALS and not any(map(is_text, cells[1:])) and cells[0] not in self._usual_first_cells:
            raise Rejected("bad_field", f"{quoted(cells[0])} sums up other rows and is not a reading")
        features = cells if self._all_are_features else list(compress(cells, self._is_feature))
        values = self._numbers.read_plain(features)
        if values is None or self._never_numeric:
            fields: dict[str, Any] = {"features": self._read_one_by_one(features)}
        else:
            fields = {"features": dict(zip(self._names, values, strict=False))}
        for name, index in self._labels:
            fields[name] = cells[index].strip() or None
        if time := self._columns.time:
            text = cells[time[0].index].strip()
            if not is_unknown(text):
                fields["ts"] = self._columns.spell_time(f"{text} {cells[time[1].index]}".strip() if time[1:] else text)
        if self._perhaps_numeric:
            self._warn_of_numbers(cells, line)
        return fields

    def _fitted(self, cells: list[str]) -> list[str]:
        if not cells:
            raise Rejected("malformed", "a quoted cell is not closed, or is too long")
        if fitted := fit(cells, self._width):
            return fitted
        raise Rejected("malformed", f"the row has {len(cells)} cell(s), but the table has {self._width} column(s)")

    def _read_one_by_one(self, cells: list[str]) -> dict[str, float | None]:
        features: dict[str, float | None] = {}
        for name, cell in zip(self._names, cells, strict=True):
            if name in self._never_numeric and not is_number(cell):
                features[name] = None  # so far it may as well be a column of occasional remarks
            else:
                self._never_numeric.discard(name)
                features[name] = self._numbers.read(name, cell)
        return features

    def _warn_of_numbers(self, cells: list[str], line: Line) -> None:
        """A live stream's columns are judged by very few rows, and the features cannot change afterwards."""
        for column in self._perhaps_numeric:
            if is_number(cells[column.index]):
                self._perhaps_numeric = [other for other in self._perhaps_numeric if other is not column]
                self.notes.append(f"Warning: {quoted(column.name)} was left out as text, but has a number on {line}.")

    def _repeats_header(self, cells: list[str]) -> bool:
        """As it does where files were joined end to end."""
        names = [name for cell in cells if (name := cell.strip().strip('\ufeff"'))]
        return bool(names) and names == [name for name in self._head.names if name]
