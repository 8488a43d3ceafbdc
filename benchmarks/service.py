"""Kafka to Kafka: the service's CPU time and memory while it clears a backlog.

python -m benchmarks.service [--data FILE.csv.gz] [--messages N] [--runs N]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measuring import cpu_seconds, load_features, peak_megabytes, spread
from tests.kafka.broker import LocalKafka
from tests.kafka.harness import Pipeline, as_messages


def clear_backlog(pipeline: Pipeline, rows: np.ndarray, messages: int) -> tuple[float, float, float]:
    """Messages a CPU-second, messages a second, and peak megabytes. Start-up is counted in the last only."""
    pipeline.create()
    for start in range(0, messages, 50_000):
        pipeline.produce(as_messages(rows[np.arange(start, min(start + 50_000, messages)) % len(rows)]))
    replica = pipeline.serve().wait_ready()
    pid = replica.process.pid
    done, cpu_s, wall_s = replica.count(), cpu_seconds(pid), time.monotonic()
    while replica.count() < messages:
        time.sleep(0.1)
    measured = messages - done
    return measured / (cpu_seconds(pid) - cpu_s), measured / (time.monotonic() - wall_s), peak_megabytes(pid)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a CSV file of features; by default, 16 simulated ones")
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    rows, runs = load_features(options.data), []
    with tempfile.TemporaryDirectory() as folder, LocalKafka(Path(folder, "kafka")) as broker:
        for _ in range(options.runs):
            with Pipeline(broker.address, Path(folder), prints_logs=False) as pipeline:
                runs.append(clear_backlog(pipeline, rows, options.messages))
    for name, figures in zip(
        ("messages a CPU-second", "messages a second", "peak MB"), zip(*runs, strict=True), strict=True
    ):
        print(f"{name}: {spread(figures)}")


if __name__ == "__main__":
    main()
