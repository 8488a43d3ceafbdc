"""What a machine takes from like machines: a baseline while it is new, and their word for a mode that it has missed."""

import math

import numpy as np
from numpy.typing import NDArray

from argand.model.novelty.explaining import latest_values
from argand.model.novelty.incidents import GRACE, copy_baseline, is_broad
from argand.model.novelty.protocol import OK, PEERS, POOL
from argand.model.novelty.prototypes import GLITCH_SIZE
from argand.model.novelty.state import ALL_SENSORS, DRAFT, IN_FORCE, NEXT, PROTOTYPES, TREND
from argand.model.novelty.tracker import Tracker

EXPERIENCED = 400  # readings, for a machine to be asked
POOL_EXPERIENCED = 640
ALIKE = 1.2  # the largest novelty that a new machine's readings may have for a lender
MOST_COARSER = 4.0  # times a new machine's own spread that a lender's may be
BORROWED_AGE = 2400  # readings; the baseline then stays in force long enough to show a young machine's decline
VOUCHED_GRACE = 64  # readings
BORROWED_WEIGHT = 8  # readings, for each prototype


def _lenders(tracker: Tracker, row: int) -> list[int]:
    seen = tracker.fleet.machines["seen"]
    near = dict.fromkeys([*range(row - 1, max(row - 1 - PEERS, -1), -1), *range(min(PEERS + 1, len(seen)))])
    return [peer for peer in near if peer not in (row, POOL) and seen[peer] >= EXPERIENCED]


def _prototypes(tracker: Tracker, row: int, copy: int) -> NDArray[np.float64]:
    """One row for each, the heaviest last."""
    baseline, sizes = tracker.fleet.baselines[row, copy], tracker.fleet.machines["sizes"][row, copy]
    order = np.argsort(sizes, kind="stable")[np.count_nonzero(sizes == 0) :]
    return np.where(baseline["counts"] > 0, baseline["means"], np.nan).T[order]


def borrow(tracker: Tracker, row: int) -> None:
    """Go on from a copy of the first baseline that finds this machine's readings so far normal, if one does."""
    fleet = tracker.fleet
    if (fleet.machines["seen"][row] // PROTOTYPES).bit_count() > 1:  # ever more seldom, as most never find one
        return
    lenders = _lenders(tracker, row) + [POOL] * bool(fleet.machines["seen"][POOL] >= POOL_EXPERIENCED)
    readings = _prototypes(tracker, row, DRAFT) if lenders else None
    for lender in lenders:
        if readings is not None and _suits(tracker, lender, row, readings):
            _copy_from(tracker, lender, row)
            return


def _suits(tracker: Tracker, lender: int, row: int, readings: NDArray[np.float64]) -> bool:
    own, lent = tracker.fleet.baselines[row, DRAFT], tracker.fleet.baselines[lender, IN_FORCE]
    if ((own["readings"] > 0) & (lent["readings"] == 0)).any():
        return False
    spread = np.maximum(own["high"] - own["low"], lent["resolution"]) / 2
    is_fine_enough = np.sqrt(lent["pooled_variance"] + lent["added_variance"]) <= MOST_COARSER * spread
    return bool(is_fine_enough[own["readings"] > 0].all() and tracker.probe(lender, readings).max() < ALIKE)


def _copy_from(tracker: Tracker, lender: int, row: int) -> None:
    fleet = tracker.fleet
    machine, stats, baseline = fleet.machines[row], fleet.stats[row], fleet.baselines[row, IN_FORCE]
    # The pool's prototypes may be any machine's, so they are made light enough to be forgotten unless they are used.
    weight = GLITCH_SIZE - 1 if lender == POOL else BORROWED_WEIGHT
    baseline[:], fleet.correlations[row] = fleet.baselines[lender, IN_FORCE], fleet.correlations[lender]
    machine["sizes"][IN_FORCE] = np.minimum(fleet.machines["sizes"][lender, IN_FORCE], weight)
    baseline["first_seen"] = 0
    machine["last_used"][IN_FORCE], machine["founding_cost"][IN_FORCE] = 0, 0
    for copy in (NEXT, DRAFT):
        copy_baseline(tracker, row, IN_FORCE, copy)
    draft = fleet.baselines[row, DRAFT]  # its own readings soon outweigh the lender's
    draft["counts"] = np.minimum(draft["counts"], BORROWED_WEIGHT)
    for name in (
        "norms",
        "earlier_norms",
        "next_norms",
        "next_readings",
        "limits",
        "epoch_readings",
        "earlier_readings",
        "calibrated",
    ):
        stats[name] = fleet.stats[lender][name]
    stats["pending"], stats["pending_count"] = 0, 0
    stats["leniency"], stats["leniency_step"] = math.log(ALIKE), math.log(ALIKE) / (2 * GRACE)
    fleet.trends[row, ALL_SENSORS] = np.zeros((), TREND)
    machine["borrowed_readings"] = BORROWED_AGE
    machine["status"], machine["afterglow"], machine["next_promotion"] = OK, 0, machine["seen"] + GRACE // 2


def is_vouched_for(tracker: Tracker, row: int) -> bool:
    """Say whether this looks like a change of mode, to one that is normal for a machine that shares another."""
    if not is_broad(tracker, row):
        return False
    now, usual = latest_values(tracker, row), _prototypes(tracker, row, IN_FORCE)[PROTOTYPES // 2 :]
    return any(
        tracker.probe(peer, now)[0] < ALIKE and any(tracker.probe(peer, each)[0] < 1 for each in usual)
        for peer in _lenders(tracker, row)
    )
