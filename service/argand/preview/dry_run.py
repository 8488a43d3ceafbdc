"""A dry run predicts which readings an engine would accept.

It takes the engine's own steps of assembly and routing, and stops before the model, which is slow to load.
"""

from argand.engine.assembly import PartialVector, assemble
from argand.engine.roster import MOST_KINDS, Roster
from argand.engine.settings import EngineSettings
from argand.readings.batch import Batch
from argand.readings.reading import Entry, Reading, Rejected


class DryRun:
    def __init__(self, max_age_s: float) -> None:
        self._max_age_s, self._max_keys = max_age_s, EngineSettings().max_keys
        self._machines: dict[str | None, PartialVector] = {}
        self._roster = Roster(MOST_KINDS["topic"])

    def outcome(self, entry: Entry) -> Entry:
        """Return the reading that would be mapped, or the rejection, or None if the entry gives neither."""
        if isinstance(entry, Reading) and entry.is_partial:
            entry = assemble(self._machines, entry, self._max_age_s, self._max_keys)
        if isinstance(entry, Reading):
            kind = self._roster.route(Batch.of([entry]), 0, True, self._max_keys, [])
            if isinstance(kind, Rejected):
                return kind
        return entry

    def features(self) -> set[str]:
        """Return the names of the sensors that some map would have."""
        return {name for kind in self._roster.kinds for name in kind.layout.names or ()}
