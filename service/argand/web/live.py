"""What the live map asks for, as plain data. Every list in an answer has a bound."""

import time
from itertools import islice
from typing import Any

import numpy as np
from msgspec.structs import asdict

from argand.engine.profiles import Profile
from argand.engine.results import STATUSES, Result
from argand.engine.view import EngineView, MapView
from argand.telemetry.committed import Answer, Question
from argand.telemetry.stats import ServiceStats
from argand.web.fleet import FleetSnapshot, fleets_of, rank
from argand.web.response_cache import ResponseCache

MAX_MACHINES = 100
MAX_OPEN_ALARMS = 50
MAX_POINTS = 1200
MAX_SENSORS = 40
MAX_MAPS = 20  # profiling a map takes about a millisecond, and the stream waits meanwhile
FLEET_REUSE_S_A_MAP = 0.0005  # about a hundred times as long as looking at a map's machines takes
DENSITY_CELLS = 50  # from the origin to the grid's limit, if the grid is that fine

Json = dict[str, Any]


class LiveMap:
    def __init__(self, stats: ServiceStats, cache: ResponseCache, simulated: bool) -> None:
        self._stats, self._cache, self._simulated = stats, cache, simulated
        self._last_fleet: FleetSnapshot | None = None
        self._fleet_stale_at_s = 0.0

    async def overview(self) -> Json:
        stats, fleet = self._stats, await self._fleet()
        return {
            "state": self._state(fleet),
            "simulated": self._simulated,
            "shards": sorted(stats.shards),
            "shard_count": stats.shard_count,
            "clock_s": time.monotonic(),
            "messages": dict(stats.messages),
            "map_error": stats.map_error,
            "lag": stats.lag,
            "machines": {"total": len(fleet.keys)} | {status: fleet.count(status) for status in STATUSES},
            "alarms": {"open_count": len(fleet.open), "open": fleet.open[:MAX_OPEN_ALARMS], "closed": fleet.closed},
        }

    async def machines(self, search: str) -> Json:
        fleet, search = await self._fleet(), search.casefold()
        places = fleet.worst_first
        if search:
            places = [place for place in places if search in (fleet.keys[place] or "").casefold()]
        latest = {result.key: result for result in self._stats.sampler.sample()}
        return {
            "matches": len(places),
            "machines": [
                {
                    "key": fleet.keys[place],
                    "novelty": round(float(fleet.novelties[place]), 3),
                    "status": STATUSES[fleet.statuses[place]],
                    "cluster": _cluster_of(latest.get(fleet.keys[place]), fleet),
                }
                for place in places[:MAX_MACHINES]
            ],
        }

    async def machine(self, key: str | None) -> Json | None:
        return await self._first(lambda view: self._machine(found, key) if (found := view.map_holding(key)) else None)

    async def plane(self, key: str | None) -> Json:
        """The map that has `key`, or else one with an alarm, or else the first."""

        def plane_of(choose: Question[MapView | None]) -> Question[Json | None]:
            return lambda view: self._plane(view, found) if (found := choose(view)) else None

        plane = await self._first(plane_of(lambda view: view.map_holding(key)))
        if plane is None and (alarms := (await self._fleet()).open):
            plane = await self._first(plane_of(lambda view: view.map_holding(alarms[0].key)))
        if plane is None:
            name = await self._first(lambda view: next((each.name for each in view.maps()), None))
            plane = await self._first(plane_of(lambda view: view.map_for(name)))
        density = {"cell": 1, "cells": []}
        return plane or {"map": None, "key": None, "grid_limit": 1, "points": [], "density": density, "clusters": []}

    async def clusters(self, key: str | None) -> Json:
        """The first few maps of this replica, or the one that has `key`."""
        shown: dict[str, tuple[list[Json], list[Json]]] = {}

        def show_maps(view: EngineView) -> tuple[bool, int]:
            for each in islice(
                view.maps() if key is None else filter(None, [view.map_for(key)]), MAX_MAPS - len(shown)
            ):
                clusters = [{"key": each.name or None, **asdict(profile)} for profile in each.profiles()]
                shown[each.id] = clusters, [{"map": each.id, **asdict(change)} for change in each.cluster_changes()]
            return view.settings.map_per == "topic", view.map_count

        counts = await self._ask(show_maps)
        is_shared = any(is_shared for is_shared, _ in counts)  # then each shard has a copy of the same maps
        sizes = [count for _, count in counts]
        return {
            "maps": max(sizes) if is_shared else sum(sizes),
            "clusters": [cluster for clusters, _ in shown.values() for cluster in clusters],
            "changes": [change for _, changes in shown.values() for change in changes],
        }

    async def _ask(self, question: Question[Answer]) -> list[Answer]:
        with self._cache.waiting():
            return await self._stats.ask(self._cache.charged(question))

    async def _first(self, question: Question[Answer | None]) -> Answer | None:
        return next((answer for answer in await self._ask(question) if answer is not None), None)

    async def _fleet(self) -> FleetSnapshot:
        if self._last_fleet is None or time.monotonic() >= self._fleet_stale_at_s:
            self._last_fleet = rank(await self._ask(fleets_of))
            self._fleet_stale_at_s = time.monotonic() + FLEET_REUSE_S_A_MAP * len(self._last_fleet.cluster_names)
        return self._last_fleet

    def _state(self, fleet: FleetSnapshot) -> str:
        if not self._stats.shards:
            return "standby" if self._stats.ready else "starting"
        if not fleet.keys:
            return "empty"
        return "warming" if fleet.count("warming") == len(fleet.keys) else "live"

    def _machine(self, found: MapView, key: str | None) -> Json:
        machine, names = found.machine(key), found.sensor_names()
        oddest = np.argsort(-np.nan_to_num(machine.strangeness), kind="stable")[:MAX_SENSORS]
        return {
            "key": key,
            "map": found.id,
            "novelty": float(machine.novelty),
            "status": STATUSES[machine.status],
            "seen": int(machine.seen),
            "sensor_count": len(names),
            "sensors": [
                {
                    "sensor": names[j],
                    "value": float(machine.values[j]),
                    "usual": float(machine.usual[j]),
                    "strangeness": float(machine.strangeness[j]),
                }
                for j in sorted(oddest.tolist())
            ],
            "trail": [_point(result) for result in self._stats.sampler.trail(key) if result.map == found.id],
        }

    def _plane(self, view: EngineView, found: MapView) -> Json:
        sampler, is_per_key = self._stats.sampler, view.settings.map_per == "key"
        results = [r for r in (sampler.trail(found.name) if is_per_key else sampler.sample()) if r.map == found.id]
        return {
            "map": found.id,
            "key": found.name if is_per_key else None,
            "learning": found.is_learning,
            "grid_limit": view.model.grid_limit,
            "points": [_point(result) for result in results[-MAX_POINTS:]],
            "density": _density(results, view.model.grid_spacing, view.model.grid_limit),
            "clusters": [_shortened(profile) for profile in found.profiles()],
        }


