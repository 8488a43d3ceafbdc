"""Reads a service's maps out of its state topic, without disturbing it."""

from argand.engine.checkpoint import Checkpoint
from argand.kafka.ports import Cluster, Refused
from argand.kafka.reading_back import read_state
from argand.kafka.settings import ServiceNames


async def export_checkpoint(cluster: Cluster, names: ServiceNames) -> Checkpoint:
    """Every shard's maps, as of its last checkpoint."""
    exported = Checkpoint({}, {})
    async with cluster.admin() as admin:
        if (topic := await admin.topic(names.state_topic)) is None:
            raise Refused(f"there is no topic {names.state_topic}; give the service's --output-topic and --group")
        for partition in topic.every_partition():
            stored = await read_state(cluster, admin, partition)
            if head := stored.head():
                exported.settings = head.terms.identity
                exported.assembling.update(head.assembling)
                exported.maps.update(stored.take_maps(head))
    if not exported.maps:
        raise Refused("the service has not checkpointed a map yet")
    return exported
