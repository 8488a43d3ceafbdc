"""`Maps` is an engine's whole state. It is private to this package, and others go through `Engine`."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from argand.engine.assembly import PartialVector
from argand.engine.clocks import Clocks
from argand.engine.interventions import Intervention
from argand.engine.map_group import MapGroup
from argand.engine.mapper import Mapper
from argand.engine.output import Output
from argand.engine.recent_incidents import RecentIncidents
from argand.engine.settings import WHOLE_TOPIC, EngineSettings
from argand.engine.state.compatibility import settings_to_store
from argand.engine.state.shares import gather
from argand.engine.state.snapshot import IncidentRecord, Snapshot, StoredMapGroup
from argand.engine.stored_fleet import save_block, save_fleet
from argand.machines.labels import Labels
from argand.model.settings import ModelSettings


@dataclass
class Maps:
    model: ModelSettings
    settings: EngineSettings
    most_kinds: int
    map_groups: dict[str, MapGroup] = field(default_factory=dict)
    partial_vectors: dict[str | None, PartialVector] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # This has the first unit that each sensor came in, if any.
    paused: set[str] = field(default_factory=set)  # An operator has frozen these map groups.
    waiting: dict[int, int] = field(default_factory=dict)  # `admission.py` keeps this and `search_rest`.
    search_rest: int = 0
    recent: RecentIncidents = field(default_factory=RecentIncidents)
    labels: Labels = field(default_factory=Labels)
    salt: str = ""  # This goes into the ids of new maps, and each reset changes it.

    def __post_init__(self) -> None:
        self.clocks = Clocks(self.map_groups)

    def mappers(self) -> Iterator[Mapper]:
        return (mapper for group in self.map_groups.values() for mapper in group)

    def name_for(self, key: str | None) -> str | None:
        """Return the name of the map group that a key's readings go to, or None if there can be none."""
        return key if self.settings.map_per == "key" else WHOLE_TOPIC

    def map_group_for(self, key: str | None) -> MapGroup | None:
        return None if (name := self.name_for(key)) is None else self.map_groups.get(name)

    def holding(self, key: str | None) -> list[Mapper]:
        """Return the maps that have had a reading with this key. The one that has had most is first."""
        return group.holding(key) if (group := self.map_group_for(key)) else []

    def residents(self) -> Collection[str | None]:
        """Return the keys that have places under `--max-keys`."""
        if self.settings.map_per == "key":
            return self.map_groups.keys()
        return self.map_groups[WHOLE_TOPIC].roster.machines.keys() if WHOLE_TOPIC in self.map_groups else ()

    def takes_new_keys(self) -> bool:
        return not (self.settings.frozen and self.settings.map_per == "key")

    def forget(self, key: str | None, ts: int | None, output: Output) -> None:
        """Free a machine's place, and end its incidents and its mode."""
        if self.settings.map_per == "key":
            self.paused.discard(key or "")
            self.retire([key or ""], ts, output)
            return
        for mapper in self.holding(key):
            self.reset_machine(mapper, key, ts, output)
            Intervention(mapper.fleet, ts, output).remove(key)
        self.map_groups[WHOLE_TOPIC].roster.forget(key)
        output.changed_maps.add(WHOLE_TOPIC)

    def reset_machine(self, mapper: Mapper, key: str | None, ts: int | None, output: Output) -> None:
        mapper.reset_machine(key, ts, output)
        self.clocks.forget(mapper, key)

    def take_labels(self, labels: Labels, names: Iterable[str]) -> None:
        """Add the labels of the checkpoint that these map groups came from.

        The labels get new numbers here, so those maps unlearn every fault again.
        """
        self.labels.add(labels.numbered.values())
        for name in names:
            for mapper in self.map_groups[name]:
                mapper.fleet.novelty.unlearned = 0

    def is_learning(self, name: str) -> bool:
        return not (self.settings.frozen or name in self.paused)

    def save(self, name: str, with_blocks: bool = True) -> StoredMapGroup:
        group = self.map_groups[name]
        maps = [mapper.save(save_fleet(mapper.fleet, with_blocks), self.clocks.save_map(mapper)) for mapper in group]
        return StoredMapGroup(group.roster.save(), maps)

    def snapshot_machine(self, key: str | None) -> Snapshot:
        """Return the shared maps that have a machine, with no other machine."""
        rows = {mapper: mapper.fleet.row_to_change(key) for mapper in self.holding(key)}
        stored, kinds, maps = self.save(WHOLE_TOPIC, with_blocks=False), [], []
        for mapper, kind, each in zip(self.map_groups[WHOLE_TOPIC], stored.roster.kinds, stored.maps, strict=True):
            if (row := rows.get(mapper)) is not None:
                block = save_block(mapper.fleet.watched, range(row, row + 1))
                kinds.append(kind)
                maps.append(replace(each, fleet=replace(each.fleet, watched_keys=[key], watched=block)))
        alone = gather([StoredMapGroup(replace(stored.roster, kinds=kinds), maps)], {key: 0})
        return replace(self.snapshot(()), maps={WHOLE_TOPIC: alone}, is_one_machine=True)

    def load(self, name: str, stored: StoredMapGroup) -> MapGroup:
        """Add a map group under a name that is free, or raise `CheckpointError`."""
        group = MapGroup.restore(name, self.most_kinds, self.model, stored)
        for mapper, each in zip(group, stored.maps, strict=True):
            self.clocks.restore_map(mapper, each.clocks)
            self.recent.restore(map(IncidentRecord, each.fleet.closed))
        return self.map_groups.setdefault(name, group)

    def snapshot(self, names: Iterable[str]) -> Snapshot:
        """Return a snapshot of these map groups, with the settings, the labels and the units."""
        map_groups = {name: self.save(name) for name in sorted(names)}
        return Snapshot(
            settings_to_store(self.model, self.settings), map_groups, labels=self.labels.copy(), units=dict(self.units)
        )

    def retire(self, names: Iterable[str], ts: int | None, output: Output) -> None:
        """Remove map groups, and end their incidents and modes."""
        for name in sorted(names):
            self.clocks.remove(group := self.map_groups.pop(name))
            for mapper in group:
                mapper.retire(ts, output)
            output.changed_maps.add(name)
