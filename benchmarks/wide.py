"""Time `argand map` on simulated fleets of many sizes and forms, and with the options that cost most.

python -m benchmarks.wide [--runs N] [CASE]...

Each case is timed on a file, less the time on the file's first third, which leaves out start-up and warm-up. One named
machine costs more than many, because its rows are held until it is clear that they need no sorting.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import json
from pyarrow import csv

from benchmarks.backlog import START_S
from benchmarks.commands import ROOT, seconds
from benchmarks.tables import Cost, print_costs

CELLS, MOST_ROWS = 6_000_000, 300_000
MODES, READINGS_A_STAY, GAP_SHARE = 3, 50, 0.2


class Fleet(NamedTuple):
    times_s: np.ndarray
    machines: np.ndarray
    values: np.ndarray

    def take(self, rows: slice | np.ndarray) -> "Fleet":
        return Fleet(*(column[rows] for column in self))


def simulate(features: int, machines: int, count: int) -> Fleet:
    """The machines report in turn, once a minute, and each goes round the same few modes."""
    random, (steps, numbers) = np.random.default_rng(0), np.divmod(np.arange(count), machines)
    modes = (steps // READINGS_A_STAY + numbers) % MODES
    values = random.normal(50, 10, (MODES, features))[modes] + random.normal(size=(count, features))
    return Fleet(START_S + 60 * steps, np.char.add("pump-", numbers.astype(str)), values.round(3))


def with_gaps(fleet: Fleet) -> Fleet:
    is_lost = np.random.default_rng(1).random(fleet.values.shape) < GAP_SHARE
    return fleet._replace(values=np.where(is_lost, np.nan, fleet.values))


def with_faults(fleet: Fleet) -> Fleet:
    """After the first third, one sensor of every machine drifts away for good."""
    values, start = fleet.values.copy(), len(fleet.values) // 3
    values[start:, 0] += np.linspace(100, 1000, len(values) - start).round(3)
    return fleet._replace(values=values)


def write_csv(fleet: Fleet, path: Path) -> None:
    sensors = {f"sensor_{j}": pa.array(column, mask=np.isnan(column)) for j, column in enumerate(fleet.values.T)}
    table = pa.table({"time": fleet.times_s.astype("datetime64[s]").astype(str), "machine": fleet.machines} | sensors)
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))


def write_by_machine(fleet: Fleet, path: Path) -> None:
    write_csv(fleet.take(np.argsort(fleet.machines, kind="stable")), path)


def write_messages(fleet: Fleet, path: Path) -> None:
    """A message leaves out the sensors that have no value."""
    messages = [
        {"ts": time_s, "machine": machine} | {f"sensor_{j}": value for j, value in enumerate(row) if value == value}
        for time_s, machine, row in zip(*(column.tolist() for column in fleet), strict=True)
    ]
    path.write_bytes(json.Encoder().encode_lines(messages))


class Case(NamedTuple):
    features: int = 16
    machines: int = 50
    options: tuple[str, ...] = ()
    change: Callable[[Fleet], Fleet] = lambda fleet: fleet
    write: Callable[[Fleet, Path], None] = write_csv


CASES = {
    "50 machines, 16 sensors": Case(),
    "4 sensors": Case(features=4),
    "256 sensors": Case(features=256, machines=5),
    "4,096 sensors": Case(features=4096, machines=1),
    "1 machine": Case(machines=1),
    "1,000 machines": Case(machines=1000),
    "10,000 machines": Case(machines=10_000),
    "grouped by machine": Case(write=write_by_machine),
    "empty cells": Case(change=with_gaps),
    "JSON Lines": Case(write=write_messages),
    "JSON Lines with absent sensors": Case(change=with_gaps, write=write_messages),
    "every machine in alarm": Case(change=with_faults),
    "--map-per key": Case(options=("--map-per=key",)),
    "--map-per key, 1,000 machines": Case(machines=1000, options=("--map-per=key",)),
    "--window 50": Case(options=("--window=50",)),
    "--with-values": Case(options=("--with-values",)),
    "--report": Case(options=("--report={folder}/report.html",)),
}


def time_case(case: Case, folder: Path, runs: int, code: Path) -> list[Cost]:
    count = min(max(CELLS // case.features, 6000), MOST_ROWS)
    fleet, short, long = case.change(simulate(case.features, case.machines, count)), folder / "short", folder / "long"
    case.write(fleet.take(slice(count // 3)), short)
    case.write(fleet, long)
    options = [option.format(folder=folder) for option in case.options]
    seconds(["map", short, *options], code)  # This fills the cache of compiled code.
    return [
        Cost.of(count - count // 3, *np.subtract(*(seconds(["map", path, *options], code) for path in (long, short))))
        for _ in range(runs)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--code", type=Path, default=ROOT, help="another checkout to time")
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"any of: {'; '.join(CASES)}")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        costs = {name: time_case(CASES[name], Path(folder), options.runs, options.code) for name in options.cases}
    print_costs("`argand map`", "Case", costs)


if __name__ == "__main__":
    main()
