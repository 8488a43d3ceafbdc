"""This module stores the maps, the service's counters, and the state of each machine at its last reading.

Older summaries may be backfilled after newer ones. Their rows and counts are always added, but any other value is
replaced only by a summary whose offset is at least as high.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from itertools import repeat
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np
from msgspec import json, msgpack

from argand.machines.mutes import Mute
from argand.machines.table import Key
from argand.page.store import pyramid
from argand.page.store.facts import Json, fact, set_fact
from argand.summaries.messages import POINT, Block, MapCensus, MapNews, Sensors, Summary, latest_reading
from argand.summaries.rows import Rows

MAX_MAP_POINTS, MAX_OWN_MAP_POINTS = 1200, 200  # A shared map, or one key's own, keeps this many recent readings.
ERROR_READINGS = 1000  # The map error is a moving average over about this many readings.


Peak = tuple[Key, int, int, float]  # This is a row's machine, its first and last time, and its novelty.


class Series(NamedTuple):
    """A series is the history of one machine on one map, for as long as that map has the same sensors."""

    id: int
    machine: int
    key: Key
    map: str
    sensors: Sensors


def add_summaries(db: Connection, summaries: list[tuple[Summary, int, int]]) -> list[Peak]:
    """Store summaries, each with the time when it was sent and its offset. Return the rows at the alarm level."""
    service, peaks = fact(db, "service", {}), list[Peak]()
    by_layout, ids = defaultdict[Sensors, list[Rows]](list), cache(partial(_id_of, db))
    for summary, sent_ms, offset in summaries:
        _add_service_figures(service, summary, sent_ms, offset)
        for block in (each for each in summary.blocks if each.rows):
            is_listed = offset >= service["censuses"].get(str(summary.shard), 0)
            by_layout[block.sensors].append(_add_block(db, ids, block, summary.shard, offset, is_listed, peaks))
        _add_maps(db, summary, offset)
        close_ups = [(json.encode(each.strangeness), each.key, offset) for each in summary.close_ups]
        db.executemany("UPDATE machines SET strangeness = ? WHERE key IS ? AND latest_at = ?", close_ups)
        if summary.census is not None and offset >= service["censuses"].get(str(summary.shard), 0):
            service["censuses"][str(summary.shard)] = offset
            query = "UPDATE machines SET is_gone = 1, mutes = NULL WHERE shard = ? AND listed_at <= ?"
            db.execute(query, [summary.shard, offset])
            for each in summary.census:
                _add_census(db, each, summary.shard, offset)
    for rows in by_layout.values():
        pyramid.add(db, Rows.joined(rows))
    if summaries:
        set_fact(db, "service", service)
    return peaks


def add_description(db: Connection, news: MapNews, offset: int = 0) -> None:
    """Store a map's description, and note the *heir* of each merged cluster: the one that it ended up in.

    Time that was spent in a merged cluster is shown as its heir's. A retired cluster keeps its own.
    """
    db.execute("INSERT OR IGNORE INTO maps (id) VALUES (?)", [news.id])
    (stored,) = db.execute("SELECT heirs FROM maps WHERE id = ?", [news.id]).fetchone()
    heirs = json.decode(stored or b"{}", type=dict[int, int])
    for change in news.changes:
        if change.event == "merged" and change.other is not None and change.cluster not in heirs:
            last = heirs.get(change.other, change.other)
            heirs = {old: last if heir == change.cluster else heir for old, heir in heirs.items()}
            heirs[change.cluster] = last
    db.execute("UPDATE maps SET heirs = ? WHERE id = ?", [json.encode(heirs), news.id])
    query = "UPDATE maps SET (news, news_at) = (?1, ?2) WHERE id = ?3 AND news_at <= ?2"
    db.execute(query, [msgpack.encode(news), offset, news.id])
    _set_names(db, news.id, news.name, {cluster.id: cluster.name for cluster in news.clusters if cluster.name}, offset)


def forget_offsets(db: Connection) -> None:
    """Reset the stored offsets. Call this when the topic has been created again, and so starts again from 0."""
    db.execute("UPDATE maps SET (news_at, names_at, points_at) = (0, 0, 0)")
    db.execute("UPDATE machines SET (latest_at, listed_at) = (0, 0)")
    if service := fact(db, "service"):
        set_fact(db, "service", service | {"censuses": {}, "offset": 0})


def series_of(db: Connection, where: str = "1", *parameters: object) -> list[Series]:
    """Return the series that meet an SQL condition."""
    query = f"""SELECT series.id, machine, key, series.map, sensors
        FROM series JOIN machines ON machine = machines.id JOIN layouts ON series.layout = layouts.id WHERE {where}"""
    return [Series._make([*row[:4], sensors_in(row[4])]) for row in db.execute(query, parameters)]


def series_of_machine(db: Connection, key: Key) -> list[Series]:
    return series_of(db, "key IS ?", key)


def heirs_of(db: Connection) -> dict[tuple[str, int], int]:
    """Return the cluster that each merged cluster ended up in, by the map's id and the old cluster's."""
    found = db.execute("SELECT id, heirs FROM maps WHERE length(heirs) > 2")
    return {(map_id, int(old)): heir for map_id, heirs in found for old, heir in json.decode(heirs).items()}


@lru_cache(maxsize=256)
def sensors_in(stored: bytes) -> Sensors:
    """Decode the `sensors` column of a layout."""
    return json.decode(stored, type=Sensors)


def drop_unused(db: Connection) -> None:
    """Forget the machines and maps that have gone, once nothing is left of their history."""
    has_rows = " OR ".join(
        f"EXISTS (SELECT 1 FROM rows WHERE level = {n} AND series = series.id)" for n in pyramid.LEVELS
    )
    db.execute(f"DELETE FROM series WHERE NOT ({has_rows})")
    db.execute("DELETE FROM machines WHERE is_gone AND id NOT IN (SELECT machine FROM series)")
    db.execute("DELETE FROM maps WHERE id NOT IN (SELECT map FROM series UNION SELECT map FROM machines)")


def _add_service_figures(service: Json, summary: Summary, sent_ms: int, offset: int) -> None:
    """Add a summary's counts to the `service` fact, and take its other figures if it is the newest so far."""
    if not service:
        service |= {"messages": dict.fromkeys(["mapped", "rejected", "skipped"], 0), "shards": {}, "censuses": {}}
        service |= {"heard_ms": 0, "map_error": 0.0, "offset": 0, "started_ms": sent_ms}
    for outcome, count in summary.messages.items():
        service["messages"][outcome] += count
    if summary.error is not None:
        service["heard_ms"] = max(service["heard_ms"], sent_ms)
    service["shards"].setdefault(str(summary.shard), summary.patience_ms)
    if offset < service["offset"]:
        return
    service |= {"shard_count": summary.shard_count, "input_topic": summary.input_topic, "offset": offset}
    service["shards"][str(summary.shard)] = summary.patience_ms
    if summary.error is not None:
        weight = min(1.0, summary.messages["mapped"] / min(service["messages"]["mapped"], ERROR_READINGS))
        service["map_error"] += weight * (summary.error - service["map_error"])
        service["next_within_ms"] = summary.next_within_ms


