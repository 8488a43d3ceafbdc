import base64
import json
import subprocess

import pytest

from argand.engine import wire
from argand.kafka.client.cluster import KafkaCluster
from argand.kafka.settings import ClusterSettings
from tests.kafka.broker import LocalKafka
from tests.kafka.harness import Pipeline, as_messages, wait_for
from tests.support import ARGAND, blobs, json_lines, run_argand, without_origin, write_csv


def mapped_offline(messages, *options):
    return without_origin(
        json_lines(run_argand("map", "-", *options, input="\n".join(map(json.dumps, messages))).stdout)
    )


def timed_as(results, messages):
    """A message with no time takes its record's. Novelty depends on time, so a file must be given the same."""
    return [message | {"ts": result["ts"]} for message, result in zip(messages, results, strict=True)]


def assert_same(ours, theirs):
    """Compare one pair at a time, because pytest takes many minutes to show how two long lists differ."""
    for row, (one, other) in enumerate(zip(ours, theirs, strict=True)):
        assert one == other, f"row {row}"


def assert_mapped_as_offline(results, messages, *options):
    assert_same(without_origin(results), mapped_offline(timed_as(results, messages), *options))


def test_a_fed_file_equals_map_through_kill_and_sigterm(pipeline, tmp_path):
    rows = write_csv(tmp_path / "rows.csv", blobs(20_000))
    pipeline.create()
    first = pipeline.serve().wait_ready()
    feed = [*ARGAND, "feed", rows, f"--brokers={pipeline.address}", f"--topic={pipeline.input}", "--rate=5000"]
    with subprocess.Popen(feed):
        first.wait_mapped(3000)
        first.kill()
    second = pipeline.serve()
    second.wait_mapped(1)
    assert second.stop() == 0
    pipeline.serve()
    pipeline.wait_results(20_000)

    tail = run_argand("tail", f"--brokers={pipeline.address}", f"--topic={pipeline.output}", "--no-follow")
    results = json_lines(tail.stdout)
    assert [result["source"]["offset"] for result in results] == list(range(20_000))
    header, *lines = rows.read_text().splitlines()
    rows.write_text("\n".join([f"ts,{header}", *(f"{r['ts']},{line}" for r, line in zip(results, lines, strict=True))]))
    assert_same(without_origin(results), without_origin(json_lines(run_argand("map", rows).stdout)))
    assert pipeline.committed() == 20_000


def test_bad_records_are_rejected_whole_and_touch_nothing(pipeline):
    good = as_messages(blobs(600))
    bad = [
        b'{"features": [1, 2',
        b'{"features": [1, 2]}',
        b'{"features": [NaN, NaN, NaN, NaN]}',
        json.dumps({"features": [0.123456] * 50_000}).encode(),
    ]
    pipeline.create()
    pipeline.produce([*good[:300], *bad, None, b"x" * 1_000_000, *good[300:]])
    replica = pipeline.serve()
    replica.wait_mapped(600)

    assert_mapped_as_offline(pipeline.wait_results(600), good)
    *rejections, huge = pipeline.wait_results(5, pipeline.rejected)
    assert [rejection["kind"] for rejection in rejections] == ["malformed", "wrong_layout", "no_features", "too_large"]
    assert [base64.b64decode(rejection["original"]) for rejection in rejections] == bad
    assert (huge["source"], huge["size"], huge["truncated"]) == ({"partition": 0, "offset": 305}, 1_000_000, True)
    assert (replica.count("rejected"), replica.count("skipped")) == (5, 1)


def test_one_map_covers_every_partition_and_keys_are_kept(pipeline):
    keys = [f"pump-{n % 12}" for n in range(3000)]
    pipeline.create(partitions=3)
    pipeline.produce(as_messages(blobs(3000)), keys)
    pipeline.serve()
    pipeline.wait_results(3000)

    records = list(pipeline.records(pipeline.output))
    results = [wire.Result.model_validate_json(record.value()) for record in records]
    assert len({result.map for result in results}) == 1
    assert {result.source.partition for result in results} == {0, 1, 2}
    assert [result.key for result in results] == [record.key().decode() for record in records]
    assert sorted(result.key for result in results) == sorted(keys)


