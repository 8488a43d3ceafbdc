"""The engine that `serve`, `map` and `demo` share.

The same readings in the same order give the same outcomes, however they are cut into batches and
wherever a checkpoint falls between them. Restore depends on this.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from argand.engine.alerts import Alert
from argand.engine.assembly import Machine, assemble
from argand.engine.checkpoint import Checkpoint, SavedMap, check_settings
from argand.engine.mapper import Mapper
from argand.engine.results import Outcome, Result
from argand.engine.settings import EngineSettings
from argand.model.settings import ModelSettings
from argand.readings.reading import Entry, Reading, Rejected, quoted
from argand.readings.settings import ReadingSettings

MAX_NOTED_FIELDS = 1000
WHOLE_TOPIC = ""  # the name of the one map, where maps are not named after keys


class Engine:
    def __init__(
        self, model: ModelSettings, settings: EngineSettings | None = None, fields: ReadingSettings | None = None
    ) -> None:
        self.model, self.settings, self.fields = model, settings or EngineSettings(), fields or ReadingSettings()
        self.assembling: dict[str | None, Machine] = {}
        self.paused: set[str] = set()  # maps that an operator has stopped from learning
        self.salt = ""  # goes into the ids of new maps; each reset changes it
        self.new_fields: list[str] = []  # names that the maps do not use; whoever reports them clears it
        self._alerts: list[Alert] = []
        self.mappers: dict[str, Mapper] = {}
        self._noted_fields: set[str] = set()
        self.changed: set[str] = set()  # maps that differ from their stored copies; whoever stores them clears it

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that stored maps must have been made with."""
        return self.model.model_dump() | {"map_per": self.settings.map_per}

    def process(self, entries: Sequence[Entry]) -> Sequence[Outcome]:
        """Give one outcome for each entry, in order. What is already rejected or skipped passes through."""
        if any(type(entry) is Reading and entry.is_piecemeal for entry in entries):
            entries = [self._assemble(entry) for entry in entries]
        readings = [entry for entry in entries if type(entry) is Reading]
        if not readings:
            outcomes = []
        elif self.settings.map_per == "key":
            outcomes = self._map_by_key(readings)
        else:
            outcomes = self._map(WHOLE_TOPIC, readings)
        if any(type(outcome) is Rejected for outcome in outcomes):
            outcomes = [_placed(outcome, reading) for outcome, reading in zip(outcomes, readings, strict=True)]
        if len(readings) == len(entries):
            return outcomes
        mapped = iter(outcomes)
        return [next(mapped) if isinstance(entry, Reading) else entry for entry in entries]

    def retire(self, names: Iterable[str], ts: int | None) -> Checkpoint:
        """Remove maps and close their incidents. Return them as they were."""
        retired = {name: self.mappers.pop(name) for name in sorted(names)}
        saved = Checkpoint(self.identity, {name: mapper.save() for name, mapper in retired.items()})
        for mapper in retired.values():
            for key in list(mapper.machines.open):
                mapper.machines.close(key, "reset", ts)
            self.collect_alerts(mapper)
        self.changed.update(retired)
        return saved

    def collect_alerts(self, mapper: Mapper) -> None:
        self._alerts += mapper.machines.unsent
        mapper.machines.unsent.clear()

    def take_alerts(self) -> list[Alert]:
        """The alerts since the last call. Each machine's are in order."""
        alerts, self._alerts = self._alerts, []
        return alerts

    def save(self) -> Checkpoint:
        return Checkpoint(
            self.identity, {name: mapper.save() for name, mapper in self.mappers.items()}, self.assembling
        )

    def restore(self, checkpoint: Checkpoint) -> None:
        check_settings(checkpoint.settings, self.identity)
        self.assembling = checkpoint.assembling
        for name, saved in checkpoint.maps.items():
            self.restore_map(name, saved)

    def restore_map(self, name: str, saved: SavedMap) -> None:
        self.mappers[name] = Mapper.restore(self.model, saved)

    def _assemble(self, entry: Entry) -> Entry:
        if isinstance(entry, Reading) and entry.is_piecemeal:
            assembled = assemble(self.assembling, entry, self.fields.max_age, self.settings.max_keys)
            return assembled.at(entry.source.item) if isinstance(assembled, Rejected) else assembled
        return entry

    def _map_by_key(self, readings: list[Reading]) -> list[Result | Rejected]:
        by_key: defaultdict[str | None, list[Reading]] = defaultdict(list)
        for reading in readings:
            by_key[reading.key].append(reading)
        outcomes = {key: iter(self._map(key, group)) for key, group in by_key.items()}
        return [next(outcomes[reading.key]) for reading in readings]

    def _map(self, name: str | None, readings: list[Reading]) -> list[Result | Rejected]:
        if name is None:
            reason = "a map for each key needs a key: set the Kafka key or 'key', or name a field with --key"
            return [Rejected("no_map", reason)] * len(readings)
        if name not in self.mappers:
            if self.settings.frozen:
                return [Rejected("no_map", f"the frozen checkpoint has no map for {quoted(name)}")] * len(readings)
            if len(self.mappers) >= self.settings.max_keys:
                reason = f"{quoted(name)} is a new key, and --max-keys allows {self.settings.max_keys} maps"
                return [Rejected("too_many_keys", reason)] * len(readings)
            self.mappers[name] = Mapper(self.model, self.salt)
        self.changed.add(name)  # even a frozen map goes on watching its machines
        mapper = self.mappers[name]
        mapper.max_machines = self.settings.max_keys
        outcomes = mapper.map(readings, learn=not (self.settings.frozen or name in self.paused))
        if mapper.machines.unsent:
            self.collect_alerts(mapper)
        if mapper.unused_fields:
            self._note_new_fields(mapper)
        return outcomes

    def _note_new_fields(self, mapper: Mapper) -> None:
        for name in sorted(mapper.unused_fields - self._noted_fields)[: MAX_NOTED_FIELDS - len(self._noted_fields)]:
            self._noted_fields.add(name)
            self.new_fields.append(name)
        mapper.unused_fields.clear()


def _placed(outcome: Result | Rejected, reading: Reading) -> Result | Rejected:
    return outcome.at(reading.source.item) if isinstance(outcome, Rejected) else outcome
