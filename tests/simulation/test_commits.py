"""How often a shard commits, and how little of what it has committed a restore reads."""

import asyncio

import pytest
from msgspec import msgpack

from argand.engine import stored_fleet
from argand.engine.commands import Command
from argand.engine.engine import Engine
from argand.engine.results import encode
from argand.kafka.ports import Partition
from argand.kafka.runtime import journal, stored_state
from argand.kafka.tools.control import export_checkpoint
from tests.released.pinned import every_format, pinned
from tests.released.test_topics import run, serve, world_of
from tests.simulation.modes import KEY, MODEL, NAMES, SINGLE
from tests.simulation.storm import storm
from tests.simulation.world import World

STATE = Partition(NAMES.state_topic, 0)


def add_markers(world, count):
    """Markers are what compaction leaves of a long run."""
    world.log._slots[STATE] += [None] * count


def offsets_read_by_a_restore(world):
    fetch, counts = world.log.fetch, []

    def counting(partition, position, limit=None):
        entries, end = fetch(partition, position, limit)
        counts.append((end - position) * (partition == STATE))
        return entries, end

    world.log.fetch = counting
    run(serve(world, []))
    world.log.fetch = fetch
    return sum(counts)


@every_format
def test_a_restore_does_not_read_the_markers_of_a_long_run(folder):
    """The topic is a release's, and it has maps that never change again."""
    world = world_of(case := pinned(f"{folder}/topics-map-per-key"))
    before = run(export_checkpoint(world.cluster, NAMES)).maps.keys()

    async def run_for_long():
        node = world.start()
        for message in [each for each in case["input"] if each["key"] == "p1"][:5]:
            await asyncio.sleep(40)
            add_markers(world, 100_000)
            for number in (0, 1):
                world.log.append(Partition(NAMES.input_topic, number), [(None, b"{")])
            world.log.append(Partition(NAMES.input_topic, 1), [(b"p1", encode(message))])
        await asyncio.sleep(40)
        node.kill()
        world.cluster.groups.clear()

    run(run_for_long())
    assert 0 < offsets_read_by_a_restore(world) < 10_000
    assert run(export_checkpoint(world.cluster, NAMES)).maps.keys() >= before


def test_idle_blocks_and_incident_records_are_carried_along():
    world = world_of(pinned("format-2/topics-plant"))
    run(serve(world, []))
    before = run(export_checkpoint(world.cluster, NAMES))
    records = {key for key in live_keys(world) if b"incident/" in key}
    add_markers(world, 100_000)
    run(serve(world, []))
    world.log._slots[STATE][:100_000] = [None] * 100_000
    assert msgpack.encode(run(export_checkpoint(world.cluster, NAMES))) == msgpack.encode(before)
    assert records and records <= live_keys(world)


def live_keys(world):
    latest = {entry.key: entry.value for entry in world.log.committed(NAMES.state_topic)}
    return {key.removeprefix(b"b/") for key, value in latest.items() if value}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("mode", [SINGLE, KEY])
def test_the_promise_holds_when_a_restore_reads_only_the_last_few_offsets(monkeypatch, mode, seed):
    monkeypatch.setattr(stored_fleet, "BLOCK_COLUMNS", 1)
    monkeypatch.setattr(stored_state, "SEARCH_OFFSETS", 2)
    monkeypatch.setattr(journal, "MIN_SPAN_OFFSETS", 20)
    monkeypatch.setattr(journal, "SPAN_OFFSETS_PER_PIECE", 0)
    world = World(mode, seed).run(storm)
    Engine(MODEL, mode.engine).restore(run(export_checkpoint(world.cluster, NAMES)))


@pytest.mark.parametrize(("interval_s", "fewest", "most"), [(0.01, 150, 200), (2, 9, 11)])
def test_the_commit_interval_sets_how_often_a_shard_commits(interval_s, fewest, most):
    async def script(world):
        world.commit_interval = interval_s
        node = world.start()
        await world.until(lambda: node.service.stats.shards, "the replica to serve")
        before = world.log.tally["committed"]
        for _ in range(200):
            world.produce(1)
            await asyncio.sleep(0.1)
        assert fewest <= world.log.tally["committed"] - before <= most

    World(SINGLE, seed=0).run(script)


def test_a_command_and_a_stop_do_not_wait_out_a_long_interval():
    async def script(world):
        async def hold_a_reading():
            world.log.append(Partition(NAMES.input_topic, 0), [(None, b'{"features": [1]}')])
            await asyncio.sleep(2)
            assert not world.is_drained()

        world.commit_interval, world.checkpoint_seconds = 60, 3600
        node = world.start()
        await world.until(lambda: node.service.stats.shards, "the replica to serve")
        await hold_a_reading()
        world.log.append(Partition(NAMES.control_topic, 0), [(b"command", encode(Command("1", "status")))])
        await asyncio.sleep(1)
        assert world.log.committed(NAMES.replies_topic)
        await hold_a_reading()
        node.stop()
        await asyncio.wait_for(node.task, 1)
        assert world.is_drained()

    World(SINGLE, seed=0).run(script)
