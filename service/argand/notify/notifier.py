"""A notifier is one `argand notify` process. It runs a `Sender` while its consumer group gives it the alerts topic.

Membership of the group is kept up in a separate task from delivery, so a slow receiver cannot cause a rebalance. After
any failure of Kafka, the notifier joins again and goes on from the group's offsets.
"""

import asyncio
import logging

from argand.kafka.client.admin import KafkaAdmin
from argand.kafka.client.cluster import KafkaCluster, SoleMember
from argand.kafka.ports import OutOfRange, Partition, Refused, Topic, describe
from argand.kafka.runtime.faults import is_from_client, is_transient
from argand.kafka.runtime.stopping import cancel, serve_until
from argand.notify.monitoring import Monitor
from argand.notify.progress import Progress
from argand.notify.receiver import Receiver
from argand.notify.sender import Sender, Stopped
from argand.notify.settings import NotifySettings

TICK_S = 0.25
PROBE_TICKS = 8  # The broker is asked about the topic once in this many ticks.
REJOIN_S = 2
STOP_DEADLINE_S = 5  # On SIGTERM, posts that are under way have this long to finish and be committed.

log = logging.getLogger(__name__)


class Notifier:
    def __init__(
        self,
        cluster: KafkaCluster,
        settings: NotifySettings,
        group: str,
        receiver: Receiver,
        monitor: Monitor,
        stopping: asyncio.Event,
    ) -> None:
        self._cluster, self._settings, self._group = cluster, settings, group
        self._receiver, self._monitor, self._stopping = receiver, monitor, stopping
        self._sender: asyncio.Task[None] | None = None
        self._at_start: tuple[Topic | None, dict[Partition, int]] | None = None  # the topic and its end offsets

    async def run(self) -> None:
        await serve_until(
            self._stopping, self._keep_serving(), lambda: [self._sender] if self._sender else [], STOP_DEADLINE_S
        )

    async def _keep_serving(self) -> None:
        while True:
            try:
                await self._serve()
            except Stopped:
                return
            except Refused:
                raise
            except Exception as error:
                is_internal = not (is_transient(error) or is_from_client(error) or isinstance(error, OutOfRange))
                text = "starting again in %g s after a failure: %s"
                log.warning(text, REJOIN_S, describe(error), exc_info=error if is_internal else None)
                await asyncio.sleep(REJOIN_S)

    async def _serve(self) -> None:
        async with self._cluster.admin() as admin:
            topic = await self._await_topic(admin)
            first_ends = await self._first_ends(admin, topic)
            async with self._cluster.sole_member(self._group, topic.name) as member:
                try:
                    await self._supervise(admin, member, topic, first_ends)
                finally:
                    await self._stop_sender()

    async def _await_topic(self, admin: KafkaAdmin) -> Topic:
        name = self._settings.alerts_topic
        if not await admin.topic(name):
            log.info("waiting for the topic %s to be created", name)
            self._at_start = None, {}
        while not (topic := await admin.topic(name)):
            self._monitor.beat()
            await asyncio.sleep(2 * TICK_S)
        return topic

    async def _first_ends(self, admin: KafkaAdmin, topic: Topic) -> dict[Partition, int]:
        """Return each partition's end offset at this process's start, which is 0 if it has been created since."""
        if self._at_start is None:
            extents = await admin.extents(topic.every_partition())
            self._at_start = topic, {partition: extent.end for partition, extent in extents.items()}
        seen, ends = self._at_start
        return {p: ends.get(p, 0) if seen and seen.id == topic.id else 0 for p in topic.every_partition()}

    async def _supervise(
        self, admin: KafkaAdmin, member: SoleMember, topic: Topic, first_ends: dict[Partition, int]
    ) -> None:
        """Run a sender while this member has the topic. Return when the topic is deleted or its partitions change."""

        async def deliver() -> None:
            progress = Progress(admin, member, self._group, self._settings.handover_group)
            await progress.load(first_ends)
            await Sender(self._settings, self._receiver, progress, self._monitor, self._stopping).run(self._cluster)

        is_standing_by = False
        # Readers wait in silence for a broker that has gone, so something has to ask.
        while await admin.topic(topic.name) == topic:
            for _ in range(PROBE_TICKS):
                if assigned := await member.assigned():
                    self._sender, is_standing_by = self._sender or asyncio.create_task(deliver()), False
                elif assigned is not None and not is_standing_by:
                    log.info("standing by: another notifier is delivering to this URL")
                    is_standing_by = True
                    await self._stop_sender()
                    self._monitor.stand_by()
                if is_standing_by:
                    self._monitor.beat()
                if self._sender and self._sender.done():
                    self._sender.result()
                await asyncio.sleep(TICK_S)

    async def _stop_sender(self) -> None:
        if sender := self._sender:
            self._sender = None
            await cancel(sender)
