"""A stream whose machines and sensors change gives each event once, whichever replica meets it."""

import asyncio
import json

import numpy as np
import pytest

from argand.engine.results import encode
from argand.kafka.ports import Partition
from argand.readings.settings import ReadingSettings
from tests.simulation.modes import NAMES, SINGLE, TOPIC
from tests.simulation.world import World
from tests.unit.engine.plant import MINUTE_MS, START_MS

MINUTES = 900


def messages_at(minute, random):
    """p0 boots, gains a sensor and has another renamed. p1 pauses. The meter has a total and an angle."""
    a, b, c, d, e, f = random.normal(10, 1, 6).tolist()
    late = {"oil": c} if minute >= 450 else {}
    yield "p0", {"uptime": minute} if minute < 20 else {"vib": a, "temp" if minute < 600 else "temp_c": b} | late
    if not 500 <= minute < 700:
        yield "p1", {"vib": d, "temp": e}
    yield "meter", {"kwh": 100 + minute + f / 100, "phase": 5 * (f - 10) % 360}


async def feed(world, minutes, random, between=lambda: None):
    for minute in minutes:
        for key, features in messages_at(minute, random):
            partition = Partition(NAMES.input_topic, ("p0", "p1", "meter").index(key) % world.mode.partitions)
            message = {"ts": START_MS + minute * MINUTE_MS, "features": features}
            world.log.append(partition, [(key.encode(), encode(message))], None)
        if minute % 10 == 9:
            await asyncio.sleep(world.random.choice((0.02, 0.3, 1)))
            between()


def events(world):
    alerts = [json.loads(entry.value) for entry in world.log.committed(NAMES.alerts_topic)]
    return [(alert["key"], alert["kind"], alert["resolution"] or alert["event"]) for alert in alerts]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("mode", [SINGLE, TOPIC], ids=lambda mode: mode.name)
def test_each_event_comes_once_through_kills(mode, seed):
    async def script(world):
        def strike():
            if world.random.random() < 0.1:
                world.random.choice(world.running()).kill()
                world.start()

        world.checkpoint_seconds = (0.2, 2, 30)[seed]
        world.log.create(NAMES.output_topic, 1)
        world.start()
        random = np.random.default_rng(0)
        await feed(world, range(650), random, strike)
        await world.until(lambda: ("p1", "silent", "opened") in events(world), "the silence")
        world.running()[0].kill()  # with the silence announced, and perhaps not yet checkpointed
        world.start()
        await feed(world, range(650, MINUTES), random, strike)

    expected = [("p0", "missing", "opened"), ("p1", "silent", "opened"), ("p1", "silent", "recovered")]
    assert sorted(events(World(mode, seed).run(script))) == expected


def test_the_service_tells_of_an_outage_while_it_lasts(caplog):
    async def script(world):
        node, random = world.start(), np.random.default_rng(0)
        await feed(world, range(100), random)
        for pause_s, is_out in ((600, False), (900, True)):
            await asyncio.sleep(pause_s)
            assert node.service.stats.shards[0].is_feed_out == is_out
        await feed(world, range(125, 135), random)
        await world.drained()
        assert (node.service.stats.shards[0].is_feed_out, node.service.stats.errors["feed_outage"]) == (False, 1)

    assert events(World(SINGLE, seed=0).run(script)) == []
    assert caplog.text.count("no machine of shard 0 has reported for") == 1


@pytest.mark.parametrize(
    "fields", [ReadingSettings(key="asset"), ReadingSettings(ignore=["temp"])], ids=["key", "ignore"]
)
def test_other_field_options_close_what_they_orphan(fields):
    async def script(world):
        node = world.start()
        await feed(world, [*range(500), *range(700, 750)], np.random.default_rng(0))
        await world.drained()
        node.kill()
        world.fields = fields
        world.start()
        await asyncio.sleep(30)

    world = World(SINGLE, seed=0).play(script)
    assert events(world) == [("p0", "missing", "opened"), ("p0", "missing", "reset")]
