"""Works out which kind of file a stream of bytes is, and opens its readings."""

import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import IO, Any

from argand.readings.applying import Observer
from argand.readings.files.blocks import Parts, Unpacker
from argand.readings.files.checking import RecordSource, check_and_read
from argand.readings.files.documents import document_messages, opens_document
from argand.readings.files.errors import FileError
from argand.readings.files.head import NoRows, find_head
from argand.readings.files.lines import MAX_LINE_LENGTH, Lines, as_text, plain_chunks
from argand.readings.files.message_lines import decoded, is_influx, is_json_lines
from argand.readings.files.notes import field_notes
from argand.readings.files.order import Ordering, for_preview, in_time_order, warning_if_unsorted
from argand.readings.files.settings import FileSettings
from argand.readings.files.table import Table
from argand.readings.files.table_rows import TableRows
from argand.readings.files.workbook import WORKBOOK_STARTS, sheet_as_text
from argand.readings.formats.influx import decode_influx
from argand.readings.formats.json_text import decode_json
from argand.readings.mapping import FieldMapping
from argand.readings.reading import Entry, Line

PARQUET_START = b"PAR1\x15"  # The magic bytes alone could be the name of a CSV column, so the next byte counts too.
INFLUX_SAMPLE_LINES = 40

# A spool stores a stream's bytes in a file that can be read in any order, because Parquet has its schema at the end.
Spool = Callable[[Iterator[bytes]], IO[bytes]]


@dataclass(frozen=True)
class FileReadings:
    """A file's rows, one for each record or item of a batch. `notes` describes those that have been read so far."""

    parts: Parts[Line, Entry]
    describe: Callable[[], list[str]]
    remarks: list[str]
    ordering: Ordering = field(default_factory=Ordering)

    @cached_property
    def rows(self) -> Iterator[tuple[Line, Entry]]:
        """The same rows as `parts`, one at a time."""
        return Unpacker(self.parts)

    @property
    def notes(self) -> list[str]:
        return self.describe() + self.remarks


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

    The column `carry` is no feature, and comes with each reading as text. `can_wait` means that the stream is a
    regular file. It is then read as far as it takes to put it in time order, unless only a sample is wanted. On a
    pipe, this waits for a header and one row, and no more.
    """
    if settings.format not in ("json", "influx"):
        raise FileError(f"--format {settings.format} is for topics; a file is a table, JSON, Influx lines or Parquet")
    if settings.key_header:
        raise FileError("--key-header is for topics, as a file has no Kafka headers; --key names a field")
    return _readings_in(
        _open(plain_chunks(stream), settings, spool, carry), settings, carry, observe, can_wait, is_sample
    )


def open_arrow(table: Any, settings: FileSettings, carry: str | None, observe: Observer | None) -> FileReadings:
    """Open the readings of an Arrow table, just as if it had been saved as a Parquet file."""
    from argand.readings.files.arrow import ArrowMessages, batch_rows

    messages = ArrowMessages(table.schema, settings.ignore)
    blocks = messages.blocks(table.to_batches(batch_rows(table.num_columns)))
    found = RecordSource(blocks, partial(FieldMapping, carry=carry, unused=messages.unused), None, [])
    return _readings_in(found, settings, carry, observe, can_wait=True, is_sample=False)


def _readings_in(
    found: RecordSource,
    settings: FileSettings,
    carry: str | None,
    observe: Observer | None,
    can_wait: bool,
    is_sample: bool,
) -> FileReadings:
    remarks: list[str] = []
    mapping, rows = check_and_read(found, settings, observe, can_wait, remarks if is_sample else None)

    def describe() -> list[str]:
        return found.notes + field_notes(mapping.applier, mapping.settings, carry)

    if not can_wait:
        return FileReadings(warning_if_unsorted(rows, remarks), describe, remarks)
    if is_sample:
        return FileReadings(for_preview(rows, remarks), describe, remarks)
    rows, ordering = in_time_order(rows, remarks)
    return FileReadings(rows, describe, remarks, ordering)


def _open(rest: Iterator[bytes], settings: FileSettings, spool: Spool, carry: str | None) -> RecordSource:
    start = b""
    for chunk in rest:
        start += chunk
        if not any(len(start) < len(magic) and magic.startswith(start) for magic in (PARQUET_START, *WORKBOOK_STARTS)):
            break
    chunks = chain([start], rest)
    if start.startswith(PARQUET_START):
        from argand.readings.files.parquet import Parquet

        parquet = Parquet(spool(chunks), settings.ignore)
        reader = partial(FieldMapping, carry=carry, unused=parquet.unused)
        return RecordSource(parquet.messages(), reader, None, ["Read as Parquet."])
    if start.startswith(WORKBOOK_STARTS):
        sheet, note = sheet_as_text(b"".join(chunks))
        found = _open_text(Lines(iter([sheet])), settings, carry)
        return found._replace(arrived=None, notes=[note, *found.notes])
    texts, first = as_text(chunks, settings.encoding), ""
    for text in texts:  # JSON may be all on one line, however long it is.
        first += text
        if "\n" in first or len(first) > MAX_LINE_LENGTH or not first.lstrip().startswith(("{", "[")):
            break
    if opens_document(first):
        items = document_messages(chain([first], texts), is_array=first.lstrip().startswith("["))
        return RecordSource(
            items, partial(FieldMapping, carry=carry, max_items=math.inf), 1, ["Read as one JSON document."]
        )
    return _open_text(Lines(chain([first], texts)), settings, carry)


def _open_text(lines: Lines, settings: FileSettings, carry: str | None) -> RecordSource:
    problem, reader = FileError("the file is empty"), partial(FieldMapping, carry=carry)
    while lines.extend_sample():
        if settings.format != "influx" and is_json_lines(lines.sample):
            return RecordSource(
                decoded(lines.batches(), decode_json), reader, len(lines.sample), ["Read as JSON Lines."]
            )
        if settings.format == "influx" or is_influx(line.encode() for _, line in lines.sample[:INFLUX_SAMPLE_LINES]):
            points = (list(filter(_is_point, batch)) for batch in lines.batches())
            arrived = sum(map(_is_point, lines.sample))
            return RecordSource(decoded(points, decode_influx), reader, arrived, ["Read as Influx line protocol."])
        try:
            head = find_head(lines.sample, settings)
        except NoRows as error:
            problem = error
        else:
            records = TableRows(head).parts(lines.batches())
            return RecordSource(records, partial(Table, head, carry, head.notes), len(head.sample), head.notes)
    raise problem


def _is_point(line: tuple[int, str]) -> bool:
    return not line[1].lstrip().startswith("#")
