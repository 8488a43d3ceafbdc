"""A profile describes one of a map's clusters, in the user's names and units."""

import math

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from argand.machines.transforms.columns import Columns
from argand.model.clusters.profiles import ASPECTS, ClusterProfile, level_spread_and_period

MAX_SENSORS_NAMED = 3  # A profile's `set_apart_by` has at most this many sensors.
CLEAR_CONTRAST = 1.0  # If no sensor's level has this much contrast, their spreads are compared too.


class Distinction(Struct, omit_defaults=True):
    """This is a sensor that sets a cluster apart from the one most like it.

    `contrast` has no unit, and is negative if this cluster is the lower of the two.
    """

    sensor: str
    centre: float
    contrast: float
    aspect: str = "level"  # For "spread", `centre` is the sensor's spread, and for "rhythm" its mean step.


class Profile(Struct, omit_defaults=True):
    map: str
    id: int
    name: str | None
    size: int
    re: float
    im: float
    centre: dict[str, float | None]
    spread: dict[str, float | None]
    last_seen_ts: int | None
    last_seen_readings_ago: int
    set_apart_by: list[Distinction]
    period: dict[str, float | None] | None = None  # With --window, this is each sensor's cycle in readings.
    most_like: int | None = None  # `set_apart_by` compares it with this cluster.


def profile_of(
    cluster: ClusterProfile, map_id: str, sensors: list[str], columns: Columns, name: str | None, ts: int | None
) -> Profile:
    centre, spread, period, aspects = cluster.centre, cluster.spread, None, len(cluster.centre) // len(columns)
    of_levels, *of_others = cluster.contrast.reshape(aspects, -1)
    contrast = np.concatenate([columns.contrasts(centre[: len(columns)], of_levels), *map(columns.largest, of_others)])
    sizes = [columns.spreads(part**2) for part in centre.reshape(aspects, -1)[1:]]
    if aspects > 1:
        centre, spread, period = level_spread_and_period(centre, spread)
        period = columns.largest(period)
    centre, spread = columns.values(centre), columns.spreads(spread)
    if aspects == 1 and abs(contrast).max() < CLEAR_CONTRAST:  # A loud state may lie around a quiet one.
        contrast, sizes = np.r_[contrast, columns.largest(cluster.spread_contrast)], [spread]
    return Profile(
        map=map_id,
        id=cluster.id,
        name=name or None,
        size=round(cluster.size),
        re=cluster.re,
        im=cluster.im,
        centre=_by_name(sensors, centre),
        spread=_by_name(sensors, spread),
        last_seen_ts=ts,
        last_seen_readings_ago=cluster.readings_ago,
        set_apart_by=[
            Distinction(
                sensors[j % len(sensors)],
                float([centre, *sizes][j // len(sensors)][j % len(sensors)]),
                round(float(contrast[j]), 2),
                ASPECTS[j // len(sensors)],
            )
            for j in _most_distinct(contrast)
        ],
        period=None if period is None else _by_name(sensors, period),
        most_like=cluster.most_like,
    )


def _by_name(names: list[str], values: NDArray[np.float64]) -> dict[str, float | None]:
    return {name: None if math.isnan(value) else value for name, value in zip(names, values.tolist(), strict=True)}


def _most_distinct(contrast: NDArray[np.float64]) -> list[int]:
    sizes = np.abs(np.nan_to_num(contrast))
    leading = np.argsort(-sizes, kind="stable")[:MAX_SENSORS_NAMED].tolist()
    return [j for j in leading if sizes[j] > sizes.max() / 2]
