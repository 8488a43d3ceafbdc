"""The operator's side of the control topics: sends a command, and gathers each shard's reply."""

import asyncio
from contextlib import suppress

import msgspec

from argand.engine.commands import Command, Reply
from argand.engine.state.snapshot import Snapshot
from argand.kafka.client.cluster import KafkaCluster
from argand.kafka.ports import Admin, Cluster, Partition, Refused, Topic
from argand.kafka.runtime.chunks import Chunks, cut
from argand.kafka.runtime.reading_back import read_range, read_state
from argand.kafka.runtime.topics import COMMAND_KEY
from argand.kafka.settings import ServiceNames

POLL_S = 0.2


async def send_command(
    cluster: KafkaCluster, names: ServiceNames, command: Command, wait_s: float, upload: Snapshot | None = None
) -> list[Reply | None]:
    """Each shard's reply, or None where there was none in time. Such a shard applies the command when it next runs."""
    control, replies = Partition(names.control_topic, 0), Partition(names.replies_topic, 0)
    async with cluster.admin() as admin:
        shards = (await _existing(admin, names.state_topic)).partitions
        await _existing(admin, control.topic)
        extents = await admin.extents([control, replies])
    command.upload_offset = extents[control].end
    records = [*(cut(command.id, upload) if upload else ()), (COMMAND_KEY, msgspec.json.encode(command))]
    awaited, received = [f"{command.id}/{shard}" for shard in range(shards)], Chunks(command.id)
    async with cluster.reader({replies: extents[replies].end}) as reader, cluster.writer(None) as writer:
        await writer.send(control, records)
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                while not all(map(received.is_whole, awaited)):
                    received.add((await reader.poll(POLL_S)).get(replies, ()))
    return [received.take(name, Reply) if received.is_whole(name) else None for name in awaited]


async def export_checkpoint(cluster: Cluster, names: ServiceNames) -> Snapshot:
    """Every shard's maps, as of its last checkpoint. The service need not be running."""
    exported = Snapshot({})
    async with cluster.admin() as admin:
        for partition in (await _existing(admin, names.state_topic)).every_partition():
            stored = await read_state(cluster, admin, partition)
            if head := stored.head():
                exported.settings = head.snapshot.settings
                exported.partial_vectors.update(head.snapshot.partial_vectors)
                exported.maps.update(stored.take_maps(head))
    if not exported.maps:
        raise Refused("the service has not checkpointed a map yet")
    return exported


async def export_replaced(cluster: Cluster, names: ServiceNames, command_id: str) -> Snapshot:
    """The maps that a reset or an import replaced."""
    received = Chunks(f"{command_id}/")
    async with cluster.admin() as admin:
        replies = (await _existing(admin, names.replies_topic)).partition(0)
        await read_range(cluster, replies, *(await admin.extents([replies]))[replies], received)
    parts = [part for name in received.names() if (part := received.take(name, Reply).replaced) and part.maps]
    if not parts:
        raise Refused(f"{replies.topic} has no maps that a command {command_id} replaced")
    return Snapshot(parts[0].settings, {name: saved for part in parts for name, saved in part.maps.items()})


async def _existing(admin: Admin, name: str) -> Topic:
    if (topic := await admin.topic(name)) is None:
        raise Refused(f"there is no topic {name}; give the service's --output-topic and --group")
    return topic
