"""Alarms on labelled faults, beside a rolling Gaussian's. Every run starts cold.

python -m benchmarks.faults DATA

DATA may hold `faults/SET/*.csv.gz`, with an optional `ts` in ISO 8601, the sensors, and then a `label`: 1 for a fault,
0 for health and -1 for a row that is not scored. Each run begins with a healthy lead-in of such rows.
It may also hold `skab/*/*.csv`, as the Skoltech Anomaly Benchmark publishes them, and `streams/shuttle.csv.gz`.
"""

import argparse
import csv
import gzip
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from argand.model.novelty.detector import NoveltyDetector
from argand.model.novelty.protocol import ALARM, Verdicts
from argand.model.settings import ModelSettings
from benchmarks.rolling_gaussian import rolling_gaussian
from benchmarks.tables import print_table
from benchmarks.ticks import ticks_of

HELD_OUT = ("batadal", "room")
SKAB_LEAD_IN, SHUTTLE_LEAD_IN = 400, 1000


class Run(NamedTuple):
    rows: np.ndarray
    times_ms: np.ndarray
    labels: np.ndarray


Judged = tuple[np.ndarray, np.ndarray]  # each row's novelty, and whether it is in alarm


def judge(rows: np.ndarray, times_ms: np.ndarray, machines: int = 1, **settings: object) -> Verdicts:
    """Watch `machines` that take turns."""
    detector = NoveltyDetector(rows.shape[1], ModelSettings(**settings))
    for _ in range(machines):
        detector.add()
    senders = np.arange(len(rows)) % machines
    return detector.step(rows, senders, ticks_of(times_ms, senders))


def argand(run: Run, **settings: object) -> Judged:
    verdicts = judge(run.rows, run.times_ms, **settings)
    return verdicts.novelty, verdicts.status == ALARM


def gaussian(run: Run) -> Judged:
    novelty = rolling_gaussian(run.rows)
    return novelty, novelty >= 1


CONTENDERS: dict[str, Callable[[Run], Judged]] = {
    "Argand": argand,
    "Argand, with the lead-in as `--warm-up`": lambda run: argand(run, warm_up=int(np.argmax(run.labels >= 0))),
    "Argand, `--sensitivity 0.5`": lambda run: argand(run, sensitivity=0.5),
    "Argand, `--sensitivity 2`": lambda run: argand(run, sensitivity=2),
    "Rolling Gaussian": gaussian,
}


def read_run(path: Path) -> Run:
    with gzip.open(path, "rt") as file:
        header, *lines = csv.reader(file)
    cells, has_time = np.array(lines), header[0] == "ts"
    times_ms = cells[:, 0].astype("datetime64[ms]").astype(float) if has_time else np.full(len(cells), np.nan)
    numbers = np.where(cells == "", "nan", cells)[:, int(has_time) :].astype(float)
    return Run(numbers[:, :-1], times_ms, numbers[:, -1])


def read_skab(path: Path) -> Run:
    table = np.loadtxt(path, delimiter=";", skiprows=1, usecols=range(1, 10))
    table[:SKAB_LEAD_IN, -1] = -1
    return Run(table[:, :-1], np.full(len(table), np.nan), table[:, -1])


def roc_area(labels: np.ndarray, novelty: np.ndarray) -> float:
    """Return the chance that a faulty row is more novel than a healthy one, with ties as half."""
    healthy, faulty = np.sort(novelty[labels == 0]), novelty[labels == 1]
    below = np.searchsorted(healthy, faulty, "left") + np.searchsorted(healthy, faulty, "right")
    return float(below.mean() / 2 / len(healthy))


def figures(labels: np.ndarray, novelty: np.ndarray, is_alarm: np.ndarray) -> list[float]:
    """Return the share of each fault in alarm, that of the healthy rows, their rate of openings, and the ROC area."""
    faults = [
        span for span in np.split(np.arange(len(labels)), np.flatnonzero(np.diff(labels)) + 1) if labels[span[0]] == 1
    ]
    is_opening = is_alarm & ~np.r_[False, is_alarm[:-1]]
    found = np.mean([is_alarm[span].mean() for span in faults]) if faults else np.nan
    area = roc_area(labels, novelty) if faults else np.nan
    return [found, is_alarm[labels == 0].mean(), is_opening[labels == 0].mean(), area]


def mean_of(table: np.ndarray) -> np.ndarray:
    """Leave out the figures that a run without faults lacks."""
    return np.ma.masked_invalid(table).mean(axis=0).filled(np.nan)


def summarise(name: str, sets: list[np.ndarray]) -> list[str]:
    found, false, pages, area = mean_of(np.array([mean_of(runs) for runs in sets]))
    worst = max(runs[:, 1].max() for runs in sets)
    return [name, f"{found:.3f}", f"{false:.1%}", f"{worst:.1%}", f"{pages * 10_000:.1f}", f"{area:.3f}"]


def report_sets(paths: list[Path]) -> None:
    runs = defaultdict(list)
    for path in paths:
        runs[path.parent.name].append(read_run(path))
    header = ["Sets", "A fault's rows in alarm", "Healthy rows", "Worst run", "False pages in 10,000", "ROC area"]
    for contender, watch in CONTENDERS.items():
        sets = {name: np.array([figures(run.labels, *watch(run)) for run in each]) for name, each in runs.items()}
        groups = {name: [name] for name in sets} | {
            "Developed on": [name for name in sets if name not in HELD_OUT],
            "Held out": [name for name in sets if name in HELD_OUT],
            "All": list(sets),
        }
        lines = [summarise(group, [sets[name] for name in names]) for group, names in groups.items() if names]
        print_table(contender, header, lines)


def report_skab(paths: list[Path]) -> None:
    runs = [read_skab(path) for path in paths]
    judged = [argand(run) for run in runs]
    area = np.mean([roc_area(run.labels, novelty) for run, (novelty, _) in zip(runs, judged, strict=True)])
    labels, is_alarm = np.concatenate([run.labels for run in runs]), np.concatenate([alarms for _, alarms in judged])
    f1 = 2 * is_alarm[labels == 1].sum() / ((labels == 1).sum() + is_alarm[labels >= 0].sum())
    print(f"SKAB, {len(runs)} runs: ROC area {area:.3f}, F1 {f1:.3f}, false alarms {is_alarm[labels == 0].mean():.1%}")


def report_shuttle(run: Run) -> None:
    run.labels[:SHUTTLE_LEAD_IN] = -1
    print(f"Shuttle: ROC area {roc_area(run.labels, argand(run)[0]):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    runs, experiments = sorted(data.glob("faults/*/*.csv.gz")), sorted(data.glob("skab/*/*.csv"))
    if not runs and not experiments:
        parser.error(f"{data} has neither faults/ nor skab/")
    if runs:
        report_sets(runs)
    if experiments:
        report_skab(experiments)
    if (shuttle := data / "streams" / "shuttle.csv.gz").exists():
        report_shuttle(read_run(shuttle))


if __name__ == "__main__":
    main()
