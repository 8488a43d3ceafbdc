"""These answers list incidents, and give the details of one."""

from sqlite3 import Connection

from argand.machines.table import Key
from argand.page.store import incidents
from argand.page.store.facts import Json
from argand.page.store.histories import as_points
from argand.page.store.pyramid import Range

INCIDENTS_PER_PAGE = 20
MAX_IN_RANGE = 20_000
MAX_ALIKE = 20  # An incident links to this many earlier ones that began alike.
# An incident joins a group if it began within this many of its machine's readings of the first.
TOGETHER_READINGS = 5


def closed(db: Connection, key: Key, page: int) -> Json:
    """Return the closed incidents of one machine or of all, with the newest first."""
    where, parameters = "end_ms IS NOT NULL", []
    if key is not None:
        where, parameters = f"{where} AND key = ?", [key]
    count = incidents.count(db, where, parameters)
    found = incidents.select(
        db, where, parameters, "end_ms DESC, rowid DESC", INCIDENTS_PER_PAGE, page * INCIDENTS_PER_PAGE
    )
    return {"count": count, "pages": -(-count // INCIDENTS_PER_PAGE), "closed": found}


def in_range(db: Connection, keys: list[Key] | None, span: Range) -> Json:
    """Return every open incident, and the closed ones that touch the range. Each has the id of its `group`."""
    where, parameters = "(end_ms IS NULL OR (end_ms >= ? AND start_ms <= ?))", [*span, *(keys or ())]
    if keys is not None:
        where += f" AND ({' OR '.join(['key IS ?'] * len(keys) or ['0'])})"
    found = incidents.select(db, where, parameters, "end_ms IS NULL DESC, start_ms DESC", MAX_IN_RANGE)
    return {"count": incidents.count(db, where, parameters), "incidents": _grouped(found)}


def incident(db: Connection, name: str | None) -> Json | None:
    """Return the incident with this id, with its charts, the earlier ones like it and the actions taken on it."""
    if not (found := incidents.select(db, "id = ?", [name], "id", 1)):
        return None
    (own,) = found
    histories = incidents.histories_of(db, own)
    alike, parameters = "family = ? AND start_ms < ?", [own["family"], own["start_ms"]]
    return own | {
        "histories": histories,
        "charts": [as_points(history, chart) for history in histories for chart in history["charts"]],
        "alike_count": incidents.count(db, alike, parameters),
        "alike": [each["incident"] for each in incidents.select(db, alike, parameters, "start_ms DESC", MAX_ALIKE)],
        "actions": incidents.actions(db, "incident = ?", name),
    }


def by_id(db: Connection, names: list[str]) -> Json:
    return {
        "incidents": incidents.select(db, f"id IN ({', '.join('?' * len(names))})", names, "start_ms DESC", len(names))
    }


def _grouped(found: list[Json]) -> list[Json]:
    """Give one `group` to the incidents that began together.

    A group's id is that of its first incident. A machine's second incident in a group gets a group of its own.
    """
    first: Json | None = None
    keys: set[Key] = set()
    for each in sorted(found, key=lambda each: each["start_ms"]):
        if first is None or each["start_ms"] - first["start_ms"] > TOGETHER_READINGS * (each["gap_ms"] or 0):
            first, keys = each, set()
        each["group"] = each["incident"] if each["key"] in keys else first["incident"]
        keys.add(each["key"])
    return found
