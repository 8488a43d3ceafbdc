"""What a fault acts on."""

import uuid
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from benchmarks.campaign.feeder import Feeder
from benchmarks.campaign.fleet import CALL_S, PATIENCE_S, Fleet, until
from tests.kafka.broker import LocalKafka
from tests.kafka.harness import Pipeline


@dataclass
class Rig:
    broker: LocalKafka
    pipeline: Pipeline
    feeder: Feeder
    fleet: Fleet

    def configure(self, topic: str, configs: dict[str, object]) -> None:
        entries = [
            ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
            for name, value in configs.items()
        ]
        resource = ConfigResource("topic", topic, incremental_configs=entries)

        def alter() -> bool:
            admin = self.fleet.admin()
            admin.incremental_alter_configs([resource])[resource].result(CALL_S)
            return True

        until(alter, f"the settings of {topic}")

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
