"""This module is the operator's side of `argand ctl`: it sends commands, gathers replies and exports checkpoints."""

import asyncio
from collections import defaultdict
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from argand.engine.commands import Command, Reply
from argand.engine.settings import WHOLE_TOPIC
from argand.engine.state.shares import join
from argand.engine.state.snapshot import CheckpointError, Snapshot, StoredBlock, StoredMapGroup
from argand.kafka.client.cluster import KafkaCluster
from argand.kafka.client.partitioning import partition_for
from argand.kafka.ports import BATCH_BYTES, Admin, Cluster, Partition, Refused, Topic
from argand.kafka.runtime.chunks import Chunks, cut
from argand.kafka.runtime.reading_back import read_range
from argand.kafka.runtime.stored_state import read_index, read_maps
from argand.kafka.runtime.topics import COMMAND_KEY
from argand.kafka.settings import ServiceNames

POLL_S = 0.2
EXPORT_TRIES = 5
ID_LENGTH = 12  # The ids of commands that are sent together share a prefix of this length.


async def send_commands(
    cluster: KafkaCluster, names: ServiceNames, commands: list[Command], wait_s: float, upload: Snapshot | None = None
) -> list[list[Reply | None]]:
    """Send the commands, and return each shard's reply to each. `upload` is the checkpoint that the first imports.

    A reply is None if there was none in time. Such a shard applies the command when it next runs.
    """
    control, replies = Partition(names.control_topic, 0), Partition(names.replies_topic, 0)
    async with cluster.admin() as admin:
        shards = (await _existing(admin, names.state_topic)).partitions
        await _existing(admin, control.topic)
        extents, limits = await admin.extents([control, replies]), await admin.limits(control.topic)
    commands[0].upload_offset = extents[control].end
    records = cut(commands[0].id, upload, limits) if upload else []
    records += [(COMMAND_KEY, msgspec.json.encode(command)) for command in commands]
    awaited = [[f"{command.id}/{shard}" for shard in range(shards)] for command in commands]
    received = Chunks(commands[0].id[:ID_LENGTH])
    async with cluster.reader({replies: extents[replies].end}) as reader, cluster.writer(None) as writer:
        await writer.send(control, records, min(limits.record_bytes, BATCH_BYTES))
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                while not all(received.is_whole(name) for own in awaited for name in own):
                    received.add((await reader.poll(POLL_S)).get(replies, ()))
    return [[received.take(name, Reply) if received.is_whole(name) else None for name in own] for own in awaited]


async def export_checkpoint(cluster: Cluster, names: ServiceNames) -> Snapshot:
    """Return every shard's maps and machines, as of its last checkpoint. The service need not be running."""
    shards = []
    async with cluster.admin() as admin:
        for partition in (await _existing(admin, names.state_topic)).every_partition():
            for tries_left in reversed(range(EXPORT_TRIES)):
                try:
                    shards.append(await _export_shard(cluster, admin, partition))
                    break
                except CheckpointError:  # a running service may have replaced the checkpoint as it was read
                    if not tries_left:
                        raise
    if not (settings := next((shard.settings for shard in shards if shard.maps), None)):
        raise Refused("the service has not checkpointed a map yet")
    maps = {name: map_group for shard in shards for name, map_group in shard.maps.items()}
    if len(shards) > 1 and settings.get("map_per") != "key":
        if lacking := [number for number, shard in enumerate(shards) if not shard.maps]:
            raise Refused(f"the shards {lacking} have not checkpointed their machines yet")
        shares = [shard.maps[WHOLE_TOPIC] for shard in shards]
        maps[WHOLE_TOPIC] = join(shares, lambda key: partition_for(key, len(shards)))
    vectors, labels = {key: each for shard in shards for key, each in shard.partial_vectors.items()}, shards[0].labels
    labels.add(label for shard in shards[1:] for label in shard.labels.numbered.values())
    units = {name: unit for shard in reversed(shards) for name, unit in shard.units.items()}
    return Snapshot(settings, maps, vectors, labels=labels, units=units)


async def _export_shard(cluster: Cluster, admin: Admin, partition: Partition) -> Snapshot:
    index, map_groups = await read_index(cluster, admin, partition), dict[str, StoredMapGroup]()
    blocks: defaultdict[tuple[str, str], dict[int, StoredBlock]] = defaultdict(dict)
    if not (head := index.head()):
        return Snapshot({})

    def take_block(name: str, map_id: str, machines: range, block: StoredBlock) -> None:
        blocks[name, map_id][machines.start] = block

    await read_maps(cluster, partition, index, head, map_groups.__setitem__, take_block)
    for name, map_group in map_groups.items():
        for each in map_group.maps:
            if own := blocks.pop((name, each.id), None):
                each.fleet.watched = StoredBlock.joined([own[start] for start in sorted(own)])
    return replace(head.snapshot, maps=map_groups)


async def export_replaced(cluster: Cluster, names: ServiceNames, command_id: str) -> Snapshot:
    """Return the maps that a reset or an import replaced, from that command's replies."""
    received = Chunks(f"{command_id}/")
    async with cluster.admin() as admin:
        replies = (await _existing(admin, names.replies_topic)).partition(0)
        await read_range(cluster, replies, *(await admin.extents([replies]))[replies], received)
    parts = [part for name in received.names() if (part := received.take(name, Reply).replaced) and part.maps]
    if not parts:
        raise Refused(f"{replies.topic} has no maps that a command {command_id} replaced")
    return replace(parts[0], maps={name: saved for part in parts for name, saved in part.maps.items()})


async def _existing(admin: Admin, name: str) -> Topic:
    if (topic := await admin.topic(name)) is None:
        raise Refused(f"there is no topic {name}; give the service's --output-topic and --group")
    return topic
