import base64
import json
import traceback
from datetime import UTC, date, datetime
from decimal import Decimal
from io import BytesIO
from itertools import product
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import SchemaReference
from confluent_kafka.serialization import MessageField
from fastavro import schemaless_writer
from msgspec import msgpack
from pydantic import ValidationError

from argand.engine.engine import Engine
from argand.engine.settings import EngineSettings
from argand.kafka.decoding import Decoding
from argand.kafka.ports import Limits, Refused, Topic
from argand.kafka.runtime.faults import Faults
from argand.kafka.runtime.router import Forwarded, RecordRouter
from argand.kafka.runtime.topics import Topics
from argand.kafka.settings import RegistrySettings
from argand.model.settings import ModelSettings
from argand.readings.messages import MessageReader
from argand.readings.settings import ReadingSettings
from argand.telemetry.stats import ServiceStats
from tests.registry import MockRegistry, record_of
from tests.support import FakeRecord, run_argand

AVRO = ReadingSettings(format="avro")
PUMP = record_of(asset="string", vib=["null", "double"], rpm="int")
P7 = {"asset": "p7", "vib": 2.4, "rpm": 1480}
HUGE = b"\xfe" + b"\xff" * 7 + b"\x7f"  # 2⁶² − 1


@pytest.fixture
def registry():
    with MockRegistry() as registry:
        yield registry


def decoding_for(url, **settings):
    return Decoding(AVRO, RegistrySettings(schema_registry=url, **settings), "pumps")


async def read(decoding, messages):
    records = [each if isinstance(each, FakeRecord) else FakeRecord(each) for each in messages]
    await decoding.prepare(records)
    return MessageReader(decoding.fields, decoding.decode).read(records)[1]


def features(reading):
    return dict(zip(reading.layout.names, reading.values, strict=True))


def framed(number, body=b""):
    return b"\0" + number.to_bytes(4) + body


def written(registry, registered, plain, value):
    """Make a message under a schema that the serializer would refuse, by using one that gives the same bytes."""
    schemaless_writer(body := BytesIO(), plain, value)
    return framed(registry.add({"schema": json.dumps(registered)}), body.getvalue())


def router_for(registry):
    topics = Topics(*(Topic(name, 2, name) for name in Topics._fields[:-1]), {"inbox": Limits()})
    engine = Engine(ModelSettings(), EngineSettings(map_per="key"), AVRO)
    return topics, RecordRouter(topics, 0, engine, decoding_for(registry.url), Faults("shard 0", ServiceStats()))


async def test_each_schema_is_fetched_once_and_may_evolve(registry):
    old = registry.serialize(PUMP, [P7, P7 | {"vib": None}])
    new = registry.serialize(record_of(rpm="long", temp="float", asset="string"), [P7 | {"temp": 61.5}])
    decoding = decoding_for(registry.url)
    for _ in range(2):
        whole, partial, evolved, tombstone = await read(decoding, [*old, *new, None])
        assert (whole.key, features(whole)) == ("p7", {"vib": 2.4, "rpm": 1480})
        assert str(features(partial)) == "{'vib': nan, 'rpm': 1480.0}"
        assert (features(evolved), tombstone) == ({"rpm": 1480, "temp": 61.5}, None)
    assert len(registry.requests) == 2


async def test_logical_types(registry):
    decimal = {"logicalType": "decimal", "precision": 6, "scale": 2}
    schema = record_of(
        id={"type": "string", "logicalType": "uuid"},
        ts=["null", {"type": "long", "logicalType": "timestamp-micros"}],
        serviced={"type": "int", "logicalType": "date"},
        seen={"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"},
        temp=["null", {"type": "bytes", **decimal}],
        flow={"type": "fixed", "name": "Flow", "size": 4, **decimal},
        state={"type": "enum", "name": "State", "symbols": ["IDLE"]},
        raw="bytes",
    )
    value = {"id": UUID(int=7), "ts": datetime(2026, 3, 2, 8, tzinfo=UTC), "serviced": date(2026, 1, 1), "seen": 10**15}
    value |= {"temp": Decimal("-61.53"), "flow": Decimal("1.10"), "state": "IDLE", "raw": b"12"}
    (reading,) = await read(decoding_for(registry.url), registry.serialize(schema, [value]))
    assert (reading.id, reading.ts) == (str(UUID(int=7)), 1772438400000)
    assert features(reading) == {"temp": -61.53, "flow": 1.1}


async def test_an_array_is_a_reading(registry):
    messages = registry.serialize({"type": "array", "items": "double"}, [[1.5, 2]])
    (reading,) = await read(decoding_for(registry.url), messages)
    assert list(reading.values) == [1.5, 2]


