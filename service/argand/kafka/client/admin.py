"""Topics and their extents, through aiokafka's low-level client.

Its admin client creates a topic when asked to describe it, and hides the errors of those it creates.
"""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from aiokafka import AIOKafkaClient, errors
from aiokafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest
from aiokafka.protocol.offset import OffsetRequest

from argand.kafka.client.protocol import DescribeTopic
from argand.kafka.client.refusals import needing, not_authorized
from argand.kafka.ports import Extent, Partition, Refused, Topic

DEADLINE_S = 10
EARLIEST, LATEST, READ_UNCOMMITTED = -2, -1, 0
TOPIC_RESOURCE, BROKER_RESOURCE = 2, 4
MAX_REPLICAS = 3
INTENDED_REPLICAS = "transaction.state.log.replication.factor"


class KafkaAdmin:
    def __init__(self, client: AIOKafkaClient) -> None:
        self._client = client

    async def topic(self, name: str) -> Topic | None:
        described = await self._describe(name)
        topic_id = f"{described['id_high']:x}:{described['id_low']:x}"
        return Topic(name, len(described["partitions"]), topic_id) if described["partitions"] else None

    async def ensure(self, name: str, partitions: int, configs: Mapping[str, str]) -> Topic:
        if not (topic := await self.topic(name)):
            await self._create(name, partitions, configs)
        async with asyncio.timeout(DEADLINE_S):
            while not (topic := topic or await self.topic(name)):  # noqa: ASYNC110  (brokers learn of it a moment later)
                await asyncio.sleep(0.05)
        return topic

    async def _create(self, name: str, partitions: int, configs: Mapping[str, str]) -> None:
        """The brokers that are up do not tell the cluster's size. Kafka also places copies on those that are down."""
        try:
            await self._create_with(MAX_REPLICAS, name, partitions, configs)
        except errors.InvalidReplicationFactorError:
            replicas = min(MAX_REPLICAS, await self._intended_replicas(name))
            try:
                await self._create_with(replicas, name, partitions, configs)
            except errors.InvalidReplicationFactorError:
                shortfall = f"the topic {name} needs {replicas} brokers, going by {INTENDED_REPLICAS}"
                raise ConnectionError(f"{shortfall}, and fewer have joined the cluster") from None

    async def _create_with(self, replicas: int, name: str, partitions: int, configs: Mapping[str, str]) -> None:
        # With three copies, two must acknowledge: one node may then fail without loss or a stop.
        configs = {"min.insync.replicas": str(max(1, replicas - 1)), **configs}
        wanted: Any = (name, partitions, replicas, [], list(configs.items()))
        reply = await self._ask(CreateTopicsRequest([wanted], timeout=DEADLINE_S * 1000, validate_only=False))
        _, code, detail = reply["topic_errors"][0].values()
        error = errors.for_code(code)
        if error.retriable or error is errors.InvalidReplicationFactorError:
            raise error(detail)
        if error is errors.TopicAuthorizationFailedError:
            _raise_for(code, name, "Create")
        if error not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise Refused(f"the broker refused to create the topic {name}: {detail or error.__name__}")

    async def _intended_replicas(self, topic: str) -> int:
        """Tells a small cluster from a large one whose nodes have not all started yet."""
        nodes = [broker.nodeId for broker in self._client.cluster.brokers()]
        request = DescribeConfigsRequest([(BROKER_RESOURCE, str(nodes[0]), [INTENDED_REPLICAS])])
        (described,) = (await self._ask(request, nodes[0]))["resources"]
        if described["error_code"] == errors.ClusterAuthorizationFailedError.errno:
            purpose = f"to create the topic {topic} on fewer than {MAX_REPLICAS} brokers"
            raise not_authorized(f"DescribeConfigs on the cluster, {purpose}")
        _raise_for(described["error_code"], topic)
        entries = described["config_entries"]
        return int(entries[0]["config_value"]) if entries else len(nodes)

    async def config(self, topic: str, name: str) -> str:
        (described,) = (await self._ask(DescribeConfigsRequest([(TOPIC_RESOURCE, topic, [name])])))["resources"]
        _raise_for(described["error_code"], topic, "DescribeConfigs")
        return str(described["config_entries"][0]["config_value"])

    async def extents(self, partitions: Sequence[Partition]) -> dict[Partition, Extent]:
        leaders = {
            Partition(topic, described["partition"]): described["leader"]
            for topic in {partition.topic for partition in partitions}
            for described in (await self._describe(topic))["partitions"]
        }
        led_by = defaultdict(list)
        for partition in partitions:
            if leaders.get(partition, -1) < 0:
                raise errors.LeaderNotAvailableError(str(partition))
            led_by[leaders[partition], partition.topic].append(partition.number)
        extents: dict[Partition, Extent] = {}
        for (leader, topic), numbers in led_by.items():
            starts, ends = [await self._offsets(leader, topic, numbers, which) for which in (EARLIEST, LATEST)]
            extents |= {Partition(topic, number): Extent(starts[number], ends[number]) for number in numbers}
        return extents

    async def _offsets(self, leader: int, topic: str, partitions: list[int], which: int) -> dict[int, int]:
        request = OffsetRequest(-1, READ_UNCOMMITTED, [(topic, [(partition, which) for partition in partitions])])
        answers = (await self._ask(request, leader))["topics"][0]["partitions"]
        for answer in answers:
            _raise_for(answer["error_code"], topic)
        return {answer["partition"]: answer["offset"] for answer in answers}

    async def _describe(self, topic: str) -> Any:
        (described,) = (await self._ask(DescribeTopic(topic)))["topics"]
        if described["error_code"] != errors.UnknownTopicOrPartitionError.errno:
            _raise_for(described["error_code"], topic)
        return described

    async def _ask(self, request: Any, node: int | None = None) -> Any:
        """Ask one node, or else each in turn until one answers."""
        nodes = [broker.nodeId for broker in self._client.cluster.brokers()] if node is None else [node]
        async with asyncio.timeout(DEADLINE_S):
            for candidate in nodes:
                if await self._client.ready(candidate):
                    return (await self._client.send(candidate, request)).to_object()
        raise errors.KafkaConnectionError("no broker answers")


def _raise_for(code: int, topic: str, right: str = "Describe") -> None:
    if code:
        with needing(right):
            raise errors.for_code(code)(topic)
