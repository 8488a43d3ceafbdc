import json
import shlex
from io import BytesIO
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from fastavro import schemaless_writer

from argand.kafka.decoding import Decoding
from argand.kafka.settings import RegistrySettings
from argand.readings.messages import MessageReader
from argand.readings.reading import Rejected
from argand.readings.settings import ReadingSettings
from tests import protobuf
from tests.kafka.apicurio import APICURIO_2, APICURIO_3, running_apicurio
from tests.kafka.harness import PATIENCE_S, wait_for
from tests.registry import record_of, serialize
from tests.support import FakeRecord, run_argand

AXIS = record_of("Axis", rms="double")
JSON_SCHEMA = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}
PROTOBUF = 'syntax = "proto3"; message Pump { int32 rpm = 1; }'


@pytest.fixture(scope="module")
def apicurio_2(tmp_path_factory):
    with running_apicurio(APICURIO_2, tmp_path_factory.mktemp("apicurio")) as registry:
        registry.add("axis", AXIS)
        registry.add("twin", AXIS)  # this uses up a globalId, so that no later schema has one number as both ids
        yield registry


@pytest.fixture(scope="module")
def apicurio_3(tmp_path_factory):
    with running_apicurio(APICURIO_3, tmp_path_factory.mktemp("apicurio")) as registry:
        registry.add("axis", AXIS)
        with pytest.raises(OSError, match="Conflict"):  # this uses up a contentId, to the same end
            registry.add("axis", record_of("Other"))
        yield registry


