"""Reads an engine as it is now, and never changes it. What a view returns is the caller's own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from argand.engine.alerts import Alert
from argand.engine.layout import sensor_names
from argand.engine.maps import Maps
from argand.engine.modes import ModeChange
from argand.engine.profiles import Profile
from argand.engine.results import ClusterChange
from argand.engine.settings import EngineSettings
from argand.model.map.online_map import Placements
from argand.model.novelty.protocol import MachineSnapshot
from argand.model.settings import ModelSettings
from argand.readings.reading import Layout


class Totals(NamedTuple):
    maps: int
    clusters: int
    machines: int
    open_alarms: int


class FleetStatus(NamedTuple):
    """The machines of one map. The first three run in the same order."""

    keys: list[str | None]
    novelties: NDArray[np.float64]
    statuses: NDArray[np.int8]
    open: list[Alert]
    recent: list[Alert]  # oldest first


class MapView:
    def __init__(self, maps: Maps, name: str) -> None:
        self._mapper = maps.mappers[name]
        self.name, self.id, self.is_learning = name, self._mapper.id, maps.is_learning(name)
        self.layout: Layout = self._mapper.layout
        self.is_settled = self._mapper.is_settled

    @property
    def readings_learned(self) -> int:
        return self._mapper.model.seen

    def sensor_names(self) -> list[str]:
        return sensor_names(self.layout)

    def profiles(self) -> list[Profile]:
        return self._mapper.profiles()

    def cluster_names(self) -> dict[int, str]:
        return dict(self._mapper.cluster_names)

    def cluster_changes(self) -> list[ClusterChange]:
        return list(self._mapper.changes)

    def stays(self) -> list[ModeChange]:
        """Each machine's time in its present mode, as if that ended now."""
        return self._mapper.stays()

    def fleet(self) -> FleetStatus:
        fleet = self._mapper.fleet
        novelties, statuses = fleet.detector.novelties(), fleet.statuses()
        return FleetStatus(
            list(fleet.indices), novelties, statuses, list(fleet.incidents.open.values()), list(fleet.incidents.recent)
        )

    def machine(self, key: str | None) -> MachineSnapshot:
        return self._mapper.fleet.describe(key)

    def locate(self, rows: NDArray[np.float64], key: str | None) -> Placements:
        return self._mapper.locate(rows, key)

    def score(self, rows: NDArray[np.float64], key: str | None) -> NDArray[np.float64]:
        """The novelty that each row would have as that key's next reading."""
        return self._mapper.fleet.score(rows, key)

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
        return len(self._maps.mappers)

    def maps(self) -> Iterator[MapView]:
        """Oldest first."""
        return (MapView(self._maps, name) for name in self._maps.mappers)

    def map_for(self, key: str | None) -> MapView | None:
        """The map that a reading with this key would go to, if it exists."""
        name = self._maps.name_for(key)
        return MapView(self._maps, name) if name in self._maps.mappers else None

    def map_holding(self, key: str | None) -> MapView | None:
        """The map that has had a reading with this key."""
        return None if self._maps.holding(key) is None else self.map_for(key)

    def totals(self) -> Totals:
        mappers = self._maps.mappers.values()
        return Totals(
            maps=len(mappers),
            clusters=sum(mapper.model.cluster_count for mapper in mappers),
            machines=sum(len(mapper.fleet.indices) for mapper in mappers),
            open_alarms=sum(len(mapper.fleet.incidents.open) for mapper in mappers),
        )
