"""The competitive layer: a bounded set of typical readings that covers everything the stream has shown.

A reading far from all landmarks founds a new one, and room is made by merging the closest pairs. So landmarks
follow the variety of the stream rather than its volume, and a mode that pauses keeps its own. Under the lateral rule,
distances count against the landmarks' own spreads, so a loud state cannot take the landmarks of the quiet ones.
"""

import math

import numpy as np

from argand.model.jit.kernels import allocating_kernel, inlined_kernel, kernel
from argand.model.jit.linalg import argmin, clamp
from argand.model.jit.records import Floats
from argand.model.map.scaling import LARGEST_VALUE, rescale_landmark, scale
from argand.model.map.state import LATERAL, MAX_LANDMARKS, NEIGHBOURS, NO_CLUSTER, Landmarks, Map, Sensors, Workspace

MOST_MERGE_WINS = 100.0  # wins beyond these make a landmark no harder to merge
OUTLYING_VARIANCES = 18.0  # variances; a reading so far from its nearest landmark in one sensor founds another
VARIANCE_FLOOR = 0.001  # of a sensor's variance, added to those
STEP_MEMORY, STEP_RECENCY = 5000.0, 4.0  # readings; a young map remembers about the last quarter of its steps
USUAL_STEP_MEMORY, LONGEST_STEP, WIDEST_STEPS = 32.0, 4.0, 1e6  # steps, usual steps, and smallest steps
CROWDED_SHARE, SPLIT_INTERVAL = (
    1 / 16,
    61,
)  # A landmark that wins over this share of the readings founds another once in so many.
LOCALITY = 0.85  # the power of a landmark's spread by which a squared distance is divided
LEAST_SPREAD = 1e-5  # of the total variance
LARGEST_MASS = 100.0
REFRACTORY = 20.0  # readings until a winner is fully fresh again
MERGES = 12  # at a time, since finding one pair costs as much as finding many
REACH_MARGIN = 1.15  # In many dimensions most readings cost about as much as a merge, and each would found a landmark.
LIFETIME = 2000.0  # readings for which a landmark with one win is kept
LONGEST_LIFETIME = 1e6


@kernel
def find_neighbours(landmarks: Landmarks, sensors: Sensors, scaled: Floats, work: Workspace) -> None:
    """Find the nearest landmarks, by squared distance over the sensors whose values are known."""
    measure_distances(landmarks, sensors, scaled, work)
    # Positive floats sort like their bits. With the slot in the last byte, a vectorised minimum also says where.
    for slot in range(MAX_LANDMARKS):
        work.keys[slot] = np.float32(work.distances[slot]).view(np.uint32) & 0xFFFFFF00 | slot
    work.neighbours, work.nearest[0], work.nearest_distances[0] = min(landmarks.count, NEIGHBOURS), 0, 0.0
    floor = np.uint32(0)
    for rank in range(work.neighbours):
        least = np.uint32(0xFFFFFFFF)
        for slot in range(MAX_LANDMARKS):
            least = min(least, np.uint32(work.keys[slot] - floor))  # keys already taken wrap around
        work.nearest[rank] = (floor + least) & 0xFF
        work.nearest_distances[rank] = work.distances[work.nearest[rank]]
        floor = np.uint32(floor + least + 1)


@kernel
def measure_distances(landmarks: Landmarks, sensors: Sensors, scaled: Floats, work: Workspace) -> None:
    """Fill in the squared distance to every slot, infinite for a vacant one. What a landmark guesses is left out."""
    for slot in range(MAX_LANDMARKS):
        work.distances[slot] = 0.0 if landmarks.mass[slot] > 0 else math.inf
    for j in range(len(sensors)):
        value, others = np.float32(scaled[j]), sensors[j].scaled
        if math.isnan(value):
            continue
        if sensors[j].is_patchy:
            for slot in range(MAX_LANDMARKS):
                difference = others[slot] - value if sensors[j].counts[slot] > 0.0 else np.float32(0.0)
                work.distances[slot] += difference * difference
        else:
            for slot in range(MAX_LANDMARKS):
                difference = others[slot] - value
                work.distances[slot] += difference * difference


@kernel
def scale_row(sensors: Sensors, row: Floats, scaled: Floats) -> int:
    """Scale a row, and return how many of its values are known."""
    known = 0
    for j in range(len(sensors)):
        scaled[j] = scale(sensors[j], row[j])
        known += not math.isnan(row[j])
    return known


