"""One map: its layout, its model and its identity."""

import hashlib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from argand.engine.fleet import UNWATCHED, Fleet, Keys
from argand.engine.layout import as_matrix, conform, in_order, is_reordered, origins, sensor_names
from argand.engine.modes import ModeChange, ModeReporter
from argand.engine.output import Output
from argand.engine.profiles import Profile, profile_of
from argand.engine.results import STATUSES, ClusterChange, Result
from argand.engine.state.snapshot import (
    CheckpointError,
    StoredArray,
    StoredFleet,
    StoredMap,
    pack_arrays,
    unpack_arrays,
)
from argand.model.map.online_map import OnlineMap, Placements
from argand.model.map.state import NO_CLUSTER
from argand.model.novelty.protocol import ALARM, WARMING, Verdicts
from argand.model.settings import MAP_DEFINING, ModelSettings
from argand.readings.reading import Layout, Reading

ERROR_STEPS = 1e6  # in a unit: errors are published to 6 decimals
NOVELTY_STEPS = 1e4
CHANGES_KEPT = 100


class Findings(NamedTuple):
    """What the models made of some readings."""

    placed: Placements
    verdicts: Verdicts
    modes: NDArray[np.int64]
    stays: NDArray[np.float64]  # (row, *stay) for each that ended


def new_map_id(settings: ModelSettings, salt: str, first: Reading) -> str:
    """Derived, not drawn, so that the same readings give the same results anywhere. A `salt` is for a reset."""
    defining = {name: value for name in MAP_DEFINING if (value := getattr(settings, name)) is not None}
    layout = in_order(first.layout)
    origin = msgspec.json.encode([first.key, first.id, [first.values[j] for j in origins(first.layout, layout)]])
    return _digest(msgspec.json.encode([defining, salt, layout]) + origin)


