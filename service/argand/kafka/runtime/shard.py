"""A shard: some input partitions, the engine that maps them, and the one writer allowed to commit for them.

Each transaction holds results, rejections, alerts, changes of mode, the group's offsets, and either a checkpoint
or the progress since the last one. So the state topic always tells exactly what has been published.
"""

import asyncio
import logging
import time

import numpy as np

from argand.engine.state.snapshot import CheckpointError
from argand.kafka.decoding import Decoding
from argand.kafka.ports import POLL_RECORDS, Admin, Reader, Writer
from argand.kafka.runtime.command_handler import CommandHandler
from argand.kafka.runtime.journal import Journal
from argand.kafka.runtime.restore import Restore
from argand.kafka.runtime.router import RecordRouter
from argand.kafka.runtime.service import Service
from argand.kafka.runtime.state_topic import Slice
from argand.kafka.runtime.topics import Topics
from argand.kafka.runtime.transaction import Transaction
from argand.model.pulses import SHORTEST_SILENCE_MS
from argand.readings.times import span_text
from argand.telemetry.stats import ShardStats

IDLE_POLL_S = 0.5
COMMIT_INTERVAL_S = 0.05
BACKLOG_EXTRA_S = 0.2
MAX_TRANSACTION_RECORDS = 20_000
RECORDS_A_MAP = 20
# aiokafka's sequence numbers go negative at 2³¹. This leaves room for rejections and state.
MAX_WRITER_RECORDS = 2**30

log = logging.getLogger(__name__)


async def run_shard(service: Service, admin: Admin, topics: Topics, number: int) -> None:
    """Take the shard over and serve it, until the service stops or the writer is due to be renewed."""
    stats = service.stats
    try:
        async with service.cluster.writer(service.settings.transactional_id(number)) as writer:
            restore = Restore(service, admin, topics, number)
            await restore.run()
            await Shard(service, admin, writer, topics, number, restore).serve()
    except CheckpointError as error:
        raise CheckpointError(
            f"cannot use the state in the topic {topics.state.name}: {error}. "
            "It has been left as it is; another --group starts a new map"
        ) from None
    finally:
        stats.heartbeats_s.pop(f"shard {number}", None)
        if dropped := stats.shards.pop(number, None):
            dropped.committed.abandon()


