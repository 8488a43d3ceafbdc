"""Opening and closing incidents, and what each ending teaches.

While an incident is open the draft goes on learning, and the next baseline keeps the draft as it was before. An
incident that recovers is then taken back out of the draft. One that is accepted, persists or turns out to be routine
comes into force with it.
"""

import numpy as np

from argand.model.novelty.evidence import MILD
from argand.model.novelty.explaining import blame, findings
from argand.model.novelty.protocol import ALARM, OK, Ending, Incident
from argand.model.novelty.scores import MOST_NOVELTY
from argand.model.novelty.state import (
    ALL_SENSORS,
    DRAFT,
    IN_FORCE,
    MISSING,
    NEXT,
    NOT_NAMED,
    ON_TRIAL,
    STRANGE,
    TREND,
    UNNAMED_SENSORS,
)
from argand.model.novelty.tracker import Tracker
from argand.model.ticks import DAY_MS, HOUR_MS

GRACE = 400  # readings
LENIENCY = 2.0  # in a grace period limits are this much wider, and as much again as the change was strange
RELAPSE_WITHIN, MOST_RELAPSES = 100, 3
FAR = 4.0  # pooled standard deviations from the nearest prototype
ON_SCHEDULE_CREDIT, BROAD_CREDIT = 0.34, 0.5


def copy_baseline(tracker: Tracker, row: int, source: int, target: int) -> None:
    fleet = tracker.fleet
    for array in (
        *(fleet.machines[name] for name in ("sizes", "last_used", "founding_cost")),
        fleet.baselines,
        fleet.correlations,
    ):
        array[row, target] = array[row, source]


def open_incident(tracker: Tracker, row: int) -> Incident:
    machine = tracker.fleet.machines[row]
    last_leader, quiet = machine["leading_sensor"], machine["seen"] - machine["closed_at"]
    begin(tracker, row)
    blame(tracker, row)
    is_relapse = machine["closed_at"] > 0 and quiet < RELAPSE_WITHIN << machine["relapses"]
    is_relapse &= tracker.fleet.stats[row, last_leader]["named"] != NOT_NAMED
    machine["relapses"] = min(machine["relapses"] + 1, MOST_RELAPSES) if is_relapse else 0
    found = findings(tracker, row)
    return Incident("opened", found, None, "stuck" if found and found[0].is_stuck else "unusual")


def begin(tracker: Tracker, row: int) -> None:
    machine = tracker.fleet.machines[row]
    machine["status"], machine["announced_at"], machine["calm"] = ALARM, machine["seen"], 0
    machine["opened_ms"] = machine["last_ms"]
    tracker.fleet.trends[row, UNNAMED_SENSORS] = np.zeros((), TREND)
    copy_baseline(tracker, row, DRAFT, NEXT)


def rule_out_learning(tracker: Tracker, row: int) -> None:
    """Make sure that the open incident, should it recover, is not kept as a slight one."""
    tracker.fleet.machines["incident_peak"][row] = MOST_NOVELTY


def update_incident(tracker: Tracker, row: int) -> Incident | None:
    """There is no event if the news has come to nothing."""
    machine = tracker.fleet.machines[row]
    machine["updates"] += 1
    machine["announced_at"], machine["has_news"] = machine["seen"], False
    found = findings(tracker, row)
    return Incident("updated", found, None) if any(each.is_news for each in found) else None


def close_calmed(tracker: Tracker, row: int) -> Incident:
    return close_incident(tracker, row, "new_mode" if _is_routine(tracker, row) else "recovered")


