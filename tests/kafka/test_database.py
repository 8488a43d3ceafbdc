import json
import subprocess
import sys
from collections import Counter
from datetime import datetime, timedelta

import numpy as np
import pytest

from examples.database import database as example
from tests.kafka.harness import PATIENCE_S, wait_for
from tests.support import run_argand

PROGRAM = [sys.executable, example.__file__]
VIBRATION = {"idle": 2.3, "loaded": 7.1, "failing": 30.0}
MINUTE_MS = 60_000


class Plant:
    """Simulated machines that report once a minute."""

    def __init__(self, pipeline):
        self.pipeline, self.random, self.minutes, self.sent = pipeline, np.random.default_rng(0), Counter(), 0

    def run(self, **schedules):
        """A schedule is a list of (state, minutes). In state None the machine is not heard."""
        readings = []
        for key, schedule in schedules.items():
            for state in (state for state, minutes in schedule for _ in range(minutes)):
                self.minutes[key] += 1
                if state:
                    vibration, temp = self.random.normal([VIBRATION[state], 60], [0.1, 0.5])
                    features = {"vibration": vibration, "temp": temp}
                    readings.append({"key": key, "ts": 1_772_438_400 + 60 * self.minutes[key], "features": features})
        readings.sort(key=lambda reading: reading["ts"])
        self.pipeline.produce(readings, [reading["key"] for reading in readings])
        self.sent += len(readings)
        return self.pipeline.wait_results(self.sent)


class Loaders:
    def __init__(self, pipeline, file):
        self.pipeline, self.file, self.processes = pipeline, file, []

    def start(self, **options):
        arguments = ["load", self.file, self.pipeline.address, self.pipeline.output]
        self.processes.append(subprocess.Popen([*PROGRAM, *arguments], **options))
        return self.processes[-1]

    def kill(self):
        while self.processes:
            (process := self.processes.pop()).kill()
            process.wait()

    def query(self, sql):
        with example.connect(self.file, read_only=True) as database:
            return database.sql(sql).to_arrow_table().to_pylist(maps_as_pydicts="strict")

    def wait_stored(self, count, table="results"):
        def has_stored():
            assert all(process.poll() is None for process in self.processes)
            return self.query(f"SELECT count(*) AS n FROM {table}")[0]["n"] >= count

        wait_for(has_stored, f"{count} rows of {table}")


@pytest.fixture
def loaders(pipeline, tmp_path):
    loaders = Loaders(pipeline, str(tmp_path / "plant.duckdb"))
    with example.connect(loaders.file) as database:
        database.execute(example.SCHEMA)  # so that the test can ask before a loader has started
    yield loaders
    loaders.kill()


def name(pipeline, cluster, text):
    names = [f"--brokers={pipeline.address}", f"--output-topic={pipeline.output}", f"--group={pipeline.group}"]
    assert run_argand("ctl", "name", cluster, text, *names).returncode == 0


def canonical(messages):
    """Rows and messages in one form: times in milliseconds, and no nulls."""

    def plain(value):
        if isinstance(value, dict):
            return {name: plain(each) for name, each in value.items() if each is not None and name != "published"}
        if isinstance(value, datetime):
            return (value - datetime(1970, 1, 1)) // timedelta(milliseconds=1)
        return [plain(each) for each in value] if isinstance(value, list) else value

    return Counter(json.dumps(plain(message), sort_keys=True) for message in messages)


@pytest.mark.slow
def test_each_record_is_stored_once_through_kills_and_run_hours_are_those_of_the_input(pipeline, loaders):
    pipeline.create(partitions=2)
    pipeline.create(pipeline.output, partitions=2)
    aborting = pipeline.producer(**{"transactional.id": f"aborting-{pipeline.group}"})
    aborting.init_transactions()
    aborting.begin_transaction()
    aborting.produce(pipeline.output, b'{"key": "aborted"}')
    aborting.flush()
    aborting.abort_transaction()
    loaders.start()  # before two of its topics exist
    pipeline.serve("--with-values")

    plant, shifts = Plant(pipeline), [("idle", 60), ("loaded", 120)]
    results = plant.run(p1=shifts * 6, p4=shifts * 6)
    mode_at = {result["ts"]: result["mode"] for result in results if result["key"] == "p1"}
    idle, loaded = (mode_at[max(mode_at) - minutes * MINUTE_MS] for minutes in (130, 0))
    name(pipeline, idle, "idle")
    name(pipeline, loaded, "busy")
    loaders.wait_stored(plant.sent)
    before = {(row["key"], row["mode"]): row["hours"] for row in loaders.query("FROM run_hours")}

    for _ in range(3):
        loaders.kill()
        loaders.start()
        plant.run(p1=shifts, p4=[("idle", 120), ("loaded", 60)])
        loaders.wait_stored(plant.sent - 300)
    loaders.start()  # a second one does no harm
    name(pipeline, loaded, "loaded")
    plant.run(p1=[("loaded", 300)], p4=[("idle", 30), (None, 600), ("idle", 30), (None, 30), ("idle", 30)])
    loaders.wait_stored(plant.sent)

    hours = loaders.query("FROM run_hours")
    gained = {(row["key"], row["name"]): row["hours"] - before.get((row["key"], row["mode"]), 0) for row in hours}
    known = {("p1", "idle"): 3, ("p1", "loaded"): 6 + 5, ("p4", "idle"): 6 + 2, ("p4", "loaded"): 3}
    # A mode follows a few readings late.
    assert {each: gain for each, gain in gained.items() if gain} == pytest.approx(known, abs=10 / 60)
    assert sum(row["hours"] for row in hours if row["key"] == "p1") == pytest.approx(32 - 1 / 60, abs=0.001)
    printed = subprocess.check_output([*PROGRAM, "query", loaders.file, "FROM run_hours"], text=True)
    assert printed.count("loaded") == 2

    plant.run(p1=[("failing", 10)])
    for table, suffix in (("results", ""), ("modes", ".modes"), ("alerts", ".alerts")):
        published = pipeline.wait_results(1, pipeline.output + suffix)
        loaders.wait_stored(len(published), table)
        assert canonical(loaders.query(f"FROM {table}")) == canonical(published)
    assert loaders.query("""FROM results WHERE "values"['vibration'] > 20 AND status = 'alarm'""")


def test_a_topic_that_is_shorter_than_what_was_stored_is_refused(pipeline, loaders):
    pipeline.output = pipeline.input
    pipeline.create()
    pipeline.produce([{"key": "p1"}])
    with example.connect(loaders.file) as database:
        database.execute("INSERT INTO offsets VALUES (?, 0, 100)", [pipeline.output])
    loader = loaders.start(stderr=subprocess.PIPE, text=True)
    assert "Use a new file" in loader.communicate(timeout=PATIENCE_S)[1]
    assert loader.returncode == 1
