"""Everything that one commit publishes, and the order in which it is sent."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import UNSET

from argand.engine.output import Output
from argand.engine.results import MAX_ORIGINAL_BYTES, Outcome, encode, encode_rejection, encode_within
from argand.kafka.ports import BATCH_BYTES, Admin, KeyAndValue, Partition, Writer, may_be_same_id
from argand.kafka.runtime.router import Processed, RecordRouter
from argand.kafka.runtime.state_topic import Slice
from argand.kafka.runtime.topics import Topics
from argand.readings.reading import MAX_TEXT_LENGTH, Offset, Record, Rejected

MAX_RECORDS = 20_000
MAX_BYTES = 8 * 1024 * 1024  # a few seconds' worth under a tight quota
KEY_BYTES = 4 * MAX_TEXT_LENGTH
REJECTION_BYTES = 4096  # for its key, and all but the original


class Transaction:
    def __init__(self, topics: Topics, shard: int) -> None:
        self._topics, self._shard = topics, shard
        self._outgoing: defaultdict[Partition, list[KeyAndValue]] = defaultdict(list)
        self.needs_checkpoint = False
        self.is_unproven = False  # it rejects a record that the code failed on, and has no result after that
        self.slices: list[Slice] = []
        self._outcomes: list[Outcome] = []
        self.output = Output(self._outcomes)  # all that the engine gave out for this transaction
        self.record_times_ms: list[int] = []
        self.forwarded = self._bytes = 0
        # Parts of long replies, which mean nothing without the rest and so can be committed ahead.
        self.ahead: list[KeyAndValue] = []

    @property
    def record_count(self) -> int:
        return len(self._outcomes) + self.forwarded

    @property
    def is_full(self) -> bool:
        return (
            self.record_count >= MAX_RECORDS
            or self._bytes >= MAX_BYTES
            or (self.needs_checkpoint and not self.is_unproven)
        )

    def add(self, partition: Partition, processed: Processed, router: RecordRouter) -> None:
        # What comes from one partition goes to one partition, which keeps each key's order.
        output, results, last_rejected = self._topics.output, list[KeyAndValue](), None
        limits = self._topics.limits[output.name]
        needs_keys, room = limits.needs_keys, limits.record_bytes - KEY_BYTES
        for record, outcome in zip(processed.records, processed.output.outcomes, strict=True):
            if isinstance(outcome, Rejected):
                self._reject(partition, record, outcome, with_original=record is not last_rejected)
                last_rejected = record
            elif outcome is not None and needs_keys:  # it then keeps each machine's latest
                results.append(
                    (record.key if outcome.key is None else outcome.key.encode(), encode_within(outcome, room))
                )
            elif outcome is not None:
                results.append(
                    (record.key, encode(outcome) if outcome.values is UNSET else encode_within(outcome, room))
                )
        self._send(output.partition(partition.number), results)
        for home, strays in processed.strays.items():
            if strays and self._topics.inbox:
                self._send(self._topics.inbox.partition(home), list(router.parcels(strays)))
                self.forwarded += len(strays)
        self.add_output(processed.output)
        self.needs_checkpoint |= processed.has_culprit
        self.is_unproven = (self.is_unproven or processed.has_culprit) and not results
        self.record_times_ms += [record.timestamp for record in processed.records]

    def add_output(self, output: Output) -> None:
        """Publish its alerts and changes of mode, and keep it to be counted once it has committed."""
        for topic, events in ((self._topics.alerts, output.alerts), (self._topics.modes, output.mode_changes)):
            keyed: list[KeyAndValue] = [(None if e.key is None else e.key.encode(), encode(e)) for e in events]
            self._send(topic.partition(self._shard), keyed)
        self._outcomes += output.outcomes
        self.output.add_effects(output)

    def add_reply(self, chunks: list[KeyAndValue]) -> None:
        self._send(self._topics.replies.partition(0), chunks[:1])
        self.ahead += chunks[1:]

    async def commit(
        self, writer: Writer, admin: Admin, state: Iterable[KeyAndValue], group: str, offsets: Mapping[Partition, int]
    ) -> None:
        """It must have been begun."""
        async with asyncio.TaskGroup() as sends:
            for partition, records in self._outgoing.items():
                sends.create_task(send(writer, self._topics, partition, records))
            sends.create_task(send(writer, self._topics, self._topics.state.partition(self._shard), state))
            if consumed := {p: offset for p, offset in offsets.items() if p.topic != self._topics.control.name}:
                sends.create_task(writer.send_offsets(group, consumed))
            sends.create_task(self._check_input(admin))
        await writer.commit()

    def _reject(self, partition: Partition, record: Record, rejected: Rejected, with_original: bool) -> None:
        """A batch's bytes go out once, however many of its items are rejected."""
        topic, source = self._topics.rejected, Offset(record.partition, record.offset, rejected.item)
        limits, key = self._topics.limits[topic.name], record.key and record.key[:MAX_TEXT_LENGTH]
        room = min(max(limits.record_bytes - REJECTION_BYTES, 0) * 3 // 4, MAX_ORIGINAL_BYTES) * with_original
        rejection = encode_rejection(rejected, source, record.value or b"", room)
        self._send(topic.partition(partition.number), [(encode(source) if limits.needs_keys else key, rejection)])

    def _send(self, partition: Partition, records: Sequence[KeyAndValue]) -> None:
        if self._topics.limits[partition.topic].needs_keys:
            records = [(key or b"", value) for key, value in records]
        if records:
            self._outgoing[partition] += records
            self._bytes += sum([len(value or b"") for _, value in records])

    async def _check_input(self, admin: Admin) -> None:
        """A reader goes on in silence at its old offset of a recreated topic. Such results must not commit."""
        now = await admin.topic(self._topics.input.name)
        if not may_be_same_id(now and now.id, self._topics.input.id):
            raise ConnectionAbortedError(f"the topic {self._topics.input.name} was deleted")


async def send(writer: Writer, topics: Topics, partition: Partition, records: Iterable[KeyAndValue]) -> None:
    # With room for a codec that makes a batch a little larger.
    await writer.send(partition, records, min(topics.limits[partition.topic].max_bytes * 9 // 10, BATCH_BYTES))