@kernel
def impute(sensors: Sensors, slot: int, scaled: Floats) -> None:
    """Stand a landmark's values in for the unknown ones, or with `slot` −1, the sensors' centres."""
    for j in range(len(sensors)):
        if math.isnan(scaled[j]):
            scaled[j] = sensors[j].scaled[slot] if slot >= 0 else 0.0


@kernel
def stands_out(sensors: Sensors, slot: int, row: Floats) -> tuple[bool, bool]:
    """Say whether one sensor is far from a landmark by its own noise, which a distance over all sensors would hide.

    The first answer is for the sensors that the landmark knows, and the second for those that it guesses.
    """
    from_known = from_guess = False
    for j in range(len(sensors)):
        sensor = sensors[j]
        excess = (row[j] - sensor.means[slot]) ** 2 / OUTLYING_VARIANCES - sensor.variances[slot] - sensor.noise
        if excess * sensor.factor * sensor.factor * len(sensors) > VARIANCE_FLOOR:
            from_known, from_guess = from_known or sensor.counts[slot] > 0.0, from_guess or sensor.counts[slot] == 0.0
    return from_known, from_guess


@kernel
def is_crowded(landmarks: Landmarks, slot: int, now: int) -> bool:
    """Say, now and then, whether a landmark wins so much of the stream that it may hold several states."""
    return bool(
        now % SPLIT_INTERVAL == 0
        and landmarks.wins[slot] > SPLIT_INTERVAL + CROWDED_SHARE * (now - landmarks.founded[slot])
    )


@kernel
def note_steps(sensors: Sensors, row: Floats, seen: int, keeps_usual: bool) -> None:
    rate = max(STEP_RECENCY / (seen + STEP_RECENCY), 1.0 / STEP_MEMORY)
    for j in range(len(sensors)):
        sensor, value = sensors[j], clamp(row[j], LARGEST_VALUE)
        step = abs(value - sensor.last)
        if step > 0.0 and (step < sensor.resolution or sensor.resolution == 0.0):
            sensor.resolution = step
        if step > 0.0 and keeps_usual:
            usual = min(sensor.usual_step or step, WIDEST_STEPS * sensor.resolution)  # The first may be a glitch.
            sensor.usual_step = usual + (min(step, LONGEST_STEP * usual) - usual) / USUAL_STEP_MEMORY
        if not math.isnan(step):
            square = min(step * sensor.factor, 1.0) ** 2
            sensor.squared_step += rate * (square - sensor.squared_step)
            sensor.quartic_step += rate * (square * square - sensor.quartic_step)
        sensor.last = sensor.last if math.isnan(value) else value


@kernel
def distance_scale(state: Map, slot: int) -> float:
    """Return what a squared distance from a landmark is divided by. The published rules use plain distances."""
    return float((state.landmarks.spread[slot] + LEAST_SPREAD) ** LOCALITY) if state.config.rule == LATERAL else 1.0


@kernel
def measure_spreads(landmarks: Landmarks, sensors: Sensors) -> None:
    """Work the spreads out under a new scaling. A landmark with few readings keeps much of the one that it had."""
    for slot in range(MAX_LANDMARKS):
        landmarks.spread[slot] = min(landmarks.spread[slot], 1.0) / max(landmarks.wins[slot], 1.0)
    for j in range(len(sensors)):
        for slot in range(MAX_LANDMARKS):
            if sensors[j].counts[slot] > 0.0:
                landmarks.spread[slot] += min(sensors[j].variances[slot] * sensors[j].factor * sensors[j].factor, 1.0)


@kernel
def freshness(landmarks: Landmarks, slot: int, now: int) -> float:
    """Return near 0 if the landmark has only just won, and 1 if the stream has been elsewhere for a while."""
    return float(min((now - landmarks.last_seen[slot]) / REFRACTORY, 1.0))


@allocating_kernel
def mass_shares(landmarks: Landmarks) -> Floats:
    """Return each slot's share of the total mass."""
    total = 0.0
    for slot in range(MAX_LANDMARKS):
        total += landmarks.mass[slot]
    shares = np.empty(MAX_LANDMARKS)
    for slot in range(MAX_LANDMARKS):
        shares[slot] = landmarks.mass[slot] / total
    return shares


@kernel
def add_wins(landmarks: Landmarks, slot: int, wins: float, visits: float, when: int) -> None:
    """Add to a landmark's tallies."""
    landmarks.wins[slot] += wins
    landmarks.visits[slot] += visits
    landmarks.mass[slot] = min(math.sqrt(landmarks.wins[slot]), LARGEST_MASS)
    landmarks.last_seen[slot] = max(landmarks.last_seen[slot], when)


