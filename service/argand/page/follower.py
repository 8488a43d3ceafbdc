"""The follower reads the summaries topic into the database, and finds out whether the service is keeping up."""

import asyncio
import logging
import math
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from argand.engine.state.snapshot import CheckpointError
from argand.kafka.ports import Admin, Cluster, Extent, Partition, Reader, Refused, Topic, describe
from argand.kafka.runtime.chunks import Chunks
from argand.kafka.runtime.faults import first_cause
from argand.kafka.runtime.topics import READINGS_PARTITION
from argand.kafka.settings import ServiceNames
from argand.page.answers.fleet import Link
from argand.page.store.database import Database
from argand.page.store.facts import fact
from argand.page.store.fleet import forget_offsets
from argand.readings.reading import Record
from argand.summaries.messages import Events, Received, Summary

# These are the waits for records, between checks of the lag, and after a failure.
POLL_S, PROBE_S, RETRY_S = 0.25, 2, 2
RECENT_OFFSETS = 300  # A page that is far behind starts this many offsets before the end, and backfills the rest.
# A partition has stalled if its input waits this long, which exceeds any commit interval or takeover.
STALLED_S = 90

log = logging.getLogger(__name__)


class Follower:
    def __init__(self, cluster: Cluster, names: ServiceNames, database: Database, input_topic: str | None) -> None:
        self._cluster, self._names, self._database, self._input_topic = cluster, names, database, input_topic
        self.link, self._writer = Link("starting"), ThreadPoolExecutor(1)
        self._answered_ms: int | None = None
        # Each input partition that lags has its committed offset here, and the time when that was first seen.
        self._waiting_since: dict[Partition, tuple[int, float]] = {}

    def close(self) -> None:
        """Wait for any write that is still under way."""
        self._writer.shutdown()

    async def run(self) -> None:
        """Follow the service until cancelled, and start again after any failure."""
        last_cause = None
        while True:
            try:
                async with self._cluster.admin() as admin:
                    await self._follow(admin)
            except Exception as error:
                if (cause := describe(first_cause(error))) != last_cause or self.link.trouble != "no_broker":
                    log.warning("the page cannot read %s, and is retrying: %s", self._names.summaries_topic, cause)
                log.debug("the failure in full", exc_info=error)
                last_cause, self.link.trouble, self.link.lost_ts = cause, "no_broker", self._answered_ms
                await asyncio.sleep(RETRY_S)

    async def _follow(self, admin: Admin) -> None:
        """Copy the summaries topic into the database. Return if the topic is deleted or created again."""
        topic, state = await self._await_topics(admin)
        extents = await admin.extents(topic.every_partition())
        offsets, unread = await asyncio.get_running_loop().run_in_executor(
            self._writer, self._starting_offsets, state, topic, extents
        )
        async with self._cluster.reader(offsets) as reader, asyncio.TaskGroup() as tasks:
            backfill = tasks.create_task(self._backfill(topic.partition(READINGS_PARTITION), unread))
            assembly, is_loading, probe_s = Assembly(), True, 0.0
            while True:
                for records in (await reader.poll(POLL_S)).values():
                    assembly.add(records)
                if whole := assembly.take():
                    await self._write(whole, offsets={p.number: await reader.position(p) for p in offsets})
                if is_loading and await _has_caught_up(reader, extents):
                    is_loading, probe_s = False, 0.0
                if asyncio.get_running_loop().time() >= probe_s:
                    if await admin.topic(topic.name) != topic:
                        backfill.cancel()
                        return
                    await self._probe(admin, is_loading)
                    probe_s = asyncio.get_running_loop().time() + PROBE_S

    async def _await_topics(self, admin: Admin) -> tuple[Topic, Topic]:
        """Wait until the summaries topic and the state topic exist, and return them."""
        while True:
            summaries, state = [
                await admin.topic(name) for name in (self._names.summaries_topic, self._names.state_topic)
            ]
            if summaries and state:
                return summaries, state
            is_waiting = self._input_topic is not None and not await admin.topic(self._input_topic)
            self.link.trouble, self.link.lost_ts = "no_input" if is_waiting else "starting", None
            await asyncio.sleep(POLL_S)

    def _starting_offsets(
        self, state: Topic, topic: Topic, extents: Mapping[Partition, Extent]
    ) -> tuple[dict[Partition, int], list[Extent]]:
        """Return where to follow from, and the stretches of older summaries that are still to be read.

        A page that is far behind skips to the present, so that it is of use while it reads the rest.
        """
        with self._database.transaction() as db:
            is_same_topic, is_same_service = fact(db, "topic") == topic.id, fact(db, "state", state.id) == state.id
            stored, unread = (fact(db, "offsets", {}), fact(db, "unread", [])) if is_same_topic else ({}, [])
            if not is_same_topic:
                forget_offsets(db)
        if not (is_same_topic or is_same_service):
            log.info("the service's topics have been created again, so the page deletes its old history")
            self._database.clear()
        offsets = {p: stored.get(str(p.number), start) for p, (start, _) in extents.items()}
        offsets = {
            p: own if extents[p].start <= own <= extents[p].end else extents[p].start for p, own in offsets.items()
        }
        readings = topic.partition(READINGS_PARTITION)
        first, end = extents[readings]
        if topic.partitions > 1 and offsets[readings] < end - RECENT_OFFSETS:
            unread, offsets[readings] = [*unread, (offsets[readings], end - RECENT_OFFSETS)], end - RECENT_OFFSETS
        unread = [Extent(max(start, first), stop) for start, stop in unread if first < stop <= end]
        self._database.add(
            [], topic=topic.id, state=state.id, unread=unread, offsets={p.number: at for p, at in offsets.items()}
        )
        return offsets, unread

    async def _backfill(self, partition: Partition, unread: list[Extent]) -> None:
        """Backfill the skipped ranges of offsets, newest first, and record what is left after each write."""
        while unread:
            start, end = unread.pop()
            async with self._cluster.reader({partition: start}) as reader:
                assembly = Assembly(end)
                while start < end:
                    assembly.add((await reader.poll(POLL_S)).get(partition, ()))
                    if assembly.is_between_summaries:
                        start = await reader.position(partition)
                        still_unread = [*unread, Extent(start, end)] if start < end else unread
                        await self._write(assembly.take(), unread=still_unread)

    async def _write(self, records: list[Received], **facts: object) -> None:
        await asyncio.get_running_loop().run_in_executor(self._writer, partial(self._database.add, records, **facts))

    async def _probe(self, admin: Admin, is_loading: bool) -> None:
        """Update the lag and the trouble in `link`. A partition has stalled if it lags and does not move."""
        with self._database.transaction() as db:
            name = self._input_topic or fact(db, "service", {}).get("input_topic")
        try:
            source = await admin.topic(name) if name else None
            lags = await self._lags(admin, source) if source else {}
        except Refused:  # A page that runs alone may have no rights to the input.
            name, source, lags = None, None, {}
        now_s, old = asyncio.get_running_loop().time(), self._waiting_since
        # The last offset may be a transaction's marker, which is not input.
        waiting = {partition: offset for partition, (offset, lag) in lags.items() if lag > 1}
        self._waiting_since = {p: old[p] if p in old and old[p][0] == at else (at, now_s) for p, at in waiting.items()}
        is_stalled = any(now_s - since_s > STALLED_S for _, since_s in self._waiting_since.values())
        self._answered_ms, self.link.lost_ts = time.time_ns() // 1_000_000, None
        self.link.lag = sum(lag for _, lag in lags.values()) if source else None
        if is_loading:
            self.link.trouble = "starting"
        elif name and not source:
            self.link.trouble = "no_input"
        else:
            self.link.trouble = "stalled" if is_stalled else None

    async def _lags(self, admin: Admin, source: Topic) -> dict[Partition, tuple[int, int]]:
        """Return each partition's committed offset, and how many follow it."""
        extents = await admin.extents(source.every_partition())
        marks = await admin.group_offsets(self._names.group, list(extents))
        offsets = {p: max(marks[p].offset if p in marks else 0, extent.start) for p, extent in extents.items()}
        return {partition: (offset, max(extents[partition].end - offset, 0)) for partition, offset in offsets.items()}


