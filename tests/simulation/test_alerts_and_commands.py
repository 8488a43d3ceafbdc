"""An incident, and the command that ends it, happen once whichever broker call fails."""

import asyncio
import json

import numpy as np

from argand.engine.commands import Command
from argand.engine.results import encode
from argand.kafka.ports import Partition
from argand.kafka.runtime.topics import COMMAND_KEY
from tests.simulation.modes import NAMES, SINGLE
from tests.simulation.network import AFTER, BEFORE
from tests.simulation.world import World

ROWS = np.random.default_rng(0).normal([2.3, 60], 0.1, (560, 2)) + np.outer(np.arange(560) >= 450, [5, 0])


def run_failing(failing, when):
    async def script(world):
        world.network.fault_for = lambda number, name: when if number == failing else None
        world.start()
        for rows in np.array_split(ROWS, [500]):
            records = [(b"p7", encode({"features": row})) for row in rows.tolist()]
            world.log.append(Partition(NAMES.input_topic, 0), records, None)
            await world.drained()
        world.log.append(Partition(NAMES.control_topic, 0), [(COMMAND_KEY, encode(Command("a", "accept", "p7")))], None)
        await world.until(lambda: world.log.committed(NAMES.replies_topic), "the reply")
        await asyncio.sleep(1)

    return World(SINGLE, seed=0).run(script)


def test_one_opening_one_closing_and_one_reply():
    calls = run_failing(None, None).network.calls
    for number in [number for number, name in enumerate(calls) if name in ("send", "commit")]:
        for when in (BEFORE, AFTER):
            log = run_failing(number, when).log
            alerts = [json.loads(entry.value) for entry in log.committed(NAMES.alerts_topic)]
            assert [(a["event"], a["resolution"]) for a in alerts] == [("opened", None), ("closed", "accepted")], number
            assert len(log.committed(NAMES.replies_topic)) == 1, number
