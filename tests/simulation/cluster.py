"""This module implements `argand/kafka/ports.py` on the simulated log and network."""

import asyncio
import zlib
from contextlib import asynccontextmanager, suppress
from functools import partial

from argand.kafka.ports import POLL_BYTES, POLL_RECORDS, GroupOffset, Limits
from tests.simulation.group import Group
from tests.simulation.network import NODES
from tests.simulation.virtual_time import RUNNING_IN

HEARTBEAT_S, REJOIN_S = 1, 0.1


def node_of(thing):
    """Return the node that leads a partition, or that coordinates a group or a transactional id."""
    return zlib.crc32(str(thing).encode()) % len(NODES)


class Cluster:
    def __init__(self, log, network):
        self.log, self.network, self.groups = log, network, {}
        self.fetch_limits = (5000,)  # in offsets; each fetch draws one
        self.silent = set()  # partitions that no fetch returns

    @asynccontextmanager
    async def admin(self):
        yield await self.network.call("connect", lambda: Admin(self.log, self.network.call))

    @asynccontextmanager
    async def member(self, group, topic, read=()):
        coordinator = self.groups.setdefault(group, Group(self.log, topic, self.network.random))
        member = Member(coordinator, self.network, node_of(group))
        beating = None
        try:
            await self.network.call("join", member.beat, [node_of(group)])
            beating = asyncio.create_task(member.keep_beating())
            yield member
        finally:
            if beating:
                beating.cancel()
            if self.network.reaches(node_of(group)):
                with suppress(OSError):
                    await self.network.call("leave", lambda: coordinator.leave(member))

    @asynccontextmanager
    async def reader(self, offsets):
        yield await self.network.call("open reader", lambda: Reader(self, dict(offsets)))

    @asynccontextmanager
    async def writer(self, transactional_id):
        epoch = await self.network.call(
            "open writer", lambda: self.log.fence(transactional_id), [node_of(transactional_id)]
        )
        yield Writer(self.log, self.network.call, transactional_id, epoch)


class Admin:
    def __init__(self, log, call):
        self._log, self._call = log, call

    async def topic(self, name):
        return await self._call("topic", lambda: self._log.topics.get(name))

    async def ensure(self, name, partitions, required, preferred=None):
        return await self._call("ensure", lambda: self._log.create(name, partitions, required))

    async def config(self, topic, name):
        return await self._call("config", lambda: self._log.configs[topic][name])

    async def limits(self, topic):
        return Limits(self._log.max_bytes, self._log.configs[topic].get("cleanup.policy") == "compact")

    async def group_offsets(self, group, partitions):
        def read():
            offsets, notes = self._log.group_offsets, self._log.group_notes
            known = [p for p in partitions if (group, p) in offsets]
            return {p: GroupOffset(offsets[group, p], notes.get((group, p), "")) for p in known}

        return await self._call("group offsets", read, [node_of(group)])

    async def extents(self, partitions):
        return await self._call(
            "extents", lambda: {p: self._log.extent(p) for p in partitions}, map(node_of, partitions)
        )

    async def reach_leaders(self, topics):
        partitions = [partition for name in topics for partition in self._log.topics[name].every_partition()]
        await self._call("reach leaders", lambda: None, map(node_of, partitions))


class Member:
    """A member knows only what its last heartbeat told it, so after a pause it believes in a stale assignment."""

    def __init__(self, group, network, node):
        self._group, self._network, self._node, self._assigned = group, network, node, None

    def beat(self):
        self._assigned = self._group.heartbeat(self)

    async def keep_beating(self):
        while not RUNNING_IN.get().is_dead:
            await asyncio.sleep(REJOIN_S if self._assigned is None else HEARTBEAT_S)
            if self._network.reaches(self._node):
                self.beat()

    async def assigned(self):
        return await self._network.call("assigned", lambda: self._assigned)


