"""This is a simple, untuned alarm on the Mahalanobis distance, for Argand's to be compared with."""

import numpy as np

FIRST_FIT, REFIT_EVERY, WINDOW = 400, 100, 5000
RIDGE = 0.01
MARGIN, QUANTILE = 1.5, 0.995
PATIENCE = 1000  # rows; it learns from strange ones only once they have lasted so long


def rolling_gaussian(rows: np.ndarray) -> np.ndarray:
    """Return each row's Mahalanobis distance from recent normal rows, over a limit taken from those rows' own."""
    rows = _carry_forward(rows)
    novelty, is_normal = np.zeros(len(rows)), np.ones(len(rows), bool)
    for start in range(FIRST_FIT, len(rows), REFIT_EVERY):
        is_normal[start - REFIT_EVERY : start] = novelty[start - REFIT_EVERY : start] < 1
        recent = is_normal[max(start - PATIENCE, 0) : start]
        if recent.mean() < 0.1:
            recent[:] = True
        normal = rows[:start][is_normal[:start]][-WINDOW:]
        limit = MARGIN * np.quantile(_distances(normal, normal), QUANTILE)
        novelty[start : start + REFIT_EVERY] = _distances(rows[start : start + REFIT_EVERY], normal) / limit
    return novelty


def _distances(rows: np.ndarray, normal: np.ndarray) -> np.ndarray:
    centre, scale = normal.mean(axis=0), normal.std(axis=0) + 1e-9
    standard, judged = (normal - centre) / scale, (rows - centre) / scale
    precision = np.linalg.inv(standard.T @ standard / len(normal) + RIDGE * np.eye(len(centre)))
    return np.sqrt(((judged @ precision) * judged).sum(axis=1))


def _carry_forward(rows: np.ndarray) -> np.ndarray:
    last_known = np.maximum.accumulate(np.isfinite(rows) * np.arange(len(rows))[:, None])
    return np.nan_to_num(np.take_along_axis(rows, last_known, axis=0))
