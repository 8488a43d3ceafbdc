"""The rig holds everything that a fault acts on."""

import uuid
from dataclasses import dataclass
from random import Random

from confluent_kafka import KafkaError, KafkaException, Producer

from benchmarks.campaign.feeder import Feeder
from benchmarks.campaign.fleet import CALL_S, PATIENCE_S, Fleet, until
from tests.kafka.broker import LocalCluster, LocalKafka
from tests.kafka.harness import Pipeline


@dataclass
class Rig:
    broker: LocalCluster
    pipeline: Pipeline
    feeder: Feeder
    fleet: Fleet

    def leader(self, chance: Random) -> LocalKafka:
        """Return a node that leads the state, the results or the input, once every copy is in step."""

        def leaders() -> list[int]:
            topics = self.fleet.admin().list_topics(timeout=CALL_S).topics
            partitions = [each for topic in topics.values() for each in topic.partitions.values()]
            if any(len(each.isrs) < len(self.broker.nodes) for each in partitions):
                return []
            names = self.pipeline.state, self.pipeline.output, self.pipeline.input
            return [each.leader for name in names for each in topics[name].partitions.values()]

        return self.broker.nodes[chance.choice(until(leaders, "every copy to be in step")) - 1]

    def configure(self, topic: str, configs: dict[str, object]) -> None:
        until(
            lambda: self.pipeline.configure(topic, configs, self.fleet.admin(), CALL_S) is None,
            f"the settings of {topic}",
        )

    def transactional_producer(self) -> Producer:
        configs = {"transactional.id": uuid.uuid4().hex, "transaction.timeout.ms": PATIENCE_S * 1000}
        producer = self.feeder.producer(**configs)
        until(lambda: producer.init_transactions(10) is None, "a transactional producer")
        return producer


def end_transaction(producer: Producer, commit: bool) -> None:
    def attempt() -> bool:
        try:
            (producer.commit_transaction if commit else producer.abort_transaction)(10)
        except KafkaException as failure:
            error: KafkaError = failure.args[0]
            assert error.retriable(), error
            return False
        return True

    until(attempt, "the end of a transaction")
