"""Sends readings to a topic."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiokafka.partitioner import murmur2

from argand.kafka.clients import KafkaCluster
from argand.kafka.ports import KeyAndValue, Topic, Writer
from argand.readings.messages import encode_reading
from argand.readings.reading import Reading


class Feeder:
    def __init__(self, writer: Writer, topic: Topic) -> None:
        self._writer, self._topic = writer, topic
        self.sent = 0

    async def send(self, readings: Iterable[Reading]) -> None:
        """A key goes where Kafka's own producer would put it. Keyless readings share partition 0, to stay in order."""
        by_key: defaultdict[bytes | None, int] = defaultdict(int)
        by_partition: defaultdict[int, list[KeyAndValue]] = defaultdict(list)
        for reading in readings:
            key = None if reading.key is None else reading.key.encode()
            if key is not None and key not in by_key:
                by_key[key] = (murmur2(key) & 0x7FFFFFFF) % self._topic.partitions
            by_partition[by_key[key]].append((key, encode_reading(reading)))
        for partition, records in by_partition.items():
            await self._writer.send(self._topic.name, partition, records)
            self.sent += len(records)


@asynccontextmanager
async def feeding(cluster: KafkaCluster, topic: Topic) -> AsyncIterator[Feeder]:
    """Create the topic if it is missing."""
    async with cluster.admin() as admin:
        await admin.create(topic)
        topic = Topic(topic.name, await admin.partitions(topic.name))
    async with cluster.writer(None) as writer:
        yield Feeder(writer, topic)
