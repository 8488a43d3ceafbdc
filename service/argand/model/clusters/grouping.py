"""Which landmarks belong together: neighbouring groups join unless the density between them has a valley.

Density is judged along one line at a time, so the test is the same for two features as for a thousand.
Lengths are in scaled units, in which the whole stream has a variance of 1.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from argand.model.jit.kernels import allocating_kernel, inlined_kernel, kernel
from argand.model.jit.linalg import dot, fill
from argand.model.jit.records import Floats
from argand.model.jit.simd import combine_rows
from argand.model.map.landmarks import measure_distances
from argand.model.map.scaling import LARGEST_SCALED
from argand.model.map.state import MAX_LANDMARKS, NO_CLUSTER, Landmarks, Sensors, Workspace

FEWEST_WINS = 2.0  # for a landmark to take part
RESOLUTION = 0.16  # the least blur, without which each step of a coarse sensor would be a mode
COARSE = 0.15  # the variance within landmarks at which groups are compared as if equally heavy
CHANCE = 1.5  # standard errors added to the count in a valley
SPLITTING = 0.6  # a valley parts a cluster if it is below this share of the lower peak
MERGING = 0.9  # and keeps two clusters apart until it rises above this
STATIONS = 16  # points on the line at which the density is taken
POSITIONS = np.arange(STATIONS) / (STATIONS - 1)

Slots = NDArray[np.int64]


class Geometry(NamedTuple):
    """The landmarks in scaled units, one row for each slot."""

    points: Floats
    columns: Floats  # the points transposed, to project them all at once
    variances: Floats
    distances: Floats  # squared, to each other landmark
    scatters: Floats  # each one's variances, summed
    mean_errors: Floats  # the expected squared error of each mean
    coarseness: float  # from 0, if the landmarks trace the readings closely, to 1
    inertia: float  # Σ mass · (squared length + scatter)
    # Working space for `valley`, which runs hundreds of times in one grouping.
    lines: Floats
    density: Floats
    projections: Floats
    spare: Floats
    members: Slots


class Groups(NamedTuple):
    """A partition in the making. A group is named after one of its slots, and has that row of each array."""

    of_slot: Slots  # −1 for a landmark that takes no part
    wins: Floats
    centres: Floats
    clusters: Slots  # the id that most of the group had before


@kernel
def shortest(distances: Floats) -> int:
    """Return the first slot with the least float32 distance. These sort like their bits, whose minimum vectorises."""
    bits, slot = np.uint32(0xFFFFFFFF), np.uint32(MAX_LANDMARKS)
    for i in range(MAX_LANDMARKS):
        bits = min(bits, np.float32(distances[i]).view(np.uint32))
    for i in range(MAX_LANDMARKS):
        slot = min(slot, np.uint32(i if np.float32(distances[i]).view(np.uint32) == bits else MAX_LANDMARKS))
    return int(np.int64(slot))


@allocating_kernel
def measure_landmarks(landmarks: Landmarks, sensors: Sensors, scratch: Workspace) -> Geometry:
    """Measure the landmarks. One with few wins has little variance to show, so its nearest neighbour lends some."""
    width = len(sensors)
    points, variances = np.empty((MAX_LANDMARKS, width)), np.empty((MAX_LANDMARKS, width))
    distances, scatters, mean_errors = (
        np.empty((MAX_LANDMARKS, MAX_LANDMARKS), np.float32),
        np.empty(MAX_LANDMARKS),
        np.empty(MAX_LANDMARKS),
    )
    columns = np.empty((width, MAX_LANDMARKS))
    within = readings = inertia = 0.0
    for slot in range(MAX_LANDMARKS):
        point, total = points[slot], 0.0
        for j in range(width):
            sensor = sensors[j]
            variance = 0.0 if math.isnan(sensor.means[slot]) else sensor.variances[slot]
            point[j] = columns[j, slot] = sensor.scaled[slot]
            variances[slot, j] = min(variance * sensor.factor * sensor.factor, LARGEST_SCALED)
            total += variances[slot, j]
        measure_distances(landmarks, sensors, point, scratch)
        scratch.distances[slot] = math.inf
        for other in range(MAX_LANDMARKS):
            distances[slot, other] = scratch.distances[other]
        nearest = min(distances[slot, shortest(distances[slot])], 2.0)  # as far as two typical readings lie apart
        wins = max(landmarks.wins[slot], 1.0)
        scatters[slot], mean_errors[slot] = total, (total + nearest / (2 * wins)) / wins
        within += landmarks.wins[slot] * min(total, 1.0)
        readings += landmarks.wins[slot]
        inertia += landmarks.mass[slot] * (dot(point, point) + total)
    coarseness = min(within / readings / COARSE, 1.0)
    lines, density, projections, spare = (
        np.empty((2, width)),
        np.empty(STATIONS),
        np.empty(MAX_LANDMARKS),
        np.empty(MAX_LANDMARKS),
    )
    return Geometry(
        points,
        columns,
        variances,
        distances,
        scatters,
        mean_errors,
        coarseness,
        inertia,
        lines,
        density,
        projections,
        spare,
        np.empty(MAX_LANDMARKS, np.int64),
    )


@inlined_kernel
def add_bump(density: Floats, position: float, sharpness: float, height: float) -> None:
    """Add height · (1 − sharpness · t² / 9)³ at distance t from `position`. Its variance is 1 / sharpness."""
    for station in range(len(density)):  # a fixed length this short would be unrolled, and then not vectorised
        offset = POSITIONS[station] - position
        bump = max(1.0 - sharpness / 9.0 * offset * offset, 0.0)
        density[station] += height * bump * bump * bump


@kernel
def elongation(landmarks: Landmarks, geometry: Geometry, projections: Floats, span: float) -> float:
    """Return the share of the stream's variance that lies along a line, whose squared length is `span`."""
    for slot in range(MAX_LANDMARKS):
        geometry.spare[slot] = projections[slot] * projections[slot]
    return dot(landmarks.mass, geometry.spare) / (geometry.inertia * span)