async def test_references_are_followed(registry):
    registry.add({"schema": json.dumps(record_of("Axis", rms="double"))}, "axis")
    uses_axis = [{"name": "Axis", "subject": "axis", "version": 1}]
    registry.add({"schema": json.dumps(record_of("Vib", x="Axis", y="Axis")), "references": uses_axis}, "vib")
    value = {"vib": {"x": {"rms": 1.0}, "y": {"rms": 2.0}}}
    messages = registry.serialize(record_of(vib="Vib"), [value], [SchemaReference("Vib", "vib", 1)])
    (reading,) = await read(decoding_for(registry.url), messages)
    assert features(reading) == {"vib.x.rms": 1, "vib.y.rms": 2}


async def test_the_subject_finds_a_schema_and_its_references_in_their_context(registry):
    registry.add({"schema": json.dumps(record_of(wrong="float", other="float"))})
    registry.add({"schema": json.dumps(record_of("Axis", wrong="double"))}, "axis")
    registry.add({"schema": json.dumps(record_of("Axis", rms="double"))}, ":.plant:axis")
    registry.in_contexts["pumps-value", 1] = {
        "schema": json.dumps(record_of(x="Axis")),
        "subject": ":.plant:pumps-value",
        "references": [{"name": "Axis", "subject": "axis", "version": 1}],
    }
    (reading,) = await read(decoding_for(registry.url), [framed(1, bytes(8))])
    assert features(reading) == {"x.rms": 0}


async def test_the_id_may_be_in_a_header_or_be_a_guid(registry):
    body, headers = registry.serialize_with_header(PUMP, P7)
    ((name, guid),) = headers
    (prefixed,) = registry.serialize(PUMP, [P7])
    records = [FakeRecord(body, headers=headers), FakeRecord(body, headers=[(name, framed(1))]), guid + body]
    records += [FakeRecord(prefixed, headers=[(name, None), ("trace", b"7")])]
    *readings, tombstone = await read(decoding_for(registry.url), [*records, FakeRecord(None, headers=headers)])
    assert [(each.key, features(each)) for each in readings] == [("p7", {"vib": 2.4, "rpm": 1480})] * 4
    assert tombstone is None


async def test_a_header_outranks_first_bytes_that_look_like_an_id(registry):
    body, headers = registry.serialize_with_header(record_of(vib="double"), {"vib": 2.0})
    (reading,) = await read(decoding_for(registry.url), [FakeRecord(body, headers=headers)])
    assert (body[0], features(reading)) == (0, {"vib": 2})


async def test_ids_in_headers_go_with_a_forwarded_record(registry):
    body, headers = registry.serialize_with_header(PUMP, P7)
    key, key_headers = registry.serialize_with_header(record_of("Key", row="int"), {"row": 5}, MessageField.KEY)
    record = FakeRecord(body, key, headers=[*headers, ("trace", b"7"), *key_headers])
    (parcel,) = router_for(registry)[1].parcels([record])
    (forwarded,) = msgpack.decode(parcel, type=list[Forwarded])
    assert list(forwarded.headers) == headers + key_headers
    (reading,) = await read(decoding_for(registry.url), [FakeRecord(body, key, headers=forwarded.headers)])
    assert reading.key == "p7"  # It is not the row's serialized key.


@pytest.mark.parametrize(
    ("headers", "reason"),
    [
        ({}, "has no schema id"),
        ({"__value_schema_id": b"\1short"}, "the header __value_schema_id is"),
        ({"__value_schema_id": b"\1" + UUID(int=9).bytes}, f"schema {UUID(int=9)} is not in the Schema Registry"),
        ({"apicurio.value.globalId": b"7"}, "the header apicurio.value.globalId is"),
        ({"apicurio.value.globalId": (1).to_bytes(8)}, "needs Apicurio's URL"),
        ({"__value_schema_id": framed(1), "apicurio.value.encoding": b"JSON"}, "Avro's JSON encoding"),
    ],
)
async def test_a_bad_header_is_named(registry, headers, reason):
    (good,) = registry.serialize(PUMP, [P7])
    rejection, reading = await read(
        decoding_for(registry.url), [FakeRecord(good[5:], headers=[*headers.items()]), good]
    )
    assert reason in rejection.reason
    assert reading.key == "p7"


@pytest.mark.parametrize("message_format", ["json", "avro"])
async def test_json_schema_is_read(registry, message_format):
    def each_framing(body):
        number = registry.add({"schema": "{}", "schemaType": "JSON"})
        guid = b"\1" + UUID(int=number).bytes
        return [framed(number, body), guid + body, FakeRecord(body, headers=[("__value_schema_id", guid)])]

    decoding = Decoding(ReadingSettings(format=message_format), RegistrySettings(schema_registry=registry.url))
    readings = await read(decoding, each_framing(json.dumps(P7).encode()))
    assert [(each.key, features(each)) for each in readings] == [("p7", {"vib": 2.4, "rpm": 1480})] * 3
    assert ["not JSON" in each.reason for each in await read(decoding, each_framing(b'{"vib":'))] == [True] * 3


