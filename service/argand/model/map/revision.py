"""A *revision* is the map's periodic upkeep: it forgets silent landmarks, renews the scaling and refits the guide.

The neuron's weights belong to landmarks, and those are kept in the user's units. So a new scaling moves no place.
"""

import math

from argand.model.jit.kernels import allocating_kernel, kernel
from argand.model.map.landmarks import expire, impute_landmarks, mass_shares, measure_spreads, merge_closest
from argand.model.map.placing import find_vacancy, fit_guide, lay_out_on_guide, start_slopes
from argand.model.map.scaling import adopt_scaling, propose_scaling, scaling_change
from argand.model.map.state import LATERAL, MAX_LANDMARKS, NO_CLUSTER, WARM_UP, Landmarks, Map, Sensors

SENSOR_WARM_UP = 200  # A sensor that came late needs this many values before it is given a scale.
LONGEST_REVISION_GAP = 1024  # At most so many readings pass between revisions.
TOLERANCE = 0.02  # A new scaling moves the published rules' points, so they adopt it only past this `scaling_change`.
START_UP = 20.0  # A machine has started up if its readings lie this far out in every scaled sensor that has moved.
START_UP_READINGS = 32  # It takes so many such readings.
LAYOUT_ITERATIONS = 6  # Each revision in warm-up takes this many steps towards the principal plane.


@kernel
def next_revision(seen: int) -> int:
    """Return when to revise again: often at first, then at a steady interval, and always as warm-up ends."""
    if seen < WARM_UP:
        return min(2 * seen, WARM_UP)
    return seen + min(seen // 4, LONGEST_REVISION_GAP)


@kernel
def has_started_up(landmarks: Landmarks, sensors: Sensors) -> bool:
    """Say whether a machine that had shown one state has been switched on, which leaves its scale far behind."""
    outside, first_cluster, had_one_state = 0.0, NO_CLUSTER, True
    for slot in range(MAX_LANDMARKS):
        least = math.inf
        for sensor in sensors:
            least = min(least, abs(sensor.scaled[slot])) if sensor.resolution > 0.0 else least
        if START_UP < least < math.inf:
            outside += landmarks.wins[slot]
        elif landmarks.extent[slot] > 0 and least < 1.0:
            first_cluster = landmarks.cluster[slot] if first_cluster == NO_CLUSTER else first_cluster
            had_one_state &= landmarks.cluster[slot] == first_cluster
    return had_one_state and outside >= START_UP_READINGS


@allocating_kernel
def revise(state: Map, sensors: Sensors) -> None:
    """Renew the scaling, the guide and the landmarks' reach, and set the time of the next revision."""
    clock, landmarks, config = state.clock, state.landmarks, state.config
    is_early = clock.seen < clock.next_revision
    clock.next_revision, clock.surprises = next_revision(clock.seen), 0
    expire(state, sensors)
    has_gaps = impute_landmarks(landmarks, sensors, state.work)
    shares = mass_shares(landmarks)
    proposal = propose_scaling(sensors, shares, min(SENSOR_WARM_UP, clock.seen / 4), config.window_error)
    if is_early and clock.seen > WARM_UP and has_started_up(landmarks, sensors):
        clock.flat_until = clock.next_revision + WARM_UP
    is_stale = clock.seen <= WARM_UP or config.has_lost_sensors or (has_gaps and is_early)
    if is_stale or config.rule == LATERAL or scaling_change(sensors, proposal) > TOLERANCE:
        adopt_scaling(sensors, proposal, clock.seen >= MAX_LANDMARKS)
        measure_spreads(landmarks, sensors)
    if config.rule == LATERAL:
        if clock.seen <= clock.flat_until:
            for _ in range(LAYOUT_ITERATIONS):
                lay_out_on_guide(landmarks, sensors)
                fit_guide(landmarks, sensors, shares)
            lay_out_on_guide(landmarks, sensors)
            for slot in range(MAX_LANDMARKS):
                start_slopes(sensors, slot, 0.0 if config.is_linear else landmarks.spread[slot])
        fit_guide(landmarks, sensors, shares)
        find_vacancy(landmarks)
    if clock.seen >= MAX_LANDMARKS:
        merge_closest(state, sensors)
