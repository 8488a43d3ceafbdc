"""Requests that arrive after their retries, and replicas that are cut off from a node."""

import asyncio

import pytest

from argand.kafka.ports import Partition
from tests.simulation.checker import Violation
from tests.simulation.cluster import Writer, node_of
from tests.simulation.modes import KEY, NAMES, SINGLE, TOPIC
from tests.simulation.network import NODES, OVERTAKEN
from tests.simulation.storm import network_storm
from tests.simulation.world import World


def run_with_overtaken_commit(writes):
    """The first copy of one commit arrives after so many other writes. Return the replica."""

    async def script(world):
        node, faults = world.start(), [OVERTAKEN]
        await world.until(lambda: node.service.stats.shards, "the replica to serve")
        world.network.overtaking_writes = lambda: writes
        world.network.fault_for = lambda _, name: faults.pop() if name == "commit" and faults else None
        for _ in range(3):
            world.produce(20)
            await asyncio.sleep(0.5)
        assert not faults

    return World(SINGLE, seed=0).run(script).nodes[0]


@pytest.mark.parametrize("writes", range(0, 12, 3))
def test_a_commit_that_arrives_after_its_retry_changes_nothing_and_forces_no_restore(writes):
    assert not run_with_overtaken_commit(writes).service.stats.errors["kafka"]


def test_a_writer_that_stayed_in_its_epoch_would_lose_results(monkeypatch):
    monkeypatch.setattr(Writer, "_note_retry", lambda self: None)
    with pytest.raises(Violation, match=r"has \d answers"):
        for writes in range(12):
            run_with_overtaken_commit(writes)


def test_storms_catch_a_writer_that_stays_in_its_epoch(monkeypatch):
    monkeypatch.setattr(Writer, "_note_retry", lambda self: None)
    with pytest.raises(Violation, match=r"has \d answers"):
        for seed in range(5):
            World(SINGLE, seed).run(network_storm)


@pytest.mark.parametrize("node", NODES)
@pytest.mark.parametrize("mode", [TOPIC, KEY])
def test_a_replica_that_is_cut_off_from_one_node_leaves_its_shards_to_another(mode, node):
    async def script(world):
        first = world.start()
        await world.until(lambda: first.service.stats.shards, "the first replica to serve")
        world.start()
        await asyncio.sleep(5)
        victim = max(world.nodes, key=lambda each: len(each.service.stats.shards))
        world.network.cuts.add((victim, node))
        for _ in range(2):
            world.produce(50)
            await asyncio.sleep(45)
            assert world.is_drained()
        assert not victim.service.stats.shards
        world.network.cuts.clear()

    World(mode, seed=0).run(script)


def test_a_replica_that_cannot_reach_only_its_input_says_so(caplog):
    async def script(world):
        node = world.start()
        await world.until(lambda: node.service.stats.ready, "the replica to serve")
        world.network.cuts.add((node, node_of(Partition(NAMES.input_topic, 0))))
        await world.until(lambda: not node.service.stats.ready, "readiness to fail")
        world.network.cuts.clear()

    World(SINGLE, seed=0).run(script)
    assert "has not answered: readings" in caplog.text