@kernel
def list_members(groups: Groups, first: int, second: int, members: Slots) -> int:
    """List two groups' slots and return how many there are. A branch here would often be mispredicted."""
    count = 0
    for slot in range(MAX_LANDMARKS):
        members[count] = slot
        count += (groups.of_slot[slot] == first) | (groups.of_slot[slot] == second)
    return count


@kernel
def valley(
    landmarks: Landmarks, geometry: Geometry, groups: Groups, first: int, second: int, are_distinct: bool
) -> float:
    """Return the deepest dip in two groups' density along the line between their centres.

    With u that line's direction, each landmark is a bump of variance Σ u_j² · variance_j + mean_error, or RESOLUTION²
    if that is more. The sum ignores correlation, so along an elongated stream scatter · elongation² may replace it.

    Coarse landmarks mean many dimensions, where most of a large group lies far from the line and yet, projected,
    would bury a small one. So the heavier group is scaled by (lighter / heavier) ^ coarseness.
    """
    width = geometry.points.shape[1]
    line, squares, density, projections = geometry.lines[0], geometry.lines[1], geometry.density, geometry.projections
    for j in range(width):
        line[j] = groups.centres[second, j] - groups.centres[first, j]
        squares[j] = line[j] * line[j]
    span, start = dot(line, line), dot(line, groups.centres[first])
    # A far new mode shrinks every old distance. Clusters that are known to differ must not blur together for that.
    blur = min(RESOLUTION, math.sqrt(span) / 4) if are_distinct else RESOLUTION
    if span <= (2 * blur) ** 2:  # two bumps so close have one peak
        return 1.0
    fill(density, 0.0)
    combine_rows(projections, line, geometry.columns)
    lighter, heavier = min(groups.wins[first], groups.wins[second]), max(groups.wins[first], groups.wins[second])
    discount = (lighter / heavier) ** geometry.coarseness
    stretch = elongation(landmarks, geometry, projections, span) ** 2
    for member in range(list_members(groups, first, second, geometry.members)):
        slot = geometry.members[member]
        position = (projections[slot] - start) / span
        variance = max(dot(squares, geometry.variances[slot]) / span, stretch * geometry.scatters[slot])
        variance = max(variance + geometry.mean_errors[slot], blur**2)
        weight = landmarks.wins[slot] * (discount if groups.wins[groups.of_slot[slot]] > lighter else 1.0)
        add_bump(density, position, span / variance, weight * blur / math.sqrt(variance))
    return deepest_dip(density)


@kernel
def belong_together(landmarks: Landmarks, geometry: Geometry, groups: Groups, first: int, second: int) -> bool:
    """Say whether no valley parts two groups. Two that are already different clusters need only a shallow one."""
    ours, theirs = groups.clusters[first], groups.clusters[second]
    are_distinct = ours != theirs and ours != NO_CLUSTER and theirs != NO_CLUSTER
    return valley(landmarks, geometry, groups, first, second, are_distinct) >= (MERGING if are_distinct else SPLITTING)


