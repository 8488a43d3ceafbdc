"""The history is a pyramid, as in RRDtool: each level has all the readings, merged into wider buckets than the last.

A query reads the finest level that can answer it in few enough rows. When the disk is full, the level with the most
rows loses its oldest, so the fine levels cover the recent past and the coarse ones go far back. A level's *horizon* is
the time before which its rows have been pruned.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import repeat
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from argand.page.store.facts import fact, json_list, set_fact
from argand.summaries.rows import DAY_MS, HOUR_MS, MINUTE_MS, Rows

# These are the widths of each level's buckets. Level 0 keeps the rows as the summaries give them.
WIDTHS_MS = (1, MINUTE_MS, 15 * MINUTE_MS, 3 * HOUR_MS, DAY_MS, 14 * DAY_MS)
LEVELS = range(len(WIDTHS_MS))
FOR_EVER = 2**60  # This is later than any time, in milliseconds.
PRUNED_SHARE = 0.1  # One cut deletes about this share of a level's rows.
# An isolated run of days is put down to a wrong clock if it has at most STRAY_SHARE of all readings, and either has at
# most STRAY_READINGS or lies more than WRONG_CLOCK_DAYS from the main run.
WRONG_CLOCK_DAYS, STRAY_READINGS, STRAY_SHARE = 366, 10, 0.01

_OF_SERIES = "series IN (SELECT value FROM json_each(:series))"
_IN_BUCKETS = "level = :level AND bucket BETWEEN :low AND :high"
_IN_RANGE = f"{_IN_BUCKETS} AND first_ms <= :to AND last_ms >= :from"


class Range(NamedTuple):
    """A range of time includes both of its ends. By default it covers all time."""

    from_ms: int = -FOR_EVER
    to_ms: int = FOR_EVER


class Extent(NamedTuple):
    first_ms: int
    last_ms: int
    strays: int  # This many readings lie outside, because their clocks were wrong.


def add(db: Connection, rows: Rows) -> None:
    """Add rows whose series all have the same sensors."""
    head, horizons = rows.head, _horizons(db)
    set_fact(db, "longest_row_ms", max(fact(db, "longest_row_ms", 0), int((head["last_ms"] - head["first_ms"]).max())))
    for level, width_ms in enumerate(WIDTHS_MS):
        rows = rows.merged(width_ms)
        kept = rows.take(rows.head["first_ms"] >= horizons[level])
        if kept.size:
            _write(db, level, Rows.joined([kept, _stored_rows_matching(db, level, kept)]).merged(width_ms))
        if width_ms == DAY_MS:
            _count_days(db, rows.without("series", "mode").merged(DAY_MS))


def read(db: Connection, level: int, series: Sequence[int], span: Range, sensor_count: int) -> Rows:
    found = db.execute(f"SELECT data FROM rows WHERE {_where(series)}", _parameters(db, level, series, span))
    return Rows.from_bytes(b"".join([data for (data,) in found]), sensor_count)


def finest_level(db: Connection, series: Sequence[int], span: Range, most_rows: int) -> int:
    """Return the finest level that goes back far enough and has few enough rows, or else the coarsest."""
    query = f"SELECT count(*) FROM (SELECT 1 FROM rows WHERE {_where(series, _IN_BUCKETS)} LIMIT {most_rows + 1})"
    for level in _levels_reaching(db, span.from_ms):
        if db.execute(query, _parameters(db, level, series, span)).fetchone()[0] <= most_rows:
            return level
    return LEVELS[-1]


def highest_novelty(db: Connection, series: Sequence[int], span: Range) -> float:
    parameters = _parameters(db, finest_level(db, series, span, 2000), series, span)
    return db.execute(f"SELECT max(novelty) FROM rows WHERE {_where(series)}", parameters).fetchone()[0] or 0.0


def time_in_modes(db: Connection, series: Sequence[int] | None, span: Range) -> Iterator[tuple[int, int, float]]:
    """Yield a series, a mode and milliseconds in it. A pair may come several times, so the caller adds them up.

    A row counts in full if it begins within the range.
    """
    where = f"{_IN_BUCKETS} AND first_ms BETWEEN :from AND :to" + ("" if series is None else f" AND {_OF_SERIES}")
    table = "rows INDEXED BY " + ("rows_by_time" if series is None else "rows_by_series")
    for level, part in _tiles(span, LEVELS[-1], _horizons(db)):
        buckets = {"low": part.from_ms // WIDTHS_MS[level], "high": part.to_ms // WIDTHS_MS[level]}
        parameters = {"level": level, "from": part.from_ms, "to": part.to_ms, "series": json_list(series)} | buckets
        yield from db.execute(
            f"SELECT series, mode, sum(active_ms) FROM {table} WHERE {where} GROUP BY 1, 2", parameters
        )


def resolution_ms(db: Connection, from_ms: int) -> int:
    """Return how finely the history is still kept at this time."""
    return int(max(WIDTHS_MS[_levels_reaching(db, from_ms)[0]], fact(db, "longest_row_ms", 0)))


def extent(db: Connection) -> Extent | None:
    """Return the first and last times, without the few readings that a wrong clock has put far from the rest."""
    if not (days := db.execute("SELECT * FROM days ORDER BY day").fetchall()):
        return None
    table = np.array(days, np.int64)
    stretches = np.split(table, 1 + np.flatnonzero(np.diff(table[:, 0]) > len(table)))
    main, total = max(stretches, key=lambda each: each[:, 3].sum()), int(table[:, 3].sum())

    def is_real(stretch: np.ndarray) -> bool:
        is_far = max(stretch[0, 0] - main[-1, 0], main[0, 0] - stretch[-1, 0]) > WRONG_CLOCK_DAYS
        fewest = STRAY_SHARE * total if is_far else min(STRAY_READINGS, STRAY_SHARE * total)
        return stretch is main or bool(stretch[:, 3].sum() > fewest)

    real = np.concatenate(list(filter(is_real, stretches)))
    return Extent(int(real[0, 1]), int(real[:, 2].max()), total - int(real[:, 3].sum()))


def next_cut(db: Connection, now_ms: int) -> tuple[int, int] | None:
    """Return the level that is to lose its oldest rows, and its new horizon.

    Rows from the future would never grow old, and would push the horizon past the present. If the level has any, this
    deletes them instead and returns None.
    """
    counts = [db.execute("SELECT count(*) FROM rows WHERE level = ?", [level]).fetchone()[0] for level in LEVELS]
    level = counts.index(max(counts))
    width_ms = WIDTHS_MS[level]
    future = db.execute("DELETE FROM rows WHERE level = ? AND bucket > ?", [level, (now_ms + DAY_MS) // width_ms])
    if future.rowcount or not counts[level]:
        return None
    query = "SELECT bucket FROM rows WHERE level = ? ORDER BY bucket LIMIT 1 OFFSET ?"
    (bucket,) = db.execute(query, [level, math.floor(PRUNED_SHARE * counts[level])]).fetchone()
    return level, (bucket + 1) * width_ms


def cut(db: Connection, level: int, horizon_ms: int) -> None:
    """Delete a level's rows before its new horizon."""
    db.execute("DELETE FROM rows WHERE level = ? AND bucket < ?", [level, horizon_ms // WIDTHS_MS[level]])
    horizons = _horizons(db)
    horizons[level] = horizon_ms
    set_fact(db, "horizons", horizons)
    db.execute("DELETE FROM days WHERE last_ms < ?", [min(horizons)])


def _horizons(db: Connection) -> list[int]:
    return list(fact(db, "horizons", [-FOR_EVER for _ in LEVELS]))


def _levels_reaching(db: Connection, from_ms: int) -> list[int]:
    """Return the levels that go back to this time, or else those that go back furthest."""
    horizons = _horizons(db)
    return [level for level in LEVELS if horizons[level] <= max(from_ms, min(horizons))]


def _tiles(span: Range, level: int, horizons: list[int]) -> Iterator[tuple[int, Range]]:
    """Cover a range with whole buckets of a level, and its ragged ends with those of finer ones, if any are left."""
    width_ms = WIDTHS_MS[level]
    start_ms, end_ms = -(-span.from_ms // width_ms) * width_ms, (span.to_ms + 1) // width_ms * width_ms
    ends = [Range(span.from_ms, start_ms - 1), Range(end_ms, span.to_ms)] if start_ms < end_ms else [span]
    if start_ms < end_ms:
        yield level, Range(start_ms, end_ms - 1)
    for end in (each for each in ends if each.from_ms <= each.to_ms):
        finer = [each for each in range(level) if horizons[each] <= end.from_ms]
        if finer:
            yield from _tiles(end, finer[-1], horizons)
        else:
            yield level, end


def _where(series: Sequence[int], times: str = _IN_RANGE) -> str:
    """Return the condition for these series' rows.

    A few series are looked up one by one. For many, the unary plus stops SQLite from using their index, so it scans by
    time.
    """
    return f"{times} AND +{_OF_SERIES}" if len(series) > 100 else f"{times} AND {_OF_SERIES}"


def _parameters(db: Connection, level: int, series: Sequence[int], span: Range) -> dict[str, int | str]:
    earliest_ms = span.from_ms - fact(db, "longest_row_ms", 0)
    buckets = {"low": earliest_ms // WIDTHS_MS[level], "high": span.to_ms // WIDTHS_MS[level]}
    return {"level": level, "series": json_list(series), "from": span.from_ms, "to": span.to_ms, **buckets}


def _stored_rows_matching(db: Connection, level: int, new: Rows) -> Rows:
    """Return the stored rows that have the same series, bucket and mode as any of the new ones."""
    places = np.column_stack([new.head["series"], new.head["first_ms"] // WIDTHS_MS[level], new.head["mode"]])
    query = """SELECT data FROM json_each(?) CROSS JOIN rows ON level = ? AND series = json_extract(value, '$[0]')
        AND bucket = json_extract(value, '$[1]') AND mode = json_extract(value, '$[2]')"""
    found = db.execute(query, [json_list(places.tolist()), level])
    return Rows.from_bytes(b"".join([data for (data,) in found]), new.low.shape[1])


def _write(db: Connection, level: int, rows: Rows) -> None:
    head, records = rows.head, rows.records()
    places = head["series"].tolist(), (head["first_ms"] // WIDTHS_MS[level]).tolist(), head["mode"].tolist()
    columns = [head[name].tolist() for name in ("first_ms", "last_ms", "active_ms", "novelty")]
    data = records.view(f"V{records.itemsize}").tolist()
    db.executemany(
        """INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (level, series, bucket, mode) DO UPDATE
        SET (first_ms, last_ms, active_ms, novelty, data)
            = (excluded.first_ms, excluded.last_ms, excluded.active_ms, excluded.novelty, excluded.data)""",
        zip(repeat(level), *places, *columns, data),
    )


def _count_days(db: Connection, days: Rows) -> None:
    db.executemany(
        """INSERT INTO days VALUES (?, ?, ?, ?) ON CONFLICT (day) DO UPDATE SET (first_ms, last_ms, readings)
            = (min(first_ms, excluded.first_ms), max(last_ms, excluded.last_ms), readings + excluded.readings)""",
        [(row[0] // DAY_MS, *row) for row in days.head[["first_ms", "last_ms", "readings"]].tolist()],
    )
