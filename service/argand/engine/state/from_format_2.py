"""This module migrates format 2, which release 0.2.0 wrote, to format 3."""

import math
from collections.abc import Callable

import numpy as np

from argand.engine.state.old_detector import with_new_detector
from argand.engine.state.old_neuron import with_new_neuron
from argand.engine.state.plain import Arrays, Plain, packed, unpacked


def _without(old: Plain, *names: str) -> Plain:
    return {name: value for name, value in old.items() if name not in names}


def _presence(stored: Plain) -> Plain:
    """Keep a sensor's pauses in time, where format 2 had them in readings too. Its next reading gives the usual gap."""
    old = unpacked(stored)
    new = {f"{name}_ms": old[name][..., 1] for name in ("habit", "longest")}
    new |= {"absent_readings": old["absence"][..., 0], "absent_ms": old["absence"][..., 1]}
    new["usual_gap_ms"] = np.zeros(old["sightings"].shape)
    return _without(stored, "absence", "habit", "longest", "last_ms") | packed(new)


def _block(old: Plain) -> Plain:
    """Migrate a block of machines, and drop the recent readings that format 2 kept for its charts.

    A block that has come from format 1 has only the detector's arrays, and only some of those.
    """
    parts = {name: arrays for name, arrays in _without(old, "arrays", "timelines", "history").items() if arrays}
    parts["novelty"] = packed(with_new_detector(unpacked(old["arrays"])))
    if "presence" in parts:
        parts["presence"] = _presence(parts["presence"])
    if "windows" in parts:
        parts["windows"] = parts["windows"] | packed({"away": np.zeros(parts["windows"]["level"]["shape"])})
    return {"parts": parts, "format": 2 if "presence" in old else 1}


def _unheard(count: int) -> Plain:
    """Return blank clocks in format 2. Format 1 had none, nor did format 2's copy of a machine that was reset."""
    values = {
        "partition": -1,
        "stage": 0,
        "latest_ms": -math.inf,
        "muted_until_ms": -math.inf,
        "suspected_ms": math.inf,
    }
    zeros = "sightings", "last_ms", "heard_at", "mean_step_ms", "habit_ms", "longest_ms", "longest_began_ms"
    return packed({name: np.full(count, value) for name, value in (values | dict.fromkeys(zeros, 0.0)).items()})


def _clocks(stored: Plain) -> Plain:
    """Make the machines' clocks out of what format 2 kept to find silences."""
    old = unpacked(stored)
    count, has_time = len(old["stage"]), old["latest_ms"] > -math.inf
    new = {
        "time_ms": np.where(has_time, old["last_ms"], math.nan),
        "readings": old["sightings"].astype("i8"),
        "usual_gap_ms": old["mean_step_ms"],
        "trial_began_ms": np.zeros((count, 3)),
        "is_compared": np.zeros(count, "?"),
    }
    new |= dict.fromkeys(["leap_ms", "sent_ms", "least_delay_ms"], np.full(count, math.inf))
    new |= dict.fromkeys(["lent_ms", "late_ms", "lead_ms", "skew_ms"], np.zeros(count))
    new |= dict.fromkeys(["readings_at_one_time", "late_readings", "trial_readings"], np.zeros(count, "i8"))
    return _without(stored, "last_ms", "latest_ms", "mean_step_ms") | packed(new)


def _partitions(stored: Plain) -> Plain:
    passed_ms = np.zeros(stored["last_ms"]["shape"])
    return (
        stored
        | {"reached_ms": stored["last_ms"], "caught_up_at": stored["running_ms"]}
        | packed({"passed_ms": passed_ms})
    )


def _incident(state: str, alert: Plain) -> Plain:
    """Return an incident for an open alert. Format 2 said only in the summary which sensors were stuck."""
    reasons = [
        each | {"symptom": "stuck"} if f"{each['sensor']} stuck at " in alert["summary"] else each
        for each in alert["reasons"]
    ]
    return {"state": state, "alert": alert | {"reasons": reasons}}


def _sensor_types(old: Plain) -> Plain:
    """Add the evidence that format 2 lacked. A sensor that has risen counts as having done so from the start."""
    zeros = np.zeros(old["type"]["shape"])
    new = {"first_rise_at": zeros, "needs_decision": zeros > 0, "is_no_total": zeros > 0}
    return _without(old, "put_off_until") | packed(new)


def _fleet(old: Plain) -> Plain:
    machines, pending = old["machines"], [alert for alert in old["inherited"] if alert["kind"] != "silent"]
    return {
        "keys": old["keys"],
        "known": {
            "parts": {"modes": _without(old.get("modes", {}), "last_ms", "mean_gap_ms")},
            "format": 1 + ("modes" in old),
        },
        "watched_keys": old["keys"],
        "watched": machines if isinstance(machines, int) else _block(machines),
        "incident_count": old["incidents"],
        "incidents": [_incident("pending", each) for each in pending]
        + [_incident("open", each) for each in old["open"]],
        "mutes": old.get("mutes", []),
        "sensor_types": _sensor_types(old["sensor_types"]) if "sensor_types" in old else {},
        "closed": old["closed"],
    }


def _clusters(old: Arrays) -> Arrays:
    """Widen the table of cluster ids from 64 to 96, and add the arrays that format 2 lacked.

    Format 2 took each reading for a new sample, as a full table of fingerprints does. It did not keep the fourth powers
    of steps, so those start as a Gaussian's.
    """
    new = {"cluster_ids": np.pad(old["cluster_ids"], (0, 96 - 64)), "fingerprints": np.ones(1024, "u1")}
    new["quartic_steps"] = old["squared_steps"] * np.minimum(3 * old["squared_steps"], 1.0)
    return old | new | {"last_id_given_at": old["regrouped_at"]}


def _map(old: Plain) -> Plain:
    maps = []
    for each in old["maps"]:
        clocks = _clocks(each.get("pulses") or _unheard(len(each["fleet"]["keys"])))
        arrays = packed(_clusters(with_new_neuron(unpacked(each["arrays"]))))
        maps.append(_without(each, "pulses") | {"arrays": arrays, "fleet": _fleet(each["fleet"]), "clocks": clocks})
    return old | {"maps": maps}


def _snapshot(old: Plain) -> Plain:
    maps = {name: _map(stored) for name, stored in old.get("maps", {}).items()}
    partitions = _partitions(old["clocks"]) if old.get("clocks") else {}
    return _without(old, "clocks") | {"maps": maps, "partitions": partitions}


def _head(old: Plain) -> Plain:
    return old | {"snapshot": _snapshot(old["snapshot"])}


def _progress(old: Plain) -> Plain:
    """Make each slice a step of its own, and drop its fifth field, which said that the shard had caught up."""
    return _without(old, "slices") | {"steps": [{"slices": [piece[:4]]} for piece in old["slices"]]}


def _reply(old: Plain) -> Plain:
    return old | {"replaced": old["replaced"] and _snapshot(old["replaced"])}


LINK: dict[str, Callable[[Plain], Plain]] = {
    "snapshot": _snapshot,
    "map": _map,
    "block": _block,
    "reply": _reply,
    "head": _head,
    "progress": _progress,
    **dict.fromkeys(["incident", "alert"], dict),
}
