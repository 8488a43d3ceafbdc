"""Kafka to Kafka: Argand and its peers each work on the same backlog, in one partition.

All are timed alike and from outside, between two commits of their group's offset, which leaves start-up out.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from confluent_kafka import KafkaException, TopicPartition

from argand.kafka.runtime.shard import BACKLOG_EXTRA_S, COMMIT_INTERVAL_S, MAX_TRANSACTION_RECORDS
from benchmarks.backlog import fill
from benchmarks.mappers import standardised
from benchmarks.measuring import cpu_seconds
from benchmarks.quix_environment import quix_python
from benchmarks.tables import Cost, print_race
from tests.kafka.harness import PATIENCE_S, Pipeline

ROOT = Path(__file__).parents[1]
POLL_S = 0.02
BARE_LOOP = "aiokafka with no model"


def compare_pipelines(address: str, folder: Path, rows: np.ndarray, messages: int, window_s: float, runs: int) -> None:
    quix, width = [quix_python(), "-m", "benchmarks.quix_peer"], rows.shape[1]
    raw, scaled = Pipeline(address, folder), Pipeline(address, folder)
    few = messages // 4
    # Rounding keeps the scaled messages about as short as the raw ones.
    for source, table, count in ((raw, rows, messages), (scaled, standardised(rows).round(2), few)):
        source.create()
        fill(source, table, count, keys=1)
    bare_loop = [sys.executable, "-m", "benchmarks.bare_loop"]
    contenders = {
        "Argand": (raw, messages, None, []),
        BARE_LOOP: (raw, messages, bare_loop, [COMMIT_INTERVAL_S + BACKLOG_EXTRA_S, MAX_TRANSACTION_RECORDS]),
        "Quix Streams with MiniSom": (scaled, few, quix, ["minisom", width]),
        "Quix Streams with DBSTREAM": (scaled, few, quix, ["dbstream", width]),
    }
    costs = {name: [] for name in contenders}
    for _ in range(runs):
        for name, contender in contenders.items():
            costs[name].append(_run(*contender, window_s))
    argand, bare = costs.pop("Argand"), costs.pop(BARE_LOOP)
    print_race("Kafka to Kafka, against Quix Streams", argand, costs, 4)
    print_race("Kafka to Kafka, against no model", argand, {BARE_LOOP: bare}, 0.5)


def _run(source: Pipeline, messages: int, peer: list | None, arguments: list, window_s: float) -> Cost:
    with Pipeline(source.address, source.folder, prints_logs=False) as pipeline:
        pipeline.input = source.input
        pipeline.create(pipeline.output)
        if peer is None:
            process = pipeline.serve().process
        else:
            command = [*peer, pipeline.address, pipeline.group, pipeline.input, pipeline.output, *arguments]
            process = subprocess.Popen(list(map(str, command)), cwd=ROOT, stdout=sys.stderr)
        try:
            cost = _between_commits(pipeline, process, messages, window_s)
        finally:
            process.kill()
            process.wait()
        pipeline.admin.delete_topics([pipeline.output])[pipeline.output].result()
        return cost


def _between_commits(pipeline: Pipeline, process: subprocess.Popen, messages: int, window_s: float) -> Cost:
    """The commit that ends the backlog is left out, since it may have waited for more."""
    commits, last_offset, deadline_s = [], 0, time.monotonic() + PATIENCE_S
    # A read_committed client would wait for as long as a transaction holds newer offsets.
    with pipeline.consumer(**{"isolation.level": "read_uncommitted"}) as consumer:
        while not commits or commits[-1][2] - commits[0][2] < window_s:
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
    if len(commits) < 2:
        raise RuntimeError(f"the backlog is too short to time this: {process.args}")
    return Cost.of(*np.subtract(commits[-1], commits[0]))
