"""A history is one machine's rows over a range, merged into points for charts. Each list has an item a point."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from sqlite3 import Connection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from argand.engine.state.snapshot import SensorRecord
from argand.machines.table import Key
from argand.page.store import pyramid
from argand.page.store.facts import Json
from argand.page.store.fleet import Series, heirs_of, series_of_machine
from argand.page.store.pyramid import Range
from argand.summaries.rows import HEAD, TABLES, Rows, grouped

HISTORY_POINTS = 600  # A history has about this many points at most.
# These bound what is read for one history, and so choose the level of the pyramid.
READ_ROWS_PER_POINT, MAX_READ_CELLS = 10, 4_000_000

Column = tuple[str, bool]  # This is a sensor, and whether it is given as a rate.


def history(
    db: Connection, key: Key, span: Range, sensors: Sequence[str] | None = None, most_points: int = HISTORY_POINTS
) -> Json:
    """Return a machine's history, with a chart for each of the `sensors`, or for all of them if that is None."""
    series = series_of_machine(db, key)
    known = dict.fromkeys((name, name in each.sensors.totals) for each in series for name in each.sensors.names)
    columns = list(known) if sensors is None else [column for name in sensors for column in known if column[0] == name]
    rows = _read(db, series, span, columns, READ_ROWS_PER_POINT * most_points)
    width_ms = _width_ms(rows.without("series", "mode").head, most_points)
    points = _merge_overlaps(rows.without("series", "mode").merged(width_ms))
    charts = [
        {"sensor": name, "is_rate": is_rate} | {table: json_floats(getattr(points, table)[:, j]) for table in TABLES}
        for j, (name, is_rate) in enumerate(columns)
    ]
    about = {name: points.head[name].tolist() for name in ("first_ms", "last_ms", "readings", "active_ms")}
    modes = _modes(db, {each.id: each.map for each in series}, rows.merged(width_ms).head)
    return (
        about
        | {name: json_floats(points.head[name]) for name in ("novelty", "re", "im")}
        | {"charts": charts, "modes": modes}
    )


def history_from_format_2(record: SensorRecord) -> Json:
    """Convert the sampled readings that state format 2 kept for an incident into a history.

    Every `active_ms` is 0, so that a chart does not join the points.
    """
    points = np.frombuffer(record.before + record.during).reshape(-1, 3)
    points = np.unique(points[~np.isnan(points[:, 0])], axis=0)
    times, values, nothing = points[:, 0].astype(np.int64).tolist(), json_floats(points[:, 1]), [0] * len(points)
    chart = dict.fromkeys(TABLES, values) | {"expected": json_floats(points[:, 2])}
    about = {"first_ms": times, "last_ms": times, "readings": [1] * len(points), "active_ms": nothing, "modes": []}
    return about | {"charts": [{"sensor": record.sensor, "is_rate": record.is_rate} | chart]}


def as_points(found: Json, chart: Json) -> Json:
    """Return a chart with one value for each point, which is the one furthest from what was expected."""

    def furthest(low: float | None, high: float | None, mean: float | None, expected: float | None) -> float | None:
        middle = mean if expected is None else expected
        if low is None or high is None or middle is None:
            return None
        return low if middle - low > high - middle else high

    values = map(furthest, *(chart[table] for table in TABLES))
    points = list(zip(found["first_ms"], values, chart["expected"], strict=True))
    return {"sensor": chart["sensor"], "is_rate": chart["is_rate"], "points": points}


def json_floats(numbers: NDArray[Any]) -> list[float | None]:
    """Return numbers as a list for JSON, with the seven digits of a 32-bit float, and None where not finite."""
    with np.errstate(over="ignore"):
        digits = numbers.astype(np.float32).astype(str).astype(np.float64)
    shortened: list[float | None] = np.where(np.isfinite(digits), digits, None).tolist()  # type: ignore[call-overload]
    return shortened


def _read(db: Connection, series: list[Series], span: Range, columns: list[Column], most_rows: int) -> Rows:
    """Return the rows of all these series under the given columns, with NaN where a series lacks a sensor."""
    widest = max((len(each.sensors.names) for each in series), default=1)
    level = pyramid.finest_level(db, [each.id for each in series], span, min(most_rows, MAX_READ_CELLS // widest))
    parts = [Rows(np.empty(0, HEAD), *np.empty((len(TABLES), 0, len(columns)), np.float32))]
    for each in series:
        own = {(name, name in each.sensors.totals): j for j, name in enumerate(each.sensors.names)}
        rows = pyramid.read(db, level, [each.id], span, len(own))
        places = np.array([own.get(column, -1) for column in columns], int)
        parts.append(Rows(rows.head, *(np.where(places < 0, np.float32("nan"), t[:, places]) for t in rows[1:])))
    return Rows.joined(parts)


def _merge_overlaps(points: Rows) -> Rows:
    """Merge points whose times overlap. That happens where a machine left a mode and came back within one bucket."""
    head = points.head
    head["series"][1:] = np.cumsum(head["first_ms"][1:] > np.maximum.accumulate(head["last_ms"])[:-1])
    return points.merged(pyramid.FOR_EVER)


def _width_ms(head: NDArray[np.void], most_points: int) -> int:
    """Return a narrow width of bucket that merges the rows into about `most_points` or fewer."""
    if len(grouped(head, 1)[1]) <= most_points:
        return 1
    width_ms = 1 + int(np.ptp(head["first_ms"])) // most_points
    while width_ms > 1 and len(grouped(head, width_ms // 2)[1]) <= most_points:  # The rows may lie in a few bursts.
        width_ms //= 2
    return width_ms


def _modes(db: Connection, maps: dict[int, str], head: NDArray[np.void]) -> list[tuple[int, int, str, int, float]]:
    """Return each row's first and last time, its map and mode, and its time in that mode. The earliest is first."""
    heirs, head = heirs_of(db), head[np.argsort(head["first_ms"], kind="stable")]
    return [
        (first_ms, last_ms, maps[series], heirs.get((maps[series], mode), mode), active_ms)
        for series, mode, first_ms, last_ms, active_ms in head[
            ["series", "mode", "first_ms", "last_ms", "active_ms"]
        ].tolist()
    ]


def recent_modes(found: Json, most: int) -> list[tuple[str, int, int]]:
    """Return the map, the mode and the start time of the last `most` changes of mode in a history."""
    stays = [(map_id, mode, first_ms) for first_ms, _, map_id, mode, _ in found["modes"]]
    return [now for before, now in pairwise([("", -1, 0), *stays]) if now[1] != before[1]][-most:]


def time_in_modes(db: Connection, series: list[Series], span: Range, is_whole_fleet: bool) -> list[Json]:
    """Return the milliseconds that each machine spent in each mode. A merged mode counts as the one it joined."""
    by_id, heirs = {each.id: each for each in series}, heirs_of(db)
    sums = defaultdict[tuple[Key, str, int], float](float)
    for number, mode, active_ms in pyramid.time_in_modes(db, None if is_whole_fleet else list(by_id), span):
        sums[by_id[number].key, by_id[number].map, heirs.get((by_id[number].map, mode), mode)] += active_ms
    return [
        {"key": key, "map": map_id, "mode": None if mode < 0 else mode, "ms": round(active_ms)}
        for (key, map_id, mode), active_ms in sums.items()
        if active_ms
    ]
