"""A shard is some input partitions, the engine that maps them, and the one writer that may commit for them.

Each transaction holds results, rejections, alerts, changes of mode, any summaries for the page, the group's offsets,
and either the end of a checkpoint or the progress since the last one. So the state topic always tells exactly what has
been published.
"""

import asyncio
import logging
import time
from collections.abc import Iterable, Mapping

import numpy as np
from msgspec.structs import replace

from argand.kafka.decoding import Decoding
from argand.kafka.ports import BATCH_BYTES, POLL_BYTES, Admin, GroupOffset, KeyAndValue, Partition, Writer
from argand.kafka.runtime.command_handler import CommandHandler
from argand.kafka.runtime.faults import first_cause
from argand.kafka.runtime.feed_clock import FeedClock
from argand.kafka.runtime.feed_share import FeedShare, Note
from argand.kafka.runtime.intake import Intake
from argand.kafka.runtime.journal import Journal
from argand.kafka.runtime.restore import Restore
from argand.kafka.runtime.router import RecordRouter, step_records
from argand.kafka.runtime.service import Service
from argand.kafka.runtime.state_topic import Step
from argand.kafka.runtime.topics import EVENTS_PARTITION, READINGS_PARTITION, Topics
from argand.kafka.runtime.transaction import MAX_BYTES, Transaction, begin, send
from argand.machines.feed import SHORTEST_SILENCE_MS
from argand.readings.times import span_text
from argand.summaries.messages import Events
from argand.telemetry.stats import ShardStats

IDLE_POLL_S = 0.5
BACKLOG_EXTRA_S = 0.2  # In a backlog, a transaction may take this much longer than --commit-interval.
AHEAD_RECORDS, AHEAD_S = 100, 5  # `_send_ahead` puts so many records in one send, and spends so long on a transaction.
STEADY_S = 10  # A shard that has served for this long and has no lag forgets its earlier failures.
MAPS_PER_POLL = 1000  # For each so many maps, a step may take another `POLL_BYTES` of input.
RECHECK_SHARE = 0.1  # In an outage, a sole machine is checked again each time that this share of the outage has passed.

log = logging.getLogger(__name__)


async def run_shard(service: Service, admin: Admin, topics: Topics, feed: FeedClock, number: int) -> None:
    """Take the shard over and serve it until the service stops."""
    stats, shard = service.stats, None
    try:
        async with service.cluster.writer(service.settings.transactional_id(number)) as writer:
            restore = Restore(service, admin, topics, number)
            await restore.run()
            shard = Shard(service, admin, writer, topics, feed, number, restore, await feed.notes())
            await shard.serve()
    except Exception as error:
        position = shard.position if shard else f"the restore of {topics.state.partition(number)}"
        service.faults_of(number).note_failure(first_cause(error), position, shard is not None)
        raise
    finally:
        stats.heartbeats_s.pop(f"shard {number}", None)
        stats.shards.pop(number, None)


