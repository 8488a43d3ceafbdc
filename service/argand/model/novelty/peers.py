"""This module lets a new machine borrow a like machine's baseline, and lets peers vouch for a mode that one missed.

Only a machine that has never learned a severe incident is asked, so one's fault does not become another's normal.
"""

import numpy as np

from argand.model.jit.records import Floats
from argand.model.novelty.explaining import noise_of
from argand.model.novelty.learning import GLITCH_SIZE
from argand.model.novelty.signatures import SLIGHT, WORSE
from argand.model.novelty.state import DEVIATION, DRAFT, IN_FORCE, LEVEL, PROTOTYPES, RUN, SHIFT, State
from argand.model.novelty.tracker import Tracker
from argand.model.novelty.verdicts import OK, PEERS, POOL
from argand.model.settings import WARM_UP_READINGS
from argand.model.ticks import DAY_MS

MOST_COARSER = 4.0  # A lender's noise may be so many times the new machine's whole spread.
LENT = (LEVEL, RUN, DEVIATION, SHIFT)  # A machine borrows the limits of these statistics.
BORROWED_AGE = 700.0  # A borrowed baseline counts as resting on at most so many readings.
BORROWED_WEIGHT = 8  # A borrowed prototype counts as so many readings, and the machine's own soon outweigh it.


def _peers(tracker: Tracker, row: int) -> list[int]:
    """Return the rows of the machines to ask, from among the oldest and those added just before this one."""
    machines = tracker.state.machine
    near = dict.fromkeys([*range(row - 1, max(row - 1 - PEERS, -1), -1), *range(min(PEERS + 1, len(machines)))])
    is_sound = (machines["seen"][list(near)] >= WARM_UP_READINGS) & ~machines["has_learned_fault"][list(near)]
    return [peer for peer, may_ask in zip(near, is_sound, strict=True) if may_ask and peer not in (row, POOL)]


def prototypes_of(it: State, copy: int) -> Floats:
    """Return the prototypes' means in a copy of the baseline, as rows with the heaviest last."""
    baseline, sizes = it.baselines[copy], it.prototypes["sizes"][copy]
    order = np.argsort(sizes, kind="stable")[np.count_nonzero(sizes == 0) :]
    return np.where(baseline["counts"] > 0, baseline["means"], np.nan).T[order]


def fit_levels(it: State) -> None:
    """Set the records of each sensor's level to the range that the prototypes in force span."""
    baseline = it.baselines[IN_FORCE]
    reach = 2 * np.sqrt(baseline["variances"] + baseline["pooled_variance"][:, None])
    is_seen, knows = baseline["counts"] > 0, np.flatnonzero(baseline["counts"].any(axis=1))
    it.sensors["lows"][knows, LEVEL] = np.where(is_seen, baseline["means"] - reach, np.inf).min(axis=1)[knows]
    it.sensors["highs"][knows, LEVEL] = np.where(is_seen, baseline["means"] + reach, -np.inf).max(axis=1)[knows]


def borrow(tracker: Tracker, row: int) -> None:
    """Go on from a copy of the first baseline that finds this machine's readings so far normal, if one does."""
    it, pool = tracker[row], tracker[POOL]
    if (it.machine["seen"] // PROTOTYPES).bit_count() > 1:  # It asks after 20, 40, 80, … readings, as most find none.
        return
    lenders = _peers(tracker, row)
    has_seen_a_day = pool.machine["duration_ms"] >= DAY_MS or pool.machine["time_ms"] == 0
    if has_seen_a_day and pool.machine["seen"] >= 2 * WARM_UP_READINGS:
        fit_levels(pool)  # The pool follows no machine, so it has no records of its own.
        tracker.complete(POOL)
        lenders.append(POOL)
    readings = prototypes_of(it, DRAFT) if lenders else np.empty(0)
    for lender in lenders:
        if _suits(tracker[lender], it, readings) and tracker.probe(lender, readings).max() < 1:
            _copy(tracker[lender], it, GLITCH_SIZE - 1 if lender == POOL else BORROWED_WEIGHT)
            tracker.complete(row)
            return


def _suits(lender: State, it: State, readings: Floats) -> bool:
    """Say whether the lender knows all the machine's sensors, and is not far noisier than the machine's readings."""
    own, lent = it.baselines[DRAFT]["taught"] > 0, lender.baselines[IN_FORCE]
    if (lent["taught"][own] == 0).any():
        return False
    spread = np.maximum(np.nanmax(readings[:, own], 0) - np.nanmin(readings[:, own], 0), lent["resolution"][own]) / 2
    return bool((noise_of(lent)[own] <= MOST_COARSER * spread).all())


def _copy(lender: State, it: State, weight: float) -> None:
    """Give a machine a copy of the lender's baseline and limits, with prototypes of at most `weight` readings.

    The pool's prototypes may be any machine's, so they are given a weight at which they are forgotten unless used.
    """
    it.prototypes[:], it.baselines[:] = lender.prototypes[IN_FORCE], lender.baselines[IN_FORCE]
    it.correlations[:] = lender.correlations[IN_FORCE]
    it.prototypes["sizes"], it.prototypes["last_used_at"] = np.minimum(it.prototypes["sizes"], weight), 0
    it.baselines["counts"][DRAFT] = np.minimum(it.baselines["counts"][DRAFT], BORROWED_WEIGHT)
    for name in ("lows", "highs"):
        it.sensors[name][:, list(LENT)] = lender.sensors[name][:, list(LENT)]
    doubt = np.minimum(BORROWED_AGE / it.baselines["taught"].clip(1), 1)  # This widens the limits a little.
    it.baselines["taught"] *= doubt
    it.baselines["steps"] *= doubt
    # It has skipped the warm-up in which it would have shown its changes of mode.
    it.sensors["trusted_jump"] = it.sensors["highs"][:, LEVEL] - it.sensors["lows"][:, LEVEL]
    it.sensors["statistics"][:, DEVIATION:] = 0
    machine = it.machine
    machine["has_borrowed"], machine["status"], machine["evidence"] = True, OK, 0
    machine["block_began_at"], machine["block_ends_at"] = machine["seen"], machine["seen"] + WARM_UP_READINGS // 2


def is_mode_of_peers(tracker: Tracker, row: int, readings: list[Floats]) -> bool:
    """Say whether each reading is normal for at least two, and a third, of the peers that are like this machine."""
    asked = _peers(tracker, row)
    if len(asked) < 2:
        return False
    own = tracker.probe(row, readings[0])[0]
    if own < 1:  # A missed mode is far from what the machine knows. Faint faults and those of timing are not.
        return False
    usual = prototypes_of(tracker[row], IN_FORCE)[PROTOTYPES // 2 :]
    alike = [peer for peer in asked if tracker.probe(peer, usual).min(initial=1) < 1]
    bound = min(own / WORSE, SLIGHT)
    votes = np.sum([tracker.probe(peer, np.array(readings)) < bound for peer in alike], axis=0)
    return bool(np.min(votes) >= max(2, len(alike) / 3))
