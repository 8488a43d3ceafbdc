"""The service when it is not behind: its latency under a steady load, and its cost when idle."""

import json
import statistics
import time
from pathlib import Path

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, KafkaException, TopicPartition

from benchmarks.measuring import cpu_seconds, spread
from benchmarks.tables import print_table, verdict
from tests.kafka.harness import PATIENCE_S, Pipeline, Replica, as_messages

RATE, PRIMING_MESSAGES = 10_000, 5000
P99_TARGET_MS, IDLE_TARGET_PERCENT = 60, 2


def report_latency(address: str, folder: Path, rows: np.ndarray, window_s: float, runs: int) -> None:
    """The runs are consecutive windows of one stream, after two more that warm it up."""
    with Pipeline(address, folder, prints_logs=False) as pipeline:
        pid = _primed(pipeline, rows).process.pid
        cpu_s, wall_s = cpu_seconds(pid), time.monotonic()
        delays_ms = _delays_ms(pipeline, rows, int(RATE * window_s) * (runs + 2)).reshape(runs + 2, -1)[2:]
        share = (cpu_seconds(pid) - cpu_s) / (time.monotonic() - wall_s)
    p50, p99 = np.percentile(delays_ms, [50, 99], axis=1)
    print_table(
        f"From produce to a read_committed consumer, at {RATE:,} messages a second",
        ["p50 ms", "p99 ms", "Share of a core", f"p99 ≤ {P99_TARGET_MS} ms"],
        [[spread(p50), spread(p99), f"{share:.0%}", verdict(statistics.median(p99) <= P99_TARGET_MS)]],
    )


def report_idle(address: str, folder: Path, rows: np.ndarray, window_s: float, runs: int) -> None:
    with Pipeline(address, folder, prints_logs=False) as pipeline:
        pid, percents = _primed(pipeline, rows).process.pid, []
        time.sleep(1)
        for _ in range(runs):
            cpu_s, wall_s = cpu_seconds(pid), time.monotonic()
            time.sleep(window_s)
            percents.append(100 * (cpu_seconds(pid) - cpu_s) / (time.monotonic() - wall_s))
    is_met = statistics.median(percents) < IDLE_TARGET_PERCENT
    print_table("Idle", ["% of a core", f"Under {IDLE_TARGET_PERCENT}%"], [[spread(percents, 1), verdict(is_met)]])


def _primed(pipeline: Pipeline, rows: np.ndarray) -> Replica:
    pipeline.create()
    pipeline.produce(as_messages(np.resize(rows, (PRIMING_MESSAGES, rows.shape[1]))), ["machine"] * PRIMING_MESSAGES)
    replica = pipeline.serve(has_page=True)
    replica.wait_mapped(PRIMING_MESSAGES)
    return replica


def _delays_ms(pipeline: Pipeline, rows: np.ndarray, count: int) -> np.ndarray:
    """Each delay begins when its message was due, so a stall of the producer cannot hide one."""
    values = [json.dumps(message).encode() for message in as_messages(rows)]
    producer, arrivals_s, sent = pipeline.producer(), [], 0
    with pipeline.consumer() as consumer:
        consumer.assign([TopicPartition(pipeline.output, 0, OFFSET_BEGINNING)])
        # Both clients connect before the clock starts.
        producer.produce(pipeline.input, values[0], b"machine")
        assert producer.flush(PATIENCE_S) == 0
        assert len(consumer.consume(PRIMING_MESSAGES + 1, PATIENCE_S)) == PRIMING_MESSAGES + 1
        start_s = time.monotonic()
        while len(arrivals_s) < count:
            if (now_s := time.monotonic() - start_s) > count / RATE + PATIENCE_S:
                raise TimeoutError("results are missing")
            while sent < min(count, now_s * RATE):
                producer.produce(pipeline.input, values[sent % len(values)], b"machine")
                sent += 1
            producer.poll(0)
            records = consumer.consume(RATE, 0.002)
            arrivals_s += [time.monotonic() - start_s] * len(records)
            if error := next((record.error() for record in records if record.error()), None):
                raise KafkaException(error)
    # One partition keeps the order, so the nth result belongs to the nth reading.
    return (np.array(arrivals_s) - np.arange(count) / RATE) * 1000
