"""Time Argand's Kohonen map and MiniSom's, each with 12 × 12 neurons.

python -m benchmarks.kohonen [CSV]
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from minisom import MiniSom

from argand.model.kohonen import KohonenMap
from argand.model.map.online_map import OnlineMap
from argand.model.settings import ModelSettings
from benchmarks.measuring import load_features, spread

SIDE, RADIUS, RATE = 12, 4.0, 0.5
ROWS, RUNS = 10_000, 5


def minisom(rows: np.ndarray) -> None:
    MiniSom(SIDE, SIDE, rows.shape[1], sigma=RADIUS, learning_rate=RATE, random_seed=0).train(rows, len(rows))


def like_minisom(rows: np.ndarray) -> KohonenMap:
    half = len(rows) / 2
    return KohonenMap(
        (SIDE, SIDE),
        rows.shape[1],
        learning_rate=lambda n: RATE / (1 + n / half),
        radius=lambda n: RADIUS / (1 + n / half),
    )


def one_pass(rows: np.ndarray) -> None:
    like_minisom(rows).learn_pass(rows)


def one_by_one(rows: np.ndarray) -> None:
    kohonen_map = like_minisom(rows)
    for row in rows:
        kohonen_map.learn_one(row)


def service(rows: np.ndarray) -> None:
    OnlineMap(ModelSettings(rule="kohonen"), rows.shape[1], is_complex=False).step(rows)


def microseconds(learn: Callable[[np.ndarray], None], rows: np.ndarray) -> float:
    start = time.process_time()
    learn(rows)
    return (time.process_time() - start) / len(rows) * 1e6


def main() -> None:
    rows = load_features(Path(sys.argv[1]) if len(sys.argv) > 1 else None)[:ROWS]
    learners = {
        "MiniSom.train": minisom,
        "KohonenMap.learn_pass": one_pass,
        "KohonenMap.learn_one": one_by_one,
        "--rule kohonen, with scaling and clusters": service,
    }
    print(f"CPU microseconds a reading, {len(rows):,} rows of {rows.shape[1]} features, median (range) of {RUNS} runs")
    for name, learn in learners.items():
        learn(rows[:100])  # compiling is not timed
        print(f"{name}: {spread([microseconds(learn, rows) for _ in range(RUNS)], 1)}")


if __name__ == "__main__":
    main()