class Shard:
    def __init__(
        self,
        service: Service,
        admin: Admin,
        writer: Writer,
        topics: Topics,
        feed: FeedClock,
        number: int,
        restored: Restore,
        notes: Mapping[int, Note],
    ) -> None:
        self._service, self._admin, self._writer, self._topics, self._number = service, admin, writer, topics, number
        self._engine, self._offsets, self._faults = restored.engine, restored.offsets, service.faults_of(number)
        self._committed = dict(self._offsets)
        decoding = Decoding(service.fields, service.registry, topics.input.name)
        self._router = RecordRouter(topics, number, self._engine, decoding, self._faults)
        self._commands = CommandHandler(service.cluster, admin, topics, number, self._engine)
        stored = restored.config, restored.index, restored.checkpoint_number
        interval_s, limits = service.settings.checkpoint_seconds, topics.limits[topics.state.name]
        self._journal = Journal(self._engine, *stored, interval_s, limits)
        self._now = asyncio.get_running_loop().time
        self._feed, self._share = feed, FeedShare(notes, number, self._engine.view.feed_times())
        self._feed_ms = 0.0  # the feed's time when it was last looked at
        self._last_read_s = self._last_rechecked_s = self._now()
        self._restore_output, self._own_stats = restored.output, ShardStats(self._engine.view)
        self._summariser, self._is_upgrade = restored.summariser, restored.is_upgrade

    @property
    def position(self) -> str:
        """This says how far the shard has committed, for the log."""
        return ", ".join(f"{partition} at {offset}" for partition, offset in self._committed.items())

    async def serve(self) -> None:
        stats = self._service.stats
        # Begin with a checkpoint: the replay may have lacked records, and the next restore must start from this state.
        first = Transaction(self._topics, self._number)
        first.add_output(self._restore_output)
        await self._tell_page_of_incidents(first)
        await self._commit(first, checkpoint=True)
        async with self._service.cluster.reader(self._offsets) as reader:
            control, source = self._topics.control.partition(0), self._topics.input.name
            intake = Intake(reader, self._router, self._offsets, control, source, self._service.clock_s)
            stats.shards[self._number], began_s = self._own_stats, self._now()
            log.info("shard %d is serving %s", self._number, self.position)
            while not self._service.stopping.is_set():
                transaction = await self._gather(intake)
                if transaction.steps or self._summariser.is_due(self._now()):
                    await self._commit(transaction, checkpoint=transaction.needs_checkpoint)
                if self._journal.checkpoint_is_due(self._now()):
                    await self._commit(Transaction(self._topics, self._number), checkpoint=True)
                self._own_stats.lag = await intake.lag()
                if not self._own_stats.lag and self._now() > began_s + STEADY_S:
                    self._faults.forget_failures()
                await self._watch_feed()
        if self._journal.has_progress:
            await self._commit(Transaction(self._topics, self._number), checkpoint=True)

    async def _tell_page_of_incidents(self, first: Transaction) -> None:
        """Say which incidents are open. If the page cannot have heard of the closed ones, tell it of those too."""
        view, partition = self._engine.view, self._topics.summaries.partition(EVENTS_PARTITION)
        start, end = (await self._admin.extents([partition]))[partition]
        # After an upgrade they are sent even if the topic has records, since another shard may have just written those.
        stored = list(view.incident_records().values()) if self._is_upgrade or start == end else []
        stored = [replace(record, sample=None) for record in stored]
        first.add_for_page(EVENTS_PARTITION, Events(self._number, stored=stored, still_open=view.open_incidents()))

    async def _gather(self, intake: Intake) -> Transaction:
        """Process input for one commit interval, or a little longer in a backlog, and return the transaction.

        The interval includes the wait for the first records, so after a lull they may commit at once.
        """
        transaction = Transaction(self._topics, self._number)
        deadline_s = self._now() + self._service.settings.commit_interval
        is_behind = await self._step(intake, transaction, IDLE_POLL_S)
        while not transaction.is_full:
            left_s = deadline_s - self._now()
            if not is_behind and self._is_urgent(transaction):
                left_s = 0
            if transaction.has_unconfirmed_poison and await intake.lag():  # Read on, to find a good record.
                left_s = IDLE_POLL_S
            if left_s <= 0 and not (is_behind and left_s > -BACKLOG_EXTRA_S):
                break
            is_behind = await self._step(intake, transaction, min(max(left_s, 0), IDLE_POLL_S))
        if transaction.has_unconfirmed_poison:
            self._faults.check_unconfirmed()
        return transaction

    def _is_urgent(self, transaction: Transaction) -> bool:
        """Say whether to commit without waiting out the interval, as for an operator's command or a stop."""
        return transaction.has_reply or self._service.stopping.is_set()

    async def _step(self, intake: Intake, transaction: Transaction, timeout_s: float) -> bool:
        """Process a step's records, and any commands. Return whether more input is likely to be waiting."""
        self._beat()
        # The limit on a step's bytes grows with the maps, whose state takes far more memory anyway.
        map_groups = self._engine.view.map_group_count
        max_records = 1 if self._faults.is_isolating else step_records(map_groups)
        step, parts = await intake.next_step(max_records, POLL_BYTES * (1 + map_groups // MAPS_PER_POLL), timeout_s)
        if step.slices:
            self._record_step(step, transaction)
        if any(part.records for part in parts):
            transaction.add(await self._router.process(parts, step.order), self._router)
            self._last_read_s = self._now()
        slice_, commands = intake.commands()
        if slice_.end > slice_.start:
            self._record_step(Step([slice_]), transaction)
            await self._commands.answer(commands, transaction)
        if self._feed.time.ran_ms > self._feed_ms:
            self._feed_ms, latest_ms = self._feed.time
            times = self._engine.view.feed_times()
            if (due_ms := self._share.take(self._feed_ms, times)) and times:
                self._pass_time(due_ms, latest_ms, transaction)
        return intake.is_behind

    def _record_step(self, step: Step, transaction: Transaction) -> None:
        """Add a step to the transaction, and advance the offsets. Call this before the engine takes the step."""
        self._own_stats.committed.hold()
        transaction.steps.append(step)
        self._offsets |= {slice_.partition: slice_.end for slice_ in step.slices}

    def _beat(self) -> None:
        self._service.stats.heartbeats_s[f"shard {self._number}"] = time.monotonic()

    def _pass_time(self, ran_ms: float, now_ms: float, transaction: Transaction) -> None:
        self._record_step(Step([], passed=(ran_ms, now_ms)), transaction)
        transaction.add_output(self._engine.pass_time(ran_ms, now_ms))

    async def _watch_feed(self) -> None:
        """Detect an outage of the whole feed. No reading can tell of one, so this alone goes by the wall clock."""
        quiet_ms, stats = 1000 * (self._now() - max(self._last_read_s, self._feed.moved_s)), self._own_stats
        is_out = quiet_ms > SHORTEST_SILENCE_MS and (
            stats.is_feed_out or quiet_ms > self._engine.view.feed_patience_ms()
        )
        if is_out and not stats.is_feed_out:
            log.warning("no machine of shard %d has reported for %s", self._number, span_text(quiet_ms))
        stats.is_feed_out = is_out
        if is_out and 1000 * (self._now() - self._last_rechecked_s) > RECHECK_SHARE * quiet_ms:
            self._last_rechecked_s = self._now()
            await self._check_sole_machine(quiet_ms)

    async def _check_sole_machine(self, quiet_ms: float) -> None:
        """Pass wall-clock time to the service's only machine, since no other's readings can show it to be silent."""
        time_ms = self._engine.view.sole_machine_ms()
        if time_ms is not None and await self._feed.is_all_of_feed(self._number):
            transaction = Transaction(self._topics, self._number)
            for ran_ms in (0, quiet_ms):  # Passing 0 first leaves out the time that the machine itself has run.
                self._pass_time(ran_ms, time_ms + quiet_ms, transaction)
            await self._commit(transaction, checkpoint=False)

    def _group_offsets(self) -> dict[Partition, GroupOffset]:
        """Return the offsets to commit for the group, with the shard's `Note` as the metadata of one of them."""
        control = self._topics.control.name
        offsets = {p: GroupOffset(offset, "") for p, offset in self._offsets.items() if p.topic != control}
        if self._feed.note_partitions:
            partition, note = self._feed.note_partitions[self._number], self._share.note(self._engine.view.feed_times())
            offsets[partition] = GroupOffset(self._offsets[partition], str(note))
        return offsets

    async def _commit(self, transaction: Transaction, checkpoint: bool) -> None:
        started_s, records, journal, topics = self._now(), transaction.record_count, self._journal, self._topics
        journal.note(transaction.output)
        self._summariser.add(transaction.output, transaction.actions)
        if is_summarised := checkpoint or self._summariser.is_due(self._now()):
            transaction.add_for_page(READINGS_PARTITION, self._summariser.take(self._now()))
        if transaction.output.alerts or transaction.actions:
            events = Events(self._number, transaction.output.alerts, transaction.actions)
            transaction.add_for_page(EVENTS_PARTITION, events)
        await begin(self._writer)
        if transaction.ahead:
            await self._send_ahead(topics.replies.partition(0), transaction.ahead)
        if checkpoint:
            partition = topics.state.partition(self._number)
            await self._send_ahead(partition, journal.pieces(self._writer.last_offset(partition)))
            state = journal.head(self._offsets, self._now())
        else:
            state = journal.progress(transaction.steps, transaction.without_schema, records, is_summarised)
        await transaction.commit(self._writer, self._admin, state, self._service.settings.group, self._group_offsets())
        self._committed = dict(self._offsets)
        if transaction.steps:
            self._faults.note_progress(records, transaction.output.tally.mapped > 0)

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

    async def _send_ahead(self, partition: Partition, records: Iterable[KeyAndValue]) -> None:
        """Send records that take effect only once the main transaction commits, such as a checkpoint's pieces.

        They may be too many for one transaction, so this commits and begins as many as they need. The last stays open.
        """
        batch, batch_bytes, sent_bytes, began_s = list[KeyAndValue](), 0, 0, self._now()
        for record in records:
            batch.append(record)
            batch_bytes += len(record[1] or b"")
            if batch_bytes < BATCH_BYTES and len(batch) < AHEAD_RECORDS:
                continue
            await send(self._writer, self._topics, partition, batch)
            batch, batch_bytes, sent_bytes = [], 0, sent_bytes + batch_bytes
            self._beat()
            if sent_bytes >= MAX_BYTES or self._now() > began_s + AHEAD_S:
                await self._writer.commit()
                await begin(self._writer)
                sent_bytes, began_s = 0, self._now()
        if batch:
            await send(self._writer, self._topics, partition, batch)
