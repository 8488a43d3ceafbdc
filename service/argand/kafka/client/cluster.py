"""This module implements the `Cluster`, `Member` and `Reader` ports with aiokafka."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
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

from argand.kafka.client import internals
from argand.kafka.client.admin import KafkaAdmin
from argand.kafka.client.assignor import assignor_for
from argand.kafka.client.deadlines import DEADLINE_S, deadline, running
from argand.kafka.client.refusals import needing, raise_if_refused
from argand.kafka.client.security import security_arguments
from argand.kafka.client.writer import KafkaWriter
from argand.kafka.ports import BATCH_BYTES, POLL_BYTES, POLL_RECORDS, GroupOffset, OutOfRange, Partition
from argand.kafka.settings import ClusterSettings
from argand.readings.reading import Record

SESSION_TIMEOUT_MS = 8000  # A standby waits this long before it takes over from a replica that was killed.
FETCH_BYTES = 4 * 1024 * 1024
READER_BUFFER_BYTES = 4 * FETCH_BYTES  # A reader's partitions share this, though each can always hold one batch.

KafkaError: type[Exception] = errors.KafkaError


class KafkaCluster:
    def __init__(self, settings: ClusterSettings) -> None:
        internals.patch_library()
        self._brokers = settings.brokers
        # aiokafka needs cramjam for snappy, lz4 and zstd, so Argand always installs it.
        self._compression = None if settings.compression == "none" else settings.compression
        self._security = security_arguments(settings)
        self._connection: dict[str, Any] = {
            **self._security,
            "bootstrap_servers": [broker.strip() for broker in settings.brokers.split(",")],
            "client_id": "argand",
            "request_timeout_ms": DEADLINE_S * 1000,
            "metadata_max_age_ms": 10_000,  # By default aiokafka notices new partitions only after 5 minutes.
        }

    @asynccontextmanager
    async def admin(self) -> AsyncIterator[KafkaAdmin]:
        """Open an admin client. Every command and every retry begins here, so it explains a refused connection."""
        client = AIOKafkaClient(**self._connection)
        internals.connect_to_nodes_independently(client)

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

        async with running(connect, client.close):
            yield KafkaAdmin(client)

    @asynccontextmanager
    async def member(self, group: str, topic: str, read: Sequence[str] = ()) -> AsyncIterator["KafkaMember"]:
        async with internals.consuming(consumer := self._group_consumer(group, topic)):
            member = KafkaMember(consumer, topic)
            consumer.subscribe([topic, *read], listener=member)
            yield member

    @asynccontextmanager
    async def sole_member(self, group: str, topic: str) -> AsyncIterator["SoleMember"]:
        async with internals.consuming(consumer := self._group_consumer(group, None)):
            member = SoleMember(consumer, topic)
            consumer.subscribe([topic], listener=member)
            yield member

    def _group_consumer(self, group: str, shard_topic: str | None) -> AIOKafkaConsumer:
        # The assignor sorts members by their client ids. So the oldest member keeps its work when another joins, and
        # a replica that joins again after a failure, perhaps of its own network, does not take its work back.
        client_id = f"argand-{time.time_ns() // 1_000_000}"
        return AIOKafkaConsumer(
            **self._connection | {"client_id": client_id},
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
            auto_offset_reset="none",  # aiokafka would otherwise reset an offset that is out of range, in silence.
            enable_auto_commit=False,
            fetch_max_bytes=FETCH_BYTES,
            max_partition_fetch_bytes=min(FETCH_BYTES, READER_BUFFER_BYTES // max(len(offsets), 1)),
        )
        async with internals.consuming(consumer):
            yield KafkaReader(consumer, offsets)

    @asynccontextmanager
    async def writer(self, transactional_id: str | None) -> AsyncIterator[KafkaWriter]:
        """Open a transactional writer, or with no id an idempotent one that can only `send`."""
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

        async with internals.ProducerInternals(producer).running(start):
            yield KafkaWriter(producer)


class KafkaMember(ConsumerRebalanceListener):  # type: ignore[misc]
    """This member holds a place in the group and reads nothing, since each shard has a reader of its own.

    While `on_partitions_assigned` runs, aiokafka delivers records, sends no heartbeats and swallows exceptions. So that
    callback only notes and pauses the assignment, and a restore runs in the shard's own task.
    """

    def __init__(self, consumer: AIOKafkaConsumer, topic: str) -> None:
        self._consumer, self._topic = consumer, topic
        self._assigned: frozenset[int] | None = None

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self._assigned = None

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self._assigned = frozenset(tp.partition for tp in assigned if tp.topic == self._topic)

    async def assigned(self) -> frozenset[int] | None:
        # Polling shows the group that this member is alive, and raises the group's errors. `getmany` ignores its own
        # timeout during a rebalance, so it needs a deadline here. Readers avoid that by belonging to no group.
        with suppress(TimeoutError), needing("Read"):
            async with asyncio.timeout(0.2):
                await self._consumer.getmany()
        return self._assigned


class SoleMember(KafkaMember):
    """This member is given the whole topic or none of it, and commits its own offsets. The notifier uses it."""

    def __init__(self, consumer: AIOKafkaConsumer, topic: str) -> None:
        super().__init__(consumer, topic)
        # A commit that crosses a rebalance makes aiokafka forget its member id, and so begin another rebalance.
        self._committing = asyncio.Lock()
        self._member_id: str | None = None

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        super().on_partitions_assigned(assigned)
        self._member_id = self._member_id or internals.member_id(self._consumer)

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:  # type: ignore[override]
        async with self._committing:
            super().on_partitions_revoked(revoked)

    async def commit(self, offsets: Mapping[Partition, GroupOffset]) -> None:
        """Commit after any rebalance. Fail if the group had expelled this member, as another may have gone on."""
        by_partition = {TopicPartition(*partition): tuple(offset) for partition, offset in offsets.items()}
        async with deadline():
            while True:
                async with self._committing:
                    if self._assigned:
                        if internals.member_id(self._consumer) != self._member_id:
                            raise ConnectionError(
                                "the consumer group had expelled this member, so another may have taken over"
                            )
                        with needing("Read"):
                            await self._consumer.commit(by_partition)
                        return
                await asyncio.sleep(0.05)


class KafkaReader:
    def __init__(self, consumer: AIOKafkaConsumer, offsets: Mapping[Partition, int]) -> None:
        self._consumer = consumer
        self._partitions = {partition: TopicPartition(*partition) for partition in offsets}
        internals.schedule_fetches(consumer)
        consumer.assign(list(self._partitions.values()))
        for partition, offset in offsets.items():
            consumer.seek(self._partitions[partition], offset)

    async def poll(
        self, timeout_s: float, only: Collection[Partition] = (), limit: int = POLL_RECORDS, max_bytes: int = POLL_BYTES
    ) -> Mapping[Partition, Sequence[Record]]:
        await asyncio.sleep(0)  # `getmany` does not yield while it has records, which starves heartbeats and HTTP
        internals.bytes_left.set(max_bytes)
        wanted = [self._partitions[partition] for partition in only]
        try:
            with needing("Read"):
                fetched = await self._consumer.getmany(*wanted, timeout_ms=timeout_s * 1000, max_records=limit)
        except errors.OffsetOutOfRangeError as error:
            raise OutOfRange(f"the next offset is no longer in the log: {error.args[0]}") from error
        return {Partition(*tp): records for tp, records in fetched.items()}

    def ends(self) -> Mapping[Partition, int | None]:
        return {partition: self._consumer.last_stable_offset(tp) for partition, tp in self._partitions.items()}

    async def position(self, partition: Partition) -> int:
        position: int = await self._consumer.position(self._partitions[partition])
        return position

    async def lag(self) -> int:
        return sum([max(0, (end or 0) - await self.position(partition)) for partition, end in self.ends().items()])