class Mapper:
    def __init__(self, name: str, map_id: str, layout: Layout, settings: ModelSettings) -> None:
        self.name, self.id = name, map_id  # the name is its atlas's
        self.layout = Layout.shared(layout.count, layout.names, layout.is_complex)
        self.model = OnlineMap(settings, layout.count, layout.is_complex)
        self.fleet = Fleet(map_id, self.layout, settings)
        self._last_seen_ts: dict[int, int | None] = {}  # by cluster
        self.cluster_names: dict[int, str] = {}
        self.changes: deque[ClusterChange] = deque(maxlen=CHANGES_KEPT)

    def map(self, readings: Sequence[Reading], learn: bool, watched: Keys, output: Output) -> list[Result]:
        """Place each reading, and with `learn`, learn from it. Each must fit the layout."""
        results, rows = list[Result](), self._rows_of(readings)
        if (unknown := np.isnan(rows)).any():
            counts = zip(self.fleet.sensors, unknown.sum(axis=0).tolist(), strict=True)
            output.unknown_values.update({name: count for name, count in counts if count})
        for part, findings in self.step(readings, rows, learn, watched, output):
            results += self._results(part, findings, output)
        return results

    def step(
        self, readings: Sequence[Reading], rows: NDArray[np.float64], learn: bool, watched: Keys, output: Output
    ) -> Iterator[tuple[Sequence[Reading], Findings]]:
        """All that readings do to the state, in parts between which a sensor changes type. `rows` has their values."""
        fleet, times = self.fleet, [reading.ts for reading in readings]
        machines, times_ms = fleet.machines_of(readings, watched, output), np.array(times, np.float64)
        start, may_retype = 0, learn and not self.layout.is_complex
        while start < len(readings):
            columns = fleet.types.step(rows[start:], machines[start:], times_ms[start:], may_retype)
            part = slice(start, start := start + len(columns))
            features = fleet.windows.step(columns, machines[part]) if fleet.windows else columns
            placed = self.model.step(features) if learn else self.model.locate(features)
            modes, stays = fleet.modes.step(placed, machines[part], times_ms[part])
            verdicts = fleet.observe(readings[part], rows[part], columns, machines[part], times_ms[part], modes, output)
            self._note_clusters(placed, times[part])
            yield readings[part], Findings(placed, verdicts, modes, stays)
            if may_retype and fleet.types.proposals():
                self._rearrange_model(fleet.retype(times[start - 1], output))

    def rearrange(self, layout: Layout, ts: int | None, output: Output) -> None:
        """Go on with other sensors. Those that stay keep all that they have learned."""
        sensors, self.layout = np.array(origins(self.layout, layout)), layout
        self._rearrange_model(self.fleet.rearrange(sensor_names(layout), sensors, ts, output))

    def locate(self, rows: NDArray[np.float64], key: str | None) -> Placements:
        """Place rows as that key's next readings, and change nothing."""
        fleet, machine = self.fleet, self.fleet.indices.get(key, UNWATCHED)
        columns = fleet.types.foresee(rows, machine)
        return self.model.locate(fleet.windows.foresee(columns, machine) if fleet.windows else columns)

    def name_clusters(self, names: Mapping[int, str]) -> None:
        """A named cluster lasts. An empty name takes that back."""
        living = self.model.cluster_ids()
        self.cluster_names = {c: name for c, name in (self.cluster_names | dict(names)).items() if name and c in living}
        self.model.protect(self.cluster_names)

    def reset_machine(self, key: str | None, ts: int | None, output: Output) -> None:
        self.fleet.end_modes([key], self._reporter(), ts, output)
        self.fleet.reset(key, ts, output)

    def retire(self, ts: int | None, output: Output) -> None:
        """End every incident and every mode, as the map is about to go."""
        self.fleet.end_modes(self.fleet.indices, self._reporter(), ts, output)
        self.fleet.retire(ts, output)

    def columns(self) -> tuple[Layout, tuple[int, ...]]:
        """Machines can pass between maps in which these are equal."""
        return self.layout, tuple(self.fleet.types.columns.types)

    def stays(self) -> list[ModeChange]:
        return [self.fleet.stay(key, self._reporter(), None) for key in self.fleet.indices]

    def profiles(self) -> list[Profile]:
        sensors, columns, names = self.fleet.sensors, self.fleet.types.columns, self.cluster_names
        return [
            profile_of(c, self.id, sensors, columns, names.get(c.id), self._last_seen_ts.get(c.id))
            for c in self.model.clusters()
        ]

    def save(self, fleet: StoredFleet, pulses: dict[str, StoredArray]) -> StoredMap:
        return StoredMap(
            id=self.id,
            layout=self.layout,
            arrays=pack_arrays(self.model.state()),
            last_seen_ts=dict(sorted(self._last_seen_ts.items())),
            changes=list(self.changes),
            cluster_names=dict(self.cluster_names),
            fleet=fleet,
            pulses=pulses,
        )

    @classmethod
    def restore(cls, name: str, settings: ModelSettings, stored: StoredMap) -> "Mapper":
        try:
            mapper = cls(name, stored.id, stored.layout, settings)
            mapper._last_seen_ts.update(stored.last_seen_ts)
            mapper.changes.extend(stored.changes)
            mapper._rearrange_model(mapper.fleet.restore(stored.fleet))
            mapper.model.restore(unpack_arrays(stored.arrays))
            mapper.name_clusters(stored.cluster_names)
        except (ValueError, TypeError) as error:
            raise CheckpointError(f"it does not hold a map: {error}") from None
        return mapper

    def reconfigure(self, settings: ModelSettings) -> None:
        """The settings that define the map must be the same."""
        self.model.reconfigure(settings)
        self.fleet.reconfigure(settings)

    def adopt(self, salt: str = "") -> None:
        """Take up a map that lived elsewhere. A salt gives it a new id, for when the old one has moved on since."""
        if salt:
            self.id = _digest(f"{self.id}{salt}".encode())
        self.fleet.incidents.adopt(self.id)
        self.fleet.modes.enter_anew()

    def succeed(self, old: "Mapper", output: Output) -> None:
        """Take over the machines of a map with the same columns, and its clusters' names if it is the same map."""
        self.fleet, old.fleet.incidents.map_id = old.fleet, self.id
        self.fleet.touch(None, output)
        if old.id == self.id:
            self.name_clusters(old.cluster_names)
        else:
            self.fleet.end_modes(self.fleet.indices, old._reporter(), None, output)

    def _reporter(self) -> ModeReporter:
        return ModeReporter(self.id, self.cluster_names)

    def _rows_of(self, readings: Sequence[Reading]) -> NDArray[np.float64]:
        layout, given = self.layout, readings[0].layout
        if len(values := [r.values for r in readings if r.layout is given]) == len(readings) and is_reordered(
            given, layout
        ):
            return as_matrix(values) if given is layout else as_matrix(values).take(origins(given, layout), axis=1)
        return as_matrix([r.values if r.layout is layout else conform(r.values, r.layout, layout) for r in readings])

    def _rearrange_model(self, column_origins: NDArray[np.int64] | None) -> None:
        if column_origins is not None:
            are_paired = self.fleet.types.columns.partners > 0
            are_paired[::2] |= self.layout.is_complex
            self.model.rearrange(column_origins, are_paired)

    def _note_clusters(self, placed: Placements, times: list[int | None]) -> None:
        self._last_seen_ts.update(zip(placed.cluster.tolist(), times, strict=True))
        self._last_seen_ts.pop(NO_CLUSTER, None)
        for _, (event, cluster, other) in placed.changes:
            self.changes.append(ClusterChange(event, cluster, other))
            if event in ("merged", "retired"):
                self._last_seen_ts.pop(cluster, None)

    def _results(self, readings: Sequence[Reading], findings: Findings, output: Output) -> list[Result]:
        placed, verdicts, modes, stays = findings
        # As `round` does, which is slow to start.
        errors = np.rint(placed.error * ERROR_STEPS) / ERROR_STEPS
        novelties = np.rint(verdicts.novelty * NOVELTY_STEPS) / NOVELTY_STEPS
        statuses = np.where(placed.warming & (verdicts.status != ALARM), WARMING, verdicts.status)
        columns, map_id = (placed.re, placed.im, errors, placed.cluster, modes, novelties, statuses), self.id
        results = [
            Result(
                r.id, r.key, r.ts, re, im, error, None if cluster < 0 else cluster, None if mode < 0 else mode,
                novelty, STATUSES[status], map_id, r.source,
            )
            for r, re, im, error, cluster, mode, novelty, status in zip(
                readings, *[column.tolist() for column in columns], strict=True
            )
        ]  # fmt: skip
        for row, change in placed.changes:
            results[row].cluster_changes += (ClusterChange(*change),)
        if len(stays):
            output.mode_changes += self._reporter().changes(results, stays)
        return results


def _digest(origin: bytes) -> str:
    return hashlib.sha256(origin).hexdigest()[:12]
