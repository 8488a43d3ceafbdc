"""These answers describe maps and their clusters. A *plane* is all that the page needs to draw one map."""

import warnings
from sqlite3 import Connection

import numpy as np
from msgspec import json, msgpack, to_builtins
from msgspec.structs import asdict
from numpy.typing import NDArray

from argand.engine.results import STATUSES
from argand.machines.table import Key
from argand.page.store import incidents, pyramid
from argand.page.store.facts import Json
from argand.page.store.fleet import MAX_MAP_POINTS, Series, heirs_of, series_of
from argand.page.store.histories import json_floats
from argand.page.store.pyramid import Range
from argand.summaries.messages import POINT, MapNews
from argand.summaries.rows import Rows

DENSITY_CELLS = 50  # This many cells lie between the origin and the grid's limit, if the grid is that fine.
MAX_MAPS_DESCRIBED = 20  # `/api/clusters` describes this many maps.
MAX_SERIES, MAX_SAMPLED_CELLS = 100, 200_000  # A plane samples about this many series, and reads this many values.
# A sensor gets an arrow only if its correlation with the map is this strong.
MAX_DIRECTIONS, WEAKEST_DIRECTION = 6, 0.3
NO_PLANE: Json = {"map": None, "key": None, "grid_limit": 1, "points": [], "density": {"cell": 1, "cells": []}}
NO_PLANE |= {"clusters": [], "directions": [], "sensors": [], "actions": []}


def plane(db: Connection, key: Key, map_id: str | None, span: Range | None) -> Json:
    """Return the plane of the map with that id or key, or else of the map with the newest alarm or the most machines.

    Its points are recent readings. With a range, each is the mean of some readings of one machine in one mode.
    """
    map_id = map_id or _map_for(db, key)
    if not (found := db.execute("SELECT name, news, names, points FROM maps WHERE id = ?", [map_id]).fetchone()):
        return NO_PLANE
    owner, stored, names, recent_points = found
    news, series = _description(stored, names), series_of(db, "series.map = ?", map_id)
    rows = _sample(db, series, span or Range())
    points = _as_points(rows) if span else np.frombuffer(recent_points, POINT)
    heirs, limit = heirs_of(db), news.grid_limit if news else 1.0
    clusters = [heirs.get((map_id or "", cluster), cluster) for cluster in points["cluster"].tolist()]
    columns = [*(json_floats(points[name]) for name in ("re", "im", "novelty")), points["ts"].tolist()]
    columns += [
        [None if cluster < 0 else cluster for cluster in clusters],
        [STATUSES[each] for each in points["status"]],
    ]
    sensors = series[-1].sensors.names if series else ()
    return {
        "map": map_id,
        "key": owner or None,
        "learning": news.is_learning if news else True,
        "grid_limit": limit,
        "points": [
            dict(zip(("re", "im", "novelty", "ts", "cluster", "status"), each, strict=True))
            for each in zip(*columns, strict=True)
        ],
        "density": _density(points, news.grid_spacing if news else 0.01, limit),
        "clusters": [asdict(each) | {"sensors": list(each.centre)} for each in (news.clusters if news else ())],
        "sensors": sensors,
        "directions": _directions(rows, sensors),
        "actions": incidents.actions(db, "map = ?", map_id),
    }


def clusters(db: Connection, key: Key) -> Json:
    """Return the full profiles of the map that has this key, or of the first few maps."""
    in_use = "id IN (SELECT map FROM machines WHERE NOT is_gone)"
    where, parameters = (in_use, []) if key is None else ("id = ?", [_map_for(db, key)])
    found = db.execute(
        f"SELECT news, names FROM maps WHERE {where} ORDER BY rowid LIMIT {MAX_MAPS_DESCRIBED}", parameters
    )
    maps = list(filter(None, (_description(*row) for row in found)))
    return {
        "maps": db.execute(f"SELECT count(*) FROM maps WHERE {in_use}").fetchone()[0],
        "clusters": [{"key": each.name or None} | asdict(profile) for each in maps for profile in each.clusters],
        "changes": [{"map": each.id} | to_builtins(change) for each in maps for change in each.changes],
    }


