"""No record, backlog or topic setting stops the stream."""

import json
import sys

import pytest

from argand.kafka.client.cluster import KafkaCluster
from argand.kafka.ports import POLL_BYTES, Partition
from argand.kafka.settings import ClusterSettings
from tests.kafka import harness
from tests.kafka.harness import PATIENCE_S, as_messages, wait_for
from tests.kafka.test_ctl import ctl, pump
from tests.kafka.test_serve import assert_mapped_as_offline
from tests.support import blobs

FAILING = """
from argand.engine.mapper import Mapper
place = Mapper.map
def fail(self, batch, *others):
    place(self, batch, *others)
    1 // ("bad" not in batch.ids.tolist())
Mapper.map = fail
import argand.__main__
"""


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_a_header_name_that_is_not_utf_8_costs_nothing(pipeline, codec):
    messages = as_messages(blobs(300))
    pipeline.create()
    producer = pipeline.producer(**{"compression.type": codec, "batch.num.messages": 40})
    for number, message in enumerate(messages):
        odd = [("Größe".encode("latin-1"), b"1")] * (number % 100 == 50)
        producer.produce(pipeline.input, json.dumps(message), headers=[*odd, ("machine", b"p7"), ("empty", None)])
    assert producer.flush(PATIENCE_S) == 0
    pipeline.serve("--key-header=machine")
    results = pipeline.wait_results(300)
    assert [(result["source"]["offset"], result["key"]) for result in results] == [(n, "p7") for n in range(300)]


