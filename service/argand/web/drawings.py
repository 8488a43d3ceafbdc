"""What the page's drawings take, as plain data. The live map and the report share them."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from msgspec.structs import asdict
from numpy.typing import NDArray

from argand.engine.profiles import Profile
from argand.engine.results import Result
from argand.engine.state.snapshot import IncidentRecord
from argand.machines.history import in_order

DENSITY_CELLS = 50  # from the origin to the grid's limit, if the grid is that fine

Json = dict[str, Any]


def point(result: Result) -> Json:
    return {name: getattr(result, name) for name in ("re", "im", "cluster", "novelty", "status", "ts")}


def density(results: Sequence[Result], spacing: float, limit: float) -> Json:
    """Counts by square cell. Each cell holds the same number of grid points, or stripes would show."""
    steps = max(1, round(limit / DENSITY_CELLS / spacing))
    res, ims = (
        np.rint(np.array(values) / spacing) // steps for values in ([r.re for r in results], [r.im for r in results])
    )
    cells, counts = np.unique(res + 1j * ims, return_counts=True)
    centres = ((cells * steps + (steps - 1) / 2 * (1 + 1j)) * spacing).round(12)
    rows = zip(centres.real.tolist(), centres.imag.tolist(), counts.tolist(), strict=True)
    return {"cell": steps * spacing, "cells": list(rows)}


def cluster(profile: Profile, most_sensors: int | None) -> Json:
    """`sensors` gives their order, with those that set it apart first. A JSON object has none to rely on."""
    names = list(
        islice(dict.fromkeys([*(each.sensor for each in profile.set_apart_by), *profile.centre]), most_sensors)
    )
    centre, spread = ({name: values[name] for name in names} for values in (profile.centre, profile.spread))
    return asdict(profile) | {"sensors": names, "centre": centre, "spread": spread}


def chart(sensor: str, is_rate: bool, points: NDArray[np.float64]) -> Json:
    def short(value: float) -> float | None:
        return float(f"{value:.7g}") if math.isfinite(value) else None

    rows = [(int(place), short(value), short(usual)) for place, value, usual in in_order(points).tolist()]
    return {"sensor": sensor, "is_rate": is_rate, "points": rows}


def incident(record: IncidentRecord) -> Json:
    charts = [
        chart(each.sensor, each.is_rate, np.frombuffer(each.before + each.during).reshape(-1, 3))
        for each in record.sensors
    ]
    return asdict(record.alert) | {"opened_at": record.opened_at, "charts": charts}
