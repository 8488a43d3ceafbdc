"""Runs `argand serve` as users do, and talks to its topics with another client, confluent-kafka."""

import json
import subprocess
import time
import urllib.request
import uuid
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from tests.kafka.broker import free_port
from tests.support import ARGAND

PATIENCE_S = 120


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


class Replica:
    def __init__(self, arguments, log, env=None, command="serve"):
        self.port, self.log = free_port(), log
        with log.open("wb") as output:
            words = [*ARGAND, command, *map(str, arguments), f"--http-port={self.port}"]
            self.process = subprocess.Popen(words, stdout=output, stderr=output, env=env)

    def get(self, path):
        """The body, or None for a failure."""
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=10) as reply:
                return reply.read().decode()
        except OSError:
            return None

    def api(self, path):
        return json.loads(self.get(f"/api/{path}") or "null")

    def wait_shown(self, count):
        """Wait until its page has heard of so many results."""
        wait_for(lambda: (found := self.api("overview")) and found["messages"]["mapped"] >= count, "the page")

    def metric(self, name):
        assert self.process.poll() is None, f"it ended with {self.process.returncode}:\n{self.log.read_text()}"
        lines = (self.get("/metrics") or "").splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(f"{name} ")), 0.0)

    def count(self, outcome="mapped"):
        return self.metric(f'argand_messages_total{{outcome="{outcome}"}}')

    def wait_ready(self):
        wait_for(lambda: self.metric("argand_ready"), "readiness")
        return self

    def wait_mapped(self, count):
        wait_for(lambda: self.count() >= count, f"{count} results")

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE_S)

    def refusal(self):
        """The last line of a replica that ends by itself."""
        assert self.process.wait(PATIENCE_S) == 1
        return self.log.read_text().splitlines()[-1]

    def kill(self):
        self.process.kill()
        self.process.wait()


class Pipeline:
    """A service's own topics and group, and the replicas that were started for it."""

    def __init__(self, address, folder, prints_logs=True):
        self.address, self.folder, self.prints_logs = address, folder, prints_logs
        self.group = uuid.uuid4().hex[:8]
        self.input, self.output = f"in-{self.group}", f"out-{self.group}"
        self.rejected, self.state = f"{self.output}.rejected", f"{self.output}.{self.group}.state"
        self.control, self.replies = (f"{self.output}.{self.group}.{name}" for name in ("control", "replies"))
        self.replicas = []
        self.client = {"bootstrap.servers": address, "log_level": 0}
        self.admin = AdminClient(self.client)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for replica in self.replicas:
            replica.kill()
            if self.prints_logs:
                print(replica.log.read_text())

    def create(self, topic=None, partitions=1, **configs):
        topic = topic or self.input
        self.admin.create_topics([NewTopic(topic, partitions, config=configs)])[topic].result()
        wait_for(lambda: len(self.partitions(topic)) == partitions, "the topic")

    def delete(self, topic):
        self.admin.delete_topics([topic])[topic].result()

    def configure(self, topic, configs, admin=None, timeout_s=PATIENCE_S):
        entries = [
            ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
            for name, value in configs.items()
        ]
        resource = ConfigResource("topic", topic, incremental_configs=entries)
        (admin or self.admin).incremental_alter_configs([resource])[resource].result(timeout_s)

    def configs(self, topic):
        resource = ConfigResource("topic", topic)
        return {name: entry.value for name, entry in self.admin.describe_configs([resource])[resource].result().items()}

    def partitions(self, topic):
        described = self.admin.list_topics(timeout=PATIENCE_S).topics.get(topic)
        return sorted(described.partitions) if described else []

    def serve(self, *arguments, env=None, has_page=False, is_release=False):
        own = [f"--brokers={self.address}", f"--group={self.group}"]
        if not is_release:  # which had no such options
            own += [f"--page-dir={self.folder / 'page'}" if has_page else "--no-page"]
        own += [f"--input-topic={self.input}", f"--output-topic={self.output}"]
        self.replicas.append(Replica([*own, *arguments], self.folder / f"{self.group}-{len(self.replicas)}.log", env))
        return self.replicas[-1]

    def producer(self, **configs):
        return Producer(self.client | {"enable.idempotence": True, "message.max.bytes": 2_000_000, **configs})

    def produce(self, values, keys=None, **configs):
        """A value is bytes, None for a tombstone, or anything else to send as JSON."""
        producer, failures = self.producer(**configs), []
        for value, key in zip(values, keys or [None] * len(values), strict=True):
            encoded = value if value is None or isinstance(value, bytes) else json.dumps(value)
            producer.produce(self.input, encoded, key, on_delivery=lambda error, _: error and failures.append(error))
        assert producer.flush(PATIENCE_S) == 0
        assert not failures

    def consumer(self, **configs):
        defaults = {"group.id": self.group, "enable.auto.commit": False, "isolation.level": "read_committed"}
        return closing(Consumer(self.client | defaults | {"fetch.wait.max.ms": 20} | configs))

    def records(self, topic, **configs):
        """Yield every committed record that is there now."""
        unfinished = set(self.partitions(topic))
        with self.consumer(**{"enable.partition.eof": True, "auto.offset.reset": "earliest"}, **configs) as consumer:
            consumer.assign([TopicPartition(topic, partition, -2) for partition in unfinished])
            while unfinished:
                for record in consumer.consume(10_000, 0.05):
                    if not record.error():
                        yield record
                    elif record.error().code() == KafkaError._PARTITION_EOF:
                        unfinished.discard(record.partition())

    def results(self, topic=None):
        return [json.loads(record.value()) for record in self.records(topic or self.output)]

    def wait_results(self, count, topic=None):
        return wait_for(lambda: len(results := self.results(topic)) >= count and results, f"{count} records")

    def committed(self, partition=0):
        with self.consumer() as consumer:
            return consumer.committed([TopicPartition(self.input, partition)], PATIENCE_S)[0].offset


def as_messages(rows):
    return [{"features": row} for row in rows.tolist()]
