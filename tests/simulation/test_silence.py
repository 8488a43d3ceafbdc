"""A machine is found silent by how long the others have reported without it, on any partition, and never by lag."""

import asyncio

import pytest

from argand.engine.results import encode
from argand.kafka.client.partitioning import partition_for
from argand.kafka.ports import Partition
from argand.kafka.runtime import transaction
from argand.kafka.runtime.feed_share import MAX_SOURCES, Note
from argand.machines.feed import FeedTime
from tests.simulation.cluster import Admin
from tests.simulation.log import EPOCH_MS, wall_clock_s
from tests.simulation.modes import KEY, NAMES, SINGLE, TOPIC
from tests.simulation.test_changing_streams import events
from tests.simulation.world import World

START_MS, MINUTE_MS, HOUR_MS = EPOCH_MS - 30 * 86_400_000, 60_000, 3_600_000
KEYS = [next(key for key in map("pump-{}".format, range(99)) if partition_for(key, 3) == home) for home in range(3)]
MODES = pytest.mark.parametrize("mode", [TOPIC, KEY._replace(partitions=3)], ids=lambda mode: mode.name)
OPENED, RECOVERED = (KEYS[0], "silent", "opened"), (KEYS[0], "silent", "recovered")


def report(world, key, ts, shift=0):
    """Each machine has a partition of its own, which is its home's unless it is shifted."""
    message = {"ts": ts, "features": [world.random.gauss(10, 1) for _ in range(3)]}
    number = (KEYS.index(key) + shift) % world.mode.partitions
    world.log.append(Partition(NAMES.input_topic, number), [(key.encode(), encode(message))])


def history(world, keys, minutes, shift=0):
    for minute in minutes:
        for key in keys:
            report(world, key, START_MS + minute * MINUTE_MS, shift)


async def live(world, keys, seconds):
    for _ in range(seconds):
        for key in keys:
            report(world, key, int(1000 * wall_clock_s()))
        await asyncio.sleep(1)


async def start(world, count):
    nodes = [world.start() for _ in range(count)]
    await asyncio.sleep(10)
    return nodes


def is_feed_out(world):
    return [shard.is_feed_out for node in world.running() for shard in node.service.stats.shards.values()]


@MODES
@pytest.mark.parametrize("shift", [0, 1], ids=["at home", "forwarded"])
def test_a_machine_alone_on_its_partition_is_missed_once_across_replicas_and_restores(mode, shift):
    async def script(world):
        await start(world, 2)
        history(world, KEYS, range(600), shift)
        await asyncio.sleep(20)
        assert events(world) == []
        history(world, KEYS[1:], range(600, 700), shift)
        await world.until(lambda: events(world), "the silence")
        for node in world.running():  # Only the progress tells of the time that has passed.
            node.kill()
        await start(world, 2)
        history(world, KEYS, range(700, 720), shift)

    world = World(mode, seed=0)
    world.checkpoint_seconds = 3600
    assert events(world.run(script)) == [OPENED, RECOVERED]


@MODES
@pytest.mark.slow
def test_a_live_machine_is_missed_promptly_and_only_an_outage_of_the_whole_feed_is_one(mode):
    async def script(world):
        await start(world, 2)
        await live(world, KEYS, 600)
        await asyncio.sleep(300)
        assert all(is_feed_out(world)) and events(world) == []
        await live(world, KEYS, 30)
        await live(world, KEYS[1:], 55)
        assert events(world) == []
        for _ in range(30):
            await live(world, KEYS[1:], 1)
            assert not any(is_feed_out(world))
        assert events(world) == [OPENED]

    World(mode, seed=0).run(script)


@MODES
def test_a_partition_that_lags_makes_no_machine_silent(mode):
    async def script(world):
        await start(world, 2)
        history(world, KEYS, range(600))
        await asyncio.sleep(20)
        world.cluster.silent.add(Partition(NAMES.input_topic, 0))
        await asyncio.sleep(1)
        history(world, KEYS, range(600, 900))
        await asyncio.sleep(60)
        assert not world.is_drained()
        world.cluster.silent.clear()
        await asyncio.sleep(20)

    assert events(World(mode, seed=0).run(script)) == []


def history_with_a_slow_clock(world, minutes, stop):
    """The first machine ends at the minute `stop`. The second is healthy, and its clock is two days slow."""
    for minute in minutes:
        for key in KEYS[minute >= stop :]:
            report(world, key, START_MS + minute * MINUTE_MS - 48 * HOUR_MS * (key == KEYS[1]))


