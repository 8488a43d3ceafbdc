"""A machine whose readings are spread over partitions is met in the order of their times."""

import asyncio
import json

import pytest

from argand.engine.results import encode
from argand.kafka.client.partitioning import partition_for
from argand.kafka.ports import Partition
from argand.kafka.runtime import intake, router, transaction
from argand.kafka.runtime.merge import Merge
from argand.kafka.runtime.router import RecordRouter
from argand.readings.messages import MessageReader
from tests.simulation.log import EPOCH_MS, wall_clock_s
from tests.simulation.modes import KEY, NAMES, TOPIC
from tests.simulation.world import ROWS, World

SIX = TOPIC._replace(partitions=6)
START_MS, MINUTE_MS = EPOCH_MS - 30 * 86_400_000, 60_000


def append(world, number, message, key=b"pump"):
    world.log.append(Partition(NAMES.input_topic, number), [(key, encode(message))])


def reading(minute):
    return {"ts": START_MS + minute * MINUTE_MS, "features": ROWS[minute % len(ROWS)]}


def dealt(world, count):
    """Return the minutes of each partition. The partitions have very different shares."""
    owners = world.random.choices(range(6), (30, 10, 10, 3, 3, 1), k=count)
    return [[minute for minute, owner in enumerate(owners) if owner == number] for number in range(6)]


def write_backlog(world, count):
    for number, minutes in enumerate(dealt(world, count)):
        for minute in minutes:
            append(world, number, reading(minute))


def new_world(seed=0):
    """It has one partition of results, whose order tells in what order the readings were met."""
    world = World(SIX, seed)
    world.log.create(NAMES.output_topic, 1)
    return world


