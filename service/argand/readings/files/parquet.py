"""The rows of a Parquet file, as messages. It is imported only for such a file, since pyarrow is slow to load."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import IO, Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from argand.readings.alike import ColumnarMessages
from argand.readings.columns import Column, apply_distinct
from argand.readings.files.blocks import Block
from argand.readings.files.errors import FileError
from argand.readings.reading import listed
from argand.readings.times import EPOCH, FIRST_MS, LAST_MS

BUFFER_BYTES = 64 * 1024  # for each column; with none, a whole row group is read at once
BATCH_CELLS = 32 * 1024
MAX_BATCH_ROWS = 2048
MICROSECONDS = pa.timestamp("us")

Convert = Callable[[Any], Any]


class Parquet:
    def __init__(self, file: IO[bytes]) -> None:
        with _damage_told(1):
            self._file = pq.ParquetFile(
                file, buffer_size=BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            schema = self._file.schema_arrow
            indexes = (schema.pandas_metadata or {}).get("index_columns", ())
            self._schema = pa.schema([field.with_type(_plain_type(field.type)) for field in schema])
            self._counts = pa.schema([field.with_type(_plain_type(field.type, pa.int64())) for field in self._schema])
        self.unused = {name: "row names" for name in indexes if name in schema.names}  # pandas keeps its index so.
        if len(set(schema.names)) < len(schema.names):
            raise FileError(f"two columns have the same name: {listed(schema.names)}")

    def messages(self) -> Iterator[Block[int, Any]]:
        names, number = self._schema.names, 1
        rows_in_batch = max(1, min(MAX_BATCH_ROWS, BATCH_CELLS // max(1, self._file.metadata.num_columns)))
        # A null is kept only where it is a number's, as in `_struct_converter`.
        optional = frozenset(field.name for field in self._schema if not _is_number(field.type))
        batches = self._file.iter_batches(rows_in_batch, use_threads=False)
        while True:
            with _damage_told(number):
                if (batch := next(batches, None)) is None:
                    return
                plain = batch.cast(self._schema, safe=False).cast(self._counts)
                columns = list(map(_values_in, plain.columns, self._schema.types))
            messages = ColumnarMessages(names, columns, optional)
            yield Block(range(number, number := number + len(messages)), messages)


@contextmanager
def _damage_told(row: int) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = ascii(" ".join(str(error).split())[:200])[1:-1]
        raise FileError(f"cannot read from row {row} on: the Parquet data is damaged or cut short ({cause})") from None


def _plain_type(kind: Any, moment: Any = MICROSECONDS) -> Any:
    """Times in UTC and microseconds, which Python holds without pandas or a table of zones."""
    if types.is_timestamp(kind) or types.is_date(kind):
        return moment
    if types.is_duration(kind):
        return pa.duration("us")
    if types.is_time64(kind):
        return pa.time64("us")
    if types.is_dictionary(kind):
        return _plain_type(kind.value_type, moment)
    if types.is_struct(kind):
        return pa.struct([field.with_type(_plain_type(field.type, moment)) for field in kind])
    if types.is_map(kind):
        return pa.map_(_plain_type(kind.key_type), _plain_type(kind.item_type, moment))
    if _is_list(kind) and (inner := _plain_type(kind.value_type, moment)) != kind.value_type:
        return pa.large_list(inner)
    return kind


def _values_in(column: Any, kind: Any) -> Column:
    """Numbers that are all known need no conversion."""
    is_plain = (types.is_integer(kind) or types.is_floating(kind)) and not column.null_count
    if is_plain and not np.isnan(numbers := np.from_dlpack(column)).any():
        return numbers
    convert = _converter(kind)
    if types.is_timestamp(kind):  # Many rows share a time.
        return apply_distinct(convert, set(), column.to_pylist())
    return [None if value is None else convert(value) for value in column.to_pylist()]


def _converter(kind: Any) -> Convert:
    """To the values that JSON has. NaN is how most writers spell unknown."""
    if types.is_timestamp(kind):  # databases write "never" and "for ever" as times beyond the calendar
        return lambda us: (
            EPOCH + timedelta(microseconds=us) if us is not None and FIRST_MS <= us // 1000 <= LAST_MS else None
        )
    if types.is_fixed_size_binary(kind) or getattr(kind, "extension_name", "") == "arrow.uuid":
        return lambda value: value and str(UUID(bytes=value) if type(value) is bytes and len(value) == 16 else value)
    if types.is_floating(kind):
        return lambda value: value if value == value else None
    if types.is_decimal(kind):
        number = int if kind.scale == 0 else float
        return lambda value: None if value is None else number(value)
    if types.is_binary(kind) or types.is_large_binary(kind):
        return lambda value: None if value is None else value.decode(errors="backslashreplace")
    if types.is_struct(kind):
        return _struct_converter(list(kind))
    if types.is_map(kind):
        item = _converter(kind.item_type)
        return lambda pairs: {str(name): item(value) for name, value in pairs or ()}
    if _is_list(kind):
        item = _converter(kind.value_type)
        return lambda values: [item(value) for value in values or ()]
    return lambda value: value


def _struct_converter(fields: list[Any]) -> Convert:
    """A null is kept only where it is a number's, or the mapping would take absent text for an unknown feature."""
    parts = [(field.name, _converter(field.type), _is_number(field.type)) for field in fields]
    return lambda row: {
        name: value
        for name, convert, is_number in (parts if row else ())
        if (value := None if row[name] is None else convert(row[name])) is not None or is_number
    }


def _is_list(kind: Any) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _is_number(kind: Any) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind) or types.is_boolean(kind))
