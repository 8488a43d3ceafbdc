"""The `Writer` port, on aiokafka's producer."""

import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.client import CoordinationType
from aiokafka.producer.sender import InitPIDHandler
from aiokafka.producer.transaction_manager import PidAndEpoch

from argand.kafka.client.deadlines import deadline
from argand.kafka.client.protocol import BumpEpoch
from argand.kafka.client.refusals import not_authorized, raise_if_write_refused
from argand.kafka.ports import BATCH_BYTES, Bookmark, KeyAndValue, Partition

# aiokafka's sequence numbers go negative at 2³¹. A new epoch starts them from 0 again.
MAX_SEQUENCE = 2**30


class EpochBump(InitPIDHandler):  # type: ignore[misc]
    """Asks the coordinator for the producer's next epoch (KIP-360). A producer that has been fenced is refused."""

    def create_request(self) -> BumpEpoch:
        manager = self._sender._txn_manager
        return BumpEpoch(
            manager.transactional_id, manager.transaction_timeout_ms, manager.producer_id, manager.producer_epoch
        )

    def handle_response(self, response: Any) -> Any:
        if response.error_code:
            return super().handle_response(response)
        manager = self._sender._txn_manager
        manager._pid_and_epoch = PidAndEpoch(response.producer_id, response.producer_epoch)
        manager._sequence_numbers.clear()
        return None


class KafkaWriter:
    def __init__(self, producer: AIOKafkaProducer) -> None:
        self._producer = producer
        self._offset_topics: set[str] = set()
        self._sent_to: dict[Partition, int] = {}
        self._has_unanswered_request = False
        self._send_request, producer.client.send = producer.client.send, self._watch_request

    @property
    def needs_new_epoch(self) -> bool:
        sequences = self._producer._txn_manager._sequence_numbers.values()
        return self._has_unanswered_request or max(sequences, default=0) > MAX_SEQUENCE

    async def bump_epoch(self) -> None:
        sender = self._producer._sender
        coordinated = CoordinationType.TRANSACTION, self._producer._txn_manager.transactional_id
        async with self._calling("while taking a new epoch"):
            is_done = False
            while not is_done:
                is_done = await EpochBump(sender).do(await sender._find_coordinator(*coordinated))
        self._has_unanswered_request = False

    def last_offset(self, partition: Partition) -> int:
        return self._sent_to.get(partition, 0)

    async def begin(self) -> None:
        async with self._calling():
            await self._producer.begin_transaction()

    async def send(self, partition: Partition, records: Iterable[KeyAndValue], batch_bytes: int = BATCH_BYTES) -> None:
        if not self._producer._txn_manager.has_pid():
            raise not_authorized(f"Write on the topic {partition.topic}")
        # Each is awaited, because aiokafka would commit a transaction in which a send had failed.
        for batch in self._batches(records, batch_bytes):
            async with self._calling(f"while sending {batch.size()} bytes to {partition}"):
                accepted = await (await self._producer.send_batch(batch, partition.topic, partition=partition.number))
            self._sent_to[partition] = accepted.offset

    async def send_offsets(self, group: str, marks: Mapping[Partition, Bookmark]) -> None:
        by_partition = {TopicPartition(*partition): tuple(mark) for partition, mark in marks.items()}
        self._offset_topics = {partition.topic for partition in marks}
        async with self._calling():
            await self._producer.send_offsets_to_transaction(by_partition, group)

    async def commit(self) -> None:
        async with self._calling():
            await self._producer.commit_transaction()

    async def _watch_request(self, *request: Any, **options: Any) -> Any:
        """Every request of the producer passes through here, since aiokafka retries them without telling."""
        try:
            return await self._send_request(*request, **options)
        except BaseException:
            self._has_unanswered_request = True
            raise

    @asynccontextmanager
    async def _calling(self, note: str | None = None) -> AsyncIterator[None]:
        try:
            async with deadline():
                yield
        except Exception as error:
            # Once a transaction has failed, other calls complain only of its state.
            outcome = self._producer._txn_manager._transaction_waiter
            first = outcome.exception() if outcome and outcome.done() and not outcome.cancelled() else None
            raise_if_write_refused(first or error, self._offset_topics)
            if note:
                error.add_note(note)
            raise

    def _batches(self, records: Iterable[KeyAndValue], batch_bytes: int) -> Iterator[Any]:
        now_ms = time.time_ns() // 1_000_000
        # Straight to the compiled builder, since the Python round it costs twice as much as it does.
        batch, count, no_headers = self._new_batch(batch_bytes), 0, list[Any]()
        append = batch._builder.append
        for key, value in records:
            if append(count, now_ms, key, value, no_headers) is None:
                batch._relative_offset = count
                yield batch
                batch, count = self._new_batch(batch_bytes), 0
                (append := batch._builder.append)(count, now_ms, key, value, no_headers)
            count += 1
        if count:
            batch._relative_offset = count
            yield batch

    def _new_batch(self, size: int) -> Any:
        self._producer._message_accumulator._batch_size = size
        return self._producer.create_batch()
