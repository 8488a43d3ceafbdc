"""This module keeps the maps, and how each machine was at its last reading."""

from collections import defaultdict
from functools import lru_cache
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np
from msgspec import json, msgpack

from argand.machines.mutes import Mute
from argand.machines.table import Key
from argand.page.store import pyramid
from argand.page.store.facts import fact, set_fact
from argand.summaries.messages import POINT, Block, MapCensus, MapNews, Sensors, Summary, latest_reading
from argand.summaries.rows import Rows

MOST_POINTS, MOST_POINTS_OF_OWN_MAP = 1200, 200
ERROR_READINGS = 1000  # The map error is the mean of about so many.


class Series(NamedTuple):
    id: int
    machine: int
    key: Key
    map: str
    sensors: Sensors


def add_summary(db: Connection, summary: Summary, sent_ms: int) -> list[tuple[Key, int, int, float]]:
    """Return the key, the first and last time and the novelty of each row that reached the alarm level."""
    _add_figures(db, summary, sent_ms)
    peaks = [peak for block in summary.blocks if block.rows for peak in _add_block(db, block, summary.shard)]
    for news in summary.maps:
        add_news(db, news)
    for map_id, points in summary.points.items():
        name, old = db.execute("SELECT name, points FROM maps WHERE id = ?", [map_id]).fetchone()
        size = POINT.itemsize * (MOST_POINTS_OF_OWN_MAP if name else MOST_POINTS)
        db.execute("UPDATE maps SET points = ? WHERE id = ?", [(old + points)[-size:], map_id])
    close_ups = [(json.encode(each.strangeness), each.key) for each in summary.close_ups]
    db.executemany("UPDATE machines SET strangeness = ? WHERE key IS ?", close_ups)
    if summary.census is not None:
        db.execute("UPDATE machines SET is_gone = 1, mutes = NULL WHERE shard = ?", [summary.shard])
        for each in summary.census:
            _add_census(db, each, summary.shard)
    return peaks


def add_news(db: Connection, news: MapNews) -> None:
    """A merged cluster's time in the past goes to its heir, and that of a retired one stays its own."""
    db.execute("INSERT OR IGNORE INTO maps (id) VALUES (?)", [news.id])
    (stored,) = db.execute("SELECT heirs FROM maps WHERE id = ?", [news.id]).fetchone()
    heirs = json.decode(stored or b"{}", type=dict[int, int])
    for change in news.changes:
        if change.event == "merged" and change.other is not None and change.cluster not in heirs:
            heirs = {old: change.other if heir == change.cluster else heir for old, heir in heirs.items()}
            heirs[change.cluster] = change.other
    names = {cluster.id: cluster.name for cluster in news.clusters if cluster.name}
    values = [news.name, msgpack.encode(news), json.encode(names), json.encode(heirs), news.id]
    db.execute("UPDATE maps SET (name, news, names, heirs) = (?, ?, ?, ?) WHERE id = ?", values)


def series_of(db: Connection, where: str = "1", *parameters: object) -> list[Series]:
    query = f"""SELECT series.id, machine, key, series.map, sensors
        FROM series JOIN machines ON machine = machines.id JOIN layouts ON series.layout = layouts.id WHERE {where}"""
    return [Series._make([*row[:4], sensors_in(row[4])]) for row in db.execute(query, parameters)]


def series_of_machine(db: Connection, key: Key) -> list[Series]:
    return series_of(db, "key IS ?", key)


def heirs_of(db: Connection) -> dict[tuple[str, int], int]:
    found = db.execute("SELECT id, heirs FROM maps WHERE length(heirs) > 2")
    return {(map_id, int(old)): heir for map_id, heirs in found for old, heir in json.decode(heirs).items()}


@lru_cache(maxsize=256)
def sensors_in(stored: bytes) -> Sensors:
    return json.decode(stored, type=Sensors)


def drop_unused(db: Connection) -> None:
    """Forget the machines and maps that have gone, once nothing is left of their history."""
    has_rows = " OR ".join(
        f"EXISTS (SELECT 1 FROM rows WHERE level = {n} AND series = series.id)" for n in pyramid.LEVELS
    )
    db.execute(f"DELETE FROM series WHERE NOT ({has_rows})")
    db.execute("DELETE FROM machines WHERE is_gone AND id NOT IN (SELECT machine FROM series)")
    db.execute("DELETE FROM maps WHERE id NOT IN (SELECT map FROM series UNION SELECT map FROM machines)")