def _add_maps(db: Connection, summary: Summary, offset: int) -> None:
    """Store a summary's descriptions of maps, and append its sampled readings to their recent points."""
    for news in summary.maps:
        add_description(db, news, offset)
    for map_id, points in summary.points.items():
        for name, old in db.execute(
            "SELECT name, points FROM maps WHERE id = ? AND points_at <= ?", [map_id, offset]
        ).fetchall():
            size = POINT.itemsize * (MAX_OWN_MAP_POINTS if name else MAX_MAP_POINTS)
            query = "UPDATE maps SET (points, points_at) = (?, ?) WHERE id = ?"
            db.execute(query, [(old + points)[-size:], offset, map_id])


def _add_block(
    db: Connection, ids: Callable[..., int], block: Block, shard: int, offset: int, is_listed: bool, peaks: list[Peak]
) -> Rows:
    """Update the block's machines, append to `peaks`, and return its rows with the database's series ids.

    `is_listed` is false if a later census has been stored, whose word on which machines exist then stands.
    """
    count, layout = len(block.sensors.names), ids("layouts", sensors=json.encode(block.sensors))
    db.executemany("INSERT OR IGNORE INTO maps (id) VALUES (?)", [(map_id,) for map_id, _ in block.series])
    machines = [ids("machines", key=key) for _, key in block.series]
    pairs = zip(machines, block.series, strict=True)
    series = np.array([ids("series", machine=machine, map=own[0], layout=layout) for machine, own in pairs])
    rows = Rows.from_bytes(block.rows, count)
    places = rows.head["series"].copy()
    rows.head["series"] = series[places]
    odd = rows.head["novelty"] >= 1
    found = zip(places[odd].tolist(), rows.head[["first_ms", "last_ms", "novelty"]][odd].tolist(), strict=True)
    peaks += [(block.series[place][1], *peak) for place, peak in found]

    sums = [np.bincount(places, rows.head[name], len(series)).tolist() for name in ("readings", "active_ms")]
    db.executemany(
        "UPDATE machines SET (readings, active_ms, map) = (readings + ?, active_ms + ?, coalesce(map, ?)) WHERE id = ?",
        zip(*sums, (map_id for map_id, _ in block.series), machines, strict=True),
    )
    latest = np.frombuffer(block.latest, latest_reading(count))
    whole = latest.view(f"V{latest.itemsize}")
    point, owners = latest["point"], [machines[place] for place in latest["series"].tolist()]
    db.executemany(
        """UPDATE machines SET (cluster, last_ms, latest, layout, strangeness, latest_at) = (?1, ?2, ?3, ?5, NULL, ?6)
        WHERE id = ?4 AND latest_at <= ?6""",
        zip(
            *(each.tolist() for each in (point["cluster"], point["ts"], whole)), owners, repeat(layout), repeat(offset)
        ),
    )
    if is_listed:
        maps = [block.series[place][0] for place in latest["series"].tolist()]
        columns = (each.tolist() for each in (latest["is_warming"], latest["mode"], point["novelty"]))
        _mark_present(db, zip(maps, *columns, owners, strict=True), shard, offset)
    return rows


