"""These tests cover poison records, on which Argand's own code fails, and failures that keep coming back."""

import asyncio

import pytest

from argand.engine.mapper import Mapper
from argand.engine.results import encode
from argand.kafka.ports import Partition
from argand.kafka.runtime.router import step_records
from tests.simulation.cluster import Member, Writer
from tests.simulation.modes import NAMES, SINGLE
from tests.simulation.world import World


def append(world, keys):
    records = [(key, encode({"features": [n % 7]})) for n, key in enumerate(keys)]
    world.log.append(Partition(NAMES.input_topic, 0), records)


def published(world):
    return len(world.log.committed(NAMES.output_topic)), len(world.log.committed(NAMES.rejected_topic))


def test_a_fault_that_every_record_meets_rejects_none_through_restarts(monkeypatch):
    async def script(world):
        append(world, [b"p1"] * 15)
        with monkeypatch.context() as patch:
            patch.setattr(Mapper, "map", None)
            for _ in range(3):
                node = world.start()
                await asyncio.sleep(150)
                assert "TypeError" in node.service.stats.stuck["shard 0"]
                node.kill()
        world.start()

    assert published(World(SINGLE, seed=0).run(script)) == (15, 0)


@pytest.mark.parametrize(("bad", "after"), [(30, 5), (2, 0)])
def test_a_run_of_failing_records_is_rejected(monkeypatch, bad, after):
    def fail(self, batch, *others):
        assert "bad" not in batch.keys.tolist()
        return place(self, batch, *others)

    async def script(world):
        node = world.start()
        append(world, [b"p1"] * 5 + [b"bad"] * bad + [b"p1"] * after)
        await world.drained()
        await asyncio.sleep(1)
        assert not node.service.stats.stuck

    place = Mapper.map
    monkeypatch.setattr(Mapper, "map", fail)
    assert published(World(SINGLE, seed=0).play(script)) == (5 + after, bad)


@pytest.mark.parametrize(("port", "call", "error"), [(Writer, "send", TimeoutError), (Member, "assigned", ValueError)])
def test_a_call_that_always_fails_fails_the_health_check_until_it_works(monkeypatch, port, call, error):
    async def fail(*arguments):
        raise error

    async def script(world):
        with monkeypatch.context() as patch:
            patch.setattr(port, call, fail)
            node = world.start()
            await world.until(lambda: node.service.stats.stuck, "the health check to fail")
        await world.until(lambda: not node.service.stats.stuck, "it to pass")

    World(SINGLE, seed=0).run(script)


def test_a_step_stops_growing_with_the_maps_before_it_would_outlast_the_session():
    assert step_records(1000) < step_records(10_000) == step_records(1_000_000) < 200_000