def close_incident(tracker: Tracker, row: int, ending: Ending) -> Incident:
    closing = Incident("closed", findings(tracker, row, is_last=True), ending)
    machine, stats = tracker.fleet.machines[row], tracker.fleet.stats[row]
    is_undone = ending == "recovered" and machine["incident_peak"] >= MILD
    if is_undone or (stats["sentinels"] == ON_TRIAL).any():
        copy_baseline(tracker, row, NEXT, DRAFT)
    if is_undone:
        stats["norms"] = np.minimum(stats["norms"], stats["next_norms"])  # its slow beginning was not healthy either
    else:
        take_as_normal(tracker, row, grace=GRACE if ending in ("accepted", "persisted") else 0)
    for name in ("evidence", "calm", "incident_readings", "incident_ms", "incident_peak", "updates", "has_news"):
        machine[name] = 0
    machine["status"], machine["closed_at"] = OK, machine["seen"] if is_undone else 0
    stats["named"], stats["announced"], stats["quiet"] = NOT_NAMED, 0, 0
    stats["sentinels"][stats["sentinels"] == ON_TRIAL] = STRANGE if is_undone else MISSING
    return closing


def take_as_normal(tracker: Tracker, row: int, grace: int) -> None:
    """Bring the draft into force with the next reading. A change that goes on gets `grace` readings more."""
    machine, stats = tracker.fleet.machines[row], tracker.fleet.stats[row]
    machine["next_promotion"], machine["grace"] = machine["seen"], max(grace, 1)
    machine["grace_began"] = machine["seen"]
    machine["evidence"] = machine["calm"] = machine["afterglow"] = machine["novelty"] = 0
    if not grace:
        return
    is_involved = stats["named"] != NOT_NAMED
    is_involved[-1 if is_involved.any() else slice(None)] = True  # the last is the machine as a whole
    worst = np.where(is_involved, np.maximum(stats["recent_worst"], stats["strangeness"]), 0)
    stats["leniency"] = np.log(LENIENCY * np.maximum(worst, 1))
    stats["leniency_step"] = stats["leniency"] / grace
    stats["run"][is_involved & (stats["run"] > 0)] = -1e18  # a frozen sensor is left alone until it has moved
    tracker.fleet.trends[row, ALL_SENSORS] = np.zeros((), TREND)


def is_broad(tracker: Tracker, row: int) -> bool:
    """A change of mode moves most of the sensors that ever move. A fault moves few."""
    moving = np.count_nonzero(tracker.fleet.baselines[row, IN_FORCE]["resolution"])
    return bool(np.count_nonzero(abs(tracker.fleet.stats[row, :-1]["departure"]) > FAR) >= max(moving / 2, 2))


def _is_routine(tracker: Tracker, row: int) -> bool:
    """Credit a departure that has come and gone, and say whether it has now earned its place as a mode.

    It earns that by adding up to a day, keeping to a time of day, looking like a change of mode, or being slight.
    """
    machine, stats = tracker.fleet.machines[row], tracker.fleet.stats[row, :-1]
    now, past = stats["departure"].astype(float), stats["past_departures"].T.astype(float)
    is_same = ((past - now) ** 2).sum(axis=1) < np.minimum((past**2).sum(axis=1), (now**2).sum()) / 2
    place = int(is_same.argmax() if is_same.any() else machine["past_closed_at"].argmin())
    credit, gap_ms = machine["past_credit"][place], machine["opened_ms"] - machine["past_opened_ms"][place]
    is_on_schedule = gap_ms > DAY_MS / 2 and abs(gap_ms - DAY_MS * round(gap_ms / DAY_MS)) <= HOUR_MS
    credit = credit + ON_SCHEDULE_CREDIT * is_on_schedule if is_same.any() else 0.0
    credit += min(machine["incident_ms"] / DAY_MS, 0.5) + BROAD_CREDIT * is_broad(tracker, row)
    credit += min(MILD / max(machine["incident_peak"], 1), 0.7) ** 2
    machine["past_credit"][place], machine["past_opened_ms"][place] = credit, machine["opened_ms"]
    machine["past_closed_at"][place], stats["past_departures"][:, place] = machine["seen"], now
    return bool(is_same.any() and credit >= 1)
