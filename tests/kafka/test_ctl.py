import re
from itertools import pairwise

import numpy as np
import pytest

from argand.storage import read_checkpoint
from tests.kafka.harness import wait_for
from tests.support import run_argand


def pump(count, vibration, key="p7"):
    rows = np.random.default_rng(count).normal([vibration, 60], [0.1, 0.5], (count, 2))
    return [{"key": key, "features": {"vibration": v, "temp": t}} for v, t in rows.tolist()]


def ctl(pipeline, *arguments, succeeds=True):
    names = [f"--brokers={pipeline.address}", f"--output-topic={pipeline.output}", f"--group={pipeline.group}"]
    done = run_argand("ctl", *arguments, *names)
    assert (done.returncode == 0) == succeeds, done.stderr
    return done.stdout + done.stderr


def test_an_alarm_and_its_commands_survive_a_kill(pipeline):
    alerts = f"{pipeline.output}.alerts"
    pipeline.create()
    pipeline.produce(pump(800, 2.3) + pump(200, 7.1))
    replica = pipeline.serve()
    cluster = pipeline.wait_results(1000)[700]["cluster"]
    assert "Applied" in ctl(pipeline, "name", cluster, "steady")
    assert "no cluster 99" in ctl(pipeline, "name", 99, "x", succeeds=False)
    ctl(pipeline, "freeze")
    pipeline.produce(pump(50, 7.1))
    replica.wait_mapped(1050)
    replica.kill()

    replica = pipeline.serve()
    status = ctl(pipeline, "status")
    for shown in ("1 frozen", "1,000 readings learned", "alarm opened on p7: vibration", "(steady)"):
        assert shown in status
    replica.stop()
    assert "no answer yet" in ctl(pipeline, "accept", "p7", "--wait-seconds=0.5", succeeds=False)
    replica = pipeline.serve()
    events = [(alert["event"], alert["resolution"]) for alert in pipeline.wait_results(2, alerts)]
    assert events == [("opened", None), ("closed", "accepted")]
    wait_for(lambda: replica.metric("argand_machines"), "the restore")
    assert replica.metric("argand_open_alarms") == 0
    assert "place is free" in ctl(pipeline, "forget", "p7")
    replica.kill()
    pipeline.serve()
    assert "0 machine(s)" in ctl(pipeline, "status")


def test_each_change_of_mode_is_published_once_with_its_names_through_a_kill(pipeline):
    shifts = (pump(100, 2.3) + pump(100, 7.1)) * 5
    pipeline.create()
    pipeline.produce(shifts)
    replica = pipeline.serve()
    ctl(pipeline, "name", pipeline.wait_results(1000)[-1]["mode"], "loaded")
    pipeline.produce(shifts)
    replica.wait_mapped(2000)
    replica.kill()
    pipeline.produce(shifts)
    pipeline.serve()
    turns = [b for a, b in pairwise(pipeline.wait_results(3000)) if a["mode"] != b["mode"]]
    changes = pipeline.wait_results(len(turns), f"{pipeline.output}.modes")
    assert [(c["key"], c["entered"], c["source"]) for c in changes] == [("p7", r["mode"], r["source"]) for r in turns]
    assert [(c["left_name"], c["entered_name"]) for c in changes[-20:]] == [("loaded", None), (None, "loaded")] * 10


def test_a_reset_on_several_shards_can_be_rolled_back(pipeline, tmp_path):
    keys, saved, sent = [f"p{n}" for n in range(8)], tmp_path / "replaced.argand", 0

    def send(count):
        nonlocal sent
        pipeline.produce([message for key in keys for message in pump(count, 2.3, key)])
        sent += count * len(keys)
        return {result["key"]: result for result in pipeline.wait_results(sent)}

    pipeline.create(partitions=1)
    pipeline.create(pipeline.state, partitions=2, **{"cleanup.policy": "compact"})
    replica = pipeline.serve("--map-per=key")
    before = send(450)
    command_id = re.search(r"--replaced (\w+)", ctl(pipeline, "reset", "--all"))[1]
    replica.stop()
    pipeline.serve("--map-per=key")
    fresh = send(1)
    assert "8 map(s)" in ctl(pipeline, "export", saved, "--replaced", command_id)
    ctl(pipeline, "import", saved)
    back = send(1)
    for key in keys:
        assert [results[key]["status"] for results in (before, fresh, back)] == ["ok", "warming", "ok"]
        assert len({results[key]["map"] for results in (before, fresh, back)}) == 3


@pytest.mark.slow
def test_a_mute_survives_a_kill_and_is_lifted(pipeline):
    alerts = f"{pipeline.output}.alerts"
    pipeline.create()
    pipeline.produce(pump(800, 2.3) + pump(100, 7.1))
    replica = pipeline.serve()
    replica.wait_mapped(900)
    assert "not a time" in ctl(pipeline, "mute", "p7", "--for=soon", succeeds=False)
    assert "muted until" in ctl(pipeline, "mute", "p7", "--sensor=vibration", "--for=2h")
    replica.kill()
    pipeline.produce(pump(100, 7.1))
    pipeline.serve("--sensitivity=1.2")
    assert {result["status"] for result in pipeline.wait_results(1000)[900:]} == {"ok"}
    assert "vibration of p7" in ctl(pipeline, "status")
    ctl(pipeline, "unmute", "p7")
    pipeline.produce(pump(100, 7.1))
    events = [(alert["event"], alert["resolution"]) for alert in pipeline.wait_results(3, alerts)]
    assert events == [("opened", None), ("closed", "muted"), ("opened", None)]


@pytest.mark.slow
def test_a_label_reaches_every_shard_survives_a_kill_and_can_be_taken_back(pipeline, tmp_path):
    keys, alerts = [f"p{n}" for n in range(8)], f"{pipeline.output}.alerts"

    def produce(messages):  # A machine that is spread over partitions has readings that overtake each other.
        pipeline.produce(messages, [message["key"] for message in messages])

    def trip(chosen):
        produce([message for key in chosen for message in pump(30, 7.1, key) + pump(200, 2.3, key)])

    pipeline.create(partitions=2)
    produce([message for key in keys for message in pump(800, 2.3, key)])
    replica = pipeline.serve("--map-per=key")
    trip(keys[:1])
    incident = pipeline.wait_results(2, alerts)[0]["incident"]
    assert "no record" in ctl(pipeline, "label", "unknown", "worn bearing", succeeds=False)
    assert "shard 1" in ctl(pipeline, "label", incident, "worn bearing", "--note=Outer race.", "--by=night shift")
    replica.kill()

    pipeline.serve("--map-per=key")
    assert re.fullmatch(
        f"{incident} on p0 is the fault worn bearing, by night shift at .*: Outer race.\n", ctl(pipeline, "labels")
    )
    trip(keys)
    assert {
        (each["key"], each["label"]) for each in pipeline.wait_results(18, alerts) if each["incident"] != incident
    } == {(key, "worn bearing") for key in keys}
    ctl(pipeline, "export", tmp_path / "plant.argand")
    assert [each.name for each in read_checkpoint(tmp_path / "plant.argand").labels.numbered.values()] == [
        "worn bearing"
    ]
    ctl(pipeline, "unlabel", "worn bearing")
    assert ctl(pipeline, "labels") == "There are no labels.\n"
