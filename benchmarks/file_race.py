"""This module times `argand map` on each form of file, beside the last release.

The time of a short file is subtracted, which leaves start-up out.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec import json
from pyarrow import csv, parquet

from benchmarks.backlog import START_S
from benchmarks.commands import RELEASE, ROOT, released_code, seconds
from benchmarks.tables import Cost, print_costs, print_ratio

SHORT_ROWS, MACHINES = 2000, 50


def compare_files(folder: Path, rows: np.ndarray, count: int, runs: int) -> None:
    short, long = (write_forms(folder / f"rows-{each}", rows, each) for each in (SHORT_ROWS, SHORT_ROWS + count))
    codes = {"now": ROOT, RELEASE: released_code()}
    for code in codes.values():  # This fills the caches of compiled code.
        for path in short.values():
            seconds(["map", path], code)
    costs = {f"{form}, {version}": [] for form in long for version in codes}
    for _ in range(runs):
        for form in long:
            for version, code in codes.items():
                taken = np.subtract(seconds(["map", long[form]], code), seconds(["map", short[form]], code))
                costs[f"{form}, {version}"].append(Cost.of(count, *taken))
    print_costs("`argand map`", "File", costs)
    for form in long:
        print_ratio(f"{form}, against {RELEASE}", costs[f"{form}, now"], costs[f"{form}, {RELEASE}"], 2.5)


def write_forms(folder: Path, rows: np.ndarray, count: int) -> dict[str, Path]:
    folder.mkdir()
    values, numbers = np.resize(rows, (count, rows.shape[1])), np.arange(count)
    sensors = {f"sensor_{j}": column for j, column in enumerate(values.T)}
    times = (START_S + 60 * (numbers // MACHINES)).astype("datetime64[s]").astype(str)
    fleet = {"time": times, "machine": [f"pump-{number}" for number in numbers % MACHINES]} | sensors
    unquoted = csv.WriteOptions(quoting_style="none")
    csv.write_csv(pa.table(sensors), folder / "plain.csv", unquoted)
    csv.write_csv(pa.table(fleet), folder / "fleet.csv", unquoted)
    parquet.write_table(pa.table(sensors), folder / "plain.parquet")
    (folder / "plain.jsonl").write_bytes(json.Encoder().encode_lines([{"features": row} for row in values.tolist()]))
    return {
        "CSV": folder / "plain.csv",
        "Parquet": folder / "plain.parquet",
        f"CSV with times and {MACHINES} machines": folder / "fleet.csv",
        "JSON Lines": folder / "plain.jsonl",
    }
