"""This module fills a topic with readings, and measures the service while it clears them."""

import json
import time
from collections.abc import Callable, Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np
from msgspec.json import encode

from benchmarks.measuring import cpu_seconds, peak_megabytes
from tests.kafka.harness import PATIENCE_S, Pipeline, as_messages, wait_for
from tests.registry import MockRegistry, record_of

START_S = 1_772_438_400


class Figures(NamedTuple):
    messages_a_cpu_second: float
    messages_a_second: float
    peak_megabytes: float


def as_telegraf(row: list[float], number: int) -> list[dict]:
    fields = {f"sensor_{j}": value for j, value in enumerate(row)}
    return [{"fields": fields, "name": "pump", "tags": {"host": "edge"}, "timestamp": START_S + number}]


def as_single_sensors(row: list[float], number: int) -> list[dict]:
    return [{"tag": f"sensor_{j}", "value": value, "ts": START_S + number} for j, value in enumerate(row)]


def as_avro(registry: MockRegistry, rows: np.ndarray) -> list[bytes]:
    names = [f"sensor_{j}" for j in range(rows.shape[1])]
    records = [dict(zip(names, row, strict=True)) for row in rows.tolist()]
    return registry.serialize(record_of(**dict.fromkeys(names, "double")), records)


def encoded(rows: np.ndarray, form: Callable | None = None) -> Iterator[bytes]:
    """Go round the rows without end. A `form` gives each row's messages."""
    if form:
        return (encode(each) for number, row in enumerate(cycle(rows.tolist())) for each in form(row, number))
    return cycle([json.dumps(message).encode() for message in as_messages(rows)])


def fill(pipeline: Pipeline, values: Iterator[bytes], messages: int, keys: int) -> None:
    """Send messages whose keys take turns, and go where Kafka's Java producer would put them."""
    names = [f"machine-{number}" for number in range(keys)]
    producer = pipeline.producer(**{"partitioner": "murmur2_random", "linger.ms": 50})
    for number in range(messages):
        producer.produce(pipeline.input, next(values), names[number % keys])
        if number % 50_000 == 0:
            producer.flush(PATIENCE_S)
    assert producer.flush(PATIENCE_S) == 0


def clear_backlog(source: Pipeline, messages: int, replicas: int, options: list[str]) -> Figures:
    """A new service reads the source's input. The rates begin once every replica is mapping."""
    with Pipeline(source.address, source.folder, prints_logs=False) as pipeline:
        pipeline.input = source.input
        running = [pipeline.serve(*options, has_page=True) for _ in range(replicas)]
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