async def _has_caught_up(reader: Reader, extents: Mapping[Partition, Extent]) -> bool:
    """Say whether the reader has reached the ends of the `extents`, or an open transaction before them."""
    ends = {p: end if (stable := reader.ends()[p]) is None else min(stable, end) for p, (_, end) in extents.items()}
    return all([await reader.position(partition) >= end for partition, end in ends.items()])


class Assembly:
    """This joins the chunks of each record of the summaries topic. Those of several shards may be interleaved."""

    def __init__(self, end: float = math.inf) -> None:
        """A summary that begins at the offset `end` or later is ignored, because another reader has it."""
        self._end = end
        self._unfinished: dict[str, Chunks] = {}
        self._whole: list[Received] = []

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            name, _, index = (record.key or b"").decode(errors="replace").rpartition("#")
            if index == "0" and record.offset < self._end:
                self._unfinished[name] = Chunks()
            if chunks := self._unfinished.get(name):  # The first chunks of the oldest summary may have expired.
                chunks.add([record])
                if index == str(int.from_bytes((record.value or b"")[:4]) - 1):
                    self._finish(name, record)

    @property
    def is_between_summaries(self) -> bool:
        return not self._unfinished

    def take(self) -> list[Received]:
        """Return and forget the finished records.

        While any is unfinished this returns none, so that the reader's position is safe to store and resume from.
        """
        if self._unfinished:
            return []
        whole, self._whole = self._whole, []
        return whole

    def _finish(self, name: str, last: Record) -> None:
        try:
            chunks = self._unfinished.pop(name)
            whole = chunks.take(name, Events) if name.startswith(Events.KIND) else chunks.take(name, Summary)
            self._whole.append(Received(whole, last.timestamp, last.offset))
        except CheckpointError as error:
            log.warning("the page cannot decode the summary at offset %d, and skips it: %s", last.offset, error)
