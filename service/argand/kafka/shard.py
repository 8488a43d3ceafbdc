"""A shard: some input partitions, the engine that maps them, and the one writer allowed to commit for them.

Each transaction holds results, rejections, the group's offsets, and either a checkpoint or the
progress since the last one. So the state topic always tells exactly what has been published.
"""

import asyncio
import logging
import time
from dataclasses import dataclass

import numpy as np

from argand.engine.activity import Activity
from argand.engine.checkpoint import CheckpointError, check_settings
from argand.engine.engine import Engine
from argand.kafka import state
from argand.kafka.ports import Admin, Cluster, Reader, Writer
from argand.kafka.restore import read_state, replay
from argand.kafka.settings import ServiceSettings
from argand.kafka.state import Head, Progress, Slice
from argand.kafka.transaction import Topics, Transaction
from argand.model.settings import ModelSettings
from argand.readings.mapping import FieldMapping
from argand.readings.messages import read_records
from argand.readings.settings import ReadingSettings

IDLE_POLL_S = 0.5
COMMIT_INTERVAL_S = 0.05
MAX_TRANSACTION_RECORDS = 20_000
MAX_REPLAY_RECORDS = 200_000  # bounds the time that a takeover spends replaying

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Service:
    """What every shard of a replica shares."""

    cluster: Cluster
    settings: ServiceSettings
    model: ModelSettings
    fields: ReadingSettings
    activity: Activity
    stopping: asyncio.Event