@kernel
def deepest_dip(density: Floats) -> float:
    """Return the least (count + CHANCE · √count) / peak, where the peak is the lower of those on the two sides."""
    summit = 0
    for station in range(STATIONS):
        if density[station] > density[summit]:
            summit = station
    dip = 1.0
    for end, step in ((0, 1), (STATIONS - 1, -1)):
        peak = 0.0
        for station in range(end, summit, step):
            peak = max(peak, density[station])
            if density[station] < peak:
                dip = min(dip, (density[station] + CHANCE * math.sqrt(density[station])) / peak)
    return dip


@kernel
def join(groups: Groups, kept: int, gone: int) -> None:
    """Fold one group into another."""
    weight = groups.wins[gone]
    share = weight / (groups.wins[kept] + weight)
    for j in range(groups.centres.shape[1]):
        groups.centres[kept, j] += share * (groups.centres[gone, j] - groups.centres[kept, j])
    if groups.clusters[kept] == NO_CLUSTER or (share > 0.5 and groups.clusters[gone] != NO_CLUSTER):
        groups.clusters[kept] = groups.clusters[gone]
    groups.wins[kept] += weight
    groups.wins[gone] = 0.0
    for slot in range(MAX_LANDMARKS):
        groups.of_slot[slot] = kept if groups.of_slot[slot] == gone else groups.of_slot[slot]


@allocating_kernel
def singletons(landmarks: Landmarks, geometry: Geometry) -> Groups:
    """Make a group of each landmark that has won enough."""
    groups = Groups(
        np.empty(MAX_LANDMARKS, np.int64),
        np.empty(MAX_LANDMARKS),
        np.empty(geometry.points.shape),
        np.empty(MAX_LANDMARKS, np.int64),
    )
    for slot in range(MAX_LANDMARKS):
        takes_part = landmarks.wins[slot] >= FEWEST_WINS
        groups.of_slot[slot] = slot if takes_part else -1
        groups.wins[slot] = landmarks.wins[slot] if takes_part else 0.0
        groups.clusters[slot] = landmarks.cluster[slot] if landmarks.extent[slot] > 0 else NO_CLUSTER
        for j in range(geometry.points.shape[1]):
            groups.centres[slot, j] = geometry.points[slot, j]
    return groups


@kernel
def least(values: Floats) -> int:
    """Return the index of the first least value."""
    index, value = 0, values[0]
    for i in range(1, len(values)):
        if values[i] < value:
            index, value = i, values[i]
    return index


@allocating_kernel
def group_landmarks(landmarks: Landmarks, geometry: Geometry) -> Groups:
    """Try pairs of groups, those with the closest landmarks first, until a valley parts every pair that is left."""
    groups = singletons(landmarks, geometry)
    gaps, untried = (
        np.empty((MAX_LANDMARKS, MAX_LANDMARKS), np.float32),
        np.empty((MAX_LANDMARKS, MAX_LANDMARKS), np.float32),
    )
    bounds = np.empty(MAX_LANDMARKS, np.float32)  # every untried gap is at least the bound of one of its two groups
    for slot in range(MAX_LANDMARKS):
        for other in range(MAX_LANDMARKS):
            is_pair = groups.wins[slot] > 0 and groups.wins[other] > 0
            gaps[slot, other] = untried[slot, other] = geometry.distances[slot, other] if is_pair else math.inf
        bounds[slot] = untried[slot, shortest(untried[slot])]
    while True:
        first = shortest(bounds)
        if bounds[first] == math.inf:
            return groups
        second = shortest(untried[first])
        if untried[first, second] > bounds[first]:
            bounds[first] = untried[first, second]
            continue
        untried[first, second] = untried[second, first] = math.inf
        if belong_together(landmarks, geometry, groups, first, second):
            join(groups, first, second)
            for other in range(MAX_LANDMARKS):
                is_pair = other != first and groups.wins[other] > 0
                gap = min(gaps[first, other], gaps[second, other]) if is_pair else math.inf
                gaps[first, other] = gaps[other, first] = untried[first, other] = untried[other, first] = gap
                untried[other, second] = math.inf
            bounds[first], bounds[second] = 0.0, math.inf
