"""A replica is one process of the service. It joins the consumer group, and runs the shards that it is given.

There is one recovery path. After any failure the replica drops its clients and maps, waits, joins again and restores.
It never reopens a writer without rejoining, which would fence the shard's rightful owner.
"""

import asyncio
import logging
import time
from contextlib import suppress

from argand.engine.state.snapshot import CheckpointError
from argand.kafka.ports import Admin, Member, Refused, Topic, describe
from argand.kafka.runtime.faults import Faults, ProcessingError, first_cause, is_from_client, is_transient
from argand.kafka.runtime.feed_clock import FeedClock
from argand.kafka.runtime.reach import keep_reaching_leaders, reach_leaders
from argand.kafka.runtime.restore import check_head
from argand.kafka.runtime.service import Service
from argand.kafka.runtime.shard import run_shard
from argand.kafka.runtime.stopping import cancel, serve_until
from argand.kafka.runtime.stored_state import read_index
from argand.kafka.runtime.topics import Topics, check_still_there, prepare_topics

TICK_S = 0.25
PROBE_INTERVAL_S = 2  # The main topics are described this often, to notice an outage, a deletion or new partitions.
LIMITS_INTERVAL_S = 10  # The topics' size limits are read again this often.
FIRST_BACKOFF_S, MAX_BACKOFF_S = 0.25, 4
STEADY_S = 5  # After this long without a failure, the backoff starts from its first value again.
STOP_DEADLINE_S = 10  # On SIGTERM the shards have this long to commit a last checkpoint.

log = logging.getLogger(__name__)