def _cluster_of(result: Result | None, fleet: FleetSnapshot) -> Json | None:
    if result is None or result.cluster is None or result.map not in fleet.cluster_names:
        return None
    return {"id": result.cluster, "name": fleet.cluster_names[result.map].get(result.cluster)}


def _point(result: Result) -> Json:
    return {
        "re": result.re,
        "im": result.im,
        "cluster": result.cluster,
        "novelty": result.novelty,
        "status": result.status,
    }


def _density(results: list[Result], spacing: float, limit: float) -> Json:
    """Counts by square cell. Each cell holds the same number of grid points, or stripes would show."""
    steps = max(1, round(limit / DENSITY_CELLS / spacing))
    res, ims = (
        np.rint(np.array(values) / spacing) // steps for values in ([r.re for r in results], [r.im for r in results])
    )
    cells, counts = np.unique(res + 1j * ims, return_counts=True)
    centres = ((cells * steps + (steps - 1) / 2 * (1 + 1j)) * spacing).round(12)
    rows = zip(centres.real.tolist(), centres.imag.tolist(), counts.tolist(), strict=True)
    return {"cell": steps * spacing, "cells": list(rows)}


def _shortened(profile: Profile) -> Json:
    centre, spread = (dict(islice(values.items(), MAX_SENSORS)) for values in (profile.centre, profile.spread))
    return asdict(profile) | {"centre": centre, "spread": spread}
