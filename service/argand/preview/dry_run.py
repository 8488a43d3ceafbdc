"""What an engine with one map would accept. It takes the engine's steps up to the model, which is slow to load."""

from argand.engine.assembly import PartialVector, assemble
from argand.engine.layout import Election, conform, mismatch
from argand.engine.settings import EngineSettings
from argand.readings.reading import Entry, Layout, Reading, Rejected


class DryRun:
    def __init__(self, max_age_s: float) -> None:
        self.layout = Layout(0, (), False)
        self._max_age_s, self._max_keys = max_age_s, EngineSettings().max_keys
        self._machines: dict[str | None, PartialVector] = {}
        self._election: Election | None = Election()

    def outcome(self, entry: Entry) -> Entry:
        """The reading that would be mapped, or the rejection, or None."""
        if isinstance(entry, Reading) and entry.is_piecemeal:
            entry = assemble(self._machines, entry, self._max_age_s, self._max_keys)
        if not isinstance(entry, Reading):
            return entry
        if self._election is None:
            return self._fitted(entry)
        if (candidate := self._election.vote(entry)) is None:
            return mismatch(entry.layout, self.layout)
        self.layout = candidate.layout
        candidate.keep(entry)
        outcome = self._fitted(entry)
        if candidate.has_won(entry):
            candidate.settle()
            self.layout, self._election = candidate.layout, None
        return outcome

    def _fitted(self, reading: Reading) -> Entry:
        try:
            if reading.layout != self.layout:
                conform(reading.values, reading.layout, self.layout)
        except Rejected as rejected:
            return rejected
        return reading
