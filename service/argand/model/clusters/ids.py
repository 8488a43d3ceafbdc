"""This module gives groups of landmarks lasting ids, and finds the cluster that a reading falls in.

A cluster's *members* are the landmarks that were grouped into it. Each claims the readings within its *extent*, a
squared distance. Other landmarks count towards the profile of the cluster that claims them, and claim nothing. An id
stays with most of the readings that had it. Ids count up from 1 and are never reused.
"""

import math

import numpy as np

from argand.model.clusters.gaussians import Slots, values_behind
from argand.model.clusters.grouping import Groups, group_landmarks
from argand.model.clusters.separation import RAREST
from argand.model.clusters.weighting import scaled_variance
from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.jit.linalg import argmin, fill
from argand.model.jit.records import Floats
from argand.model.map.landmarks import impute_landmarks, is_named, measure_distances
from argand.model.map.state import (
    APPEARED,
    MAX_LANDMARKS,
    MERGED,
    MOST_CLUSTERS,
    NO_CLUSTER,
    RETIRED,
    SPLIT,
    Landmarks,
    Map,
    Sensors,
    Workspace,
)

FEWEST_FOR_ID = 16.0  # A group needs so many readings to be given an id.
EXTENT = 4.0  # A member's extent is this multiple of its variance.
LEAST_EXTENT = 1.0  # It is at least this multiple of the stream's variance.
STRAYS = 32  # So many *strays*, readings that may be of a new state, bring a regrouping forward.
# A reading is a stray if its landmark is younger than so many readings, and has won over this share of them.
NEW_READINGS, DWELLING = 500, 1 / 8
LONGEST_REGROUPING_GAP = 4096  # At most so many readings pass between regroupings.
# Early regroupings are rationed by a leaky bucket. Each regrouping adds its cost to a debt, and each reading pays off
# one. So a stream that never settles gets one for every REGROUPING_COST readings.
REGROUPING_COST, MOST_DEBT = 1000, 400_000
STRAY_CLARITY = 0.3  # This is the `clarity` of a reading in no cluster.


@kernel
def claiming_cluster(landmarks: Landmarks, distances: Floats) -> int:
    """Return the cluster of the nearest member whose extent covers a point, given the point's squared distances."""
    cluster, nearest = NO_CLUSTER, math.inf
    for slot in range(MAX_LANDMARKS):
        if distances[slot] < landmarks.extent[slot] and distances[slot] < nearest:
            cluster, nearest = landmarks.cluster[slot], distances[slot]
    return cluster


@kernel
def classify(landmarks: Landmarks, work: Workspace) -> int:
    """Return the cluster of the current reading. Usually its nearest landmark settles that."""
    slot = work.nearest[0]
    if work.neighbours > 0 and work.distances[slot] < landmarks.extent[slot]:
        return int(landmarks.cluster[slot])
    return claiming_cluster(landmarks, work.distances)


@kernel
def clarity(landmarks: Landmarks, work: Workspace, cluster: int) -> float:
    """Return 1 − d₁² / d₂², for the distances to the nearest landmark and to the nearest member of another cluster.

    That is 0 on the border between two clusters. It is 1 if none of the reading's neighbours is of another.
    """
    if cluster == NO_CLUSTER:
        return STRAY_CLARITY
    for rank in range(work.neighbours):
        slot = work.nearest[rank]
        if landmarks.extent[slot] > 0 and landmarks.cluster[slot] != cluster:
            return float(max(1.0 - work.nearest_distances[0] / (work.nearest_distances[rank] + 1e-30), 0.0))
    return 1.0


@kernel
def log_change(state: Map, event: int, cluster: int, other: int) -> None:
    """Record a change for the caller."""
    change_log = state.change_log
    (
        change_log.changes[change_log.count, 0],
        change_log.changes[change_log.count, 1],
        change_log.changes[change_log.count, 2],
    ) = event, cluster, other
    change_log.count += 1


@allocating_kernel
def successor_of(state: Map, groups: Groups, cluster: int) -> tuple[int, float]:
    """Return the group that holds most of a cluster's wins, and how many it holds.

    A name refers to what the cluster was when it was named. So a named cluster goes instead to the group with its
    oldest landmark that has FEWEST_FOR_ID wins.
    """
    landmarks, oldest = state.landmarks, -1
    debits = np.empty(MAX_LANDMARKS)
    fill(debits, 0.0)
    for slot in range(MAX_LANDMARKS):
        if landmarks.cluster[slot] == cluster and landmarks.extent[slot] > 0:
            debits[groups.of_slot[slot]] -= landmarks.wins[slot]
            is_older = oldest < 0 or landmarks.founded[slot] < landmarks.founded[oldest]
            oldest = slot if is_older and landmarks.wins[slot] >= FEWEST_FOR_ID else oldest
    group = groups.of_slot[oldest] if oldest >= 0 and is_named(state, cluster) else argmin(debits)
    return group, -debits[group]


