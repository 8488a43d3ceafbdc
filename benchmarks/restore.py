"""Time `ctl export` on real Kafka, and a restore after a clean stop, for fleets of several sizes.

python -m benchmarks.restore [--runs N]

Each fleet has first had 300,000 simulated readings. A restore is timed from the process's start to its first result.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.backlog import encoded, fill
from benchmarks.measuring import load_features, peak_megabytes, spread
from benchmarks.tables import print_table
from tests.kafka.broker import LocalKafka
from tests.kafka.harness import Pipeline
from tests.support import run_argand

MESSAGES = 300_000
FLEETS = [(1, "topic"), (100, "topic"), (10_000, "topic"), (100, "key"), (1000, "key")]  # machines, and --map-per


def seconds_of(action: Callable[[], object]) -> float:
    began_s = time.monotonic()
    action()
    return time.monotonic() - began_s


def measure(pipeline: Pipeline, machines: int, map_per: str, runs: int) -> list[str]:
    """Return the table's row for one fleet."""
    values, option, file = encoded(load_features(None)), f"--map-per={map_per}", pipeline.folder / "exported.argand"
    names = [f"--brokers={pipeline.address}", f"--output-topic={pipeline.output}", f"--group={pipeline.group}"]
    pipeline.create()
    fill(pipeline, values, MESSAGES, machines)
    pipeline.serve(option).wait_mapped(MESSAGES)
    exports_s, restores_s = [], []
    for _ in range(runs):
        file.unlink(missing_ok=True)
        exports_s.append(seconds_of(lambda: run_argand("ctl", "export", file, *names).check_returncode()))
        pipeline.replicas[-1].stop()
        fill(pipeline, values, 1, 1)
        restores_s.append(seconds_of(lambda: pipeline.serve(option).wait_mapped(1)))
    sizes = file.stat().st_size / 1e6, peak_megabytes(pipeline.replicas[-1].process.pid)
    return [f"{machines:,}", map_per, spread(exports_s, 1), spread(restores_s, 1), *(f"{mb:,.1f}" for mb in sizes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs, table = parser.parse_args().runs, []
    with tempfile.TemporaryDirectory() as folder, LocalKafka(Path(folder, "kafka")) as broker:
        for machines, map_per in FLEETS:
            with Pipeline(broker.address, Path(folder), prints_logs=False) as pipeline:
                table.append(measure(pipeline, machines, map_per, runs))
    header = ["Machines", "A map for each", "Export, s", "Restore, s", "File, MB", "Peak MB of the restored replica"]
    print_table("Export and restore, with 16 simulated sensors", header, table)


if __name__ == "__main__":
    main()
