"""Turns the rows of Arrow batches, from a Parquet file or a data frame, into messages with JSON's kinds of value."""

from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import timedelta
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
from pyarrow import types

from argand.readings.column_walk import ColumnarMessages
from argand.readings.columns import Column, apply_distinct
from argand.readings.files.blocks import Block
from argand.readings.files.errors import FileError
from argand.readings.reading import listed, quoted
from argand.readings.times import EPOCH, FIRST_MS, LAST_MS

BATCH_CELLS = 32 * 1024
MAX_BATCH_ROWS = 2048
DAY_US = 86_400 * 10**6
MICROSECONDS = pa.timestamp("us")

Convert = Callable[[Any], Any]


class ArrowMessages:
    """Converts batches that have one schema. `unused` names the columns that are no features, each with its reason."""

    def __init__(self, schema: Any, ignored: Collection[str]) -> None:
        if len(set(schema.names)) < len(schema.names):
            raise FileError(f"two columns have the same name: {listed(schema.names)}")
        for field in schema:  # A period is stored as a count of some unit, which would pass for epoch seconds.
            if _extension_name(field) == "pandas.period" and field.name not in ignored:
                raise FileError(f"{quoted(field.name)} holds pandas periods; convert them with to_timestamp()")
        index_columns = (schema.pandas_metadata or {}).get("index_columns", ())
        self.unused = {name: "row names" for name in index_columns if name in schema.names}
        self._plain = pa.schema([field.with_type(_plain_type(field.type)) for field in schema])
        self._with_integer_times = pa.schema(
            [field.with_type(_plain_type(field.type, as_integers=True)) for field in self._plain]
        )

    def blocks(self, batches: Iterable[Any]) -> Iterator[Block[int, Any]]:
        """Yield the messages of each batch with their row numbers, which count from 1."""
        # A null is kept only in a column of numbers, as in `_struct_converter`.
        optional = frozenset(field.name for field in self._plain if not _is_number(field.type))
        first_row = 1
        for batch in batches:
            plain = batch.cast(self._plain, safe=False).cast(self._with_integer_times)
            columns = list(map(_values_in, plain.columns, self._plain.types))
            messages = ColumnarMessages(self._plain.names, columns, optional)
            yield Block(range(first_row, first_row + len(messages)), messages)
            first_row += len(messages)


def batch_rows(column_count: int) -> int:
    """Return how many rows to convert at once, so that a wide table needs no more memory than a narrow one."""
    return max(1, min(MAX_BATCH_ROWS, BATCH_CELLS // max(1, column_count)))


def _plain_type(kind: Any, as_integers: bool = False) -> Any:
    """Return the type with its times in UTC microseconds, which Python can hold without pandas or a table of zones."""
    if types.is_timestamp(kind):
        return pa.int64() if as_integers else MICROSECONDS
    if types.is_date(kind):
        return pa.int32() if as_integers else pa.date32()
    if types.is_duration(kind):
        return pa.duration("us")
    if types.is_time64(kind):
        return pa.time64("us")
    if types.is_dictionary(kind):
        return _plain_type(kind.value_type, as_integers)
    if types.is_struct(kind):
        return pa.struct([field.with_type(_plain_type(field.type, as_integers)) for field in kind])
    if types.is_map(kind):
        return pa.map_(_plain_type(kind.key_type), _plain_type(kind.item_type, as_integers))
    if _is_list(kind) and (inner := _plain_type(kind.value_type, as_integers)) != kind.value_type:
        return pa.large_list(inner)
    return kind


def _values_in(column: Any, kind: Any) -> Column:
    """Return a column's values: as an array if they are numbers and all known, and otherwise as Python objects."""
    is_plain = (types.is_integer(kind) or types.is_floating(kind)) and not column.null_count
    if is_plain and not np.isnan(numbers := np.from_dlpack(column)).any():
        return numbers
    convert = _converter(kind)
    if types.is_timestamp(kind) or types.is_date(kind):  # Many rows share a time.
        return apply_distinct(convert, set(), column.to_pylist())
    return [None if value is None else convert(value) for value in column.to_pylist()]


def _converter(kind: Any) -> Convert:
    """Return a function that converts a value of this type to one that a message can have. NaN becomes None."""
    if types.is_timestamp(kind):  # Databases write "never" and "for ever" as times beyond the calendar.
        return lambda us: (
            EPOCH + timedelta(microseconds=us) if us is not None and FIRST_MS <= us // 1000 <= LAST_MS else None
        )
    if types.is_date(kind):  # As text, a date and a time of day in two columns are joined as they are in a CSV file.
        moment = _converter(MICROSECONDS)
        return lambda days: None if days is None else (day := moment(days * DAY_US)) and day.date().isoformat()
    if types.is_time(kind):
        return lambda clock: None if clock is None else clock.isoformat()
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
    """Return a converter that drops null members unless they are numbers. Null text would pass for a sensor."""
    parts = [(field.name, _converter(field.type), _is_number(field.type)) for field in fields]
    return lambda row: {
        name: value
        for name, convert, is_number in (parts if row else ())
        if (value := None if row[name] is None else convert(row[name])) is not None or is_number
    }


def _extension_name(field: Any) -> str:
    """Return the name of a field's extension type, which is only in the metadata if its library is not loaded."""
    stored = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    return str(getattr(field.type, "extension_name", stored))


def _is_list(kind: Any) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _is_number(kind: Any) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind) or types.is_boolean(kind))
