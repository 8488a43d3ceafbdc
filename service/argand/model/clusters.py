"""Lasting ids for groups of landmarks, and the cluster that a reading falls in.

A cluster's *members* are the landmarks that were grouped into it. Each claims the readings within its extent.
Other landmarks only follow: they count towards the profile of the cluster that claims them, and claim nothing.
"""

import math

import numpy as np

from argand.model.grouping import RESOLUTION, Groups, Slots, Survey, group_landmarks, least, survey_landmarks
from argand.model.numerics import allocating_kernel, fill, kernel
from argand.model.state import (
    APPEARED,
    MERGED,
    MOST_CLUSTERS,
    NO_CLUSTER,
    RETIRED,
    SLOTS,
    SPLIT,
    Floats,
    Landmarks,
    Map,
    Reading,
    Sensors,
)

SMALLEST = 16.0  # readings, for a group to be given an id
RAREST = 0.005  # and its share of the stream since it began, so that recurring spikes get none
FAR = 4.0  # a member's least extent, in units of its variance
STRAYS = 32  # readings in no cluster that bring a regrouping forward
SHORTEST_INTERVAL = 100


@kernel
def claimant(landmarks: Landmarks, distances: Floats) -> int:
    """Return the cluster of the nearest member that has a point within its extent, given squared distances."""
    cluster, nearest = NO_CLUSTER, math.inf
    for slot in range(SLOTS):
        if distances[slot] < landmarks.extent[slot] and distances[slot] < nearest:
            cluster, nearest = landmarks.cluster[slot], distances[slot]
    return cluster


@kernel
def classify(landmarks: Landmarks, reading: Reading) -> int:
    """Return the cluster of the reading in hand. Usually its nearest landmark settles that."""
    slot = reading.nearest[0]
    if reading.neighbours > 0 and reading.distances[slot] < landmarks.extent[slot]:
        return int(landmarks.cluster[slot])
    return claimant(landmarks, reading.distances)


@kernel
def announce(state: Map, event: int, cluster: int, other: int) -> None:
    """Record a change for the caller."""
    news = state.news
    news.changes[news.count, 0], news.changes[news.count, 1], news.changes[news.count, 2] = event, cluster, other
    news.count += 1


@allocating_kernel
def largest_part(landmarks: Landmarks, groups: Groups, cluster: int) -> tuple[int, float]:
    """Return the group that holds most of a cluster's wins, and how many it holds."""
    debits = np.empty(SLOTS)
    fill(debits, 0.0)
    for slot in range(SLOTS):
        if landmarks.cluster[slot] == cluster and landmarks.extent[slot] > 0:
            debits[groups.of_slot[slot]] -= landmarks.wins[slot]
    group = least(debits)
    return group, -debits[group]


@allocating_kernel
def hand_down(state: Map, groups: Groups) -> Slots:
    """Offer each id to its cluster's largest part, and return the id that each group takes: its largest offer."""
    roster = state.roster
    ids, offers, heirs = np.empty(SLOTS, np.int64), np.empty(SLOTS), np.empty(SLOTS, np.int64)
    for group in range(SLOTS):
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
    for slot in range(SLOTS):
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
def label(landmarks: Landmarks, survey: Survey, groups: Groups, ids: Slots) -> None:
    """Make members of the landmarks in groups with ids, and let the others follow whichever claims them."""
    for slot in range(SLOTS):
        group = groups.of_slot[slot]
        landmarks.cluster[slot] = ids[group] if group >= 0 else NO_CLUSTER
        extent = max(FAR * survey.scatters[slot], landmarks.reach, (3 * RESOLUTION) ** 2)
        landmarks.extent[slot] = 0.0 if landmarks.cluster[slot] == NO_CLUSTER else extent
    for slot in range(SLOTS):
        if landmarks.wins[slot] > 0 and landmarks.extent[slot] == 0:
            landmarks.cluster[slot] = claimant(landmarks, survey.distances[slot])


@kernel
def is_overdue(state: Map) -> bool:
    """Say whether so many readings have had no cluster that a new mode may have begun."""
    return bool(state.roster.strays >= STRAYS and state.clock.seen - state.roster.regrouped >= SHORTEST_INTERVAL)


@allocating_kernel
def regroup(state: Map, sensors: Sensors) -> None:
    """Group the landmarks afresh, carry the ids over, and announce what changed."""
    state.roster.strays, state.roster.regrouped = 0, state.clock.seen
    survey = survey_landmarks(state.landmarks, sensors, state.reading)
    groups = group_landmarks(state.landmarks, survey)
    ids = hand_down(state, groups)
    for group in range(SLOTS):
        if groups.wins[group] > 0 and ids[group] == NO_CLUSTER:
            ids[group] = enrol(state, groups, group)
    label(state.landmarks, survey, groups, ids)
