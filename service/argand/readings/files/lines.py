"""This module reads a stream of bytes, perhaps gzipped, as numbered lines. It never waits for more than it needs."""

import codecs
import io
import zlib
from collections.abc import Iterator
from itertools import chain

from argand.readings.files.errors import FileError

NumberedLine = tuple[int, str]

CHUNK_BYTES = 256 * 1024
MAX_LINE_LENGTH = 1024 * 1024
SAMPLE_LINES = 1000  # A file's format and its plan are judged by at most this many lines.
BATCH_LINES = 2000  # Lines are handed on in batches of at most this many.
SAMPLE_LENGTH = 1024 * 1024  # The sample also ends at this many characters.
GZIP_MAGIC = b"\x1f\x8b"
GZIP_FRAMING = 16 + zlib.MAX_WBITS


class BadBytes(FileError):
    """The bytes cannot be decompressed or decoded. Those before the damage have already been yielded."""


class Lines:
    """These are a file's lines that are not blank. `sample` holds the first ones, and `batches` starts from the top."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self.sample: list[NumberedLine] = []
        self._sample_length = 0
        self._past_sample: list[NumberedLine] = []
        self._batches = _batches(chunks)

    def extend_sample(self) -> bool:
        """Add to the sample what has arrived, waiting for one line at most. Say whether the sample has grown."""
        if self._past_sample:
            return False
        size = len(self.sample)
        for line in next(self._batches, ()):
            if len(self.sample) < SAMPLE_LINES and self._sample_length < SAMPLE_LENGTH:
                self.sample.append(line)
                self._sample_length += len(line[1])
            else:
                self._past_sample.append(line)
        return len(self.sample) > size

    def batches(self) -> Iterator[list[NumberedLine]]:
        """Yield the lines from the top, in batches that have each arrived as a whole."""
        for batch in chain([self.sample, self._past_sample], self._batches):
            for start in range(0, len(batch), BATCH_LINES):
                yield batch[start : start + BATCH_LINES]


def as_text(chunks: Iterator[bytes], encoding: str) -> Iterator[str]:
    """Decode the chunks, with line feeds for all line endings and with no byte order mark."""
    codec = codecs.getincrementaldecoder("utf-8-sig" if encoding == "utf-8" else encoding)()
    decoder = io.IncrementalNewlineDecoder(codec, translate=True)
    try:
        for chunk in chunks:
            yield decoder.decode(chunk)
        yield decoder.decode(b"", final=True)
    except UnicodeError:
        raise BadBytes(f"it is not {encoding} text; give --encoding, such as windows-1252 or utf-16") from None


def _batches(chunks: Iterator[str]) -> Iterator[list[NumberedLine]]:
    next_number, unfinished = 1, ""
    try:
        for chunk in chain(chunks, ["\n"]):
            lines = (unfinished + chunk).split("\n")
            if next_number == 1 and "\0" in lines[0]:
                raise FileError("line 1 has zero bytes; if it is text, give --encoding, such as utf-16-le")
            if len(lines[0]) > MAX_LINE_LENGTH:
                raise FileError(f"line {next_number} is longer than the limit of {MAX_LINE_LENGTH} characters")
            unfinished = lines.pop()
            if batch := [(number, line) for number, line in enumerate(lines, next_number) if line.strip(" \t\x1a")]:
                yield batch
            next_number += len(lines)
    except BadBytes as error:
        raise FileError(f"cannot read from line {next_number} on: {error}") from None


def plain_chunks(stream: io.BufferedReader) -> Iterator[bytes]:
    """Yield a stream's bytes as they arrive, decompressed if they are gzipped."""
    start = stream.read1(CHUNK_BYTES)
    if start == GZIP_MAGIC[:1]:
        start += stream.read1(CHUNK_BYTES)
    if start:
        chunks = chain([start], iter(lambda: stream.read1(CHUNK_BYTES), b""))
        yield from _gunzip(chunks) if start.startswith(GZIP_MAGIC) else chunks


def _gunzip(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Decompress the chunks. `gzip.GzipFile` would wait to fill its buffer, and hold back rows that have arrived."""
    member = zlib.decompressobj(GZIP_FRAMING)
    for chunk in chunks:
        while True:
            if member.eof:
                if not (chunk := chunk.lstrip(b"\0")):
                    break
                member = zlib.decompressobj(GZIP_FRAMING)
            try:
                plain = member.decompress(chunk, CHUNK_BYTES)
            except zlib.error as error:
                raise BadBytes(f"the gzip data is damaged ({error})") from None
            chunk = member.unused_data if member.eof else member.unconsumed_tail
            if not plain and not chunk:
                break
            yield plain
    if not member.eof:
        raise BadBytes("the gzip data is cut short")
