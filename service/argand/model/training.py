"""This module trains any of the published models on a data set, pass by pass."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike


class Trainable(Protocol):
    def learn_pass(self, rows: np.ndarray, /) -> None:
        """Learn from every row once."""

    def error(self, rows: np.ndarray, /) -> float:
        """Measure the fit to these rows, lower being better, and change nothing."""


def train(model: Trainable, rows: ArrayLike, passes: int, min_error: float = 0.0) -> list[float]:
    """Make up to `passes` passes over `rows`, stopping once the error is at most `min_error`.

    Returns the error after each pass that was made.
    """
    table = np.asarray(rows)
    if table.ndim != 2 or not len(table):
        raise ValueError(f"expected a table with at least one row, not an array of shape {table.shape}")
    if passes < 0 or not min_error >= 0:
        raise ValueError(f"passes and min_error must not be negative, not {passes} and {min_error}")
    errors = []
    for _ in range(passes):
        model.learn_pass(table)
        errors.append(model.error(table))
        if errors[-1] <= min_error:
            break
    return errors