class Shard:
    def __init__(
        self, service: Service, admin: Admin, writer: Writer, topics: Topics, number: int, restored: Restore
    ) -> None:
        self._service, self._admin, self._writer, self._topics, self._number = service, admin, writer, topics, number
        self._engine, self._offsets = restored.engine, restored.offsets
        self._router = RecordRouter(topics, number, self._engine, Decoding(service.fields, service.registry))
        self._commands = CommandHandler(service.cluster, admin, topics, number, self._engine)
        interval_s = service.settings.checkpoint_seconds
        self._journal = Journal(self._engine, restored.config, restored.checkpoint_number, interval_s)
        self._now = asyncio.get_running_loop().time
        self._records_written, self._has_read_on, self._last_read_s = 0, False, self._now()
        self._restore_output, self._own_stats = restored.output, ShardStats(self._engine.view)

    async def serve(self) -> None:
        stats = self._service.stats
        # Replay may have come up short, and the next one must start from what this one reached.
        first = Transaction(self._topics, self._number)
        first.add_output(self._restore_output)
        self._journal.changed_maps |= first.output.changed_maps
        await self._commit(first, checkpoint=True)
        async with self._service.cluster.reader(self._offsets) as reader:
            stats.shards[self._number] = self._own_stats
            places = ", ".join(f"{partition} at {offset}" for partition, offset in self._offsets.items())
            log.info("shard %d is serving %s", self._number, places)
            while not self._service.stopping.is_set() and self._records_written < MAX_WRITER_RECORDS:
                stats.heartbeats_s[f"shard {self._number}"] = time.monotonic()
                transaction = await self._gather(reader)
                self._journal.changed_maps |= transaction.output.changed_maps
                if (is_due := self._journal.checkpoint_is_due(self._now())) or transaction.slices:
                    await self._commit(transaction, checkpoint=is_due or transaction.needs_checkpoint)
                self._own_stats.lag = await reader.lag()
                self._watch_feed()
        if self._journal.has_progress:
            await self._commit(Transaction(self._topics, self._number), checkpoint=True)

    async def _gather(self, reader: Reader) -> Transaction:
        """Process input for one commit interval. After a lull commit at once, and in a backlog, later."""
        transaction = Transaction(self._topics, self._number)
        deadline_s = self._now() + COMMIT_INTERVAL_S
        is_behind = await self._poll(reader, transaction, IDLE_POLL_S)
        while transaction.record_count < MAX_TRANSACTION_RECORDS:
            if (left_s := deadline_s - self._now()) <= 0 and not (is_behind and left_s > -BACKLOG_EXTRA_S):
                break
            is_behind = await self._poll(reader, transaction, max(left_s, 0))
        return transaction

    async def _poll(self, reader: Reader, transaction: Transaction, timeout_s: float) -> bool:
        """Return whether more input is likely to be waiting."""
        # Each map costs a call, so with many a slice must be large enough to give each a run of readings.
        limit = min(POLL_RECORDS + RECORDS_A_MAP * self._engine.view.map_count, MAX_TRANSACTION_RECORDS)
        polled = await reader.poll(timeout_s, limit=limit)
        for partition, start in self._offsets.items():
            if (end := await reader.position(partition)) > start:
                records = polled.get(partition, ())
                self._own_stats.committed.hold()
                if partition.topic == self._topics.control.name:
                    await self._commands.answer(records, transaction)
                else:
                    transaction.add(partition, await self._router.process(partition, records))
                    if records:
                        self._has_read_on, self._last_read_s = True, self._now()
                transaction.slices.append(Slice(partition, start, end, len(records)))
                self._offsets[partition] = end
        if self._has_read_on and not await reader.lag():
            self._catch_up(transaction)
        return sum(map(len, polled.values())) == limit

    def _catch_up(self, transaction: Transaction) -> None:
        """When this happens depends on timing, so it is noted with the progress for a replay to do the same."""
        self._has_read_on, numbers = False, self._topics.input_numbers(self._number)
        if len(numbers) > 1:
            self._own_stats.committed.hold()
            transaction.add_output(self._engine.catch_up(numbers))
            offset = self._offsets[partition := self._topics.input.partition(numbers[0])]
            transaction.slices.append(Slice(partition, offset, offset, 0, is_caught_up=True))

    def _watch_feed(self) -> None:
        """While the whole feed is out no reading can tell of it, so this alone goes by the wall clock."""
        quiet_ms, stats = 1000 * (self._now() - self._last_read_s), self._own_stats
        is_out = quiet_ms > SHORTEST_SILENCE_MS and (
            stats.is_feed_out or quiet_ms > self._engine.view.feed_patience_ms()
        )
        if is_out and not stats.is_feed_out:
            log.warning("no machine of shard %d has reported for %s", self._number, span_text(quiet_ms))
        stats.is_feed_out = is_out

    async def _commit(self, transaction: Transaction, checkpoint: bool) -> None:
        started_s, records = self._now(), transaction.record_count
        state = (
            self._journal.checkpoint(self._offsets, started_s)
            if checkpoint
            else self._journal.progress(transaction.slices, records)
        )
        await transaction.commit(self._writer, self._admin, state, self._service.settings.group, self._offsets)
        self._records_written += records + 1

        stats = self._service.stats
        stats.count(transaction.output)
        self._own_stats.committed.release()
        for notice in transaction.output.notices:
            log.warning("%s", notice.text)
        stats.forwarded_records += transaction.forwarded
        stats.latency_s.observe(np.maximum(0, time.time() - np.array(transaction.record_times_ms) / 1000))
        if checkpoint:
            stats.last_checkpoint_time_s = time.time()
            stats.checkpoint_s.observe([self._now() - started_s])
            self._own_stats.checkpoint_due_time_s = None
        else:
            self._own_stats.checkpoint_due_time_s = time.time() + self._journal.due_time_s - self._now()
