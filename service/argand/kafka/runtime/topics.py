"""This module creates and checks the topics of one service, and says which of their partitions each shard has."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

from argand.engine.settings import EngineSettings
from argand.engine.state.shares import IsHome
from argand.engine.state.snapshot import Snapshot
from argand.kafka.client.partitioning import partition_for
from argand.kafka.ports import Admin, Limits, Partition, Refused, Topic
from argand.kafka.settings import ServiceSettings

COMMAND_KEY = b"command"  # This is the key of a command's record in the control topic.
COMPACT, DELETE = {"cleanup.policy": "compact"}, {"cleanup.policy": "delete"}
# Only the cleanup policy is required. The settings below are left out where a cluster refuses them.
STATE_CONFIG = {
    # The active segment is never compacted, so it is kept small.
    "segment.bytes": str(32 * 1024 * 1024),
    "segment.ms": "600000",
    "min.cleanable.dirty.ratio": "0.3",
    # Each commit leaves a marker for this long, and the default of a day keeps hundreds of megabytes of them.
    "delete.retention.ms": "3600000",
}
# The inbox wraps input records in parcels, so the largest input record must fit with room to spare.
INBOX_CONFIG = {"max.message.bytes": str(2 * 1024 * 1024)}
ALERTS_CONFIG = {"retention.ms": "-1"}  # Alerts are few, and `argand notify` finds the open incidents among them.
# The limit is for each partition, so the few events in one outlast the many summaries in the other.
SUMMARIES_CONFIG = {"retention.ms": "-1", "retention.bytes": str(2 * 1024**3), "segment.bytes": str(128 * 1024**2)}
READINGS_PARTITION, EVENTS_PARTITION = 0, 1  # These are the partitions of the summaries topic.
# Replies hold what a reset or an import replaced, so this is how far back one can be undone.
CONTROL_CONFIG = {"retention.ms": str(90 * 24 * 3600 * 1000), "retention.bytes": "-1"}
GONE_AFTER_S = 3  # A topic must be missing for this long, since a node may not yet have heard of a new one.


class Topics(NamedTuple):
    input: Topic
    output: Topic
    rejected: Topic
    alerts: Topic
    modes: Topic
    state: Topic
    control: Topic
    replies: Topic
    summaries: Topic
    inbox: Topic | None  # only where there are several shards
    limits: Mapping[str, Limits]  # by topic name

    @property
    def shards(self) -> int:
        """The number of shards is fixed with the state topic, so no key moves when the input gains partitions."""
        return self.state.partitions

    def sources(self) -> list[Topic]:
        return [self.input, self.control, *([self.inbox] if self.inbox else [])]

    def written(self) -> list[Topic]:
        own = [self.state, self.output, self.rejected, self.alerts, self.modes, self.replies, self.summaries]
        return own + ([self.inbox] if self.inbox else [])

    def read_by(self, shard: int) -> list[Partition]:
        shared_out = [self.input, *([self.inbox] if self.inbox else [])]
        own = [partition for topic in shared_out for partition in topic.every_partition()[shard :: self.shards]]
        return [*own, self.control.partition(0)]

    def at_home(self, shard: int) -> IsHome:
        """Return the test of whether a machine lives on this shard. Each shard has a keyless stream of its own."""
        return lambda key: key is None or partition_for(key, self.shards) == shard

    def part_at_home(self, snapshot: Snapshot, shard: int) -> Snapshot:
        """Return the part of a snapshot that this shard serves, which is all of it unless each key has a map."""
        if snapshot.settings.get("map_per") != "key":
            return snapshot
        return Snapshot(
            snapshot.settings, {key: snapshot.maps[key] for key in filter(self.at_home(shard), snapshot.maps)}
        )


async def check_still_there(admin: Admin, topics: Topics) -> None:
    """Raise `Refused` if a topic was deleted. It is not created again, as it may have had settings of its own."""
    for topic in topics.written():
        if not await admin.topic(topic.name):
            await asyncio.sleep(GONE_AFTER_S)
            if not await admin.topic(topic.name):
                message = f"the topic {topic.name} was deleted. Start the service again to have it created"
                if topic is topics.state:
                    message += "; its maps are gone, so give --on-lost-state resume or repeat"
                raise Refused(message)


async def prepare_topics(admin: Admin, source: Topic, settings: ServiceSettings, engine: EngineSettings) -> Topics:
    """Create the topics that are missing, and refuse existing ones whose settings would lose data."""
    is_sharded = engine.map_per == "key" or engine.frozen
    state = await admin.ensure(settings.state_topic, source.partitions if is_sharded else 1, COMPACT, STATE_CONFIG)
    if (policy := await admin.config(state.name, "cleanup.policy")) != "compact":
        raise Refused(f"{state.name} has cleanup.policy={policy}, which would lose the map; use compact")
    if state.partitions > 1 and not is_sharded:
        raise Refused(f"{state.name} has {state.partitions} partitions, and one learning map needs exactly one")
    inbox = None
    if state.partitions > 1:
        inbox = await admin.ensure(settings.inbox_topic, state.partitions, DELETE, INBOX_CONFIG)
        if inbox.partitions != state.partitions:
            raise Refused(f"{inbox.name} must have as many partitions as {state.name}: {state.partitions}")
    output = await admin.ensure(settings.output_topic, source.partitions, {})
    rejected, modes = [await admin.ensure(name, 1, {}) for name in (settings.rejected_topic, settings.modes_topic)]
    alerts = await admin.ensure(settings.alerts_topic, 1, {}, ALERTS_CONFIG)
    replies = await admin.ensure(settings.replies_topic, 1, DELETE, CONTROL_CONFIG)
    control = await admin.ensure(settings.control_topic, 1, DELETE, CONTROL_CONFIG)
    summaries = await admin.ensure(settings.summaries_topic, 2, DELETE, SUMMARIES_CONFIG)
    topics = Topics(source, output, rejected, alerts, modes, state, control, replies, summaries, inbox, {})
    limits = {topic.name: await admin.limits(topic.name) for topic in [*topics.written(), control]}
    for topic in filter(None, (inbox, control, summaries)):
        if limits[topic.name].needs_keys:
            raise Refused(f"{topic.name} is compacted, which would lose its records; use cleanup.policy=delete")
    return topics._replace(limits=limits)
