"""The feeder sends simulated readings of four features, and first enters each in the ledger."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from confluent_kafka import Producer

from benchmarks.campaign.ledger import KEYS, Owed, key_of
from tests.kafka.harness import PATIENCE_S, Pipeline
from tests.support import blobs

PARTITIONS = 6
TICK_S = 0.05
BAD_EVERY, TOMBSTONE_EVERY, STRAY_EVERY = 499, 997, 5
ANY_PARTITION = -1
FAULT, FAULT_EVERY, FAULT_LENGTH = (0, 300, 0, 0), 1000, 80  # in a machine's own readings, once it has warmed up


class Feeder:
    def __init__(self, pipeline: Pipeline, brokers: str, seed: int) -> None:
        self._pipeline, self._brokers = pipeline, brokers
        rows = blobs(10_007, seed=seed)
        self._rows, self._faulty_rows = ([str(row) for row in each.tolist()] for each in (rows, rows + FAULT))
        self._lock = threading.Lock()
        self._failures: list[object] = []
        self.ledger = bytearray()

    def producer(self, **configs: object) -> Producer:
        cheap = {"partitioner": "murmur2_random", "linger.ms": 20, "delivery.report.only.error": True}
        patient = {"queue.buffering.max.messages": 0, "reconnect.backoff.max.ms": 500}
        configs = cheap | patient | {"bootstrap.servers": self._brokers} | configs
        return self._pipeline.producer(**configs, on_delivery=lambda error, _: self._failures.append(error))

    def flush(self, producer: Producer) -> None:
        assert producer.flush(PATIENCE_S) == 0, "the broker did not take the input"
        assert not self._failures, self._failures[:3]

    def send(self, producer: Producer, count: int, owed: Owed, place: Callable[[int], int] | None = None) -> None:
        """Send good readings. `place` gives the partition for an id."""
        for number in self._enter(count, owed):
            partition = place(number) if place else ANY_PARTITION
            producer.produce(self._pipeline.input, self._reading(number), key_of(number), partition)

    def send_mixed(self, producer: Producer, count: int) -> None:
        """Send readings among some bad messages and tombstones. Some go to a partition other than their key's."""
        for number in self._enter(count, Owed.RESULT):
            value: str | None = self._reading(number)
            if number % BAD_EVERY == 0:
                value, self.ledger[number] = f'{{"id":{number},"features":"bad-{number}"}}', Owed.REJECTION
            elif number % TOMBSTONE_EVERY == 0:
                value, self.ledger[number] = None, Owed.NOTHING
            partition = ANY_PARTITION if number % STRAY_EVERY else number % PARTITIONS
            producer.produce(self._pipeline.input, value, key_of(number), partition)

    @contextmanager
    def flowing(self, rate: int) -> Iterator[None]:
        """Send `rate` messages a second for as long as the block runs."""
        stopping = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            flow = pool.submit(self._flow, rate, stopping)
            try:
                yield
            finally:
                stopping.set()
            flow.result()

    def _flow(self, rate: int, stopping: threading.Event) -> None:
        producer, started_s, sent = self.producer(**{"topic.metadata.refresh.interval.ms": 2000}), time.monotonic(), 0
        while not stopping.wait(TICK_S):
            due = int(rate * (time.monotonic() - started_s)) - sent
            self.send_mixed(producer, due)
            sent += due
            producer.poll(0)
        self.flush(producer)

    def _enter(self, count: int, owed: Owed) -> range:
        with self._lock:
            self.ledger += bytes([owed]) * count
            return range(len(self.ledger) - count, len(self.ledger))

    def _reading(self, number: int) -> str:
        turn, machine = divmod(number, len(KEYS))
        rows = self._faulty_rows if (turn + 17 * machine) % FAULT_EVERY < FAULT_LENGTH < turn / 5 else self._rows
        return f'{{"id":{number},"features":{rows[number % len(rows)]}}}'
