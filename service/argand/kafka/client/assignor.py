"""This module decides how a consumer group shares out its partitions among its members."""

from collections.abc import Mapping
from typing import Any

from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment


def assignor_for(shard_topic: str | None) -> type:
    """Return an assignor that deals the partitions of `shard_topic`, one for each shard, to the members, oldest first.

    A shard's partitions of the other topics go to the same member. With no `shard_topic` there is one shard, so the
    oldest member gets everything.
    """

    class ShardAssignor(RoundRobinPartitionAssignor):  # type: ignore[misc]
        @classmethod
        def assign(cls, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
            shards = len(cluster.partitions_for_topic(shard_topic) or [0])
            given: dict[str, dict[str, list[int]]] = {member: {} for member in members}
            for topic in sorted({topic for metadata in members.values() for topic in metadata.subscription}):
                takers = sorted(member for member, metadata in members.items() if topic in metadata.subscription)
                for partition in sorted(cluster.partitions_for_topic(topic) or ()):
                    given[takers[partition % shards % len(takers)]].setdefault(topic, []).append(partition)
            return {
                member: ConsumerProtocolMemberAssignment(cls.version, list(topics.items()), b"")
                for member, topics in given.items()
            }

    return ShardAssignor
