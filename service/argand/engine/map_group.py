"""A map group holds the maps of the whole topic, or with `--map-per key` of one key: one for each kind of machine."""

from collections.abc import Iterator

from argand.engine.fleet import Fleet
from argand.engine.kinds import MachineKind
from argand.engine.mapper import Mapper, new_map_id
from argand.engine.output import Output
from argand.engine.roster import Roster
from argand.engine.state.snapshot import CheckpointError, StoredMapGroup
from argand.model.settings import ModelSettings
from argand.readings.batch import Batch


class MapGroup:
    def __init__(self, name: str, most_kinds: int) -> None:
        self.name, self.roster = name, Roster(most_kinds)
        self.mappers: dict[MachineKind, Mapper] = {}

    def __iter__(self) -> Iterator[Mapper]:
        return iter(self.mappers.values())

    @classmethod
    def restore(cls, name: str, most_kinds: int, settings: ModelSettings, stored: StoredMapGroup) -> "MapGroup":
        group = cls(name, most_kinds)
        group.roster = Roster(most_kinds, stored.roster)
        if not stored.maps or [kind.layout for kind in group.roster.kinds] != [each.layout for each in stored.maps]:
            raise CheckpointError("its maps do not match their kinds of machine")
        for kind, each in zip(group.roster.kinds, stored.maps, strict=True):
            group.mappers[kind] = Mapper.restore(name, settings, each)
        return group

    def holding(self, key: str | None) -> list[Mapper]:
        """Return the maps that have had a reading with this key. The one that has had most is first."""
        mappers = [mapper for mapper in self if key in mapper.fleet.known.rows]
        return sorted(mappers, key=lambda each: -each.fleet.sightings(key)) if len(mappers) > 1 else mappers

    def fleet_of(self, map_id: str) -> Fleet:
        return next(mapper.fleet for mapper in self if mapper.id == map_id)

    def main(self) -> Mapper:
        return max(self, key=lambda mapper: mapper.model.seen)

    def has_only_gained_kinds(self) -> bool:
        """Say whether every existing map still has its kind on the roster, with the same sensors."""
        return all(kind in self.roster.kinds and kind.layout is mapper.layout for kind, mapper in self.mappers.items())

    def add_map(self, kind: MachineKind, first: Batch, settings: ModelSettings, salt: str) -> None:
        while (map_id := new_map_id(settings, salt, first)) in [mapper.id for mapper in self]:
            salt = map_id
        self.mappers[kind] = Mapper(self.name, map_id, kind.layout, settings)

    def follow_roster(self, ts: int | None, output: Output) -> list[Mapper]:
        """Give each map its kind's present sensors. Retire and return those whose kinds have gone."""
        gone = [self.mappers.pop(kind) for kind in list(self.mappers) if kind not in self.roster.kinds]
        for mapper in gone:
            mapper.retire(ts, output)
        for kind, mapper in self.mappers.items():
            if mapper.layout is not kind.layout:
                mapper.rearrange(kind.layout, ts, output)
        self.roster.has_changed = False
        return gone

    def drop_sensors(self, mapper: Mapper, sensors: list[str], ts: int | None, output: Output) -> None:
        """Drop the named sensors from a map, but never all of them. A map of lists keeps its length."""
        suffix, gone = ".re" if mapper.layout.is_complex else "", set(sensors)
        names = [name for name in mapper.layout.names or () if name + suffix in gone]
        self.roster.drop_sensors(next(kind for kind, each in self.mappers.items() if each is mapper), names)
        self.follow_roster(ts, output)
