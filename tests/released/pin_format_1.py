"""Wrote `format-1/` with release 0.1.0, and runs only there. The files must never be written again.

    git worktree add ../released f8b94c9 && cd ../released
    PYTHONPATH=service:. python ../main/tests/released/pin_format_1.py

All readings are simulated. Each file is MessagePack in xz, with what the release stored and what it did next.
"""

import asyncio
import json
import lzma
from pathlib import Path

import msgspec
import numpy as np
from argand.engine.checkpoint import seal
from argand.kafka.chunks import cut

from argand.engine.commands import Command, apply
from argand.engine.engine import Engine
from argand.engine.results import Result, encode
from argand.engine.settings import EngineSettings
from argand.kafka.ports import Partition
from argand.model.settings import ModelSettings
from argand.readings.messages import MessageReader
from argand.readings.settings import ReadingSettings
from tests.simulation import world as simulation
from tests.simulation.modes import NAMES, Mode
from tests.simulation.virtual_time import VirtualLoop
from tests.support import FakeRecord

FOLDER = Path(__file__).with_name("format-1")
MODES = np.array([[2.3, 60, 1480], [1.1, 41, 600]])
SENSORS = ("vib", "temp", "rpm")
PUMPS = ("p1", "p2", "p3")


def pumps(start, stop, faulty=(), keys=PUMPS):
    """A reading a minute from each pump, which changes mode every 50. The faulty ones vibrate."""
    for minute in range(start, stop):
        for key in keys:
            row = np.random.default_rng([minute, int(key[1])]).normal(MODES[minute // 50 % 2], [0.1, 0.5, 5])
            row[0] += 5 * (key in faulty)
            features = dict(zip(SENSORS, row.round(2).tolist(), strict=True))
            yield {"key": key, "ts": 1_772_438_400 + 60 * minute, "features": features}


def pieces(messages):
    return [
        {"key": message["key"], "ts": message["ts"], "sensor": sensor, "value": value}
        for message in messages
        for sensor, value in message["features"].items()
    ]


def as_complex(messages):
    return [
        message | {"features": [[v, t], [r, v]]} for message in messages for v, t, r in [message["features"].values()]
    ]


def write(name, content):
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{name}.xz").write_bytes(lzma.compress(msgspec.msgpack.encode(content)))


def process(engine, messages, first=0):
    records = [FakeRecord(encode(message), offset=offset) for offset, message in enumerate(messages, first)]
    outcomes = engine.process(MessageReader(ReadingSettings()).read(records)[1])
    return [json.loads(encode(outcome)) for outcome in outcomes if isinstance(outcome, Result)]


def pin_file(name, before, after, map_per="topic", named_key=None, **model):
    model = ModelSettings(**model)
    engine = Engine(model, EngineSettings(map_per=map_per))
    process(engine, before)
    if named_key:
        assert apply(engine, Command("1", "name", named_key, 1, "running")).outcome == "applied"
    earlier_alerts, checkpoint = engine.take_alerts(), seal(engine.save())
    frozen = Engine(model, EngineSettings(map_per=map_per, frozen=True))
    frozen.restore(msgspec.msgpack.decode(checkpoint[40:], type=type(engine.save())))
    content = {"checkpoint": checkpoint, "settings": engine.identity, "earlier_alerts": earlier_alerts}
    content |= {"status": apply(engine, Command("2", "status")).status, "first_offset": len(before), "input": after}
    content |= {"results": process(engine, after, len(before)), "alerts": engine.take_alerts()}
    write(f"file-{name}", content | {"frozen_results": process(frozen, after, len(before))})
    return checkpoint


class Script:
    def __init__(self, world):
        self.world, self.log = world, world.log

    async def send(self, messages):
        """Each pump has its own partition, which is not always its home."""
        for message in messages:
            partition = self.log.topics[NAMES.input_topic].partition(int(message["key"][1]))
            self.log.append(partition, [(message["key"].encode(), encode(message))])
        await self.world.drained()

    async def order(self, *command):
        self.log.append(Partition(NAMES.control_topic, 0), [(b"command", encode(Command(*command)))])
        await asyncio.sleep(2)

    def published(self, topic):
        return [json.loads(entry.value) for entry in self.log.committed(topic)]

    def topics(self):
        """Each partition has a place for each offset. Results are left out; markers and aborted records are gaps."""
        return {
            name: {
                "configs": self.log.configs[name],
                "partitions": [
                    [
                        (e.timestamp, e.key, e.value) if e and e.is_committed else None
                        for e in self.log._slots[partition]
                    ]
                    if name != NAMES.output_topic
                    else []
                    for partition in topic.every_partition()
                ],
            }
            for name, topic in self.log.topics.items()
        }


def pin_topics(name, mode, before, after, while_down=None, seed=None):
    """Serve, be killed with progress unsaved, pin the topics, and let a new replica go on."""

    async def play():
        world = simulation.World(mode, seed=0)
        world.checkpoint_seconds, script = 3600, Script(world)
        node = world.start()
        await before(script)
        node.kill()
        await asyncio.sleep(10)
        if while_down:
            while_down(script)
        world.log.compact()
        offsets = [(*partition, offset) for (_, partition), offset in world.log.group_offsets.items()]
        content = {"topics": script.topics(), "group_offsets": offsets, "input": after, "seed": seed}
        content |= {"settings": mode.engine.model_dump(), "partitions": mode.partitions}
        earlier = {json.dumps(result["source"]) for result in script.published(NAMES.output_topic)}
        node = world.start()
        await asyncio.sleep(15)
        await script.send(after)
        node.stop()
        await node.task
        results = [r for r in script.published(NAMES.output_topic) if json.dumps(r["source"]) not in earlier]
        write(f"topics-{name}", content | {"results": results, "alerts": script.published(NAMES.alerts_topic)})

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        runner.run(play())


def alarmed(named_key=None, frozen_key=None):
    async def before(script):
        """p2's alarm is in the checkpoint. p3's opens in the progress that follows it."""
        await script.send([*pumps(0, 470), *pumps(470, 500, ["p2"])])
        await script.order("1", "name", named_key, 1, "running")
        if frozen_key:
            await script.order("2", "freeze", frozen_key)
        await script.send(pumps(500, 530, ["p2", "p3"]))

    return before


def main():
    history = [*pumps(0, 470), *pumps(470, 520, ["p2"])]
    future = [*pumps(520, 540, ["p2"]), *pumps(540, 680)]
    trained = pin_file("one-map", history, future, named_key="p1")
    pin_file("map-per-key", history, future, map_per="key", named_key="p1")
    pin_file("half-assembled", pieces(history)[:-4], pieces(history)[-4:] + pieces(future))
    pin_file("voting", history[:7], history[7:60])
    pin_file("snap-complex", as_complex(history), as_complex(future), rule="snap", seed=3, grid_spacing=0.05)
    pin_file("kohonen", history, future, rule="kohonen")

    checkpoint = msgspec.msgpack.decode(trained[40:], type=type(Engine(ModelSettings()).save()))
    future = [*pumps(530, 550, ["p2", "p3"]), *pumps(550, 690)]
    one_map = Mode("one", 1, EngineSettings())
    pin_topics("one-map", one_map, alarmed(), future)
    pin_topics("map-per-key", Mode("key", 2, EngineSettings(map_per="key")), alarmed("p1", "p1"), future)

    class Frozen(Mode):
        pass

    Frozen.checkpoint = checkpoint

    async def frozen(script):
        await script.send(pumps(520, 530, ["p2"]))

    future_of_frozen = [*pumps(530, 550, ["p2"]), *pumps(550, 690)]
    pin_topics("frozen", Frozen("frozen", 2, EngineSettings(frozen=True)), frozen, future_of_frozen, seed=trained)

    scans = pieces(pumps(0, 500))

    async def assembling(script):
        await script.send(scans[:4001])
        await script.order("1", "checkpoint")
        await script.send(scans[4001:4102])

    pin_topics("half-assembled", one_map, assembling, scans[4102:])

    async def reset(script):
        await script.send(pumps(0, 450))
        await script.order("1", "reset")
        await script.send(pumps(450, 460))

    def queue_an_import(script):
        control = Partition(NAMES.control_topic, 0)
        command = Command("2", "import", upload_offset=script.log.extent(control).end)
        script.log.append(control, [*cut("2", checkpoint), (b"command", encode(command))])

    pin_topics("reset-and-import", one_map, reset, future_of_frozen, queue_an_import)


if __name__ == "__main__":
    main()
