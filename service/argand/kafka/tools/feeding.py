"""This module sends readings to a topic, for `argand feed`."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from argand.kafka.client.cluster import KafkaCluster
from argand.kafka.client.partitioning import partition_for
from argand.kafka.ports import KeyAndValue, Topic, Writer
from argand.readings.formats.standard import encode_reading
from argand.readings.reading import Reading


class Feeder:
    def __init__(self, writer: Writer, topic: Topic) -> None:
        self._writer, self._topic = writer, topic
        self.sent = 0

    async def send(self, readings: Iterable[Reading]) -> None:
        """Send each key to the partition that Kafka's producer would. Keyless readings use partition 0, for order."""
        by_partition: defaultdict[int, list[KeyAndValue]] = defaultdict(list)
        for reading in readings:
            if reading.key is None:
                by_partition[0].append((None, encode_reading(reading)))
            else:
                number = partition_for(reading.key, self._topic.partitions)
                by_partition[number].append((reading.key.encode(), encode_reading(reading)))
        for number, records in by_partition.items():
            await self._writer.send(self._topic.partition(number), records)
            self.sent += len(records)


@asynccontextmanager
async def feeding(cluster: KafkaCluster, name: str, partitions: int) -> AsyncIterator[Feeder]:
    """Yield a feeder for the topic, which is created if it is missing."""
    async with cluster.admin() as admin:
        topic = await admin.ensure(name, partitions, {})
    async with cluster.writer(None) as writer:
        yield Feeder(writer, topic)
