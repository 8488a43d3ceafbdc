"""The real engine and HTTP server, fed by hand."""

from array import array
from contextlib import AsyncExitStack
from itertools import cycle, islice

import numpy as np

from argand.engine.engine import Engine
from argand.engine.settings import EngineSettings
from argand.model.settings import ModelSettings
from argand.readings.pumps import MODES, SENSORS
from argand.readings.reading import Layout, Line, Reading
from argand.telemetry.stats import ServiceStats, ShardStats
from argand.web.server import serving_http
from argand.web.settings import HttpSettings

FAULT_FROM = 4000
START_MS = 1_772_438_400_000  # 08:00 UTC on 2 March 2026
MARKUP = '<img src=x onerror="document.title=1">&#?/'
CTL_OPTIONS = ["--brokers", "kafka:9092"]
SIDEWAYS_OVERFLOW = "document.documentElement.scrollWidth - innerWidth"
PIXELS_OF_COLOUR = """name => {
    const canvas = document.getElementById("plane");
    const wanted = getComputedStyle(canvas).getPropertyValue(name).match(/\\w\\w/g).map(hex => parseInt(hex, 16));
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let count = 0;
    for (let at = 0; at < data.length; at += 4) count += wanted.every((part, j) => Math.abs(data[at + j] - part) < 4);
    return count;
}"""


def steady_pumps():
    """Four pumps, each in its own mode, once a second. Pump 3's vibration jumps at `FAULT_FROM`, beyond any doubt."""
    random, layout = np.random.default_rng(0), Layout.shared(len(SENSORS), SENSORS, False)
    for line, (pump, mode) in enumerate(cycle(enumerate(MODES.values(), start=1))):
        row = mode.sensors() * random.normal(1, 0.02, len(SENSORS))
        row[0] += 5 * (pump == 3 and line >= FAULT_FROM)
        yield Reading(
            layout, array("d", row), None, f"simulated-pump-{pump}", START_MS + 1000 * (line // 4), Line(line)
        )


class Service:
    def __init__(self):
        self.stats = ServiceStats(ready=True)
        self.pumps = steady_pumps()
        self.port = 0
        self._listening = AsyncExitStack()

    async def listen(self):
        settings = HttpSettings(http_port=self.port)
        self.address = await self._listening.enter_async_context(serving_http(settings, self.stats, True, CTL_OPTIONS))
        self.port = int(self.address.rpartition(":")[2])

    async def stop(self):
        await self._listening.aclose()

    def take_shard(self, shard=0, **settings):
        self.engine = Engine(ModelSettings(), EngineSettings(**settings))
        self.stats.shards[shard] = ShardStats(self.engine.view)

    def feed(self, count):
        self.send(list(islice(self.pumps, count)))

    def send(self, readings):
        for start in range(0, len(readings), 200):
            self.stats.count(self.engine.process(readings[start : start + 200]))
