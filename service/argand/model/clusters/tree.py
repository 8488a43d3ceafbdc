"""Ward's tree over the landmarks. Each join makes a node of `Gaussians`."""

import math

import numpy as np

from argand.model.clusters.gaussians import Gaussians, Slots, unite
from argand.model.clusters.separation import are_distinct
from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.jit.linalg import fill, least
from argand.model.jit.records import Floats
from argand.model.map.landmarks import is_named
from argand.model.map.state import MAX_LANDMARKS, Map

LOYALTY = 3.0  # times the cost of joining groups from different clusters, which keeps borders where they were


@kernel
def reluctance(state: Map, gaussians: Gaussians, first: int, second: int) -> float:
    """Return the factor on the cost of joining two groups. A named cluster never joins another."""
    if not are_distinct(gaussians, first, second):
        return 1.0
    is_barred = is_named(state, gaussians.clusters[first]) or is_named(state, gaussians.clusters[second])
    return math.inf if is_barred else LOYALTY


@allocating_kernel
def ward_costs(weights: Floats, points: Floats) -> Floats:
    """Return distance² / (1/w₁ + 1/w₂) for each pair of slots."""
    costs = np.empty((MAX_LANDMARKS, MAX_LANDMARKS))
    for slot in range(MAX_LANDMARKS):
        row = costs[slot]
        fill(row, 1e-100)
        for j in range(len(points)):
            values, value = points[j], points[j, slot]
            for other in range(MAX_LANDMARKS):
                row[other] += (values[other] - value) * (values[other] - value)
        for other in range(MAX_LANDMARKS):
            row[other] *= weights[slot] * weights[other] / (weights[slot] + weights[other] + 1e-100)
    return costs


@allocating_kernel
def grow_tree(state: Map, gaussians: Gaussians, points: Floats) -> Slots:
    """Join the cheapest pair until none is left, and return the two parts of each node that this makes."""
    weights, bounds, nodes = np.empty(MAX_LANDMARKS), np.empty(MAX_LANDMARKS), np.empty(MAX_LANDMARKS, np.int64)
    parts, joins = np.empty((MAX_LANDMARKS, 2), np.int64), 0
    for slot in range(MAX_LANDMARKS):  # the root lets a small mode stand out beside the parts of a large one
        weights[slot], nodes[slot] = math.sqrt(gaussians.readings[slot]), slot
        bounds[slot] = 0.0 if weights[slot] > 0 else math.inf  # no partner of the slot's group costs less
    costs = ward_costs(weights, points)
    while True:
        first = least(bounds)
        if bounds[first] == math.inf:
            return parts[:joins]
        cheapest, second = math.inf, 0
        for other in range(MAX_LANDMARKS):
            if costs[first, other] < cheapest and weights[other] > 0 and other != first:
                cost = costs[first, other] * reluctance(state, gaussians, nodes[first], nodes[other])
                cheapest, second = (cost, other) if cost < cheapest else (cheapest, second)
        if cheapest > bounds[first]:
            bounds[first] = cheapest
            continue
        unite(gaussians, nodes[first], nodes[second], MAX_LANDMARKS + joins)
        parts[joins, 0], parts[joins, 1], nodes[first] = nodes[first], nodes[second], MAX_LANDMARKS + joins
        join_costs(costs, weights, first, second)
        bounds[first], bounds[second], joins = 0.0, math.inf, joins + 1


@kernel
def join_costs(costs: Floats, weights: Floats, kept: int, gone: int) -> None:
    """Give one slot the costs of two together, by the formula of Lance and Williams."""
    ours, theirs, between = weights[kept], weights[gone], costs[kept, gone]
    for other in range(MAX_LANDMARKS):
        weight = weights[other]
        cost = (ours + weight) * costs[kept, other] + (theirs + weight) * costs[gone, other] - weight * between
        costs[kept, other] = costs[other, kept] = max(cost / (ours + theirs + weight), 1e-100)
    weights[kept], weights[gone] = ours + theirs, 0.0
