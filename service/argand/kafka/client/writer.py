"""This module implements the `Writer` port with aiokafka's producer.

aiokafka does not raise the epoch for each transaction (KIP-890), and it sends an unanswered commit again. The first
copy could then commit part of the next transaction. So any unanswered request calls for a new epoch (KIP-360).
"""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition

from argand.kafka.client.deadlines import deadline
from argand.kafka.client.internals import ProducerInternals
from argand.kafka.client.refusals import not_authorized, raise_if_write_refused
from argand.kafka.ports import BATCH_BYTES, GroupOffset, KeyAndValue, Partition

# aiokafka's sequence numbers go negative at 2³¹. A new epoch starts them from 0 again.
MAX_SEQUENCE = 2**30


class KafkaWriter:
    def __init__(self, producer: AIOKafkaProducer) -> None:
        self._producer, self._internals = producer, ProducerInternals(producer)
        self._offset_topics: set[str] = set()
        self._sent_to: dict[Partition, int] = {}
        self._has_unanswered_request = False
        self._send_request, producer.client.send = producer.client.send, self._watch_request

    @property
    def needs_new_epoch(self) -> bool:
        return self._has_unanswered_request or self._internals.highest_sequence > MAX_SEQUENCE

    async def bump_epoch(self) -> None:
        async with self._calling("while taking a new epoch"):
            await self._internals.bump_epoch()
        self._has_unanswered_request = False

    def last_offset(self, partition: Partition) -> int:
        return self._sent_to.get(partition, 0)

    async def begin(self) -> None:
        async with self._calling():
            await self._producer.begin_transaction()

    async def send(self, partition: Partition, records: Iterable[KeyAndValue], batch_bytes: int = BATCH_BYTES) -> None:
        if not self._internals.has_id:
            raise not_authorized(f"Write on the topic {partition.topic}")
        # Each batch is awaited, because aiokafka would commit a transaction in which a send had failed.
        for batch in self._internals.batches(records, batch_bytes):
            async with self._calling(f"while sending {batch.size()} bytes to {partition}"):
                accepted = await (await self._producer.send_batch(batch, partition.topic, partition=partition.number))
            self._sent_to[partition] = accepted.offset

    async def send_offsets(self, group: str, offsets: Mapping[Partition, GroupOffset]) -> None:
        by_partition = {TopicPartition(*partition): tuple(offset) for partition, offset in offsets.items()}
        self._offset_topics = {partition.topic for partition in offsets}
        async with self._calling():
            await self._producer.send_offsets_to_transaction(by_partition, group)

    async def commit(self) -> None:
        async with self._calling():
            await self._producer.commit_transaction()

    async def _watch_request(self, *request: Any, **options: Any) -> Any:
        """Send a request and note if it goes unanswered, since aiokafka then retries it without telling its caller."""
        try:
            return await self._send_request(*request, **options)
        except BaseException:
            self._has_unanswered_request = True
            raise

    @asynccontextmanager
    async def _calling(self, note: str | None = None) -> AsyncIterator[None]:
        """Put a deadline on a call, and add the `note` to any error."""
        try:
            async with deadline():
                yield
        except Exception as error:
            # Once a transaction has failed, other calls complain only of its state.
            raise_if_write_refused(self._internals.first_failure or error, self._offset_topics)
            if note:
                error.add_note(note)
            raise
