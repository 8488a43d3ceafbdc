"""This module runs Argand and its peers over a stream. An online method answers for a row before it learns from it."""

from functools import partial
from typing import NamedTuple

import numpy as np
from minisom import MiniSom
from river.cluster import DBSTREAM
from scipy.linalg import eigh
from sklearn.cluster import KMeans
from sklearn.manifold import TSNE
from sklearn.preprocessing import scale

from argand.machines.modes import ModeFilter
from argand.machines.table import MachineTable
from argand.machines.transforms.windows import Windows
from argand.model.map.online_map import OnlineMap
from argand.model.settings import ModelSettings
from argand.model.ticks import timeless_ticks


class Output(NamedTuple):
    places: np.ndarray | None = None
    clusters: np.ndarray | None = None
    modes: np.ndarray | None = None
    movement: float | None = None


def standardised(rows: np.ndarray) -> np.ndarray:
    """The peers need scaled input, so each row is scaled by the rows up to it."""
    rows = rows - rows[0]
    counts = np.arange(1, len(rows) + 1)[:, None]
    means = rows.cumsum(0) / counts
    deviations = np.sqrt(np.maximum((rows**2).cumsum(0) / counts - means**2, 0))
    return np.divide(rows - means, deviations, out=np.zeros_like(rows), where=deviations > 1e-9)


def argand(rows: np.ndarray, seed: int, **settings: str | int) -> Output:
    """The rows are one machine's. The first half is placed again at the middle and at the end, to see how it moved."""
    model, half = ModelSettings(seed=seed, **settings), len(rows) // 2
    table = MachineTable(rows.shape[1])
    windows = Windows(table, model.window) if model.window else None
    online_map, modes = OnlineMap(model, rows.shape[1], False), ModeFilter(table)
    table.add([None])
    if windows:
        rows = windows.step(rows, np.zeros(len(rows), int), timeless_ticks(len(rows)))
    columns, pasts = [], []
    for part in (rows[:half], rows[half:]):
        placed, past = online_map.step(part), online_map.locate(rows[:half])
        steadied = modes.step(placed, np.zeros(len(part), int), timeless_ticks(len(part)))[0]
        columns.append((placed.re, placed.im, placed.cluster, steadied))
        pasts.append(past.re + 1j * past.im)
    re, im, clusters, steadied = (np.concatenate(halves) for halves in zip(*columns, strict=True))
    return Output(np.column_stack([re, im]), clusters, steadied, np.median(abs(pasts[1] - pasts[0])) / pasts[1].std())


def hindsight_kmeans(rows: np.ndarray, seed: int) -> Output:
    """This is the clusters' yardstick, because it is fitted to the whole stream first."""
    return Output(clusters=KMeans(8, n_init=3, random_state=seed).fit_predict(scale(rows)))


def offline_tsne(rows: np.ndarray, seed: int) -> Output:
    """This is the map's yardstick. It sees all its rows at once, and cannot place another."""
    return Output(TSNE(max_iter=500, random_state=seed).fit_transform(scale(rows)))


def new_minisom(rows: np.ndarray, seed: int) -> MiniSom:
    """Return a 12 × 12 map that starts from the principal plane of the first 500 rows, which is a look ahead."""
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
    """Refit the plane every 100 rows, and keep each axis pointing the same way."""
    width = rows.shape[1]
    moments, plane, places = np.zeros((width, width)), np.eye(width)[:, :2], []
    for block in np.split(standardised(rows), range(100, len(rows), 100)):
        places.append(block @ plane)
        moments += block.T @ block
        fitted = eigh(moments, subset_by_index=(width - 2, width - 1))[1][:, ::-1]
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


OWN_MAPPERS = {
    "Argand": argand,
    "linear": partial(argand, neuron="linear"),
    "snap": partial(argand, rule="snap"),
}
MAPPERS = OWN_MAPPERS | {
    "MiniSom": minisom,
    "PCA": online_pca,
    "t-SNE": offline_tsne,
    "DBSTREAM": dbstream,
    "k-means": hindsight_kmeans,
}
