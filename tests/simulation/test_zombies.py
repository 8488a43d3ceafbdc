"""Narrow races, each staged with a replica that wakes after another has taken its shard."""

import asyncio

from tests.simulation.modes import NAMES, SINGLE, TOPIC
from tests.simulation.network import LATE
from tests.simulation.virtual_time import RUNNING_IN
from tests.simulation.world import World


async def start_and_pause_at(world, call):
    def fault_for(number, name):
        if name == call and RUNNING_IN.get() is zombie:
            zombie.pause()

    world.network.fault_for = fault_for
    zombie = world.start()
    await world.until(lambda: zombie.held is not None, f"a call to {call}")
    world.network.fault_for = lambda number, name: None
    return zombie


async def serve_and_stop(world, count):
    node = world.start()
    await world.until(lambda: node.service.stats.shards, "a replica to take over")
    world.produce(count)
    await world.drained()
    node.stop()
    await world.until(node.task.done, "the replica to stop")


def test_an_owner_that_has_not_heard_of_a_new_partition_does_not_forget_its_offset():
    async def script(world):
        zombie = await start_and_pause_at(world, "assigned")
        world.log.add_partitions(NAMES.input_topic, 1)
        await serve_and_stop(world, 40)
        # The probe that would tell it of the new partition is slower than its takeover.
        late = [LATE]
        world.network.fault_for = lambda number, name: late.pop() if name == "topic" and late else None
        zombie.resume()
        await asyncio.sleep(10)
        assert not late

    World(TOPIC, seed=0).run(script)


def test_state_that_is_compacted_under_a_fenced_reader_is_not_taken_for_damaged():
    async def script(world):
        first = world.start()
        world.produce(20)
        await world.drained()
        first.kill()
        zombie = await start_and_pause_at(world, "open reader")
        await serve_and_stop(world, 0)
        # Progress stays and the old head goes. The new one lies past the end that the zombie means to read to.
        world.log.compact()
        world.cluster.fetch_limits = (1,)
        zombie.resume()
        await asyncio.sleep(10)

    World(SINGLE, seed=0).run(script)
