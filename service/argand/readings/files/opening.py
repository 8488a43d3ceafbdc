"""The way in: a stream of bytes to its readings."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import IO

from argand.readings.files.documents import document_items, opens_document
from argand.readings.files.errors import FileError
from argand.readings.files.fields import Observer
from argand.readings.files.head import NoRows, find_head
from argand.readings.files.lines import Lines, as_text, plain_chunks
from argand.readings.files.message_lines import decoded, is_influx, is_json_lines
from argand.readings.files.messages import Messages
from argand.readings.files.order import Ordering, in_time_order, sampled, watched
from argand.readings.files.settings import FileSettings
from argand.readings.files.table import Table
from argand.readings.files.workbook import WORKBOOK_STARTS, sheet_as_text
from argand.readings.influx import decode_influx
from argand.readings.messages import decode_json
from argand.readings.reading import Entry, Line

PARQUET_START = b"PAR1\x15"  # the magic, and the byte that opens any page: a table's first column may be PAR1
INFLUX_SAMPLE_LINES = 40

# Makes a file that can be read in any order out of a stream's bytes. Parquet has its schema at the end.
Spool = Callable[[Iterator[bytes]], IO[bytes]]


@dataclass(frozen=True)
class FileReadings:
    """`rows` has an item for each data row or item of a batch. `notes` tells of those that have been taken."""

    rows: Iterator[tuple[Line, Entry]]
    reader: Table | Messages
    remarks: list[str] = field(default_factory=list)
    ordering: Ordering = field(default_factory=Ordering)

    @property
    def notes(self) -> list[str]:
        return self.reader.notes + self.remarks


def open_readings(
    stream: io.BufferedReader,
    settings: FileSettings,
    spool: Spool,
    carry: str | None = None,
    observe: Observer | None = None,
    can_wait: bool = False,
    is_sample: bool = False,
) -> FileReadings:
    """Open a stream of readings. Both this and taking the rows may raise `FileError`.

    The column `carry` is no feature, and comes with each reading as text. A file that `can_wait` for its end is read
    as far as it takes to put it in time order, unless only a sample is wanted. On any other, this waits for a header
    and one row, and no more.
    """
    if settings.format == "avro":
        raise FileError("--format avro is for topics; a file is a table, JSON Lines, Influx lines or Parquet")
    if settings.key_header:
        raise FileError("--key-header is for topics, as a file has no Kafka headers; --key names a field")
    opened = _open(plain_chunks(stream), settings, spool, carry, observe)
    if not can_wait:
        return replace(opened, rows=watched(opened.rows, opened.remarks))
    if is_sample:
        return replace(opened, rows=sampled(opened.rows, opened.remarks))
    rows, ordering = in_time_order(opened.rows, opened.remarks)
    return replace(opened, rows=rows, ordering=ordering)


def _open(
    rest: Iterator[bytes], settings: FileSettings, spool: Spool, carry: str | None, observe: Observer | None
) -> FileReadings:
    start = b""
    for chunk in rest:
        start += chunk
        if not any(len(start) < len(magic) and magic.startswith(start) for magic in (PARQUET_START, *WORKBOOK_STARTS)):
            break
    chunks = chain([start], rest)
    if start.startswith(PARQUET_START):
        from argand.readings.files.parquet import Parquet

        parquet = Parquet(spool(chunks))
        messages = Messages("Parquet", parquet.completed(settings), carry, observe)
        return FileReadings(messages.rows(parquet.messages()), messages)
    if start.startswith(WORKBOOK_STARTS):
        sheet, note = sheet_as_text(b"".join(chunks))
        return replace(_open_text(Lines(iter([sheet])), settings, carry, observe), remarks=[note])
    texts = as_text(chunks, settings.encoding)
    first = next(texts, "")
    if opens_document(first):
        messages = Messages("one JSON document", settings, carry, observe)
        items = document_items(chain([first], texts), is_array=first.lstrip().startswith("["))
        return FileReadings(messages.rows(items), messages)
    return _open_text(Lines(chain([first], texts)), settings, carry, observe)


def _open_text(lines: Lines, settings: FileSettings, carry: str | None, observe: Observer | None) -> FileReadings:
    problem = FileError("the file is empty")
    while lines.extend_sample():
        if settings.format != "influx" and is_json_lines(lines.sample):
            messages = Messages("JSON Lines", settings, carry, observe)
            return FileReadings(messages.rows(decoded(lines, decode_json)), messages)
        if settings.format == "influx" or is_influx(line.encode() for _, line in lines.sample[:INFLUX_SAMPLE_LINES]):
            messages = Messages("Influx line protocol", settings, carry, observe)
            points = (line for line in lines if not line[1].lstrip().startswith("#"))
            return FileReadings(messages.rows(decoded(points, decode_influx)), messages)
        try:
            table = Table(find_head(lines.sample, settings), settings, carry, observe)
        except NoRows as error:
            problem = error
        else:
            return FileReadings(table.rows(lines), table)
    raise problem
