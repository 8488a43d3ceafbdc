"""What the live map asks for, as plain data. Every list in an answer has a bound."""

import heapq
import time
from collections.abc import Sequence
from itertools import chain, islice
from operator import itemgetter

from msgspec.structs import asdict, replace

from argand.engine.logbook import closing_order
from argand.engine.results import STATUSES, Result
from argand.engine.view import EngineView, MapView
from argand.machines.alerts import Alert
from argand.telemetry.committed import Answer, Question
from argand.telemetry.stats import ServiceStats
from argand.web import drawings
from argand.web.drawings import Json
from argand.web.fleet import FleetSnapshot, Standing, fleets_of, newest_first, rank, standing
from argand.web.machine import MAX_SENSORS, describe_machine, named_cluster
from argand.web.response_cache import ResponseCache
from argand.web.search import matcher

MAX_MACHINES = 100
MAX_OPEN_ALARMS = 50
INCIDENTS_A_PAGE = 20
MAX_POINTS = 1200
MAX_MAPS = 20  # profiling a map takes about a millisecond, and the stream waits meanwhile
FLEET_REUSE_S_A_MAP = 0.0005  # about a hundred times as long as looking at a map's machines takes
NO_PLANE: Json = {
    "map": None,
    "key": None,
    "grid_limit": 1,
    "points": [],
    "density": {"cell": 1, "cells": []},
    "clusters": [],
}


