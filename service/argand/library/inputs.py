"""Converts Python's dicts, sequences, arrays and data frames to the rows of floats that a map takes."""

import cmath
import sys
from array import array
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from argand.engine.layout import are_alike, as_matrix, conform, origins
from argand.library import frames
from argand.model.settings import MAX_FEATURES
from argand.readings.features import finite_floats, read_features
from argand.readings.reading import Layout, listed, quoted
from argand.readings.values import number_in

Features = Mapping[Any, Any] | ArrayLike
TableLike = Iterable[Features]


class NotANumber(ValueError, TypeError):
    """A value has a type that is no number. River's users expect a ValueError, and scikit-learn's a TypeError."""


class Table(NamedTuple):
    """A table's column names, if it has any, and its rows as a 2-D array or as a list of readings."""

    names: tuple[str, ...] | None
    rows: Any

    @classmethod
    def of(cls, X: Any) -> "Table":
        if hasattr(X, "nnz"):
            raise TypeError("sparse input is not supported; convert it with .toarray()")
        if frames.library_of(X):
            return cls(_names(tuple(X.columns)), frames.values_of(X))
        names = _names(tuple(X.columns)) if hasattr(X, "columns") else None
        if isinstance(X, np.ma.MaskedArray):
            X = np.where(X.mask, np.nan, X.data)
        rows = np.asarray(X) if hasattr(X, "__array__") else list(X)
        if isinstance(rows, np.ndarray) and rows.ndim != 2:
            raise ValueError(
                f"a table has rows and columns, and this has the shape {rows.shape}. Reshape your data with "
                ".reshape(1, -1) if it is one reading, or with .reshape(-1, 1) if it is one sensor"
            )
        return cls(names, rows)

    @property
    def real_layout(self) -> Layout | None:
        """The layout that all rows share, if they are an array of real numbers."""
        if isinstance(self.rows, np.ndarray) and self.rows.dtype.kind in "fiub":
            return Layout.shared(self.rows.shape[1], self.names, False)
        return None

    def reading(self, index: int) -> "tuple[Layout, array[float]]":
        row = self.rows[index]
        try:
            return read(row if self.names is None else dict(zip(self.names, row, strict=True)))
        except ValueError as error:
            if len(self.rows) > 1:
                error.args = (f"the row at position {index}: {error}",)
            raise

    def readings(self) -> "list[tuple[Layout, array[float]]]":
        return list(map(self.reading, range(len(self.rows))))

    def is_valid_array(self) -> bool:
        """Return whether the rows are an array of real numbers, none of them infinite, with a known one in each row."""
        if not self.real_layout:
            return False
        is_finite = np.isfinite(self.rows)
        return bool(is_finite.all() or (is_finite.any(axis=1).all() and not np.isinf(self.rows).any()))

    def arranged_as(self, wanted: Layout) -> NDArray[np.float64]:
        """Return the rows with a map's features in the map's order. An absent feature is NaN."""
        given = self.real_layout
        if given and not wanted.is_complex and are_alike(given, wanted) and self.is_valid_array():
            rows = self.rows if given is wanted else self.rows[:, origins(given, wanted)]
            return np.require(rows, np.float64, ["C", "W"])  # The kernels are compiled for no other kind of array.
        if not len(self.rows):
            return np.empty((0, wanted.width))
        arranged = []
        for layout, values in self.readings():
            if layout is not wanted:
                check_names(layout, wanted)
                values = conform(values, layout, wanted)
            arranged.append(values)
        return as_matrix(arranged)


def read(x: Any) -> "tuple[Layout, array[float]]":
    """Return one reading's layout and values, or raise ValueError."""
    names = None
    if isinstance(x, np.ndarray) and x.ndim == 1:
        values = x.tolist()
    elif hasattr(x, "keys"):
        x = x if type(x) is dict else dict(x)
        names, values = _names(tuple(x)), list(x.values())
    elif isinstance(x, Iterable) and not isinstance(x, str | bytes | np.ndarray):
        values = list(x)
    else:
        raise ValueError(f"a reading is a dict or a flat sequence of numbers, and not {quoted(x)}")
    if len(values) <= MAX_FEATURES and (cells := finite_floats(values)):
        return Layout.shared(len(values), names, False), cells
    values = list(map(_checked_value, names or range(len(values)), values))
    if all(value is None for value in values):
        raise ValueError("the reading has no feature values, and at least one must be known")
    return read_features(dict(zip(names, values, strict=True)) if names else values)


@lru_cache(maxsize=256)
def check_names(given: Layout, wanted: Layout) -> None:
    """Refuse a reading that has a sensor that the map lacks and also lacks one that the map has.

    Either alone is usual in a stream. Both together are more often a misspelt name, which would give a wrong point.
    """
    given_names, wanted_names = set(given.names or ()), set(wanted.names or ())
    strange = [name for name in given.names or () if name not in wanted_names]
    absent = [name for name in wanted.names or () if name not in given_names]
    if strange and absent:
        raise ValueError(
            f"the map has no sensor {listed(strange)}, and the reading lacks {listed(absent)}. "
            "Correct the name, or give None for a sensor whose value is unknown"
        )


def _checked_value(sensor: str | int, value: Any) -> Any:
    """Return a value as `read_features` takes it, with None for each way to spell an unknown one."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return None
    if isinstance(value, float | complex) and cmath.isnan(value):
        return None
    if isinstance(value, str | float | complex):
        number = number_in(value) if isinstance(value, str) else value
        if number is None or not cmath.isfinite(number):
            raise ValueError(
                f"feature {quoted(sensor)}: {quoted(value)} is not a finite number; give None for an unknown value"
            )
    elif not isinstance(value, list) and not hasattr(value, "__float__"):  # A list is a complex value's two parts.
        raise NotANumber(
            f"feature {quoted(sensor)}: the argument must be a string that holds a number, or a number, and not "
            f"{type(value).__name__}. For a table with machines and times, use argand.map_table"
        )
    return value


@lru_cache(maxsize=256)
def _names(keys: tuple[Hashable, ...]) -> tuple[str, ...]:
    names = tuple(map(str, keys))
    if len(set(names)) < len(names):
        raise ValueError(f"two sensors have the same name: {listed(names)}")
    return names
