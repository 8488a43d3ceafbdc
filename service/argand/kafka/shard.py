"""A shard: some input partitions, the engine that maps them, and the one writer allowed to commit for them.

Each transaction holds results, rejections, alerts, the group's offsets, and either a checkpoint or the
progress since the last one. So the state topic always tells exactly what has been published.
"""

import asyncio
import logging
import time

import numpy as np

from argand.engine.checkpoint import CheckpointError
from argand.kafka.decoding import Decoding
from argand.kafka.desk import Desk
from argand.kafka.intake import Intake
from argand.kafka.journal import Journal
from argand.kafka.ports import POLL_RECORDS, Admin, Reader, Writer
from argand.kafka.restore import Restore
from argand.kafka.service import Service
from argand.kafka.state import Slice
from argand.kafka.topics import Topics
from argand.kafka.transaction import Transaction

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
    activity = service.activity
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
        activity.heartbeats_s.pop(f"shard {number}", None)
        activity.engines.pop(number, None)
        activity.checkpoint_due_times_s.pop(number, None)
        activity.lag_by_shard.pop(number, None)


class Shard:
    def __init__(
        self, service: Service, admin: Admin, writer: Writer, topics: Topics, number: int, restored: Restore
    ) -> None:
        self._service, self._admin, self._writer, self._topics, self._number = service, admin, writer, topics, number
        self._engine, self._offsets = restored.engine, restored.offsets
        self._intake = Intake(topics, number, self._engine, Decoding(service.fields, service.registry))
        self._desk = Desk(service.cluster, admin, topics, number, self._engine)
        interval_s = service.settings.checkpoint_seconds
        self._journal = Journal(self._engine, restored.terms, restored.checkpoint_number, interval_s)
        self._now = asyncio.get_running_loop().time
        self._records_written = 0

    async def serve(self) -> None:
        activity = self._service.activity
        # Replay may have come up short, and the next one must start from what this one reached.
        first = Transaction(self._topics, self._number)
        first.add_alerts(self._engine.take_alerts())
        await self._commit(first, checkpoint=True)
        async with self._service.cluster.reader(self._offsets) as reader:
            activity.engines[self._number] = self._engine
            places = ", ".join(f"{partition} at {offset}" for partition, offset in self._offsets.items())
            log.info("shard %d is serving %s", self._number, places)
            while not self._service.stopping.is_set() and self._records_written < MAX_WRITER_RECORDS:
                activity.heartbeats_s[f"shard {self._number}"] = time.monotonic()
                transaction = await self._gather(reader)
                if (is_due := self._journal.checkpoint_is_due(self._now())) or transaction.slices:
                    await self._commit(transaction, checkpoint=is_due or transaction.needs_checkpoint)
                activity.lag_by_shard[self._number] = await reader.lag()
        if self._journal.has_progress:
            await self._commit(Transaction(self._topics, self._number), checkpoint=True)

    async def _gather(self, reader: Reader) -> Transaction:
        """Process input for one commit interval. After a lull commit at once, and in a backlog, later."""
        transaction = Transaction(self._topics, self._number)
        deadline_s = self._now() + COMMIT_INTERVAL_S
        is_behind = await self._poll(reader, transaction, IDLE_POLL_S)
        while len(transaction.outcomes) + transaction.forwarded < MAX_TRANSACTION_RECORDS:
            if (left_s := deadline_s - self._now()) <= 0 and not (is_behind and left_s > -BACKLOG_EXTRA_S):
                break
            is_behind = await self._poll(reader, transaction, max(left_s, 0))
        return transaction

    async def _poll(self, reader: Reader, transaction: Transaction, timeout_s: float) -> bool:
        """Return whether more input is likely to be waiting."""
        # Each map costs a call, so with many a slice must be large enough to give each a run of readings.
        limit = min(POLL_RECORDS + RECORDS_A_MAP * len(self._engine.mappers), MAX_TRANSACTION_RECORDS)
        polled = await reader.poll(timeout_s, limit=limit)
        for partition, start in self._offsets.items():
            if (end := await reader.position(partition)) > start:
                records = polled.get(partition, ())
                if partition.topic == self._topics.control.name:
                    await self._desk.answer(records, transaction)
                else:
                    transaction.add(partition, await self._intake.process(partition, records))
                transaction.add_alerts(self._engine.take_alerts())
                transaction.slices.append(Slice(partition, start, end, len(records)))
                self._offsets[partition] = end
        return sum(map(len, polled.values())) == limit

    async def _commit(self, transaction: Transaction, checkpoint: bool) -> None:
        started_s, records = self._now(), len(transaction.outcomes) + transaction.forwarded
        state = (
            self._journal.checkpoint(self._offsets, started_s)
            if checkpoint
            else self._journal.progress(transaction.slices, records)
        )
        await transaction.commit(self._writer, self._admin, state, self._service.settings.group, self._offsets)
        self._records_written += records + 1

        activity = self._service.activity
        activity.count(transaction.outcomes)
        for note in activity.take_new_fields(self._engine):
            log.warning("%s", note)
        activity.incidents += transaction.incidents
        activity.forwarded_records += transaction.forwarded
        activity.latency_s.observe(np.maximum(0, time.time() - np.array(transaction.record_times_ms) / 1000))
        if checkpoint:
            activity.last_checkpoint_time_s = time.time()
            activity.checkpoint_s.observe([self._now() - started_s])
            activity.checkpoint_due_times_s.pop(self._number, None)
        else:
            activity.checkpoint_due_times_s[self._number] = time.time() + self._journal.due_time_s - self._now()
