"""The engine that `serve`, `map`, `demo` and `StreamMap` share.

Its rules:

- State changes only through `process`, `learn_rows`, `execute`, `deploy` and `reconcile`. Each returns one `Output`,
  and the engine keeps nothing to be collected later.
- State leaves and returns only as a snapshot, which shares nothing that changes with the engine.
- `view` reads and never changes.
- The same readings in the same order give the same outcomes, however they are cut into batches and wherever a
  snapshot falls between them. Replay depends on this.
"""

from array import array
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from argand.engine import operations
from argand.engine.admission import admit
from argand.engine.alerts import Alert
from argand.engine.assembly import assemble
from argand.engine.commands import Command
from argand.engine.mapper import Mapper
from argand.engine.maps import Maps
from argand.engine.output import Notice, Output
from argand.engine.results import Outcome, Result
from argand.engine.settings import WHOLE_TOPIC, EngineSettings
from argand.engine.state.compatibility import check_settings
from argand.engine.state.snapshot import Snapshot, StoredMap
from argand.engine.view import EngineView
from argand.model.settings import ModelSettings
from argand.readings.reading import Entry, Layout, Line, Reading, Rejected, quoted
from argand.readings.settings import ReadingSettings

MAX_NOTICES = 1000


class Engine:
    def __init__(
        self, model: ModelSettings, settings: EngineSettings | None = None, fields: ReadingSettings | None = None
    ) -> None:
        self._maps = Maps(model, settings or EngineSettings())
        self._max_age_s = (fields or ReadingSettings()).max_age
        self._notices_given: set[Notice] = set()
        self.view = EngineView(self._maps)

    def process(self, entries: Sequence[Entry]) -> Output:
        """Give one outcome for each entry, in order. What is already rejected or skipped passes through."""
        output, assembled = Output(), entries
        if any(type(entry) is Reading and entry.is_piecemeal for entry in entries):
            assembled = [self._assemble(entry) for entry in entries]
        readings = [entry for entry in assembled if type(entry) is Reading]
        outcomes: Sequence[Outcome] = [
            outcome for run in admit(self._maps, readings, output) for outcome in self._map_all(run, output)
        ]
        if len(readings) < len(entries):
            mapped = iter(outcomes)
            outcomes = [next(mapped) if isinstance(entry, Reading) else entry for entry in assembled]
        if any(type(outcome) is Rejected for outcome in outcomes):
            outcomes = [_placed(outcome, entry) for outcome, entry in zip(outcomes, entries, strict=True)]
        output.outcomes = outcomes
        if output.notices:
            output.notices = self._not_yet_given(output.notices)
        return output

    def learn_rows(self, layout: Layout, rows: NDArray[np.float64], key: str | None) -> Output:
        """Process a table of one machine's readings, with no times. Where it can, it spares the making of outcomes."""
        maps, name = self._maps, self._maps.name_for(key)
        if (
            name is None
            or not (mapper := maps.mappers.get(name))
            or not mapper.is_settled
            or mapper.layout is not layout
        ):
            return self.process([Reading(layout, array("d", row), None, key, None, Line(0)) for row in rows.tolist()])
        output, readings = Output(changed_maps={name}), [Reading(layout, array("d"), None, key, None, Line(0))]
        mapper.step(readings * len(rows), rows, maps.is_learning(name), maps.settings.max_keys, output)
        return output

    def execute(self, command: Command, ts: int | None = None, upload: Snapshot | None = None) -> Output:
        """Apply an operator's command, given at the time `ts`. An import brings an `upload`."""
        output = Output()
        output.reply = operations.Operation(self._maps, command, ts, output).apply(upload)
        return output

    def deploy(self, seed: Snapshot) -> Output:
        """Serve the maps of a checkpoint file in the place of any others."""
        operations.deploy(self._maps, seed, output := Output())
        return output

    def reconcile(self, published: list[Alert], known_incidents: set[str]) -> Output:
        """After a replay under another release's detector, go by the alerts that were really published."""
        operations.reconcile(self._maps, published, known_incidents, output := Output())
        return output

    def reconfigure(self, model: ModelSettings, settings: EngineSettings, fields: ReadingSettings) -> None:
        """Go on under other settings, as a restart from a snapshot would."""
        check_settings(self._maps.snapshot(()).settings, model, settings)
        self._maps.model, self._maps.settings, self._max_age_s = model, settings, fields.max_age
        for mapper in self._maps.mappers.values():
            mapper.reconfigure(model)

    def snapshot(self, with_maps: bool = True) -> Snapshot:
        """Without its maps, it is the part that `snapshot_map` does not give."""
        maps = self._maps
        snapshot = maps.snapshot(maps.mappers if with_maps else ())
        snapshot.partial_vectors = {key: vector.copy() for key, vector in maps.partial_vectors.items()}
        snapshot.paused, snapshot.salt = sorted(maps.paused), maps.salt
        snapshot.waiting, snapshot.search_rest = dict(maps.waiting), maps.search_rest
        return snapshot

    def snapshot_map(self, name: str) -> StoredMap | None:
        mapper = self._maps.mappers.get(name)
        return mapper.save() if mapper else None

    def restore(self, snapshot: Snapshot) -> None:
        """Replace all state, or raise `CheckpointError` and change nothing."""
        maps = self._maps
        check_settings(snapshot.settings, maps.model, maps.settings)
        maps.mappers = {name: Mapper.restore(maps.model, stored) for name, stored in snapshot.maps.items()}
        maps.partial_vectors = {key: vector.copy() for key, vector in snapshot.partial_vectors.items()}
        maps.paused, maps.salt = set(snapshot.paused), snapshot.salt
        maps.waiting, maps.search_rest = dict(snapshot.waiting), snapshot.search_rest

    def restore_map(self, name: str, stored: StoredMap) -> None:
        """Add one map of a snapshot that is restored in pieces."""
        self._maps.mappers[name] = Mapper.restore(self._maps.model, stored)

    def _assemble(self, entry: Entry) -> Entry:
        if isinstance(entry, Reading) and entry.is_piecemeal:
            return assemble(self._maps.partial_vectors, entry, self._max_age_s, self._maps.settings.max_keys)
        return entry

    def _map_all(self, readings: list[Reading], output: Output) -> list[Result | Rejected]:
        if self._maps.settings.map_per == "topic":
            return self._map(WHOLE_TOPIC, readings, output) if readings else []
        by_key: defaultdict[str | None, list[Reading]] = defaultdict(list)
        for reading in readings:
            by_key[reading.key].append(reading)
        outcomes = {key: iter(self._map(key, group, output)) for key, group in by_key.items()}
        return [next(outcomes[reading.key]) for reading in readings]

    def _map(self, name: str | None, readings: list[Reading], output: Output) -> list[Result | Rejected]:
        maps, max_keys = self._maps, self._maps.settings.max_keys
        if name is None:
            reason = "a map for each key needs a key: set the Kafka key or 'key', or name a field with --key"
            return [Rejected("no_map", reason)] * len(readings)
        if name not in maps.mappers:
            if maps.settings.frozen:
                return [Rejected("no_map", f"the frozen checkpoint has no map for {quoted(name)}")] * len(readings)
            if len(maps.mappers) >= max_keys:
                reason = f"{quoted(name)} is a new key, and --max-keys allows {max_keys} maps"
                return [Rejected("too_many_keys", reason)] * len(readings)
            maps.mappers[name] = Mapper(maps.model, maps.salt)
        output.changed_maps.add(name)  # even a frozen map goes on watching its machines
        return maps.mappers[name].map(readings, maps.is_learning(name), max_keys, output)

    def _not_yet_given(self, notices: list[Notice]) -> list[Notice]:
        """Each eviction is told. Anything else is told once."""
        evictions = [notice for notice in notices if notice.kind == "key_evicted"]
        new = [
            each for each in dict.fromkeys(notices) if each.kind != "key_evicted" and each not in self._notices_given
        ]
        del new[MAX_NOTICES - len(self._notices_given) :]
        self._notices_given.update(new)
        return new + evictions


def _placed(outcome: Outcome, entry: Entry) -> Outcome:
    """A reading's rejection says which item of its batch it was."""
    return outcome.at(entry.source.item) if isinstance(outcome, Rejected) and isinstance(entry, Reading) else outcome
