"""Converts to and from pandas and Polars frames. Argand imports neither unless the caller uses it."""

import importlib
import sys
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

FrameLibrary = Literal["pandas", "polars"]
LIBRARIES: tuple[FrameLibrary, ...] = ("pandas", "polars")


def library_of(table: object) -> FrameLibrary | None:
    for name in LIBRARIES:
        if name in sys.modules and isinstance(table, sys.modules[name].DataFrame):
            return name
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


def to_arrow(frame: Any) -> Any:
    """Return a frame as the Arrow table that saving it as Parquet would store."""
    import pyarrow as pa

    if library_of(frame) == "polars":
        return frame.to_arrow()
    frame = frame.rename(columns=str)
    # An Arrow column has one type. Numbers among text, as in [2.4, "Bad"], are read as they are in a CSV file.
    infer_dtype = sys.modules["pandas"].api.types.infer_dtype
    mixed = [name for name, column in frame.items() if column.dtype == object and _is_mixed(column, infer_dtype)]
    return pa.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "string")))


def _is_mixed(column: Any, infer_dtype: Any) -> bool:
    return bool(infer_dtype(column).startswith("mixed")) and any(isinstance(value, str) for value in column)


def from_arrow(table: Any, library: FrameLibrary) -> Any:
    import pyarrow as pa

    module = importlib.import_module(library)
    if library == "polars":
        return module.from_arrow(table)
    # By default pandas would turn a column of integers into floats as soon as one of them is null.
    return table.to_pandas(types_mapper={pa.int64(): module.Int64Dtype()}.get)
