"""How long a first start takes beside the last release's, and short commands once the caches are full."""

import os
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measuring import spread
from benchmarks.tables import print_table, verdict
from tests.support import ARGAND, write_csv

SMALL_FILE_ROWS = 1000
ROOT, RELEASE = Path(__file__).parents[1], "f8b94c9"


def report_starts(folder: Path, rows: np.ndarray, runs: int) -> None:
    small = write_csv(folder / "small.csv", rows[:SMALL_FILE_ROWS])
    commands = {
        f"`argand map` on {SMALL_FILE_ROWS:,} rows": (["map", small], 1.5),
        "`argand --help`": (["--help"], 0.4),
    }
    rounds = [[_seconds(arguments) for arguments, _ in commands.values()] for _ in range(1 + runs)][1:]
    table = []
    for (name, (_, target_s)), (cpu_s, wall_s) in zip(commands.items(), np.transpose(rounds, (1, 2, 0)), strict=True):
        is_met = statistics.median(wall_s) <= target_s
        table.append([name, spread(cpu_s, 2), spread(wall_s, 2), f"{target_s} s: {verdict(is_met)}"])
    print_table("A second start", ["Command", "CPU seconds", "Wall seconds", "Target"], table)


def report_first_starts(folder: Path, rows: np.ndarray, runs: int) -> None:
    """Each has an empty cache. The release comes out of git, and runs on the libraries that are installed."""
    small, released = write_csv(folder / "small.csv", rows[:SMALL_FILE_ROWS]), folder / "released"
    archive = subprocess.run(["git", "archive", RELEASE, "service"], cwd=ROOT, check=True, capture_output=True).stdout
    released.mkdir()
    subprocess.run(["tar", "-x", "-C", released], input=archive, check=True)

    def first_start(code: Path) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as cache:
            return _seconds(["map", small], {"PYTHONPATH": str(code / "service"), "NUMBA_CACHE_DIR": cache})

    now, then = np.transpose([[first_start(code) for code in (ROOT, released)] for _ in range(runs)], (1, 2, 0))
    table = [[name, spread(cpu_s, 1), spread(wall_s, 1)] for name, (cpu_s, wall_s) in (("This", now), ("0.1.0", then))]
    print_table("A first start of `argand map`", ["Code", "CPU seconds", "Wall seconds"], table)
    shares = now[1] / then[1]
    print(f"- It takes {spread(shares, 2)} of the time. Target ≤ 0.6: {verdict(statistics.median(shares) <= 0.6)}.")


def _seconds(arguments: list, variables: dict | None = None) -> tuple[float, float]:
    cpu_s, wall_s = _children_cpu_s(), time.perf_counter()
    subprocess.run([*ARGAND, *arguments], check=True, capture_output=True, env=os.environ | (variables or {}))
    return _children_cpu_s() - cpu_s, time.perf_counter() - wall_s


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
