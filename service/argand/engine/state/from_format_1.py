"""This module migrates format 1, which release 0.1.0 wrote, to format 2."""

from collections.abc import Callable

import numpy as np

from argand.engine.state.plain import Arrays, Plain, packed, unpacked

# Format 1 stored these with a first axis of length 1.
MAP_ARRAYS = {
    "clock.seen": "readings_learned",
    "clock.blanks": "blank_readings",
    "clock.next_revision": "next_revision_at",
    "clock.surprises": "surprises_since_revision",
    "landmarks.wins": "landmark_readings",
    "landmarks.visits": "landmark_visits",
    "landmarks.last_seen": "landmark_last_won_at",
    "landmarks.founded": "landmark_founded_at",
    "landmarks.cluster": "landmark_clusters",
    "landmarks.extent": "landmark_extents",
    "landmarks.mass": "landmark_masses",
    "landmarks.re": "landmark_re",
    "landmarks.im": "landmark_im",
    "landmarks.reach": "founding_distance",
    "landmarks.count": "landmark_count",
    "neuron.re": "weights_re",
    "neuron.im": "weights_im",
    "neuron.gain": "gain_matrix",
    "neuron.terms": "term_count",
    "neuron.coverage": "explained_variance",
    "roster.ids": "cluster_ids",
    "roster.count": "cluster_count",
    "roster.last_id": "last_cluster_id",
    "roster.regrouped": "regrouped_at",
    "roster.strays": "unclustered_readings",
}
SENSOR_ARRAYS = {
    "sensors.centre": "scaling_centres",
    "sensors.factor": "scaling_factors",
    "sensors.axes": "principal_axes",
    "sensors.means": "landmark_means",
    "sensors.variances": "landmark_variances",
    "sensors.scaled": "landmark_scaled_means",
    "paper_weights": "published_rule_weights",
}
KNOWN, PENDING = 1, 2  # In format 1, each of a machine's operating states had one of these kinds.
ALARM = 2
OLD_STATES, PROTOTYPES = 9, 20  # A baseline has this many states in format 1, and this many prototypes in format 2.


def _map(old: Plain) -> Plain:
    arrays = {
        new: old["arrays"][name] | {"shape": old["arrays"][name]["shape"][1:]} for name, new in MAP_ARRAYS.items()
    }
    arrays |= {new: old["arrays"][name] for name, new in SENSOR_ARRAYS.items()}
    arrays |= packed(_new_map_arrays(unpacked(old["arrays"])))
    roster = _roster(old)
    return {"roster": roster, "maps": [old | {"arrays": arrays, "fleet": _fleet(old["machines"])}]}


def _roster(old: Plain) -> Plain:
    """Return a roster with one kind of machine. If a vote on the layout was going on, it has the one that led."""
    readings = int(unpacked(old["arrays"])["clock.seen"][0])
    seen = unpacked(old["machines"]["arrays"])["machines.seen"].tolist()
    machines = dict(zip(old["machines"]["keys"], seen, strict=True))
    kind = {"layout": old["layout"], "first": 0, "last": readings, "first_count": old["layout"]["count"]}
    return {"kinds": [kind | {"readings": readings, "machines": machines}], "machines": machines, "readings": readings}


def _new_map_arrays(old: Arrays) -> Arrays:
    """Return the map's arrays that format 1 lacked. All but the counts are blank, and later readings fill them in."""
    shape = old["sensors.centre"].shape
    sensors = {
        "landmark_counts": np.where(np.isnan(old["sensors.means"]), 0.0, old["landmarks.wins"]),
        "are_patchy": np.zeros(shape, "?"),
        "noise_variances": np.zeros(shape),
        "resolutions": np.zeros(shape),
        "squared_steps": np.ones(shape),
        "last_values": np.full(shape, np.nan),
    }
    return sensors | {"regrouping_debt": np.zeros((), "i8")}


def _alert(old: Plain) -> Plain:
    reasons = [{"peak": reason["value"]} | reason for reason in old["reasons"]]
    return {"kind": "unusual", "since": old["ts"] if old["event"] == "opened" else None} | old | {"reasons": reasons}


def _fleet(old: Plain) -> Plain:
    arrays = unpacked(old["arrays"])
    new = _baselines(arrays) | _incidents(arrays)
    if len(old["keys"]) > 1:  # The detector's pool, which starts blank, has the row after the first machine's.
        new = {name: np.insert(array, 1, 0, axis=0) for name, array in new.items()}
    return (
        old
        | {"machines": {"arrays": packed(new)}}
        | {name: [*map(_alert, old[name])] for name in ("open", "inherited")}
        | {"closed": [_alert(alert) for alert in old["recent"] if alert["event"] == "closed"]}
    )


