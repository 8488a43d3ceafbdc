"""From format 2, which release 0.2.0 wrote, to format 3."""

from collections.abc import Callable
from typing import Any

Plain = dict[str, Any]


def _block(old: Plain) -> Plain:
    """A block that has come from format 1 has only the detector's arrays, and only some of those."""
    parts = {"novelty" if name == "arrays" else name: arrays for name, arrays in old.items() if arrays}
    return {"parts": parts, "format": 2 if "presence" in old else 1}


def _incident(state: str, alert: Plain) -> Plain:
    """Format 2 said only in the summary which sensors were stuck."""
    stuck = [each["sensor"] for each in alert["reasons"] if f"{each['sensor']} stuck at " in alert["summary"]]
    return {"state": state, "alert": alert, "stuck": stuck}


def _sensor_types(old: Plain) -> Plain:
    """Format 2 did not keep when a sensor first rose, so one that has risen counts as having done so at once."""
    (count,) = old["type"]["shape"]
    false = {"dtype": "|b1", "shape": [count], "data": bytes(count)}
    new = {name: array for name, array in old.items() if name != "put_off_until"}
    zeros = old["values"] | {"data": bytes(8 * count)}
    return new | {"first_rise_at": zeros, "needs_decision": false, "is_no_total": false}


def _fleet(old: Plain) -> Plain:
    machines, pending = old["machines"], [alert for alert in old["inherited"] if alert["kind"] != "silent"]
    return {
        "keys": old["keys"],
        "known": {"parts": {"modes": old["modes"]}, "format": 2} if "modes" in old else {"parts": {}, "format": 1},
        "watched_keys": old["keys"],
        "watched": machines if isinstance(machines, int) else _block(machines),
        "incident_count": old["incidents"],
        "incidents": [_incident("pending", each) for each in pending]
        + [_incident("open", each) for each in old["open"]],
        "mutes": old.get("mutes", []),
        "sensor_types": _sensor_types(old["sensor_types"]) if "sensor_types" in old else {},
        "closed": old["closed"],
    }


def _map(old: Plain) -> Plain:
    return old | {"maps": [each | {"fleet": _fleet(each["fleet"])} for each in old["maps"]]}


def _snapshot(old: Plain) -> Plain:
    return old | {"maps": {name: _map(stored) for name, stored in old["maps"].items()}}


def _reply(old: Plain) -> Plain:
    return old | {"replaced": old["replaced"] and _snapshot(old["replaced"])}


LINK: dict[str, Callable[[Plain], Plain]] = {
    "snapshot": _snapshot,
    "map": _map,
    "block": _block,
    "reply": _reply,
    **dict.fromkeys(["head", "progress", "incident", "alert"], dict),
}
