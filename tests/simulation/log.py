"""This module simulates Kafka's log and transaction coordinator in memory. Every method takes effect at once."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field

from argand.kafka.ports import Extent, OutOfRange, Partition, Topic

TRANSACTION_TIMEOUT_S = 60
EPOCH_MS = 1_772_438_400_000


def wall_clock_s():
    return EPOCH_MS / 1000 + asyncio.get_running_loop().time()


class Fenced(ConnectionAbortedError):
    pass


@dataclass(eq=False)
class OpenedTransaction:
    status: str = "open"  # then "committed" or "aborted"
    first_offsets: dict = field(default_factory=dict)
    group_offsets: dict = field(default_factory=dict)


@dataclass(slots=True)
class Entry:
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    transaction: OpenedTransaction | None
    headers: tuple = ()

    @property
    def is_committed(self):
        return self.transaction is None or self.transaction.status == "committed"


class Log:
    def __init__(self):
        self.topics, self.configs = {}, {}
        self.max_bytes = 1_048_588
        self.group_offsets, self.group_notes = {}, {}  # by group and partition
        self.tally = Counter()  # what has happened, so that tests can tell that their faults struck
        self.watchers = []  # futures of readers that wait for more
        self._slots = {}  # for each partition, an entry at each offset; None is a marker or was compacted
        self._epochs, self._open = Counter(), {}

    def create(self, name, partitions, configs=()):
        if name not in self.topics:
            self.topics[name], self.configs[name] = Topic(name, 0, f"id of {name}"), dict(configs)
            self.add_partitions(name, partitions)
        return self.topics[name]

    def load(self, name, partitions, configs):
        """Begin a topic from a copy, which has the time, key and value at each offset, or None."""
        for partition, slots in zip(
            self.create(name, len(partitions), configs).every_partition(), partitions, strict=True
        ):
            self._slots[partition] = [slot and Entry(partition.number, n, *slot, None) for n, slot in enumerate(slots)]

    def add_partitions(self, name, more):
        topic = self.topics[name] = self.topics[name]._replace(partitions=self.topics[name].partitions + more)
        for partition in topic.every_partition():
            self._slots.setdefault(partition, [])

    def extent(self, partition):
        return Extent(0, len(self._slots[partition]))

    def last_stable_offset(self, partition):
        firsts = [
            opened.first_offsets[partition] for opened in self._open.values() if partition in opened.first_offsets
        ]
        return min(firsts, default=len(self._slots[partition]))

    def fetch(self, partition, position, limit=None):
        """Return the committed entries in the next `limit` offsets, and the position after those."""
        if position > len(self._slots[partition]):
            raise OutOfRange(f"{partition} has no offset {position}")
        stable = self.last_stable_offset(partition)
        end = max(position, stable if limit is None else min(stable, position + limit))
        return [entry for entry in self._slots[partition][position:end] if entry and entry.is_committed], end

    def committed(self, name):
        """Return what a read_committed consumer gets from a topic, one partition after another."""
        return [entry for partition in self.topics[name].every_partition() for entry in self.fetch(partition, 0)[0]]

    def append(self, partition: Partition, records, transaction=None):
        slots, now_ms = self._slots[partition], EPOCH_MS + int(1000 * asyncio.get_running_loop().time())
        for key, value in records:
            if transaction:
                transaction.first_offsets.setdefault(partition, len(slots))
            slots.append(Entry(partition.number, len(slots), now_ms, key, value, transaction))
        if not transaction:
            self._wake_watchers()

    def fence(self, transactional_id):
        """Abort what the last writer left open, and return the next writer's epoch."""
        self._finish(transactional_id, "aborted")
        self._epochs[transactional_id] += 1
        return self._epochs[transactional_id]

    def bump(self, transactional_id, epoch):
        """Give the writer its next epoch. As in Kafka, asking while a transaction is open fences the writer."""
        if transactional_id in self._open:
            self.fence(transactional_id)
        self.transaction(transactional_id, epoch)
        self.tally["bumped"] += 1
        return self.fence(transactional_id)

    def transaction(self, transactional_id, epoch):
        """Return the writer's open transaction. As in Kafka, its first write begins it."""
        if epoch != self._epochs[transactional_id]:
            self.tally["fenced"] += 1
            raise Fenced(f"{transactional_id} has a newer writer")
        if transactional_id not in self._open:
            opened = self._open[transactional_id] = OpenedTransaction()
            asyncio.get_running_loop().call_later(TRANSACTION_TIMEOUT_S, self._expire, transactional_id, opened)
        return self._open[transactional_id]

    def commit(self, transactional_id, epoch):
        for place, offset in self.transaction(transactional_id, epoch).group_offsets.items():
            self.group_offsets[place], self.group_notes[place] = offset
        self._finish(transactional_id, "committed")

    def compact(self):
        """Below the last stable offset, keep only each key's last committed entry."""
        for partition, slots in self._slots.items():
            if self.configs[partition.topic].get("cleanup.policy") == "compact":
                entries, end = self.fetch(partition, 0)
                kept = {entry.offset: entry for entry in {entry.key: entry for entry in entries}.values()}
                slots[:end] = [kept.get(offset) for offset in range(end)]
                self.tally["compacted"] += len(entries) - len(kept)

    def _expire(self, transactional_id, opened):
        if opened.status == "open":
            self.fence(transactional_id)

    def _finish(self, transactional_id, status):
        if opened := self._open.pop(transactional_id, None):
            opened.status = status
            self.tally[status] += 1
            for partition in opened.first_offsets:
                self._slots[partition].append(None)
            self._wake_watchers()

    def _wake_watchers(self):
        while self.watchers:
            if not (watcher := self.watchers.pop()).done():
                watcher.set_result(None)