async def test_a_poll_is_bounded_by_its_bytes_once_decompressed(pipeline):
    pipeline.create(partitions=3)
    pipeline.produce([bytes(900_000)] * 30, [str(n) for n in range(30)], **{"compression.type": "zstd"})
    starts, sizes = {Partition(pipeline.input, number): 0 for number in range(3)}, []
    async with KafkaCluster(ClusterSettings(brokers=pipeline.address)).reader(starts) as reader:
        while sum(sizes) < 30:
            sizes.append(sum(map(len, (await reader.poll(PATIENCE_S)).values())))
    assert (sum(sizes), max(sizes)) == (30, POLL_BYTES // 900_000 + 1)


@pytest.mark.slow
def test_batches_are_committed_a_bounded_number_of_items_at_a_time(pipeline):
    batch = as_messages(blobs(9000, features=1).round())
    pipeline.create()
    pipeline.produce([batch] * 10, **{"compression.type": "zstd"})
    first = pipeline.serve()
    first.wait_mapped(1)
    first.kill()
    pipeline.serve()
    pipeline.wait_results(90_000)
    records = list(pipeline.records(pipeline.output))
    sources = [tuple(json.loads(record.value())["source"].values()) for record in records]
    assert sources == [(0, offset, item) for offset in range(10) for item in range(9000)]
    assert records[-1].offset() >= 90_000 + 1  # each transaction's marker takes an offset


@pytest.mark.slow
def test_small_topics_get_everything(pipeline):
    messages = as_messages(blobs(5000, features=64))
    pipeline.create()
    for topic in (pipeline.output, pipeline.rejected, f"{pipeline.output}.modes", pipeline.replies, pipeline.control):
        pipeline.create(topic, **{"max.message.bytes": "32768"})
    pipeline.create(pipeline.state, **{"max.message.bytes": "32768", "cleanup.policy": "compact"})
    pipeline.produce([*messages[:4000], b"x" * 900_000])
    first = pipeline.serve()
    (rejection,) = pipeline.wait_results(1, pipeline.rejected)
    first.stop()
    pipeline.produce(messages[4000:])
    replica = pipeline.serve()
    assert_mapped_as_offline(pipeline.wait_results(5000), messages)
    assert (rejection["truncated"], rejection["size"]) == (True, 900_000)
    command_id = ctl(pipeline, "reset", "--all").split("--replaced ")[1].partition("`")[0]
    ctl(pipeline, "export", pipeline.folder / "old", "--replaced", command_id)
    ctl(pipeline, "import", pipeline.folder / "old")
    assert "5,000 readings learned" in ctl(pipeline, "status")
    assert "failure" not in replica.log.read_text()


def test_compacted_topics_get_a_key_for_every_record(pipeline):
    topics = [pipeline.output, *(f"{pipeline.output}.{name}" for name in ("rejected", "alerts", "modes"))]
    pipeline.create()
    for topic in topics:
        pipeline.create(topic, **{"cleanup.policy": "compact"})
    pipeline.produce([*pump(600, 2.3, None), b"junk", *pump(100, 9, None), *pump(1, 2.3)])
    pipeline.serve().wait_mapped(701)
    keys = [{record.key() for record in pipeline.records(topic)} for topic in topics]
    assert keys == [{b"", b"p7"}, {b'{"partition":0,"offset":600}'}, {b""}, {b"", b"p7"}]


@pytest.mark.parametrize("unknown", [{}, {"other": None}])
def test_a_huge_sensor_name_is_rejected(pipeline, unknown):
    pipeline.create()
    pipeline.produce([{"features": {"n" * 600_000: 1} | unknown}])
    pipeline.serve()
    assert "a name of over 1024 characters" in pipeline.wait_results(1, pipeline.rejected)[0]["reason"]


def test_a_record_too_large_for_the_inbox_is_rejected(pipeline):
    pipeline.create(partitions=2)
    pipeline.create(pipeline.state.removesuffix("state") + "inbox", 2, **{"max.message.bytes": "20000"})
    messages = [{"key": "p7", "features": [1], "note": "x" * size} for size in (30_000, 15_000, 15_000)]
    producer = pipeline.producer()
    for partition in range(2):
        for message in messages:
            producer.produce(pipeline.input, json.dumps(message), partition=partition, headers={"h": bytes(50_000)})
    producer.flush(PATIENCE_S)
    pipeline.serve("--map-per=key")
    assert len(pipeline.wait_results(5)) == 5
    assert [each["kind"] for each in pipeline.wait_results(1, pipeline.rejected)] == ["too_large"]


def test_a_record_that_the_code_fails_on_is_found_and_rejected(pipeline, monkeypatch):
    monkeypatch.setattr(harness, "ARGAND", [sys.executable, "-c", FAILING])
    good = as_messages(blobs(900))
    pipeline.create()
    pipeline.produce([*good[:500], good[0] | {"id": "bad"}, *good[500:]])
    replica = pipeline.serve()
    assert_mapped_as_offline(pipeline.wait_results(900), good)
    (rejection,) = pipeline.results(pipeline.rejected)
    assert (rejection["kind"], rejection["source"]["offset"]) == ("unprocessable", 500)
    assert all(
        text in replica.log.read_text() for text in ("Traceback", "ZeroDivisionError", "partition 0, offset 500")
    )
    errors = [replica.metric(f'argand_errors_total{{kind="{kind}"}}') for kind in ("internal", "kafka")]
    assert (errors, replica.get("/healthz")) == ([2, 0], "ok\n")


def test_a_refusal_that_repeats_fails_the_health_check_until_it_ends(pipeline):
    pipeline.create()
    pipeline.create(pipeline.output, **{"max.message.bytes": "128"})
    pipeline.produce(as_messages(blobs(10)))
    replica = pipeline.serve()
    wait_for(lambda: f"failed 3 times at {pipeline.input}[0] at 0" in replica.log.read_text(), "the log line")
    assert replica.get("/healthz") is None and "MessageSizeTooLarge" in replica.log.read_text()
    pipeline.configure(pipeline.output, {"max.message.bytes": 100_000})
    replica.wait_mapped(10)
    assert replica.get("/healthz") == "ok\n"


@pytest.mark.slow
def test_a_large_fleet_stores_only_the_machines_that_changed(pipeline):
    def state_bytes():
        return sum(len(record.value() or b"") for record in pipeline.records(pipeline.state))

    messages = [message | {"key": f"m{n % 200}"} for n, message in enumerate(as_messages(blobs(12_000, features=32)))]
    pipeline.create()
    pipeline.produce(messages[:11_800])
    first = pipeline.serve()
    first.wait_mapped(11_800)
    first.stop()
    whole = state_bytes()
    pipeline.produce(messages[11_800:11_802])
    second = pipeline.serve()
    second.wait_mapped(2)
    second.stop()
    assert state_bytes() - whole < whole / 20
    pipeline.produce(messages[11_802:])
    pipeline.serve()
    assert_mapped_as_offline(pipeline.wait_results(12_000), messages)
    ctl(pipeline, "reset", "--key=m7")
    assert sum(len(record.value()) for record in pipeline.records(pipeline.replies)) < whole / 20


def test_a_limit_that_is_raised_is_taken_up_without_a_restart(pipeline):
    pipeline.create()
    pipeline.create(pipeline.rejected, **{"max.message.bytes": "8192"})
    replica = pipeline.serve()
    pipeline.produce([b"x" * 50_000])
    pipeline.wait_results(1, pipeline.rejected)
    pipeline.configure(pipeline.rejected, {"max.message.bytes": "1000000"})
    wait_for(lambda: "limits of the topic" in replica.log.read_text(), "the new limit")
    pipeline.produce([b"x" * 50_000])
    assert [each["truncated"] for each in pipeline.wait_results(2, pipeline.rejected)] == [True, False]
