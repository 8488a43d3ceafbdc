"""Which landmarks belong together. Ward's tree proposes groups, and it is cut where that is worth most."""

import math
from typing import NamedTuple

import numpy as np

from argand.model.clusters.gaussians import (
    NODES,
    Gaussians,
    Slots,
    describe_landmarks,
    log_spread,
    scatter,
    squared_distance,
    unite,
)
from argand.model.clusters.separation import gap_worth, readings_per_sample, shape_worth
from argand.model.clusters.tree import grow_tree, reluctance
from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.jit.linalg import fill, least
from argand.model.jit.records import Floats
from argand.model.map.state import MAX_LANDMARKS, Map, Sensors

BLUR = 0.32  # of a sensor's variance; what is tighter has no finer shape
WINDOW_BLUR = 0.2  # a window has done some of the blurring
CLOSER = 0.25  # times the blur, for each closer look
LOOKS = 3
FEWEST_FOR_LOOK = 2000.0  # samples; a stream that creeps draws fine lines by chance
PLAIN = 0.15  # nats; what a closer look must be worth
ENOUGH = 0.55  # of the stream's variance, for a cut to explain
SPARE = NODES - 1


class Groups(NamedTuple):
    of_slot: Slots  # each one's group, or −1 for a landmark that takes no part
    clusters: Slots  # by group, the id that most of it had before


@allocating_kernel
def cut_tree(state: Map, gaussians: Gaussians, parts: Slots, gap_worths: Floats, blur: float) -> tuple[Slots, float]:
    """Return the best cut and its worth. It gives each node's group, which is a node at or above it, or else −1."""
    worths, spreads, tops = np.empty(NODES), np.empty(NODES), np.empty(NODES, np.int64)
    for node in range(NODES):
        takes_part = gaussians.readings[node] > 0
        worths[node], tops[node] = 0.0, node if takes_part else -1
        spreads[node] = log_spread(gaussians, node, blur) if takes_part else 0.0
    for join in range(len(parts)):
        first, second, union = parts[join, 0], parts[join, 1], MAX_LANDMARKS + join
        for_shape = shape_worth(state, gaussians, first, second, (spreads[first], spreads[second], spreads[union]))
        worths[union] = max(worths[first] + worths[second] + max(for_shape, gap_worths[join]), 0.0)
        tops[union] = -1 if worths[union] > 0.0 else union
    for join in range(len(parts) - 1, -1, -1):
        if tops[MAX_LANDMARKS + join] >= 0:
            tops[parts[join, 0]] = tops[parts[join, 1]] = tops[MAX_LANDMARKS + join]
    worth = 0.0
    for join in range(len(parts)):  # named clusters never join, so there may be several roots
        first, second, union = parts[join, 0], parts[join, 1], MAX_LANDMARKS + join
        worth += worths[union] - worths[first] - worths[second]
    return tops, worth


@kernel
def explained_by(gaussians: Gaussians, whole: float, tops: Slots) -> float:
    """Return the share of the variance that lies between a cut's groups."""
    within = 0.0
    for node in range(NODES):
        within += scatter(gaussians, node) if tops[node] == node else 0.0
    return 1.0 - within / (whole + 1e-100)


@allocating_kernel
def whole_scatter(gaussians: Gaussians) -> float:
    """Return the scatter of all landmarks together."""
    first = -1
    for slot in range(MAX_LANDMARKS):
        if gaussians.readings[slot] > 0:
            if first >= 0:
                unite(gaussians, first, slot, SPARE)
            first = SPARE if first >= 0 else slot
    whole, gaussians.readings[SPARE] = scatter(gaussians, first), 0.0
    return whole


