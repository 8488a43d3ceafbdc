"""One map: its layout, its model and its identity."""

import copy
import hashlib
from array import array
from collections import deque
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from argand.engine.checkpoint import CheckpointError, SavedMap, pack_arrays, unpack_arrays
from argand.engine.layout import Candidate, Election, conform, mismatch
from argand.engine.machines import Machines
from argand.engine.results import ClusterChange, Result, Status
from argand.model.online_map import OnlineMap
from argand.model.settings import ModelSettings
from argand.model.watch import ALARM
from argand.readings.reading import Layout, Reading, Rejected

ERROR_STEPS = 1e6  # in a unit: errors are published to 6 decimals
NOVELTY_STEPS = 1e4
CHANGES_KEPT = 100
STATUSES: tuple[Status, ...] = ("warming", "ok", "alarm")  # as the watch numbers them


class Mapper:
    """`layout`, `model` and `machines` exist from the first reading on. A `salt` changes the id, for a reset."""

    layout: Layout
    model: OnlineMap
    machines: Machines

    def __init__(self, settings: ModelSettings, salt: str = "") -> None:
        self._settings, self._salt = settings, salt
        self.max_machines = 1
        self.cluster_names: dict[int, str] = {}
        self._election: Election | None = Election()
        self._followed: tuple[Layout, bytes] | None = None  # what `id` was last derived from
        self.id = ""
        self.unused_fields: set[str] = set()
        self.last_seen_ts: dict[int, int | None] = {}  # by cluster
        self.changes: deque[ClusterChange] = deque(maxlen=CHANGES_KEPT)

    @property
    def is_settled(self) -> bool:
        return self._election is None

    def map(self, readings: Sequence[Reading], learn: bool = True) -> list[Result | Rejected]:
        """Place each reading, and with `learn`, learn from it. The outcomes are in the readings' order."""
        if self._election is None or not learn:
            return self._map_settled(readings, learn)
        outcomes: list[Result | Rejected] = []
        while self._election is not None and len(outcomes) < len(readings):
            outcomes.append(self._map_while_electing(self._election, readings[len(outcomes)]))
        return outcomes + self._map_settled(readings[len(outcomes) :])

    def save(self) -> SavedMap:
        arrays, last_seen_ts = pack_arrays(self.model.state()), dict(sorted(self.last_seen_ts.items()))
        election, changes, names = copy.deepcopy(self._election), list(self.changes), dict(self.cluster_names)
        return SavedMap(
            self.id, self.layout, election, arrays, last_seen_ts, changes, names, self.machines.save(), self._salt
        )

    @classmethod
    def restore(cls, settings: ModelSettings, saved: SavedMap) -> "Mapper":
        mapper = cls(settings, saved.salt)
        mapper._election, mapper.id = saved.election, saved.id
        mapper.layout = Layout.shared(*msgspec.structs.astuple(saved.layout))
        mapper.model = OnlineMap(settings, saved.layout.count, saved.layout.is_complex)
        mapper.last_seen_ts.update(saved.last_seen_ts)
        mapper.changes.extend(saved.changes)
        mapper.cluster_names.update(saved.cluster_names)
        mapper.machines = Machines(saved.id, mapper.layout)
        try:
            mapper.model.restore(unpack_arrays(saved.arrays))
            mapper.machines.restore(saved.machines)
        except (ValueError, TypeError) as error:
            raise CheckpointError(f"it does not hold a map: {error}") from None
        return mapper

    def adopt(self, salt: str = "") -> None:
        """Take up a map that lived elsewhere. A salt gives it a new id, for when the old one has moved on since."""
        if salt:
            self.id, self._election = _digest(f"{self.id}{salt}".encode()), None
        self.machines.adopt(self.id)

    def _map_while_electing(self, election: Election, reading: Reading) -> Result | Rejected:
        candidate = election.vote(reading)
        if candidate is None:
            return mismatch(reading.layout, self.layout)
        if self._followed != (candidate.layout, candidate.origin):
            self._follow(candidate)
        candidate.keep(reading)
        (outcome,) = self._map_settled([reading])
        if candidate.has_won(reading):
            candidate.settle()
            self._follow(candidate)
            self._election = self._followed = None
        return outcome

    def _follow(self, candidate: Candidate) -> None:
        """If the layout has changed, start the map again from the readings that belong to the new one."""
        self._followed = candidate.layout, candidate.origin
        # Derived, not drawn, so that the same readings give the same results anywhere.
        origin = msgspec.json.encode([self._settings.model_dump(), self._salt, candidate.layout]) + candidate.origin
        if (map_id := _digest(origin)) != self.id:
            self.id, self.layout = map_id, Layout.shared(*msgspec.structs.astuple(candidate.layout))
            self.model = OnlineMap(self._settings, self.layout.count, self.layout.is_complex)
            self.machines = Machines(self.id, self.layout)
            self._map_settled(candidate.readings())

    def _map_settled(self, readings: Sequence[Reading], learn: bool = True) -> list[Result | Rejected]:
        layout = self.layout
        rows = [reading.values for reading in readings if reading.layout is layout]
        if rows and len(rows) == len(readings):
            return [*self._place(readings, as_matrix(rows), learn)]
        rows, accepted, refusals = [], [], {}
        for place, reading in enumerate(readings):
            try:
                rows.append(reading.values if reading.layout is layout else self._conform(reading))
                accepted.append(reading)
            except Rejected as rejected:
                refusals[place] = rejected
        outcomes: list[Result | Rejected] = [*self._place(accepted, as_matrix(rows), learn)] if rows else []
        for place, refusal in refusals.items():
            outcomes.insert(place, refusal)
        return outcomes

    def _conform(self, reading: Reading) -> "array[float]":
        values = conform(reading.values, reading.layout, self.layout)
        self.unused_fields.update(set(reading.layout.names or ()).difference(self.layout.names or ()))
        return values

    def _place(self, readings: Sequence[Reading], rows: NDArray[np.float64], learn: bool) -> list[Result]:
        res, ims, errors, warmings, clusters, changes = self.model.step(rows) if learn else self.model.locate(rows)
        novelties, verdicts, _ = self.machines.observe(readings, rows, self.max_machines)
        # As `round` does, which is slow to start.
        errors, novelties = (
            np.rint(errors * ERROR_STEPS) / ERROR_STEPS,
            np.rint(novelties * NOVELTY_STEPS) / NOVELTY_STEPS,
        )
        columns = (res.tolist(), ims.tolist(), errors.tolist(), clusters.tolist(), novelties.tolist())
        results, map_id, last_seen_ts = [], self.id, self.last_seen_ts
        for r, re, im, error, cluster, novelty, verdict, warming in zip(
            readings, *columns, verdicts.tolist(), warmings.tolist(), strict=True
        ):
            if cluster < 0:
                cluster = None
            else:
                last_seen_ts[cluster] = r.ts
            status: Status = "warming" if warming and verdict != ALARM else STATUSES[verdict]
            results.append(Result(r.id, r.key, r.ts, re, im, error, cluster, novelty, status, map_id, r.source))
        for row, (event, cluster, other) in changes:
            self.changes.append(ClusterChange(event, cluster, other))
            results[row].cluster_changes += (self.changes[-1],)
            if event in ("merged", "retired"):
                self.last_seen_ts.pop(cluster, None)
                if (name := self.cluster_names.pop(cluster, None)) and other is not None:
                    self.cluster_names.setdefault(other, name)
        return results


def _digest(origin: bytes) -> str:
    return hashlib.sha256(origin).hexdigest()[:12]


def as_matrix(rows: "list[array[float]]") -> NDArray[np.float64]:
    return np.ndarray((len(rows), len(rows[0])), np.float64, bytearray().join(rows))
