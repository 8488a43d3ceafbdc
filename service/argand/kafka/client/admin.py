"""This module creates and describes topics, and reads offsets, through aiokafka's low-level client.

aiokafka's own admin client is avoided. It creates a topic when asked to describe it, and its `create_topics` does not
raise for a topic that failed.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from aiokafka import AIOKafkaClient, errors
from aiokafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest
from aiokafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest
from aiokafka.protocol.offset import OffsetRequest

from argand.kafka.client.protocol import DescribeTopics
from argand.kafka.client.refusals import NO_ANSWER, needing, not_authorized
from argand.kafka.ports import Extent, GroupOffset, Limits, Partition, Refused, Topic

DEADLINE_S = 10
NODE_DEADLINE_S = 3  # A node has only this long to answer while there are others to ask.
REACH_DEADLINE_S = 5
MAX_REPLICAS = 3  # A new topic gets this replication factor, unless the cluster is meant to be smaller.
INTENDED_REPLICAS = "transaction.state.log.replication.factor"
# These numbers are defined by Kafka's protocol.
EARLIEST, LATEST, READ_UNCOMMITTED = -2, -1, 0
TOPIC_RESOURCE, BROKER_RESOURCE = 2, 4
GROUP_COORDINATOR = 0
NO_GENERATION, DEFAULT_RETENTION = -1, -1

Configs = Mapping[str, str]

log = logging.getLogger(__name__)


class NewTopic(NamedTuple):
    name: str
    partitions: int
    required: Configs
    preferred: Configs


class KafkaAdmin:
    def __init__(self, client: AIOKafkaClient) -> None:
        self._client = client
        self._last_to_answer: int | None = None

    async def topic(self, name: str) -> Topic | None:
        (described,) = await self._describe([name])
        high, low = described.get("id_high"), described.get("id_low")
        topic_id = f"{high:x}:{low:x}" if high or low else ""
        return Topic(name, len(described["partitions"]), topic_id) if described["partitions"] else None

    async def ensure(self, name: str, partitions: int, required: Configs, preferred: Configs | None = None) -> Topic:
        if not (topic := await self.topic(name)):
            await self._create(NewTopic(name, partitions, required, preferred or {}))
        async with asyncio.timeout(DEADLINE_S):
            while not (topic := topic or await self.topic(name)):  # noqa: ASYNC110  (brokers learn of it a moment later)
                await asyncio.sleep(0.05)
        return topic

    async def _create(self, new: NewTopic) -> None:
        """Create a topic with three replicas, or with fewer if the cluster is meant to be smaller.

        Counting the brokers that are up would not do, because Kafka also places replicas on those that are down.
        """
        try:
            await self._create_with(MAX_REPLICAS, new)
        except errors.InvalidReplicationFactorError:
            replicas = min(MAX_REPLICAS, await self._intended_replicas(new.name))
            try:
                await self._create_with(replicas, new)
            except errors.InvalidReplicationFactorError:
                shortfall = f"the topic {new.name} needs {replicas} brokers, going by {INTENDED_REPLICAS}"
                raise ConnectionError(f"{shortfall}, and fewer have joined the cluster") from None

    async def _create_with(self, replicas: int, new: NewTopic) -> None:
        """Create a topic without the preferred settings that the broker refuses, as a managed cluster may."""
        # With three copies, two must acknowledge: one node may then fail without loss or a stop.
        preferred = {"min.insync.replicas": str(max(1, replicas - 1)), **new.preferred}
        if await self._try_to_create(replicas, new, preferred) is None:
            return
        refused = [
            name
            for name in preferred
            if await self._try_to_create(replicas, new, {name: preferred[name]}, is_trial=True)
        ]
        accepted = {name: value for name, value in preferred.items() if name not in refused}
        if why := await self._try_to_create(replicas, new, accepted):
            raise Refused(f"the broker refused to create the topic {new.name}: {why}")
        log.info("the topic %s has the cluster's own %s, since ours were refused", new.name, ", ".join(refused))

    async def _try_to_create(
        self, replicas: int, new: NewTopic, preferred: Configs, is_trial: bool = False
    ) -> str | None:
        """Create the topic and return None, or return the broker's reason for refusing. A trial only validates."""
        wanted: Any = (new.name, new.partitions, replicas, [], [*new.required.items(), *preferred.items()])
        request = CreateTopicsRequest([wanted], timeout=DEADLINE_S * 1000, validate_only=is_trial)
        await self._client.force_metadata_update()  # with ZooKeeper, only the controller can do this
        controller = self._client.cluster.controller
        _, code, detail = (await self._ask(request, first=controller and controller.nodeId))["topic_errors"][0].values()
        error = errors.for_code(code)
        if error.retriable or error is errors.InvalidReplicationFactorError:
            raise error(detail)
        if error is errors.TopicAuthorizationFailedError:
            _raise_for(code, new.name, "Create")
        return None if error in (errors.NoError, errors.TopicAlreadyExistsError) else str(detail or error.__name__)

    async def _intended_replicas(self, topic: str) -> int:
        """Read `INTENDED_REPLICAS`, which tells a small cluster from a large one that has not fully started."""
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
        return (await self._configs(topic, [name]))[name]

    async def limits(self, topic: str) -> Limits:
        try:
            configs = await self._configs(topic, ["max.message.bytes", "cleanup.policy"])
        except Refused:
            return Limits()
        max_bytes = int(configs.get("max.message.bytes", Limits().max_bytes))
        return Limits(max_bytes, "compact" in configs.get("cleanup.policy", ""))

    async def _configs(self, topic: str, names: list[str]) -> dict[str, str]:
        (described,) = (await self._ask(DescribeConfigsRequest([(TOPIC_RESOURCE, topic, names)])))["resources"]
        _raise_for(described["error_code"], topic, "DescribeConfigs")
        return {entry["config_names"]: entry["config_value"] for entry in described["config_entries"]}

    async def group_offsets(self, group: str, partitions: Sequence[Partition]) -> dict[Partition, GroupOffset]:
        coordinator, numbers = await self._coordinator(group), defaultdict(list)
        for topic, number in partitions:
            numbers[topic].append(number)
        reply, offsets = await self._ask(OffsetFetchRequest(group, list(numbers.items())), coordinator), {}
        _raise_for(reply.get("error_code", 0), group)
        for topic in reply["topics"]:
            for answer in topic["partitions"]:
                _raise_for(answer["error_code"], topic["topic"])
                if answer["offset"] >= 0:
                    offset = GroupOffset(answer["offset"], answer["metadata"] or "")
                    offsets[Partition(topic["topic"], answer["partition"])] = offset
        return offsets

    async def set_group_offsets(self, group: str, offsets: Mapping[Partition, GroupOffset]) -> None:
        """Commit offsets for a group that has no members. A negative offset reads back as no offset."""
        by_topic = defaultdict(list)
        for (topic, number), offset in offsets.items():
            by_topic[topic].append((number, *offset))
        request = OffsetCommitRequest(group, NO_GENERATION, "", DEFAULT_RETENTION, list(by_topic.items()))
        for answers in (await self._ask(request, await self._coordinator(group)))["topics"]:
            for answer in answers["partitions"]:
                is_about_group = answer["error_code"] == errors.GroupAuthorizationFailedError.errno
                _raise_for(answer["error_code"], group if is_about_group else answers["topic"], "Read")

    async def _coordinator(self, group: str) -> int:
        try:
            async with asyncio.timeout(DEADLINE_S):
                return int(await self._client.coordinator_lookup(GROUP_COORDINATOR, group))
        except errors.GroupAuthorizationFailedError:
            raise not_authorized(f"Read on the group {group}") from None

    async def extents(self, partitions: Sequence[Partition]) -> dict[Partition, Extent]:
        leaders = await self._leaders(sorted({partition.topic for partition in partitions}))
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

    async def reach_leaders(self, topics: Sequence[str]) -> None:
        leaders = {leader for leader in (await self._leaders(list(topics))).values() if leader >= 0}
        async with asyncio.timeout(REACH_DEADLINE_S):
            await asyncio.gather(*(self._describe([], leader) for leader in leaders))

    async def _leaders(self, topics: list[str]) -> dict[Partition, int]:
        """Find each partition's leader. Ask up to three nodes, and believe two that agree, or one if no other answers.

        A leader that is cut off from its cluster does not know that it has been replaced. It would give old offsets,
        and a restore that went by those would publish results a second time.
        """
        nodes = sorted(
            (broker.nodeId for broker in self._client.cluster.brokers()), key=lambda node: node != self._last_to_answer
        )[:3]
        asked, answers = [asyncio.create_task(self._leaders_known_to(node, topics)) for node in nodes], []
        try:
            for next_answer in asyncio.as_completed(asked):
                with suppress(*NO_ANSWER):
                    if (answer := await next_answer) in answers:
                        return answer
                    answers.append(answer)
        finally:
            for task in asked:
                task.cancel()
        if len(answers) > 1:
            raise errors.LeaderNotAvailableError(f"the nodes disagree on the leaders of {', '.join(topics)}")
        return answers[0] if answers else await self._leaders_known_to(None, topics)

    async def _leaders_known_to(self, node: int | None, topics: list[str]) -> dict[Partition, int]:
        async with asyncio.timeout(None if node is None else NODE_DEADLINE_S):
            described = await self._describe(topics, node)
        return {
            Partition(topic["topic"], each["partition"]): each["leader"]
            for topic in described
            for each in topic["partitions"]
        }

    async def _offsets(self, leader: int, topic: str, partitions: list[int], which: int) -> dict[int, int]:
        request = OffsetRequest(-1, READ_UNCOMMITTED, [(topic, [(partition, which) for partition in partitions])])
        answers = (await self._ask(request, leader))["topics"][0]["partitions"]
        for answer in answers:
            _raise_for(answer["error_code"], topic)
        return {answer["partition"]: answer["offset"] for answer in answers}

    async def _describe(self, topics: list[str], node: int | None = None) -> list[Any]:
        described: list[Any] = (await self._ask(DescribeTopics(topics), node))["topics"]
        for topic in described:
            if topic["error_code"] != errors.UnknownTopicOrPartitionError.errno:
                _raise_for(topic["error_code"], topic["topic"])
        return described

    async def _ask(self, request: Any, node: int | None = None, first: int | None = None) -> Any:
        """Send a request to `node`, or else to each node in turn, beginning with `first`, until one answers.

        Each attempt has a deadline, because a paused broker accepts the connection and then says nothing.
        """
        nodes = [broker.nodeId for broker in self._client.cluster.brokers()] if node is None else [node]
        nodes.sort(key=lambda each: (each != first, each != self._last_to_answer))
        nodes.append(nodes[-1])  # A broker hangs up when a login expires, so the last node gets a second try.
        for attempt, candidate in enumerate(nodes, 1):
            try:
                async with asyncio.timeout(DEADLINE_S if candidate in (first, nodes[-1]) else NODE_DEADLINE_S):
                    if await self._client.ready(candidate):
                        reply = (await self._client.send(candidate, request)).to_object()
                        self._last_to_answer = candidate
                        return reply
            except (TimeoutError, errors.KafkaConnectionError, errors.NodeNotReadyError) as error:
                if attempt == len(nodes) or (candidate == nodes[-1] and isinstance(error, TimeoutError)):
                    raise
            except NotImplementedError:
                raise Refused(
                    f"the broker is too old: it lacks {type(request).__name__}. Use Kafka 2.7 or later"
                ) from None
        raise errors.KafkaConnectionError("no broker answers")


def _raise_for(code: int, topic: str, right: str = "Describe") -> None:
    if code:
        with needing(right):
            raise errors.for_code(code)(topic)
