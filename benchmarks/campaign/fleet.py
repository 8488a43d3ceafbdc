"""This module runs the replicas of one service, and observes them from outside."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from confluent_kafka import ConsumerGroupState, ConsumerGroupTopicPartitions, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from tests.kafka.harness import Pipeline, Replica
from tests.kafka.proxy import Network, Proxy

PATIENCE_S = 240
CALL_S = 5
POLL_S = 0.25  # each look at /metrics costs the replica time

T = TypeVar("T")


def until(condition: Callable[[], T], what: str) -> T:
    """Wait for a true value. A Kafka error counts as false, since another fault may have the broker away."""
    deadline_s, failure = time.monotonic() + PATIENCE_S, None
    while time.monotonic() < deadline_s:
        try:
            if value := condition():
                return value
        except (KafkaException, TimeoutError) as error:
            failure = error
        time.sleep(POLL_S)
    raise TimeoutError(f"gave up waiting for {what}") from failure


class Fleet:
    def __init__(self, pipeline: Pipeline, network: Network, shards: int, options: list[str]) -> None:
        self._pipeline, self._options, self.shards = pipeline, options, shards
        self._lock = threading.Lock()
        self._taken: set[Replica] = set()
        self.running: list[Replica] = []
        self.network = network
        self.proxies: dict[Replica, Proxy] = {}

    def start(self, *options: str) -> Replica:
        with self._lock:
            proxy = self.network.proxy()
            replica = self._pipeline.serve(*self._options, *options, f"--brokers={proxy.address}")
            self.proxies[replica] = proxy
            self.running.append(replica)
            return replica

    def kill(self, replica: Replica) -> None:
        self.running.remove(replica)
        replica.kill()
        self.network.close(self.proxies.pop(replica))

    def stop(self, replica: Replica) -> None:
        self.running.remove(replica)
        assert replica.stop() == 0, replica.log.read_text()
        self.network.close(self.proxies.pop(replica))

    @contextmanager
    def victim(self, chance: random.Random) -> Iterator[Replica]:
        """Yield a replica that is serving a shard, and that no other fault has hold of."""

        def take() -> Replica | None:
            with self._lock:
                free = [replica for replica in self._free() if replica.metric("argand_shards")]
                if not free:
                    return None
                self._taken.add(replica := chance.choice(free))
                return replica

        replica = until(take, "a replica with a shard")
        try:
            yield replica
        finally:
            with self._lock:  # or one that has just been killed could pass for free
                self._taken.remove(replica)

    def total(self, name: str) -> float:
        """Sum a metric over the replicas that no fault has hold of."""
        with self._lock:
            return sum(replica.metric(name) for replica in self._free())

    def serves_every_shard(self) -> bool:
        return self.total("argand_shards") == self.shards

    def await_service(self) -> None:
        """Wait until every replica is ready, and results are being committed."""
        until(lambda: self.total("argand_ready") == len(self.running) and self.serves_every_shard(), "readiness")
        mapped = 'argand_messages_total{outcome="mapped"}'
        before = self.total(mapped)
        until(lambda: self.total(mapped) > before, "results")

    def await_drained(self) -> None:
        # The inbox comes second, because reading the input adds to it.
        for topic in (self._pipeline.input, self._pipeline.state.removesuffix("state") + "inbox"):
            until(lambda topic=topic: self._is_drained(topic), f"the end of {topic}")

    def admin(self) -> AdminClient:
        """Return a new client, because one that has lived through the broker's restarts can stop getting answers."""
        return AdminClient(self._pipeline.client)

    def members(self) -> set[str]:
        """Return the group's clients, or none while it rebalances."""
        admin, group = self.admin(), self._pipeline.group
        described = admin.describe_consumer_groups([group])[group].result(CALL_S)
        is_stable = described.state == ConsumerGroupState.STABLE
        return {member.client_id for member in described.members} if is_stable else set()

    def times_logged(self, text: str) -> int:
        return sum(replica.log.read_text().count(text) for replica in self._pipeline.replicas)

    def _free(self) -> list[Replica]:
        return [replica for replica in [*self.running] if replica not in self._taken]

    def _is_drained(self, topic: str) -> bool:
        self.total("argand_ready")  # fails at once if a replica has exited
        admin, group = self.admin(), self._pipeline.group
        partitions = [TopicPartition(topic, number) for number in self._pipeline.partitions(topic)]
        if not partitions:
            return True
        asked = admin.list_offsets(dict.fromkeys(partitions, OffsetSpec.latest()))
        ends = {partition.partition: reply.result(CALL_S).offset for partition, reply in asked.items()}
        reply = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group, partitions)])[group]
        committed = reply.result(CALL_S)
        return all(max(0, place.offset) == ends[place.partition] for place in committed.topic_partitions)
