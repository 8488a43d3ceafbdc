"""The follower reads the summaries topic into the database, and finds out whether the service is keeping up."""

import asyncio
import logging
import time
from collections.abc import Iterable, Mapping

from argand.engine.state.snapshot import CheckpointError
from argand.kafka.ports import Admin, Cluster, Partition, Reader, Refused, Topic, describe
from argand.kafka.runtime.chunks import Chunks
from argand.kafka.settings import ServiceNames
from argand.page.answers.fleet import Link
from argand.page.store.database import Database, Dated
from argand.page.store.facts import fact
from argand.readings.reading import Record
from argand.summaries.messages import Events, Summary

POLL_S, PROBE_S, RETRY_S = 0.25, 2, 2
STALLED_S = 90  # This is longer than the longest commit interval, or a takeover.

log = logging.getLogger(__name__)


class Follower:
    def __init__(self, cluster: Cluster, names: ServiceNames, database: Database, input_topic: str | None) -> None:
        self._cluster, self._names, self._database, self._input_topic = cluster, names, database, input_topic
        self.link = Link("starting")
        self._answered_ms: int | None = None
        self._waiting_since: dict[Partition, tuple[int, float]] = {}  # Each has the offset that it is stuck at.

    async def run(self) -> None:
        last_cause = None
        while True:
            try:
                async with self._cluster.admin() as admin:
                    await self._follow(admin)
            except Exception as error:
                if (cause := describe(error)) != last_cause:
                    log.warning("the page cannot follow %s for now: %s", self._names.summaries_topic, cause)
                log.debug("the failure in full", exc_info=error)
                last_cause, self.link.trouble, self.link.lost_ts = cause, "no_broker", self._answered_ms
                await asyncio.sleep(RETRY_S)

    async def _follow(self, admin: Admin) -> None:
        """Return when the topic is no longer the same."""
        while not (
            (topic := await admin.topic(self._names.summaries_topic))
            and (state := await admin.topic(self._names.state_topic))
        ):
            is_waiting = self._input_topic is not None and not await admin.topic(self._input_topic)
            self.link.trouble, self.link.lost_ts = "no_input" if is_waiting else "starting", None
            await asyncio.sleep(POLL_S)
        extents = await admin.extents(topic.every_partition())
        stored = await asyncio.to_thread(self._stored_offsets, state, topic)
        offsets = {
            p: own if start <= (own := stored.get(str(p.number), start)) <= end else start
            for p, (start, end) in extents.items()
        }
        assembly, probe_s = Assembly(), 0.0
        is_loading = True
        async with self._cluster.reader(offsets) as reader:
            while True:
                for records in (await reader.poll(POLL_S)).values():
                    assembly.add(records)
                if whole := assembly.take():
                    positions = {p.number: await reader.position(p) for p in offsets}
                    await asyncio.to_thread(
                        self._database.add, whole, offsets=positions, topic=topic.id, state=state.id
                    )
                was_loading, is_loading = (
                    is_loading,
                    is_loading and not await _has_caught_up(reader, {p: e.end for p, e in extents.items()}),
                )
                if time.monotonic() >= probe_s or was_loading != is_loading:
                    if await admin.topic(topic.name) != topic:
                        return
                    await self._probe(admin, is_loading)
                    probe_s = time.monotonic() + PROBE_S

    def _stored_offsets(self, state: Topic, summaries: Topic) -> Mapping[str, int]:
        """Another state topic is another service, whose history this is not."""
        with self._database.transaction() as db:
            state_id, topic_id, offsets = fact(db, "state", state.id), fact(db, "topic"), fact(db, "offsets", {})
        if state_id != state.id and topic_id != summaries.id:
            log.info("the page's history is of another service under the same names, so it starts again")
            self._database.clear()
        return dict(offsets) if topic_id == summaries.id else {}

    async def _probe(self, admin: Admin, is_loading: bool) -> None:
        """A partition that has input waiting and does not move is not being served."""
        with self._database.transaction() as db:
            name = self._input_topic or fact(db, "service", {}).get("input_topic")
        try:
            source = await admin.topic(name) if name else None
            lags = await self._lags(admin, source) if source else {}
        except Refused:  # A page that runs alone may have no rights to the input.
            name, source, lags = None, None, {}
        now_s, old = time.monotonic(), self._waiting_since
        # The last offset may be a transaction's marker, which is not input.
        waiting = {partition: offset for partition, (offset, lag) in lags.items() if lag > 1}
        self._waiting_since = {p: old[p] if p in old and old[p][0] == at else (at, now_s) for p, at in waiting.items()}
        is_stalled = any(now_s - since_s > STALLED_S for _, since_s in self._waiting_since.values())
        self._answered_ms, self.link.lost_ts = time.time_ns() // 1_000_000, None
        self.link.lag = sum(lag for _, lag in lags.values()) if source else None
        self.link.trouble = (
            "starting" if is_loading else "no_input" if name and not source else "stalled" if is_stalled else None
        )

    async def _lags(self, admin: Admin, source: Topic) -> dict[Partition, tuple[int, int]]:
        """Return each partition's committed offset, and how many follow it."""
        extents = await admin.extents(source.every_partition())
        marks = await admin.bookmarks(self._names.group, list(extents))
        offsets = {p: max(marks[p].offset if p in marks else 0, extent.start) for p, extent in extents.items()}
        return {partition: (offset, max(extents[partition].end - offset, 0)) for partition, offset in offsets.items()}


async def _has_caught_up(reader: Reader, ends: Mapping[Partition, int]) -> bool:
    """An open transaction may hold the reader back from where the log ended."""
    stable = reader.ends()
    return all(
        [await reader.position(p) >= (end if (own := stable[p]) is None else min(own, end)) for p, end in ends.items()]
    )


class Assembly:
    """It joins the chunks of each summary. Those of several shards may be interleaved."""

    def __init__(self) -> None:
        self._unfinished: dict[str, Chunks] = {}
        self._whole: list[Dated] = []

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            name, _, index = (record.key or b"").decode(errors="replace").rpartition("#")
            if index == "0":
                self._unfinished[name] = Chunks()
            if chunks := self._unfinished.get(name):  # The first chunks of the oldest summary may have expired.
                chunks.add([record])
                if index == str(int.from_bytes((record.value or b"")[:4]) - 1):
                    self._finish(name, record)

    def take(self) -> list[Dated]:
        """Nothing is handed over while a summary is unfinished, so the reader's position is a place to go on from."""
        if self._unfinished:
            return []
        whole, self._whole = self._whole, []
        return whole

    def _finish(self, name: str, last: Record) -> None:
        try:
            chunks = self._unfinished.pop(name)
            whole = chunks.take(name, Events) if name.startswith(Events.KIND) else chunks.take(name, Summary)
            self._whole.append((whole, last.timestamp))
        except CheckpointError as error:
            log.warning("the page skips offset %d of its topic: %s", last.offset, error)