def _baselines(old: Arrays) -> Arrays:
    """Make a prototype of each known state, as wide as its tolerance was. Correlations are then learned afresh."""
    kinds, is_alarmed = old["machines.kind"], old["machines.status"] == ALARM
    is_known, counts = kinds == KNOWN, np.minimum(np.ceil(old["gauges.count"]), 500)
    # Of the three copies of a baseline, the last also has what an open incident has shown.
    is_kept = np.stack([is_known, is_known, is_known | (kinds == PENDING) & is_alarmed[:, None]], axis=1)
    counts = counts[:, None] * is_kept[:, :, None]  # The axes are machine, copy, sensor and state.
    means, sharpness = old["gauges.centre"][:, None].clip(-1e100, 1e100), old["gauges.sharpness"][:, None]
    tolerances = np.divide(1, sharpness, out=np.zeros(sharpness.shape), where=sharpness > 0).clip(max=1e100)
    is_seen, readings = counts > 0, np.where(counts.any(axis=3), old["machines.seen"][:, None, None], 0.0)
    reach = 3 * np.sqrt(old["gauges.variance"][:, None]).clip(max=1e100)

    def padded(array: np.ndarray, kind: str) -> np.ndarray:
        return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, PROTOTYPES - OLD_STATES)]).astype(kind)

    return {
        "readings_seen": old["machines.seen"],
        "next_promotion_at": np.where(is_known.any(axis=1), old["machines.seen"] + 50, 0),
        "prototype_readings": padded(counts.max(axis=2), "f8"),
        "prototype_last_used_at": padded(is_kept * old["machines.seen"][:, None, None], "f8"),
        "prototype_counts": padded(counts, "u2"),
        "prototype_means": padded(np.where(is_seen, means, 0), "f8"),
        "prototype_variances": padded(np.where(is_seen, tolerances**2, 0), "f8"),
        "lowest_values": np.where(readings > 0, np.where(is_seen, means - reach, np.inf).min(axis=3), 0),
        "highest_values": np.where(readings > 0, np.where(is_seen, means + reach, -np.inf).max(axis=3), 0),
        "resolutions": old["gauges.quantum"][:, None].repeat(3, axis=1).clip(max=1e100),
        "step_counts": np.minimum(old["gauges.steps"][:, None] / np.maximum(readings, 1), 1)
        * np.minimum(readings, 200),
        # Runs were not kept. A sensor that moved in a share p of its readings has had runs of about this length.
        "longest_runs": 10 * (readings / np.maximum(old["gauges.steps"][:, None], 1) - 0.9).clip(min=0),
        "sensor_readings": np.minimum(readings, 200),
    }


def _incidents(old: Arrays) -> Arrays:
    """Return the arrays that keep an open incident going, with its strangest sensor named."""
    status, values, nearest = old["machines.status"], old["gauges.recent"][:, :, 0], old["machines.nearest"]
    centre, sharpness = (old[f"gauges.{name}"][np.arange(len(status)), :, nearest] for name in ("centre", "sharpness"))
    with np.errstate(over="ignore"):
        strangeness = (abs(values - centre) * sharpness).clip(max=1e6) * (status == ALARM)[:, None]
    leading = abs(old["gauges.shift"]).argmax(axis=1)
    is_named = (np.arange(values.shape[1]) == leading[:, None]) & (status == ALARM)[:, None]

    def with_whole(array: np.ndarray, kind: str) -> np.ndarray:
        """Add the column for the machine as a whole, which comes after its last sensor's."""
        return np.column_stack([array, array.max(axis=1) if kind == "f4" else np.zeros(len(array))]).astype(kind)

    return {
        "status": status.astype("i1"),
        "novelty": old["machines.novelty"],
        "incident_leading_sensor": leading,
        "incident_peak_novelty": np.where(status == ALARM, 1e6, 0),
        "incident_roles": with_whole(2 * is_named, "i1"),
        "last_values": with_whole(values.clip(-1e100, 1e100), "f8"),
        "peak_values": with_whole(values.clip(-1e100, 1e100), "f8"),
        "were_known": with_whole(old["gauges.filled"] > 0, "?"),
        "strangeness": with_whole(strangeness, "f4"),
        "announced_strangeness": with_whole(strangeness * is_named, "f4"),
    }


def _snapshot(old: Plain) -> Plain:
    maps = {name: _map(stored) for name, stored in old["maps"].items()}
    return {"settings": old["settings"], "maps": maps, "partial_vectors": old["assembling"]}


def _head(old: Plain) -> Plain:
    config = old["terms"]
    snapshot = {"settings": config.pop("identity"), "partial_vectors": old["assembling"]}
    snapshot |= {"paused": old["paused"], "salt": old["salt"]}
    return {
        "number": old["number"],
        "config": config,
        "offsets": old["offsets"],
        "map_count": old["maps"],
        "snapshot": snapshot,
        "format": 1,
    }


def _reply(old: Plain) -> Plain:
    if status := old["status"]:
        status["open_alarms"] = [*map(_alert, status["open_alarms"])]
    return old | {"replaced": old["replaced"] and _snapshot(old["replaced"])}


LINK: dict[str, Callable[[Plain], Plain]] = {
    "snapshot": _snapshot,
    "map": _map,
    "head": _head,
    "progress": dict,
    "reply": _reply,
    "alert": _alert,
}
