"""These measures put numbers on what the paper judged by eye. `y` holds a map's complex outputs."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, pairwise_distances, silhouette_score

from argand.model.grid_descent import Complexes
from argand.model.jit.records import Floats
from argand.paper.experiments import Labels


def adjusted_rand_index(y: Complexes, labels: Labels) -> float:
    """Return the adjusted Rand index of three k-means clusters against the classes: 1 is perfect and 0 is chance."""
    return float(adjusted_rand_score(labels, _three_clusters(y)))


def silhouette(y: Complexes) -> float:
    """Return the silhouette of three k-means clusters, which nears 1 as they become tight and far apart."""
    return float(silhouette_score(_plane(y), _three_clusters(y)))


def distance_correlation(y: Complexes, rows: Floats) -> float:
    """Return Pearson's r between distances in the input and on the plane, over all pairs."""
    pairs = ~np.tri(len(y), dtype=bool)
    return float(np.corrcoef(pairwise_distances(rows)[pairs], abs(y[:, None] - y)[pairs])[0, 1])


def separable(y: Complexes, inside: np.ndarray) -> bool:
    """Say whether a line parts the `inside` points from the rest.

    It does exactly if all the differences between the two sets fit in an open half-plane.
    """
    differences = (y[inside][:, None] - y[~inside]).ravel()
    angles = np.sort(np.angle(differences))
    return bool(differences.all() and np.diff(angles, append=angles[0] + 2 * np.pi).max() > np.pi + 1e-12)


def movement(before: Complexes, after: Complexes) -> float:
    """Return the root mean square movement, less any common shift, as a share of the earlier spread."""
    return float(np.std(after - before) / np.std(before))


def _three_clusters(y: Complexes) -> Labels:
    return np.asarray(KMeans(3, n_init=3, random_state=0).fit_predict(_plane(y)))


def _plane(y: Complexes) -> Floats:
    return np.column_stack([y.real, y.imag])