@MODES
def test_the_end_of_a_long_backlog_shows_a_silence_and_takes_no_slow_clock_for_one(monkeypatch, mode):
    async def script(world):
        world.network.delay_s = lambda: 0.1
        history_with_a_slow_clock(world, range(4000), stop=3900)
        world.start()
        await world.drained()
        await asyncio.sleep(20)

    monkeypatch.setattr(transaction, "MAX_RECORDS", 500)
    assert events(World(mode, seed=0).run(script)) == [OPENED]


@MODES
def test_a_machine_is_missed_while_history_is_still_being_fed(mode):
    async def script(world):
        await start(world, 1)
        history_with_a_slow_clock(world, range(600), stop=600)
        for minute in range(600, 2600, 20):
            history_with_a_slow_clock(world, range(minute, minute + 20), stop=600)
            await asyncio.sleep(1)
        assert events(world) == [OPENED]
        await asyncio.sleep(20)

    assert events(World(mode, seed=0).run(script)) == [OPENED]


@pytest.mark.parametrize("mode", [SINGLE, KEY._replace(partitions=3)], ids=lambda mode: mode.name)
@pytest.mark.slow
def test_the_only_machine_is_missed_by_the_wall_clock_but_not_while_its_readings_lag(mode):
    async def script(world):
        (node,) = await start(world, 1)
        await live(world, KEYS[:1], 600)
        world.cluster.silent.add(Partition(NAMES.input_topic, 0))
        await live(world, KEYS[:1], 200)
        world.cluster.silent.clear()
        await live(world, KEYS[:1], 10)
        await asyncio.sleep(50)
        assert events(world) == []
        await asyncio.sleep(40)
        assert events(world) == [OPENED]
        node.kill()
        await start(world, 1)
        await live(world, KEYS[:1], 10)

    world = World(mode, seed=0)
    world.checkpoint_seconds = 3600
    assert events(world.run(script)) == [OPENED, RECOVERED]


@MODES
def test_nothing_is_committed_while_the_whole_feed_stands_still(mode):
    async def script(world):
        await start(world, 2)
        history(world, KEYS, range(600))
        await asyncio.sleep(60)
        before = world.log.tally["committed"]
        await asyncio.sleep(900)
        assert world.log.tally["committed"] == before

    World(mode, seed=0).run(script)


def test_readings_go_on_while_the_notes_cannot_be_read(monkeypatch, caplog):
    async def refuse(*arguments):
        raise PermissionError("no")

    async def script(world):
        (node,) = await start(world, 1)
        with monkeypatch.context() as patch:
            patch.setattr(Admin, "group_offsets", refuse)
            history(world, KEYS, range(600))
            history(world, KEYS[1:], range(600, 700))
            await asyncio.sleep(30)
            assert world.is_drained() and not node.service.stats.errors["kafka"]
        await world.until(lambda: events(world), "the silence")

    assert events(World(TOPIC, seed=0).run(script)) == [OPENED]
    assert caplog.text.count("cannot compare the partitions' times") == 1


@MODES
def test_a_takeover_loses_no_time_that_had_yet_to_be_passed(mode):
    async def script(world):
        (node,) = await start(world, 1)
        history(world, KEYS, range(600))
        history(world, KEYS[1:], range(600, 700))
        await world.drained()
        node.kill()
        assert events(world) == []
        world.start()
        await world.until(lambda: events(world), "the silence")

    assert events(World(mode, seed=0).run(script)) == [OPENED]


@MODES
@pytest.mark.parametrize("foreign", ["", "AQAAAYx 1:2:3", "argand 1 2:3"])
def test_metadata_that_is_no_note_does_no_harm(mode, foreign):
    async def script(world):
        (node,) = await start(world, 1)
        history(world, KEYS, range(600))
        await asyncio.sleep(20)
        node.kill()
        world.log.group_notes |= {place: foreign for place in world.log.group_notes if place[1].number == 0}
        await start(world, 1)
        await asyncio.sleep(20)
        assert events(world) == []
        history(world, KEYS[1:], range(600, 700))
        await world.until(lambda: events(world), "the silence")

    assert events(World(mode, seed=0).run(script)) == [OPENED]


def test_a_note_has_only_the_furthest_sources():
    positions = {source: FeedTime(1000 - source, -source) for source in range(100)}
    assert Note.parse(str(Note(7, positions))) == (7, {source: positions[source] for source in range(MAX_SOURCES)})
