"""This is the only module that patches aiokafka or uses its private names. It is written for version 0.15.

Most of it mends the fetcher, so that no record stops it, no poll outgrows its bytes and no partition starves.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.client import CoordinationType
from aiokafka.consumer import fetcher
from aiokafka.producer import sender
from aiokafka.producer.transaction_manager import PidAndEpoch
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.control_record import ControlRecord
from aiokafka.record.default_records import _DefaultRecordBatchPy, _DefaultRecordPy
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import decode_varint
from msgspec import Struct

from argand.kafka.client.deadlines import running
from argand.kafka.client.protocol import BumpEpoch
from argand.kafka.ports import KeyAndValue

LENGTH_AT, LENGTH_END = 8, 12  # These bytes of a batch hold the length of the rest of it.
REFRESH_S = 0.25  # Quiet partitions are fetched this often while others still have fetched records.

bytes_left: ContextVar[int] = ContextVar("bytes_left", default=2**62)  # The current poll may take this many more.


class LightRecord(Struct, gc=False):
    """This holds the fields of a record that Argand reads. aiokafka's own record takes four times as long to make."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


def _light_record(_: Any, topic_partition: Any, record: Any) -> LightRecord:
    return LightRecord(
        topic_partition[0],
        topic_partition[1],
        record.offset,
        record.timestamp,
        record.key,
        record.value,
        record.headers or (),
    )


class Fetched:
    """This replaces `MemoryRecords`. It keeps the bytes of a partition's batches, so that they can be read again."""

    def __init__(self, data: bytes) -> None:
        self.data, batches = data, MemoryRecords(data)
        self.has_next, self.next_batch, self.size_in_bytes = batches.has_next, batches.next_batch, batches.size_in_bytes

    def read_leniently(self, offset: int) -> None:
        """Read the batches again as `LenientBatch`, from the one that holds this offset."""
        batches, data = [], memoryview(self.data)
        while len(data) >= (size := LENGTH_END + int.from_bytes(data[LENGTH_AT:LENGTH_END])):
            if (batch := LenientBatch(data[:size])).next_offset > offset:
                batches.append(batch)
            data = data[size:]
        batches.reverse()
        self.has_next, self.next_batch = batches.__len__, batches.pop


class LenientBatch(_DefaultRecordBatchPy):  # type: ignore[misc]
    """This batch accepts header names that are not UTF-8. Kafka allows them, but in aiokafka one fails the fetch."""

    def _read_msg(self, *_: object) -> Any:
        self._number()  # the record's length
        self._number()  # its attributes
        time_delta, offset_delta, key, value = self._number(), self._number(), self._bytes(), self._bytes()
        headers = [
            ((self._bytes() or b"").decode(errors="backslashreplace"), self._bytes()) for _ in range(self._number())
        ]
        time = self.max_timestamp if self.timestamp_type else self.first_timestamp + time_delta
        return _DefaultRecordPy(self.base_offset + offset_delta, time, self.timestamp_type, key, value, headers)

    def _number(self) -> int:
        number, self._pos = decode_varint(self._buffer, self._pos)  # type: ignore[has-type]
        return int(number)

    def _bytes(self) -> bytes | None:
        size = self._number()
        self._pos += max(size, 0)
        return None if size < 0 else bytes(self._buffer[self._pos - size : self._pos])


@cache
def patch_library() -> None:
    """Apply the patches to aiokafka, once and for the whole process."""
    unpack = fetcher.PartitionRecords._unpack_records

    def unpack_any(records: Any) -> Iterator[Any]:
        try:
            yield from unpack(records)
        except UnicodeDecodeError:
            records._records.read_leniently(records.next_fetch_offset)
            yield from unpack(records)

    fetcher.MemoryRecords, fetcher.PartitionRecords._unpack_records = Fetched, unpack_any
    fetcher.PartitionRecords._contains_abort_marker = _contains_abort_marker
    fetcher.PartitionRecords._consumer_record = _light_record
    fetcher.FetchResult.getall = _take_within_bytes
    MetadataRequest.__init__ = _ask_without_creating
    # The broker refuses a new transaction until it has written the last one's markers, so retry after only 2 ms.
    sender.BACKOFF_OVERRIDE = 0.002


def _ask_without_creating(request: Any, topics: list[str] | None = None, **_: object) -> None:
    """Make a metadata request create no topic. aiokafka's do, so a deleted topic would return with default settings."""
    request._topics, request._allow_auto_topic_creation = topics, False


