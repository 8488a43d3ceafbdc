"""How long short commands take, once a first start has filled the caches."""

import resource
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np

from benchmarks.measuring import spread
from benchmarks.tables import print_table, verdict
from tests.support import ARGAND, write_csv

SMALL_FILE_ROWS = 1000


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


def _seconds(arguments: list) -> tuple[float, float]:
    cpu_s, wall_s = _children_cpu_s(), time.perf_counter()
    subprocess.run([*ARGAND, *arguments], check=True, capture_output=True)
    return _children_cpu_s() - cpu_s, time.perf_counter() - wall_s


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