class Shard:
    def __init__(self, service: Service, admin: Admin, topics: Topics, number: int, partitions: list[int]) -> None:
        self._service, self._admin, self._topics = service, admin, topics
        self._number, self._partitions = number, partitions
        self._activity = service.activity
        self._engine = Engine(service.model)
        self._mapping = FieldMapping(service.fields)
        self._offsets: dict[int, int] = {}
        self._checkpoint_number = 0
        self._checkpoint_time_s = 0.0
        self._commits_since_checkpoint = 0
        self._records_since_checkpoint = 0
        self.restored = False

    async def run(self) -> None:
        """Take the shard over and serve it until the service stops."""
        cluster, settings = self._service.cluster, self._service.settings
        try:
            async with cluster.writer(settings.transactional_id(self._number)) as writer:
                await self._restore()
                # Replay may have come up short, and the next one must start from what this one reached.
                await self._commit(writer, Transaction(self._topics), checkpoint=True)
                self.restored = True
                self._activity.engines[self._number] = self._engine
                log.info("shard %d is serving from offsets %s", self._number, self._offsets)
                async with cluster.reader(settings.input_topic, self._offsets) as reader:
                    await self._serve(reader, writer)
        except CheckpointError as error:
            raise CheckpointError(
                f"cannot use the state in the topic {settings.state_topic}: {error}. "
                "It has been left as it is; another --group starts a new map"
            ) from None
        finally:
            self._activity.heartbeats_s.pop(f"shard {self._number}", None)
            self._activity.engines.pop(self._number, None)
            self._activity.lag_by_shard.pop(self._number, None)

    async def _serve(self, reader: Reader, writer: Writer) -> None:
        stopping = self._service.stopping
        while not stopping.is_set():
            self._activity.heartbeats_s[f"shard {self._number}"] = time.monotonic()
            transaction = await self._gather(reader)
            if transaction.slices or self._checkpoint_is_due():
                await self._commit(writer, transaction, self._checkpoint_is_due())
            self._activity.lag_by_shard[self._number] = await reader.lag()
        if self._commits_since_checkpoint:
            await self._commit(writer, Transaction(self._topics), checkpoint=True)

    async def _gather(self, reader: Reader) -> Transaction:
        """Process input as it comes, for one commit interval. After a lull, commit at once."""
        transaction = Transaction(self._topics)
        now = asyncio.get_running_loop().time
        deadline_s = now() + COMMIT_INTERVAL_S
        await self._poll(reader, transaction, IDLE_POLL_S)
        while now() < deadline_s and len(transaction.outcomes) < MAX_TRANSACTION_RECORDS:
            await self._poll(reader, transaction, max(0, deadline_s - now()))
        return transaction

    async def _poll(self, reader: Reader, transaction: Transaction, timeout_s: float) -> None:
        polled = await reader.poll(timeout_s)
        for partition, start in self._offsets.items():
            if (end := await reader.position(partition)) > start:
                records = polled.get(partition, ())
                transaction.process(partition, records, self._mapping, self._engine)
                transaction.slices.append(Slice(partition, start, end, len(records)))
                self._offsets[partition] = end
                self._records_since_checkpoint += len(records)

    def _checkpoint_is_due(self) -> bool:
        age_s = asyncio.get_running_loop().time() - self._checkpoint_time_s
        return self._records_since_checkpoint >= MAX_REPLAY_RECORDS or (
            self._commits_since_checkpoint > 0 and age_s >= self._service.settings.checkpoint_seconds
        )

    async def _commit(self, writer: Writer, transaction: Transaction, checkpoint: bool) -> None:
        started_s = time.monotonic()
        stored = transaction.outgoing(self._topics.state, self._number)
        if checkpoint:
            self._checkpoint_number += 1
            saved = self._engine.save()
            for name, saved_map in saved.maps.items():
                stored += state.map_records(name, saved_map)
            head = Head(
                self._checkpoint_number,
                saved.settings,
                self._topics.input.name,
                self._service.fields.model_dump(),
                self._offsets,
                len(saved.maps),
            )
            stored += state.head_records(head)
        else:
            progress = Progress(self._checkpoint_number, transaction.slices)
            stored += state.progress_records(self._commits_since_checkpoint, progress)
        await transaction.commit(writer, self._service.settings, self._offsets)

        self._commits_since_checkpoint += 1
        self._activity.count(transaction.outcomes, transaction.skipped)
        self._activity.latency_s.observe(np.maximum(0, time.time() - np.array(transaction.record_times_ms) / 1000))
        if checkpoint:
            self._commits_since_checkpoint = self._records_since_checkpoint = 0
            self._checkpoint_time_s = asyncio.get_running_loop().time()
            self._activity.last_checkpoint_time_s = time.time()
            self._activity.checkpoint_s.observe([time.monotonic() - started_s])

    async def _restore(self) -> None:
        cluster, topic = self._service.cluster, self._topics.input.name
        stored = await read_state(cluster, self._admin, self._topics.state.name, self._number)
        extents = await self._admin.extents(topic, self._partitions)
        self._offsets = {partition: extent.start for partition, extent in extents.items()}
        if (head := stored.head()) is None:
            return
        check_settings(head.settings, self._engine.settings)
        if head.input_topic != topic:
            raise CheckpointError(f"it was learned from the topic {head.input_topic}")
        self._checkpoint_number = head.number
        for name, saved in stored.maps(head):
            self._engine.restore_map(name, saved)

        slices = list(stored.slices(head))
        if slices:
            starts = {partition: max(head.offsets[partition], extents[partition].start) for partition in head.offsets}
            mapping = FieldMapping(ReadingSettings(**head.fields))
            missing = sum(piece.records for piece in slices)
            async with cluster.reader(topic, starts) as reader:
                async for records in replay(reader, slices, {p: extent.end for p, extent in extents.items()}):
                    messages = [record for record in records if record.value is not None]
                    self._engine.process(read_records(messages, mapping))
                    missing -= len(records)
            if missing:
                log.warning("%d published readings have left %s, so what they taught the map is lost", missing, topic)
                self._activity.unlearned_readings += missing
        for partition, offset in (head.offsets | {piece.partition: piece.end for piece in slices}).items():
            if (expired := self._offsets[partition] - offset) > 0:
                log.warning("%d offsets of %s, partition %d, expired before they were read", expired, topic, partition)
                self._activity.expired_offsets += expired
            else:
                self._offsets[partition] = offset
