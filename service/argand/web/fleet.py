"""Every machine and alarm of this replica, ranked. With a map for each key, that is a walk over every map."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from argand.engine.results import STATUSES, Status
from argand.engine.view import EngineView, FleetStatus
from argand.machines.alerts import Alert

MapFleets = dict[str, tuple[FleetStatus, dict[int, str]]]  # by map id, with the names of its clusters
Standing = tuple[bool, int]


@dataclass(frozen=True)
class FleetSnapshot:
    keys: list[str | None]
    novelties: NDArray[np.float64]
    statuses: NDArray[np.int8]
    modes: NDArray[np.int64]
    maps: list[str]  # the id of each machine's
    worst_first: list[int]  # places in those above
    open: list[Alert]  # newest first
    cluster_names: dict[str, dict[int, str]]  # by map id

    def count(self, status: Status) -> int:
        return int(np.count_nonzero(self.statuses == STATUSES.index(status)))


class ShardFleets(NamedTuple):
    maps: MapFleets
    keyless: Standing


def standing(view: EngineView, key: str | None) -> Standing:
    """Rank a shard as the one to show a machine from. Only the keyless stream can be on several.

    One with an open incident comes first, and then the one that has had the most readings.
    """
    if (found := view.map_holding(key)) is None:
        return False, -1
    return any(alert.key == key for alert in view.open_incidents()), found.machine(key).seen


def fleets_of(view: EngineView) -> ShardFleets:
    return ShardFleets({each.id: (each.fleet(), each.cluster_names()) for each in view.maps()}, standing(view, None))


def rank(shards: Sequence[ShardFleets]) -> FleetSnapshot:
    shown = max(shards, key=lambda shard: shard.keyless, default=None)
    maps = [
        (map_id, fleet if shard is shown else _without_keyless(fleet), names)
        for shard in shards
        for map_id, (fleet, names) in shard.maps.items()
    ]
    fleets = [fleet for _, fleet, _ in maps]
    novelties = np.concatenate([np.zeros(0), *(fleet.novelties for fleet in fleets)])
    statuses = np.concatenate([np.zeros(0, np.int8), *(fleet.statuses for fleet in fleets)])
    return FleetSnapshot(
        [key for fleet in fleets for key in fleet.keys],
        novelties,
        statuses,
        np.concatenate([np.zeros(0, np.int64), *(fleet.modes for fleet in fleets)]),
        [map_id for map_id, fleet, _ in maps for _ in fleet.keys],
        np.lexsort((-novelties * (statuses > 0), -statuses)).tolist(),  # warming machines keep their order
        newest_first(alert for fleet in fleets for alert in fleet.open),
        {map_id: names for map_id, _, names in maps},
    )


def newest_first(alerts: Iterable[Alert]) -> list[Alert]:
    return sorted(alerts, key=lambda alert: alert.since or 0, reverse=True)


def _without_keyless(fleet: FleetStatus) -> FleetStatus:
    """Leave out the keyless stream's row, and keep its incidents."""
    if None not in fleet.keys:
        return fleet
    own = np.array([key is not None for key in fleet.keys])
    keys: list[str | None] = [key for key in fleet.keys if key is not None]
    return FleetStatus(keys, fleet.novelties[own], fleet.statuses[own], fleet.modes[own], fleet.open)