def schedule_fetches(consumer: AIOKafkaConsumer) -> None:
    """Let a reader take its partitions at different rates.

    While one partition has fetched records left, aiokafka fetches nothing from that node for a fixed time. Then it
    fetches the others alone, and if they are quiet that holds the connection for half a second. Here a partition that
    is known to be behind is fetched at once, and quiet ones now and then, with a request that does not wait.
    """
    own = consumer._fetcher
    plan, due_s = own._get_actions_per_node, 0.0

    def plan_again(assignment: Any) -> Any:
        nonlocal due_s
        now_s, behind, holding = time.monotonic(), set(), set()
        for tp in assignment.tps:
            if tp in own._records:
                holding.add(own._select_read_replica(tp))
            elif (state := assignment.state_value(tp)).has_valid_position and state.position < (state.lso or 0):
                behind.add(own._select_read_replica(tp))
        for tp, result in own._records.items():
            result._created = now_s
            result._backoff = 0 if own._select_read_replica(tp) in behind else max(due_s - now_s, 0)
        if now_s >= due_s:
            due_s = now_s + REFRESH_S
        actions = plan(assignment)
        for node, request in actions[0]:
            if node in holding - behind:
                request._max_wait_ms = 0
        return actions

    own._get_actions_per_node = plan_again


def _contains_abort_marker(records: Any, batch: Any) -> bool:
    """Say whether a control batch aborts a transaction. aiokafka crashes on one that the log cleaner has emptied."""
    # A marker matters only while an aborted transaction is being skipped.
    marker = next(batch, None) if records._aborted_producers else None
    return marker is not None and bool(ControlRecord.parse(marker.key) == fetcher.ABORT_MARKER)


def _take_within_bytes(result: Any, max_records: int | None = None) -> list[Any]:
    """Take fetched records, up to `max_records` and `bytes_left`.

    aiokafka limits a poll only in records, and a fetch only before decompression, which may grow it a thousandfold.
    """
    taken, left = list[Any](), bytes_left.get()
    if left <= 0 or not result.check_assignment(result._topic_partition) or not result.has_more():
        return taken
    is_spent = True
    for record in result._partition_records._records_iterator or ():
        taken.append(record)
        left -= len(record.key or b"") + len(record.value or b"")
        if record.headers:
            left -= sum(len(name) + len(value or b"") for name, value in record.headers)
        if left <= 0 or len(taken) == max_records:
            is_spent = False
            break
    bytes_left.set(left)
    result._update_position()
    if is_spent:
        result._partition_records = None
    return taken


@asynccontextmanager
async def consuming(consumer: AIOKafkaConsumer) -> AsyncIterator[None]:
    """Run a consumer for the length of the block, and close it even if the broker is gone."""

    async def stop_fetching() -> None:
        """Close the fetcher, which `stop` never reaches if leaving the group hangs or fails."""
        if consumer._fetcher is not None:
            await consumer._fetcher.close()

    async with running(consumer.start, consumer.stop, stop_fetching, consumer._client.close):
        yield


def member_id(consumer: AIOKafkaConsumer) -> str:
    return str(consumer._coordinator.member_id)


def connect_to_nodes_independently(client: AIOKafkaClient) -> None:
    """Give each node its own lock for connecting. With aiokafka's single lock, a silent node holds up the others."""
    connect, locks = client._get_conn, defaultdict[int, asyncio.Lock](asyncio.Lock)

    async def connect_once(node: int, **options: Any) -> Any:
        async with locks[node]:
            return await connect(node, **options)

    client._get_conn, client._get_conn_lock_value = connect_once, nullcontext()


class EpochBump(sender.InitPIDHandler):  # type: ignore[misc]
    """This asks the coordinator for the producer's next epoch (KIP-360). A producer that has been fenced is refused."""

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


class ProducerInternals:
    """This gives the writer what it needs of an aiokafka producer's private state."""

    def __init__(self, producer: AIOKafkaProducer) -> None:
        self._producer, self._manager = producer, producer._txn_manager

    @property
    def has_id(self) -> bool:
        return bool(self._manager.has_pid())

    @property
    def highest_sequence(self) -> int:
        return int(max(self._manager._sequence_numbers.values(), default=0))

    @property
    def first_failure(self) -> BaseException | None:
        """Return what made the open transaction fail, if anything has."""
        outcome = self._manager._transaction_waiter
        return outcome.exception() if outcome and outcome.done() and not outcome.cancelled() else None

    @asynccontextmanager
    async def running(self, start: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
        """Run the producer, and close it without a flush: whatever is unsent belongs to an abandoned transaction."""
        async with running(start, self._producer._sender.close, self._producer.client.close):
            self._producer._closed = True
            yield

    async def bump_epoch(self) -> None:
        own, is_done = self._producer._sender, False
        while not is_done:
            node = await own._find_coordinator(CoordinationType.TRANSACTION, self._manager.transactional_id)
            is_done = await EpochBump(own).do(node)

    def batches(self, records: Iterable[KeyAndValue], batch_bytes: int) -> Iterator[Any]:
        now_ms = time.time_ns() // 1_000_000
        # The compiled builder is called directly, because its Python wrapper costs twice as much as the builder itself.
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