class LiveMap:
    def __init__(self, stats: ServiceStats, cache: ResponseCache, simulated: bool, ctl_options: Sequence[str]) -> None:
        self._stats, self._cache, self._simulated, self._ctl_options = stats, cache, simulated, ctl_options
        self._last_fleet: FleetSnapshot | None = None
        self._fleet_stale_at_s, self._fleet_shards = 0.0, list[int]()

    async def overview(self) -> Json:
        stats, fleet = self._stats, await self._fleet()
        state, shards, lost = self._state(fleet), sorted(stats.shards), list(stats.lost_shards.values())
        opened = newest_first(chain(fleet.open, *(shard.open_alerts for shard in lost)))
        return {
            "state": state,
            "simulated": self._simulated,
            "ctl_options": self._ctl_options,
            "shards": shards,
            "shard_count": stats.shard_count,
            "lost_ts": min((round(1000 * shard.time_s) for shard in lost), default=None),
            "clock_s": time.monotonic(),
            "messages": dict(stats.messages),
            "map_error": stats.map_error,
            "lag": stats.lag,
            "machines": {"total": len(fleet.keys)} | {status: fleet.count(status) for status in STATUSES},
            "alarms": {
                "open_count": len(opened),
                "open": await self._as_now(opened[:MAX_OPEN_ALARMS]),
                "closed": (await self.incidents(None, None))["closed"],
            },
        }

    async def incidents(self, key: str | None, page: str | None) -> Json:
        """The closed ones, newest first, of one machine or of all."""
        start = INCIDENTS_A_PAGE * (_number(page) or 0)

        def closed_in(view: EngineView) -> list[Alert]:
            return [alert for alert in view.closed_incidents() if key is None or alert.key == key]

        closed = await self._ask(closed_in)
        merged = heapq.merge(*closed, key=closing_order, reverse=True)
        count = sum(map(len, closed))
        shown = list(islice(merged, start, start + INCIDENTS_A_PAGE))
        return {"count": count, "pages": -(-count // INCIDENTS_A_PAGE), "closed": shown}

    async def incident(self, incident: str | None) -> Json | None:
        if record := await self._first(lambda view: view.incident_record(incident or "")):
            return drawings.incident(replace(record, alert=(await self._as_now([record.alert]))[0]))
        return None

    async def machines(self, text: str | None, map_id: str | None, mode: str | None) -> Json:
        fleet = await self._fleet()
        places = fleet.worst_first
        if text:
            grade = matcher(text)
            grades = await self._cache.in_slices(grade(key or "") for key in fleet.keys)
            places = sorted(filter(grades.__getitem__, places), key=grades.__getitem__, reverse=True)
        if (number := _number(mode)) is not None:
            places = [place for place in places if fleet.modes[place] == number and map_id in (None, fleet.maps[place])]
        latest = {result.key: result for result in self._stats.sampler.sample()}
        return {
            "matches": len(places),
            "machines": [
                {
                    "key": fleet.keys[place],
                    "novelty": round(float(fleet.novelties[place]), 3),
                    "status": STATUSES[fleet.statuses[place]],
                    "cluster": _cluster_of(latest.get(fleet.keys[place]), fleet),
                    "mode": named_cluster(int(fleet.modes[place]), fleet.cluster_names[fleet.maps[place]]),
                }
                for place in places[:MAX_MACHINES]
            ],
        }

    async def machine(self, key: str | None, sensor: str | None) -> Json | None:
        def describe(view: EngineView) -> tuple[Standing, Json | None]:
            found, trail = view.map_holding(key), self._stats.sampler.trail
            return standing(view, key), describe_machine(found, key, sensor, trail(key)) if found else None

        _, machine = max(await self._ask(describe), key=itemgetter(0), default=(None, None))
        if machine:  # the overview has only the newest alarms
            machine["open"] = await self._as_now([alert for alert in (await self._fleet()).open if alert.key == key])
        return machine

    async def plane(self, key: str | None, map_id: str | None, cluster: str | None) -> Json:
        """The map with that id or that key. With neither, it is one with an alarm, or else the first."""

        async def first(choose: Question[MapView | None]) -> Json | None:
            def draw(view: EngineView) -> Json | None:
                return self._plane(view, found, _number(cluster)) if (found := choose(view)) else None

            return await self._first(draw)

        if map_id is not None:
            return await first(lambda view: next((m for m in view.maps() if m.id == map_id), None)) or NO_PLANE
        plane = await first(lambda view: view.map_holding(key))
        if key is not None:  # a shared map is any key's, but another machine's own is not
            return plane or await first(lambda view: view.map_for(key)) or NO_PLANE
        if plane is None and (alarms := (await self._fleet()).open):
            plane = await first(lambda view: view.map_holding(alarms[0].key))
        return plane or await first(lambda view: next((view.map_for(m.name) for m in view.maps()), None)) or NO_PLANE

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

    async def _as_now(self, alerts: list[Alert]) -> list[Alert]:
        by_shard = await self._ask(lambda view: [view.as_now(alert) for alert in alerts])
        return [next(filter(None, versions)) for versions in zip(*by_shard, alerts, strict=True)]

    async def _fleet(self) -> FleetSnapshot:
        shards = sorted(self._stats.shards)
        if self._last_fleet is None or time.monotonic() >= self._fleet_stale_at_s or shards != self._fleet_shards:
            self._last_fleet, self._fleet_shards = rank(await self._ask(fleets_of)), shards
            self._fleet_stale_at_s = time.monotonic() + FLEET_REUSE_S_A_MAP * len(self._last_fleet.cluster_names)
        return self._last_fleet

    def _state(self, fleet: FleetSnapshot) -> str:
        if not (stats := self._stats).shards:
            return f"no_{stats.waits_for}" if stats.waits_for else "standby" if stats.ready else "starting"
        if not fleet.keys:
            return "empty"
        return "warming" if fleet.count("warming") == len(fleet.keys) else "live"

    def _plane(self, view: EngineView, found: MapView, chosen_cluster: int | None) -> Json:
        sampler, is_per_key = self._stats.sampler, view.settings.map_per == "key"
        results = [r for r in (sampler.trail(found.name) if is_per_key else sampler.sample()) if r.map == found.id]
        return {
            "map": found.id,
            "key": found.name if is_per_key else None,
            "learning": found.is_learning,
            "grid_limit": view.model.grid_limit,
            "points": [drawings.point(result) for result in results[-MAX_POINTS:]],
            "density": drawings.density(results, view.model.grid_spacing, view.model.grid_limit),
            "clusters": [
                drawings.cluster(p, None if p.id == chosen_cluster else MAX_SENSORS) for p in found.profiles()
            ],
        }


def _cluster_of(result: Result | None, fleet: FleetSnapshot) -> Json | None:
    if result is None or result.map not in fleet.cluster_names:
        return None
    return named_cluster(result.cluster, fleet.cluster_names[result.map])


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) < 16 else None
