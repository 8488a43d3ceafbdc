"""Mistakes that leave every record with exactly one answer must be caught as well."""

import pytest

from argand.engine.mapper import Mapper
from argand.kafka.runtime.reading_back import Rereader
from argand.kafka.runtime.router import RecordRouter
from tests.simulation.checker import Violation
from tests.simulation.modes import FROZEN, KEY, SINGLE
from tests.simulation.world import World


async def crash_twice(world):
    for _ in range(2):
        node = world.start()
        for _ in range(2):
            world.produce(30)
            await world.drained()
        node.kill()
    world.start()


def test_a_key_with_a_map_in_each_shard_is_caught(monkeypatch):
    World(KEY, seed=0).run(crash_twice)
    monkeypatch.setattr(RecordRouter, "_home", lambda self, entry: None)
    with pytest.raises(Violation, match="maps are stored for"):
        World(KEY, seed=0).run(crash_twice)


def test_a_replay_in_the_wrong_order_is_caught(monkeypatch):
    read = Rereader.read

    async def read_with_a_swap(*arguments):
        records = await read(*arguments)
        return records[:-5] + records[-5:][::-1]

    World(SINGLE, seed=0).run(crash_twice)
    monkeypatch.setattr(Rereader, "read", read_with_a_swap)
    with pytest.raises(Violation, match="from an uninterrupted run"):
        World(SINGLE, seed=0).run(crash_twice)


def test_a_frozen_map_that_learns_is_caught(monkeypatch):
    place = Mapper.map
    World(FROZEN, seed=0).run(crash_twice)

    async def script(world):
        # Undone before the checker's own engine runs.
        with monkeypatch.context() as patch:
            patch.setattr(Mapper, "map", lambda self, batch, ticks, _, *rest: place(self, batch, ticks, True, *rest))
            await crash_twice(world)

    with pytest.raises(Violation, match="from an uninterrupted run"):
        World(FROZEN, seed=0).run(script)
