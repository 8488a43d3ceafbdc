"""Argand and its peers, each run over a stream: it answers for a row, and then learns from it."""

from functools import partial
from typing import NamedTuple

import numpy as np
from minisom import MiniSom
from river.cluster import DBSTREAM

from argand.model.map.online_map import OnlineMap
from argand.model.settings import ModelSettings


class Output(NamedTuple):
    places: np.ndarray | None = None
    clusters: np.ndarray | None = None


def standardised(rows: np.ndarray) -> np.ndarray:
    """The peers need scaled input, so each row is scaled by the rows up to it."""
    rows = rows - rows[0]
    counts = np.arange(1, len(rows) + 1)[:, None]
    means = rows.cumsum(0) / counts
    deviations = np.sqrt(np.maximum((rows**2).cumsum(0) / counts - means**2, 0))
    return np.divide(rows - means, deviations, out=np.zeros_like(rows), where=deviations > 1e-9)


def argand(rows: np.ndarray, seed: int, **settings: str) -> Output:
    placed = OnlineMap(ModelSettings(seed=seed, **settings), rows.shape[1], False).step(rows)
    return Output(np.column_stack([placed.re, placed.im]), placed.cluster)


def new_minisom(rows: np.ndarray, seed: int) -> MiniSom:
    """12 × 12, and started from the principal plane of the first 500 rows, which is a look ahead."""
    som = MiniSom(12, 12, rows.shape[1], sigma=3, sigma_decay_function="linear_decay_to_one", random_seed=seed)
    som.pca_weights_init(rows[:500])
    return som


def minisom(rows: np.ndarray, seed: int) -> Output:
    scaled = standardised(rows)
    som, places = new_minisom(scaled, seed), np.empty((len(rows), 2))
    for index, x in enumerate(scaled):
        places[index] = cell = som.winner(x)
        som.update(x, cell, index, len(rows))
    return Output(places)


def online_pca(rows: np.ndarray, seed: int) -> Output:
    """Refitted every 100 rows, with each axis kept pointing the same way."""
    width = rows.shape[1]
    moments, plane, places = np.zeros((width, width)), np.eye(width)[:, :2], []
    for block in np.split(standardised(rows), range(100, len(rows), 100)):
        places.append(block @ plane)
        moments += block.T @ block
        fitted = np.linalg.eigh(moments).eigenvectors[:, [-1, -2]]
        plane = fitted * np.copysign(1, np.einsum("ij,ij->j", fitted, plane))
    return Output(np.concatenate(places))


def new_dbstream(width: int) -> DBSTREAM:
    return DBSTREAM(clustering_threshold=0.6 * np.sqrt(width))


def dbstream(rows: np.ndarray, seed: int) -> Output:
    model, clusters = new_dbstream(rows.shape[1]), []
    for x in (dict(enumerate(row)) for row in standardised(rows).tolist()):
        clusters.append(model.predict_one(x))
        model.learn_one(x)
    return Output(clusters=np.array(clusters))


MAPPERS = {
    "Argand": argand,
    "snap": partial(argand, rule="snap"),
    "MiniSom": minisom,
    "PCA": online_pca,
    "DBSTREAM": dbstream,
}
