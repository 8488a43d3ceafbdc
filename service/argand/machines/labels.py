"""Labels are what people have said about incidents: that one was a known fault, or that it was normal.

They belong to no map, and name their columns. So they outlive a reset, and hold for every machine with such sensors.
"""

import zlib
from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from argand.model.jit.records import take
from argand.model.novelty.signatures import Example

MOST_LABELS = 1000
MOST_TAUGHT_EXAMPLES = 32  # `--teach` keeps at most this many examples of one fault.


class Sample(Struct, frozen=True):
    """This is the detector's `Example` of an incident as it is stored, with the names of its columns.

    The arrays are 64-bit floats. `signature` and `records` have rows only for the `named` columns, which are those that
    the incident blamed.
    """

    columns: tuple[str, ...]
    named: tuple[int, ...]
    signature: bytes
    records: bytes
    values: bytes
    usual: bytes
    readings: int

    @classmethod
    def of(cls, example: Example, columns: list[str]) -> "Sample":
        named = np.flatnonzero(example.signature.any(axis=1))
        arrays = example.signature[named], example.records[named], example.values, example.usual
        signature, records, values, usual = (array.astype("<f8").tobytes() for array in arrays)
        return cls(tuple(columns), tuple(named.tolist()), signature, records, values, usual, example.readings)

    def example_for(self, columns: list[str]) -> Example | None:
        """Return the example in these columns, or None if they belong to another kind of machine.

        They must include every blamed column, and the two lists must have most of their columns in common.
        """
        places = {name: place for place, name in enumerate(self.columns)}
        origins = np.array([places.get(name, -1) for name in columns])
        has_named = bool(self.named) and np.isin(self.named, origins).all()
        if not has_named or 2 * np.sum(origins >= 0) <= max(len(columns), len(places)):
            return None
        rows = np.array([self.named.index(each) if each in self.named else -1 for each in origins])
        signature = take(np.frombuffer(self.signature, "<f8").reshape(-1, 2), rows, np.zeros((len(rows), 2)))
        stored_records = np.frombuffer(self.records, "<f8").reshape(len(self.named), 2, -1)
        records = take(stored_records, rows, np.zeros((len(rows), *stored_records.shape[1:])))
        values = take(np.frombuffer(self.values, "<f8"), origins, np.full(len(rows), np.nan))
        usual = take(np.frombuffer(self.usual, "<f8"), origins, np.full(len(rows), np.nan))
        return Example(signature, self.readings, values, usual, records)


class Label(Struct, frozen=True):
    incident: str  # An example from a history has an id of its own.
    name: str | None  # None marks the incident as normal.
    key: str | None
    note: str
    by: str
    ts: int | None
    sample: Sample


class Labels(Struct):
    """This holds all the labels. A later one has a higher number, so a fleet knows which it has yet to unlearn."""

    numbered: dict[int, Label] = {}
    changes: int = 0

    def copy(self) -> "Labels":
        return Labels(dict(self.numbered), self.changes)

    def add(self, labels: Iterable[Label]) -> None:
        """Add these labels. Each replaces any earlier label of its incident."""
        for label in labels:
            if label not in self.numbered.values():
                self.remove([label.incident])
                self.changes += 1
                self.numbered[self.changes] = label

    def remove(self, incidents: list[str]) -> None:
        self.numbered = {number: each for number, each in self.numbered.items() if each.incident not in incidents}
        self.changes += 1

    def add_taught(self, name: str, key: str | None, by: str, ts: int | None, sample: Sample) -> None:
        """Add an example from a history, if there is room."""
        count = sum(each.name == name for each in self.numbered.values())
        if count < MOST_TAUGHT_EXAMPLES and len(self.numbered) < MOST_LABELS:
            self.add([Label(f"taught-{zlib.crc32(name.encode() + sample.values):08x}", name, key, "", by, ts, sample)])
