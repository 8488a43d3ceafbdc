"""Compare Argand with the pipelines that a user might build instead, and with its own targets.

python -m benchmarks.compare --data pendigits.csv.gz [--only PART]... [--quick]

Each figure is a median with its range, of five runs, or three for files and first starts. Contenders take turns, and a
ratio is taken within each round. The peers get input that is already scaled, and OpenBLAS runs with one thread. The
modules model_race, kafka_race, file_race, responsiveness and starting describe the parts.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.file_race import compare_files
from benchmarks.kafka_race import compare_pipelines
from benchmarks.measuring import load_features
from benchmarks.model_race import compare_models
from benchmarks.responsiveness import report_idle, report_latency
from benchmarks.starting import report_first_starts, report_starts
from tests.kafka.broker import LocalKafka
from tests.registry import MockRegistry

BROKER_PARTS = ("kafka", "latency", "idle")
PARTS = ("model", "files", "start", "first-start", *BROKER_PARTS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a CSV file of features; by default, 16 simulated ones")
    parser.add_argument("--only", action="append", choices=PARTS, help="run this part; repeatable")
    parser.add_argument("--quick", action="store_true", help="one short run of each, to see that it works")
    options = parser.parse_args()
    parts, rows = set(options.only or PARTS), load_features(options.data)
    runs, learned, backlog, window_s = (1, 3000, 1_000_000, 0.9) if options.quick else (5, 20_000, 3_000_000, 3.5)
    print(f"Median (range) of {runs} runs, on {rows.shape[1]} features.\n", flush=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if "model" in parts:
            compare_models(rows, learned, runs)
        if "files" in parts:
            compare_files(folder, rows, 15 * learned, min(runs, 3))
        if "start" in parts:
            report_starts(folder, rows, runs)
        if "first-start" in parts:
            report_first_starts(folder, rows, min(runs, 3))
        if parts.isdisjoint(BROKER_PARTS):
            return
        with LocalKafka(folder / "kafka", {"log.segment.delete.delay.ms": 1000}) as broker, MockRegistry() as registry:
            if "kafka" in parts:
                compare_pipelines(broker.address, folder, registry, rows, backlog, window_s, runs)
            if "latency" in parts:
                report_latency(broker.address, folder, rows, window_s, runs)
            if "idle" in parts:
                report_idle(broker.address, folder, rows, window_s, runs)


if __name__ == "__main__":
    # OpenBLAS reads these as it loads, so they take a new process. The contenders inherit them.
    best = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    if (best := best | {"OPENBLAS_NUM_THREADS": "1"}) != dict(os.environ):
        os.execve(sys.executable, sys.orig_argv, best)
    main()
