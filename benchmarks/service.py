"""Measure the service's CPU time and memory while it clears a backlog on real Kafka.

python -m benchmarks.service [--data FILE.csv.gz] [--keys N] [--partitions N] [--replicas N] [-- SERVE OPTIONS]

The maps start new, which is when they cost most. The replicas and the broker share the machine's cores.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.backlog import Figures, clear_backlog, encoded, fill
from benchmarks.measuring import load_features, spread
from tests.kafka.broker import LocalKafka
from tests.kafka.harness import Pipeline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a CSV file of features; by default, 16 simulated ones")
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--keys", type=int, default=1)
    parser.add_argument("--partitions", type=int, default=1)
    parser.add_argument("--replicas", type=int, default=1)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("serve_options", nargs="*")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, LocalKafka(Path(folder, "kafka")) as broker:
        source = Pipeline(broker.address, Path(folder))
        source.create(partitions=options.partitions)
        fill(source, encoded(load_features(options.data)), options.messages, options.keys)
        runs = [
            clear_backlog(source, options.messages, options.replicas, options.serve_options)
            for _ in range(options.runs)
        ]
    for name, figures in zip(Figures._fields, zip(*runs, strict=True), strict=True):
        print(f"{name.replace('_', ' ')}: {spread(figures)}")


if __name__ == "__main__":
    main()