@pytest.fixture(params=["apicurio_2", "apicurio_3"])
def apicurio(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("argand.kafka.registry.PAUSES_S", (0, 0, 0), raising=False)


async def outcome(url, value, headers=()):
    """The features, or the reason for the rejection."""
    records = [FakeRecord(value, headers=headers)]
    decoding = Decoding(ReadingSettings(format="avro"), RegistrySettings(schema_registry=url), "pumps")
    await decoding.prepare(records)
    (entry,) = MessageReader(decoding.fields, decoding.decode).read(records)[1]
    return entry.reason if isinstance(entry, Rejected) else dict(zip(entry.layout.names, entry.values, strict=True))


def bare(schema, value):
    schemaless_writer(body := BytesIO(), schema, value)
    return body.getvalue()


def header(artifact, kind="globalId"):
    return [(f"apicurio.value.{kind}", artifact[kind].to_bytes(8))]


def prefix_of(artifact):
    return b"\0" + artifact["contentId"].to_bytes(4)


async def test_confluents_framing(apicurio):
    def prefix(subject, text, kind):
        return b"\0" + client.register_schema(subject, Schema(text, kind)).to_bytes(4)

    url, client = apicurio.url, SchemaRegistryClient({"url": apicurio.url})
    prefix("shared/axis", json.dumps(AXIS), "AVRO")
    (avro,) = serialize(url, record_of(x="Axis"), [{"x": {"rms": 2.4}}], [SchemaReference("Axis", "shared/axis", 1)])
    assert await outcome(url, avro) == {"x.rms": 2.4}
    assert await outcome(url, prefix("j", json.dumps(JSON_SCHEMA), "JSON") + b'{"rpm":7}') == {"rpm": 7}
    assert await outcome(url, prefix("p", PROTOBUF, "PROTOBUF") + b"\0\x08\x07") == {"rpm": 7}


@pytest.mark.parametrize("kind", ["globalId", "contentId"])
async def test_apicurios_headers(apicurio, kind):
    sloppy = record_of(vib="Axis", rpm="int")
    sloppy["fields"][1]["default"] = None
    axis = {"name": "Axis", "groupId": "plant", "artifactId": "axis", "version": "1"}
    avro = apicurio.add(f"avro-{kind}", sloppy, references=[axis])
    body = bare(record_of(vib=AXIS, rpm="int"), {"vib": {"rms": 2.4}, "rpm": 7})
    assert avro["globalId"] != avro["contentId"]
    assert await outcome(apicurio.url, body, header(avro, kind)) == {"vib.rms": 2.4, "rpm": 7}
    in_json = apicurio.add(f"json-{kind}", JSON_SCHEMA, "JSON")
    assert await outcome(apicurio.url, b'{"rpm":7}', header(in_json, kind)) == {"rpm": 7}
    protobuf = apicurio.add(f"protobuf-{kind}", PROTOBUF, "PROTOBUF")
    assert await outcome(apicurio.url, b"\x08\x07", header(protobuf, kind)) == {"rpm": 7}


async def test_apicurios_protobuf_names_its_type_and_has_references(apicurio):
    apicurio.add("axis.proto", protobuf.AXIS, "PROTOBUF")
    axis = {"name": "axis.proto", "groupId": "plant", "artifactId": "axis.proto", "version": "1"}
    pump = apicurio.add("pump.proto", protobuf.PUMP, "PROTOBUF", references=[axis])
    body = protobuf.plant_class("Pump")(vib={"rms": 2.4}, rpm=7, temp=60).SerializeToString()
    expected = {"vib.rms": 2.4, "rpm": 7, "temp": 60}
    assert await outcome(apicurio.url, body, [*header(pump), ("apicurio.protobuf.type", b"Pump")]) == expected
    assert await outcome(apicurio.url, b"\x06\x0a\x04Pump" + body, header(pump)) == expected


def test_protobuf_from_confluents_serializer_is_peeked_at_and_served(apicurio_3, pipeline):
    pump = protobuf.plant_class("Pump")
    sent = [pump(asset=f"p{n % 2}", vib={"rms": n / 4}, rpm=n % 3, temp=60 - n) for n in range(30)]
    pipeline.create()
    pipeline.produce(protobuf.serialize(apicurio_3.url, sent, pipeline.input))
    options = ["--brokers", pipeline.address, "--topic", pipeline.input, "--schema-registry", apicurio_3.url]
    command = run_argand("peek", *options).stdout.splitlines()[-1]
    assert "--format protobuf" in command
    pipeline.serve(*shlex.split(command)[2:], "--with-values")
    assert [(result["key"], result["values"]) for result in pipeline.wait_results(30)] == [
        (each.asset, {"vib.rms": each.vib.rms, "rpm": each.rpm, "temp": each.temp}) for each in sent
    ]


async def test_only_the_right_url_can_say_that_an_id_is_unknown(apicurio):
    deleted = apicurio.add("deleted", record_of("Deleted", rpm="int"))
    apicurio.call("DELETE", "/groups/plant/artifacts/deleted")
    unknown = [[("__value_schema_id", b"\0" + number.to_bytes(4))] for number in (999, deleted["contentId"])]
    unknown += [header({kind: 999}, kind) for kind in ("globalId", "contentId")]
    for headers in unknown:
        assert "is not in the Schema Registry" in await outcome(apicurio.url, b"\2", headers)
        with pytest.raises(ConnectionError, match="check the URL"):
            await outcome(apicurio.url.replace("/apis", "/wrong/apis"), b"\2", headers)


async def test_a_guid_is_rejected_by_a_registry_that_has_none(apicurio):
    message = b"\1" + UUID(int=7).bytes + b"\2"
    assert f"/schemas/guids/{UUID(int=7)} answered 404" in await outcome(apicurio.url, message)
    with pytest.raises(ConnectionError, match="check the URL"):
        await outcome(apicurio.url.replace("/apis", "/wrong/apis"), message)


async def test_a_schema_of_another_type_is_rejected(apicurio):
    xml = apicurio.add("xml", "<pump/>", "XML")
    assert "its body is not a schema" in await outcome(apicurio.url, b"\2", header(xml))
    assert (await outcome(apicurio.url, prefix_of(xml) + b"\2")).startswith(f"schema {xml['contentId']} ")


def test_a_reference_outside_the_default_group_costs_only_its_records(apicurio_3, pipeline):
    axis = {"name": "Axis", "groupId": "plant", "artifactId": "axis", "version": "1"}
    grouped = apicurio_3.add(pipeline.input, record_of("Grouped", vib="Axis"), references=[axis])
    good = serialize(apicurio_3.url, record_of(rpm="int"), [{"rpm": rpm} for rpm in range(10)], topic=pipeline.input)
    pipeline.create()
    pipeline.produce([prefix_of(grouped) + bytes(8), *good])
    pipeline.serve("--format=avro", f"--schema-registry={apicurio_3.url}")
    assert [result["source"]["offset"] for result in pipeline.wait_results(10)] == list(range(1, 11))
    (rejection,) = pipeline.wait_results(1, pipeline.rejected)
    assert "/subjects/axis/versions/1?deleted=true answered 404" in rejection["reason"]


def test_ids_in_headers_reach_each_keys_shard_and_survive_a_crash(apicurio_3, pipeline):
    def send(numbers):
        producer = pipeline.producer()
        for number in numbers:
            value = bare(schema, {"asset": f"pump-{number % 6}", "vib": number / 10, "rpm": 1480 + number % 7})
            producer.produce(pipeline.input, value, partition=0, headers=headers)
        assert producer.flush(PATIENCE_S) == 0

    schema = record_of(asset="string", vib="double", rpm="int")
    headers = header(apicurio_3.add(pipeline.input, schema))
    options = ["--format=avro", f"--schema-registry={apicurio_3.url}", "--map-per=key"]
    pipeline.create(partitions=2)
    send(range(30))
    replica = pipeline.serve(*options)
    pipeline.wait_results(30)
    wait_for(lambda: replica.metric("argand_forwarded_records_total") > 0, "a forwarded record")
    replica.kill()
    send(range(30, 60))
    pipeline.serve(*options)
    found = sorted((result["source"]["offset"], result["key"]) for result in pipeline.wait_results(60))
    assert found == [(number, f"pump-{number % 6}") for number in range(60)]
    assert pipeline.results(pipeline.rejected) == []
