"""This module takes examples of a known fault from readings, and takes a known fault back out of what is normal."""

import numpy as np
from numpy.typing import NDArray

from argand.model.jit.records import Floats
from argand.model.novelty.explaining import blame, examine, latest_values, records_of
from argand.model.novelty.prototypes import vacate
from argand.model.novelty.signatures import Example
from argand.model.novelty.state import GROUP, IN_FORCE, LEVEL, State
from argand.model.novelty.step import FAULT_DISTANCE
from argand.model.novelty.tracker import Tracker

NEARNESS = 0.25  # A prototype is the fault if its squared distance from it is under this share of the usual reading's.
# An example must lie DISTINCT from every prototype, or ABRUPT from the healthy reading before it. Both are multiples of
# the least squared distance at which a fault can be known by its values.
DISTINCT, ABRUPT = 2.0, 4.0


def example_from(tracker: Tracker, row: int, values: Floats) -> Example | None:
    """Return a faulty reading as an example, unless it looks like a healthy one or like an example that is known.

    A fault that the machine has learned looks healthy. It shows only against a healthy reading just before it.
    """
    it, signature = tracker[row], np.zeros((len(values), 2))
    if it.machine["block_ends_at"] == 0:
        return None
    before = None if it.machine["was_fault"] else latest_values(it.sensors)
    tracker.probe(row, values)
    if tracker.config["matched_fault"][0] >= 0:
        return None
    if tracker.scratch.costs.min() > DISTINCT * FAULT_DISTANCE * len(values):
        named, strangeness = blame(tracker, row, values)
        usual = np.where(np.isin(range(len(values)), named), examine(tracker, row, values, named)[1]["usual"], values)
    elif before is None:
        return None
    else:
        moves = (values - before) * it.baselines["metric"][IN_FORCE]
        if np.nansum(moves**2) <= ABRUPT * FAULT_DISTANCE * len(values):
            return None
        named = np.flatnonzero(abs(moves) >= np.nanmax(abs(moves)) / 2).tolist()
        strangeness, usual = np.ones(len(values)), before
    signature[named, (values < usual)[named].astype(int)] = strangeness[named]
    return Example(signature, 1, values, usual, records_of(it.sensors))


def unlearn(tracker: Tracker, example: Example, source: int) -> None:
    """Remove the prototypes that are the fault from every machine.

    The `source` row, which showed it, also goes back to the records that it had then. Another machine is left alone if
    it does not know the healthy reading, or spends most of its time like the faulty one, for then it is built
    differently.
    """
    state, named = tracker.state, example.signature.max(axis=1) > 0
    for row in np.flatnonzero(state.machine["block_ends_at"] > 0).tolist():
        it = tracker[row]
        is_fault, sizes = _are_the_fault(it, example, named, row == source), it.prototypes["sizes"]
        share = (sizes * is_fault)[IN_FORCE].sum() / sizes[IN_FORCE].sum()
        if row != source and not (0 < share < 0.5 and tracker.probe(row, example.usual)[0] < 1):
            continue
        if share < 1:
            for copy, k in np.argwhere(is_fault).tolist():
                vacate(it.prototypes.view(np.recarray)[copy], it.baselines.view(np.recarray)[copy], k)
            _narrow_records(it, example, named)
            if is_fault.any():
                forget_relations(it, np.flatnonzero(named).tolist())
            tracker.complete(row)


def forget_relations(it: State, sensors: list[int]) -> None:
    for j in sensors:
        start = j // GROUP * GROUP
        it.correlations[:, j] = it.correlations[:, start : start + GROUP, j - start] = 0
        it.baselines["related"][:, j] = 0


def _are_the_fault(it: State, example: Example, named: NDArray[np.bool_], is_source: bool) -> NDArray[np.bool_]:
    """Say which prototypes are the fault. On its source, a fault that left a sensor's range is found in every mode."""
    metric = it.baselines["metric"][IN_FORCE]
    means = np.where(it.baselines["counts"] > 0, it.baselines["means"], np.nan)
    distances = np.nansum(((means - example.values[:, None]) * metric[:, None]) ** 2, axis=1)
    is_fault = distances < NEARNESS * np.nansum(((example.usual - example.values) * metric) ** 2)
    if is_source:
        edges = example.values.clip(example.records[:, 0, LEVEL], example.records[:, 1, LEVEL])
        excess = np.where(named, example.values - edges, 0)[:, None]
        is_fault |= ((means - edges[:, None]) * excess > excess**2 / 4).any(axis=1)
    return np.asarray(is_fault & (it.prototypes["sizes"] > 0))


def _narrow_records(it: State, example: Example, named: NDArray[np.bool_]) -> None:
    sensors = it.sensors
    lows, highs = example.records[named, 0], example.records[named, 1]
    sensors["lows"][named] = sensors["lows"][named].clip(lows, highs)
    sensors["highs"][named] = sensors["highs"][named].clip(lows, highs)
    sensors["allowance"][named] = 0
