"""This module stores the incidents, and the actions that people have taken on them."""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import Any

from msgspec import json
from msgspec.structs import asdict, replace

from argand.engine.commands import Command
from argand.machines.alerts import Alert
from argand.machines.reasons import MAX_REASONS
from argand.machines.recurrences import likeness, signs_of
from argand.model.novelty.signatures import ALIKE
from argand.page.store import pyramid
from argand.page.store.facts import Json
from argand.page.store.fleet import Peak, series_of_machine
from argand.page.store.histories import history, history_from_format_2
from argand.page.store.pyramid import FOR_EVER, Range
from argand.summaries.messages import Action, Events

MAX_FAMILIES_TRIED = 500  # A new incident is compared with this many of the latest families.
CHART_POINTS = 240  # An incident's chart has about this many points at most.
LEAD_UP_READINGS = 100  # A chart begins at least this many readings before its incident.
DEFAULT_GAP_MS = 1000  # This is taken for the time between a machine's readings while that is unknown.

_GAP_MS = "(SELECT active_ms / max(readings - 1, 1) FROM machines WHERE machines.key IS incidents.key)"


def add_events(db: Connection, events: Events, sent_ms: int) -> None:
    for record in events.stored:
        if not db.execute("SELECT 1 FROM incidents WHERE id = ?", [record.alert.incident]).fetchone():
            _add_alert(db, record.alert, events.shard)
        if record.sensors:
            histories = json.encode(list(map(history_from_format_2, record.sensors)))
            db.execute("UPDATE incidents SET from_format_2 = ? WHERE id = ?", [histories, record.alert.incident])
    if events.still_open is not None:
        _close_others(db, events.still_open, events.shard, sent_ms)
        for alert in [each for each in events.still_open if not _is_open(db, each)]:
            _add_alert(db, alert, events.shard)
    for alert in events.alerts:
        _add_alert(db, alert, events.shard)
    for action in events.actions:
        _add_action(db, action)


def add_latest_values(db: Connection, alerts: Iterable[Alert], offset: int) -> None:
    """Update open incidents with their sensors' latest values, unless a later alert or reading has been stored."""
    db.executemany(
        """UPDATE incidents SET alert = ?
        WHERE id = ? AND end_ms IS NULL AND json_extract(CAST(alert AS TEXT), '$.ts') IS ?
            AND (SELECT latest_at FROM machines WHERE machines.key IS incidents.key) = ?""",
        [(json.encode(alert), alert.incident, alert.ts, offset) for alert in alerts],
    )


def add_peaks(db: Connection, peaks: list[Peak]) -> None:
    """Raise each incident's severity to the highest novelty among the rows that overlap it."""
    for is_on in ("end_ms IS NULL", "end_ms >= ?2"):
        query = f"UPDATE incidents SET severity = ?4 WHERE key IS ?1 AND {is_on} AND start_ms <= ?3 AND severity < ?4"
        db.executemany(query, peaks)


def select(
    db: Connection, where: str, parameters: Iterable[object], order: str, limit: int, skip: int = 0
) -> list[Json]:
    """Return the latest alert of each incident that meets an SQL condition, with the page's own columns added."""
    query = f"""SELECT alert, label, start_ms, end_ms, severity, family, acknowledged_by, {_GAP_MS}
        FROM incidents WHERE {where} ORDER BY {order} LIMIT {limit} OFFSET {skip}"""
    names = "label", "start_ms", "end_ms", "severity", "family", "acknowledged_by", "gap_ms"
    return [json.decode(alert) | dict(zip(names, own, strict=True)) for alert, *own in db.execute(query, [*parameters])]


def count(db: Connection, where: str, parameters: Iterable[object]) -> int:
    return int(db.execute(f"SELECT count(*) FROM incidents WHERE {where}", [*parameters]).fetchone()[0])


