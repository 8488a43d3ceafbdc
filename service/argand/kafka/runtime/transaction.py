"""A `Transaction` collects everything that one commit publishes, and then sends it."""

import asyncio
import logging
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import UNSET
from msgspec.structs import replace

from argand.engine.output import Output
from argand.engine.results import (
    MAX_ORIGINAL_BYTES,
    Result,
    encode,
    encode_each,
    encode_rejection,
    encode_within,
)
from argand.kafka.ports import BATCH_BYTES, Admin, GroupOffset, KeyAndValue, Partition, Writer, may_be_same_id
from argand.kafka.runtime.chunks import cut
from argand.kafka.runtime.router import Forwarded, Processed, RecordRouter
from argand.kafka.runtime.state_topic import RecordId, Step
from argand.kafka.runtime.topics import Topics
from argand.readings.reading import MAX_TEXT_LENGTH, Offset, Record, Rejected
from argand.summaries.messages import Action, Events, Summary

MAX_RECORDS = 20_000  # A transaction commits at once when it reaches this or `MAX_BYTES`.
MAX_BYTES = 8 * 1024 * 1024  # This takes a few seconds to send under a tight broker quota.
KEY_BYTES = 4 * MAX_TEXT_LENGTH  # A result leaves this much room for its record's key.
REJECTION_BYTES = 4096  # A rejection needs this much room besides its copy of the original message.

log = logging.getLogger(__name__)