class Reader:
    def __init__(self, cluster, positions):
        self._cluster, self._log, self._positions = cluster, cluster.log, positions

    async def poll(self, timeout_s, only=(), limit=POLL_RECORDS, max_bytes=POLL_BYTES):
        wanted, network = list(only or self._positions), self._cluster.network
        wanted = [p for p in wanted if network.reaches(node_of(p))]  # it waits in silence for the others
        wanted = [p for p in wanted if p not in self._cluster.silent]
        if not any(self._behind(partition) for partition in wanted):
            self._log.watchers.append(more := asyncio.get_running_loop().create_future())
            await asyncio.wait([more], timeout=timeout_s)
        limit = min(limit, network.random.choice(self._cluster.fetch_limits))
        fetched = await network.call("poll", lambda: dict(self._fetch(wanted, limit, max_bytes)))
        self._positions |= {partition: position for partition, (_, position) in fetched.items()}
        return {partition: entries for partition, (entries, _) in fetched.items() if entries}

    def _fetch(self, partitions, limit, max_bytes):
        """The partitions share the limits, as in the real client, so one poll may serve only the first."""
        for partition in partitions:
            if limit > 0 and max_bytes > 0:
                entries, position = self._log.fetch(partition, self._positions[partition], limit)
                for count, entry in enumerate(entries, 1):
                    if (max_bytes := max_bytes - len(entry.value or b"")) <= 0:
                        entries, position = entries[:count], entry.offset + 1
                        break
                limit -= len(entries)
                yield partition, (entries, position)

    # As in the real client, these three ask no broker.
    def ends(self):
        return {partition: self._log.last_stable_offset(partition) for partition in self._positions}

    async def position(self, partition):
        return self._positions[partition]

    async def lag(self):
        return sum(map(self._behind, self._positions))

    def _behind(self, partition):
        return max(0, self._log.last_stable_offset(partition) - self._positions[partition])


class Writer:
    """Like aiokafka's producer, it will commit a transaction in which a send has failed."""

    def __init__(self, log, call, transactional_id, epoch):
        self._log, self._call, self._id, self._epoch = log, call, transactional_id, epoch
        self._has_begun = self.needs_new_epoch = False
        self._sent_to, self._added = {}, set()  # the second holds the partitions of the open transaction

    async def bump_epoch(self):
        assert not self._has_begun, "a transaction is open"
        self._epoch = await self._request("bump epoch", self._log.bump, self._id)
        self.needs_new_epoch = False

    def last_offset(self, partition):
        return self._sent_to.get(partition, 0)

    async def begin(self):
        assert not self._has_begun, "a transaction is already open"
        await self._call("begin", lambda: None)
        self._has_begun, self._added = True, set()

    async def send(self, partition, records, batch_bytes):
        def append(transactional_id, epoch, unsent, was_added):
            """The broker knows a batch that comes again by its sequence number, but it has opened a transaction."""
            opened, offset = self._log.transaction(transactional_id, epoch), self._log.extent(partition).end
            if was_added and partition not in opened.first_offsets:
                raise ConnectionAbortedError(f"{partition} is not part of an open transaction")
            self._log.append(partition, unsent, opened)
            unsent.clear()
            return offset

        # In two batches, so that a failure can leave half of a checkpoint in the log.
        records = list(records)
        for batch in filter(None, (records[: len(records) // 2], records[len(records) // 2 :])):
            request = partial(append, unsent=batch, was_added=partition in self._added)
            self._sent_to[partition] = await self._write("send", request, partition)
            self._added.add(partition)

    async def send_offsets(self, group, offsets):
        sent = {(group, partition): offset for partition, offset in offsets.items()}
        await self._write(
            "send offsets", lambda *writer: self._log.transaction(*writer).group_offsets.update(sent), group
        )

    async def commit(self):
        await self._write("commit", self._log.commit, self._id)
        self._has_begun = False

    async def _write(self, name, effect, target):
        assert self._has_begun, "no transaction is open"
        return await self._request(name, effect, target)

    async def _request(self, name, effect, target):
        nodes = node_of(self._id), node_of(target)
        return await self._call(name, partial(effect, self._id, self._epoch), nodes, self._note_retry)

    def _note_retry(self):
        self.needs_new_epoch = True
