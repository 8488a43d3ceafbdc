"""This module holds decoded records, and interleaves those of several partitions.

A record decodes to *entries*, each a reading, a rejection or a skip. A record that is a batch has an entry for each
item, and a parcel from the inbox (see `router.py`) has the entries of every input record in it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from argand.readings.columns import Readings, flattened, joined, taken
from argand.readings.reading import Entry, Reading, Record

ITEM_BYTES = 100  # An item of a batch counts as at least this much, which bounds the items in a step.


@dataclass(slots=True)
class Decoded:
    """This holds consecutive records of one partition, with their entries."""

    records: list[Record] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)  # how many entries each record has
    entries: Sequence[Entry] = ()
    origins: list[Record] = field(default_factory=list)  # the input record that each entry came from

    def extend(self, more: "Decoded") -> None:
        self.records += more.records
        self.counts += more.counts
        self.entries = joined([self.entries, more.entries])
        self.origins += more.origins

    def take(self, count: int) -> "Decoded":
        """Remove the first records, and return them."""
        end = sum(counts := self.counts[:count])
        first = Decoded(self.records[:count], counts, self.entries[:end], self.origins[:end])
        del self.records[:count], self.counts[:count], self.origins[:end]
        self.entries = self.entries[end:]
        return first

    def has_one_entry_each(self) -> bool:
        return self.counts.count(1) == len(self.counts)

    def columns(self) -> tuple[list[int | None], list[int], list[int]]:
        """Return what `Merge` needs: the time of each record's last reading, when that was sent, and the record's size.

        Ordered by its first reading, a parcel that spans a long time would go ahead of all other readings in that span.
        """
        entries, origins = self.entries, self.origins
        times_ms = (
            entries.labels.ts
            if isinstance(entries, Readings)
            else [entry.ts if type(entry) is Reading else None for entry in entries]
        )
        sizes = [len(record.value or b"") for record in self.records]
        if not self.has_one_entry_each():
            sizes = [max(size, ITEM_BYTES * count) for size, count in zip(sizes, self.counts, strict=True)]
            lasts = [
                next((at for at in reversed(range(end - count, end)) if times_ms[at] is not None), None)
                for end, count in zip(accumulate(self.counts), self.counts, strict=True)
            ]
            times_ms = [None if at is None else times_ms[at] for at in lasts]
            origins = [record if at is None else origins[at] for at, record in zip(lasts, self.records, strict=True)]
        return times_ms, [origin.timestamp for origin in origins], sizes


def interleave(parts: Sequence[Decoded], order: Sequence[int]) -> tuple[list[Record], Sequence[Entry]]:
    """Merge the parts, and return the record that each entry came from, and the entries.

    With several parts, `order` gives the number of the part that supplies each record in turn. In a replay some of a
    part's records may have expired, and then its last turns are skipped.
    """
    if len(parts) == 1:
        return parts[0].origins, parts[0].entries
    if sum(len(part.records) for part in parts) != len(order) or not all(map(Decoded.has_one_entry_each, parts)):
        counts = [iter(part.counts) for part in parts]
        order = [number for number in order for _ in range(next(counts[number], 0))]
    # For each entry of the result, this is its index among all the parts' entries laid end to end.
    indices = np.argsort(np.argsort(order, kind="stable")).tolist()
    origins, entries = flattened(part.origins for part in parts), joined(part.entries for part in parts)
    return taken(origins, indices), taken(entries, indices)