def _add_census(db: Connection, census: MapCensus, shard: int, offset: int) -> None:
    """Store a map's names, and the status and mutes of each of its machines."""
    db.execute("INSERT OR IGNORE INTO maps (id) VALUES (?)", [census.id])
    _set_names(db, census.id, census.name, census.cluster_names, offset)
    mutes, machines = defaultdict[Key, list[Mute]](list), [_id_of(db, "machines", key=key) for key in census.keys]
    for mute in census.mutes:
        mutes[mute.key].append(mute)
    states = zip(repeat(census.id), census.are_warming, census.modes, census.novelties, machines)
    _mark_present(db, states, shard, offset)
    db.executemany(
        "UPDATE machines SET (last_ms, mutes) = (coalesce(last_ms, ?), ?) WHERE id = ?",
        zip(
            census.times_ms,
            (json.encode(mutes[key]) if key in mutes else None for key in census.keys),
            machines,
            strict=True,
        ),
    )


def _mark_present(db: Connection, machines: Iterable[tuple[object, ...]], shard: int, offset: int) -> None:
    """Mark machines as present. Each tuple has the map, whether it is warming, the mode, the novelty and the id."""
    query = """UPDATE machines SET (map, is_warming, mode, novelty, shard, is_gone, listed_at)
        = (?1, ?2, ?3, ?4, ?6, 0, ?7) WHERE id = ?5 AND listed_at <= ?7"""
    db.executemany(query, [(*each, shard, offset) for each in machines])


def _set_names(db: Connection, map_id: str, name: str, clusters: dict[int, str], offset: int) -> None:
    query = "UPDATE maps SET (name, names, names_at) = (?1, ?2, ?3) WHERE id = ?4 AND names_at <= ?3"
    db.execute(query, [name, json.encode(clusters), offset, map_id])


def _id_of(db: Connection, table: str, **values: object) -> int:
    """Return the id of the row with these values, which is added if there is none."""
    where, parameters = " AND ".join(f"{name} IS ?" for name in values), list(values.values())
    if found := db.execute(f"SELECT id FROM {table} WHERE {where}", parameters).fetchone():
        return int(found[0])
    added = db.execute(f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})", parameters)
    return added.lastrowid or 0
