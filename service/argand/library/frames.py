"""Converts to and from pandas and Polars frames. Argand imports neither unless the caller uses it."""

import importlib
import sys
from collections.abc import Collection, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

FrameLibrary = Literal["pandas", "polars"]
LIBRARIES: tuple[FrameLibrary, ...] = ("pandas", "polars")


def library_of(table: object) -> FrameLibrary | None:
    for name in LIBRARIES:
        if name in sys.modules and isinstance(table, sys.modules[name].DataFrame):
            return name
    if "polars" in sys.modules and isinstance(table, sys.modules["polars"].LazyFrame):
        raise TypeError("a LazyFrame has no rows yet; call .collect() on it")
    return None


def values_of(frame: Any) -> NDArray[Any]:
    """Return a frame's cells, as floats with NaN for the unknown ones if every column holds real numbers."""
    if library_of(frame) == "pandas" and all(dtype.kind in "fiub" for dtype in frame.dtypes):
        return np.asarray(frame.to_numpy(np.float64, na_value=np.nan))
    if library_of(frame) == "polars" and any(dtype.is_temporal() for dtype in frame.dtypes):
        return np.array(frame.rows(), object)  # Polars would turn the times into numbers, and the map would learn them.
    return np.asarray(frame)


def frame_of(values: NDArray[Any], names: Sequence[str], library: str, like: Any) -> Any:
    """Return an array as a frame. A pandas frame takes the index of `like`, if that is one too."""
    module = importlib.import_module(library)
    if library == "polars":
        return module.DataFrame(values, schema=list(names), orient="row")
    return module.DataFrame(values, columns=list(names), index=like.index if library_of(like) == "pandas" else None)


def to_arrow(frame: Any, ignored: Collection[str]) -> Any:
    """Return a frame as the Arrow table that saving it as Parquet would store. An ignored column may have any type."""
    import pyarrow as pa

    if library_of(frame) == "polars":
        return frame.with_columns(
            sys.modules["polars"].lit("").alias(name) for name in ignored if name in frame
        ).to_arrow()
    pandas = sys.modules["pandas"]
    names = [
        ".".join(str(level) for level in name if level != "") if isinstance(name, tuple) else str(name)
        for name in frame
    ]
    frame = frame.set_axis(names, axis="columns")
    for place, name in enumerate(names):
        frame.isetitem(place, "" if name in ignored else _for_arrow(frame.iloc[:, place]))
    if not isinstance(frame.index, pandas.RangeIndex):
        levels = [_for_arrow(frame.index.get_level_values(n).to_series()) for n in range(frame.index.nlevels)]
        frame.index = pandas.MultiIndex.from_arrays(levels, names=frame.index.names)
    return pa.Table.from_pandas(frame)


def _for_arrow(column: Any) -> Any:
    """Convert a pandas column of a type that Arrow lacks, or that it would store as meaningless numbers."""
    pandas = sys.modules["pandas"]
    kind = column.dtype.categories.dtype if isinstance(column.dtype, pandas.CategoricalDtype) else column.dtype
    if isinstance(kind, pandas.PeriodDtype):
        return column.astype(kind).dt.to_timestamp()
    # An Arrow column has one type. Numbers among text, as in [2.4, "Bad"], are read as they are in a CSV file.
    is_mixed = column.dtype == object and pandas.api.types.infer_dtype(column).startswith("mixed")
    if isinstance(kind, pandas.IntervalDtype) or (is_mixed and any(isinstance(value, str) for value in column)):
        return column.astype("string")
    return column


def from_arrow(table: Any, library: FrameLibrary) -> Any:
    import pyarrow as pa

    module = importlib.import_module(library)
    if library == "polars":
        return module.from_arrow(table)
    # By default pandas would turn a column of integers into floats as soon as one of them is null.
    return table.to_pandas(types_mapper={pa.int64(): module.Int64Dtype()}.get)
