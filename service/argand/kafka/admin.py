"""Topics and their extents, through aiokafka's low-level client.

Its admin client creates a topic when asked to describe it, and hides the errors of those it creates.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from aiokafka import AIOKafkaClient, errors
from aiokafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest

from argand.kafka.ports import Extent, Refused, Topic

DEADLINE_S = 10
EARLIEST, LATEST, READ_UNCOMMITTED = -2, -1, 0
TOPIC_RESOURCE = 2
MAX_REPLICAS = 3


class KafkaAdmin:
    def __init__(self, client: AIOKafkaClient) -> None:
        self._client = client

    async def partitions(self, topic: str) -> int:
        return len(await self._leaders(topic))

    async def create(self, topic: Topic) -> None:
        if await self.partitions(topic.name):
            return
        replicas = min(MAX_REPLICAS, len(self._client.cluster.brokers()))
        # With three copies, two must acknowledge: one node may then fail without loss or a stop.
        configs = {"min.insync.replicas": str(max(1, replicas - 1)), **topic.configs}
        wanted: Any = (topic.name, topic.partitions, replicas, [], list(configs.items()))
        reply = await self._ask(CreateTopicsRequest([wanted], timeout=DEADLINE_S * 1000, validate_only=False))
        _, code, detail = reply["topic_errors"][0].values()
        error = errors.for_code(code)
        if error.retriable or error is errors.InvalidReplicationFactorError:
            raise error(detail)
        if error not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise Refused(f"the broker refused to create the topic {topic.name}: {detail or error.__name__}")
        async with asyncio.timeout(DEADLINE_S):
            while not await self.partitions(topic.name):  # noqa: ASYNC110  (brokers learn of it a moment later)
                await asyncio.sleep(0.05)

    async def config(self, topic: str, name: str) -> str:
        (described,) = (await self._ask(DescribeConfigsRequest([(TOPIC_RESOURCE, topic, [name])])))["resources"]
        _raise_for(described["error_code"], topic)
        return str(described["config_entries"][0]["config_value"])

    async def extents(self, topic: str, partitions: Sequence[int]) -> dict[int, Extent]:
        leaders = await self._leaders(topic)
        led_by = defaultdict(list)
        for partition in partitions:
            if leaders.get(partition, -1) < 0:
                raise errors.LeaderNotAvailableError(f"{topic}, partition {partition}")
            led_by[leaders[partition]].append(partition)
        extents: dict[int, Extent] = {}
        for leader, led in led_by.items():
            starts, ends = [await self._offsets(leader, topic, led, which) for which in (EARLIEST, LATEST)]
            extents |= {partition: Extent(starts[partition], ends[partition]) for partition in led}
        return extents

    async def _offsets(self, leader: int, topic: str, partitions: list[int], which: int) -> dict[int, int]:
        request = OffsetRequest(-1, READ_UNCOMMITTED, [(topic, [(partition, which) for partition in partitions])])
        answers = (await self._ask(request, leader))["topics"][0]["partitions"]
        for answer in answers:
            _raise_for(answer["error_code"], topic)
        return {answer["partition"]: answer["offset"] for answer in answers}

    async def _leaders(self, topic: str) -> dict[int, int]:
        described = (await self._ask(MetadataRequest([topic], allow_auto_topic_creation=False)))["topics"][0]
        if described["error_code"] == errors.UnknownTopicOrPartitionError.errno:
            return {}
        _raise_for(described["error_code"], topic)
        return {partition["partition"]: partition["leader"] for partition in described["partitions"]}

    async def _ask(self, request: Any, node: int | None = None) -> Any:
        """Ask one node, or else each in turn until one answers."""
        nodes = [broker.nodeId for broker in self._client.cluster.brokers()] if node is None else [node]
        async with asyncio.timeout(DEADLINE_S):
            for candidate in nodes:
                if await self._client.ready(candidate):
                    return (await self._client.send(candidate, request)).to_object()
        raise errors.KafkaConnectionError("no broker answers")


def _raise_for(code: int, topic: str) -> None:
    if code:
        raise errors.for_code(code)(topic)
