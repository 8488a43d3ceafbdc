"""This module measures the service when it is not behind: its latency under a steady load, and its cost when idle.

Latency runs from the producer to a `read_committed` consumer, and every contender commits at Argand's default interval.
A call on a map costs as much as about a dozen readings. So a service with many maps falls behind until each call has
several readings, and then keeps up at that delay.
"""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, KafkaException, TopicPartition

from argand.kafka.settings import ServiceSettings
from benchmarks.backlog import encoded, fill
from benchmarks.kafka_race import STREAMS, running
from benchmarks.mappers import standardised
from benchmarks.measuring import cpu_seconds, spread
from benchmarks.peer_environments import streams_command
from benchmarks.tables import print_table, verdict
from tests.kafka.harness import PATIENCE_S, Pipeline, wait_for

RATE, PRIMING_MESSAGES, WARMING_WINDOWS = 10_000, 50_000, 4
KEY_COUNTS = (50, 1000)
IDLE_TARGET_PERCENT = 2


def report_latency(address: str, folder: Path, rows: np.ndarray, window_s: float, runs: int) -> None:
    """The runs are consecutive windows of one stream, after some more that warm it up."""
    commit_ms = round(1000 * ServiceSettings().commit_interval)
    contenders = {
        "Argand": (None, [], 1),
        STREAMS: (streams_command(), [rows.shape[1], commit_ms, folder], 1),
        **{f"Argand, with a map for each of {keys:,} keys": (None, ["--map-per=key"], keys) for keys in KEY_COUNTS},
    }
    table, values = [], encoded(standardised(rows).round(2))
    for name, (peer, arguments, keys) in contenders.items():
        with _primed(address, folder, values, peer, arguments, keys) as (pipeline, pid):
            cpu_s, wall_s = cpu_seconds(pid), time.monotonic()
            delays_ms = _delays_ms(pipeline, values, keys, int(RATE * window_s) * (WARMING_WINDOWS + runs))
            share = (cpu_seconds(pid) - cpu_s) / (time.monotonic() - wall_s)
        p50, p99 = np.percentile(delays_ms.reshape(WARMING_WINDOWS + runs, -1)[WARMING_WINDOWS:], [50, 99], axis=1)
        table.append([name, spread(p50), spread(p99), f"{share:.0%}"])
    title = f"From produce to a read_committed consumer, at {RATE:,} messages a second"
    print_table(title, ["Contender", "p50 ms", "p99 ms", "Share of a core"], table)


def report_idle(address: str, folder: Path, rows: np.ndarray, window_s: float, runs: int) -> None:
    percents = []
    with _primed(address, folder, encoded(rows), None, [], 1) as (_, pid):
        time.sleep(1)
        for _ in range(runs):
            cpu_s, wall_s = cpu_seconds(pid), time.monotonic()
            time.sleep(window_s)
            percents.append(100 * (cpu_seconds(pid) - cpu_s) / (time.monotonic() - wall_s))
    is_met = statistics.median(percents) < IDLE_TARGET_PERCENT
    print_table("Idle", ["% of a core", f"Under {IDLE_TARGET_PERCENT}%"], [[spread(percents, 1), verdict(is_met)]])


@contextmanager
def _primed(
    address: str, folder: Path, values: Iterator[bytes], peer: list | None, arguments: list, keys: int
) -> Iterator[tuple[Pipeline, int]]:
    """Yield the pipeline and the process id of a contender that has cleared a short backlog."""
    with Pipeline(address, folder, prints_logs=False) as pipeline:
        for topic in (pipeline.input, pipeline.output):
            pipeline.create(topic)
        fill(pipeline, values, PRIMING_MESSAGES, keys)
        with running(pipeline, peer, arguments) as process:
            wait_for(lambda: pipeline.committed() >= PRIMING_MESSAGES, "the backlog to clear")
            yield pipeline, process.pid


def _delays_ms(pipeline: Pipeline, values: Iterator[bytes], keys: int, count: int) -> np.ndarray:
    """Each delay begins when its message was due, so a stall of the producer cannot hide one."""
    names = [f"machine-{number}".encode() for number in range(keys)]
    producer, arrivals_s, sent = pipeline.producer(), [], 0
    with pipeline.consumer() as consumer:
        consumer.assign([TopicPartition(pipeline.output, 0, OFFSET_BEGINNING)])
        # Both clients connect before the clock starts.
        producer.produce(pipeline.input, next(values), names[0])
        assert producer.flush(PATIENCE_S) == 0
        assert len(consumer.consume(PRIMING_MESSAGES + 1, PATIENCE_S)) == PRIMING_MESSAGES + 1
        start_s = time.monotonic()
        while len(arrivals_s) < count:
            if (now_s := time.monotonic() - start_s) > count / RATE + PATIENCE_S:
                raise TimeoutError("results are missing")
            while sent < min(count, now_s * RATE):
                producer.produce(pipeline.input, next(values), names[sent % keys])
                sent += 1
            producer.poll(0)
            records = consumer.consume(RATE, 0.002)
            arrivals_s += [time.monotonic() - start_s] * len(records)
            if error := next((record.error() for record in records if record.error()), None):
                raise KafkaException(error)
    # One partition keeps the order, so the nth result belongs to the nth reading.
    return (np.array(arrivals_s) - np.arange(count) / RATE) * 1000
