"""Formats 1 and 2 had one quadratic form on principal components. This module makes today's neuron out of it.

Each landmark's place becomes the old output at its mean, and its slopes become the old gradient there. So the
new map agrees with the old to first order around every landmark.
"""

import numpy as np

from argand.engine.state.plain import Arrays

# The old neuron saw this many principal components, of values that were clipped to SATURATION / √sensors.
COMPONENTS, SATURATION, LEAST_SPREAD = 12, 5.0, 1e-5
WARM_UP, SETTLED_VISITS = 400, 240.0  # Old landmarks count as settled, so that stored coordinates keep their meaning.
GONE = "weights_re", "weights_im", "gain_matrix", "term_count", "explained_variance", "principal_axes"


def with_new_neuron(old: Arrays) -> Arrays:
    """Return all of a map's arrays. The published rules keep their own weights, and have no use for the new ones."""
    is_live, axes = old["landmark_readings"] > 0, old["principal_axes"]
    with np.errstate(over="ignore"):
        variances = np.minimum(old["landmark_variances"] * old["scaling_factors"][:, None] ** 2, 1.0)
    places, gradients = _outputs_and_gradients(old)
    spreads = np.where(old["landmark_counts"] > 0, variances, 0.0).sum(axis=0)
    # A landmark with few readings has shown little of its spread.
    spreads += np.median(spreads[is_live] if is_live.any() else 0.0) / np.maximum(old["landmark_readings"], 1.0)
    is_warm = old["readings_learned"] >= WARM_UP
    if not is_warm:  # The map is still a plane, which its few landmarks must carry a long way.
        spreads[:] = SATURATION**2
    slopes = gradients * np.sqrt(spreads + LEAST_SPREAD)
    guide = gradients @ old["landmark_masses"] / max(old["landmark_masses"].sum(), 1.0)
    new = {
        "landmark_re": places.real.astype("f4"),
        "landmark_im": places.imag.astype("f4"),
        "landmark_spreads": spreads.astype("f4"),
        "landmark_slopes": np.stack([slopes.real, slopes.imag], axis=-1).astype("f4"),
        "guide_weights": np.column_stack([guide.real, guide.imag]),
        "vacancy": _emptiest_spot(places[is_live]),
        "starting_axes": axes,
        "landmark_visits": np.maximum(old["landmark_visits"], SETTLED_VISITS * (is_live & is_warm)),
        "flat_until": np.array(WARM_UP),
        "usual_steps": np.zeros(len(axes)),
    }
    return {name: array for name, array in old.items() if name not in GONE} | new


def _outputs_and_gradients(old: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Return y = xᵀAx at each landmark, and its gradient there. A's lower triangle was stored."""
    rows, columns = np.tril_indices(COMPONENTS + 1)
    weights = (old["weights_re"] + 1j * old["weights_im"])[: len(rows)]
    matrix = np.zeros((COMPONENTS + 1, COMPONENTS + 1), complex)
    matrix[rows, columns] = matrix[columns, rows] = weights / np.where(rows == columns, 1.0, np.sqrt(2.0))
    means, axes = old["landmark_scaled_means"].astype("f8"), old["principal_axes"]
    bound = SATURATION / np.sqrt(len(means))
    x = np.vstack([np.ones(means.shape[1]), axes.T @ means.clip(-bound, bound)])
    outputs, gradients = (x * (matrix @ x)).sum(axis=0), 2 * axes @ (matrix @ x)[1:] * (abs(means) < bound)
    return outputs.real.clip(-1, 1) + 1j * outputs.imag.clip(-1, 1), gradients


def _emptiest_spot(places: np.ndarray) -> np.ndarray:
    line = np.linspace(-0.9, 0.9, 13)
    spots = (line + 1j * line[:, None]).ravel()
    best = spots[abs(spots[:, None] - places).min(axis=1, initial=2.0).argmax()]
    return np.array([best.real, best.imag])
