"""Reads a Parquet file. This module is imported only for such a file, because pyarrow is slow to load."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from argand.readings.files.arrow import ArrowMessages, batch_rows
from argand.readings.files.blocks import Block
from argand.readings.files.errors import FileError

BUFFER_BYTES = 64 * 1024  # Each column has a buffer of this size. Without one, a whole row group is read at once.


class Parquet:
    def __init__(self, file: IO[bytes], ignored: Collection[str]) -> None:
        with _reporting_damage(1):
            self._file = pq.ParquetFile(
                file, buffer_size=BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            self._messages = ArrowMessages(self._file.schema_arrow, ignored)
        self.unused = self._messages.unused

    def messages(self) -> Iterator[Block[int, Any]]:
        batches = self._file.iter_batches(batch_rows(self._file.metadata.num_columns), use_threads=False)
        blocks, next_row = self._messages.blocks(batches), 1
        while True:
            with _reporting_damage(next_row):
                if (block := next(blocks, None)) is None:
                    return
            next_row += len(block.lines)
            yield block


@contextmanager
def _reporting_damage(row: int) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = ascii(" ".join(str(error).split())[:200])[1:-1]
        raise FileError(f"cannot read from row {row} on: the Parquet data is damaged or cut short ({cause})") from None