class Transaction:
    def __init__(self, topics: Topics, shard: int) -> None:
        self._topics, self._shard = topics, shard
        self._keys, self._values = (
            defaultdict[Partition, list[bytes | None]](list),
            defaultdict[Partition, list[bytes]](list),
        )
        self.needs_checkpoint = self.has_reply = False
        self.without_schema: list[RecordId] = []
        self.has_unconfirmed_poison = False  # It rejects a poison record (see faults.py), and has no result after it.
        self.steps: list[Step] = []
        self.output = Output()  # This has the effects of all that the engine gave out for the transaction.
        self.record_times_ms = array("q")
        self.forwarded = self._bytes = 0
        # These are the later chunks of long replies. They mean nothing without the first, so they can commit earlier.
        self.ahead: list[KeyAndValue] = []
        self.actions: list[Action] = []

    @property
    def record_count(self) -> int:
        return sum(self.output.tally.by_outcome().values()) + self.forwarded

    @property
    def is_full(self) -> bool:
        return (
            self.record_count >= MAX_RECORDS
            or self._bytes >= MAX_BYTES
            or (self.needs_checkpoint and not self.has_unconfirmed_poison)
        )

    def add(self, processed: Processed, router: RecordRouter) -> None:
        """Queue the results, rejections, alerts and forwarded records of one step."""
        records, outcomes, last_rejected = processed.records, processed.output.outcomes, None
        if len(results := processed.output.results()) < len(outcomes):
            for record, outcome in zip(records, outcomes, strict=True):
                if isinstance(outcome, Rejected):
                    self._reject(record, outcome, with_original=record is not last_rejected)
                    last_rejected = record
            records = [record for record, outcome in zip(records, outcomes, strict=True) if type(outcome) is Result]
        self._publish(records, results)
        for home, to_forward in processed.to_forward.items():
            if to_forward and self._topics.inbox:
                parcels = list(router.parcels(to_forward))
                self._queue(self._topics.inbox.partition(home), [None] * len(parcels), parcels)
                self.forwarded += len(to_forward)
        self.add_output(processed.output)
        self.needs_checkpoint |= processed.has_poison_record
        self.without_schema += processed.without_schema
        self.has_unconfirmed_poison = (self.has_unconfirmed_poison or processed.has_poison_record) and not results
        self.record_times_ms.fromlist([record.timestamp for record in processed.records])

    def add_output(self, output: Output) -> None:
        """Queue the output's alerts and changes of mode, and keep it to be counted after the commit."""
        for topic, events in ((self._topics.alerts, output.alerts), (self._topics.modes, output.mode_changes)):
            keys = [None if event.key is None else event.key.encode() for event in events]
            self._queue(topic.partition(self._shard), keys, encode_each(events))
        self.output.add_effects(replace(output, mode_changes=[]))  # They are many, and nothing counts them.

    def add_reply(self, chunks: list[KeyAndValue]) -> None:
        self._queue(self._topics.replies.partition(0), [chunks[0][0]], [chunks[0][1] or b""])
        self.ahead += chunks[1:]
        self.has_reply = True

    def add_for_page(self, partition: int, content: Summary | Events) -> None:
        topic = self._topics.summaries
        keys, values = zip(*cut(f"{content.KIND}/{self._shard}", content, self._topics.limits[topic.name]), strict=True)
        self._queue(topic.partition(partition), keys, [value or b"" for value in values])

    async def commit(
        self,
        writer: Writer,
        admin: Admin,
        state: Iterable[KeyAndValue],
        group: str,
        offsets: Mapping[Partition, GroupOffset],
    ) -> None:
        """Send everything, with the `state` records and the group's offsets, and commit. Call `begin` first."""
        async with asyncio.TaskGroup() as sends:
            for partition, values in self._values.items():
                records = zip(self._keys[partition], values, strict=True)
                sends.create_task(send(writer, self._topics, partition, records))
            sends.create_task(send(writer, self._topics, self._topics.state.partition(self._shard), state))
            sends.create_task(writer.send_offsets(group, offsets))
            sends.create_task(self._check_input(admin))
        await writer.commit()

    def _publish(self, records: Sequence[Record], results: Sequence[Result]) -> None:
        limits, keys = self._topics.limits[self._topics.output.name], [record.key for record in records]
        if limits.needs_keys:  # Compaction then keeps each machine's latest result.
            keys = [key if each.key is None else each.key.encode() for key, each in zip(keys, results, strict=True)]
        if results and results[0].values is not UNSET:
            values = [encode_within(result, limits.record_bytes - KEY_BYTES) for result in results]
        else:
            values = encode_each(results)
        # What comes from one partition goes to one partition, which keeps each key's order.
        if (output := self._topics.output).partitions == 1:
            self._queue(output.partition(0), keys, values)
            return
        rows = defaultdict[int, list[int]](list)
        for row, record in enumerate(records):
            rows[self._read_from(record) % output.partitions].append(row)
        for number, own in rows.items():
            self._queue(output.partition(number), [keys[at] for at in own], [values[at] for at in own])

    def _read_from(self, record: Record) -> int:
        """Return the number of the partition that this shard found the record in, which may be the inbox's."""
        return self._shard if type(record) is Forwarded else record.partition

    def _reject(self, record: Record, rejected: Rejected, with_original: bool) -> None:
        """Queue a rejection. A batch's original bytes go out only once, however many of its items are rejected."""
        topic, source = self._topics.rejected, Offset(record.partition, record.offset, rejected.item)
        limits, key = self._topics.limits[topic.name], record.key and record.key[:MAX_TEXT_LENGTH]
        room = 0
        if with_original:  # Base64 takes four bytes for every three.
            room = min(max(limits.record_bytes - REJECTION_BYTES, 0) * 3 // 4, MAX_ORIGINAL_BYTES)
        rejection = encode_rejection(rejected, source, record.value or b"", room)
        self._queue(
            topic.partition(self._read_from(record)), [encode(source) if limits.needs_keys else key], [rejection]
        )

    def _queue(self, partition: Partition, keys: Sequence[bytes | None], values: Sequence[bytes]) -> None:
        if self._topics.limits[partition.topic].needs_keys:
            keys = [key or b"" for key in keys]
        if values:
            self._keys[partition] += keys
            self._values[partition] += values
            self._bytes += sum(map(len, values))

    async def _check_input(self, admin: Admin) -> None:
        """Fail if the input topic was recreated, since a reader would go on at its old offset without an error."""
        now = await admin.topic(self._topics.input.name)
        if not may_be_same_id(now and now.id, self._topics.input.id):
            raise ConnectionAbortedError(f"the topic {self._topics.input.name} was deleted")


async def begin(writer: Writer) -> None:
    """Begin a transaction on which no late copy of an earlier request can act."""
    if writer.needs_new_epoch:
        log.info("taking a new producer epoch, so that Kafka refuses any request that is still on its way")
        await writer.bump_epoch()
    await writer.begin()


async def send(writer: Writer, topics: Topics, partition: Partition, records: Iterable[KeyAndValue]) -> None:
    # A tenth of the limit is left free, because compression can make a batch a little larger.
    await writer.send(partition, records, min(topics.limits[partition.topic].max_bytes * 9 // 10, BATCH_BYTES))
