"""From format 1, which release 0.1.0 wrote, to format 2."""

from collections.abc import Callable
from typing import Any

Plain = dict[str, Any]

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
FLEET_ARRAYS = {
    "machines.kind": "state_kinds",
    "machines.last_used": "state_last_used_at",
    "machines.founded": "state_founded_at",
    "machines.returns": "state_returns",
    "machines.seen": "readings_seen",
    "machines.status": "status",
    "machines.nearest": "nearest_state",
    "machines.present": "present_state",
    "machines.stayed": "incident_state",
    "machines.rival": "departed_state",
    "machines.strays": "misfit_streak",
    "machines.streak": "status_streak",
    "machines.closed_at": "last_closed_at",
    "machines.relapses": "relapses",
    "machines.novelty": "novelty",
    "gauges.centre": "state_means",
    "gauges.sharpness": "state_inverse_tolerances",
    "gauges.variance": "state_variances",
    "gauges.jitter": "state_jitters",
    "gauges.count": "state_readings",
    "gauges.recent": "recent_values",
    "gauges.filled": "recent_count",
    "gauges.fresh": "values_in_state",
    "gauges.quantum": "smallest_step",
    "gauges.stride": "common_step",
    "gauges.steps": "step_count",
    "gauges.shift": "smoothed_deviation",
    "gauges.scatter": "smoothed_scatter",
}


def _map(old: Plain) -> Plain:
    arrays = {
        new: old["arrays"][name] | {"shape": old["arrays"][name]["shape"][1:]} for name, new in MAP_ARRAYS.items()
    }
    arrays |= {new: old["arrays"][name] for name, new in SENSOR_ARRAYS.items()}
    for candidate in old["election"]["candidates"] if old["election"] else ():
        candidate["mapped"] = [[*reading, None] for reading in candidate["mapped"]]  # their times were not kept
    fleet = _fleet(old.pop("machines"))
    return old | {"arrays": arrays, "fleet": fleet}


def _fleet(old: Plain) -> Plain:
    return old | {"arrays": {new: old["arrays"][name] for name, new in FLEET_ARRAYS.items()}}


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
    }


def _reply(old: Plain) -> Plain:
    return old | {"replaced": old["replaced"] and _snapshot(old["replaced"])}


LINK: dict[str, Callable[[Plain], Plain]] = {
    "snapshot": _snapshot,
    "map": _map,
    "head": _head,
    "progress": dict,
    "reply": _reply,
}