def _add_figures(db: Connection, summary: Summary, sent_ms: int) -> None:
    service = fact(db, "service", {"messages": dict.fromkeys(["mapped", "rejected", "skipped"], 0), "shards": {}})
    service |= {"shard_count": summary.shard_count, "input_topic": summary.input_topic}
    for outcome, count in summary.messages.items():
        service["messages"][outcome] += count
    service["shards"][str(summary.shard)] = summary.patience_ms
    service["heard_ms"] = service.get("heard_ms") or sent_ms
    if summary.error is not None:
        weight = min(1.0, summary.messages["mapped"] / min(service["messages"]["mapped"], ERROR_READINGS))
        service["map_error"] = (1 - weight) * service.get("map_error", 0) + weight * summary.error
        service["heard_ms"] = max(service["heard_ms"], sent_ms)
        service["next_within_ms"] = summary.next_within_ms
    set_fact(db, "service", service)


def _add_block(db: Connection, block: Block, shard: int) -> list[tuple[Key, int, int, float]]:
    count, layout = len(block.sensors.names), _id_of(db, "layouts", sensors=json.encode(block.sensors))
    db.executemany("INSERT OR IGNORE INTO maps (id) VALUES (?)", {(map_id,) for map_id, _ in block.series})
    machines = [_id_of(db, "machines", key=key) for _, key in block.series]
    pairs = zip(machines, block.series, strict=True)
    series = np.array([_id_of(db, "series", machine=machine, map=own[0], layout=layout) for machine, own in pairs])
    rows = Rows.from_bytes(block.rows, count)
    places = rows.head["series"].copy()
    rows.head["series"] = series[places]
    pyramid.add(db, rows)

    sums = [np.bincount(places, rows.head[name], len(series)).tolist() for name in ("readings", "active_ms")]
    db.executemany(
        "UPDATE machines SET (readings, active_ms, map) = (readings + ?, active_ms + ?, coalesce(map, ?)) WHERE id = ?",
        zip(*sums, (map_id for map_id, _ in block.series), machines, strict=True),
    )
    latest = np.frombuffer(block.latest, latest_reading(count))
    columns = [latest["is_warming"], latest["mode"], *(latest["point"][name] for name in ("cluster", "novelty", "ts"))]
    db.executemany(
        f"""UPDATE machines SET (is_warming, mode, cluster, novelty, last_ms, latest, map) = (?, ?, ?, ?, ?, ?, ?),
            (shard, layout, is_gone, strangeness) = ({shard}, {layout}, 0, NULL) WHERE id = ?""",
        [
            (*own, block.series[place][0], machines[place])
            for place, *own in zip(
                *(column.tolist() for column in (latest["series"], *columns, latest.view(f"V{latest.itemsize}"))),
                strict=True,
            )
        ],
    )
    odd = rows.head["novelty"] >= 1
    peaks = zip(places[odd].tolist(), rows.head[["first_ms", "last_ms", "novelty"]][odd].tolist(), strict=True)
    return [(block.series[place][1], *peak) for place, peak in peaks]


def _add_census(db: Connection, census: MapCensus, shard: int) -> None:
    db.execute("INSERT OR IGNORE INTO maps (id) VALUES (?)", [census.id])
    names = json.encode(census.cluster_names)
    db.execute("UPDATE maps SET (name, names) = (?, ?) WHERE id = ?", [census.name, names, census.id])
    mutes = defaultdict[Key, list[Mute]](list)
    for mute in census.mutes:
        mutes[mute.key].append(mute)
    columns = census.keys, census.are_warming, census.modes, census.novelties, census.times_ms
    db.executemany(
        """UPDATE machines SET (is_gone, shard, map, is_warming, mode, novelty, last_ms, mutes)
            = (0, ?, ?, ?, ?, ?, coalesce(last_ms, ?), ?) WHERE id = ?""",
        [
            (shard, census.id, *own, json.encode(mutes[key]) if key in mutes else None, _id_of(db, "machines", key=key))
            for key, *own in zip(*columns, strict=True)
        ],
    )


def _id_of(db: Connection, table: str, **values: object) -> int:
    """Return the id of the row with these values, which is added if there is none."""
    where, parameters = " AND ".join(f"{name} IS ?" for name in values), list(values.values())
    if found := db.execute(f"SELECT id FROM {table} WHERE {where}", parameters).fetchone():
        return int(found[0])
    added = db.execute(f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})", parameters)
    return added.lastrowid or 0
