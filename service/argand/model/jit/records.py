"""This module lays state out as NumPy records, whose fields the kernels read by name."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

CACHE_LINE = 64  # bytes

Floats: TypeAlias = NDArray[np.floating[Any]]
Arrays: TypeAlias = Mapping[str, np.ndarray]


def record(fields: list[tuple[Any, ...]]) -> np.dtype[np.void]:
    """Lay out fields so that each long one begins a cache line. A vector that straddles two takes two loads."""
    names, formats = [field[0] for field in fields], [np.dtype([field])[0] for field in fields]
    offsets, end = [], 0
    for kind in formats:
        offsets.append(end + -end % (CACHE_LINE if kind.itemsize >= CACHE_LINE else kind.alignment))
        end = offsets[-1] + kind.itemsize
    return np.dtype(
        {"names": names, "formats": formats, "offsets": offsets, "itemsize": end + -end % CACHE_LINE}, align=True
    )


def blank_records(count: int, kind: np.dtype[np.void]) -> NDArray[np.void]:
    """Return zeroed records that begin a cache line."""
    memory = np.zeros(count * kind.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(count, kind, memory, -memory.ctypes.data % CACHE_LINE)


def check_arrays(stored: Arrays, wanted: Mapping[str, tuple[np.dtype[Any], tuple[int, ...]]]) -> None:
    """Raise ValueError unless each array has the wanted type and shape. The kernels check no bounds."""
    if stored.keys() != wanted.keys():
        raise ValueError(f"the state has missing or unexpected arrays: {sorted(stored.keys() ^ wanted.keys())}")
    for name, (kind, shape) in wanted.items():
        if (stored[name].dtype, stored[name].shape) != (kind, shape):
            found = f"{stored[name].dtype} of shape {stored[name].shape}"
            raise ValueError(f"the state's {name} is not {kind} of shape {shape}, but {found}")


def take(old: np.ndarray, origins: NDArray[np.int64], blank: np.ndarray, axis: int = 0) -> np.ndarray:
    """Fill `blank` along an axis, so that its entry i is `old`'s entry origins[i]. An origin of −1 leaves it blank."""
    is_kept = origins >= 0
    blank.swapaxes(0, axis)[is_kept] = old.swapaxes(0, axis)[origins[is_kept]]
    return blank


class Rows:
    """A growable array of records with one row for each machine. `array` is a view of the rows in use."""

    def __init__(self, blank: NDArray[np.void]) -> None:
        self.blank = blank
        self._room = self.array = np.empty((0, *blank.shape), blank.dtype)

    def resize(self, count: int) -> None:
        if count > len(self._room):
            self._room = np.full((max(count, len(self._room) * 3 // 2), *self.blank.shape), self.blank)
            self._room[: len(self.array)] = self.array
        self.array = self._room[:count]

    def reset(self, row: int) -> None:
        self.array[row] = self.blank

    def remove(self, row: int) -> None:
        """Remove a row, and move the last row into its place."""
        self.array[row] = self.array[-1]
        self.reset(-1)
        self.resize(len(self.array) - 1)

    def rearrange(self, origins: NDArray[np.int64]) -> None:
        """Change the sensors of rows that have a record for each sensor. `origins` is as for `take`."""
        self.blank = np.full(len(origins), self.blank[0])
        blank = np.full((len(self.array), len(origins)), self.blank)
        self._room = self.array = take(self.array, origins, blank, axis=1)

    def state(self, rows: range | None = None) -> dict[str, np.ndarray]:
        return {name: view.copy() for name, view in self._views(rows).items()}

    def restore(self, state: Arrays, rows: range | None = None) -> None:
        """Fill the rows in use, or some of them, or raise ValueError."""
        views = self._views(rows)
        check_arrays(state, {name: (view.dtype, view.shape) for name, view in views.items()})
        for name, array in state.items():
            views[name][...] = array

    def _views(self, rows: range | None) -> dict[str, np.ndarray]:
        array = self.array if rows is None else self.array[rows.start : rows.stop]
        return {name: array[name] for name in self.blank.dtype.names or ()}