def histories_of(db: Connection, incident: Json) -> list[Json]:
    """Return the histories of an incident's sensors, from well before it until a little after.

    A silence names no sensors, so it gets the machine's first few.
    """
    query = "SELECT histories, from_format_2 FROM incidents WHERE id = ?"
    stored, older = db.execute(query, [incident["incident"]]).fetchone()
    if stored:
        return list(json.decode(stored))
    key, start_ms, end_ms = incident["key"], incident["start_ms"], incident["end_ms"]
    names = [name for each in series_of_machine(db, key)[-1:] for name in each.sensors.names[:MAX_REASONS]]
    last_ms = (pyramid.extent(db) or Range(start_ms, start_ms))[1]
    lead_ms = round(max((end_ms or last_ms) - start_ms, LEAD_UP_READINGS * (incident["gap_ms"] or DEFAULT_GAP_MS)))
    span = Range(start_ms - lead_ms, max(last_ms, start_ms) if end_ms is None else end_ms + lead_ms // 4)
    own = history(db, key, span, [reason["sensor"] for reason in incident["reasons"]] or names, CHART_POINTS)
    return [*json.decode(older or b"[]"), *([own] if own["first_ms"] or not older else [])]


def actions(db: Connection, where: str, *parameters: object) -> list[Json]:
    """Return the latest 100 actions that meet an SQL condition, with the newest first."""
    found = db.execute(f"SELECT ts, command FROM actions WHERE {where} ORDER BY ts DESC LIMIT 100", parameters)
    return [{"ts": ts} | json.decode(command) for ts, command in found]


def keep_charts(db: Connection, before_ms: int, most: int) -> None:
    """Store the charts of closed incidents whose finest rows are about to be pruned, for the latest `most` only."""
    is_at_stake = f"end_ms IS NOT NULL AND start_ms - max(end_ms - start_ms, {LEAD_UP_READINGS} * {_GAP_MS}) < ?"
    for incident in select(db, f"histories IS NULL AND {is_at_stake}", [before_ms], "end_ms DESC", most):
        histories = json.encode(histories_of(db, incident))
        db.execute("UPDATE incidents SET histories = ? WHERE id = ?", [histories, incident["incident"]])
    older = "SELECT id FROM incidents WHERE end_ms IS NOT NULL AND start_ms < ? ORDER BY end_ms DESC LIMIT -1 OFFSET ?"
    db.execute(
        f"UPDATE incidents SET histories = x'' WHERE histories IS NOT x'' AND id IN ({older})", [before_ms, most]
    )


def drop_oldest(db: Connection, most: int) -> None:
    """Delete all but the latest `most` closed incidents, and all but the latest `most` actions."""
    closed = "SELECT id FROM incidents WHERE end_ms IS NOT NULL ORDER BY end_ms DESC"
    db.execute(f"DELETE FROM incidents WHERE id IN ({closed} LIMIT -1 OFFSET ?)", [most])
    db.execute("DELETE FROM actions WHERE id IN (SELECT id FROM actions ORDER BY ts DESC LIMIT -1 OFFSET ?)", [most])
    db.execute("DELETE FROM families WHERE id NOT IN (SELECT family FROM incidents)")


def _add_alert(db: Connection, alert: Alert, shard: int) -> None:
    known = db.execute("SELECT start_ms, family FROM incidents WHERE id = ?", [alert.incident]).fetchone()
    if known:
        start_ms, family = known
    else:
        start_ms = next(each for each in (alert.since, alert.ts, 0) if each is not None)
        family = _family(db, alert)
    series = series_of_machine(db, alert.key)
    end_ms = None
    if alert.event == "closed":
        end_ms = max(start_ms, _end_ms(db, alert))
    span = Range(start_ms, FOR_EVER if end_ms is None else end_ms)
    # This finds the peak in rows that are stored already. `add_peaks` covers those that come later.
    peak = pyramid.highest_novelty(db, [each.id for each in series], span) if known or end_ms is not None else 0
    db.execute(
        """INSERT INTO incidents (id, key, shard, start_ms, end_ms, severity, family, alert, label)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET (end_ms, severity, alert, label)
            = (excluded.end_ms, max(severity, excluded.severity), excluded.alert, coalesce(excluded.label, label))""",
        [
            alert.incident,
            alert.key,
            shard,
            start_ms,
            end_ms,
            max(alert.novelty, peak),
            family,
            json.encode(alert),
            alert.label,
        ],
    )


def _is_open(db: Connection, alert: Alert) -> bool:
    return bool(count(db, "id = ? AND end_ms IS NULL", [alert.incident]))


def _end_ms(db: Connection, closing: Alert) -> int:
    """Return when an incident ended. If its closing alert has no time, that is at its machine's last reading."""
    if closing.ts is not None:
        return closing.ts
    return db.execute("SELECT max(last_ms) FROM machines WHERE key IS ?", [closing.key]).fetchone()[0] or 0


def _family(db: Connection, alert: Alert) -> int:
    """Return the id of the family of incidents that began like this one, and add a family if there is none.

    The likeness is the one by which an alert's `seen_before` is counted.
    """
    signs = signs_of(alert)
    found = db.execute(f"SELECT id, signs FROM families ORDER BY id DESC LIMIT {MAX_FAMILIES_TRIED}")
    best, family = max(((likeness(json.decode(own), signs), number) for number, own in found), default=(0, 0))
    if best >= ALIKE:
        return int(family)
    return db.execute("INSERT INTO families (signs) VALUES (?)", [json.encode(signs)]).lastrowid or 0


def _close_others(db: Connection, still_open: list[Alert], shard: int, sent_ms: int) -> None:
    """Close the shard's incidents that are not in `still_open`. A shard that has lost its state never would."""
    ids = {alert.incident for alert in still_open}
    for (stored,) in db.execute("SELECT alert FROM incidents WHERE end_ms IS NULL AND shard = ?", [shard]).fetchall():
        if (alert := json.decode(stored, type=Alert)).incident not in ids:
            _add_alert(db, replace(alert, event="closed", resolution="reset", ts=sent_ms), shard)


def _add_action(db: Connection, action: Action) -> None:
    command, key = action.command, action.command.key
    if found := db.execute("SELECT key FROM incidents WHERE id = ?", [command.incident]).fetchone():
        (key,) = found
    values = [command.id, action.ts, key, command.incident, command.map, json.encode(_public_fields(command))]
    db.execute("INSERT OR IGNORE INTO actions VALUES (?, ?, ?, ?, ?, ?)", values)
    if command.action == "acknowledge":
        db.execute("UPDATE incidents SET acknowledged_by = ? WHERE id = ?", [command.by, command.incident])
    elif command.action == "label":
        db.execute("UPDATE incidents SET label = ? WHERE id = ?", [command.name or None, command.incident])
    elif command.action == "unlabel":
        db.execute("UPDATE incidents SET label = NULL WHERE ? IN (id, label)", [command.name])


def _public_fields(command: Command) -> dict[str, Any]:
    """Return the fields of a command that the page shows."""
    return {name: value for name, value in asdict(command).items() if name not in ("label", "upload_offset")}
