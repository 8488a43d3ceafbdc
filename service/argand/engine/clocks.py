"""This module keeps the clocks of all of an engine's machines. A machine has one for each map that it is on.

They lie in one array and not in their fleets' tables, because silence is judged across maps, in the readings' order.
Each map still stores its own.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from argand.engine.map_group import MapGroup
from argand.engine.mapper import Mapper
from argand.engine.state.snapshot import CheckpointError, StoredArray, pack_arrays, unpack_arrays
from argand.machines.feed import HEARD, NEW_MACHINE, NO_PARTITION, RESTING, Feed
from argand.machines.frame import NO_ROW
from argand.machines.table import Key
from argand.model.jit.records import Rows
from argand.model.ticks import DAY_MS
from argand.readings.batch import Batch
from argand.readings.reading import Rejected

LIVE_WITHIN_MS = 7 * DAY_MS  # A machine whose clock is further behind a command's is sending its history.

Stored = dict[str, StoredArray]


class Clocks:
    def __init__(self, map_groups: Mapping[str, MapGroup]) -> None:
        self._map_groups, self.feed = map_groups, Feed()
        self.owners: dict[int, tuple[Mapper, Key]] = {}  # This gives the map and the key of each row.
        self._rows: dict[Mapper, dict[Key, int]] = {}
        self._vacant: list[int] = []

    def row(self, mapper: Mapper, key: Key) -> int | None:
        return self._rows.get(mapper, {}).get(key)

    def rows_of_machine(self, mapper: Mapper, key: Key) -> dict[Mapper, int]:
        """Return a machine's rows on this map and on the others of its map group."""
        holding = self._map_groups[mapper.name].holding(key)
        return {each: row for each in holding if (row := self.row(each, key)) is not None}

    def rows_of(self, batch: Batch, targets: list[Mapper | Rejected]) -> NDArray[np.int64]:
        """Return each reading's row, and give new machines theirs."""
        keys = batch.keys.tolist()
        try:
            by_mapper: Mapping[Mapper | Rejected, dict[Key, int]] = self._rows  # type: ignore[assignment]
            rows = [by_mapper[target][key] for key, target in zip(keys, targets, strict=True)]
        except KeyError:
            rows = list(map(self._row_for, keys, batch.timestamps(), targets))
        return np.array(rows, np.int64)

    def time_ms(self, mapper: Mapper, key: Key) -> float:
        """Return the time of a machine's latest reading on this map, or NaN."""
        return math.nan if (row := self.row(mapper, key)) is None else float(self.feed.machines.array["time_ms"][row])

    def time_at(self, mapper: Mapper, key: Key, sent_ms: int) -> int:
        """Return what a machine's clock showed when a command was sent."""
        if (row := self.row(mapper, key)) is None or math.isnan(now_ms := self.feed.now_ms(row)):
            return sent_ms
        delay_ms = self.feed.machines.array["least_delay_ms"][row]
        time_ms = sent_ms - (delay_ms if math.isfinite(delay_ms) else 0)
        return int(time_ms if now_ms <= time_ms <= now_ms + LIVE_WITHIN_MS else now_ms)

    def rewind(self) -> None:
        """Let every clock follow its next reading, even if that has an earlier time."""
        self.feed.machines.array["readings"] = 0

    def await_first_readings(self, mapper: Mapper) -> None:
        """Keep the usual gaps of a map's machines, but expect nothing of them until they have been heard here."""
        rows, machines = list(self._rows.get(mapper, {}).values()), self.feed.machines.array
        machines["partition"][rows], machines["stage"][rows], machines["readings"][rows] = NO_PARTITION, HEARD, 0

    def hand_over(self, old: Mapper, new: Mapper) -> None:
        self._rows[new] = self._rows.pop(old, {})
        self.owners |= {row: (new, key) for key, row in self._rows[new].items()}

    def forget(self, mapper: Mapper, key: Key) -> None:
        if (row := self._rows.get(mapper, {}).pop(key, None)) is not None:
            self.feed.machines.reset(row)
            self._vacant.append(row)
            del self.owners[row]

    def remove(self, mappers: Iterable[Mapper]) -> None:
        for mapper in mappers:
            for key in list(self._rows.get(mapper, ())):
                self.forget(mapper, key)
            self._rows.pop(mapper, None)

    def save_map(self, mapper: Mapper) -> Stored:
        """Return a map's clocks in the order of its fleet."""
        own = Rows(NEW_MACHINE)
        own.resize(len(mapper.fleet.known.rows))
        for key, row in self._rows.get(mapper, {}).items():
            own.array[mapper.fleet.known.rows[key]] = self.feed.machines.array[row]
        return pack_arrays(own.state())

    def restore_map(self, mapper: Mapper, stored: Stored) -> None:
        own = _restored(Rows(NEW_MACHINE), stored, len(mapper.fleet.known.rows))
        rows = [self._add(mapper, key) for key in mapper.fleet.known.rows]
        self.feed.machines.array[rows] = own
        if not ((own["partition"] >= NO_PARTITION) & (own["partition"] < len(self.feed.partitions.array))).all():
            self.await_first_readings(mapper)  # It came without the partitions that it was heard on.

    def save_feed(self) -> tuple[Stored, Stored]:
        return pack_arrays(self.feed.partitions.state()), pack_arrays(self.feed.outage.state())

    def restore_feed(self, partitions: Stored, outage: Stored) -> None:
        """Restore the running times and the last outage. Both are empty in an export, which has only maps."""
        if partitions or outage:
            count = max((math.prod(each.shape) for each in partitions.values()), default=0)
            _restored(self.feed.partitions, partitions, count)
            _restored(self.feed.outage, outage, 1)

    def _row_for(self, key: Key, ts: int | None, target: Mapper | Rejected) -> int:
        if isinstance(target, Rejected) or key not in self._map_groups[target.name].roster.machines:
            return NO_ROW
        if (row := self.row(target, key)) is None:
            row = self._add(target, key)
            # The machine may be silent on another map. This stage makes its reading news, which ends that silence.
            if len(self._map_groups[target.name].mappers) > 1 and ts is not None:
                self.feed.expect(row, RESTING)
        return row

    def _add(self, mapper: Mapper, key: Key) -> int:
        row = self._vacant.pop() if self._vacant else len(self.owners)
        self.feed.machines.resize(max(row + 1, len(self.feed.machines.array)))
        self._rows.setdefault(mapper, {})[key], self.owners[row] = row, (mapper, key)
        return row


def _restored(rows: Rows, stored: Stored, count: int) -> np.ndarray:
    rows.resize(count)
    try:
        rows.restore(unpack_arrays(stored))
    except (ValueError, TypeError) as error:
        raise CheckpointError(f"it does not hold the machines' clocks: {error}") from None
    return rows.array
