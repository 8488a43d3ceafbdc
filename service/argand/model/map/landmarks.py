"""This module keeps the *landmarks*, a bounded set of typical readings that covers all that the stream has shown.

This is online vector quantisation. The nearest landmark *wins* a reading and adds it to its mean. A reading far from
all landmarks founds a new one, and room is made by merging the closest pairs. So landmarks follow the variety of the
stream rather than its volume, and a mode that pauses keeps its own. Each lives in a numbered *slot*. Where a landmark
has never seen a sensor, it holds a *guess*, which is imputed from other landmarks.
"""

import math

import numpy as np

from argand.model.jit.kernels import allocating_kernel, inlined_kernel, kernel
from argand.model.jit.linalg import argmin, clamp
from argand.model.jit.records import Floats
from argand.model.map.scaling import LARGEST_VALUE, rescale_landmark, scale
from argand.model.map.state import LATERAL, MAX_LANDMARKS, NEIGHBOURS, NO_CLUSTER, Landmarks, Map, Sensors, Workspace

MOST_MERGE_WINS = 100.0  # Further wins make a landmark no harder to merge.
OUTLYING_VARIANCES = 18.0  # A squared offset of so many variances in any one sensor founds a new landmark.
VARIANCE_FLOOR = 0.001  # This share of a sensor's whole variance is added to a landmark's for that test.
# A *step* is a sensor's change between two readings. Its moments are averaged over about the last 1 / STEP_RECENCY of
# the stream, and over STEP_MEMORY readings at most.
STEP_MEMORY, STEP_RECENCY = 5000.0, 4.0
USUAL_STEP_MEMORY = 32.0  # The usual step is averaged over so many steps that are not zero.
LONGEST_STEP = 4.0  # In that average, a step counts as at most so many usual steps.
WIDEST_STEPS = 1e6  # The usual step is at most so many smallest steps.
CROWDED_SHARE = 1 / 16  # A landmark that wins more of the stream than this may hold several states.
SPLIT_INTERVAL = 61  # One reading in so many founds a new landmark if it falls to such a crowded one.
LOCALITY = 0.85  # Under the lateral rule, a squared distance is divided by the landmark's spread to this power.
LEAST_SPREAD = 1e-5  # This share of the total variance is added to a spread before dividing by it.
LARGEST_MASS = 100.0
REFRACTORY = 20.0  # A landmark's `freshness` takes so many readings to recover from a win.
MERGES = 12  # So many pairs are merged at a time, since finding one pair costs as much as finding many.
# A reading must cost this multiple of a merge to found a landmark. In many dimensions, most cost about as much as one.
REACH_MARGIN = 1.15
LIFETIME, LONGEST_LIFETIME = 2000.0, 1e6  # A silent landmark is kept for LIFETIME · wins³ readings, up to the longest.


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
    """Fill in the squared distance to every slot, infinite for a vacant one. Guessed values are left out."""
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
    """Replace unknown values with a landmark's, or with the sensors' centres if `slot` is −1."""
    for j in range(len(sensors)):
        if math.isnan(scaled[j]):
            scaled[j] = sensors[j].scaled[slot] if slot >= 0 else 0.0


@kernel
def stands_out(sensors: Sensors, slot: int, row: Floats) -> tuple[bool, bool]:
    """Say whether any one sensor is far from a landmark for its noise, which a distance over all sensors would hide.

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
    """Update each sensor's smallest step, its usual step, and the moving averages of step² and step⁴."""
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
    """Return what a squared distance from a landmark is divided by, which is 1 under the published rules.

    It grows with the landmark's spread, so that a noisy state cannot take the landmarks of the quiet ones.
    """
    return float((state.landmarks.spread[slot] + LEAST_SPREAD) ** LOCALITY) if state.config.rule == LATERAL else 1.0


@kernel
def measure_spreads(landmarks: Landmarks, sensors: Sensors) -> None:
    """Recompute the spreads under a new scaling. A landmark with few readings keeps much of its old spread."""
    for slot in range(MAX_LANDMARKS):
        landmarks.spread[slot] = min(landmarks.spread[slot], 1.0) / max(landmarks.wins[slot], 1.0)
    for j in range(len(sensors)):
        for slot in range(MAX_LANDMARKS):
            if sensors[j].counts[slot] > 0.0:
                landmarks.spread[slot] += min(sensors[j].variances[slot] * sensors[j].factor * sensors[j].factor, 1.0)


