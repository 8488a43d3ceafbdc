"""Mends aiokafka 0.15's fetcher, so that no record stops it, no poll outgrows its bytes and no partition starves."""

import time
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from functools import cache
from typing import Any

from aiokafka.consumer import fetcher
from aiokafka.record.control_record import ControlRecord
from aiokafka.record.default_records import _DefaultRecordBatchPy, _DefaultRecordPy
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import decode_varint
from msgspec import Struct

LENGTH_AT, LENGTH_END = 8, 12  # in a batch
REFRESH_S = 0.25

bytes_left: ContextVar[int] = ContextVar("bytes_left", default=2**62)  # for the poll in hand


class LightRecord(Struct, gc=False):
    """What Argand reads of a record. aiokafka's own takes four times as long to make."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]


def _light_record(_: Any, place: Any, record: Any) -> LightRecord:
    return LightRecord(
        place[0], place[1], record.offset, record.timestamp, record.key, record.value, record.headers or ()
    )


class Fetched:
    """A partition's batches, with their bytes kept for a second reading."""

    def __init__(self, data: bytes) -> None:
        self.data, batches = data, MemoryRecords(data)
        self.has_next, self.next_batch, self.size_in_bytes = batches.has_next, batches.next_batch, batches.size_in_bytes

    def read_leniently(self, offset: int) -> None:
        """Go on from the batch that has this offset."""
        batches, data = [], memoryview(self.data)
        while len(data) >= (size := LENGTH_END + int.from_bytes(data[LENGTH_AT:LENGTH_END])):
            if (batch := LenientBatch(data[:size])).next_offset > offset:
                batches.append(batch)
            data = data[size:]
        batches.reverse()
        self.has_next, self.next_batch = batches.__len__, batches.pop


class LenientBatch(_DefaultRecordBatchPy):  # type: ignore[misc]
    """Kafka never checks that a header's name is UTF-8, and not every producer makes it so."""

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
def mend_fetcher() -> None:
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
    fetcher.FetchResult.getall = _take


def schedule_fetches(own: Any) -> None:
    """Let a reader take its partitions at different rates.

    While one partition has fetched records left, aiokafka fetches nothing from that node for a fixed time. Then it
    fetches the others alone, and if they are quiet that holds the connection for half a second. Here a partition that
    is known to be behind is fetched at once, and quiet ones now and then, with a request that does not wait.
    """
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
    """A marker matters only while a transaction is being skipped. The log cleaner can leave its batch empty."""
    marker = next(batch, None) if records._aborted_producers else None
    return marker is not None and bool(ControlRecord.parse(marker.key) == fetcher.ABORT_MARKER)


def _take(result: Any, max_records: int | None = None) -> list[Any]:
    """A fetch is limited before it is decompressed, and may grow a thousandfold."""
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