@inlined_kernel
def blend(sensor: Sensors, slot: int, mean: float, variance: float, count: float) -> None:
    """Mix `count` values into a landmark's mean and variance for one sensor. A guess counts for none."""
    if math.isnan(mean):
        return
    sensor.counts[slot] += count
    if sensor.counts[slot] == count:
        sensor.means[slot], sensor.variances[slot] = mean, variance
    else:
        share, offset = count / sensor.counts[slot], mean - sensor.means[slot]
        sensor.means[slot] += share * offset
        sensor.variances[slot] += share * (variance + (1.0 - share) * offset * offset - sensor.variances[slot])
    rescale_landmark(sensor, slot)


@kernel
def absorb(sensors: Sensors, slot: int, row: Floats) -> None:
    """Add a reading to a landmark's mean. A mean that forgot would follow a drift, and so hide it from the map."""
    for j in range(len(sensors)):
        blend(sensors[j], slot, clamp(row[j], LARGEST_VALUE), 0.0, 1.0)


@kernel
def occupy(landmarks: Landmarks, sensors: Sensors, nearest: int, row: Floats) -> int:
    """Take a vacant slot for a reading, with its nearest landmark's values for those that it lacks."""
    slot = 0
    while landmarks.wins[slot] > 0:
        slot += 1
    landmarks.count += 1
    for j in range(len(sensors)):
        if math.isnan(row[j]):
            blend(sensors[j], slot, sensors[j].means[nearest], 0.0, 0.0)
    return slot


@allocating_kernel
def impute_landmarks(landmarks: Landmarks, sensors: Sensors, scratch: Workspace) -> bool:
    """Where a landmark has never seen a sensor, let it guess the value of the nearest that has. Say if any does.

    Only its own cluster can change a guess, or an absent mode would be pulled apart between the others.
    """
    point, has_gaps = np.empty(len(sensors)), False
    for j in range(len(sensors)):
        sensors[j].is_patchy = False
        for slot in range(MAX_LANDMARKS):
            sensors[j].is_patchy |= landmarks.wins[slot] > 0 and sensors[j].counts[slot] == 0.0
        has_gaps |= sensors[j].is_patchy
    for slot in range(MAX_LANDMARKS if has_gaps else 0):
        for j in range(len(sensors)):
            point[j] = sensors[j].scaled[slot] if sensors[j].counts[slot] > 0.0 else math.nan
        measure_distances(landmarks, sensors, point, scratch)
        for j in range(len(sensors) if landmarks.wins[slot] > 0 else 0):
            sensor, donor, nearest = sensors[j], slot, math.inf
            for other in range(MAX_LANDMARKS if math.isnan(point[j]) else 0):
                may_tell = math.isnan(sensor.means[slot]) or landmarks.cluster[other] == landmarks.cluster[slot]
                if may_tell and sensor.counts[other] > 0.0 and scratch.distances[other] < nearest:
                    donor, nearest = other, scratch.distances[other]
            if donor != slot:
                blend(sensor, slot, sensor.means[donor], sensor.variances[donor], 0.0)
    return has_gaps


@kernel
def vacate(landmarks: Landmarks, sensors: Sensors, slot: int) -> None:
    """Forget a landmark."""
    landmarks.wins[slot] = landmarks.visits[slot] = landmarks.mass[slot] = 0.0
    landmarks.cluster[slot], landmarks.extent[slot] = NO_CLUSTER, 0.0
    landmarks.count -= 1
    for j in range(len(sensors)):
        sensors[j].means[slot] = math.nan
        sensors[j].scaled[slot] = sensors[j].counts[slot] = 0.0


@kernel
def is_named(state: Map, cluster: int) -> bool:
    is_found = False
    for entry in range(state.config.named_count):
        is_found |= state.config.named[entry] == cluster
    return is_found


@kernel
def expire(state: Map, sensors: Sensors) -> None:
    """Forget landmarks that have been silent too long: a spike soon, a mode very late, and a named one never."""
    landmarks, now = state.landmarks, state.clock.seen
    for slot in range(MAX_LANDMARKS):
        lifetime = min(LIFETIME * landmarks.wins[slot] ** 3, LONGEST_LIFETIME)
        is_silent = 0 < lifetime < now - landmarks.last_seen[slot] and landmarks.count > 1
        if is_silent and not (landmarks.extent[slot] > 0 and is_named(state, landmarks.cluster[slot])):
            vacate(landmarks, sensors, slot)


