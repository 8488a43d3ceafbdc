"""A world is one run: a simulated cluster and input, and real replicas that can be stopped, paused and killed."""

import asyncio
import json
from contextvars import Context
from random import Random

from argand.kafka.runtime.replica import Replica
from argand.kafka.runtime.service import Service
from argand.readings.settings import ReadingSettings
from tests.simulation.checker import Violation, check
from tests.simulation.cluster import Cluster
from tests.simulation.log import Log, wall_clock_s
from tests.simulation.modes import MODEL, NAMES, SINGLE
from tests.simulation.network import Network
from tests.simulation.virtual_time import RUNNING_IN, Process, VirtualLoop
from tests.support import blobs

PATIENCE_S = 200
KEYS = (b"pump-1", b"pump-2", b"fan-1", b"fan-2")
BAD_VALUES = (None, None, b"{", b'{"features": [NaN]}', b'{"features": []}')  # None is a tombstone
ROWS = blobs(2000).tolist()


class Node(Process):
    def __init__(self, name, service):
        super().__init__(name)
        self.service = service
        context = Context()
        context.run(RUNNING_IN.set, self)
        self.task = asyncio.create_task(Replica(service).run(), context=context)

    def stop(self):
        self.resume()
        self.service.stopping.set()

    def kill(self):
        """Kill the replica. Its tasks unwind, but nothing that they do reaches the cluster."""
        self.is_dead = True
        self.resume()
        self.task.cancel()


class World:
    def __init__(self, mode, seed):
        self.mode, self.random = mode, Random(f"{mode.name} {seed}")
        self.log, self.network = Log(), Network(self.random)
        self.cluster = Cluster(self.log, self.network)
        self.nodes, self.checkpoint_seconds, self._produced = [], 30, 0
        self.fields, self.commit_interval = ReadingSettings(), NAMES.commit_interval
        self.log.create(NAMES.input_topic, mode.partitions)

    def run(self, script):
        """Play the script, and check the log."""
        check(self.play(script).log, self.mode)
        return self

    def play(self, script):
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            runner.run(self._play(script))
            if failures := runner.get_loop().unseen_failures():
                raise Violation(f"a replica left tasks behind, which failed with {failures!r}")
        return self

    def start(self):
        intervals = {"checkpoint_seconds": self.checkpoint_seconds, "commit_interval": self.commit_interval}
        settings = NAMES.model_copy(update=intervals)
        service = Service(
            self.cluster, settings, MODEL, self.mode.engine, self.fields, self.mode.checkpoint, clock_s=wall_clock_s
        )
        self.nodes.append(Node(f"replica {len(self.nodes)}", service))
        return self.nodes[-1]

    def running(self):
        return [node for node in self.nodes if not node.is_dead and not node.service.stopping.is_set()]

    def produce(self, count, transaction=None):
        """Write records to random partitions, so that each key arrives on several and must be forwarded."""
        partitions = self.log.topics[NAMES.input_topic].every_partition()
        for _ in range(count):
            self._produced += 1
            row, luck = ROWS[self._produced % len(ROWS)], self.random.random()
            if luck < 0.02 and self.mode is SINGLE and self._produced > 200:
                row = row[:3]
            value = self.random.choice(BAD_VALUES) if luck > 0.9 else json.dumps({"features": row}).encode()
            key = self.random.choice(KEYS) if self.random.random() < 0.97 else None
            self.log.append(self.random.choice(partitions), [(key, value)], transaction)

    async def until(self, condition, what, every_s=0.1):
        deadline_s = asyncio.get_running_loop().time() + PATIENCE_S
        while True:
            for node in self.nodes:
                if node.task.done() and not node.task.cancelled() and (error := node.task.exception()):
                    raise Violation(f"{node.name} gave up: {error!r}") from error
            if condition():
                return
            if asyncio.get_running_loop().time() > deadline_s:
                raise Violation(f"waited {PATIENCE_S} s for {what}")
            await asyncio.sleep(every_s)

    async def drained(self):
        await self.until(self.is_drained, "the input to be consumed")

    def is_drained(self):
        read = {*self.log.topics[NAMES.input_topic].every_partition(), *(p for _, p in self.log.group_offsets)}
        return not any(self.log.fetch(p, self.log.group_offsets.get((NAMES.group, p), 0))[0] for p in read)

    async def _play(self, script):
        try:
            await script(self)
            self.network.fault_for, self.network.slow_share = lambda number, name: None, 0
            await self.drained()
            await self._stop_all()
            # A replica that failed while stopping left progress but no checkpoint. The next one writes it.
            last = self.start()
            await self.until(lambda: self._has_every_shard(last), "a new replica to take over")
            await self.drained()
            await self._stop_all()
        finally:
            for node in self.nodes:
                node.kill()
            await asyncio.wait([node.task for node in self.nodes])

    def _has_every_shard(self, node):
        state = self.log.topics.get(NAMES.state_topic)
        return state and len(node.service.stats.shards) == state.partitions

    async def _stop_all(self):
        for node in self.nodes:
            node.stop()
        await self.until(lambda: all(node.task.done() for node in self.nodes), "the replicas to stop")