def test_unusable_state_stops_the_service_and_is_kept(pipeline):
    messages = as_messages(blobs(200))
    pipeline.create()
    pipeline.produce(messages[:100])
    replica = pipeline.serve()
    replica.wait_mapped(100)
    replica.stop()

    other = pipeline.serve("--rule=snap")
    assert other.process.wait(120) == 1
    assert "other model settings: --rule lateral (now snap)" in other.log.read_text()

    pipeline.produce(messages[100:])
    replica = pipeline.serve()
    assert_mapped_as_offline(pipeline.wait_results(200), messages)
    replica.stop()

    producer = pipeline.producer()
    producer.produce(pipeline.state, b"\0\0\0\1ARGAND and nothing more", "head#0", partition=0)
    producer.flush()
    damaged = pipeline.serve()
    assert damaged.process.wait(120) == 1
    assert "it is damaged" in damaged.log.read_text()


@pytest.mark.slow
def test_the_widest_map_is_restored(pipeline):
    messages = as_messages(blobs(500, features=4096))
    pipeline.create()
    for part in (messages[:450], messages[450:]):
        pipeline.produce(part)
        replica = pipeline.serve()
        replica.wait_mapped(len(part))
        replica.stop()
    assert_mapped_as_offline(pipeline.wait_results(500), messages)


def test_it_waits_for_the_broker_and_then_the_topic(tmp_path):
    broker = LocalKafka(tmp_path / "kafka")
    with Pipeline(broker.address, tmp_path) as pipeline:
        replica = pipeline.serve()
        wait_for(lambda: replica.metric('argand_errors_total{kind="kafka"}'), "a failed attempt")
        assert (replica.get("/healthz"), replica.get("/readyz")) == ("ok\n", None)
        with broker:
            wait_for(lambda: "waiting for the input topic" in replica.log.read_text(), "the log line")
            pipeline.create()
            pipeline.produce(as_messages(blobs(10)))
            replica.wait_mapped(10)
            broker.kill()
            wait_for(lambda: replica.get("/readyz") is None, "readiness to fail")
            assert replica.stop() == 0


async def test_asking_about_a_topic_does_not_create_it(pipeline):
    async with KafkaCluster(ClusterSettings(brokers=pipeline.address)).admin() as admin:
        assert await admin.topic(pipeline.input) is None
        created = await admin.ensure(pipeline.input, 3, {})
        assert created.partitions == 3
        assert await admin.ensure(pipeline.input, 5, {}) == created


def test_a_state_topic_that_would_expire_is_refused(pipeline):
    pipeline.create()
    pipeline.create(pipeline.state)
    replica = pipeline.serve()
    assert replica.process.wait(120) == 1
    assert "cleanup.policy=delete" in replica.log.read_text()


@pytest.mark.parametrize("method", ["--neuron=linear", "--rule=kohonen"])
@pytest.mark.slow
def test_other_methods_serve_what_they_map(pipeline, method):
    messages = as_messages(blobs(600))
    pipeline.create()
    pipeline.produce(messages)
    pipeline.serve(method)
    assert_mapped_as_offline(pipeline.wait_results(600), messages, method)


@pytest.mark.slow
def test_a_machine_alone_in_its_partition_is_silent_once_through_a_kill(pipeline):
    def send(minutes, pumps):
        producer = pipeline.producer()
        for minute in minutes:
            for pump in pumps:
                message = {"ts": 1_773_446_400 + 60 * minute, "features": rows[minute]}
                producer.produce(pipeline.input, json.dumps(message), f"p{pump}", partition=pump)
        assert producer.flush(60) == 0

    rows, alerts = blobs(1000).tolist(), f"{pipeline.output}.alerts"
    pipeline.create(partitions=3)
    send(range(600), [1])
    send(range(800), [0, 2])
    first = pipeline.serve()
    pipeline.wait_results(1, alerts)
    first.kill()
    send(range(800, 1000), [0, 1, 2])
    pipeline.serve()
    pipeline.wait_results(2800)
    events = [(alert["key"], alert["kind"], alert["event"]) for alert in pipeline.results(alerts)]
    assert events == [("p1", "silent", "opened"), ("p1", "silent", "closed")]
