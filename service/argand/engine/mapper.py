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
from argand.engine.layout import PIECEMEAL_VOTES_TO_SETTLE, VOTES_TO_SETTLE, Candidate, Election, conform, describe
from argand.engine.results import ClusterChange, Result, Status
from argand.model.online_map import OnlineMap
from argand.model.settings import ModelSettings
from argand.readings.reading import Layout, Reading, Rejected

ERROR_STEPS = 1e6  # in a unit: errors are published to 6 decimals
CHANGES_KEPT = 100


class Mapper:
    """`layout` and `model` exist from the first reading on."""

    layout: Layout
    model: OnlineMap

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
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
        return SavedMap(self.id, self.layout, copy.deepcopy(self._election), arrays, last_seen_ts, list(self.changes))

    @classmethod
    def restore(cls, settings: ModelSettings, saved: SavedMap) -> "Mapper":
        mapper = cls(settings)
        mapper._election, mapper.id = saved.election, saved.id
        mapper.layout = Layout.shared(*msgspec.structs.astuple(saved.layout))
        mapper.model = OnlineMap(settings, saved.layout.count, saved.layout.is_complex)
        mapper.last_seen_ts.update(saved.last_seen_ts)
        mapper.changes.extend(saved.changes)
        try:
            mapper.model.restore(unpack_arrays(saved.arrays))
        except (ValueError, TypeError) as error:
            raise CheckpointError(f"it does not hold a map: {error}") from None
        return mapper

    def _map_while_electing(self, election: Election, reading: Reading) -> Result | Rejected:
        candidate = election.vote(reading)
        if candidate is None:
            reason = f"the map has {describe(self.layout)}, and this reading has {describe(reading.layout)}"
            return Rejected("wrong_layout", reason)
        if self._followed != (candidate.layout, candidate.origin):
            self._follow(candidate)
        candidate.mapped.append((reading.layout, reading.values.tobytes()))
        (outcome,) = self._map_settled([reading])
        if candidate.votes >= (PIECEMEAL_VOTES_TO_SETTLE if reading.is_piecemeal else VOTES_TO_SETTLE):
            candidate.settle()
            self._follow(candidate)
            self._election = self._followed = None
        return outcome

    def _follow(self, candidate: Candidate) -> None:
        """If the layout has changed, start the map again from the readings that belong to the new one."""
        self._followed = candidate.layout, candidate.origin
        # Derived, not drawn, so that the same readings give the same results anywhere.
        origin = msgspec.json.encode([self._settings.model_dump(), candidate.layout]) + candidate.origin
        if (map_id := hashlib.sha256(origin).hexdigest()[:12]) != self.id:
            self.id, self.layout = map_id, Layout.shared(*msgspec.structs.astuple(candidate.layout))
            self.model = OnlineMap(self._settings, self.layout.count, self.layout.is_complex)
            if rows := candidate.rows():
                self.model.step(as_matrix(rows))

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
        errors = np.rint(errors * ERROR_STEPS) / ERROR_STEPS  # as `round` does, which is slow to start
        results, map_id, last_seen_ts = [], self.id, self.last_seen_ts
        for r, re, im, error, warming, cluster in zip(
            readings, res.tolist(), ims.tolist(), errors.tolist(), warmings.tolist(), clusters.tolist(), strict=True
        ):
            if cluster < 0:
                cluster = None
            else:
                last_seen_ts[cluster] = r.ts
            status: Status = "warming" if warming else "ok"
            results.append(Result(r.id, r.key, r.ts, re, im, error, cluster, status, map_id, r.source))
        for row, (event, cluster, other) in changes:
            self.changes.append(ClusterChange(event, cluster, other))
            results[row].cluster_changes += (self.changes[-1],)
            if event in ("merged", "retired"):
                self.last_seen_ts.pop(cluster, None)
        return results


def as_matrix(rows: "list[array[float]]") -> NDArray[np.float64]:
    return np.ndarray((len(rows), len(rows[0])), np.float64, bytearray().join(rows))
