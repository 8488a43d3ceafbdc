"""Novelty and alarms on labelled faults and on simulated pumps, with the default settings.

python -m benchmarks.faults DATA

DATA may hold `skab/*/*.csv`, as the Skoltech Anomaly Benchmark publishes them, and `streams/shuttle.csv.gz`, with
features and then a 0 or 1 `label`. A set that is missing is skipped.
"""

import argparse
import time
import timeit
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np

from argand.model.novelty.detector import NoveltyDetector
from argand.model.novelty.loop import WARM_UP
from argand.model.novelty.protocol import ALARM, Verdicts
from argand.readings import pumps

SHUTTLE_UNSCORED_ROWS = 1000
FLEET_READINGS, FLEET_SEEDS = 100_000, 10
FAULT_FROM, FAULT_SEEDS = 5000, 100


def judge(rows: np.ndarray, machines: int = 1) -> Verdicts:
    """Watch `machines` that take turns, from a cold start."""
    watch = NoveltyDetector(rows.shape[1])
    for _ in range(machines):
        watch.add()
    return watch.step(rows, np.arange(len(rows)) % machines, np.full(len(rows), np.nan))


def incidents(verdicts: Verdicts) -> int:
    return sum(incident.opened for _, incident in verdicts.events)


def roc_area(is_faulty: np.ndarray, novelty: np.ndarray) -> float:
    """Return the chance that a faulty row is more novel than a healthy one, with ties as half."""
    healthy, faulty = np.sort(novelty[~is_faulty]), novelty[is_faulty]
    below = np.searchsorted(healthy, faulty, "left") + np.searchsorted(healthy, faulty, "right")
    return float(below.mean() / 2 / len(healthy))


def simulated(count: int, readings: int, seed: int, fault_from: int | None = None) -> np.ndarray:
    return np.array([reading.values for reading in islice(pumps.simulate_pumps(count, seed, fault_from), readings)])


def report_skab(paths: list[Path]) -> None:
    areas, truths, alarms = [], [], []
    for path in paths:
        table = np.loadtxt(path, delimiter=";", skiprows=1, usecols=range(1, 10))
        verdicts, truth = judge(table[:, :-1]), table[WARM_UP:, -1] == 1
        areas.append(roc_area(truth, verdicts.novelty[WARM_UP:]))
        truths.append(truth)
        alarms.append(verdicts.status[WARM_UP:] == ALARM)
    truth, alarm = np.concatenate(truths), np.concatenate(alarms)
    f1 = 2 * (truth & alarm).sum() / (truth.sum() + alarm.sum())
    print(
        f"SKAB, {len(paths)} experiments: ROC area {np.mean(areas):.3f}, F1 {f1:.3f}, "
        f"false alarms {alarm[~truth].mean():.1%}, missed {1 - alarm[truth].mean():.1%}"
    )


def report_shuttle(path: Path) -> None:
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    verdicts = judge(table[:, :-1])
    area = roc_area(table[SHUTTLE_UNSCORED_ROWS:, -1] == 1, verdicts.novelty[SHUTTLE_UNSCORED_ROWS:])
    print(f"Shuttle: ROC area {area:.3f}, {incidents(verdicts)} incidents")


def report_healthy_pumps() -> None:
    for count, stay in ((8, 60), (100, 60), (1, 60), (8, 600), (1, 600)):
        with patch.object(pumps, "MEAN_READINGS_IN_MODE", stay):
            runs = [judge(simulated(count, FLEET_READINGS, seed), count) for seed in range(FLEET_SEEDS)]
        print(
            f"{count} healthy simulated pumps, switching every {stay}: "
            f"{np.mean([incidents(run) for run in runs]):.1f} incidents in {FLEET_READINGS:,} readings"
        )


def report_bearing_fault() -> None:
    delays, once, named = [], 0, 0
    for seed in range(FAULT_SEEDS):
        events = judge(simulated(8, 12_000, seed, FAULT_FROM), 8).events
        own = [(row, incident) for row, incident in events if row % 8 + 1 == pumps.FAULTY_PUMP and row >= FAULT_FROM]
        if own:
            delays.append((own[0][0] - FAULT_FROM) / 8)
            once += len(own) == 1
            named += pumps.SENSORS[own[0][1].strangeness.argmax()] == "vibration_mm_s"
    print(
        f"Simulated bearing fault, {FAULT_SEEDS} seeds: found in {len(delays)}, as one incident in {once}, "
        f"vibration first in {named}; median delay {np.median(delays):.0f} readings, longest {max(delays):.0f}"
    )


def report_cost() -> None:
    rows, machines = np.random.default_rng(0).normal(size=(100_000, 16)), np.zeros(100_000, np.int64)
    watch = NoveltyDetector(16)
    watch.add()
    batch_s = min(timeit.repeat(lambda: watch.step(rows, machines, rows[:, 0]), timer=time.process_time, number=1))
    singles = iter(rows[:, None])
    first = machines[:1]
    single_s = min(timeit.repeat(lambda: watch.step(next(singles), first, rows[0, :1]), number=200, repeat=100)) / 200
    size = sum(array.nbytes for array in watch.state().values())
    print(f"16 features: {batch_s / len(rows) * 1e6:.2f} µs a reading, {single_s * 1e6:.1f} µs alone, {size:,} bytes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    if experiments := sorted(data.glob("skab/*/*.csv")):
        report_skab(experiments)
    if (shuttle := data / "streams" / "shuttle.csv.gz").exists():
        report_shuttle(shuttle)
    report_healthy_pumps()
    report_bearing_fault()
    report_cost()


if __name__ == "__main__":
    main()