@allocating_kernel
def carry_over_ids(state: Map, groups: Groups) -> Slots:
    """Offer each id to its cluster's successor, and return the id that each group takes, that with the most wins."""
    registry = state.registry
    ids, successors = np.empty(MAX_LANDMARKS, np.int64), np.empty(MAX_LANDMARKS, np.int64)
    offers = np.empty(MAX_LANDMARKS)
    for group in range(MAX_LANDMARKS):
        ids[group], offers[group] = NO_CLUSTER, 0.0
    for entry in range(registry.count):
        group, wins = successor_of(state, groups, registry.ids[entry])
        successors[entry] = group if wins > 0 else -1
        if wins > offers[group]:
            ids[group], offers[group] = registry.ids[entry], wins
    before, registry.count = registry.count, 0
    for entry in range(before):
        cluster = registry.ids[entry]
        next_id = ids[successors[entry]] if successors[entry] >= 0 else NO_CLUSTER
        if next_id == cluster:
            registry.ids[registry.count] = cluster
            registry.count += 1
        else:
            log_change(state, RETIRED if next_id == NO_CLUSTER else MERGED, cluster, next_id)
    return ids


@kernel
def give_new_id(state: Map, sensors: Sensors, groups: Groups, group: int) -> int:
    """Return a new id for a group, or NO_CLUSTER if it is too small or too rare to be a mode, as spikes are."""
    landmarks, registry = state.landmarks, state.registry
    wins = values = inherited = rate = 0.0
    for slot in range(MAX_LANDMARKS):
        if groups.of_slot[slot] == group:
            wins += landmarks.wins[slot]
            values += values_behind(sensors, slot)
            rate += landmarks.wins[slot] / (state.clock.seen - landmarks.founded[slot])
            if landmarks.extent[slot] > 0:
                inherited += landmarks.wins[slot]
    if values < FEWEST_FOR_ID * state.config.pace or rate < RAREST or registry.count == MOST_CLUSTERS:
        return NO_CLUSTER
    registry.last_id, registry.last_id_at = registry.last_id + 1, state.clock.seen
    registry.ids[registry.count] = registry.last_id
    registry.count += 1
    is_split = inherited > wins / 2
    log_change(
        state, SPLIT if is_split else APPEARED, registry.last_id, groups.clusters[group] if is_split else NO_CLUSTER
    )
    return int(registry.last_id)


@allocating_kernel
def assign_clusters(state: Map, sensors: Sensors, groups: Groups, ids: Slots) -> None:
    """Make members of the landmarks in groups with ids, and give each other landmark the cluster that claims it."""
    landmarks, point = state.landmarks, np.empty(len(sensors))
    for slot in range(MAX_LANDMARKS):
        group, variance = groups.of_slot[slot], 0.0
        for j in range(len(sensors)):
            variance += scaled_variance(state, sensors, j, slot)
        landmarks.cluster[slot] = ids[group] if group >= 0 else NO_CLUSTER
        landmarks.extent[slot] = 0.0 if landmarks.cluster[slot] == NO_CLUSTER else max(EXTENT * variance, LEAST_EXTENT)
    for slot in range(MAX_LANDMARKS):
        if landmarks.wins[slot] > 0 and landmarks.extent[slot] == 0:
            for j in range(len(sensors)):
                point[j] = sensors[j].scaled[slot]
            measure_distances(landmarks, sensors, point, state.work)
            landmarks.cluster[slot] = claiming_cluster(landmarks, state.work.distances)


@kernel
def note_stray(state: Map, slot: int, cluster: int) -> None:
    """Count the reading as a stray if it is in no cluster, or at a new landmark where the stream dwells."""
    wins, founded = state.landmarks.wins[slot], state.landmarks.founded[slot]
    age = state.clock.seen - founded
    is_new = founded >= state.registry.last_id_at and age < NEW_READINGS * state.config.pace
    state.registry.strays += cluster == NO_CLUSTER or (is_new and wins > DWELLING * age)


@kernel
def is_regrouping_due(state: Map) -> bool:
    """Say whether the stream has grown by a quarter or by the longest gap, or strays call for an early regrouping."""
    registry, waited = state.registry, state.clock.seen - state.registry.regrouped_at
    is_urgent = registry.strays >= STRAYS * state.config.pace and registry.debt - waited < MOST_DEBT
    return bool(is_urgent or waited >= min(registry.regrouped_at // 4, LONGEST_REGROUPING_GAP))


@allocating_kernel
def regroup(state: Map, sensors: Sensors) -> None:
    """Group the landmarks afresh, carry the ids over, and log what changed."""
    registry, now = state.registry, state.clock.seen
    registry.debt = max(registry.debt - (now - registry.regrouped_at), 0) + REGROUPING_COST
    registry.strays, registry.regrouped_at = 0, now
    impute_landmarks(state.landmarks, sensors, state.work)
    groups = group_landmarks(state, sensors)
    ids = carry_over_ids(state, groups)
    for group in range(MAX_LANDMARKS):
        if ids[group] == NO_CLUSTER:
            ids[group] = give_new_id(state, sensors, groups, group)
    assign_clusters(state, sensors, groups, ids)
