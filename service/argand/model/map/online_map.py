"""This module has `OnlineMap`, which holds a map's state and calls the compiled loop that learns from a stream."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from argand.model.clusters.profiles import ASPECTS, ClusterChange, ClusterProfile, contrasts, decode_change, pool
from argand.model.grid import Grid
from argand.model.jit.records import Arrays, blank_records, check_arrays, take
from argand.model.map.loop import map_loop
from argand.model.map.revision import LONGEST_REVISION_GAP, SENSOR_WARM_UP
from argand.model.map.state import (
    COMPONENTS,
    KOHONEN,
    LATERAL,
    MAP,
    NO_CLUSTER,
    SENSOR,
    SIDE,
    SNAP,
    STORED_MAP,
    STORED_SENSOR,
    WARM_UP,
)
from argand.model.settings import MAX_FEATURES, ModelSettings

LEAST_KEPT = 0.2  # A map is laid out afresh if the columns that stay have less than this share of its guide's weight.
USUAL_WINDOW = 100  # Under a longer window, grouping counts window / USUAL_WINDOW readings as one.
LEAST_WINDOW_ERROR = 0.1  # This share of a wave is still left in a window's statistics after three of its cycles.


class Placements(NamedTuple):
    """Where each reading fell on the map, before the neuron learned from it."""

    re: NDArray[np.float64]
    im: NDArray[np.float64]
    error: NDArray[np.float64]  # |d − y|, or the distance to the winner under the 'kohonen' rule
    warming: NDArray[np.bool_]
    cluster: NDArray[np.int64]  # −1 for none
    clarity: NDArray[np.float64]  # from 0 on a border between clusters, to 1
    changes: list[tuple[int, ClusterChange]]  # each with the index of the row whose learning made it


def _draw_paper_weights(
    settings: ModelSettings, features: int, width: int, random: np.random.Generator
) -> NDArray[np.float64]:
    """Return the starting weights of a published rule: A or w with re and im interleaved, or Kohonen's neurons."""
    if settings.rule == "kohonen":  # as widely spread as the scaled readings will be
        return random.normal(0.0, width**-0.5, (width, SIDE * SIDE))
    if settings.rule == "snap":
        return random.uniform(-0.6, 0.6, (1 if settings.neuron == "linear" else features + 1, 2 * (features + 1)))
    return np.empty((0, 0))


def _blank_sensors(count: int) -> NDArray[np.void]:
    sensors = blank_records(count, SENSOR)
    sensors["means"] = sensors["last"] = np.nan
    return sensors


