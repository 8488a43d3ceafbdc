"""A page that starts late shows the same as one that has followed the service all along."""

import asyncio
from contextlib import closing
from contextvars import Context

import pytest

from argand.engine.commands import Command
from argand.engine.results import encode
from argand.kafka.ports import Partition
from argand.page import follower
from argand.page.answers import fleet, past
from argand.page.follower import Follower
from argand.page.store.database import Database
from argand.page.store.facts import fact
from argand.page.store.pyramid import Range
from tests.simulation.checker import told_to_page
from tests.simulation.modes import MODES, NAMES
from tests.simulation.virtual_time import RUNNING_IN, Process
from tests.simulation.world import World


def shown(database):
    with database.transaction() as db:
        machines = {each["key"]: fleet.latest(db, each["key"]) for each in fleet.fleet(db)["machines"]}
        hours = sorted(map(repr, past.hours(db, None, Range())["modes"]))
        return {key: each | {"gap_ms": None} for key, each in machines.items()}, hours, fact(db, "service")["messages"]


@pytest.fixture(autouse=True)
def without_threads(monkeypatch):
    """Simulated time would run on while a thread worked."""

    async def at_once(_, executor, work, *arguments):
        return work(*arguments)

    monkeypatch.setattr(asyncio.BaseEventLoop, "run_in_executor", at_once)


def follow(world, database):
    (context := Context()).run(RUNNING_IN.set, Process("page"))
    following = Follower(world.cluster, NAMES, database, NAMES.input_topic)
    return following, asyncio.create_task(following.run(), context=context)


@pytest.mark.parametrize("mode", MODES.values(), ids=lambda mode: mode.name)
@pytest.mark.parametrize("recent_offsets", [1, 8, 1000])
def test_it_does_not_matter_where_the_present_is_taken_to_begin(mode, recent_offsets, monkeypatch):
    monkeypatch.setattr(follower, "RECENT_OFFSETS", recent_offsets)
    monkeypatch.setattr("argand.kafka.runtime.chunks.CHUNK_BYTES", 600)

    async def script(world):
        node = world.start()
        for step in range(12):
            world.produce(20)
            await world.drained()
            if command := {
                4: Command("1", "mute", "fan-1", duration_ms=10**9),
                11: Command("2", "forget", "pump-2"),
            }.get(step):
                world.log.append(Partition(NAMES.control_topic, 0), [(b"command", encode(command))])
            await asyncio.sleep(3)
        node.stop()
        await node.task
        with closing(Database(None, 1e9)) as late, closing(Database(None, 1e9)) as all_along:
            all_along.add(told_to_page(world.log))
            following, task = follow(world, late)
            await asyncio.sleep(30)
            task.cancel()
            assert following.link.trouble is None and shown(late) == shown(all_along)
            assert "pump-1" in shown(late)[0]

    World(mode, seed=0).play(script)


def test_input_that_waits_for_a_service_that_is_down_is_a_stall():
    async def script(world):
        node = world.start()
        world.produce(20)
        await world.drained()
        with closing(Database(None, 1e9)) as database:
            following, task = follow(world, database)
            node.kill()
            await asyncio.sleep(200)
            assert (following.link.trouble, following.link.lag) == (None, 0)
            world.produce(20)
            await asyncio.sleep(100)
            assert (following.link.trouble, following.link.lag) == ("stalled", 20)
            world.start()
            await world.until(lambda: following.link.trouble is None, "the stall to end")
            task.cancel()

    World(MODES["single"], seed=0).play(script)
