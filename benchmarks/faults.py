"""Score Argand's alarms on labelled faults, beside those of a rolling Gaussian.

    python -m benchmarks.faults DATA

DATA may hold `faults/SET/*.csv.gz`, with an optional `ts` in ISO 8601, the sensors, and then a `label`: 1 for a fault,
0 for health and -1 for a row that is not scored. Each run starts cold, with a healthy lead-in of such rows.
It may also hold `skab/*/*.csv`, as the Skoltech Anomaly Benchmark (Katser and Kozitsin, 2020) publishes them, and
`streams/shuttle.csv.gz`. SKAB was not held out from tuning.

The scores:
  Caught            The share of faults for which an incident opens.
  False pages       The incidents that open on healthy rows, for 10,000 such rows.
  Page F1           2 · caught / (caught + faults + false pages), from the counts.
  Healthy in alarm  The share of healthy rows that are in alarm.
  Fault in alarm    The share of a fault's rows that are in alarm.
  Precision         The average precision of the novelty.

A figure for several sets is their mean. A single set can move by 0.1 or more with a small change to any constant.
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
from argand.model.novelty.verdicts import ALARM, Verdicts
from argand.model.settings import ModelSettings
from benchmarks.rolling_gaussian import rolling_gaussian
from benchmarks.tables import print_table
from benchmarks.ticks import ticks_of

HELD_OUT = ("batadal", "gasturbine", "smd", "steel", "temperature")
SIMULATED = ("batadal", "cmapss", "tep")
PLANTED = ("gasturbine", "room", "steel", "tetouan")  # These are real streams with simulated faults.
SHORTEST_FAULT, EARLIEST_WARNING = 3, 250  # These are in rows.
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


def average_precision(labels: np.ndarray, novelty: np.ndarray) -> float:
    """Return the mean, over the faulty rows, of the share of faulty rows among those that are at least as novel."""
    every, faulty = np.sort(-novelty[labels >= 0]), np.sort(-novelty[labels == 1])
    return float(np.mean(np.searchsorted(faulty, faulty, "right") / np.searchsorted(every, faulty, "right")))


class Tally(NamedTuple):
    faults: int
    caught: int
    false_pages: int
    healthy_rows: int
    healthy_in_alarm: float  # This is a share, and so is the next.
    fault_in_alarm: float
    precision: float


def tally(labels: np.ndarray, novelty: np.ndarray, is_alarm: np.ndarray) -> Tally:
    """A fault is caught if an incident opens during it, or in unscored rows just before it and is still open."""
    spans = np.flatnonzero(np.diff(np.r_[0, labels == 1, 0])).reshape(-1, 2)
    is_opening, is_healthy, caught = np.diff(np.r_[0, is_alarm]) == 1, labels == 0, []
    for start, end in spans[spans[:, 1] - spans[:, 0] >= SHORTEST_FAULT]:
        last_scored = np.flatnonzero(labels[:start] >= 0).max(initial=-1)
        first = max(last_scored + 1, start - EARLIEST_WARNING) if is_alarm[start] else start
        caught.append(is_opening[first : end + SHORTEST_FAULT].any())
    found = np.mean([is_alarm[start:end].mean() for start, end in spans]) if len(spans) else np.nan
    precision = average_precision(labels, novelty) if len(spans) else np.nan
    counts = len(caught), sum(caught), is_opening[is_healthy].sum(), is_healthy.sum()
    return Tally(*counts, is_alarm[is_healthy].mean(), found, precision)


def figures(runs: list[Tally]) -> list[float]:
    """Pool a set's counts, and take the mean of its runs' shares."""
    faults, caught, false_pages, healthy_rows = np.sum(runs, axis=0)[:4]
    f1 = 2 * caught / (caught + faults + false_pages)
    return [f1, caught / faults, 10_000 * false_pages / healthy_rows, *np.nanmean(runs, axis=0)[4:]]


def summarise(name: str, sets: list[list[float]]) -> list[str]:
    f1, caught, pages, false, found, precision = np.mean(sets, axis=0)
    return [name, f"{f1:.2f}", f"{caught:.2f}", f"{pages:.1f}", f"{false:.1%}", f"{found:.2f}", f"{precision:.2f}"]


def report_sets(paths: list[Path]) -> None:
    runs = defaultdict(list)
    for path in paths:
        runs[path.parent.name].append(read_run(path))
    header = ["Sets", "Page F1", "Caught", "False pages", "Healthy in alarm", "Fault in alarm", "Precision"]
    groups = {name: [name] for name in runs} | {
        "Real faults": [name for name in runs if name not in SIMULATED + PLANTED],
        "Simulated plants": [name for name in runs if name in SIMULATED],
        "Planted faults": [name for name in runs if name in PLANTED],
        "Tuned on": [name for name in runs if name not in HELD_OUT],
        "Held out": [name for name in runs if name in HELD_OUT],
        "All": list(runs),
    }
    for contender, watch in CONTENDERS.items():
        sets = {name: figures([tally(run.labels, *watch(run)) for run in each]) for name, each in runs.items()}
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
