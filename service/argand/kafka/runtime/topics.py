"""The topics of one service, and which of their partitions each shard has."""

from typing import NamedTuple

from argand.engine.settings import EngineSettings
from argand.engine.state.snapshot import Snapshot
from argand.kafka.client.partitioning import partition_for
from argand.kafka.ports import Admin, Partition, Refused, Topic
from argand.kafka.settings import ServiceSettings

COMMAND_KEY = b"command"  # in the control topic
STATE_CONFIGS = {
    "cleanup.policy": "compact",
    # The active segment is never compacted, and restore reads all that is not.
    "segment.bytes": str(32 * 1024 * 1024),
    "segment.ms": str(10 * 60 * 1000),
    "min.cleanable.dirty.ratio": "0.3",
}
# Records are wrapped there, so the largest must fit with room to spare.
INBOX_CONFIGS = {"cleanup.policy": "delete", "max.message.bytes": str(2 * 1024 * 1024)}
# Replies hold what a reset or an import replaced, so this is how far back one can be undone.
CONTROL_CONFIGS = {"cleanup.policy": "delete", "retention.ms": str(90 * 24 * 3600 * 1000), "retention.bytes": "-1"}


class Topics(NamedTuple):
    input: Topic
    output: Topic
    rejected: Topic
    alerts: Topic
    modes: Topic
    state: Topic
    control: Topic
    replies: Topic
    inbox: Topic | None  # only where there are several shards

    @property
    def shards(self) -> int:
        """Fixed when the state topic is created, so that a key's home stays put when the input gains partitions."""
        return self.state.partitions

    def sources(self) -> list[Topic]:
        return [self.input, self.control, *([self.inbox] if self.inbox else [])]

    def read_by(self, shard: int) -> list[Partition]:
        shared_out = [self.input, *([self.inbox] if self.inbox else [])]
        own = [partition for topic in shared_out for partition in topic.every_partition()[shard :: self.shards]]
        return [*own, self.control.partition(0)]

    def input_numbers(self, shard: int) -> range:
        return range(shard, self.input.partitions, self.shards)

    def part_at_home(self, snapshot: Snapshot, shard: int) -> Snapshot:
        """The maps that a shard serves."""
        if snapshot.settings.get("map_per") != "key":
            return snapshot
        own = {key: stored for key, stored in snapshot.maps.items() if partition_for(key, self.shards) == shard}
        return Snapshot(snapshot.settings, own)


async def prepare_topics(admin: Admin, source: Topic, settings: ServiceSettings, engine: EngineSettings) -> Topics:
    is_sharded = engine.map_per == "key" or engine.frozen
    state = await admin.ensure(settings.state_topic, source.partitions if is_sharded else 1, STATE_CONFIGS)
    if (policy := await admin.config(state.name, "cleanup.policy")) != "compact":
        raise Refused(f"{state.name} has cleanup.policy={policy}, which would lose the map; use compact")
    if state.partitions > 1 and not is_sharded:
        raise Refused(f"{state.name} has {state.partitions} partitions, and one learning map needs exactly one")
    inbox = None
    if state.partitions > 1:
        inbox = await admin.ensure(settings.inbox_topic, state.partitions, INBOX_CONFIGS)
        if inbox.partitions != state.partitions:
            raise Refused(f"{inbox.name} must have as many partitions as {state.name}: {state.partitions}")
    output = await admin.ensure(settings.output_topic, source.partitions, {})
    rejected, alerts, modes = [
        await admin.ensure(name, 1, {})
        for name in (settings.rejected_topic, settings.alerts_topic, settings.modes_topic)
    ]
    replies = await admin.ensure(settings.replies_topic, 1, CONTROL_CONFIGS)
    control = await admin.ensure(settings.control_topic, 1, CONTROL_CONFIGS)
    return Topics(source, output, rejected, alerts, modes, state, control, replies, inbox)
