"""One map: its layout, its model and its identity."""

import copy
import hashlib
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from argand.engine.fleet import UNWATCHED, Fleet
from argand.engine.layout import Candidate, Election, as_matrix, conform, mismatch, sensor_names
from argand.engine.modes import ModeChange, ModeReporter
from argand.engine.output import Notice, Output
from argand.engine.profiles import Profile, profile_of
from argand.engine.results import STATUSES, ClusterChange, Result, Status
from argand.engine.state.snapshot import CheckpointError, StoredMap, pack_arrays, unpack_arrays
from argand.model.map.online_map import OnlineMap, Placements
from argand.model.map.state import NO_CLUSTER
from argand.model.novelty.protocol import ALARM, Verdicts
from argand.model.settings import MAP_DEFINING, ModelSettings
from argand.readings.reading import Layout, Reading, Rejected, quoted

ERROR_STEPS = 1e6  # in a unit: errors are published to 6 decimals
NOVELTY_STEPS = 1e4
CHANGES_KEPT = 100


class Findings(NamedTuple):
    """What the models made of some readings."""

    placed: Placements
    verdicts: Verdicts
    modes: NDArray[np.int64]
    stays: NDArray[np.float64]  # (row, *stay) for each that ended


class Mapper:
    """`layout`, `model` and `fleet` exist from the first reading on. A `salt` changes the id, for a reset."""

    layout: Layout
    model: OnlineMap
    fleet: Fleet

    def __init__(self, settings: ModelSettings, salt: str = "") -> None:
        self._settings, self._salt = settings, salt
        self._election: Election | None = Election()
        self._followed: tuple[Layout, bytes] | None = None  # what `id` was last derived from
        self._last_seen_ts: dict[int, int | None] = {}  # by cluster
        self.id = ""
        self.cluster_names: dict[int, str] = {}
        self.changes: deque[ClusterChange] = deque(maxlen=CHANGES_KEPT)

    @property
    def is_settled(self) -> bool:
        return self._election is None

    def map(self, readings: Sequence[Reading], learn: bool, room: int, output: Output) -> list[Result | Rejected]:
        """Place each reading, and with `learn`, learn from it. There is `room` for so many machines."""
        if self._election is None or not learn:
            return self._map_settled(readings, learn, room, output)
        outcomes: list[Result | Rejected] = []
        while self._election is not None and len(outcomes) < len(readings):
            outcomes.append(self._map_while_electing(self._election, readings[len(outcomes)], room, output))
        return outcomes + self._map_settled(readings[len(outcomes) :], learn, room, output)

    def step(
        self, readings: Sequence[Reading], rows: NDArray[np.float64], learn: bool, room: int, output: Output
    ) -> Findings:
        """All that readings do to the state. `rows` has their values, in the map's layout."""
        fleet, times = self.fleet, [reading.ts for reading in readings]
        machines, times_ms = fleet.machines_of(readings, room, output), np.array(times, np.float64)
        features = fleet.windows.step(rows, machines) if fleet.windows else rows
        placed = self.model.step(features) if learn else self.model.locate(features)
        verdicts = fleet.observe(readings, rows, machines, times_ms, output)
        self._last_seen_ts.update(zip(placed.cluster.tolist(), times, strict=True))
        self._last_seen_ts.pop(NO_CLUSTER, None)
        for _, (event, cluster, other) in placed.changes:
            self.changes.append(ClusterChange(event, cluster, other))
            if event in ("merged", "retired"):
                self._last_seen_ts.pop(cluster, None)
        return Findings(placed, verdicts, *fleet.modes.step(placed, machines, times_ms))

    def locate(self, rows: NDArray[np.float64], key: str | None) -> Placements:
        """Place rows as that key's next readings, and change nothing."""
        windows = self.fleet.windows
        return self.model.locate(windows.foresee(rows, self.fleet.indices.get(key, UNWATCHED)) if windows else rows)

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

    def stays(self) -> list[ModeChange]:
        return [self.fleet.stay(key, self._reporter(), None) for key in self.fleet.indices]

    def profiles(self) -> list[Profile]:
        sensors, names, times = sensor_names(self.layout), self.cluster_names, self._last_seen_ts
        return [profile_of(c, self.id, sensors, names.get(c.id), times.get(c.id)) for c in self.model.clusters()]

    def save(self) -> StoredMap:
        return StoredMap(
            id=self.id,
            layout=self.layout,
            election=copy.deepcopy(self._election),
            arrays=pack_arrays(self.model.state()),
            last_seen_ts=dict(sorted(self._last_seen_ts.items())),
            changes=list(self.changes),
            cluster_names=dict(self.cluster_names),
            fleet=self.fleet.save(),
            salt=self._salt,
        )

    @classmethod
    def restore(cls, settings: ModelSettings, stored: StoredMap) -> "Mapper":
        mapper = cls(settings, stored.salt)
        mapper._election = copy.deepcopy(stored.election)
        mapper._last_seen_ts.update(stored.last_seen_ts)
        mapper.changes.extend(stored.changes)
        try:
            mapper._begin(stored.id, stored.layout)
            mapper.model.restore(unpack_arrays(stored.arrays))
            mapper.fleet.restore(stored.fleet)
            mapper.name_clusters(stored.cluster_names)
        except (ValueError, TypeError) as error:
            raise CheckpointError(f"it does not hold a map: {error}") from None
        return mapper

    def reconfigure(self, settings: ModelSettings) -> None:
        """The settings that define the map must be the same."""
        self._settings = settings
        self.model.reconfigure(settings)
        self.fleet.detector.reconfigure(settings)

    def adopt(self, salt: str = "") -> None:
        """Take up a map that lived elsewhere. A salt gives it a new id, for when the old one has moved on since."""
        if salt:
            self.id, self._election = _digest(f"{self.id}{salt}".encode()), None
        self.fleet.incidents.adopt(self.id)
        self.fleet.modes.enter_anew()

    def succeed(self, old: "Mapper", output: Output) -> None:
        """Take over the machines of a map with the same layout, and its clusters' names if it is the same map."""
        self.fleet, old.fleet.incidents.map_id = old.fleet, self.id
        if old.id == self.id:
            self.name_clusters(old.cluster_names)
        else:
            self.fleet.end_modes(self.fleet.indices, old._reporter(), None, output)

    def _reporter(self) -> ModeReporter:
        return ModeReporter(self.id, self.cluster_names)

    def _begin(self, map_id: str, layout: Layout) -> None:
        self.id, self.layout = map_id, Layout.shared(layout.count, layout.names, layout.is_complex)
        self.model = OnlineMap(self._settings, layout.count, layout.is_complex)
        self.fleet = Fleet(map_id, self.layout, self._settings)

    def _map_while_electing(self, election: Election, reading: Reading, room: int, output: Output) -> Result | Rejected:
        candidate = election.vote(reading)
        if candidate is None:
            return mismatch(reading.layout, self.layout)
        if self._followed != (candidate.layout, candidate.origin):
            self._follow(candidate, room, reading.ts, output)
        candidate.keep(reading)
        (outcome,) = self._map_settled([reading], True, room, output)
        if candidate.has_won(reading):
            candidate.settle()
            self._follow(candidate, room, reading.ts, output)
            self._election = self._followed = None
        return outcome

    def _follow(self, candidate: Candidate, room: int, ts: int | None, output: Output) -> None:
        """If the layout has changed, start the map again from the readings that belong to the new one."""
        self._followed = candidate.layout, candidate.origin
        # Derived, not drawn, so that the same readings give the same results anywhere.
        defining = {name: value for name in MAP_DEFINING if (value := getattr(self._settings, name)) is not None}
        origin = msgspec.json.encode([defining, self._salt, candidate.layout]) + candidate.origin
        if (map_id := _digest(origin)) != self.id:
            if self.id:
                self.retire(ts, output)
            self._begin(map_id, candidate.layout)
            self._map_settled(candidate.readings(), True, room, Output())
            self.fleet.incidents.adopt(map_id)  # any that this opened has yet to be announced

    def _map_settled(
        self, readings: Sequence[Reading], learn: bool, room: int, output: Output
    ) -> list[Result | Rejected]:
        layout = self.layout
        rows = [reading.values for reading in readings if reading.layout is layout]
        if rows and len(rows) == len(readings):
            return [*self._results(readings, self.step(readings, as_matrix(rows), learn, room, output), output)]
        rows, accepted, refusals, unused = [], [], {}, set[str]()
        for place, reading in enumerate(readings):
            try:
                rows.append(
                    reading.values if reading.layout is layout else conform(reading.values, reading.layout, layout)
                )
                accepted.append(reading)
                unused.update(reading.layout.names or ())
            except Rejected as rejected:
                refusals[place] = rejected
        for name in sorted(unused.difference(layout.names or ())):
            text = f"the field {quoted(name)} came after the map's features were settled, and is left out"
            output.notices.append(Notice("new_field", text))
        outcomes: list[Result | Rejected] = []
        if rows:
            outcomes += self._results(accepted, self.step(accepted, as_matrix(rows), learn, room, output), output)
        for place, refusal in refusals.items():
            outcomes.insert(place, refusal)
        return outcomes

    def _results(self, readings: Sequence[Reading], findings: Findings, output: Output) -> list[Result]:
        placed, verdicts, modes, stays = findings
        # As `round` does, which is slow to start.
        errors = np.rint(placed.error * ERROR_STEPS) / ERROR_STEPS
        novelties = np.rint(verdicts.novelty * NOVELTY_STEPS) / NOVELTY_STEPS
        columns = (placed.re, placed.im, errors, placed.cluster, modes, novelties, verdicts.status, placed.warming)
        results, map_id = [], self.id
        for r, re, im, error, cluster, mode, novelty, verdict, warming in zip(
            readings, *[column.tolist() for column in columns], strict=True
        ):
            status: Status = "warming" if warming and verdict != ALARM else STATUSES[verdict]
            cluster, mode = None if cluster < 0 else cluster, None if mode < 0 else mode
            results.append(Result(r.id, r.key, r.ts, re, im, error, cluster, mode, novelty, status, map_id, r.source))
        for row, change in placed.changes:
            results[row].cluster_changes += (ClusterChange(*change),)
        reporter = self._reporter()
        for row, left, lasted_ms, count in stays.tolist():
            result = results[int(row)]
            entered = result.mode or NO_CLUSTER
            stay = left, lasted_ms, count
            output.mode_changes.append(reporter.change(result.key, stay, entered, result.ts, result.source))
        return results


def _digest(origin: bytes) -> str:
    return hashlib.sha256(origin).hexdigest()[:12]