def minutes_met(world):
    return [(json.loads(each.value)["ts"] - START_MS) // MINUTE_MS for each in world.log.committed(NAMES.output_topic)]


@pytest.mark.parametrize("seed", range(3))
def test_a_backlog_stays_in_order_through_takeovers_in_the_middle_of_it(monkeypatch, seed):
    async def script(world):
        world.cluster.fetch_limits = (7, 50, 5000)
        write_backlog(world, 6000)
        world.start()
        for count in (1, 2000, 4000):
            world.start()
            await world.until(
                lambda count=count: sum(world.log.group_offsets.values()) >= count, "results", every_s=0.01
            )
            assert not world.is_drained()
            next(node for node in world.running() if node.service.stats.shards).kill()

    monkeypatch.setattr(transaction, "MAX_RECORDS", 500)
    assert minutes_met(new_world(seed).run(script)) == list(range(6000))


def test_a_burst_that_comes_a_partition_at_a_time_is_met_in_order():
    async def script(world):
        node = world.start()
        await world.until(lambda: node.service.stats.shards, "the replica to serve")
        for number, minutes in enumerate(dealt(world, 2000)):
            for minute in minutes:
                append(world, number, reading(minute))
            await asyncio.sleep(0.3)

    assert minutes_met(new_world().run(script)) == list(range(2000))


def test_a_few_forwarded_readings_do_not_make_those_at_home_late():
    async def script(world):
        world.start()
        world.cluster.silent.add(Partition(NAMES.input_topic, home))
        for minute in range(1000):
            append(world, home if minute % 50 else 1 - home, reading(minute))
        await asyncio.sleep(2)
        assert world.log.committed(NAMES.inbox_topic)
        world.cluster.silent.clear()

    home = partition_for("pump", 2)
    results = [json.loads(each.value) for each in World(KEY, seed=0).run(script).log.committed(NAMES.output_topic)]
    assert not any(result.get("late") for result in results if result["source"]["partition"] == home)


@pytest.mark.parametrize("seed", range(3))
def test_a_shard_that_is_ahead_in_a_backlog_does_not_make_the_readings_at_home_late(seed):
    """Five shards write to each inbox at their own paces, so its parcels are not in the order of their times."""

    async def script(world):
        for number in range(12_000):
            key = f"pump-{number % 13}"
            message = reading(number) | {"ts": START_MS + 1000 * number}
            append(world, partition_for(key, 6) if number % 5 else number % 6, message, key.encode())
        world.start()

    world = World(KEY._replace(partitions=6), seed).play(script)
    results = [json.loads(each.value) for each in world.log.committed(NAMES.output_topic)]
    at_home = [result for result in results if result["source"]["partition"] == partition_for(result["key"], 6)]
    assert sum("late" in result for result in at_home) == 0 < len(at_home)


def test_live_readings_do_not_wait_for_quiet_partitions_or_behind_a_slow_clock():
    async def script(world):
        node = world.start()
        await world.until(lambda: node.service.stats.shards, "the replica to serve")
        for minute in range(10):
            append(world, 0, reading(minute), b"slow clock")
            append(world, minute % 2, reading(minute) | {"ts": int(1000 * wall_clock_s())})
            await asyncio.sleep(0.2)
            assert world.is_drained()

    new_world().run(script)


def test_live_readings_end_the_wait_of_a_few_old_ones_that_are_ahead_of_them():
    async def script(world):
        node = world.start()
        await world.until(lambda: node.service.stats.shards, "the replica to serve")
        for minute in range(5):
            append(world, 0, reading(minute), b"slow clock")
        await asyncio.sleep(0.2)
        for minute in range(10):
            append(world, 0, reading(minute) | {"ts": int(1000 * wall_clock_s())})
        await asyncio.sleep(0.2)
        assert world.is_drained()

    new_world().run(script)


def test_a_trickle_of_old_readings_does_not_hold_a_backlog_back():
    async def script(world):
        for minute in range(1000, 4000):
            append(world, 1, reading(minute))
        world.start()
        for minute in range(10):
            append(world, 0, reading(minute), b"slow clock")
            await asyncio.sleep(1)
        assert 3999 in minutes_met(world)

    new_world().run(script)


def test_a_partition_that_cannot_be_reached_holds_the_others_back_only_for_a_while():
    async def script(world):
        node = world.start()
        await world.until(lambda: node.service.stats.shards, "the replica to serve")
        world.cluster.silent.add(Partition(NAMES.input_topic, 0))
        await asyncio.sleep(1)  # for the fetch that is under way
        append(world, 0, reading(0))
        append(world, 1, reading(1))
        await asyncio.sleep(intake.STALL_S - 1)
        assert minutes_met(world) == []
        await asyncio.sleep(3)
        assert minutes_met(world) == [1]
        world.cluster.silent.clear()

    new_world().run(script)


def test_a_pause_of_the_replica_is_not_taken_for_a_partition_that_cannot_be_reached():
    async def script(world):
        node = world.start()
        await world.until(lambda: node.service.stats.shards, "the replica to serve")
        world.cluster.silent.add(Partition(NAMES.input_topic, 0))
        await asyncio.sleep(1)
        node.pause()
        append(world, 0, reading(0))
        append(world, 1, reading(1))
        await asyncio.sleep(intake.STALL_S + 1)
        node.resume()
        await asyncio.sleep(3)
        world.cluster.silent.clear()

    assert minutes_met(new_world().run(script)) == [0, 1]


def test_batches_are_merged_whole_and_a_step_has_a_limit_on_their_items(monkeypatch):
    async def process_and_count(self, parts, order=()):
        sizes.append(sum(len(part.entries) for part in parts))
        return await process(self, parts, order)

    async def script(world):
        for batch in range(18):
            rows = [{"ts": START_MS + (2000 * batch + n) * MINUTE_MS, "a": n % 7} for n in range(2000)]
            append(world, batch % 6, rows)
        node = world.start()
        await world.drained()
        node.kill()

    process, sizes = RecordRouter.process, []
    monkeypatch.setattr(RecordRouter, "process", process_and_count)
    assert minutes_met(new_world().play(script)) == list(range(36_000))
    assert max(sizes) <= router.STEP_ITEMS + 2000


def test_what_waits_in_the_buffers_does_not_grow_with_the_number_of_partitions(monkeypatch):
    def add_and_count(self, stream, times_ms, sent_ms, sizes):
        waiting.append(waiting[-1] + sum(sizes))
        add(self, stream, times_ms, sent_ms, sizes)

    def take_and_count(self, *limits):
        order, size = take(self, *limits)
        waiting.append(waiting[-1] - size)
        return order, size

    async def script(world):
        for minute in range(64 * 60):
            world.log.append(Partition(NAMES.input_topic, minute % 64), [(None, encode(reading(minute)).ljust(10_000))])
        world.start()

    add, take, waiting = Merge.add, Merge.take, [0]
    monkeypatch.setattr(Merge, "add", add_and_count)
    monkeypatch.setattr(Merge, "take", take_and_count)
    World(TOPIC._replace(partitions=64), seed=0).play(script)
    assert 0 < max(waiting) < 20 * 2**20


def test_a_record_that_the_code_fails_on_is_found_in_a_merge(monkeypatch):
    def fail(self, records, *others):
        assert all(record.key != b"bad" for record in records)
        return read(self, records, *others)

    async def script(world):
        for minute in range(300):
            append(world, minute % 6, reading(minute), b"bad" if minute == 100 else b"pump")
        world.start()

    read = MessageReader.read
    monkeypatch.setattr(MessageReader, "read", fail)
    world = new_world().play(script)
    assert minutes_met(world) == [*range(100), *range(101, 300)]
    assert len(world.log.committed(NAMES.rejected_topic)) == 1
