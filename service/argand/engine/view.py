"""A view reads an engine as it is now, and never changes it. The caller may keep or change what a view returns."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from argand.engine.mapper import Mapper
from argand.engine.maps import Maps
from argand.engine.modes import ModeChange
from argand.engine.profiles import Profile
from argand.engine.results import ClusterChange
from argand.engine.settings import EngineSettings
from argand.engine.state.snapshot import IncidentRecord
from argand.machines.alerts import Alert, subjects_of
from argand.machines.feed import FeedTime
from argand.machines.labels import Label
from argand.machines.mutes import Mute
from argand.machines.reasons import with_latest_values
from argand.machines.transforms.columns import LEVEL, TYPE_NAMES
from argand.model.map.online_map import Placements
from argand.model.novelty.verdicts import MachineSnapshot
from argand.model.settings import ModelSettings
from argand.readings.columns import Readings
from argand.readings.reading import Entry, Layout, Reading


class Totals(NamedTuple):
    maps: int
    clusters: int
    machines: int
    open_alarms: int
    has_keyless: bool  # The keyless stream is one of the machines.
    are_maps_shared: bool  # Any other shard of the service has the same maps.


class FleetStatus(NamedTuple):
    """These are the machines of one map. Every field but `open` has an item for each key."""

    keys: list[str | None]
    novelties: NDArray[np.float64]
    statuses: NDArray[np.int8]
    modes: NDArray[np.int64]
    open: list[Alert]


class MapView:
    def __init__(self, maps: Maps, mapper: Mapper) -> None:
        self._mapper, self._group, self._clocks = mapper, maps.map_groups[mapper.name], maps.clocks
        self.name, self.id, self.is_learning = mapper.name, mapper.id, maps.is_learning(mapper.name)

    @property
    def layout(self) -> Layout:
        return self._mapper.layout

    @property
    def readings_learned(self) -> int:
        return self._mapper.model.seen

    def sensor_types(self) -> dict[str, str]:
        """Return the type of each sensor that is a total or an angle."""
        types = zip(self._mapper.fleet.sensors.names, self._mapper.fleet.types.columns.types, strict=True)
        return {name: TYPE_NAMES[each] for name, each in types if each != LEVEL}

    def profiles(self) -> list[Profile]:
        return self._mapper.profiles()

    def cluster_names(self) -> dict[int, str]:
        return dict(self._mapper.cluster_names)

    def cluster_changes(self) -> list[ClusterChange]:
        return list(self._mapper.changes)

    def stays(self) -> list[ModeChange]:
        """Return each machine's time in its present mode, as if that ended now."""
        return self._mapper.stays()

    def fleet(self) -> FleetStatus:
        """Return the map's machines. One that is on several maps is listed with only one of them."""
        fleet, group = self._mapper.fleet, self._group
        keys, (novelties, statuses) = list(fleet.known.rows), fleet.conditions()
        modes = fleet.modes.machines.array["mode"].astype(np.int64)
        if len(group.mappers) > 1:
            own = [place for place, key in enumerate(keys) if _map_to_show(group.holding(key), key) is self._mapper]
            keys, novelties, statuses, modes = [keys[place] for place in own], novelties[own], statuses[own], modes[own]
        return FleetStatus(keys, novelties, statuses, modes, fleet.incidents.open_alerts())

    def machine(self, key: str | None) -> MachineSnapshot:
        return self._mapper.fleet.describe(key)

    def time_ms(self, key: str | None) -> float | None:
        """Return the time of a machine's latest reading, if its readings have times."""
        return None if math.isnan(time_ms := self._clocks.time_ms(self._mapper, key)) else time_ms

    def open_with_latest_values(self, key: str | None) -> list[Alert]:
        """Return a machine's open incidents with their sensors' latest values."""
        fleet = self._mapper.fleet
        alerts = filter(None, map(fleet.incidents.open_alert, subjects_of(key)))
        return [with_latest_values(alert, fleet.describe(key), fleet.sensors) for alert in alerts]

    def mutes(self) -> list[Mute]:
        return self._mapper.fleet.mutes.all()

    def locate(self, rows: NDArray[np.float64], key: str | None) -> Placements:
        return self._mapper.locate(rows, key)

    def score(self, rows: NDArray[np.float64], key: str | None) -> NDArray[np.float64]:
        """Return the novelty that each row would have as that key's next reading."""
        return self._mapper.fleet.score(rows, key)

    def locate_landmarks(self) -> Placements:
        return self._mapper.model.locate_landmarks()

    def field_weights(self) -> NDArray[np.complex128] | None:
        return self._mapper.model.field_weights()