@kernel
def freshness(landmarks: Landmarks, slot: int, now: int) -> float:
    """Return min(readings since the landmark last won / REFRACTORY, 1).

    This scales the neuron's updates, so a stream that dwells in one state for hours teaches little.
    """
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
    """Add wins and visits to a landmark, and update its mass and the time of its last win."""
    landmarks.wins[slot] += wins
    landmarks.visits[slot] += visits
    landmarks.mass[slot] = min(math.sqrt(landmarks.wins[slot]), LARGEST_MASS)
    landmarks.last_seen[slot] = max(landmarks.last_seen[slot], when)


@inlined_kernel
def blend(sensor: Sensors, slot: int, mean: float, variance: float, count: float) -> None:
    """Pool `count` values into a landmark's mean and variance for one sensor. A guess has a count of zero.

    This is Welford's update for values with the share s, the variance v and a mean that is off by δ:
    μ += s · δ and σ² += s · (v + (1 − s) · δ² − σ²).
    """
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
    """Take a vacant slot for a reading and return it. Values that the reading lacks are guessed from `nearest`."""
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
    """Guess each value that a landmark has never seen from its nearest neighbour that has. Say if there are any.

    Only a landmark of the same cluster can change a guess, or an absent mode would be pulled apart between the others.
    """
    point, has_gaps = np.empty(len(sensors)), False
    for j in range(len(sensors)):
        sensors[j].is_patchy = False
        for slot in range(MAX_LANDMARKS):
            sensors[j].is_patchy |= landmarks.wins[slot] > 0 and sensors[j].counts[slot] == 0.0
        has_gaps |= sensors[j].is_patchy
    if not has_gaps:
        return False
    for slot in range(MAX_LANDMARKS):
        if landmarks.wins[slot] == 0:
            continue
        for j in range(len(sensors)):
            point[j] = sensors[j].scaled[slot] if sensors[j].counts[slot] > 0.0 else math.nan
        measure_distances(landmarks, sensors, point, scratch)
        for j in range(len(sensors)):
            if not math.isnan(point[j]):
                continue
            sensor, donor, nearest = sensors[j], slot, math.inf
            for other in range(MAX_LANDMARKS):
                may_tell = math.isnan(sensor.means[slot]) or landmarks.cluster[other] == landmarks.cluster[slot]
                if may_tell and sensor.counts[other] > 0.0 and scratch.distances[other] < nearest:
                    donor, nearest = other, scratch.distances[other]
            if donor != slot:
                blend(sensor, slot, sensor.means[donor], sensor.variances[donor], 0.0)
    return True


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
    """Fold one landmark into another. The heavier one's place and slopes stay, so most readings do not move."""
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

    n is a landmark's wins and g its `distance_scale`. So a lone reading is judged by the spread of what would absorb
    it.
    """
    landmarks, distances, scaled = state.landmarks, state.work.distances, np.empty(len(sensors))
    partners, costs = np.empty(MAX_LANDMARKS), np.empty(MAX_LANDMARKS)
    lightness, scales = np.empty(MAX_LANDMARKS), np.empty(MAX_LANDMARKS)
    for slot in range(MAX_LANDMARKS):
        partners[slot], costs[slot] = slot, math.inf
        lightness[slot] = 1.0 / min(max(landmarks.wins[slot], 1.0), MOST_MERGE_WINS)
        scales[slot] = distance_scale(state, slot)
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
    """Return the lower median, by counting."""
    median = math.inf
    for cost in costs:
        cheaper = 0
        for other in costs:
            cheaper += other <= cost
        median = min(median, cost) if 2 * cheaper >= len(costs) else median
    return median


@allocating_kernel
def merge_closest(state: Map, sensors: Sensors) -> None:
    """Set the reach from the cost of making room, and if every slot is taken, merge the cheapest disjoint pairs.

    The lateral rule stops at the median cost. Where many landmarks share a partner, the pairs left may be far worse.
    """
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
