"""One map: its layout, its model and its identity."""

import hashlib
from array import array
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from argand.engine.checkpoint import SavedMap, pack_arrays, unpack_arrays
from argand.engine.layout import VOTES_TO_SETTLE, Candidate, Election, conform, describe
from argand.engine.results import Result
from argand.model.online_map import OnlineMap
from argand.model.settings import ModelSettings
from argand.readings.reading import Layout, Reading, Rejected

ERROR_DECIMALS = 6


class Mapper:
    """`layout` and `model` exist from the first reading on."""

    layout: Layout
    model: OnlineMap

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._election: Election | None = Election()
        self.id = ""

    def map(self, readings: Sequence[Reading]) -> list[Result | Rejected]:
        """Place each reading and learn from it. The outcomes are in the readings' order."""
        outcomes: list[Result | Rejected] = []
        while self._election is not None and len(outcomes) < len(readings):
            outcomes.append(self._map_while_electing(self._election, readings[len(outcomes)]))
        return outcomes + self._map_settled(readings[len(outcomes) :])

    def save(self) -> SavedMap:
        return SavedMap(self.id, self.layout, self._election, pack_arrays(self.model.state()))

    @classmethod
    def restore(cls, settings: ModelSettings, saved: SavedMap) -> "Mapper":
        mapper = cls(settings)
        mapper._election, mapper.id = saved.election, saved.id
        mapper.layout = Layout.shared(*msgspec.structs.astuple(saved.layout))
        mapper.model = OnlineMap(settings, saved.layout.count, saved.layout.is_complex)
        mapper.model.restore(unpack_arrays(saved.arrays))
        return mapper

    def _map_while_electing(self, election: Election, reading: Reading) -> Result | Rejected:
        candidate = election.vote(reading)
        if candidate is None:
            reason = f"the map has {describe(self.layout)}, and this reading has {describe(reading.layout)}"
            return Rejected("wrong_layout", reason)
        self._follow(candidate)
        candidate.mapped.append((reading.layout, reading.values.tobytes()))
        (outcome,) = self._map_settled([reading])
        if candidate.votes >= VOTES_TO_SETTLE:
            candidate.settle()
            self._follow(candidate)
            self._election = None
        return outcome

    def _follow(self, candidate: Candidate) -> None:
        """If the layout has changed, start the map again from the readings that belong to the new one."""
        # Derived, not drawn, so that the same readings give the same results anywhere.
        origin = msgspec.json.encode([self._settings.model_dump(), candidate.layout]) + candidate.origin
        if (map_id := hashlib.sha256(origin).hexdigest()[:12]) != self.id:
            self.id, self.layout = map_id, Layout.shared(*msgspec.structs.astuple(candidate.layout))
            self.model = OnlineMap(self._settings, self.layout.count, self.layout.is_complex)
            if rows := candidate.rows():
                self.model.step(as_matrix(rows))

    def _map_settled(self, readings: Sequence[Reading]) -> list[Result | Rejected]:
        layout, rows, accepted, refusals = self.layout, [], [], {}
        for place, reading in enumerate(readings):
            try:
                rows.append(
                    reading.values if reading.layout is layout else conform(reading.values, reading.layout, layout)
                )
                accepted.append(reading)
            except Rejected as rejected:
                refusals[place] = rejected
        outcomes: list[Result | Rejected] = [*self._place(accepted, as_matrix(rows))] if rows else []
        for place, refusal in refusals.items():
            outcomes.insert(place, refusal)
        return outcomes

    def _place(self, readings: list[Reading], rows: NDArray[np.float64]) -> list[Result]:
        placed = self.model.step(rows)
        columns = (placed.re, placed.im, placed.error.round(ERROR_DECIMALS), placed.warming)
        return [
            Result(r.id, r.key, r.ts, re, im, error, "warming" if warming else "ok", self.id, r.source)
            for r, re, im, error, warming in zip(readings, *(column.tolist() for column in columns), strict=True)
        ]


def as_matrix(rows: "list[array[float]]") -> NDArray[np.float64]:
    return np.frombuffer(bytearray().join(rows), np.float64).reshape(len(rows), -1)
