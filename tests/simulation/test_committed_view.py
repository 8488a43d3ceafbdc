"""The HTTP endpoints see only what has been committed."""

import asyncio

from tests.simulation.modes import NAMES, SINGLE
from tests.simulation.network import BEFORE, LATE
from tests.simulation.world import World


def test_a_question_never_sees_readings_whose_results_have_not_committed():
    seen = []

    async def script(world):
        def compare(view):
            seen.append(
                (sum(each.readings_learned for each in view.maps()), len(world.log.committed(NAMES.output_topic)))
            )

        async def keep_asking(stats):
            while True:
                await asyncio.gather(stats.ask(compare), asyncio.sleep(0.002), return_exceptions=True)

        asking = asyncio.create_task(keep_asking(world.start().service.stats))
        for fault in (None, LATE, BEFORE, None):
            faults = [fault]
            world.network.fault_for = lambda _, name, faults=faults: (
                faults.pop() if name == "commit" and faults else None
            )
            world.produce(30)
            await world.drained()
            await asyncio.sleep(5)
        asking.cancel()

    World(SINGLE, seed=0).run(script)
    assert len(set(seen)) >= 4
    assert all(learned == published for learned, published in seen)
