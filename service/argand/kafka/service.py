"""What every shard of a replica shares."""

import asyncio
from dataclasses import dataclass, field

from argand.engine.activity import Activity
from argand.engine.checkpoint import Checkpoint
from argand.engine.settings import EngineSettings
from argand.kafka.ports import Cluster
from argand.kafka.settings import RegistrySettings, ServiceSettings
from argand.model.settings import ModelSettings
from argand.readings.settings import ReadingSettings


@dataclass(frozen=True)
class Service:
    cluster: Cluster
    settings: ServiceSettings
    model: ModelSettings
    engine: EngineSettings
    fields: ReadingSettings
    seed: Checkpoint | None = None  # the maps to begin with
    activity: Activity = field(default_factory=Activity)
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    registry: RegistrySettings = field(default_factory=RegistrySettings)
