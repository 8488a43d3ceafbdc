"""One process of the service: it joins the group, and runs the shards that the group gives it.

There is one recovery path. After any failure the replica drops its clients and models, waits, joins
again and restores. It never reopens a writer without rejoining, which would fence the rightful owner.
"""

import asyncio
import logging
import time

from argand.engine.checkpoint import CheckpointError
from argand.kafka import state
from argand.kafka.ports import Admin, Member, Refused, Topic, describe
from argand.kafka.shard import Service, Shard
from argand.kafka.transaction import Topics

TICK_S = 0.25
PROBE_INTERVAL_S = 2
FIRST_BACKOFF_S, MAX_BACKOFF_S = 0.25, 4
STEADY_S = 5
STOP_DEADLINE_S = 10

log = logging.getLogger(__name__)


class Replica:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._activity = service.activity
        self._running: dict[Shard, asyncio.Task[None]] = {}
        self._shards: dict[int, Shard] = {}
        self._backoff_s = FIRST_BACKOFF_S

    async def run(self) -> None:
        """Serve until the service is told to stop, then let each shard write a last checkpoint."""
        serving = asyncio.create_task(self._keep_serving())
        stopping = asyncio.create_task(self._service.stopping.wait())
        try:
            await asyncio.wait([serving, stopping], return_when=asyncio.FIRST_COMPLETED)
            if self._running:
                await asyncio.wait(self._running.values(), timeout=STOP_DEADLINE_S)
        finally:
            await _cancel(serving, stopping)
        if not serving.cancelled():
            serving.result()

    async def _keep_serving(self) -> None:
        while True:
            try:
                await self._serve()
            except Exception as error:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                if isinstance(error, Refused | CheckpointError):
                    raise error from None
                log.warning("Kafka failed, trying again in %g s: %s", self._backoff_s, describe(error))
                log.debug("the failure in full", exc_info=error)
                self._activity.errors["kafka"] += 1
                await self._pause(self._backoff_s)
                self._backoff_s = min(2 * self._backoff_s, MAX_BACKOFF_S)

    async def _serve(self) -> None:
        cluster, settings = self._service.cluster, self._service.settings
        async with cluster.admin() as admin:
            topics = await self._prepare_topics(admin)
            async with cluster.member(settings.group, settings.input_topic) as member:
                try:
                    await self._supervise(admin, member, topics)
                finally:
                    self._activity.ready = False
                    await self._drop(*self._shards)

    async def _prepare_topics(self, admin: Admin) -> Topics:
        settings = self._service.settings
        if not await admin.partitions(settings.input_topic):
            log.info("waiting for the input topic %s to be created", settings.input_topic)
        while not (partitions := await admin.partitions(settings.input_topic)):
            await self._pause(2 * TICK_S)
        owned = [
            Topic(settings.output_topic, partitions),
            Topic(settings.rejected_topic, 1),
            Topic(settings.state_topic, 1, state.TOPIC_CONFIGS),
        ]
        for topic in owned:
            await admin.create(topic)
        if (policy := await admin.config(settings.state_topic, "cleanup.policy")) != "compact":
            raise Refused(f"{settings.state_topic} has cleanup.policy={policy}, which would lose the map; use compact")
        actual = [Topic(topic.name, await admin.partitions(topic.name)) for topic in owned]
        return Topics(Topic(settings.input_topic, partitions), *actual)

    async def _supervise(self, admin: Admin, member: Member, topics: Topics) -> None:
        """Return when the input's partitions have changed."""
        now = asyncio.get_running_loop().time
        started_s = probe_time_s = now()
        while True:
            assigned = await member.assigned()
            if now() - started_s > STEADY_S:
                self._backoff_s = FIRST_BACKOFF_S
            if assigned is not None and not self._service.stopping.is_set():
                await self._reconcile(admin, topics, assigned)
            # Readers wait in silence for a broker that has gone, so something has to ask.
            if now() >= probe_time_s:
                if await admin.partitions(topics.input.name) != topics.input.partitions:
                    log.info("the partitions of %s have changed", topics.input.name)
                    return
                probe_time_s = now() + PROBE_INTERVAL_S
            await self._pause(TICK_S)

    async def _reconcile(self, admin: Admin, topics: Topics, assigned: frozenset[int]) -> None:
        """Run the shards that are ours, and no others. Whoever has partition 0 reads them all."""
        wanted = {0: list(range(topics.input.partitions))} if 0 in assigned else {}
        if not wanted and (self._shards or not self._activity.ready):
            log.info("standing by: another member of the group %s has the input", self._service.settings.group)
        await self._drop(*(self._shards.keys() - wanted.keys()))
        for task in self._running.values():
            if task.done():
                task.result()
        for number in wanted.keys() - self._shards.keys():
            shard = self._shards[number] = Shard(self._service, admin, topics, number, wanted[number])
            self._running[shard] = asyncio.create_task(shard.run())
        self._activity.ready = all(shard.restored for shard in self._running)

    async def _drop(self, *numbers: int) -> None:
        await _cancel(*(self._running.pop(self._shards.pop(number)) for number in numbers))

    async def _pause(self, seconds: float) -> None:
        self._activity.heartbeats_s["replica"] = time.monotonic()
        await asyncio.sleep(seconds)


async def _cancel(*tasks: asyncio.Task[object]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
