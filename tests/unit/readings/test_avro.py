import base64
import json
import traceback
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import SchemaReference
from pydantic import ValidationError

from argand.engine.engine import Engine
from argand.engine.settings import EngineSettings
from argand.kafka.decoding import Decoding
from argand.kafka.ports import Limits, Refused, Topic
from argand.kafka.runtime.faults import Faults
from argand.kafka.runtime.router import RecordRouter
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
    return Decoding(AVRO, RegistrySettings(schema_registry=url, **settings))


async def read(decoding, messages):
    records = [FakeRecord(message) for message in messages]
    await decoding.prepare(records)
    return MessageReader(AVRO, decoding.decode).read(records)[1]


def features(reading):
    return dict(zip(reading.layout.names, reading.values, strict=True))


def framed(number, body=b""):
    return b"\0" + number.to_bytes(4) + body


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
        state={"type": "enum", "name": "State", "symbols": ["ON"]},
        raw="bytes",
    )
    value = {"id": UUID(int=7), "ts": datetime(2026, 3, 2, 8, tzinfo=UTC), "serviced": date(2026, 1, 1), "seen": 10**15}
    value |= {"temp": Decimal("-61.53"), "flow": Decimal("1.10"), "state": "ON", "raw": b"12"}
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


async def test_bad_records_cost_only_themselves(registry):
    (good,) = registry.serialize(PUMP, [P7])
    protobuf = registry.add({"schema": "message M {}", "schemaType": "PROTOBUF"})
    broken = registry.add({"schema": '{"type": "nothing"}'})
    bad = [b"", b"{}", good[:-1], good + b"\0", framed(99), framed(2**32 - 1), framed(protobuf), framed(broken)]
    *rejections, reading = await read(decoding_for(registry.url), [*bad, good])
    assert [rejection.kind for rejection in rejections] == ["malformed"] * len(bad)
    assert reading.key == "p7"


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
        ({"type": "bytes", "logicalType": "decimal", "precision": 4}, b"\x80\x80\x40" + b"7" * 2**19, "malformed"),
        ({"type": "long", "logicalType": "timestamp-millis"}, HUGE, "malformed"),
        ({"type": "array", "items": "null"}, HUGE, "too_large"),
        ({"type": "array", "items": record_of("Empty")}, HUGE, "too_large"),
        (["null", "Pump"], b"\x02" * 500_000, "too_large"),
    ],
    ids=range(11),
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
    messages, decoding = registry.serialize(PUMP, [P7]), decoding_for(registry.url)
    registry.failure = failure
    with pytest.raises(ConnectionError, match=f"Schema Registry .* answered {failure[0]}"):
        await read(decoding, messages)
    registry.failure = None
    assert (await read(decoding, messages))[0].key == "p7"


async def test_a_schema_that_vanishes_after_forwarding_gives_a_rejection(registry):
    topics = Topics(*(Topic(name, 2, name) for name in Topics._fields[:-1]), {"inbox": Limits()})
    engine = Engine(ModelSettings(), EngineSettings(map_per="key"), AVRO)
    router = RecordRouter(topics, 0, engine, decoding_for(registry.url), Faults("shard 0", ServiceStats()))
    forwarded = [FakeRecord(parcel) for _, parcel in router.parcels([FakeRecord(framed(1), offset=7)])]
    (record,), output, *_ = await router.process(topics.inbox.partition(0), forwarded)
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
    assert registry.requests == [("/schemas/ids/1", f"Basic {token}")]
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
