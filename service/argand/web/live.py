"""What the live map asks for, as plain data. Every list in an answer has a bound."""

import time
from itertools import islice
from typing import Any

import numpy as np
from msgspec.structs import asdict

from argand.engine.activity import Activity
from argand.engine.engine import WHOLE_TOPIC, Engine
from argand.engine.layout import sensor_names
from argand.engine.mapper import Mapper
from argand.engine.profiles import Profile, profiles
from argand.engine.results import Result
from argand.web.census import STATUSES, Census, take_census

MAX_MACHINES = 100
MAX_OPEN_ALARMS = 50
MAX_POINTS = 1200
MAX_SENSORS = 40
DENSITY_CELLS = 50  # from the origin to the grid's limit, if the grid is that fine

Json = dict[str, Any]


class LiveMap:
    def __init__(self, activity: Activity, simulated: bool) -> None:
        self._activity, self._simulated = activity, simulated
        self._last_census: Census | None = None

    def overview(self) -> Json:
        activity, census = self._activity, self._census()
        return {
            "state": self._state(census),
            "simulated": self._simulated,
            "shards": sorted(activity.engines),
            "shard_count": activity.shard_count,
            "clock_s": time.monotonic(),
            "messages": dict(activity.messages),
            "map_error": activity.map_error,
            "lag": sum(activity.lag_by_shard.values()) if activity.lag_by_shard else None,
            "machines": {"total": len(census.keys)} | {status: census.count(status) for status in STATUSES},
            "alarms": {"open_count": len(census.open), "open": census.open[:MAX_OPEN_ALARMS], "closed": census.closed},
        }

    def machines(self, search: str) -> Json:
        census, search = self._census(), search.casefold()
        places = census.worst_first
        if search:
            places = [place for place in places if search in (census.keys[place] or "").casefold()]
        latest = {result.key: result for result in self._activity.sampler.sample()}
        return {
            "matches": len(places),
            "machines": [
                {
                    "key": census.keys[place],
                    "novelty": round(float(census.novelties[place]), 3),
                    "status": STATUSES[census.statuses[place]],
                    "cluster": self._cluster_of(latest.get(census.keys[place])),
                }
                for place in places[:MAX_MACHINES]
            ],
        }

    def machine(self, key: str | None) -> Json | None:
        if (found := self._find(key)) is None:
            return None
        _, _, mapper = found
        glance, names = mapper.machines.glance(key), sensor_names(mapper.layout)
        oddest = np.argsort(-np.nan_to_num(glance.strangeness), kind="stable")[:MAX_SENSORS]
        return {
            "key": key,
            "map": mapper.id,
            "novelty": float(glance.novelty),
            "status": STATUSES[glance.status],
            "seen": int(glance.seen),
            "sensor_count": len(names),
            "sensors": [
                {
                    "sensor": names[j],
                    "value": float(glance.values[j]),
                    "usual": float(glance.usual[j]),
                    "strangeness": float(glance.strangeness[j]),
                }
                for j in sorted(oddest.tolist())
            ],
            "trail": [_point(result) for result in self._activity.sampler.trail(key) if result.map == mapper.id],
        }

    def plane(self, key: str | None) -> Json:
        """The map that has `key`, or else one with an alarm, or else the first."""
        found = self._find(key) or self._any_map()
        if found is None:
            density = {"cell": 1, "cells": []}
            return {"map": None, "key": None, "grid_limit": 1, "points": [], "density": density, "clusters": []}
        engine, name, mapper = found
        sampler, is_per_key = self._activity.sampler, engine.settings.map_per == "key"
        results = [r for r in (sampler.trail(name) if is_per_key else sampler.sample()) if r.map == mapper.id]
        return {
            "map": mapper.id,
            "key": name if is_per_key else None,
            "learning": not (engine.settings.frozen or name in engine.paused),
            "grid_limit": engine.model.grid_limit,
            "points": [_point(result) for result in results[-MAX_POINTS:]],
            "density": _density(results, engine.model.grid_spacing, engine.model.grid_limit),
            "clusters": [_shortened(profile) for profile in profiles(mapper)],
        }

    def _census(self) -> Census:
        if self._last_census is None or time.monotonic() >= self._last_census.stale_at_s:
            self._last_census = take_census(self._activity)
        return self._last_census

    def _state(self, census: Census) -> str:
        if not self._activity.engines:
            return "standby" if self._activity.ready else "starting"
        if not census.keys:
            return "empty"
        return "warming" if census.count("warming") == len(census.keys) else "live"

    def _find(self, key: str | None) -> tuple[Engine, str, Mapper] | None:
        for engine in self._activity.engines.values():
            name = key if engine.settings.map_per == "key" else WHOLE_TOPIC
            if name is not None and (mapper := engine.mappers.get(name)) and key in mapper.machines.slots:
                return engine, name, mapper
        return None

    def _any_map(self) -> tuple[Engine, str, Mapper] | None:
        if (alarms := self._census().open) and (found := self._find(alarms[0].key)):
            return found
        engines = self._activity.engines.values()
        return next(((engine, *entry) for engine in engines for entry in engine.mappers.items()), None)

    def _cluster_of(self, result: Result | None) -> Json | None:
        if result is None or result.cluster is None or (found := self._find(result.key)) is None:
            return None
        _, _, mapper = found
        return (
            {"id": result.cluster, "name": mapper.cluster_names.get(result.cluster)}
            if result.map == mapper.id
            else None
        )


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
