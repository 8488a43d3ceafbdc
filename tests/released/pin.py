"""This script wrote `format-2/` with release 0.2.0, and runs only there. The files must never be written again.

    git worktree add ../released e39951e && cd ../released
    PYTHONPATH=service:. python ../main/tests/released/pin.py

That commit's `pin_format_1.py` wrote `format-1/` in the same way. All readings are simulated. Each file is MessagePack
in xz, with what the release stored and what it did next.
"""

import asyncio
import json
import lzma
import math
from pathlib import Path

import msgspec
import numpy as np

from argand.engine.commands import Command
from argand.engine.engine import Engine
from argand.engine.results import Result, encode
from argand.engine.settings import EngineSettings
from argand.engine.state.codec import seal, unseal
from argand.engine.state.snapshot import Snapshot
from argand.kafka.ports import Limits, Partition
from argand.kafka.runtime.chunks import cut
from argand.model.settings import ModelSettings
from argand.readings.messages import MessageReader
from argand.readings.settings import ReadingSettings
from tests.simulation import world as simulation
from tests.simulation.modes import NAMES, Mode
from tests.simulation.virtual_time import VirtualLoop
from tests.support import FakeRecord

FOLDER = Path(__file__).with_name("format-2")
MODES = np.array([[2.3, 60, 1480], [1.1, 41, 600]])
SENSORS = ("vib", "temp", "rpm")
PUMPS = ("p1", "p2", "p3")
START_S = 1_772_438_400
MUTE = Command("3", "mute", "p1", sensor="rpm", duration_ms=365 * 86_400_000)


def pumps(start, stop, faulty=(), keys=PUMPS, stay=50):
    """A reading a minute from each pump, which changes mode after each `stay`. The faulty ones vibrate."""
    for minute in range(start, stop):
        for key in keys:
            row = np.random.default_rng([minute, int(key[1:])]).normal(MODES[minute // stay % 2], [0.1, 0.5, 5])
            row[0] += 5 * (key in faulty)
            features = dict(zip(SENSORS, row.round(2).tolist(), strict=True))
            yield {"key": key, "ts": START_S + 60 * minute, "features": features}


def plant(start, stop):
    """A plant that leaves something in every part of the state.

    It has enough pumps to be stored in blocks, and fans, which are a second kind with a total, an angle and a sensor
    that comes late. At minute 520 an incident has closed, and one of each kind is open. From minute 540 all is well.
    """
    for minute in range(start, stop):
        is_troubled = 450 <= minute < 540
        faulty = ["p2"] * is_troubled + ["p1"] * (405 <= minute < 415)
        for message in pumps(minute, minute + 1, faulty, [f"p{number}" for number in range(1, 24)], stay=1000):
            if is_troubled and message["key"] == "p3":
                message["features"]["temp"] = 60.0
            if is_troubled and message["key"] == "p4":
                del message["features"]["temp"]
            if not (is_troubled and message["key"] == "p5"):
                yield message
        for number in (1, 2):
            noise = np.random.default_rng([minute, 100 + number]).random(4).round(2).tolist()
            vane = round(40 * math.sin(minute / 4) + noise[2], 2) % 360
            features = {"amps": 8 + noise[0], "kwh": 3 * minute + noise[1], "vane": vane}
            features |= {"flow": 20 + noise[3]} if minute >= 200 else {}
            yield {"key": f"f{number}", "ts": START_S + 60 * minute, "features": features}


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
    """Return the results and the alerts."""
    records = [FakeRecord(encode(message), offset=offset) for offset, message in enumerate(messages, first)]
    output = engine.process(MessageReader(ReadingSettings()).read(records)[1])
    return json.loads(encode([[outcome for outcome in output.outcomes if isinstance(outcome, Result)], output.alerts]))


def pin_file(name, before, after, commands=(), map_per="topic", max_keys=10_000, **model):
    model, settings = ModelSettings(**model), {"map_per": map_per, "max_keys": max_keys}
    engine, frozen = (Engine(model, EngineSettings(**settings, frozen=each)) for each in (False, True))
    _, earlier_alerts = process(engine, before)
    for command in commands:
        assert engine.execute(command, 1000 * before[-1]["ts"]).reply.outcome == "applied"
    checkpoint = seal(engine.snapshot())
    frozen.restore(unseal(checkpoint, Snapshot))
    content = {"checkpoint": checkpoint, "settings": model.model_dump() | settings, "earlier_alerts": earlier_alerts}
    content |= {"status": json.loads(encode(engine.execute(Command("2", "status")).reply.status))}
    content |= {"closed_incidents": json.loads(encode(list(engine.view.closed_incidents())))}
    content |= {"sensor_types": {each.id: each.sensor_types() for each in engine.view.maps()}}
    content |= {"first_offset": len(before), "input": after}
    content["results"], content["alerts"] = process(engine, after, len(before))
    write(f"file-{name}", content | {"frozen_results": process(frozen, after, len(before))[0]})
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
    naming = Command("1", "name", "p1", 1, "running")
    trained = pin_file("one-map", history, future, [naming])
    pin_file("map-per-key", history, future, [naming], map_per="key")
    pin_file("plant", [*plant(0, 520)], [*plant(520, 600)], [naming, MUTE])
    pin_file("window", history, future, window=8)
    pin_file("keys-waiting", history, future, max_keys=2)
    pin_file("half-assembled", pieces(history)[:-4], pieces(history)[-4:] + pieces(future))
    pin_file("young", history[:7], history[7:60])
    pin_file("snap-complex", as_complex(history), as_complex(future), rule="snap", seed=3, grid_spacing=0.05)
    pin_file("kohonen", history, future, rule="kohonen")

    checkpoint = unseal(trained, Snapshot)
    future = [*pumps(530, 550, ["p2", "p3"]), *pumps(550, 690)]
    one_map = Mode("one", 1, EngineSettings())
    pin_topics("one-map", one_map, alarmed(), future)
    pin_topics("map-per-key", Mode("key", 2, EngineSettings(map_per="key")), alarmed("p1", "p1"), future)

    async def troubled(script):
        """The checkpoint has the machines in blocks, and the incidents that have opened by then."""
        await script.send(plant(0, 485))
        await script.order(*msgspec.structs.astuple(MUTE))
        await script.send(plant(485, 520))

    pin_topics("plant", one_map, troubled, [*plant(520, 600)])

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
        script.log.append(control, [*cut("2", checkpoint, Limits()), (b"command", encode(command))])

    pin_topics("reset-and-import", one_map, reset, future_of_frozen, queue_an_import)


if __name__ == "__main__":
    main()
