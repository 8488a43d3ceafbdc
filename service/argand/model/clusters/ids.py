"""Lasting ids for groups of landmarks, and the cluster that a reading falls in.

A cluster's *members* are the landmarks that were grouped into it. Each claims the readings within its extent.
Other landmarks only follow: they count towards the profile of the cluster that claims them, and claim nothing.
"""

import math

import numpy as np

from argand.model.clusters.grouping import (
    RESOLUTION,
    Geometry,
    Groups,
    Slots,
    group_landmarks,
    least,
    measure_landmarks,
)
from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.jit.linalg import fill
from argand.model.jit.records import Floats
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

SMALLEST = 16.0  # readings, for a group to be given an id
RAREST = 0.005  # and its share of the stream since it began, so that recurring spikes get none
LEAST_EXTENT = 4.0  # a member's least extent, in units of its variance
STRAYS = 32  # readings in no cluster that bring a regrouping forward
SHORTEST_INTERVAL = 100


@kernel
def claimant(landmarks: Landmarks, distances: Floats) -> int:
    """Return the cluster of the nearest member that has a point within its extent, given squared distances."""
    cluster, nearest = NO_CLUSTER, math.inf
    for slot in range(MAX_LANDMARKS):
        if distances[slot] < landmarks.extent[slot] and distances[slot] < nearest:
            cluster, nearest = landmarks.cluster[slot], distances[slot]
    return cluster


@kernel
def classify(landmarks: Landmarks, work: Workspace) -> int:
    """Return the cluster of the reading in hand. Usually its nearest landmark settles that."""
    slot = work.nearest[0]
    if work.neighbours > 0 and work.distances[slot] < landmarks.extent[slot]:
        return int(landmarks.cluster[slot])
    return claimant(landmarks, work.distances)


@kernel
def announce(state: Map, event: int, cluster: int, other: int) -> None:
    """Record a change for the caller."""
    news = state.news
    news.changes[news.count, 0], news.changes[news.count, 1], news.changes[news.count, 2] = event, cluster, other
    news.count += 1


@allocating_kernel
def largest_part(landmarks: Landmarks, groups: Groups, cluster: int) -> tuple[int, float]:
    """Return the group that holds most of a cluster's wins, and how many it holds."""
    debits = np.empty(MAX_LANDMARKS)
    fill(debits, 0.0)
    for slot in range(MAX_LANDMARKS):
        if landmarks.cluster[slot] == cluster and landmarks.extent[slot] > 0:
            debits[groups.of_slot[slot]] -= landmarks.wins[slot]
    group = least(debits)
    return group, -debits[group]


@allocating_kernel
def hand_down(state: Map, groups: Groups) -> Slots:
    """Offer each id to its cluster's largest part, and return the id that each group takes: its largest offer."""
    roster = state.roster
    ids, offers, heirs = np.empty(MAX_LANDMARKS, np.int64), np.empty(MAX_LANDMARKS), np.empty(MAX_LANDMARKS, np.int64)
    for group in range(MAX_LANDMARKS):
        ids[group], offers[group] = NO_CLUSTER, 0.0
    for entry in range(roster.count):
        group, wins = largest_part(state.landmarks, groups, roster.ids[entry])
        heirs[entry] = group if wins > 0 else -1
        if wins > offers[group]:
            ids[group], offers[group] = roster.ids[entry], wins
    before, roster.count = roster.count, 0
    for entry in range(before):
        cluster = roster.ids[entry]
        successor = ids[heirs[entry]] if heirs[entry] >= 0 else NO_CLUSTER
        if successor == cluster:
            roster.ids[roster.count] = cluster
            roster.count += 1
        else:
            announce(state, RETIRED if successor == NO_CLUSTER else MERGED, cluster, successor)
    return ids


@kernel
def enrol(state: Map, groups: Groups, group: int) -> int:
    """Give a group an id that was never used before, if it is large and frequent enough to be a mode."""
    landmarks, roster = state.landmarks, state.roster
    wins = inherited = rate = 0.0
    for slot in range(MAX_LANDMARKS):
        if groups.of_slot[slot] == group:
            wins += landmarks.wins[slot]
            rate += landmarks.wins[slot] / (state.clock.seen - landmarks.founded[slot])
            if landmarks.extent[slot] > 0:
                inherited += landmarks.wins[slot]
    if wins < SMALLEST or rate < RAREST or roster.count == MOST_CLUSTERS:
        return NO_CLUSTER
    roster.last_id += 1
    roster.ids[roster.count] = roster.last_id
    roster.count += 1
    is_split = inherited > wins / 2
    announce(state, SPLIT if is_split else APPEARED, roster.last_id, groups.clusters[group] if is_split else NO_CLUSTER)
    return int(roster.last_id)


@kernel
def label(landmarks: Landmarks, geometry: Geometry, groups: Groups, ids: Slots) -> None:
    """Make members of the landmarks in groups with ids, and let the others follow whichever claims them."""
    for slot in range(MAX_LANDMARKS):
        group = groups.of_slot[slot]
        landmarks.cluster[slot] = ids[group] if group >= 0 else NO_CLUSTER
        extent = max(LEAST_EXTENT * geometry.scatters[slot], landmarks.reach, (3 * RESOLUTION) ** 2)
        landmarks.extent[slot] = 0.0 if landmarks.cluster[slot] == NO_CLUSTER else extent
    for slot in range(MAX_LANDMARKS):
        if landmarks.wins[slot] > 0 and landmarks.extent[slot] == 0:
            landmarks.cluster[slot] = claimant(landmarks, geometry.distances[slot])


@kernel
def is_overdue(state: Map) -> bool:
    """Say whether so many readings have had no cluster that a new mode may have begun."""
    return bool(state.roster.strays >= STRAYS and state.clock.seen - state.roster.regrouped >= SHORTEST_INTERVAL)


@allocating_kernel
def regroup(state: Map, sensors: Sensors) -> None:
    """Group the landmarks afresh, carry the ids over, and announce what changed."""
    state.roster.strays, state.roster.regrouped = 0, state.clock.seen
    geometry = measure_landmarks(state.landmarks, sensors, state.work)
    groups = group_landmarks(state.landmarks, geometry)
    ids = hand_down(state, groups)
    for group in range(MAX_LANDMARKS):
        if groups.wins[group] > 0 and ids[group] == NO_CLUSTER:
            ids[group] = enrol(state, groups, group)
    label(state.landmarks, geometry, groups, ids)
