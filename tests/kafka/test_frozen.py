"""A frozen map on four shards, as its operator sees it."""

import re

import numpy as np
import pytest

from tests.kafka.harness import wait_for
from tests.kafka.test_ctl import ctl
from tests.kafka.test_serve import mapped_offline

KEYS = [f"pump-{number:02}" for number in range(22)]
FAULTY = ["pump-03", "pump-07", "pump-12"]


def pumps(start, stop, faulty=()):
    rows = np.random.default_rng(start).normal([2.3, 60], [0.1, 0.5], (stop - start, len(KEYS), 2)).tolist()
    return [
        {"key": key, "ts": 1_772_438_400 + 60 * minute, "features": {"vib": vib + 5 * (key in faulty), "temp": temp}}
        for minute, scan in enumerate(rows, start)
        for key, (vib, temp) in zip(KEYS, scan, strict=True)
    ]


@pytest.mark.slow
def test_each_machine_exists_once(pipeline, tmp_path):
    checkpoint, exported = tmp_path / "history.argand", tmp_path / "exported.argand"
    cluster = mapped_offline(pumps(0, 500), "--checkpoint", checkpoint)[-1]["cluster"]
    pipeline.create(partitions=4)
    replica = pipeline.serve("--checkpoint", checkpoint, "--frozen", has_page=True)
    live = pumps(500, 520, FAULTY)
    pipeline.produce(live, [message["key"] for message in live])
    replica.wait_shown(len(live))
    api = replica.api
    wait_for(lambda: replica.metric("argand_open_alarms") == 3, "the alarms")
    assert [replica.metric(f"argand_{name}") for name in ("shards", "maps", "machines")] == [4, 1, 22]
    assert api("overview")["machines"] == {"total": 22, "warming": 0, "ok": 19, "alarm": 3}
    expected = [(key, "alarm" if key in FAULTY else "ok") for key in KEYS]
    assert sorted((each["key"], each["status"]) for each in api("machines")["machines"]) == expected
    assert [(key, api(f"machine?key={key}")["status"]) for key in KEYS] == expected
    status = ctl(pipeline, "status")
    assert sum(map(int, re.findall(r"(\d+) machine\(s\)", status))) == 22
    assert sorted(re.findall(r"alarm \w+ on ([\w-]+)", status)) == FAULTY

    assert ctl(pipeline, "accept", "pump-03").count("Applied") == 1
    assert ctl(pipeline, "name", cluster, "steady", "--key=pump-20").count("Applied") == 4

    ctl(pipeline, "export", exported)
    results = mapped_offline(pumps(520, 521, FAULTY), "--checkpoint", exported, "--frozen")
    assert [(each["key"], each["status"]) for each in results] == [
        (key, "alarm" if key in FAULTY[1:] else "ok") for key in KEYS
    ]
