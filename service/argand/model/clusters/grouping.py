"""This module groups the landmarks by agglomerative clustering, in the order of Ward's rule.

The cheapest pair of groups is joined unless the two are *apart*, as `separation.py` defines that. Grouping ends when
every pair that is left is apart.
"""

import math
from typing import NamedTuple

import numpy as np

from argand.model.clusters.gaussians import Gaussians, Slots, describe_landmarks, measure_from, merge_gaussians
from argand.model.clusters.separation import are_distinct, separation_and_threshold
from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.jit.linalg import argmin
from argand.model.jit.records import Floats
from argand.model.map.landmarks import is_named
from argand.model.map.state import MAX_LANDMARKS, MOST_CLUSTERS, NO_CLUSTER, Map, Sensors

CROSS_CLUSTER_COST = 3.0  # Joining groups of different clusters costs so many times more, which keeps borders in place.
MISMATCH = 15.0  # Joining costs twice as much where variances differ by this factor, so noisy groups join each other.
SHUFFLED = 0.4  # A stream whose `randomness` is above this does not creep.
CLEAR_SEPARATION = 1.8  # No two parts of one cloud have this separation.


class Groups(NamedTuple):
    of_slot: Slots  # This is each landmark's group, or −1 if it takes no part.
    clusters: Slots  # This is, for each group, the id that most of it had before.


@kernel
def joining_costs(gaussians: Gaussians, are_named: Slots, slot: int, costs: Floats) -> None:
    """Fill in Ward's cost of joining one group to each, distance² · n₁n₂ / (n₁ + n₂), times the two penalties above.

    The cost is infinite between a named cluster and any other cluster.
    """
    measure_from(gaussians, slot, costs)
    shares, variances, clusters = gaussians.shares, gaussians.variances, gaussians.clusters
    share, variance, cluster, has_name = shares[slot], variances[slot], clusters[slot], are_named[slot]
    for other in range(MAX_LANDMARKS):
        ratio, is_rival = variances[other] / variance, are_distinct(cluster, clusters[other])
        cost = costs[other] * share * shares[other] / (share + shares[other] + 1e-300)
        cost *= (1.0 + (ratio + 1.0 / ratio) / MISMATCH) * (CROSS_CLUSTER_COST if is_rival else 1.0)
        is_barred = (share == 0.0) | (shares[other] == 0.0) | (is_rival & ((has_name | are_named[other]) != 0))
        costs[other] = math.inf if is_barred else cost
    costs[slot] = math.inf


@kernel
def join(gaussians: Gaussians, of_slot: Slots, are_named: Slots, kept: int, gone: int, spare: Floats) -> None:
    merge_gaussians(gaussians, kept, gone, spare)
    are_named[kept] |= are_named[gone]
    for slot in range(MAX_LANDMARKS):
        of_slot[slot] = kept if of_slot[slot] == gone else of_slot[slot]


@allocating_kernel
def agglomerate(state: Map, gaussians: Gaussians, of_slot: Slots, are_named: Slots) -> None:
    """Join groups until all are apart.

    If two clearly separate groups are joined only because of doubt, their union stays apart from whatever either was
    apart from. Otherwise it would be broad enough to swallow the next group, and so all of them. That does not hold in
    a stream that creeps, whose gaps come by chance.
    """
    costs, spare = np.empty((MAX_LANDMARKS, MAX_LANDMARKS)), np.empty(len(gaussians.means))
    joined = np.empty(MAX_LANDMARKS)
    bounds = np.empty(MAX_LANDMARKS)  # No pair is cheaper than the lesser of its two groups' bounds.
    for slot in range(MAX_LANDMARKS):
        joining_costs(gaussians, are_named, slot, costs[slot])
        bounds[slot] = costs[slot, argmin(costs[slot])]
    while True:
        first = argmin(bounds)
        if bounds[first] == math.inf:
            return
        second = argmin(costs[first])
        if costs[first, second] > bounds[first]:
            bounds[first] = costs[first, second]
            continue
        separation, needed = separation_and_threshold(state, gaussians, first, second)
        if separation > needed:
            costs[first, second] = costs[second, first] = math.inf
            continue
        kept, gone = min(first, second), max(first, second)  # So the order of new ids never rests on rounding.
        join(gaussians, of_slot, are_named, kept, gone, spare)
        joining_costs(gaussians, are_named, kept, joined)
        keeps_gaps = separation > CLEAR_SEPARATION and gaussians.randomness > SHUFFLED
        for slot in range(MAX_LANDMARKS):
            stays_apart = keeps_gaps and costs[kept, slot] + costs[gone, slot] == math.inf
            costs[kept, slot] = costs[slot, kept] = math.inf if stays_apart else joined[slot]
            costs[slot, gone] = math.inf
        bounds[kept], bounds[gone] = 0.0, math.inf


@allocating_kernel
def make_room(gaussians: Gaussians, of_slot: Slots, are_named: Slots) -> None:
    """While there are more than MOST_CLUSTERS groups, join the cheapest two that had ids, so a new state gets one."""
    costs, spare, count = np.empty(MAX_LANDMARKS), np.empty(len(gaussians.means)), 0
    for slot in range(MAX_LANDMARKS):
        count += of_slot[slot] == slot
        if of_slot[slot] == slot:  # The state that the stream is in must not be the first to go.
            gaussians.shares[slot] += gaussians.recent_shares[slot]
    for _ in range(count - MOST_CLUSTERS):
        cheapest, first, second = math.inf, 0, 0
        for slot in range(MAX_LANDMARKS):
            joining_costs(gaussians, are_named, slot, costs)
            for other in range(slot):
                had_ids = gaussians.clusters[slot] != NO_CLUSTER and gaussians.clusters[other] != NO_CLUSTER
                if had_ids and costs[other] < cheapest:
                    cheapest, first, second = costs[other], slot, other
        if cheapest < math.inf:
            join(gaussians, of_slot, are_named, first, second, spare)


@allocating_kernel
def group_landmarks(state: Map, sensors: Sensors) -> Groups:
    gaussians = describe_landmarks(state, sensors)
    of_slot, are_named = np.empty(MAX_LANDMARKS, np.int64), np.empty(MAX_LANDMARKS, np.int64)
    for slot in range(MAX_LANDMARKS):
        of_slot[slot] = slot if gaussians.shares[slot] > 0.0 else -1
        are_named[slot] = is_named(state, gaussians.clusters[slot])
    agglomerate(state, gaussians, of_slot, are_named)
    make_room(gaussians, of_slot, are_named)
    return Groups(of_slot, gaussians.clusters)
