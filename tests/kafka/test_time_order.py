"""Readings on several partitions are met in time order, and a machine is missed whichever partition the others use."""

import json
import time
from random import Random

import pytest

from argand.engine.engine import Engine
from argand.engine.results import encode
from argand.kafka.client.partitioning import partition_for
from argand.kafka.runtime.feed_clock import GRACE_S
from argand.model.settings import ModelSettings
from argand.readings.messages import MessageReader
from argand.readings.settings import ReadingSettings
from tests.kafka.harness import PATIENCE_S, wait_for
from tests.simulation.log import Entry
from tests.support import blobs

START_MS, MINUTE_MS = 1_735_689_600_000, 60_000
KEYS = [next(key for key in map("pump-{}".format, range(99)) if partition_for(key, 4) == home) for home in range(4)]


def send(pipeline, messages, **configs):
    """Each message is a partition, a key and a value."""
    producer = pipeline.producer(**configs)
    for partition, key, value in messages:
        producer.produce(pipeline.input, json.dumps(value), key, partition=partition)
    assert producer.flush(PATIENCE_S) == 0


def steady(keys, minutes):
    """Each machine reports once a minute, on a partition of its own."""
    random = Random(minutes.start)
    return [
        (KEYS.index(key), key, {"ts": START_MS + minute * MINUTE_MS, "features": [random.gauss(10, 1) for _ in "abc"]})
        for minute in minutes
        for key in keys
    ]


def silences(pipeline):
    alerts = pipeline.results(f"{pipeline.output}.alerts")
    return [(alert["key"], alert["event"]) for alert in alerts if alert["kind"] == "silent"]


def without_source(message):
    return message | {"source": None}


@pytest.mark.parametrize("is_running", [False, True], ids=["backlog", "burst"])
@pytest.mark.slow
def test_a_machine_on_six_partitions_gives_what_it_would_in_time_order(pipeline, is_running):
    random, rows = Random(0), blobs(4800).tolist()
    values = [{"ts": START_MS + 10 * minute * MINUTE_MS, "features": row} for minute, row in enumerate(rows)]
    pipeline.create(partitions=6)
    if is_running:
        pipeline.serve().wait_ready()
    send(pipeline, sorted([(random.randrange(6), "pump", value) for value in values], key=lambda each: each[0]))
    (pipeline.replicas[0] if is_running else pipeline.serve()).wait_mapped(len(values))

    sent_ms = [int(1000 * time.time())] * len(values)
    records = [Entry(0, n, sent_ms[n], b"pump", encode(value), None) for n, value in enumerate(values)]
    expected = Engine(ModelSettings()).process(MessageReader(ReadingSettings()).read(records)[1], sent_ms)
    results = sorted(pipeline.wait_results(len(values)), key=lambda result: result["ts"])
    for published, own in (
        (results, expected.outcomes),
        (pipeline.results(f"{pipeline.output}.modes"), expected.mode_changes),
    ):
        assert own
        assert [*map(without_source, published)] == [without_source(json.loads(encode(each))) for each in own]


@pytest.mark.parametrize("map_per", ["topic", "key"])
@pytest.mark.slow
def test_only_a_machine_that_stops_while_others_go_on_is_silent(pipeline, map_per):
    """A healthy week comes in a burst, and then the whole feed is out for a day. Under `key` each has its own shard."""
    week, day = 7 * 1440, 1440
    pipeline.create(partitions=4)
    replica = pipeline.serve(f"--map-per={map_per}").wait_ready()
    healthy = steady(KEYS, range(week)) + steady(KEYS, range(week + day, week + day + 100))
    send(pipeline, healthy, **{"linger.ms": 200})
    replica.wait_mapped(len(healthy))
    time.sleep(2 * GRACE_S + 1)
    assert silences(pipeline) == []
    send(pipeline, steady(KEYS[1:], range(week + day + 100, week + day + 300)))
    assert wait_for(lambda: silences(pipeline), "the silence") == [(KEYS[0], "opened")]
    assert replica.metric("argand_feed_outage") == 0