class OnlineMap:
    """A complex neuron, or a Kohonen map, that learns from a stream with automatic scaling and in bounded memory.

    Rows are float64, of shape (n, features), or (n, 2 · features) with re and im interleaved when complex.
    With a window in the settings, they are the level, spread and rhythm that `Windows` makes of such rows.
    NaN means unknown. A row with no known value is placed as an average reading and teaches nothing.

    >>> online_map = OnlineMap(ModelSettings(), features=2, is_complex=False)
    >>> online_map.step(np.array([[101325.0, 0.02], [101410.0, np.nan]])).warming.tolist()
    [True, True]
    """

    def __init__(self, settings: ModelSettings, features: int, is_complex: bool) -> None:
        if not 1 <= features <= MAX_FEATURES:
            raise ValueError(f"a map takes 1 to {MAX_FEATURES} features, not {features}")
        self._aspects = len(ASPECTS) if settings.window else 1
        features *= self._aspects
        self._width = 2 * features if is_complex else features
        self._map = blank_records(1, MAP)
        self._sensors = _blank_sensors(self._width)
        self._sensors["is_paired"][::2] = is_complex
        self._map["landmarks"]["cluster"] = NO_CLUSTER
        self._map["clock"]["flat_until"] = WARM_UP
        self._settings = settings
        self._grid = Grid(settings.grid_spacing, settings.grid_limit)

        config = self._map["config"]
        config["snap_arguments"] = self._grid.snap_arguments
        config["limit"] = settings.grid_limit
        config["rule"] = {"lateral": LATERAL, "snap": SNAP, "kohonen": KOHONEN}[settings.rule]
        config["is_linear"] = settings.neuron == "linear"
        config["is_complex"] = is_complex
        config["pace"] = max((settings.window or 0) / USUAL_WINDOW, 1)
        config["window_error"] = max(settings.window**-0.5, LEAST_WINDOW_ERROR) if settings.window else 0
        self.reconfigure(settings)

        random = np.random.default_rng(settings.seed)
        self._paper_weights = _draw_paper_weights(settings, features, self._width, random)

        components = min(self._width, COMPONENTS)
        self._sensors["guide"] = np.cos(np.arange(1, self._width + 1)[:, None] * 100 * random.normal(size=2))
        self._sensors["axes"][:, :components] = random.normal(size=(self._width, components))

    @property
    def seen(self) -> int:
        """The number of readings learned from."""
        return int(self._map["clock"]["seen"][0])

    @property
    def cluster_count(self) -> int:
        return int(self._map["registry"]["count"][0])

    def reconfigure(self, settings: ModelSettings) -> None:
        """Apply the settings that may change in a map's life. Those in MAP_DEFINING must be the same as before."""
        self._map["config"]["detail"] = settings.detail

    def protect(self, clusters: Collection[int]) -> None:
        """Keep these clusters from being merged with another or retired. The list is not part of the `state`."""
        config = self._map["config"][0]
        config["named"][: len(clusters)], config["named_count"] = list(clusters), len(clusters)

    def rearrange(self, origins: NDArray[np.int64], are_paired: NDArray[np.bool_]) -> None:
        """Change the input's real columns. `origins` gives each one's old index, or −1 if it is new.

        A new column moves no point until it has warmed up. `are_paired` marks the first of each two that share a scale.
        """
        before, state = self._width // self._aspects, self._map[0]
        origins = np.concatenate([np.where(origins < 0, -1, origins + n * before) for n in range(self._aspects)])
        is_new, has_lost = origins < 0, np.count_nonzero(origins >= 0) < self._width
        guide_parts = (self._sensors["guide"] ** 2).sum(axis=1)
        has_lost_layout = guide_parts[origins[~is_new]].sum() < LEAST_KEPT * guide_parts.sum()
        self._sensors = take(self._sensors, origins, _blank_sensors(len(origins)))
        self._sensors["is_paired"], self._width = np.tile(are_paired, self._aspects), len(origins)
        self._paper_weights = self._rearranged_paper_weights(origins)
        # Any independent axes will do as a start. Those of a new sensor have no effect while it has no scale.
        components, is_drawn = min(self._width, COMPONENTS), is_new | has_lost
        axes = np.random.default_rng(self._settings.seed).normal(size=(np.count_nonzero(is_drawn), COMPONENTS))
        self._sensors["axes"][is_drawn] = axes * (np.arange(COMPONENTS) < components)
        self._sensors["guide"][is_new] = 0.01 * axes[is_new[is_drawn], :2]
        if has_lost and self.seen:
            state["config"]["has_lost_sensors"] = True
            self.locate(np.empty((0, self._width)))
            state["config"]["has_lost_sensors"] = False
        # The places are not worth keeping if most columns are new, and the old ones showed nothing or have gone.
        is_mostly_new = 2 * np.count_nonzero(is_new) > self._width
        if has_lost_layout or (is_mostly_new and (self.cluster_count <= 1 or has_lost)):
            state["landmarks"]["visits"] = 0
            if is_mostly_new and self.cluster_count <= 1:
                state["landmarks"]["founded"] = max(self.seen - 1, 0)
            # The first revision gives the new columns their scale, and only the next can lay them out well.
            state["clock"]["flat_until"] = self.seen + SENSOR_WARM_UP + LONGEST_REVISION_GAP
        if is_new.any():
            state["clock"]["next_revision"] = min(state["clock"]["next_revision"], self.seen + SENSOR_WARM_UP)

    def cluster_ids(self) -> list[int]:
        """Return the ids of the living clusters, in rising order."""
        return list(self._map["registry"]["ids"][0, : self.cluster_count].tolist())

    def step(self, rows: NDArray[np.float64]) -> Placements:
        """Place each row, then learn from it."""
        return self._run(rows, learn=True)

    def locate(self, rows: NDArray[np.float64]) -> Placements:
        """Place each row and change nothing."""
        return self._run(rows, learn=False)

    def locate_landmarks(self) -> Placements:
        """Place the map's own typical readings, and change nothing."""
        return self.locate(self._sensors["means"].T[: self._map["landmarks"][0]["count"]])

    def clusters(self) -> list[ClusterProfile]:
        """Describe the living clusters in order of id, and change nothing."""
        ids, landmarks = self.cluster_ids(), self._map["landmarks"][0]
        if not ids:
            return []
        means, variances, wins = self._sensors["means"].T, self._sensors["variances"].T, landmarks["wins"]
        placed = self.locate(means)
        points = placed.re + 1j * placed.im
        parts = [landmarks["cluster"] == cluster for cluster in ids]
        centres, scatters = np.stack([pool(means[part], variances[part], wins[part]) for part in parts], axis=1)
        profiles = []
        for own, (cluster, part) in enumerate(zip(ids, parts, strict=True)):
            other, of_levels, of_spreads = contrasts(centres, scatters, own)
            place = self._grid.snap(np.average(points[part], weights=wins[part]))
            size, ago = int(wins[part].sum()), self.seen - 1 - int(landmarks["last_seen"][part].max())
            spread, most_like = np.sqrt(scatters[own]), None if other == own else ids[other]
            profiles.append(
                ClusterProfile(
                    cluster, size, centres[own], spread, most_like, of_levels, of_spreads, place.real, place.imag, ago
                )
            )
        return profiles

    def field_weights(self) -> NDArray[np.complex128] | None:
        """Return A in the grid's units, if its field of values holds every output before snapping, or else None.

        That takes input of unit length, which only the quadratic neuron under the 'snap' rule has.
        """
        if (self._settings.rule, self._settings.neuron) != ("snap", "quadratic"):
            return None
        return self._paper_weights.view(np.complex128) * self._settings.grid_limit

    def state(self) -> dict[str, np.ndarray]:
        """Return copies of everything needed to go on bit for bit, under the names that snapshots store."""
        return {name: view.copy() for name, view in self._views().items()}

    def restore(self, state: Arrays) -> None:
        """Go on from the `state` of a map with the same settings and features, or raise ValueError."""
        views = self._views()
        check_arrays(state, {name: (view.dtype, view.shape) for name, view in views.items()})
        for name, view in views.items():
            view[...] = state[name]

    def _rearranged_paper_weights(self, origins: NDArray[np.int64]) -> NDArray[np.float64]:
        if self._settings.rule == "kohonen":
            return take(self._paper_weights, origins, np.zeros((len(origins), SIDE * SIDE)))
        if self._settings.rule == "lateral":
            return self._paper_weights
        features = origins[::2] // 2 if self._map["config"]["is_complex"][0] else origins
        inputs = np.r_[0, np.where(features < 0, -1, features + 1)]  # the constant comes first
        padded = np.pad(self._paper_weights.view(np.complex128), (0, 1))  # so that −1 finds a zero
        rows = [0] if self._settings.neuron == "linear" else inputs
        return np.ascontiguousarray(padded[np.ix_(rows, inputs)]).view(np.float64)

    def _views(self) -> dict[str, np.ndarray]:
        views = {name: self._map[record][field][0, ...] for name, (record, field) in STORED_MAP.items()}
        views |= {name: self._sensors[field] for name, field in STORED_SENSOR.items()}
        return views | {"published_rule_weights": self._paper_weights}

    def _run(self, rows: NDArray[np.float64], learn: bool) -> Placements:
        rows = np.ascontiguousarray(rows, np.float64)
        if rows.ndim != 2 or rows.shape[1] != self._width:  # the kernels check no bounds
            raise ValueError(f"expected rows of {self._width} values, not an array of shape {rows.shape}")
        if not rows.flags.writeable:  # Numba would compile everything again for a read-only array
            rows = rows.copy()
        count = len(rows)
        results, warming, clusters = np.empty((4, count)), np.empty(count, np.bool_), np.empty(count, np.int64)
        changes: list[tuple[int, ClusterChange]] = []
        loop, start = map_loop(), 0
        while True:
            row = loop(self._map, self._sensors, self._paper_weights, rows, start, learn, results, warming, clusters)
            if row == count:
                return Placements(results[0], results[1], results[2], warming, clusters, results[3], changes)
            change_log = self._map["change_log"][0]
            # Sorting puts new ids before ended ones, so a change never refers to a cluster that is gone.
            changes += [
                (row, decode_change(*change))
                for change in sorted(change_log["changes"][: change_log["count"]].tolist())
            ]
            start = row + 1
