"""The rows of a table, as readings."""

import math
from array import array
from collections.abc import Iterable, Iterator

from argand.readings.features import read_features
from argand.readings.files.columns import Column, choose_columns
from argand.readings.files.dates import zone_ms
from argand.readings.files.fields import Field, Observer, Role
from argand.readings.files.head import ANNOTATIONS, Head, fit, is_blank
from argand.readings.files.lines import NumberedLine
from argand.readings.files.numbers import UNKNOWN, NumberReader, is_number, is_text, is_unknown, meanings
from argand.readings.files.records import split_records
from argand.readings.files.settings import FileSettings
from argand.readings.mapping import FieldMapping
from argand.readings.reading import MAX_TEXT_LENGTH, Entry, Layout, Line, Reading, Rejected, quoted
from argand.readings.settings import ReadingSettings
from argand.readings.shapes import is_good
from argand.readings.times import epoch_ms

TOTALS = frozenset({"Total", "TOTAL", "Totals", "Grand Total", "Sum", "Average", "Mean"})
MAX_QUALITIES_NOTED = 5
SURE_AFTER_ROWS = 10
QUALITIES = dict.fromkeys(UNKNOWN, None) | {"true": True, "false": False}


class Table:
    def __init__(self, head: Head, settings: FileSettings, carry: str | None, observe: Observer | None) -> None:
        self._head, self._observe = head, observe
        self._width = len(head.names)
        self._columns = columns = choose_columns(head, settings, carry)
        self._names = [column.name for column in columns.features]
        self._layout = Layout.shared(len(self._names), tuple(self._names), False)
        self._indexes = [column.index for column in columns.features]
        self._all_are_features = self._indexes == list(range(self._width))
        self._roles: dict[int, Role] = {column.index: role for role, used in columns.roles().items() for column in used}
        self._usual_first_cells = {cells[0] for _, cells in head.sample[:-1]}
        self._sensors = FieldMapping(ReadingSettings(sensor="name", feature=settings.feature, ignore=settings.ignore))
        self._noted_qualities: set[str] = set()
        self._numbers = NumberReader(settings.decimal, head.separator)
        self._numbers.settle((line, cells[index]) for line, cells in head.sample for index in self._indexes)
        self._never_numeric = {column.name for column in columns.features if not column.values}
        self._perhaps_numeric = columns.texts if len(head.sample) < SURE_AFTER_ROWS else []
        self._zone_ms = zone_ms(columns.time[-1].name, columns.time[-1].values) if columns.time else 0
        self.notes = head.notes + columns.notes

    def rows(self, lines: Iterable[NumberedLine]) -> Iterator[tuple[Line, Entry]]:
        body = (line for line in lines if line[0] >= self._head.first_line and not line[1].startswith(ANNOTATIONS))
        for number, cells in split_records(body, self._head.separator):
            line = Line(number)
            try:
                fitted = cells if len(cells) == self._width else self._fitted(cells)
                reading = self._reading(fitted, line)
                if reading and (carried := self._columns.carried):
                    reading.carried = fitted[carried.index].strip() or None
                if self._observe and not self._observe({c.name: self._field(c, fitted) for c in self._columns.every}):
                    self._observe = None
                yield line, reading
            except Rejected as rejected:
                if not is_blank(cells) and not self._repeats_header(cells):
                    yield line, rejected

    def _reading(self, cells: list[str], line: Line) -> Reading | None:
        if cells[0] in TOTALS and not any(map(is_text, cells[1:])) and cells[0] not in self._usual_first_cells:
            raise Rejected("bad_field", f"{quoted(cells[0])} sums up other rows and is not a reading")
        columns = self._columns
        own_id = _label(columns.id, cells) if columns.id else None
        key = _label(columns.key, cells) if columns.key else None
        if columns.tags:
            key = ",".join(_label(column, cells) or "" for column in columns.tags)[:MAX_TEXT_LENGTH]
        if columns.sensor:
            return self._piece(columns.sensor, cells, line, own_id, key)
        features = cells if self._all_are_features else [cells[index] for index in self._indexes]
        plain = self._numbers.read_plain(features)
        if plain is None or self._never_numeric:
            layout, values = read_features(self._read_one_by_one(features))
        else:
            layout, values = self._layout, array("d", plain)
        if self._perhaps_numeric:
            self._warn_of_numbers(cells, line)
        return Reading(layout, values, own_id, key, self._time(cells) if columns.time else None, line)

    def _piece(
        self, sensor: Column, cells: list[str], line: Line, own_id: str | None, key: str | None
    ) -> Reading | None:
        """The mapping says whether the value counts, and only then is it read: a bad one is often not a number."""
        if (name := _label(sensor, cells)) is None:
            raise Rejected("bad_field", f"column {quoted(sensor.name)} names no sensor")
        quality = cells[self._columns.quality.index].strip().lower() if self._columns.quality else ""
        is_known = is_good(
            QUALITIES.get(quality, quality), self._columns.quality.name if self._columns.quality else None
        )
        message = {"name": name, "value": 0, "quality": is_known, "id": own_id}
        piece = self._sensors.reading(message, line, key, self._time(cells) if self._columns.time else None)
        if piece and not math.isnan(piece.values[0]):
            value = self._numbers.read(name, next(filter(None, (cells[i].strip() for i in self._indexes)), ""))
            piece.values[0] = math.nan if value is None else value
        elif piece and quality not in self._noted_qualities and len(self._noted_qualities) < MAX_QUALITIES_NOTED:
            self._noted_qualities.add(quality)
            self.notes.append(f"Values of the quality {quoted(quality)} are unknown, first on {line}.")
        return piece

    def _time(self, cells: list[str]) -> int | None:
        time = self._columns.time
        if is_unknown(text := cells[time[0].index].strip()):
            return None
        text = f"{text} {cells[time[1].index]}".strip() if time[1:] else text
        return epoch_ms(self._columns.spell_time(text)) - self._zone_ms

    def _field(self, column: Column, cells: list[str]) -> Field:
        cell, role = cells[column.index].strip(), self._roles.get(column.index, "left out")
        if is_unknown(cell):
            return Field(None, role)
        return Field(
            cell if role in ("key", "id") else meanings(cell).get(self._numbers.decimal or "point", cell), role
        )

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


def _label(column: Column, cells: list[str]) -> str | None:
    if len(text := cells[column.index].strip()) > MAX_TEXT_LENGTH:
        raise Rejected("too_large", f"column {quoted(column.name)} is longer than {MAX_TEXT_LENGTH} characters")
    return text or None
