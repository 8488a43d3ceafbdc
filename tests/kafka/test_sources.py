import json
import os

from argand.engine.engine import Engine
from argand.engine.settings import EngineSettings
from argand.model.settings import ModelSettings
from tests.kafka.harness import PATIENCE_S, wait_for
from tests.registry import MockRegistry, record_of
from tests.sparkplug import DOUBLE, INT_32, metric, payload
from tests.support import blobs, reading_in, run_argand

SENSORS = ("vib", "temp", "rpm")
BATCHED, PIECEMEAL = ["b0", "b1", "b2"], ["s0", "s1", "s2"]
ROUNDS = 30
ROWS = {
    asset: [dict(zip(SENSORS, row, strict=True)) for row in blobs(ROUNDS, 3, seed).tolist()]
    for seed, asset in enumerate(BATCHED + PIECEMEAL)
}


def traffic():
    """A round has one batch for three machines with a bad item, and each other machine's sensors one by one."""
    for second in range(ROUNDS):
        metrics = [{"tags": {"asset": asset}, "fields": ROWS[asset][second], "timestamp": second} for asset in BATCHED]
        yield {"value": json.dumps({"metrics": [*metrics, "bad"]}), "partition": 0}
        for tag in SENSORS:
            for partition, asset in enumerate(PIECEMEAL):
                piece = {"tag": tag, "value": ROWS[asset][second][tag], "ts": second}
                yield {"value": json.dumps(piece), "partition": partition, "headers": {"unit": asset}}


def send(pipeline, records):
    producer = pipeline.producer()
    for record in records:
        producer.produce(pipeline.input, **record)
    assert producer.flush(PATIENCE_S) == 0


def test_batches_and_single_sensors_across_a_crash(pipeline):
    pipeline.create(partitions=3)
    options, records = ["--map-per=key", "--key-header=unit"], list(traffic())
    cut = len(records) // 2 + 5  # in mid-round
    send(pipeline, records[:cut])
    replica = pipeline.serve(*options)
    wait_for(lambda: replica.count() == 6 * ROUNDS // 2 + 3, "the first half")
    assert replica.metric("argand_forwarded_records_total") > 0
    assert replica.stop() == 0
    replica = pipeline.serve(*options)
    send(pipeline, records[cut : cut + 50])
    replica.wait_mapped(30)
    replica.kill()
    send(pipeline, records[cut + 50 :])
    pipeline.serve(*options)
    results = pipeline.wait_results(6 * ROUNDS)

    for asset, rows in ROWS.items():
        wide = [reading_in({"key": asset, "ts": second, **row}) for second, row in enumerate(rows)]
        expected = Engine(ModelSettings(), EngineSettings(map_per="key")).process(wide).outcomes
        found = [result for result in results if result["key"] == asset]
        assert [(r["ts"], r["re"], r["im"], r["error"]) for r in found] == [
            (r.ts, r.re, r.im, r.error) for r in expected
        ]
        assert {r["source"].get("item") for r in found} == {BATCHED.index(asset) if asset in BATCHED else None}
    assert [r["source"]["item"] for r in pipeline.wait_results(ROUNDS, pipeline.rejected)] == [3] * ROUNDS


def test_sparkplug_births_reach_each_devices_shard_and_survive_a_crash(pipeline):
    def from_each_device(kind, second, *metrics):
        value = payload(*metrics, second=second)
        return [{"key": f"spBv1.0/plant/{kind}/edge/p{n}", "value": value, "partition": 0} for n in range(6)]

    vib = metric(name="vib", alias=1, datatype=DOUBLE, double_value=2.5)
    temp = metric(name="temp", alias=2, datatype=INT_32, int_value=0)
    changes = [from_each_device("DDATA", n, metric(alias=2, int_value=2**32 - n)) for n in range(1, 5)]
    pipeline.create(partitions=2)
    send(pipeline, [*from_each_device("DBIRTH", 0, vib, temp), *changes[0], *changes[1]])
    assert "--format sparkplug" in run_argand("peek", "--brokers", pipeline.address, "--topic", pipeline.input).stdout
    options = ["--format=sparkplug", "--map-per=key", "--with-values"]
    replica = pipeline.serve(*options)
    pipeline.wait_results(18)
    wait_for(lambda: replica.metric("argand_forwarded_records_total") > 0, "a forwarded record")
    replica.kill()
    send(pipeline, [*changes[2], *changes[3]])
    pipeline.serve(*options)
    results = pipeline.wait_results(30)
    for device in range(6):
        found = [result["values"] for result in results if result["key"] == f"plant/edge/p{device}"]
        assert found == [{"vib": 2.5, "temp": -n} for n in range(5)]
    assert pipeline.results(pipeline.rejected) == []


def test_avro_waits_out_a_registry_outage(pipeline):
    pipeline.create()
    with MockRegistry() as registry:
        old = registry.serialize(record_of(**dict.fromkeys(SENSORS, "double")), ROWS["b0"])
        new = registry.serialize(record_of(**dict.fromkeys(SENSORS, ("null", "double"))), ROWS["b0"])
        pipeline.produce(old)
        options = ["--format=avro", f"--schema-registry={registry.url}", "--schema-registry-username=ann"]
        replica = pipeline.serve(*options, env=os.environ | {"ARGAND_SCHEMA_REGISTRY_PASSWORD": "open-sesame"})
        replica.wait_mapped(ROUNDS)
        registry.failure = (503, b"")
        pipeline.produce([*new, b"\0\0\0\0\x63"])
        wait_for(lambda: replica.log.read_text().count("answered 503") >= 2, "a retry")
        assert pipeline.results(pipeline.rejected) == []
        registry.failure = None
        results = pipeline.wait_results(2 * ROUNDS)
        (rejection,) = pipeline.wait_results(1, pipeline.rejected)
    assert [result["source"]["offset"] for result in results] == list(range(2 * ROUNDS))
    assert rejection["reason"] == "schema 99 is not in the Schema Registry"
    assert all(login and path.endswith(f"?subject={pipeline.input}-value") for path, login in registry.requests)
    assert "open-sesame" not in replica.log.read_text()
    assert not any(b"open-sesame" in (record.value() or b"") for record in pipeline.records(pipeline.state))
