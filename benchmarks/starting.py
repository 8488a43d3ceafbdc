"""This module times a first start beside the last release's, and short commands once the caches are full."""

import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.commands import RELEASE, ROOT, released_code, seconds
from benchmarks.measuring import spread
from benchmarks.tables import print_table, verdict
from tests.support import write_csv

SMALL_FILE_ROWS = 1000


def report_starts(folder: Path, rows: np.ndarray, runs: int) -> None:
    small = write_csv(folder / "small.csv", rows[:SMALL_FILE_ROWS])
    commands = {
        f"`argand map` on {SMALL_FILE_ROWS:,} rows": (["map", small], 1.5),
        "`argand --help`": (["--help"], 0.4),
    }
    rounds = [[seconds(arguments) for arguments, _ in commands.values()] for _ in range(1 + runs)][1:]
    table = []
    for (name, (_, target_s)), (cpu_s, wall_s) in zip(commands.items(), np.transpose(rounds, (1, 2, 0)), strict=True):
        is_met = statistics.median(wall_s) <= target_s
        table.append([name, spread(cpu_s, 2), spread(wall_s, 2), f"{target_s} s: {verdict(is_met)}"])
    print_table("A second start", ["Command", "CPU seconds", "Wall seconds", "Target"], table)


def report_first_starts(folder: Path, rows: np.ndarray, runs: int) -> None:
    """Time starts that have an empty cache, and so compile the model."""
    small, codes = write_csv(folder / "small.csv", rows[:SMALL_FILE_ROWS]), (ROOT, released_code())

    def first_start(code: Path) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as cache:
            return seconds(["map", small], code, NUMBA_CACHE_DIR=cache)

    now, then = np.transpose([[first_start(code) for code in codes] for _ in range(runs)], (1, 2, 0))
    table = [[name, spread(cpu_s, 1), spread(wall_s, 1)] for name, (cpu_s, wall_s) in (("This", now), (RELEASE, then))]
    print_table("A first start of `argand map`", ["Code", "CPU seconds", "Wall seconds"], table)
    shares = now[1] / then[1]
    print(f"- It takes {spread(shares, 2)} of the time. Target ≤ 1: {verdict(statistics.median(shares) <= 1)}.")
