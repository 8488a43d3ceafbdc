"""These answers give the present state of the service and of its machines."""

import math
import time
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Literal

import numpy as np
from msgspec import json

from argand.engine.results import STATUSES
from argand.machines.feed import SHORTEST_SILENCE_MS
from argand.machines.table import Key
from argand.page.answers import incidents as incident_answers
from argand.page.search import matcher
from argand.page.store import histories, incidents, pyramid
from argand.page.store.facts import Json, fact
from argand.page.store.fleet import sensors_in, series_of_machine
from argand.page.store.pyramid import Range
from argand.summaries.messages import latest_reading

MACHINES_PER_PAGE = 100
MAX_OPEN_ALARMS = 50
MAX_SENSORS_LISTED = 40  # `/api/machine` lists this many sensors, and prefers the blamed and the strangest.
SHARE_AHEAD = 0.05  # The present ignores this share of the machines, those whose clocks are furthest ahead.
# `/api/machine` gives at most this many modes, from about this many readings.
RECENT_MODES, RECENT_READINGS = 12, 1280

_STATUS = """CASE WHEN EXISTS (SELECT 1 FROM incidents WHERE incidents.key IS machines.key AND end_ms IS NULL)
    THEN 'alarm' WHEN is_warming THEN 'warming' ELSE 'ok' END"""
_MACHINE_FIELDS = "key", "status", "novelty", "map", "mode", "cluster", "last_ts", "mutes"


@dataclass
class Link:
    """This is the state of the page's link to the service. The follower updates it, and it is not stored."""

    trouble: Literal["starting", "no_broker", "no_input", "stalled"] | None = None
    lag: int | None = None
    lost_ts: int | None = None  # While Kafka does not answer, this is when it last did.


def overview(db: Connection, link: Link) -> Json:
    service, extent = fact(db, "service", {}), pyramid.extent(db)
    counts = dict.fromkeys(STATUSES, 0) | dict(
        db.execute(f"SELECT {_STATUS}, count(*) FROM machines WHERE NOT is_gone GROUP BY 1")
    )
    total = sum(counts.values())
    return {
        "state": link.trouble or _state(service, counts),
        "shards": sorted(map(int, service.get("shards", ()))),
        "shard_count": service.get("shard_count", 1),
        "lost_ts": link.lost_ts,
        "heard_ts": service.get("heard_ms") or None,
        "is_rebuilding": bool(fact(db, "unread")),
        "now_ts": time.time_ns() // 1_000_000,
        "first_ts": extent and extent.first_ms,
        "last_ts": extent and extent.last_ms,
        "present_ts": _present_ms(db, total) or (extent and extent.last_ms),
        "strays": extent.strays if extent else 0,
        "messages": service.get("messages", dict.fromkeys(["mapped", "rejected", "skipped"], 0)),
        "map_error": service.get("map_error", 0.0),
        "lag": link.lag,
        "machines": {"total": total} | counts,
        "alarms": {
            "open_count": incidents.count(db, "end_ms IS NULL", ()),
            "open": incidents.select(db, "end_ms IS NULL", (), "start_ms DESC", MAX_OPEN_ALARMS),
            "closed": incident_answers.closed(db, None, 0)["closed"],
        },
    }


def fleet(db: Connection) -> Json:
    """Return every machine, with the worst first, and every map's names for its clusters."""
    found = db.execute(
        "SELECT id, name, names, id IN (SELECT map FROM machines WHERE NOT is_gone) FROM maps ORDER BY rowid"
    )
    maps = {
        map_id: {
            "number": number,
            "key": name or None,
            "names": json.decode(names or b"{}"),
            "is_in_use": bool(is_in_use),
        }
        for number, (map_id, name, names, is_in_use) in enumerate(found)
    }
    return {"machines": _select_machines(db, "NOT is_gone"), "maps": maps}


