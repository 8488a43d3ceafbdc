"""Open bytes as a file, or as a pipe that delivers them in pieces."""

import io
import math
from collections.abc import Iterable
from dataclasses import dataclass
from tempfile import TemporaryFile

from argand.readings.files.opening import open_readings
from argand.readings.files.settings import FileSettings
from argand.readings.reading import Reading, Rejected


class Pipe(io.RawIOBase):
    """Each read gives one piece at most, and `taken` counts the pieces that were waited for."""

    def __init__(self, pieces: Iterable[bytes]):
        self._pieces = iter(pieces)
        self._rest = b""
        self.taken = 0

    def readable(self):
        return True

    def readinto(self, buffer):
        if not self._rest:
            self._rest = next(self._pieces, b"")
            self.taken += 1
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


@dataclass
class Opened:
    readings: list[Reading]
    rejections: dict[int, Rejected]
    notes: str

    @property
    def values(self):
        return [[None if math.isnan(value) else value for value in reading.values] for reading in self.readings]

    @property
    def names(self):
        return self.readings[0].layout.names

    @property
    def lines(self):
        return [reading.source.line for reading in self.readings]


def spool(chunks):
    return io.BytesIO(b"".join(chunks))


def start(pipe: Pipe, carry=None, **options):
    return open_readings(io.BufferedReader(pipe), FileSettings(**options), spool, carry)


def read(*pieces: str | bytes, **options) -> Opened:
    file = start(Pipe(piece.encode() if isinstance(piece, str) else piece for piece in pieces), **options)
    return _opened(file)


def read_file(content: str | bytes, **options) -> Opened:
    with TemporaryFile() as stream:
        stream.write(content.encode() if isinstance(content, str) else content)
        stream.seek(0)
        return _opened(open_readings(stream, FileSettings(**options), spool, can_wait=True))


def _opened(file) -> Opened:
    rows = list(file.rows)
    return Opened(
        [row for _, row in rows if isinstance(row, Reading)],
        {line.line: row for line, row in rows if isinstance(row, Rejected)},
        "\n".join(file.notes),
    )
