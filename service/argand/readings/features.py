"""This module converts feature values to floats, with NaN for an unknown one."""

import math
import struct
from array import array
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from argand.model.settings import MAX_FEATURES
from argand.readings.columns import Column
from argand.readings.reading import Layout, Rejected, layout_of, quoted
from argand.readings.values import number_in, unit_of

_REAL = (float, int)


def read_features(features: Any) -> "tuple[Layout, array[float]]":
    """Return the layout and the floats of a list of values, or of an object of named ones."""
    names: tuple[str, ...] | None = None
    if type(features) is dict:
        names, features = tuple(features), list(features.values())
    elif type(features) is not list:
        raise Rejected("bad_field", f"features must be a list or an object, not {quoted(features)}")
    count = len(features)
    if count > MAX_FEATURES:
        raise Rejected("too_large", f"{count} features are more than the limit of {MAX_FEATURES}")
    if values := finite_floats(features):
        return layout_of(count, names, False), values
    return read_one_by_one(features, names)


def read_feature_columns(columns: Sequence[Column], fallback: set[int]) -> NDArray[np.float64]:
    """Return a row of floats for each record.

    A record is added to `fallback`, to be read singly, if it has no known value, or one that is not a number or null.
    """
    count = len(columns[0])
    table, pack = np.empty((len(columns), count)), struct.Struct(f"{count}d").pack  # NumPy converts far more slowly.
    for place, column in enumerate(columns):
        try:
            table[place] = column if isinstance(column, np.ndarray) else np.frombuffer(pack(*column))
        except struct.error:
            table[place] = [
                value if type(value) is float else _plain_number(value, row, fallback)
                for row, value in enumerate(column)
            ]
    if not (is_known := np.isfinite(table)).all():
        table[~is_known] = math.nan
        fallback.update(np.flatnonzero(~is_known.any(axis=0)).tolist())
    return np.ascontiguousarray(table.T)


def _plain_number(value: Any, row: int, fallback: set[int]) -> float:
    if type(value) in (int, bool):
        return _number(row, value)
    if value is not None:
        fallback.add(row)
    return math.nan


def finite_floats(values: Sequence[Any]) -> "array[float] | None":
    """Return the values as floats, or None unless all are finite real numbers."""
    try:
        total = sum(values)
        if isinstance(total, _REAL) and math.isfinite(total):
            return array("d", values)
    except (TypeError, OverflowError):
        pass
    return None


def read_one_by_one(features: Sequence[Any], names: tuple[str, ...] | None) -> "tuple[Layout, array[float]]":
    """Convert values among which some are unknown, bad, complex or text. This is the slow path."""
    is_complex = any(issubclass(kind, (list, complex)) for kind in set(map(type, features)))
    labels = names or range(len(features))
    if is_complex:
        values = array("d")
        for name, value in zip(labels, features, strict=True):
            parts = [_number(name, part) for part in _parts(name, value)]
            values.extend(parts if all(map(math.isfinite, parts)) else [math.nan] * 2)
    else:
        values = array("d", map(value_of, labels, features))
    if all(map(math.isnan, values)):
        raise Rejected("no_features", "the reading has no feature values; `argand peek` shows its fields")
    return layout_of(len(features), names, is_complex), values


def value_of(name: object, value: Any) -> float:
    """Return one sensor's value as a float, or NaN if it is unknown."""
    if type(value) is float and math.isfinite(value):
        return value
    if type(value) is list:
        raise Rejected("bad_field", f"the sensor {quoted(name)} has a list, where one number belongs")
    return number if math.isfinite(number := _number(name, value)) else math.nan


def units_in(names: Iterable[str], values: Iterable[Any]) -> dict[str, str] | None:
    """Return the unit of each sensor whose value is written with one, such as `20.1 °C`, or None if none is."""
    pairs = zip(names, values, strict=True)
    return {name: unit for name, value in pairs if type(value) is str and (unit := unit_of(value))} or None


def _parts(name: object, value: Any) -> list[Any]:
    """Return a value's real and imaginary parts."""
    if isinstance(value, complex):
        return [value.real, value.imag]
    if not isinstance(value, list):
        return [value, 0.0]
    if len(value) != 2:
        raise Rejected("bad_field", f"feature {quoted(name)} has {len(value)} parts; a complex value is [re, im]")
    return value


def _number(name: object, value: Any) -> float:
    """Convert a value to a float. Text such as `unavailable` gives NaN, so that the rest of the reading is kept."""
    if isinstance(value, str) or value is None:
        return math.nan if value is None or (number := number_in(value)) is None else number
    try:
        return float(value)
    except OverflowError:
        return math.nan
    except (TypeError, ValueError):
        raise Rejected("bad_field", f"feature {quoted(name)} is {quoted(value)}, not a number") from None