def machines(db: Connection, text: str | None, map_id: str | None, mode: int | None, page: int) -> Json:
    """Return one page of the machines that are in this mode and match this search, with the worst first."""
    found = _select_machines(db, "NOT is_gone")
    if mode is not None:
        found = [each for each in found if each["mode"] == mode and map_id in (None, each["map"])]
    if text:
        grade = matcher(text)
        graded = [(own, each) for each in found if (own := grade(each["key"] or ""))]
        found = [each for _, each in sorted(graded, key=lambda pair: -pair[0])]
    shown = found[page * MACHINES_PER_PAGE :][:MACHINES_PER_PAGE]
    return {
        "matches": len(found),
        "pages": -(-len(found) // MACHINES_PER_PAGE),
        "machines": [
            each | {name: _named_cluster(db, each["map"], each[name]) for name in ("mode", "cluster")} for each in shown
        ],
    }


def latest(db: Connection, key: Key) -> Json | None:
    """Return a machine as it was at its last reading, with all its sensors."""
    query = """SELECT is_gone, readings, active_ms, latest, strangeness, sensors
        FROM machines LEFT JOIN layouts ON layout = layouts.id WHERE key IS ?"""
    if not (found := db.execute(query, [key]).fetchone()):
        return None
    is_gone, readings, active_ms, last_reading, strangeness, layout = found
    sensors = []
    if layout:
        names, totals = sensors_in(layout).names, sensors_in(layout).totals
        reading = np.frombuffer(last_reading, latest_reading(len(names)))[0]
        values, expected = histories.json_floats(reading["values"]), histories.json_floats(reading["expected"])
        scores = json.decode(strangeness or b"[]")
        sensors = [
            {"sensor": name, "is_rate": name in totals, "value": values[j], "usual": expected[j]}
            | {"strangeness": scores[j] if len(scores) == len(names) else None}
            for j, name in enumerate(names)
        ]
    return _select_machines(db, "key IS ?", key)[0] | {
        "is_gone": bool(is_gone),
        "seen": readings,
        "gap_ms": active_ms / max(readings - 1, 1),
        "sensors": sensors,
        "sensor_names": list(
            dict.fromkeys(name for each in series_of_machine(db, key)[::-1] for name in each.sensors.names)
        ),
        "open": incidents.select(db, "key IS ? AND end_ms IS NULL", [key], "start_ms DESC", MAX_OPEN_ALARMS),
        "actions": incidents.actions(db, "key IS ? AND map IS NULL", key),
    }


def machine(db: Connection, key: Key, sensor: str | None) -> Json | None:
    """Return a machine with its recent history and one chart.

    The chart is of `sensor`, or else of the sensor that an open incident blames most, or else of the first.
    """
    if not (found := latest(db, key)) or found["is_gone"]:
        return None
    blamed = [reason["sensor"] for alert in found["open"] for reason in alert["reasons"]]
    charted = [name for name in (sensor or "", *blamed, *found["sensor_names"]) if name in found["sensor_names"]][:1]
    last_ms = found["last_ts"] or 0
    recent = histories.history(db, key, Range(last_ms - round(RECENT_READINGS * found["gap_ms"]), last_ms), charted)
    oddest = sorted(found["sensors"], key=lambda each: (each["sensor"] not in blamed, -(each["strangeness"] or 0)))
    stays = histories.recent_modes(recent, RECENT_MODES)
    return found | {
        "mode": _named_cluster(db, found["map"], found["mode"]),
        "modes": [{"mode": _named_cluster(db, map_id, mode), "since": since} for map_id, mode, since in stays],
        "sensor_count": len(found["sensors"]),
        "sensors": [each for each in found["sensors"] if each in oddest[:MAX_SENSORS_LISTED]],
        "chart": next((histories.as_points(recent, chart) for chart in recent["charts"][::-1]), None),
        "trail": [
            dict(zip(("re", "im", "novelty", "ts"), point, strict=True))
            for point in zip(*(recent[name] for name in ("re", "im", "novelty", "last_ms")), strict=True)
        ],
    }


def _present_ms(db: Connection, machine_count: int) -> int | None:
    """Return the latest time that the fleet has reached, without the few machines whose clocks may be ahead."""
    skipped = math.ceil(SHARE_AHEAD * machine_count) if machine_count > 2 else 0
    query = "SELECT (SELECT last_ms FROM machines WHERE NOT is_gone ORDER BY last_ms DESC LIMIT 1 OFFSET ?)"
    present_ms: int | None = db.execute(query, [skipped]).fetchone()[0]
    return present_ms


def _state(service: Json, counts: dict[str, int]) -> str:
    """Return the service's state. It is "no_readings" once the feed has been quiet for long enough to be an outage."""
    if not any(counts.values()):
        return "empty"
    patience_ms = min(filter(None, service["shards"].values()), default=0)
    quiet_ms = time.time() * 1000 - (service["heard_ms"] or service["started_ms"]) - service.get("next_within_ms", 0)
    if quiet_ms > max(patience_ms, SHORTEST_SILENCE_MS):
        return "no_readings"
    return "live" if counts["ok"] or counts["alarm"] else "warming"


def _select_machines(db: Connection, where: str, *parameters: object) -> list[Json]:
    """Return the machines that meet an SQL condition: those in alarm first, and then by falling novelty.

    Machines that are warming up come last, in the order of their arrival, since their novelty means nothing yet.
    """
    query = f"""SELECT key, {_STATUS} AS status, round(novelty, 3), map, nullif(mode, -1), nullif(cluster, -1),
        last_ms, mutes FROM machines WHERE {where} ORDER BY status, novelty * NOT is_warming DESC, id"""
    found = [dict(zip(_MACHINE_FIELDS, row, strict=True)) for row in db.execute(query, parameters)]
    for each in found:
        mutes = json.decode(each["mutes"]) if each["mutes"] else ()
        each["mutes"] = [mute for mute in mutes if mute["until_ms"] > (each["last_ts"] or 0)]
    return found


def _named_cluster(db: Connection, map_id: str, cluster: int | None) -> Json | None:
    """Return a cluster's id and name, or None if there is no cluster."""
    if cluster is None or cluster < 0:
        return None
    (names,) = db.execute("SELECT names FROM maps WHERE id = ?", [map_id]).fetchone() or [None]
    return {"id": cluster, "name": json.decode(names or b"{}").get(str(cluster))}
