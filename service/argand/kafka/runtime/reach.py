"""This module notices that a replica is cut off from a broker that it needs, so that others can take its shards.

A reader waits in silence for a leader that it cannot reach, while the rest of the cluster answers as usual.
"""

import asyncio

from argand.kafka.ports import Admin
from argand.kafka.runtime.faults import is_transient
from argand.kafka.runtime.topics import Topics

CHECK_INTERVAL_S, RETRY_S = 10, 0.25
CUT_OFF_S = 25  # This is longer than Kafka takes to replace a leader that has failed.


async def reach_leaders(admin: Admin, topics: Topics) -> None:
    """Return once the leaders of the service's main topics have answered, or raise `ConnectionError`."""
    names = [topic.name for topic in (*topics.sources(), topics.state, topics.output)]
    try:
        async with asyncio.timeout(CUT_OFF_S):
            while True:
                try:
                    await admin.reach_leaders(names)
                    return
                except Exception as error:
                    if not is_transient(error):
                        raise
                await asyncio.sleep(RETRY_S)
    except TimeoutError:
        failure = f"for {CUT_OFF_S} s a leader of one of these topics has not answered"
        raise ConnectionError(f"{failure}: {', '.join(names)}") from None


async def keep_reaching_leaders(admin: Admin, topics: Topics) -> None:
    while True:
        await asyncio.sleep(CHECK_INTERVAL_S)
        await reach_leaders(admin, topics)