class Replica:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._stats = service.stats
        self._shards: dict[int, asyncio.Task[None]] = {}
        self._backoff_s = FIRST_BACKOFF_S
        self._topics: Topics | None = None
        self._is_standing_by = self._has_joined = False
        self._check: asyncio.Task[None] | None = None  # A standby runs `_check_state` in this task.
        self._faults = Faults("the replica", service.stats)

    async def run(self) -> None:
        """Serve until the service is told to stop, then let each shard write a last checkpoint."""
        await serve_until(self._service.stopping, self._keep_serving(), self._shards.values, STOP_DEADLINE_S)

    async def _keep_serving(self) -> None:
        while True:
            try:
                self._has_joined = False
                await self._serve()
            except Exception as failure:
                if isinstance(error := first_cause(failure), Refused):
                    raise error from None
                if isinstance(error, CheckpointError):
                    raise CheckpointError(
                        f"cannot use the state in the topic {self._service.settings.state_topic}: {error}. "
                        "It has been left as it is; another --group starts a new map"
                    ) from None
                if not self._has_joined:
                    self._faults.note_failure(error, "its start", has_restored=False)
                if isinstance(error, ProcessingError) and not self._stats.stuck:  # A poison record is being sought.
                    self._backoff_s = FIRST_BACKOFF_S
                is_internal = not is_transient(error) and not is_from_client(error)
                text = "starting again in %g s after a failure: %s"
                log.warning(text, self._backoff_s, describe(error), exc_info=error if is_internal else None)
                log.debug("the failure in full", exc_info=error)
                self._stats.errors["internal" if is_internal else "kafka"] += 1
                await self._pause(self._backoff_s)
                self._backoff_s = min(2 * self._backoff_s, MAX_BACKOFF_S)

    async def _serve(self) -> None:
        cluster, settings = self._service.cluster, self._service.settings
        async with cluster.admin() as admin:
            if self._topics:
                await check_still_there(admin, self._topics)
            self._topics = topics = await prepare_topics(
                admin, await self._await_input(admin), settings, self._service.engine
            )
            await reach_leaders(admin, topics)
            # The state topic has one partition for each shard, so the group's assignment of it shares them out.
            read = [topic.name for topic in topics.sources() if topic is not topics.control]
            async with cluster.member(settings.group, topics.state.name, read) as member:
                reaching = asyncio.create_task(keep_reaching_leaders(admin, topics))
                timing = asyncio.create_task((feed := FeedClock(admin, topics, settings.group)).run())
                try:
                    await self._supervise(admin, member, topics, feed, reaching)
                finally:
                    self._stats.ready = False
                    # One call cancels them all, because this task may itself be cancelled while it waits for them.
                    await cancel(reaching, timing, *self._take_shards(*self._shards), *self._take_check())

    async def _await_input(self, admin: Admin) -> Topic:
        name = self._service.settings.input_topic
        if not await admin.topic(name):
            log.info("waiting for the input topic %s to be created", name)
        while not (topic := await admin.topic(name)):
            await self._pause(2 * TICK_S)
        return topic

    async def _supervise(
        self, admin: Admin, member: Member, topics: Topics, feed: FeedClock, reaching: asyncio.Task[None]
    ) -> None:
        """Return when a main topic has gained partitions or is no longer the same, or a topic's limits have changed."""
        now = asyncio.get_running_loop().time
        started_s = probe_time_s = now()
        limits_time_s = started_s + LIMITS_INTERVAL_S
        while True:
            if reaching.done():
                reaching.result()
            assigned = await member.assigned()
            if now() - started_s > STEADY_S:
                self._backoff_s = FIRST_BACKOFF_S
            if assigned is not None and not self._service.stopping.is_set():
                await self._apply_assignment(admin, topics, feed, assigned)
            # Readers wait in silence for a broker that has gone, so something has to ask.
            if now() >= probe_time_s:
                for topic in (topics.input, topics.state, topics.output):
                    if await admin.topic(topic.name) != topic:
                        log.info("the topic %s has changed", topic.name)
                        return
                probe_time_s = now() + PROBE_INTERVAL_S
            # No send fails when a limit is raised, so without this check batches would stay small and slow.
            if now() >= limits_time_s:
                for name, limits in topics.limits.items():
                    if await admin.limits(name) != limits:
                        log.info("the limits of the topic %s have changed", name)
                        return
                limits_time_s = now() + LIMITS_INTERVAL_S
            await self._pause(TICK_S)

    async def _apply_assignment(self, admin: Admin, topics: Topics, feed: FeedClock, assigned: frozenset[int]) -> None:
        """Run the assigned shards and no others, and raise the error of any that has failed.

        The error of a shard that is no longer assigned is ignored, since losing the shard may have been its cause.
        """
        if not assigned and (self._shards or not self._is_standing_by):
            log.info("standing by: other members of the group %s have every shard", self._service.settings.group)
        self._is_standing_by = not assigned
        await cancel(*self._take_shards(*(self._shards.keys() - assigned)))
        for number in set(range(topics.shards)) - assigned:
            self._service.faults_of(number).forget_failures()
        self._has_joined = True
        self._faults.forget_failures()
        if assigned:
            await cancel(*self._take_check())
        elif self._check is None:
            self._check = asyncio.create_task(self._check_state(admin, topics))
        elif self._check.done():
            self._check.result()
        for number in sorted(assigned):
            if number in self._shards and self._shards[number].done():
                self._shards.pop(number).result()
            if number not in self._shards:
                self._shards[number] = asyncio.create_task(run_shard(self._service, admin, topics, feed, number))
        self._stats.ready = assigned <= self._stats.shards.keys() and (self._check is None or self._check.done())

    async def _check_state(self, admin: Admin, topics: Topics) -> None:
        """Raise an error if this standby's settings do not fit the stored state, so that it never looks ready."""
        head = None
        while head is None:
            with suppress(CheckpointError):  # The shard's owner may be writing. A restore will find real damage.
                index = await read_index(self._service.cluster, admin, topics.state.partition(0), with_pieces=False)
                head = index.head()
            await asyncio.sleep(0 if head else PROBE_INTERVAL_S)
        check_head(head, self._service, topics)

    def _take_check(self) -> list[asyncio.Task[None]]:
        """Remove and return the standby's check, for the caller to cancel. One that has passed is kept."""
        if (check := self._check) and not (check.done() and not check.cancelled() and check.exception() is None):
            self._check = None
            return [check]
        return []

    def _take_shards(self, *numbers: int) -> list[asyncio.Task[None]]:
        return [self._shards.pop(number) for number in numbers]

    async def _pause(self, seconds: float) -> None:
        self._stats.heartbeats_s["replica"] = time.monotonic()
        await asyncio.sleep(seconds)
