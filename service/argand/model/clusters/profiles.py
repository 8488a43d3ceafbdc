"""This module describes clusters to callers: their profiles, and the changes to their ids."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from argand.model.jit.records import Floats
from argand.model.map.state import APPEARED, MERGED, NO_CLUSTER, RETIRED, SPLIT

ASPECTS = ("level", "spread", "rhythm")  # A window turns each sensor into these three columns.
Event = Literal["appeared", "split", "merged", "retired"]
EVENTS: dict[int, Event] = {APPEARED: "appeared", SPLIT: "split", MERGED: "merged", RETIRED: "retired"}


class ClusterChange(NamedTuple):
    """A change in which an id begins (appeared, split) or ends for good (merged, retired)."""

    event: Event
    cluster: int
    other: int | None  # the cluster that it split from, or the one that absorbed it


class ClusterProfile(NamedTuple):
    """A cluster in the user's units. The arrays have one value for each real column."""

    id: int
    size: int  # readings
    centre: NDArray[np.float64]  # NaN where unknown
    spread: NDArray[np.float64]  # standard deviation; NaN where unknown
    most_like: int | None  # the id of the cluster that the contrasts are with
    contrast: NDArray[np.float64]  # see `contrasts`
    spread_contrast: NDArray[np.float64]
    re: float
    im: float
    readings_ago: int  # 0 if it won the latest reading


def decode_change(event: int, cluster: int, other: int) -> ClusterChange:
    """Read a change as the kernels record it."""
    return ClusterChange(EVENTS[event], cluster, None if other == NO_CLUSTER else other)


def pool(means: Floats, variances: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the mean and variance of a mixture with one component in each row. A column with no mean gets NaN."""
    known = ~np.isnan(means)
    weights = known * weights[:, None]
    with np.errstate(invalid="ignore"):
        shares = weights / weights.sum(axis=0)
    origin = np.fmax.reduce(means, axis=0)  # measured from one of its own values, a constant column stays exact
    mean = origin + (shares * np.where(known, means - origin, 0.0)).sum(axis=0)
    return mean, (shares * np.where(known, variances + (means - mean) ** 2, 0.0)).sum(axis=0)


def contrasts(centres: Floats, variances: Floats, own: int) -> tuple[int, NDArray[np.float64], NDArray[np.float64]]:
    """Return the index of the cluster that is most like one, and how each column's level and spread differ from it.

    A level's contrast is the difference over the standard deviation of both clusters together, each counting equally.
    A spread's contrast is 2 (σ₁ − σ₂) / (σ₁ + σ₂). Both lie within ±2, and both are 0 for a lone cluster, which
    is most like itself, and for a constant or unknown column.
    """
    offsets, spreads = centres[own] - centres, np.sqrt(variances)
    pooled_spreads = np.hypot(np.hypot(spreads[own], spreads) / np.sqrt(2), offsets / 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        of_levels = np.nan_to_num(offsets / pooled_spreads).clip(-2, 2)
        of_spreads = np.nan_to_num(2 * (spreads[own] - spreads) / (spreads[own] + spreads))
    # Each term is what the column's variance gains, as a logarithm, when the clusters are pooled.
    # A column that only one of them knows tells them wholly apart.
    kept = (1 - (np.stack([of_levels, of_spreads]) / 2) ** 2) * (np.isnan(centres) == np.isnan(centres[own]))
    unlikeness = -np.log(np.maximum(kept, 1e-6)).sum(axis=(0, 2))
    unlikeness[own] = np.inf
    other = int(unlikeness.argmin())
    return other, of_levels[other], of_spreads[other]


def level_spread_and_period(
    centre: NDArray[np.float64], spread: NDArray[np.float64]
) -> tuple[NDArray[np.float64], ...]:
    """Return each sensor's level, spread and period in readings, from a cluster's moments in a window's columns."""
    (level, root_spread, root_step), wander = centre.reshape(3, -1), spread.reshape(3, -1)[0]
    with np.errstate(invalid="ignore", divide="ignore"):  # a sine of period T steps by 2 sin(π / T) of its spread
        period = np.pi / np.arcsin(np.minimum((root_step / root_spread) ** 2 / 2, 1))
    return level, np.hypot(root_spread**2, wander), np.where(np.isfinite(period), period, np.nan)
