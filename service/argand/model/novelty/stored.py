"""The names that snapshots store a detector's state under. Changing one takes a migration."""

import numpy as np

from argand.model.novelty.protocol import ALARM
from argand.model.novelty.state import FleetState

MACHINE_NAMES = {
    "prototype_readings": "sizes",
    "prototype_last_used_at": "last_used",
    "founding_costs": "founding_cost",
    "readings_seen": "seen",
    "borrowed_readings": "borrowed_readings",
    "next_promotion_at": "next_promotion",
    "growth_noted_at": "growth_noted_at",
    "grace_readings": "grace",
    "grace_began_at": "grace_began",
    "last_time_ms": "last_ms",
    "age_ms": "age_ms",
    "status": "status",
    "novelty": "novelty",
    "evidence": "evidence",
    "afterglow": "afterglow",
    "strange_readings": "strange_readings",
    "calm_readings": "calm",
    "relapses": "relapses",
    "last_closed_at": "closed_at",
    "incident_readings": "incident_readings",
    "incident_duration_ms": "incident_ms",
    "incident_peak_novelty": "incident_peak",
    "incident_opened_ms": "opened_ms",
    "incident_leading_sensor": "leading_sensor",
    "incident_updates": "updates",
    "incident_announced_at": "announced_at",
    "incident_has_news": "has_news",
    "past_credits": "past_credit",
    "past_opened_ms": "past_opened_ms",
    "past_closed_at": "past_closed_at",
}
BASELINE_NAMES = {
    "prototype_means": "means",
    "prototype_variances": "variances",
    "prototype_counts": "counts",
    "pooled_variances": "pooled_variance",
    "added_variances": "added_variance",
    "metrics": "metric",
    "lowest_values": "low",
    "highest_values": "high",
    "resolutions": "resolution",
    "step_counts": "steps",
    "longest_runs": "longest_run",
    "sensor_readings": "readings",
    "sensor_first_seen_at": "first_seen",
}
STATS_NAMES = {
    "score_norms": "norms",
    "earlier_score_norms": "earlier_norms",
    "epoch_readings": "epoch_readings",
    "earlier_epoch_readings": "earlier_readings",
    "next_score_norms": "next_norms",
    "next_norm_readings": "next_readings",
    "score_limits": "limits",
    "pending_powers": "pending",
    "pending_readings": "pending_count",
    "calibrated_readings": "calibrated",
    "range_growths": "growth",
    "next_range_growths": "next_growth",
    "last_values": "last",
    "were_known": "is_known",
    "runs": "run",
    "log_leniencies": "leniency",
    "log_leniency_steps": "leniency_step",
    "strangeness": "strangeness",
    "recent_strangeness": "recent_worst",
    "incident_roles": "named",
    "sentinel_meanings": "sentinels",
    "quiet_readings": "quiet",
    "announced_strangeness": "announced",
    "peak_values": "peak",
    "peak_distances": "peak_distance",
    "departures": "departure",
    "past_departures": "past_departures",
}
TREND_NAMES = {
    "smoothed_deviations": "shift",
    "smoothed_sizes": "scatter",
    "smoothed_residuals": "residual",
    "last_deviations": "last_deviation",
    "last_jumps": "last_jump",
    "last_excesses": "last_excess",
    "levels": "level",
    "have_levels": "has_level",
}


def stored_views(fleet: FleetState) -> dict[str, np.ndarray]:
    tables = (
        (MACHINE_NAMES, fleet.machines),
        (BASELINE_NAMES, fleet.baselines),
        (STATS_NAMES, fleet.stats),
        (TREND_NAMES, fleet.trends),
    )
    views = {name: records[field] for names, records in tables for name, field in names.items()}
    return views | {"correlations": fleet.correlations}


def check_values(fleet: FleetState) -> None:
    """Raise ValueError for what would send a kernel out of bounds.

    A machine whose numbers are not finite warms up again. That is better than refusing all the others.
    """
    for view in stored_views(fleet).values():
        if (is_spoiled := ~np.isfinite(view).all(axis=tuple(range(1, view.ndim)))).any():
            for array in fleet:
                array[is_spoiled] = np.zeros((), array.dtype)
    for field, most in (
        ("leading_sensor", fleet.baselines.shape[2] - 1),
        ("status", ALARM),
        ("relapses", 30),
        ("updates", 2**62),
    ):
        if ((fleet.machines[field] < 0) | (fleet.machines[field] > most)).any():
            raise ValueError(f"the state's {field} is not within 0 to {most}")
