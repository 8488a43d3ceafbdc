"""A storm is a simulated run in which the seed chooses every fault."""

import asyncio
from contextvars import Context

from tests.simulation.modes import NAMES, SINGLE
from tests.simulation.network import AFTER, BEFORE, LATE, NODES, OVERTAKEN
from tests.simulation.virtual_time import RUNNING_IN

STEPS = 30


async def storm(world):
    await Storm(world).run()


async def network_storm(world):
    await Storm(world).run_network_faults()


class Storm:
    def __init__(self, world):
        self._world, self._log, self._random = world, world.log, world.random
        self._loop = asyncio.get_running_loop()
        self._fault_share = self._random.choice((0, 0.003, 0.02))
        self._overtaken_share = self._random.choice((0, 0.02, 0.2))
        self._pause_at = None  # the name of a call; whoever makes it next is paused
        self._is_over = False

    async def run(self):
        world, random = self._world, self._random
        world.checkpoint_seconds = random.choice((0.2, 2, 30))
        world.commit_interval = random.choice((0.01, 0.01, 1))
        world.cluster.fetch_limits = random.choice(((5000,), (1, 7, 50), (3, 5000)))
        world.network.slow_share = random.choice((0, 0.005, 0.03))
        world.network.fault_for = self._fault_for
        if random.random() < 0.5:
            # With one partition of results, the checker can tell in what order a map met its readings.
            self._log.create(NAMES.output_topic, 1)
        replicas = random.randint(1, 3)
        faults = [
            self._kill,
            self._stop,
            self._pause,
            self._pause_at_a_call,
            self._rebalance,
            self._transact,
            self._log.compact,
        ]
        if random.random() < 0.3:  # Few runs have cuts, since little else happens while one lasts.
            faults.append(self._cut_off)
        if world.mode is not SINGLE:
            faults.append(self._add_partition)
        for _ in range(STEPS):
            while len(world.running()) < replicas:
                world.start()
            world.produce(random.randint(10, 30))
            await asyncio.sleep(random.expovariate(20))
            for fault in random.sample(faults, random.choice((0, 1, 1, 2))):
                fault()
            await asyncio.sleep(random.choice((0.02, 0.3, 1, 3)))
        self._is_over = True
        world.start()
        await asyncio.sleep(3)  # the last input transaction ends

    async def run_network_faults(self):
        """Inject only network faults, so that most strike between commits that follow each other closely."""
        world, random = self._world, self._random
        self._fault_share, self._overtaken_share = 0.003, 0.1
        world.network.fault_for = self._fault_for
        for _ in range(2):
            world.start()
        for _ in range(4):
            for _ in range(30):
                world.produce(random.randint(2, 8))
                await asyncio.sleep(random.expovariate(10))
            self._cut_off()
            await world.until(lambda: not world.network.cuts, "the network to heal")
        self._is_over = True

    def _fault_for(self, number, name):
        if name == self._pause_at:
            self._pause_at = None
            self._pause(RUNNING_IN.get())
        if self._random.random() < self._fault_share and not self._is_over:
            self._log.tally["failed call"] += 1
            return self._random.choice((BEFORE, AFTER, LATE))
        if self._random.random() < self._overtaken_share and not self._is_over:
            return OVERTAKEN
        return None

    def _victim(self):
        return self._random.choice(self._world.running() or self._world.nodes)

    def _kill(self):
        self._log.tally["killed"] += 1
        self._victim().kill()

    def _stop(self):
        self._log.tally["stopped"] += 1
        self._victim().stop()

    def _pause(self, node=None):
        self._log.tally["paused"] += 1
        (node := node or self._victim()).pause()
        # Scheduled from outside the node, or the alarm would be paused with it.
        self._loop.call_later(self._random.choice((1, 10, 14)), node.resume, context=Context())

    def _cut_off(self):
        self._log.tally["cut off"] += 1
        victim, cuts = self._victim(), self._world.network.cuts
        own = {(victim, node) for node in self._random.sample(NODES, self._random.randint(1, 2))}
        cuts |= own
        self._loop.call_later(self._random.choice((1, 10, 40)), cuts.difference_update, own)

    def _pause_at_a_call(self):
        self._pause_at = self._random.choice(("assigned", "open writer", "extents", "open reader", "send", "commit"))

    def _rebalance(self):
        for group in self._world.cluster.groups.values():
            group.rebalance()

    def _transact(self):
        """Begin an upstream transaction, which holds back what follows it until it commits or aborts."""
        name = f"upstream {self._loop.time()}"
        epoch = self._log.fence(name)
        self._world.produce(self._random.randint(1, 10), self._log.transaction(name, epoch))
        if self._random.random() < 0.5:
            self._log.tally["aborted input"] += 1
            self._loop.call_later(self._random.uniform(0, 2), self._log.fence, name)
        else:
            self._loop.call_later(self._random.uniform(0, 2), self._log.commit, name, epoch)

    def _add_partition(self):
        if self._log.topics[NAMES.input_topic].partitions < self._world.mode.partitions + 3:
            self._log.tally["added partition"] += 1
            self._log.add_partitions(NAMES.input_topic, 1)
