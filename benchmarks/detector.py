"""Score the detector on simulated pumps, and measure what it costs.

python -m benchmarks.detector
"""

import time
import timeit
from itertools import islice
from unittest.mock import patch

import numpy as np

from argand.model.novelty.detector import NoveltyDetector
from argand.model.novelty.verdicts import IncidentEvent
from argand.model.settings import ModelSettings
from argand.model.ticks import timeless_ticks
from argand.readings import pumps
from benchmarks.faults import judge

FLEET_READINGS, FLEET_SEEDS = 100_000, 10
FAULT_FROM, FAULT_SEEDS = 5000, 100


def openings(count: int, readings: int, seed: int, fault_from: int | None = None) -> list[tuple[int, IncidentEvent]]:
    rows = np.array([reading.values for reading in islice(pumps.simulate_pumps(count, seed, fault_from), readings)])
    events = judge(rows, np.full(readings, np.nan), count).events
    return [(row, incident) for row, incident in events if incident.event == "opened"]


def report_healthy_pumps() -> None:
    for count, stay in ((8, 60), (100, 60), (1, 60), (8, 600), (1, 600)):
        with patch.object(pumps, "MEAN_READINGS_IN_MODE", stay):
            incidents = np.mean([len(openings(count, FLEET_READINGS, seed)) for seed in range(FLEET_SEEDS)])
        print(
            f"{count} healthy pumps, switching every {stay}: {incidents:.1f} incidents in {FLEET_READINGS:,} readings"
        )


def report_bearing_fault() -> None:
    delays, once, named = [], 0, 0
    for seed in range(FAULT_SEEDS):
        opened = openings(8, 12_000, seed, FAULT_FROM)
        if own := [(row, each) for row, each in opened if row % 8 + 1 == pumps.FAULTY_PUMP and row >= FAULT_FROM]:
            delays.append((own[0][0] - FAULT_FROM) / 8)
            once += len(own) == 1
            named += pumps.SENSORS[own[0][1].findings[0].sensor] == "vibration_mm_s"
    print(
        f"Bearing fault, {FAULT_SEEDS} seeds: found in {len(delays)}, as one incident in {once}, "
        f"vibration first in {named}; median delay {np.median(delays):.0f} readings, longest {max(delays):.0f}"
    )


def report_cost(features: int) -> None:
    rows = np.random.default_rng(0).normal(size=(1_600_000 // features, features))
    machines, ticks = np.zeros(len(rows), np.int64), timeless_ticks(len(rows))
    detector = NoveltyDetector(features, ModelSettings())
    detector.add()
    batch_s = min(timeit.repeat(lambda: detector.step(rows, machines, ticks), timer=time.process_time, number=1))
    size = sum(array.nbytes for array in detector.state().values())
    print(f"{features:,} features: {batch_s / len(rows) * 1e6:.2f} µs a reading, and {size:,} bytes stored")


def main() -> None:
    for features in (4, 16, 64, 1024):
        report_cost(features)
    report_healthy_pumps()
    report_bearing_fault()


if __name__ == "__main__":
    main()
