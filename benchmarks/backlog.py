"""Fills a topic with readings, and measures the service while it clears them."""

import json
import time
from typing import NamedTuple

import numpy as np

from benchmarks.measuring import cpu_seconds, peak_megabytes
from tests.kafka.harness import PATIENCE_S, Pipeline, as_messages, wait_for


class Figures(NamedTuple):
    messages_a_cpu_second: float
    messages_a_second: float
    peak_megabytes: float


def fill(pipeline: Pipeline, rows: np.ndarray, messages: int, keys: int) -> None:
    """Keys take turns, and go where Kafka's Java producer would put them."""
    values = [json.dumps(message).encode() for message in as_messages(rows)]
    names = [f"machine-{number}" for number in range(keys)]
    producer = pipeline.producer(**{"partitioner": "murmur2_random", "linger.ms": 50})
    for number in range(messages):
        producer.produce(pipeline.input, values[number % len(values)], names[number % keys])
        if number % 50_000 == 0:
            producer.flush(PATIENCE_S)
    assert producer.flush(PATIENCE_S) == 0


def clear_backlog(source: Pipeline, messages: int, replicas: int, options: list[str]) -> Figures:
    """A new service reads the source's input. The rates begin once every replica is mapping."""
    with Pipeline(source.address, source.folder, prints_logs=False) as pipeline:
        pipeline.input = source.input
        running = [pipeline.serve(*options) for _ in range(replicas)]
        wait_for(lambda: all(replica.count() for replica in running), "every replica to map")

        def totals() -> np.ndarray:
            mapped = sum(replica.count() for replica in running)
            return np.array([mapped, sum(cpu_seconds(replica.process.pid) for replica in running), time.monotonic()])

        start = totals()
        while (end := totals())[0] < messages:
            time.sleep(0.2)
        mapped, cpu_s, wall_s = end - start
        peak = sum(peak_megabytes(replica.process.pid) for replica in running)
        pipeline.admin.delete_topics([pipeline.output])[pipeline.output].result()
        return Figures(mapped / cpu_s, mapped / wall_s, peak)