@kernel
def merge(landmarks: Landmarks, sensors: Sensors, kept: int, gone: int) -> None:
    """Fold one landmark into another. The heavier one's weights stay, so that most of their readings do not move."""
    share = landmarks.wins[gone] / (landmarks.wins[kept] + landmarks.wins[gone])
    apart, heavier = 0.0, gone if share > 0.5 else kept
    for j in range(len(sensors)):
        sensor = sensors[j]
        apart += (sensor.scaled[gone] - sensor.scaled[kept]) ** 2
        blend(sensor, kept, sensor.means[gone], sensor.variances[gone], sensor.counts[gone])
        for part in range(2):
            sensor.slopes[kept, part] = sensor.slopes[heavier, part]
    landmarks.spread[kept] += share * (
        landmarks.spread[gone] - landmarks.spread[kept] + (1.0 - share) * min(apart, 1.0)
    )
    if landmarks.extent[kept] == 0 and (landmarks.extent[gone] > 0 or share > 0.5):
        landmarks.cluster[kept], landmarks.extent[kept] = landmarks.cluster[gone], landmarks.extent[gone]
    landmarks.founded[kept] = min(landmarks.founded[kept], landmarks.founded[gone])
    landmarks.re[kept], landmarks.im[kept] = landmarks.re[heavier], landmarks.im[heavier]
    add_wins(landmarks, kept, landmarks.wins[gone], landmarks.visits[gone], landmarks.last_seen[gone])
    vacate(landmarks, sensors, gone)


@kernel
def in_different_clusters(landmarks: Landmarks, slot: int, other: int) -> bool:
    """Say whether two landmarks are members of different clusters. Those are never merged."""
    are_members = landmarks.extent[slot] > 0 and landmarks.extent[other] > 0
    return bool(are_members and landmarks.cluster[slot] != landmarks.cluster[other])


@allocating_kernel
def cheapest_partners(state: Map, sensors: Sensors) -> tuple[Floats, Floats]:
    """Return each landmark's cheapest partner in an earlier slot, and Ward's cost: distance² / (g₂/n₁ + g₁/n₂).

    g is the yardstick. So a lone reading is judged by the spread of the landmark that would absorb it.
    """
    landmarks, distances, scaled = state.landmarks, state.work.distances, np.empty(len(sensors))
    partners, costs = np.empty(MAX_LANDMARKS), np.empty(MAX_LANDMARKS)
    lightness, scales = np.empty(MAX_LANDMARKS), np.empty(MAX_LANDMARKS)
    for slot in range(MAX_LANDMARKS):
        partners[slot], costs[slot] = slot, math.inf
        lightness[slot], scales[slot] = (
            1.0 / min(max(landmarks.wins[slot], 1.0), MOST_MERGE_WINS),
            distance_scale(state, slot),
        )
        if landmarks.wins[slot] == 0:
            continue
        for j in range(len(sensors)):
            scaled[j] = sensors[j].scaled[slot]
        measure_distances(landmarks, sensors, scaled, state.work)
        for other in range(slot):
            ease = lightness[slot] * scales[other] + lightness[other] * scales[slot]
            if distances[other] < costs[slot] * ease and not in_different_clusters(landmarks, slot, other):
                partners[slot], costs[slot] = other, distances[other] / ease
    return partners, costs


@kernel
def median_of(costs: Floats) -> float:
    """Return the median. Where many landmarks have one partner, the pairs that are left may be far worse than that."""
    median = math.inf
    for cost in costs:
        cheaper = 0
        for other in costs:
            cheaper += other <= cost
        median = min(median, cost) if 2 * cheaper >= len(costs) else median
    return median


@allocating_kernel
def merge_closest(state: Map, sensors: Sensors) -> None:
    """Set the reach from the cost of making room, and if every slot is taken, merge the cheapest disjoint pairs."""
    landmarks, (partners, costs) = state.landmarks, cheapest_partners(state, sensors)
    merges = MERGES if landmarks.count == MAX_LANDMARKS else 0
    ceiling, margin = (median_of(costs), REACH_MARGIN) if state.config.rule == LATERAL else (math.inf, 1.0)
    landmarks.reach = 0.0
    for _ in range(max(merges, 1)):
        first = argmin(costs)
        if costs[first] == math.inf or costs[first] > ceiling:
            return
        # Sparse landmarks are costly to merge, which would keep them sparse. So vacancies shorten the reach.
        landmarks.reach = margin * costs[first] * min(landmarks.count / (0.75 * MAX_LANDMARKS), 1.0)
        if merges:
            second = int(partners[first])
            merge(landmarks, sensors, second, first)
            for slot in range(MAX_LANDMARKS):
                if slot == second or partners[slot] == first or partners[slot] == second:
                    costs[slot] = math.inf
