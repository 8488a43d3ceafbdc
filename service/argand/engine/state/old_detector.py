"""This module carries the detector's arrays from format 2 to format 3. No machine warms up again.

The baselines, the ranges and the norms of deviations go over as they are. Format 2 kept nothing of how a sensor
moves. So it may jump across all of its range, and the limit of its roughness starts wide and narrows.
"""

import numpy as np

from argand.engine.state.plain import Arrays

IN_FORCE, DRAFT, ALARM = 0, 2, 2  # These are format 2's numbers for two copies of a baseline, and for a status.
NAMED = (1, 2)  # In format 2, a sensor with one of these roles is named by the incident.
# These are places among a sensor's statistics in format 3. RECORDS and STATISTICS are counts.
LEVEL, AVERAGE, RUN, RECORDS, ROUGHNESS, DEVIATION, STATISTICS = 0, 1, 2, 5, 6, 7, 9


def with_new_detector(old: Arrays) -> Arrays:
    """Return format 3's arrays. State from format 1 lacks some, which then start as a new machine's."""
    return _machines(old) | _baselines(old) | _sensors(old)


def _machines(old: Arrays) -> Arrays:
    seen, is_in_alarm = old["readings_seen"], old["status"] == ALARM

    def optional(name: str, kind: str) -> np.ndarray:
        return old.get(name, np.zeros(len(seen))).astype(kind)

    opened_at = seen - optional("incident_readings", "i8")
    return {
        "seen": seen,
        "age_ms": optional("age_ms", "f8"),
        "changed_ms": optional("age_ms", "f8"),
        "time_ms": optional("last_time_ms", "f8"),
        "status": np.minimum(old["status"], 1).astype("i1"),
        "has_borrowed": optional("borrowed_readings", "?"),
        "block_ends_at": np.where(old["next_promotion_at"] > 0, seen + 100, 0),
        "block_began_at": seen,
        "novelty": old["novelty"],
        "incident": is_in_alarm.astype("i1"),
        "opened_at": opened_at,
        "opened_ms": optional("incident_opened_ms", "f8"),
        "duration_ms": optional("incident_duration_ms", "f8"),
        "worst_novelty": old["incident_peak_novelty"] * is_in_alarm,
        "is_abrupt": is_in_alarm,
        "worsened_at": opened_at,
        "calm_readings": optional("calm_readings", "i8") * is_in_alarm,
        "leading_sensor": old["incident_leading_sensor"],
        "announced_at": seen,
        "updates": optional("incident_updates", "i8"),
    }


def _baselines(old: Arrays) -> Arrays:
    """Return the baselines with blank precision matrices, which makes the detector work out those and the limits."""
    renamed = {
        "sizes": "prototype_readings",
        "last_used_at": "prototype_last_used_at",
        "founding_cost": "founding_costs",
        "means": "prototype_means",
        "variances": "prototype_variances",
        "counts": "prototype_counts",
        "pooled_variance": "pooled_variances",
        "added_variance": "added_variances",
        "metric": "metrics",
        "resolution": "resolutions",
        "steps": "step_counts",
        "taught": "sensor_readings",
    }
    new = {name: old[was][:, [IN_FORCE, DRAFT]] for name, was in renamed.items() if was in old}
    new["last_taught"] = np.take_along_axis(new["means"], new["counts"].argmax(axis=3)[..., None], 3)[..., 0]
    if "correlations" in old:
        new["related"], new["correlations"] = new["taught"], old["correlations"][:, [IN_FORCE, DRAFT, DRAFT]]
        new["correlations"][:, -1] = 0
    else:  # Format 1 did not count a sensor's readings or keep its runs, so none is stuck before it has been watched.
        new["taught"] = (new["taught"] > 0) * old["readings_seen"][:, None, None].astype("f8")
        new["steps"] = np.zeros(new["steps"].shape)
    return new


def _sensors(old: Arrays) -> Arrays:
    """Return the arrays for each sensor, without format 2's last column, which was for the machine as a whole."""
    last = old["last_values"][:, :-1]

    def own(name: str) -> np.ndarray:
        return old[name][:, :-1] if name in old else np.zeros(last.shape)

    lows, highs, statistics = np.zeros((3, *last.shape, STATISTICS))
    lows[..., LEVEL] = lows[..., AVERAGE] = old["lowest_values"][:, IN_FORCE]
    highs[..., LEVEL] = highs[..., AVERAGE] = old["highest_values"][:, IN_FORCE]
    highs[..., RUN] = old["longest_runs"][:, IN_FORCE]
    extents = highs[..., LEVEL] - lows[..., LEVEL]
    highs[..., ROUGHNESS] = extents / 5
    if "next_score_norms" in old:
        highs[..., DEVIATION:] = own("next_score_norms")[..., :2]
    middles, peaks = (lows[..., LEVEL] + highs[..., LEVEL]) / 2, own("peak_values")
    statistics[..., LEVEL], statistics[..., AVERAGE] = last, middles
    distances = own("peak_distances") if "peak_distances" in old else abs(peaks - middles)
    is_named, announced = np.isin(own("incident_roles"), NAMED), own("announced_strangeness").astype("f8")
    sides = np.stack([peaks >= middles, peaks < middles], axis=2)
    return dict.fromkeys(["last", "before_last", "smoothed", "worst"], last) | {
        "statistics": statistics,
        "lows": lows,
        "highs": highs,
        "block_lows": lows[..., :RECORDS],
        "block_highs": highs[..., :RECORDS],
        "trusted_jump": extents,
        "run": own("runs"),
        "readings": np.minimum(old["sensor_readings"][:, IN_FORCE], 4.0),  # With fewer, its records would begin again.
        "norm_readings": np.minimum(own("calibrated_readings"), 400.0),
        "is_known": own("were_known"),
        "ignores_sentinels": own("sentinel_meanings") == 2,
        "is_named": is_named,
        "announced": announced,
        "peak": peaks,
        "usual_at_peak": peaks - np.sign(peaks - middles) * distances,
        "signature": (sides * (is_named * announced.clip(1))[..., None]).astype("f4"),
    }