def _map_for(db: Connection, key: Key) -> str | None:
    """Return the id of the map to show for a key.

    An unknown key falls back on the largest shared map, but never on another machine's own map.
    """
    queries = ["SELECT map FROM machines WHERE key IS ?1 AND NOT is_gone"]
    if key is None:
        queries.append(
            """SELECT map FROM incidents JOIN machines ON incidents.key IS machines.key
            WHERE end_ms IS NULL AND ?1 IS NULL ORDER BY start_ms DESC"""
        )
    queries.append(
        """SELECT map FROM machines JOIN maps ON map = maps.id WHERE NOT is_gone AND (name = '' OR ?1 IS NULL)
        GROUP BY map ORDER BY count(*) DESC, min(machines.id)"""
    )
    return next((row[0] for query in queries for row in db.execute(f"{query} LIMIT 1", [key])), None)


def _description(stored: bytes | None, names: bytes | None) -> MapNews | None:
    """Decode a map's description and apply its clusters' names, which may have changed since it was made."""
    news, named = stored and msgpack.decode(stored, type=MapNews), json.decode(names or b"{}")
    for cluster in news.clusters if news else ():
        cluster.name = named.get(str(cluster.id))
    return news or None


def _sample(db: Connection, series: list[Series], span: Range) -> Rows:
    """Return rows of some of the machines, with the sensors that the map has now."""
    count = len(series[-1].sensors.names) if series else 0
    ids = [each.id for each in series if each.sensors == series[-1].sensors]
    ids = ids[:: 1 + len(ids) // MAX_SERIES]
    level = pyramid.finest_level(db, ids, span, min(8 * MAX_MAP_POINTS, MAX_SAMPLED_CELLS // max(count, 1)))
    rows = pyramid.read(db, level, ids, span, count)
    return rows.take(np.sort(np.random.default_rng(0).permutation(rows.size)[:MAX_MAP_POINTS]))


def _as_points(rows: Rows) -> NDArray[np.void]:
    head = np.sort(rows.head, order="last_ms")
    points = np.zeros(len(head), POINT)
    points[["ts", "cluster", "re", "im", "novelty"]] = head[["last_ms", "mode", "re", "im", "novelty"]]
    points["status"] = STATUSES.index("ok")
    return points


def _density(points: NDArray[np.void], spacing: float, limit: float) -> Json:
    """Count points by square cell. Each cell holds the same number of grid points, or stripes would show."""
    steps = max(1, round(limit / DENSITY_CELLS / spacing))
    res, ims = (np.rint(points[name].astype(np.float64) / spacing) // steps for name in ("re", "im"))
    cells, counts = np.unique(res + 1j * ims, return_counts=True)
    centres = ((cells * steps + (steps - 1) / 2 * (1 + 1j)) * spacing).round(12)
    rows = zip(centres.real.tolist(), centres.imag.tolist(), counts.tolist(), strict=True)
    return {"cell": steps * spacing, "cells": list(rows)}


def _directions(rows: Rows, sensors: tuple[str, ...]) -> list[Json]:
    """Return the direction in which each sensor rises, as in a biplot, with its multiple correlation as the length."""
    if rows.size < 3:
        return []
    with warnings.catch_warnings(action="ignore"):
        values = rows.mean.astype(np.float64)
        values = np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0), posinf=0, neginf=0)
        places = np.column_stack([rows.head["re"], rows.head["im"]]).astype(np.float64)
        places -= places.mean(axis=0)
        slopes = np.linalg.lstsq(places, values, rcond=0.05)[0]
        strengths = (places @ slopes).std(axis=0)
        arrows = slopes / np.hypot(*slopes) * strengths
    strongest = [j for j in np.argsort(-strengths)[:MAX_DIRECTIONS].tolist() if strengths[j] >= WEAKEST_DIRECTION]
    return [
        {"sensor": sensors[j], "re": round(arrows[0, j].item(), 3), "im": round(arrows[1, j].item(), 3)}
        for j in strongest
    ]