class EngineView:
    def __init__(self, maps: Maps) -> None:
        self._maps = maps

    @property
    def model(self) -> ModelSettings:
        return self._maps.model

    @property
    def settings(self) -> EngineSettings:
        return self._maps.settings

    @property
    def map_count(self) -> int:
        return sum(len(group.mappers) for group in self._maps.map_groups.values())

    @property
    def map_group_count(self) -> int:
        return len(self._maps.map_groups)

    def new_map_groups(self, entries: Iterable[Entry]) -> int:
        """Return how many map groups these entries would add."""
        keys = entries.labels.key if isinstance(entries, Readings) else [e.key for e in entries if type(e) is Reading]
        names = set(map(self._maps.name_for, set(keys)))
        return min(len(names - self._maps.map_groups.keys()), self.settings.max_keys - self.map_group_count)

    def maps(self) -> Iterator[MapView]:
        """Return every map, with the oldest first."""
        return (MapView(self._maps, mapper) for mapper in self._maps.mappers())

    def map_for(self, key: str | None) -> MapView | None:
        """Return the map that has this key, or else the largest that it could go to."""
        group = self._maps.map_group_for(key)
        return self.map_holding(key) or (MapView(self._maps, group.main()) if group else None)

    def map_holding(self, key: str | None) -> MapView | None:
        """Return a map that has had a reading with this key."""
        mapper = _map_to_show(self._maps.holding(key), key)
        return MapView(self._maps, mapper) if mapper else None

    def incident_records(self) -> dict[str, IncidentRecord]:
        return dict(self._maps.recent.records)

    def open_incidents(self) -> list[Alert]:
        return [alert for mapper in self._maps.mappers() for alert in mapper.fleet.incidents.open_alerts()]

    def labels(self) -> list[Label]:
        return list(self._maps.labels.numbered.values())

    def feed_patience_ms(self) -> float:
        """Return how long the whole feed may now be quiet before that is an outage."""
        return self._maps.clocks.feed.patience_ms()

    def feed_times(self) -> dict[int, FeedTime]:
        """Return how far the machines of each partition have come."""
        return self._maps.clocks.feed.times()

    def sole_machine_ms(self) -> float | None:
        """Return the time of the latest reading, if there is only one machine and it can be found silent."""
        expected = self._maps.clocks.feed.expected()
        return float(expected.time_ms.max()) if len(expected) and len(self._maps.residents()) == 1 else None

    def totals(self) -> Totals:
        mappers = list(self._maps.mappers())
        return Totals(
            maps=len(mappers),
            clusters=sum(mapper.model.cluster_count for mapper in mappers),
            machines=len(self._maps.residents()),
            open_alarms=sum(len(mapper.fleet.incidents.open_alerts()) for mapper in mappers),
            has_keyless=None in self._maps.residents(),
            are_maps_shared=self.settings.map_per == "topic",
        )


def _map_to_show(holding: list[Mapper], key: str | None) -> Mapper | None:
    """Return a map on which the machine has an open incident, or else the one that has most of its readings."""
    return max(holding, key=lambda mapper: mapper.fleet.incidents.has_open(key), default=None)
