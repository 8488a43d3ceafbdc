"""This module follows the service's resident memory over a long stream, with a producer that keeps it behind."""

import json
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.measuring import children_of, cpu_seconds, peak_megabytes, resident_megabytes
from benchmarks.tables import print_table
from tests.kafka.broker import LocalKafka
from tests.kafka.harness import PATIENCE_S, Pipeline, as_messages

SAMPLES = 10
BURST, MAX_LAG = 50_000, 400_000
# With these, the broker deletes old records within seconds, which bounds its disk use.
BROKER = {"log.retention.check.interval.ms": 1000, "log.initial.task.delay.ms": 0, "log.segment.delete.delay.ms": 0}
TOPIC = {"retention.bytes": 256 * 2**20, "segment.bytes": 64 * 2**20}


def report_memory(rows: np.ndarray, messages: int) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalKafka(Path(folder, "kafka"), BROKER) as broker,
        Pipeline(broker.address, Path(folder), prints_logs=False) as pipeline,
    ):
        for topic in (pipeline.input, pipeline.output):
            pipeline.create(topic, **TOPIC)
        table = _sample(pipeline, rows, messages)
    header = ["Messages", "Resident MB", "Peak MB so far", "The page's peak MB", "CPU seconds", "Wall seconds"]
    print_table("Memory: `argand serve` on real Kafka, with one key", header, table)


def _sample(pipeline: Pipeline, rows: np.ndarray, messages: int) -> list[list[str]]:
    values = cycle([json.dumps(message).encode() for message in as_messages(rows)])
    producer, replica = pipeline.producer(**{"linger.ms": 50}), pipeline.serve(has_page=True).wait_ready()
    pid, table, sent, mapped = replica.process.pid, [], 0, 0
    began_s = progressed_s = time.monotonic()
    while mapped < messages:
        if sent < messages and sent - mapped < MAX_LAG:
            for value in islice(values, burst := min(BURST, messages - sent)):
                producer.produce(pipeline.input, value, b"machine")
            assert producer.flush(PATIENCE_S) == 0
            sent += burst
        else:
            time.sleep(0.2)
        if (latest := replica.count()) > mapped:
            mapped, progressed_s = latest, time.monotonic()
        elif time.monotonic() - progressed_s > PATIENCE_S:
            raise TimeoutError(f"the service stalled at {mapped:,.0f} messages")
        if mapped * SAMPLES // messages > len(table):
            sizes = resident_megabytes(pid), peak_megabytes(pid), sum(map(peak_megabytes, children_of(pid)))
            figures = mapped, *sizes, cpu_seconds(pid), time.monotonic() - began_s
            table.append([f"{figure:,.0f}" for figure in figures])
    return table
