"""This module times the models alone, in this process. Each gets its input in the form that it prefers.

Each learns 2,000 rows untimed, and is then timed on the rows that follow. MiniSom has 12 × 12 neurons. River has no
batched form of KMeans or DBSTREAM, so Argand's batched figure is compared with their `learn_one`.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from river.cluster import KMeans

from argand import StreamMap
from benchmarks.mappers import new_dbstream, new_minisom, standardised
from benchmarks.tables import Cost, print_costs, print_ratio

WARM_UP_ROWS = 2000
DIGITS = 10


def compare_models(rows: np.ndarray, count: int, runs: int) -> None:
    raw = np.resize(rows, (WARM_UP_ROWS + count, rows.shape[1]))
    scaled = standardised(raw)
    raw_dicts, scaled_dicts = ([dict(enumerate(row)) for row in table.tolist()] for table in (raw, scaled))
    contenders = {
        "Argand learn_many": (lambda: StreamMap().learn_many, raw),
        "Argand learn_one": (lambda: partial(_one_by_one, StreamMap()), raw_dicts),
        "MiniSom train": (lambda: partial(_train, new_minisom(scaled, 0)), scaled),
        "MiniSom update": (lambda: partial(_update, new_minisom(scaled, 0)), scaled),
        "DBSTREAM": (lambda: partial(_one_by_one, new_dbstream(raw.shape[1])), scaled_dicts),
        "KMeans": (lambda: partial(_one_by_one, KMeans(n_clusters=DIGITS, seed=0)), scaled_dicts),
        "Argand asked": (lambda: partial(_ask_then_learn, StreamMap()), raw_dicts),
        "KMeans asked": (lambda: partial(_ask_then_learn, KMeans(n_clusters=DIGITS, seed=0)), scaled_dicts),
    }
    for new_learner, stream in contenders.values():  # loads compiled code
        new_learner()(stream[: 2 * WARM_UP_ROWS])
    costs = {name: [] for name in contenders}
    for _ in range(runs):
        for name, (new_learner, stream) in contenders.items():
            costs[name].append(_time(new_learner(), stream))
    print_costs("The model alone", "Contender", costs)
    print_ratio("Batched, against MiniSom", costs["Argand learn_many"], costs["MiniSom train"], 6)
    print_ratio("Batched, against River's KMeans", costs["Argand learn_many"], costs["KMeans"], 3.5)
    print_ratio("`learn_one`, against River's KMeans", costs["Argand learn_one"], costs["KMeans"])
    # A question empties the queue of `learn_one`, so this is its slowest use.
    print_ratio("With `predict_one` first, against River's KMeans", costs["Argand asked"], costs["KMeans asked"], 1)


def _time(learn: Callable, stream) -> Cost:
    learn(stream[:WARM_UP_ROWS])
    rest = stream[WARM_UP_ROWS:]
    cpu_s, wall_s = time.process_time(), time.perf_counter()
    learn(rest)
    return Cost.of(len(rest), time.process_time() - cpu_s, time.perf_counter() - wall_s)


def _one_by_one(model, stream: list[dict]) -> None:
    for x in stream:
        model.learn_one(x)


def _ask_then_learn(model, stream: list[dict]) -> None:
    for x in stream:
        model.predict_one(x)
        model.learn_one(x)


def _train(som, rows: np.ndarray) -> None:
    som.train(rows, len(rows))


def _update(som, rows: np.ndarray) -> None:
    for index, x in enumerate(rows):
        som.update(x, som.winner(x), index, len(rows))
