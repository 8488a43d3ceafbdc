"""`Service` holds the settings, the cluster and the counters that every shard of a replica shares."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from argand.engine.settings import EngineSettings
from argand.engine.state.snapshot import Snapshot
from argand.kafka.ports import Cluster
from argand.kafka.runtime.faults import Faults
from argand.kafka.settings import RegistrySettings, ServiceSettings
from argand.model.settings import ModelSettings
from argand.readings.settings import ReadingSettings
from argand.telemetry.stats import ServiceStats


@dataclass(frozen=True)
class Service:
    cluster: Cluster
    settings: ServiceSettings
    model: ModelSettings
    engine: EngineSettings
    fields: ReadingSettings
    seed: Snapshot | None = None  # the maps from --checkpoint
    stats: ServiceStats = field(default_factory=ServiceStats)
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    registry: RegistrySettings = field(default_factory=RegistrySettings)
    clock_s: Callable[[], float] = time.time  # the wall clock that readings' times are compared with
    _faults: dict[int, Faults] = field(default_factory=dict)

    def faults_of(self, shard: int) -> Faults:
        return self._faults.setdefault(shard, Faults(f"shard {shard}", self.stats))
