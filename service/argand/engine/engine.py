"""The engine that `serve`, `map` and `demo` share.

The same readings in the same order give the same outcomes, however they are cut into batches and
wherever a checkpoint falls between them. Restore depends on this.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from argand.engine.checkpoint import Checkpoint, SavedMap, check_settings
from argand.engine.mapper import Mapper
from argand.engine.results import Result
from argand.engine.settings import EngineSettings
from argand.model.settings import ModelSettings
from argand.readings.reading import Reading, Rejected, quoted

WHOLE_TOPIC = ""  # the name of the one map, where maps are not named after keys


class Engine:
    def __init__(self, model: ModelSettings, settings: EngineSettings | None = None) -> None:
        self.model, self.settings = model, settings or EngineSettings()
        self.mappers: dict[str, Mapper] = {}
        self.changed: set[str] = set()  # maps that differ from their stored copies; whoever stores them clears it

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that stored maps must have been made with."""
        return self.model.model_dump() | {"map_per": self.settings.map_per}

    def process(self, entries: Sequence[Reading | Rejected]) -> list[Result | Rejected]:
        """Give one outcome for each entry, in order. What is already rejected passes through."""
        readings = [entry for entry in entries if type(entry) is Reading]
        if not readings:
            outcomes = []
        elif self.settings.map_per == "key":
            outcomes = self._map_by_key(readings)
        else:
            outcomes = self._map(WHOLE_TOPIC, readings)
        if len(readings) == len(entries):
            return outcomes
        mapped = iter(outcomes)
        return [entry if isinstance(entry, Rejected) else next(mapped) for entry in entries]

    def save(self) -> Checkpoint:
        return Checkpoint(self.identity, {name: mapper.save() for name, mapper in self.mappers.items()})

    def restore(self, checkpoint: Checkpoint) -> None:
        check_settings(checkpoint.settings, self.identity)
        for name, saved in checkpoint.maps.items():
            self.restore_map(name, saved)

    def restore_map(self, name: str, saved: SavedMap) -> None:
        self.mappers[name] = Mapper.restore(self.model, saved)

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
            self.mappers[name] = Mapper(self.model)
        if not self.settings.frozen:
            self.changed.add(name)
        return self.mappers[name].map(readings, learn=not self.settings.frozen)
