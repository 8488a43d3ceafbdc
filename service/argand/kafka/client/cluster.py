"""The ports, on aiokafka. Every call has a deadline, because aiokafka can wait for ever on a dead broker."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import (
    AIOKafkaClient,
    AIOKafkaConsumer,
    AIOKafkaProducer,
    ConsumerRebalanceListener,
    TopicPartition,
    errors,
)
from aiokafka.producer import sender

from argand.kafka.client.admin import Bookmark, KafkaAdmin
from argand.kafka.client.assignor import assignor_for
from argand.kafka.client.fetching import bytes_left, mend_fetcher
from argand.kafka.client.protocol import never_create_topics
from argand.kafka.client.refusals import needing, not_authorized, raise_if_refused, raise_if_write_refused
from argand.kafka.client.security import security_arguments
from argand.kafka.ports import BATCH_BYTES, POLL_BYTES, POLL_RECORDS, KeyAndValue, OutOfRange, Partition
from argand.kafka.settings import ClusterSettings
from argand.readings.reading import Record

DEADLINE_S = 20
CLOSE_DEADLINE_S = 2
SESSION_TIMEOUT_MS = 8000  # how long a standby waits for a replica that was killed
FETCH_BYTES = 4 * 1024 * 1024

KafkaError: type[Exception] = errors.KafkaError


class KafkaCluster:
    def __init__(self, settings: ClusterSettings) -> None:
        mend_fetcher()
        # A transaction that follows another at once is refused until the broker has written that one's markers.
        sender.BACKOFF_OVERRIDE = 0.002
        never_create_topics()
        self._brokers = settings.brokers
        self._compression = None if settings.compression == "none" else settings.compression
        self._security = security_arguments(settings)
        self._connection: dict[str, Any] = {
            **self._security,
            "bootstrap_servers": [broker.strip() for broker in settings.brokers.split(",")],
            # The assignor sorts members by this, so the oldest replica keeps its work when another joins.
            "client_id": f"argand-{time.time_ns() // 1_000_000}",
            "request_timeout_ms": DEADLINE_S * 1000,
            "metadata_max_age_ms": 10_000,
        }

    @asynccontextmanager
    async def admin(self) -> AsyncIterator[KafkaAdmin]:
        """Every command and every retry begins here, so this is where a refused connection is explained."""
        client = AIOKafkaClient(**self._connection)

        async def connect() -> None:
            try:
                await client.bootstrap()
            except errors.KafkaConnectionError:
                await raise_if_refused([(host, port) for host, port, _ in client.hosts], self._security)
                raise ConnectionError(f"no broker answers at {self._brokers}") from None
            # The addresses that the cluster advertises may not be the ones that its certificates name.
            brokers = client.cluster.brokers()
            for broker in brokers:
                if await client.ready(broker.nodeId):
                    return
            await raise_if_refused([(broker.host, broker.port) for broker in brokers], self._security)

        async with _running(connect, client.close):
            yield KafkaAdmin(client)

    @asynccontextmanager
    async def member(self, group: str, topic: str, read: Sequence[str] = ()) -> AsyncIterator["KafkaMember"]:
        async with _consuming(consumer := self._group_consumer(group, topic)):
            member = KafkaMember(consumer, topic)
            consumer.subscribe([topic, *read], listener=member)
            yield member

    @asynccontextmanager
    async def sole_member(self, group: str, topic: str) -> AsyncIterator["SoleMember"]:
        async with _consuming(consumer := self._group_consumer(group, None)):
            member = SoleMember(consumer, topic)
            consumer.subscribe([topic], listener=member)
            yield member

    def _group_consumer(self, group: str, shard_topic: str | None) -> AIOKafkaConsumer:
        return AIOKafkaConsumer(
            **self._connection,
            group_id=group,
            partition_assignment_strategy=[assignor_for(shard_topic)],
            enable_auto_commit=False,
            session_timeout_ms=SESSION_TIMEOUT_MS,
            heartbeat_interval_ms=1000,
        )

    @asynccontextmanager
    async def reader(self, offsets: Mapping[Partition, int]) -> AsyncIterator["KafkaReader"]:
        consumer = AIOKafkaConsumer(
            **self._connection,
            isolation_level="read_committed",
            auto_offset_reset="none",
            enable_auto_commit=False,
            fetch_max_bytes=FETCH_BYTES,
            max_partition_fetch_bytes=FETCH_BYTES,
        )
        async with _consuming(consumer):
            yield KafkaReader(consumer, offsets)

    @asynccontextmanager
    async def writer(self, transactional_id: str | None) -> AsyncIterator["KafkaWriter"]:
        """With no id, the writer is idempotent and only sends."""
        producer = AIOKafkaProducer(
            **self._connection,
            transactional_id=transactional_id,
            enable_idempotence=True,
            compression_type=self._compression,
            max_batch_size=BATCH_BYTES,
            retry_backoff_ms=5,
        )

        async def start() -> None:
            # A user who may write no topic is refused a producer id. The first send says so, as it knows the topic.
            with needing("Write"), suppress(errors.ClusterAuthorizationFailedError):
                await producer.start()

        # Not `stop`, which flushes: whatever is unsent belongs to a transaction that is being abandoned.
        async with _running(start, producer._sender.close, producer.client.close):
            producer._closed = True
            yield KafkaWriter(producer)


@asynccontextmanager
async def _running(
    start: Callable[[], Awaitable[None]], *closers: Callable[[], Awaitable[None]]
) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(DEADLINE_S):
            await start()
        yield
    finally:
        for close in closers:
            closing = asyncio.ensure_future(close())
            closing.add_done_callback(lambda done: done.cancelled() or done.exception())
            await asyncio.wait([closing], timeout=CLOSE_DEADLINE_S)
            closing.cancel()


@asynccontextmanager
async def _consuming(consumer: AIOKafkaConsumer) -> AsyncIterator[None]:
    async def stop_fetching() -> None:
        """`stop` does not get this far if leaving the group hangs or fails."""
        if consumer._fetcher is not None:
            await consumer._fetcher.close()

    async with _running(consumer.start, consumer.stop, stop_fetching, consumer._client.close):
        yield


class KafkaMember(ConsumerRebalanceListener):  # type: ignore[misc]
    """Holds a place in the group and reads nothing: each shard has a reader of its own."""

    def __init__(self, consumer: AIOKafkaConsumer, topic: str) -> None:
        self._consumer, self._topic = consumer, topic
        self._assigned: frozenset[int] | None = None

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self._assigned = None

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self._assigned = frozenset(tp.partition for tp in assigned if tp.topic == self._topic)

    async def assigned(self) -> frozenset[int] | None:
        # Polling shows the group that we are alive, and raises its errors. It blocks during a rebalance.
        with suppress(TimeoutError), needing("Read"):
            async with asyncio.timeout(0.2):
                await self._consumer.getmany()
        return self._assigned


class SoleMember(KafkaMember):
    """A member that is given the whole topic or none of it, and commits its own offsets."""

    def __init__(self, consumer: AIOKafkaConsumer, topic: str) -> None:
        super().__init__(consumer, topic)
        # A commit that crosses a rebalance makes aiokafka forget its member id, and so begin another rebalance.
        self._committing = asyncio.Lock()
        self._member_id: str | None = None

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        super().on_partitions_assigned(assigned)
        self._member_id = self._member_id or self._consumer._coordinator.member_id

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:  # type: ignore[override]
        async with self._committing:
            super().on_partitions_revoked(revoked)

    async def commit(self, marks: Mapping[Partition, Bookmark]) -> None:
        """Wait out a rebalance. Fail if the group had given up on this member, as another may have gone on since."""
        offsets = {TopicPartition(*partition): tuple(mark) for partition, mark in marks.items()}
        async with asyncio.timeout(DEADLINE_S):
            while True:
                async with self._committing:
                    if self._assigned:
                        if self._consumer._coordinator.member_id != self._member_id:
                            raise ConnectionError("the group had given up on this member")
                        with needing("Read"):
                            await self._consumer.commit(offsets)
                        return
                await asyncio.sleep(0.05)


class KafkaReader:
    def __init__(self, consumer: AIOKafkaConsumer, offsets: Mapping[Partition, int]) -> None:
        self._consumer = consumer
        self._partitions = {partition: TopicPartition(*partition) for partition in offsets}
        consumer.assign(list(self._partitions.values()))
        for partition, offset in offsets.items():
            consumer.seek(self._partitions[partition], offset)

    async def poll(
        self, timeout_s: float, only: Partition | None = None, limit: int = POLL_RECORDS
    ) -> Mapping[Partition, Sequence[Record]]:
        await asyncio.sleep(0)  # `getmany` does not yield while it has records, which starves heartbeats and HTTP
        # While one partition has records buffered, aiokafka soon fetches the others alone. If those are quiet, as the
        # control topic is, that fetch holds the connection for half a second. So wait, unless we mean to skip some.
        self._consumer._fetcher._prefetch_backoff = 2.0 if only is None else 0.1
        bytes_left.set(POLL_BYTES)
        wanted = [] if only is None else [self._partitions[only]]
        try:
            with needing("Read"):
                fetched = await self._consumer.getmany(*wanted, timeout_ms=timeout_s * 1000, max_records=limit)
        except errors.OffsetOutOfRangeError as error:
            raise OutOfRange(f"the next offset is no longer in the log: {error.args[0]}") from error
        return {Partition(*tp): records for tp, records in fetched.items()}

    async def position(self, partition: Partition) -> int:
        position: int = await self._consumer.position(self._partitions[partition])
        return position

    async def lag(self) -> int:
        ends = {partition: self._consumer.last_stable_offset(tp) or 0 for partition, tp in self._partitions.items()}
        return sum([max(0, end - await self.position(partition)) for partition, end in ends.items()])


class KafkaWriter:
    def __init__(self, producer: AIOKafkaProducer) -> None:
        self._producer = producer
        self._offset_topics: set[str] = set()

    async def begin(self) -> None:
        async with self._calling():
            await self._producer.begin_transaction()

    async def send(self, partition: Partition, records: Iterable[KeyAndValue], batch_bytes: int = BATCH_BYTES) -> None:
        if not self._producer._txn_manager.has_pid():
            raise not_authorized(f"Write on the topic {partition.topic}")
        # Each is awaited, because aiokafka would commit a transaction in which a send had failed.
        for batch in self._batches(records, batch_bytes):
            async with self._calling(f"while sending {batch.size()} bytes to {partition}"):
                await (await self._producer.send_batch(batch, partition.topic, partition=partition.number))

    async def send_offsets(self, group: str, offsets: Mapping[Partition, int]) -> None:
        by_partition = {TopicPartition(*partition): offset for partition, offset in offsets.items()}
        self._offset_topics = {partition.topic for partition in offsets}
        async with self._calling():
            await self._producer.send_offsets_to_transaction(by_partition, group)

    async def commit(self) -> None:
        async with self._calling():
            await self._producer.commit_transaction()

    @asynccontextmanager
    async def _calling(self, note: str | None = None) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(DEADLINE_S):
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
