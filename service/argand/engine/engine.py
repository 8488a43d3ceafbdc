"""The engine that `serve`, `map` and `demo` share.

The same readings in the same order give the same outcomes, however they are cut into batches and
wherever a checkpoint falls between them. Restore depends on this.
"""

from collections.abc import Sequence

from argand.engine.checkpoint import Checkpoint, SavedMap, check_settings
from argand.engine.mapper import Mapper
from argand.engine.results import Result
from argand.model.settings import ModelSettings
from argand.readings.reading import Reading, Rejected

WHOLE_TOPIC = ""


class Engine:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.mappers: dict[str, Mapper] = {}

    def process(self, entries: Sequence[Reading | Rejected]) -> list[Result | Rejected]:
        """Give one outcome for each entry, in order. What is already rejected passes through."""
        readings = [entry for entry in entries if type(entry) is Reading]
        outcomes = self._map(readings) if readings else []
        if len(readings) == len(entries):
            return outcomes
        mapped = iter(outcomes)
        return [entry if isinstance(entry, Rejected) else next(mapped) for entry in entries]

    def save(self) -> Checkpoint:
        return Checkpoint(self.settings.model_dump(), {name: mapper.save() for name, mapper in self.mappers.items()})

    def restore(self, checkpoint: Checkpoint) -> None:
        check_settings(checkpoint.settings, self.settings)
        for name, saved in checkpoint.maps.items():
            self.restore_map(name, saved)

    def restore_map(self, name: str, saved: SavedMap) -> None:
        self.mappers[name] = Mapper.restore(self.settings, saved)

    def _map(self, readings: list[Reading]) -> list[Result | Rejected]:
        if WHOLE_TOPIC not in self.mappers:
            self.mappers[WHOLE_TOPIC] = Mapper(self.settings)
        return self.mappers[WHOLE_TOPIC].map(readings)
