"""The machine table has a row for each machine, and the columns that each part of the engine declares.

A *part* is anything that keeps state for each machine, such as a monitor. It declares its columns once. The table then
adds, resets and removes machines in all parts, follows a change of sensors, notes which rows have changed, and stores
each part under its name.
"""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from argand.model.jit.records import Arrays, Rows

Key = str | None  # None is the stream of readings that have no key.
Origins = NDArray[np.int64]  # For each sensor or column, this is the index that it had before, or −1 if it is new.
# A part has one record for each machine, or one for each of its sensors, or one for each column that the models see.
Per = Literal["machine", "sensor", "column"]


class Store(Protocol):
    """This is what the table asks of a part's state. `Rows` does it for plain records."""

    def resize(self, count: int) -> None: ...

    def reset(self, row: int) -> None: ...

    def remove(self, row: int) -> None:
        """Drop a row. The last one takes its place."""

    def rearrange(self, origins: Origins) -> None: ...

    def state(self, rows: range) -> dict[str, np.ndarray]: ...

    def restore(self, state: Arrays, rows: range) -> None:
        """Fill these rows, or raise ValueError if any array is absent or has another type or shape."""


class Part(NamedTuple):
    store: Store
    per: Per
    since_format: int


class MachineTable:
    def __init__(self, sensor_count: int) -> None:
        self.sensor_count = sensor_count  # Parts are declared while each sensor has one column.
        self.rows: dict[Key, int] = {}  # The keys are in the order of their rows.
        self._parts: dict[str, Part] = {}
        self._changed: set[int] = set()

    def __len__(self) -> int:
        return len(self.rows)

    def declare(self, name: str, blank: NDArray[np.void], per: Per, since_format: int) -> Rows:
        """Add a part whose state is plain records, and return those. A new machine's are `blank`.

        The part is stored under `name`. `since_format` is the first version of the stored format that has all of it, so
        older checkpoints open with it blank.
        """
        records = Rows(blank if per == "machine" else np.full(self.sensor_count, blank))
        self.attach(name, records, per, since_format)
        return records

    def attach(self, name: str, store: Store, per: Per, since_format: int) -> None:
        """Declare a part that keeps its state in a form of its own."""
        if name in self._parts:
            raise ValueError(f"two parts are named {name!r}")
        self._parts[name] = Part(store, per, since_format)

    def add(self, keys: Iterable[Key]) -> None:
        """Give a blank row to each of these keys that has none."""
        for key in keys:
            self.rows.setdefault(key, len(self.rows))
        for part in self._parts.values():
            part.store.resize(len(self.rows))

    def change(self, key: Key) -> int:
        """Return a machine's row, for a caller that is about to change it."""
        self._changed.add(row := self.rows[key])
        return row

    def note_changes(self, rows: Iterable[int] | None = None) -> None:
        """Note that these rows have changed, or that all have."""
        self._changed.update(range(len(self)) if rows is None else rows)

    def take_changes(self) -> set[int]:
        """Return the rows that have changed since the last call."""
        changed, self._changed = self._changed, set()
        return changed

    def reset(self, key: Key) -> None:
        row = self.change(key)
        for part in self._parts.values():
            part.store.reset(row)

    def remove(self, key: Key) -> None:
        """Drop a machine. The last one takes its row."""
        keys, row = list(self.rows), self.change(key)
        self.change(keys[-1])
        keys[row] = keys[-1]
        self.rows = {each: index for index, each in enumerate(keys[:-1])}
        for part in self._parts.values():
            part.store.remove(row)

    def rearrange(self, per: Per, origins: Origins) -> None:
        """Reorder, add and drop the sensors, or the columns, of every part that has a record for each."""
        self.note_changes()
        for part in self._parts.values():
            if part.per == per:
                part.store.rearrange(origins)

    def state(self, rows: range) -> dict[str, dict[str, np.ndarray]]:
        return {name: part.store.state(rows) for name, part in self._parts.items()}

    def restore(self, state: Mapping[str, Arrays], rows: range, stored_format: int) -> None:
        """Fill some rows, or raise ValueError. Arrays that the stored format did not have yet stay as they are."""
        if unknown := state.keys() - self._parts.keys():
            raise ValueError(f"the state has unknown parts: {sorted(unknown)}")
        for name, part in self._parts.items():
            arrays = state.get(name, {})
            if stored_format < part.since_format:
                arrays = {**part.store.state(rows), **arrays}
            part.store.restore(arrays, rows)
