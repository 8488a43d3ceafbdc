"""The way in: a stream of bytes to its readings."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

from argand.readings.files.errors import FileError
from argand.readings.files.head import NoRows, find_head
from argand.readings.files.json_lines import JsonLines, is_json_lines
from argand.readings.files.lines import Lines
from argand.readings.files.settings import FileSettings
from argand.readings.files.table import Table
from argand.readings.reading import Entry, Line


@dataclass(frozen=True)
class FileReadings:
    """`rows` has one item for each data row, in order. `notes` is complete once they have all been taken."""

    rows: Iterator[tuple[Line, Entry]]
    notes: list[str]


def open_readings(stream: io.BufferedReader, settings: FileSettings, carry: str | None = None) -> FileReadings:
    """Wait for a header and one row, and no more. Both this and taking the rows may raise `FileError`.

    The column `carry` is no feature, and comes with each reading as text.
    """
    lines = Lines(stream)
    problem = FileError("the file is empty")
    while lines.extend_sample():
        try:
            reader = (
                JsonLines(settings, carry)
                if is_json_lines(lines.sample)
                else Table(find_head(lines.sample, settings), settings, carry)
            )
        except NoRows as error:
            problem = error
        else:
            return FileReadings(reader.rows(lines), reader.notes)
    raise problem