@pytest.mark.parametrize(
    ("kind", "default", "value"),
    [
        ("double", None, 1.5),
        ("int", "0", 1),
        (["null", "double"], "null", None),
        ({"type": "double", "connect.default": 0}, 0, 1.5),
        ("float", float("nan"), 1.5),
        ("string", None, "text"),
        ({"type": "array", "items": "int"}, None, []),
        (record_of("Axis", rms="double"), "", {"rms": 1.5}),
    ],
)
async def test_a_sloppy_default_rejects_nothing(registry, kind, default, value):
    plain, sloppy = record_of(rpm="int", other=kind), record_of(rpm="int", other=kind)
    sloppy["fields"][1]["default"] = default
    (reading,) = await read(decoding_for(registry.url), [written(registry, sloppy, plain, P7 | {"other": value})])
    assert features(reading)["rpm"] == 1480


@pytest.mark.parametrize(
    ("kind", "plain", "value"),
    [
        ({"type": "long", "logicalType": "timestamp-millis"}, "long", 2**63 - 1),
        ({"type": "long", "logicalType": "local-timestamp-micros"}, "long", -(2**63)),
        ({"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}, "long", 9223372036825200000),
        ({"type": "int", "logicalType": "date"}, "int", 2**31 - 1),
        ({"type": "int", "logicalType": "time-millis"}, "int", 86_400_000),
        ({"type": "long", "logicalType": "time-micros"}, "long", -1),
        ({"type": "string", "logicalType": "uuid"}, "string", ""),
        ({"type": "bytes", "logicalType": "decimal", "scale": "two"}, "bytes", b"1"),
        ({"type": "enum", "name": "State", "symbols": ["IDLE"], "default": "OFF"}, "int", 0),
        ("string", "bytes", "Kühler".encode("latin-1")),
    ],
)
async def test_an_odd_value_in_an_unused_column_rejects_nothing(registry, kind, plain, value):
    schemas = record_of(odd=kind, rpm="int"), record_of(odd=plain, rpm="int")
    (reading,) = await read(decoding_for(registry.url), [written(registry, *schemas, P7 | {"odd": value})])
    assert features(reading) == {"rpm": 1480}


async def test_an_odd_value_as_the_time_is_named(registry):
    schemas = record_of(ts={"type": "long", "logicalType": "timestamp-millis"}, v="int"), record_of(ts="long", v="int")
    (rejection,) = await read(decoding_for(registry.url), [written(registry, *schemas, {"ts": 2**62, "v": 1})])
    assert f"the time 'out of range: {2**62}'" in rejection.reason


async def test_debezium_decimals(registry):
    connect = {"type": "bytes", "connect.name": "org.apache.kafka.connect.data.Decimal"}
    name = "io.debezium.data.VariableScaleDecimal"
    row = record_of(
        "Value",
        id=record_of(name, scale="int", value="bytes") | {"connect.name": name},
        asset=connect | {"logicalType": "decimal", "precision": 9, "scale": 0},
        temp=["null", connect | {"logicalType": "decimal", "precision": 6, "scale": 2}],
        load=connect | {"connect.parameters": {"scale": "1"}},
        flow=["null", name],
        rpm=name,
    )
    after = {"id": {"scale": 0, "value": b"\1\0"}, "asset": Decimal(7), "temp": Decimal("-61.53"), "load": b"\0\xff"}
    after |= {"flow": {"scale": 3, "value": b"\xfb\x2e"}, "rpm": {"scale": -2, "value": b"\x0f"}}
    schema = record_of("Envelope", before=["null", row], after=["null", "Value"], op="string")
    messages = registry.serialize(schema, [{"before": None, "after": after, "op": "c"}])
    (reading,) = await read(decoding_for(registry.url), messages)
    assert (reading.id, reading.key) == (256, "7")
    assert features(reading) == {"temp": -61.53, "load": 25.5, "flow": -1.234, "rpm": 1500}


async def test_bad_records_cost_only_themselves(registry):
    (good,) = registry.serialize(PUMP, [P7])
    protobuf = registry.add({"schema": "message M {}", "schemaType": "PROTOBUF"})
    broken = registry.add({"schema": '{"type": "nothing"}'})
    bad = [b"", b"{}", good[:-1], good + b"\0", framed(99), framed(2**32 - 1), framed(protobuf), framed(broken)]
    *rejections, reading = await read(decoding_for(registry.url), [*bad, good])
    assert [rejection.kind for rejection in rejections] == ["malformed"] * len(bad)
    assert reading.key == "p7"


async def test_apicurios_long_prefix_is_named(registry):
    (rejection,) = await read(decoding_for(registry.url), [b"\0" + (3).to_bytes(8) + b"\2"])
    assert "8-byte id" in rejection.reason


async def test_an_unknown_id_is_asked_about_again(registry):
    decoding = decoding_for(registry.url)
    assert "not in the Schema Registry" in (await read(decoding, [framed(1)]))[0].reason
    assert (await read(decoding, registry.serialize(PUMP, [P7])))[0].key == "p7"


@pytest.mark.parametrize(
    ("kind", "body", "outcome"),
    [
        ("string", HUGE, "malformed"),
        ("bytes", b"\x09abc", "malformed"),
        ({"type": "array", "items": "double"}, HUGE, "malformed"),
        ({"type": "array", "items": "boolean"}, HUGE, "malformed"),
        ({"type": "array", "items": ["null", "int"]}, HUGE, "malformed"),
        ({"type": "map", "values": "int"}, HUGE, "malformed"),
        ({"type": "bytes", "logicalType": "decimal", "precision": 4}, b"\x80\x80\x40" + b"7" * 2**19, "no_features"),
        ({"type": "array", "items": "null"}, HUGE, "too_large"),
        ({"type": "array", "items": record_of("Empty")}, HUGE, "too_large"),
        (["null", "Pump"], b"\x02" * 500_000, "too_large"),
    ],
    ids=range(10),
)
async def test_lengths_and_depths_are_not_trusted(registry, kind, body, outcome):
    number = registry.add({"schema": json.dumps(record_of(field=kind))})
    assert (await read(decoding_for(registry.url), [framed(number, body)]))[0].kind == outcome


@pytest.mark.parametrize(
    "failure",
    [
        (500, {"error_code": 50001}),
        (503, b"<html>"),
        (401, {"error_code": 401}),
        (404, b"<html>"),
        (404, {"error_code": 404}),
        (429, b""),
        (200, b"<html>"),
        (200, {}),
    ],
)
async def test_a_failing_registry_rejects_nothing(registry, failure):
    body, headers = registry.serialize_with_header(PUMP, P7)
    messages, decoding = [framed(1, body), FakeRecord(body, headers=headers)], decoding_for(registry.url)
    apicurio = FakeRecord(body, headers=[("apicurio.value.globalId", (1).to_bytes(8))])
    registry.failure = failure
    for asker, message in [*product([decoding], messages), (decoding_for(f"{registry.url}/apis/ccompat/v6"), apicurio)]:
        with pytest.raises(ConnectionError, match=f"Schema Registry .* answered {failure[0]}"):
            await read(asker, [message])
    registry.failure = None
    assert [reading.key for reading in await read(decoding, messages)] == ["p7", "p7"]


async def test_a_schema_that_vanishes_after_forwarding_gives_a_rejection(registry):
    topics, router = router_for(registry)
    forwarded = [FakeRecord(parcel) for parcel in router.parcels([FakeRecord(framed(1), offset=7)])]
    (record,), output, *_ = await router.process([await router.decode(topics.inbox.partition(0), forwarded)])
    (outcome,) = output.outcomes
    assert (record.offset, outcome.kind) == (7, "malformed")


async def test_a_silent_registry_meets_a_deadline(registry, monkeypatch):
    monkeypatch.setattr("argand.kafka.registry.DEADLINE_S", 0.05)
    registry.awake.clear()
    with pytest.raises(ConnectionError, match="no answer in time"):
        await read(decoding_for(registry.url), [framed(1)])


async def test_the_login_is_sent_and_never_shown():
    password = "open sesame"
    with MockRegistry() as registry:
        decoding = decoding_for(registry.url, schema_registry_username="ann", schema_registry_password=password)
        await read(decoding, [framed(1)])
    token = base64.b64encode(f"ann:{password}".encode()).decode()
    assert registry.requests == [("/schemas/ids/1?subject=pumps-value", f"Basic {token}")]
    with pytest.raises(ConnectionError, match="cannot reach") as down:
        await read(decoding, [framed(1)])
    with pytest.raises(ValidationError, match="ARGAND_SCHEMA_REGISTRY_PASSWORD") as in_url:
        RegistrySettings(schema_registry=f"http://ann:{password}@127.0.0.1")
    shown = "".join(traceback.format_exception(down.value)) + str(in_url.value)
    assert password not in shown
    assert token not in shown


def test_a_missing_authority_file_is_refused(registry, tmp_path):
    with pytest.raises(Refused, match="--schema-registry-ca-file"):
        decoding_for(registry.url, schema_registry_ca_file=tmp_path / "none.pem")


def test_avro_without_a_registry_is_a_usage_error(registry):
    done = run_argand("serve", "--format=avro", f"--brokers=127.0.0.1:{registry.server_port}")
    assert done.returncode == 2
    assert "--format avro needs --schema-registry" in done.stderr
