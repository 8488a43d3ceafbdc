"""This module times Argand and its peers from Kafka to Kafka, each on the same backlog in one partition.

All use transactions, and all are timed from outside, between two commits of their group's offset. That leaves start-up
out. Each first works untimed for one window, so that a JVM has compiled its code. Kafka Streams and the loop with no
model commit as often as Argand does.

Argand runs with its clusters, modes, alarms and page, and the page's process counts in its CPU time. The peers' Kohonen
maps have 12 × 12 neurons. Where the rows are in no order, as the digits are, most readings change the mode, so Argand
publishes two records for them.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import numpy as np
from confluent_kafka import KafkaException, TopicPartition

from argand.kafka.runtime.shard import BACKLOG_EXTRA_S
from argand.kafka.runtime.transaction import MAX_RECORDS
from argand.kafka.settings import ServiceSettings
from benchmarks.backlog import as_avro, as_single_sensors, as_telegraf, encoded, fill
from benchmarks.mappers import standardised
from benchmarks.measuring import cpu_seconds
from benchmarks.peer_environments import quix_python, streams_command
from benchmarks.tables import Cost, print_costs, print_ratio
from tests.kafka.harness import PATIENCE_S, Pipeline
from tests.registry import MockRegistry

ROOT = Path(__file__).parents[1]
POLL_S = 0.02
BARE_LOOP, STREAMS = "aiokafka with no model", "Kafka Streams with a Kohonen map"
WITH_MINISOM, WITH_TREES = "Quix Streams with MiniSom", "Quix Streams with MiniSom and HalfSpaceTrees"
TELEGRAF, AVRO, SINGLES = "Argand, on Telegraf's JSON", "Argand, on Avro", "Argand, on one sensor a message"


def compare_pipelines(
    address: str, folder: Path, registry: MockRegistry, rows: np.ndarray, messages: int, window_s: float, runs: int
) -> None:
    quix, width = [quix_python(), "-m", "benchmarks.quix_peer"], rows.shape[1]
    raw, scaled, telegraf, avro, singles = (Pipeline(address, folder) for _ in range(5))
    for source, values, count in (
        (raw, encoded(rows), messages),
        (scaled, encoded(standardised(rows).round(2)), messages),  # rounded, to be about as short as the raw ones
        (telegraf, encoded(rows, as_telegraf), messages // 2),
        (avro, cycle(as_avro(registry, rows)), messages // 2),
        (singles, encoded(rows, as_single_sensors), messages),
    ):
        source.create()
        fill(source, values, count, 1)
    bare_loop = [sys.executable, "-m", "benchmarks.bare_loop"]
    commit_s = ServiceSettings().commit_interval + BACKLOG_EXTRA_S
    contenders = {
        "Argand": (raw, messages, None, []),
        STREAMS: (scaled, messages, streams_command(), [width, round(1000 * commit_s), folder]),
        BARE_LOOP: (raw, messages, bare_loop, [commit_s, MAX_RECORDS]),
        WITH_MINISOM: (scaled, messages, quix, ["minisom", width]),
        WITH_TREES: (scaled, messages, quix, ["minisom+trees", width]),
        TELEGRAF: (telegraf, messages // 2, None, []),
        AVRO: (avro, messages // 2, None, ["--format=avro", f"--schema-registry={registry.url}"]),
        SINGLES: (singles, messages, None, []),
    }
    costs = {name: [] for name in contenders}
    for _ in range(runs):
        for name, contender in contenders.items():
            costs[name].append(_run(*contender, window_s))
    print_costs("Kafka to Kafka", "Contender", costs)
    print_ratio(f"Against {STREAMS}", costs["Argand"], costs[STREAMS], 1.5)
    print_ratio(f"Against {WITH_MINISOM}", costs["Argand"], costs[WITH_MINISOM], 8)
    print_ratio(f"Against {WITH_TREES}", costs["Argand"], costs[WITH_TREES], 8)
    print_ratio("Telegraf's JSON against the plain form", costs[TELEGRAF], costs["Argand"], 0.7)
    print_ratio("Avro against the plain form", costs[AVRO], costs["Argand"], 0.7)
    print_ratio("One sensor a message against the plain form, by the message", costs[SINGLES], costs["Argand"], 0.5)
    by_value = [Cost(cost.cpu * width, cost.wall * width) for cost in costs[SINGLES]]
    print_ratio("The same, by the value", by_value, costs["Argand"], 0.5)


@contextmanager
def running(pipeline: Pipeline, peer: list | None, arguments: list) -> Iterator[subprocess.Popen]:
    """Run a peer's command on the pipeline's topics, or else Argand with its page."""
    if peer is None:
        process = pipeline.serve(*arguments, has_page=True).process
    else:
        command = [*peer, pipeline.address, pipeline.group, pipeline.input, pipeline.output, *arguments]
        process = subprocess.Popen(list(map(str, command)), cwd=ROOT, stdout=sys.stderr)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def _run(source: Pipeline, messages: int, peer: list | None, arguments: list, window_s: float) -> Cost:
    with Pipeline(source.address, source.folder, prints_logs=False) as pipeline:
        pipeline.input = source.input
        pipeline.create(pipeline.output)
        with running(pipeline, peer, arguments) as process:
            cost = _between_commits(pipeline, process, messages, window_s)
        pipeline.admin.delete_topics([pipeline.output])[pipeline.output].result()
        return cost


def _between_commits(pipeline: Pipeline, process: subprocess.Popen, messages: int, window_s: float) -> Cost:
    """Time the second of two windows. The commit that ends the backlog may have waited, so it is left out."""
    commits, last_offset, deadline_s = [], 0, time.monotonic() + PATIENCE_S
    # A read_committed client would wait for as long as a transaction holds newer offsets.
    with pipeline.consumer(**{"isolation.level": "read_uncommitted"}) as consumer:
        while not commits or commits[-1][2] - commits[0][2] < 2 * window_s:
            if process.poll() is not None or time.monotonic() > deadline_s:
                raise RuntimeError(f"this ended or stalled: {process.args}")
            time.sleep(POLL_S)
            try:
                offset = consumer.committed([TopicPartition(pipeline.input, 0)], PATIENCE_S)[0].offset
            except KafkaException:  # a new broker is still loading its groups
                offset = -1
            if offset >= messages:
                break
            if offset > last_offset:
                commits.append((last_offset := offset, cpu_seconds(process.pid), time.monotonic()))
    commits = [each for each in commits if each[2] >= commits[0][2] + window_s]
    if len(commits) < 2:
        raise RuntimeError(f"the backlog is too short to time this: {process.args}")
    return Cost.of(*np.subtract(commits[-1], commits[0]))
