"""Prints each machine's moves between clusters, and its alarms.

python examples/consumer.py BROKERS OUTPUT_TOPIC
"""

import asyncio
import json
import sys
from contextlib import suppress

from aiokafka import AIOKafkaConsumer


async def follow(brokers: str, topic: str) -> None:
    places: dict[str | None, tuple[str, int]] = {}  # by machine; a cluster's id means something only with its map
    async with AIOKafkaConsumer(
        topic,
        f"{topic}.alerts",
        bootstrap_servers=brokers,
        isolation_level="read_committed",
        auto_offset_reset="earliest",
    ) as consumer:
        async for record in consumer:
            message = json.loads(record.value)
            key = message["key"]
            if record.topic != topic:
                print(f"{key}: alarm {message['event']}: {message['resolution'] or message['summary']}", flush=True)
            elif message["cluster"] is not None and places.get(key) != (message["map"], message["cluster"]):
                places[key] = message["map"], message["cluster"]
                print(f"{key}: in cluster {message['cluster']} of map {message['map']}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with suppress(KeyboardInterrupt):
        asyncio.run(follow(*sys.argv[1:]))
