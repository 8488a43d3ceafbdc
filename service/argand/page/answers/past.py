"""These answers sum up the history of the fleet over a range."""

from collections import defaultdict
from collections.abc import Iterator
from sqlite3 import Connection

import numpy as np

from argand.machines.table import Key
from argand.page.comparison import Comparison, Difference
from argand.page.store import histories, pyramid
from argand.page.store.facts import Json
from argand.page.store.fleet import Series, series_of, series_of_machine
from argand.page.store.pyramid import Range
from argand.summaries.messages import Sensors

# A comparison reads about this many values, and merges them into at most this many buckets of time.
MAX_COMPARED_CELLS, MAX_BUCKETS = 3_000_000, 400
READINGS_PER_BUCKET = 3  # Machines do not report at the same instant, so a bucket spans at least this many readings.
MAX_SENSORS_NAMED = 3  # A ranked machine names this many of the sensors that differ most.


def hours(db: Connection, keys: list[Key] | None, span: Range) -> Json:
    """Return each machine's time in each mode, and how finely the start of the range is known."""
    series = series_of(db) if keys is None else [each for key in keys for each in series_of_machine(db, key)]
    found = histories.time_in_modes(db, series, span, is_whole_fleet=keys is None)
    return {"modes": found, "resolution_ms": pyramid.resolution_ms(db, span.from_ms)}


def comparison(db: Connection, span: Range) -> Json:
    """Rank the machines by how unlike their peers they were in the range, and by their change up to its end.

    Each machine is judged by the sensors that it has now.
    """
    whole = pyramid.extent(db) or Range()
    span = Range(max(span.from_ms, whole[0]), min(span.to_ms, whole[1]))
    kinds = defaultdict[Sensors, list[Series]](list)
    for each in series_of(db, "NOT is_gone AND series.layout = machines.layout"):
        kinds[each.sensors].append(each)
    unlike, changed = list[Json](), list[Json]()
    for sensors, series in kinds.items():
        in_range = _compared(db, series, span)
        so_far = in_range if span.from_ms == whole[0] else _compared(db, series, Range(whole[0], span.to_ms))
        if in_range:
            unlike += _as_json(in_range, in_range.unlike_peers(), series, sensors)
        if so_far:
            changed += _as_json(so_far, so_far.changed(), series, sensors)
    return {"unlike": _ranked(unlike), "changed": _ranked(changed)}


def _compared(db: Connection, series: list[Series], span: Range) -> Comparison | None:
    """Return a comparison of these series over the range, or None if they have no rows in it."""
    count, machines = len(series[0].sensors.names), {each.id: each.machine for each in series}
    most_rows = min(MAX_COMPARED_CELLS // (count + 4), 25 * MAX_BUCKETS * len(series))
    level = pyramid.finest_level(db, list(machines), span, most_rows)
    if not (rows := pyramid.read(db, level, list(machines), span, count)).size:
        return None
    head = rows.head
    head["series"] = list(map(machines.__getitem__, head["series"].tolist()))
    gap_ms, length_ms = head["active_ms"].sum() / head["readings"].sum(), np.ptp(head["first_ms"])
    longest_ms = np.median(head["last_ms"] - head["first_ms"])
    width_ms = max(length_ms / MAX_BUCKETS, READINGS_PER_BUCKET * gap_ms, longest_ms, 1)
    bucket_ms = pyramid.WIDTHS_MS[level]
    return Comparison(rows, bucket_ms * -(-int(width_ms) // bucket_ms))


def _as_json(compared: Comparison, found: list[Difference], series: list[Series], sensors: Sensors) -> Iterator[Json]:
    keys, shares_map = {each.machine: each.key for each in series}, len({each.map for each in series}) == 1
    for each in found:
        sizes = np.abs(np.nan_to_num(each.scores, posinf=0, neginf=0))
        leading = [j for j in np.argsort(-sizes)[:MAX_SENSORS_NAMED].tolist() if sizes[j] > sizes.max() / 3]
        yield {
            "key": keys[each.machine],
            "score": round(float(sizes.max()), 2),
            "against": "same_times" if compared.are_together else "nearest",
            "distance": each.distance if shares_map else None,
            "baseline_ms": each.baseline_ms,
            "recent_ms": each.recent_ms,
            "sensors": [
                {"sensor": sensors.names[j], "score": round(float(each.scores[j]), 2)}
                | {"value": float(each.values[j]), "reference": float(each.references[j])}
                for j in leading
            ],
        }


def _ranked(found: list[Json]) -> list[Json]:
    return sorted(found, key=lambda each: -each["score"])