@allocating_kernel
def find_cut(state: Map, gaussians: Gaussians, parts: Slots) -> tuple[Slots, float]:
    """Return a cut and its blur. If the usual one explains little, many small modes may fill the stream evenly."""
    gap_worths, usual_blur = np.empty(len(parts)), BLUR if state.config.window_error == 0.0 else WINDOW_BLUR
    for join in range(len(parts)):
        gap_worths[join] = gap_worth(state, gaussians, parts[join, 0], parts[join, 1])
    coarse, _ = cut_tree(state, gaussians, parts, gap_worths, usual_blur)
    if len(parts) == 0:
        return coarse, usual_blur
    whole = whole_scatter(gaussians)
    explained, variance = explained_by(gaussians, whole, coarse), whole / gaussians.total
    samples = gaussians.total / readings_per_sample(state, gaussians, (1.0 - explained) * variance)
    if samples >= FEWEST_FOR_LOOK and explained < ENOUGH:
        for look in range(LOOKS):
            blur = usual_blur * CLOSER ** (look + 1)
            fine, worth = cut_tree(state, gaussians, parts, gap_worths, blur)
            if worth >= PLAIN and explained_by(gaussians, whole, fine) >= ENOUGH:
                return fine, blur
    return coarse, usual_blur


@allocating_kernel
def mend_cuts(state: Map, gaussians: Gaussians, tops: Slots, blur: float) -> Groups:
    """Join groups that are not worth keeping apart, the least first. The tree may have cut through a mode."""
    of_slot, clusters, heads = np.empty(MAX_LANDMARKS, np.int64), np.empty(MAX_LANDMARKS, np.int64), tops.copy()
    nodes, count = np.empty(MAX_LANDMARKS, np.int64), 0
    for node in range(SPARE):
        if tops[node] == node:
            nodes[count], heads[node], count = node, count, count + 1
    for slot in range(MAX_LANDMARKS):
        of_slot[slot] = heads[tops[slot]] if tops[slot] >= 0 else -1
    worths, changed = np.empty(count * count + 1), -1
    fill(worths, math.inf)
    while True:
        for first in range(count):
            for second in range(first):
                if changed in (-1, first, second):
                    ours, theirs = nodes[first], nodes[second]
                    is_tried = are_neighbours(gaussians, nodes[:count], ours, theirs)
                    worths[first * count + second] = (
                        worth_of_pair(state, gaussians, ours, theirs, blur) if is_tried else math.inf
                    )
        pair = least(worths)
        if worths[pair] > 0.0:
            break
        changed, gone = pair // count, pair % count
        unite(gaussians, nodes[changed], nodes[gone], nodes[changed])
        gaussians.readings[nodes[gone]] = 0.0
        for other in range(count):
            worths[gone * count + other] = worths[other * count + gone] = math.inf
        for slot in range(MAX_LANDMARKS):
            of_slot[slot] = changed if of_slot[slot] == gone else of_slot[slot]
    for group in range(count):
        clusters[group] = gaussians.clusters[nodes[group]]
    return Groups(of_slot, clusters)


@kernel
def are_neighbours(gaussians: Gaussians, nodes: Slots, first: int, second: int) -> bool:
    """Say whether two groups are alive, and at most one other is nearer to both than they are to each other."""
    apart, between = squared_distance(gaussians, first, second), 0
    for other in nodes:
        if between < 2 and gaussians.readings[other] > 0 and squared_distance(gaussians, first, other) < apart:
            between += squared_distance(gaussians, second, other) < apart
    return bool(between < 2 and gaussians.readings[first] > 0 and gaussians.readings[second] > 0)


@allocating_kernel
def worth_of_pair(state: Map, gaussians: Gaussians, first: int, second: int, blur: float) -> float:
    if reluctance(state, gaussians, first, second) == math.inf:
        return math.inf
    unite(gaussians, first, second, SPARE)
    spreads = (
        log_spread(gaussians, first, blur),
        log_spread(gaussians, second, blur),
        log_spread(gaussians, SPARE, blur),
    )
    return max(shape_worth(state, gaussians, first, second, spreads), gap_worth(state, gaussians, first, second))


@allocating_kernel
def group_landmarks(state: Map, sensors: Sensors) -> Groups:
    gaussians, points = describe_landmarks(state, sensors)
    tops, blur = find_cut(state, gaussians, grow_tree(state, gaussians, points))
    return mend_cuts(state, gaussians, tops, blur)
