import math
from datetime import UTC, datetime

import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer
from google.protobuf.message_factory import GetMessageClass
from hypothesis import given
from hypothesis import strategies as st

from argand.kafka.decoding import Decoding
from argand.kafka.ports import Refused
from argand.kafka.settings import RegistrySettings
from argand.readings.messages import MessageReader
from argand.readings.reading import Reading, Rejected
from argand.readings.settings import ReadingSettings
from tests.protobuf import AXIS, PUMP, classes, descriptor_set, plant_class, serialize
from tests.registry import MockRegistry
from tests.support import FakeRecord

PROTOBUF = ReadingSettings(format="protobuf")
P7 = ("p7", 1_772_438_460_000, {"vib.rms": 2.4, "rpm": 1480, "temp": 61.5})


def pump(**fields):
    usual = {"asset": "p7", "time": datetime(2026, 3, 2, 8, 1, tzinfo=UTC), "vib": {"rms": 2.4}, "rpm": 1480}
    return plant_class("Pump")(**usual | {"temp": 61.5, "state": "RUNNING"} | fields)


def meanings(decoding, messages):
    records = [each if isinstance(each, FakeRecord) else FakeRecord(each) for each in messages]
    return [
        entry.reason if isinstance(entry, Rejected) else (entry.key, entry.ts, known_values(entry))
        for entry in MessageReader(decoding.fields, decoding.decode).read(records)[1]
    ]


def known_values(reading):
    return {
        name: value for name, value in zip(reading.layout.names, reading.values, strict=True) if not math.isnan(value)
    }


async def through(registry, messages):
    decoding = Decoding(PROTOBUF, RegistrySettings(schema_registry=registry.url), "pumps")
    await decoding.prepare([each if isinstance(each, FakeRecord) else FakeRecord(each) for each in messages])
    return meanings(decoding, messages)


def framed(registry, text, body=b"\0\x08\x07", references=()):
    return b"\0" + registry.add({"schema": text, "schemaType": "PROTOBUF", "references": references}).to_bytes(4) + body


@pytest.fixture
def registry():
    with MockRegistry() as registry:
        yield registry


@pytest.fixture(scope="module")
def set_file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("protobuf") / "plant.pb").write_bytes(descriptor_set(axis=AXIS, pump=PUMP))
    return path


@pytest.fixture(scope="module")
def by_set(set_file):
    return Decoding(PROTOBUF, RegistrySettings(descriptor_set=set_file, message_type="Pump"))


async def test_the_serializers_framings_are_read_with_their_imports(registry):
    (prefixed,) = serialize(registry.url, [pump()])
    (bare,) = serialize(
        registry.url, [pump()], headers=(headers := []), **{"schema.id.serializer": header_schema_id_serializer}
    )
    assert await through(registry, [prefixed, FakeRecord(bare, headers=headers)]) == [P7, P7]


async def test_a_nested_type_is_found_by_its_indexes(registry):
    spare = GetMessageClass(plant_class("Pump").DESCRIPTOR.nested_types_by_name["Spare"])(temp=-5)
    assert (await through(registry, serialize(registry.url, [spare])))[0][2] == {"temp": -5}


async def test_a_schema_may_be_text_and_use_confluents_own_types(registry):
    text = 'syntax = "proto3"; import "confluent/type/decimal.proto"; message M { confluent.type.Decimal t = 1; }'
    message = framed(registry, text, b"\0\x0a\x06\x0a\x02\x09\xe4\x18\x02")
    assert (await through(registry, [message]))[0][2] == {"t": 25.32}


@pytest.mark.parametrize(
    ("text", "body", "cause"),
    [
        ("message M {", b"\0", "cannot be compiled"),
        ('syntax = "proto3"; import "absent.proto"; message M {}', b"\0", "absent.proto"),
        (AXIS, b"\2\4", "a type that its schema does not have"),
        (AXIS, b"\0\x09\x01", "does not fit the Protobuf type 'Axis'"),
    ],
)
async def test_what_cannot_be_read_costs_only_its_record(registry, text, body, cause):
    reason, good = await through(registry, [framed(registry, text, body), *serialize(registry.url, [pump()])])
    assert cause in reason and good == P7


async def test_an_import_is_never_written_outside_its_folder(registry, tmp_path):
    registry.add({"schema": AXIS, "schemaType": "PROTOBUF"}, "axis")
    reference = {"name": str(tmp_path / "axis.proto"), "subject": "axis", "version": 1}
    (reason,) = await through(registry, [framed(registry, AXIS, references=[reference])])
    assert "not a relative path" in reason and not list(tmp_path.iterdir())


def test_a_descriptor_set_reads_bare_and_framed_messages(by_set, registry):
    assert meanings(by_set, [pump().SerializeToString(), *serialize(registry.url, [pump()])]) == [P7, P7]


def test_an_absent_field_is_zero_unless_it_is_optional(by_set):
    ((*_, values),) = meanings(by_set, [pump(rpm=0, temp=None, vib={}).SerializeToString()])
    assert values == {"vib.rms": 0, "rpm": 0}


def test_lists_maps_wrappers_and_batches(tmp_path):
    text = """syntax = "proto3"; import "google/protobuf/wrappers.proto";
        message Row {
            int64 ts = 1; repeated float bands = 2; map<string, double> by = 3; google.protobuf.DoubleValue t = 4;
        }
        message Upload { string device = 1; repeated Row rows = 2; }"""
    (path := tmp_path / "set").write_bytes(descriptor_set(upload=text))
    rows = [{"ts": 1_772_438_400 + n, "bands": [n, 2], "by": {"a": 3}, "t": {"value": 0}} for n in range(2)]
    message = classes(upload=text)["Upload"](device="p7", rows=rows).SerializeToString()
    assert meanings(Decoding(PROTOBUF, RegistrySettings(descriptor_set=path)), [message]) == [
        ("p7", 1_772_438_400_000 + 1000 * n, {"bands.0": n, "bands.1": 2, "by.a": 3, "t": 0}) for n in range(2)
    ]


def test_unusable_settings_name_their_remedy(set_file, tmp_path):
    (source := tmp_path / "pump.proto").write_text(PUMP)
    for settings, remedy in [
        ({}, "--schema-registry URL or --descriptor-set FILE"),
        ({"descriptor_set": source}, "protoc --descriptor_set_out"),
        ({"descriptor_set": tmp_path / "absent"}, "cannot read --descriptor-set"),
        ({"descriptor_set": set_file}, "'plant.Note', 'plant.Pump'; name one of them with --message-type"),
    ]:
        with pytest.raises(Refused, match=remedy):
            Decoding(PROTOBUF, RegistrySettings(**settings))


@given(place=st.integers(0, 50), damage=st.binary(max_size=6), prefix=st.sampled_from([b"", b"\0\0\0\0\1\2\2"]))
def test_damage_gives_a_reading_or_a_rejection(by_set, place, damage, prefix):
    whole = prefix + pump().SerializeToString()
    record = FakeRecord(whole[:place] + damage + whole[place + 1 :])
    (entry,) = MessageReader(PROTOBUF, by_set.decode).read([record])[1]
    assert isinstance(entry, Reading | Rejected | None)
