"""The page's process, and its database, beside a real service."""

import os
import shutil
import signal
from pathlib import Path

from argand.readings.formats.standard import encode_reading
from tests.kafka.harness import Replica, wait_for
from tests.page import pumps
from tests.support import run_argand


def send(pipeline, readings):
    pipeline.produce(list(map(encode_reading, readings)), [each.key for each in readings])


def child_of(replica):
    return int(Path(f"/proc/{replica.process.pid}/task/{replica.process.pid}/children").read_text().split()[0])


def test_the_history_outlasts_crashes_and_can_be_rebuilt_alone(pipeline):
    def shown(replica):
        replica.wait_shown(len(readings))
        timeline = wait_for(
            lambda: (found := replica.api("timeline"))["incidents"][0]["acknowledged_by"] and found, "it"
        )
        history = replica.api("history?key=a&sensor=vib")
        return replica.api("overview")["messages"], timeline, history["readings"], history["charts"][0]["high"]

    readings, names = pumps(1200, vib=range(1100, 1200)), [f"--brokers={pipeline.address}", f"--group={pipeline.group}"]
    names.append(f"--output-topic={pipeline.output}")
    replica = pipeline.serve(has_page=True)
    wait_for(lambda: (replica.api("overview") or {}).get("state") == "no_input", "the page to miss the input")
    pipeline.create()
    send(pipeline, readings[:1000])
    replica.wait_shown(1000)
    os.kill(child_of(replica), signal.SIGKILL)
    send(pipeline, readings[1000:2000])
    replica.wait_shown(2000)
    child = child_of(replica)
    send(pipeline, readings[2000:])
    replica.wait_mapped(len(readings))
    replica.kill()
    wait_for(lambda: not Path(f"/proc/{child}/fd/0").exists(), "the page to end with its replica")

    replica = pipeline.serve(has_page=True)
    (opening,) = pipeline.wait_results(1, f"{pipeline.output}.alerts")[:1]
    run_argand("ctl", "acknowledge", opening["incident"], "--by=day shift", *names, check=True)
    before = shown(replica)
    assert sum(before[2]) == 1200 and max(before[3]) == max(each.values[0] for each in readings[::2])
    assert replica.stop() == 0

    shutil.rmtree(folder := pipeline.folder / "page")
    pipeline.replicas.append(
        alone := Replica([*names, f"--page-dir={folder}"], pipeline.folder / "page.log", command="page")
    )
    assert shown(alone) == before and alone.get("/healthz") == "ok\n"
    assert alone.stop() == 0
