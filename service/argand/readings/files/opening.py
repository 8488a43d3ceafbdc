"""The way in: a stream of bytes to its readings."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import IO

from argand.readings.files.errors import FileError
from argand.readings.files.fields import Observer
from argand.readings.files.head import NoRows, find_head
from argand.readings.files.lines import Lines, plain_chunks
from argand.readings.files.message_lines import decoded, is_influx, is_json_lines
from argand.readings.files.messages import Messages
from argand.readings.files.settings import FileSettings
from argand.readings.files.table import Table
from argand.readings.influx import decode_influx
from argand.readings.messages import decode_json
from argand.readings.reading import Entry, Line

PARQUET_START = b"PAR1\x15"  # the magic, and the byte that opens any page: a table's first column may be PAR1
INFLUX_SAMPLE_LINES = 40

# Makes a file that can be read in any order out of a stream's bytes. Parquet has its schema at the end.
Spool = Callable[[Iterator[bytes]], IO[bytes]]


@dataclass(frozen=True)
class FileReadings:
    """`rows` has an item for each data row or item of a batch. `notes` is complete once they have all been taken."""

    rows: Iterator[tuple[Line, Entry]]
    notes: list[str]


def open_readings(
    stream: io.BufferedReader,
    settings: FileSettings,
    spool: Spool,
    carry: str | None = None,
    observe: Observer | None = None,
) -> FileReadings:
    """Wait for a header and one row, and no more. Both this and taking the rows may raise `FileError`.

    The column `carry` is no feature, and comes with each reading as text.
    """
    if settings.format == "avro":
        raise FileError("--format avro is for topics; a file is a table, JSON Lines, Influx lines or Parquet")
    if settings.key_header:
        raise FileError("--key-header is for topics, as a file has no Kafka headers; --key names a field")
    start, rest = b"", plain_chunks(stream)
    for chunk in rest:
        start += chunk
        if start == PARQUET_START or not PARQUET_START.startswith(start):
            break
    chunks = chain([start], rest)
    if not start.startswith(PARQUET_START):
        return _open_text(Lines(chunks), settings, carry, observe)
    from argand.readings.files.parquet import Parquet

    parquet = Parquet(spool(chunks))
    messages = Messages("Parquet", parquet.completed(settings), carry, observe)
    return FileReadings(messages.rows(parquet.messages()), messages.notes)


def _open_text(lines: Lines, settings: FileSettings, carry: str | None, observe: Observer | None) -> FileReadings:
    problem = FileError("the file is empty")
    while lines.extend_sample():
        if settings.format != "influx" and is_json_lines(lines.sample):
            messages = Messages("JSON Lines", settings, carry, observe)
            return FileReadings(messages.rows(decoded(lines, decode_json)), messages.notes)
        if settings.format == "influx" or is_influx(line.encode() for _, line in lines.sample[:INFLUX_SAMPLE_LINES]):
            messages = Messages("Influx line protocol", settings, carry, observe)
            points = (line for line in lines if not line[1].lstrip().startswith("#"))
            return FileReadings(messages.rows(decoded(points, decode_influx)), messages.notes)
        try:
            table = Table(find_head(lines.sample, settings), settings, carry, observe)
        except NoRows as error:
            problem = error
        else:
            return FileReadings(table.rows(lines), table.notes)
    raise problem
