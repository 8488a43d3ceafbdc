"""An engine's whole state. It is private to this package: others go through `Engine`."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from argand.engine.assembly import PartialVector
from argand.engine.mapper import Mapper
from argand.engine.output import Output
from argand.engine.settings import WHOLE_TOPIC, EngineSettings
from argand.engine.state.compatibility import settings_to_store
from argand.engine.state.snapshot import Snapshot
from argand.model.settings import ModelSettings


@dataclass
class Maps:
    model: ModelSettings
    settings: EngineSettings
    mappers: dict[str, Mapper] = field(default_factory=dict)
    partial_vectors: dict[str | None, PartialVector] = field(default_factory=dict)
    paused: set[str] = field(default_factory=set)
    waiting: dict[int, int] = field(default_factory=dict)  # see `admission`
    search_rest: int = 0
    salt: str = ""  # goes into the ids of new maps; each reset changes it

    def name_for(self, key: str | None) -> str | None:
        """The name of the map that a key's readings go to, if there can be one."""
        return key if self.settings.map_per == "key" else WHOLE_TOPIC

    def holding(self, key: str | None) -> str | None:
        """The name of the map that has had a reading with this key."""
        name = self.name_for(key)
        return name if name in self.mappers and key in self.mappers[name].fleet.indices else None

    def residents(self) -> Collection[str | None]:
        """The keys that have places."""
        if self.settings.map_per == "key":
            return self.mappers.keys()
        return self.mappers[WHOLE_TOPIC].fleet.indices.keys() if WHOLE_TOPIC in self.mappers else ()

    def takes_new_keys(self) -> bool:
        return not (self.settings.frozen and self.settings.map_per == "key")

    def forget(self, key: str | None, ts: int | None, output: Output) -> Snapshot | None:
        """Free a machine's place, and end its incidents and its mode. Return its map, if it had one of its own."""
        if self.settings.map_per == "key":
            self.paused.discard(key or "")
            return self.retire([key or ""], ts, output)
        self.mappers[WHOLE_TOPIC].reset_machine(key, ts, output)
        self.mappers[WHOLE_TOPIC].fleet.remove(key)
        output.changed_maps.add(WHOLE_TOPIC)
        return None

    def is_learning(self, name: str) -> bool:
        return not (self.settings.frozen or name in self.paused)

    def snapshot(self, names: Iterable[str]) -> Snapshot:
        """Of these maps alone."""
        return Snapshot(
            settings_to_store(self.model, self.settings), {name: self.mappers[name].save() for name in names}
        )

    def retire(self, names: Iterable[str], ts: int | None, output: Output) -> Snapshot:
        """Remove maps and end their incidents and modes. Return them as they were."""
        retired = self.snapshot(sorted(names))
        for name in retired.maps:
            self.mappers.pop(name).retire(ts, output)
        output.changed_maps.update(retired.maps)
        return retired
