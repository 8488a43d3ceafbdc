"""These are the configurations in which the simulation runs the service: one map, a map for each key, or frozen."""

from functools import cache
from typing import NamedTuple

from argand.engine.engine import Engine
from argand.engine.settings import EngineSettings
from argand.kafka.settings import ServiceSettings
from argand.model.settings import ModelSettings
from tests.support import blobs, readings_of

MODEL = ModelSettings()
NAMES = ServiceSettings()


class Mode(NamedTuple):
    name: str
    partitions: int
    engine: EngineSettings

    @property
    def checkpoint(self):
        return _trained() if self.engine.frozen else None


@cache
def _trained():
    engine = Engine(MODEL)
    engine.process(readings_of(blobs(500)))
    return engine.snapshot()


SINGLE = Mode("single", 1, EngineSettings())
TOPIC = Mode("topic", 3, EngineSettings())
KEY = Mode("key", 2, EngineSettings(map_per="key"))
FROZEN = Mode("frozen", 2, EngineSettings(frozen=True))
MODES = {mode.name: mode for mode in (SINGLE, TOPIC, KEY, FROZEN)}
