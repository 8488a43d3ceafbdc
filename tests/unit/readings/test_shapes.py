"""The payloads of common gateways give just their sensors, machines and times."""

import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand.engine.assembly import assemble
from argand.readings.formats.debezium import DECIMAL
from argand.readings.formats.influx import decode_influx
from argand.readings.formats.standard import encode_reading
from argand.readings.reading import Line
from tests.support import MAPPING
from tests.unit.readings.test_sources import EIGHT, features, one, read

ISO = "2026-03-02T08:00:00Z"


def packed(whole):
    return base64.b64encode(whole.to_bytes(whole.bit_length() // 8 + 1, signed=True)).decode()


def change(**row):
    return {"op": "c", "before": None, "after": row, "source": {"ts_ms": EIGHT}, "ts_ms": EIGHT + 9000}


@pytest.mark.parametrize(
    "message",
    [
        {
            "timestamp": EIGHT,
            "seq": 3,
            "metrics": [{"name": "vib", "alias": 1, "value": 2.4}, {"name": "bdSeq", "value": 0}],
        },
        {"timestamp": EIGHT + 500, "values": [{"id": "vib", "v": 2.4, "q": True, "t": EIGHT}]},
        {"entity_id": "vib", "state": "2.4", "attributes": {"precision": 1}, "last_updated": ISO},
        {"TagName": "vib", "Value": "2.4 mm/s", "Quality": "Good", "DateTime": ISO},
        {"Time": ISO, "vib": 2.4, "fw_version": "1.2", "RSSI": -70, "fCnt": 9, "rxInfo": [{"channel": 2}]},
        {"sampleTime": EIGHT // 1000, "vib": 2.4, "record": 7, "state": "unavailable"},
        change(id=1, vib={"scale": 1, "value": packed(24)}),
        {"vib": 2.4, "__op": "c", "__deleted": "false", "__source_ts_ms": EIGHT},
    ],
)
def test_only_the_sensor_and_its_time_are_taken(message):
    reading = one(message)
    assert (features(reading), reading.ts) == ({"vib": 2.4}, EIGHT)


def test_a_duration_is_a_sensor():
    assert features(one({"cycle_time": 12.5, "frequency": 50})) == {"cycle_time": 12.5, "frequency": 50}


def test_a_list_of_changes_holds_the_rest_and_bad_quality_is_unknown():
    def item(name, value, is_good=True):
        return {"id": name, "v": value, "q": is_good}

    lists = [item("a", 1), item("b", 2)], [item("b", 3), item("b", 4)], [], [item("a", 5, False)]
    machines, updates = {}, [each for items in lists for each in read({"values": items}) if each]
    vectors = [features(assemble(machines, update, 300, 1)) for update in updates]
    assert vectors == [{"a": 1, "b": 2}, {"a": 1, "b": 3}, {"a": 1, "b": 4}, {"a": None, "b": 4}]
    fed = one(encode_reading(updates[0]))
    assert (features(fed), fed.ends_round) == ({"a": 1, "b": 2}, True)


def test_one_field_a_line_is_one_machine():
    lines = b'opcua,host=e,id=ns\\=2;i\\=0 vib=2.4,Quality="OK (0x0)"\nopcua,host=e,id=ns\\=2;i\\=1 rpm=9,Quality="Bad"'
    found = [(each.key, each.is_partial, features(each)) for each in read(lines, decode=decode_influx)]
    assert found == [("opcua,host=e", True, {"vib": 2.4}), ("opcua,host=e", True, {"rpm": None})]


def test_a_name_that_could_be_either_is_refused_until_something_tells():
    message = {"name": "x", "value": 1}
    assert "--key name or --sensor name" in one(message).reason
    assert (one(message, key="name").key, features(one(message, key="name"))) == ("x", {"value": 1})
    assert features(one(message, sensor="name")) == features(one(message | {"device": "p7"})) == {"x": 1}


@settings(derandomize=True, deadline=None)
@given(whole=st.integers(-(10**15), 10**15), scale=st.integers(0, 6))
def test_decimals_are_decoded_by_their_schema(whole, scale):
    column = {"field": "vib", "name": DECIMAL, "parameters": {"scale": str(scale)}}
    changed = {"schema": {"fields": [{"field": "after", "fields": [column]}]}, "payload": change(vib=packed(whole))}
    unwrapped = {"schema": {"fields": [column]}, "payload": {"vib": packed(whole)}}
    readings = one(changed), one(unwrapped), one(changed, feature=("payload.after.vib",))
    assert [features(each) for each in readings] == [{"vib": pytest.approx(whole / 10**scale)}] * 3


@pytest.mark.parametrize("whole", [253, 6172, 148033, -299724])
def test_a_decimal_with_no_scale_is_refused_with_the_setting(whole):
    assert "decimal.handling.mode=double" in one(change(rpm=1, vib=packed(whole))).reason
    assert features(one(change(rpm=1, vib=packed(whole), mode="Auto", state="IDLE"), ignore=("vib",))) == {"rpm": 1}


@pytest.mark.parametrize("message", [change(id=5, device_id="p7", vib=1), {"id": 5, "device_id": "p7", "vib": 1}])
def test_a_primary_key_does_not_outrank_the_machine(message):
    assert one(message, kafka_key=b'{"id":5}').key == "p7"


def test_an_unwrapped_delete_is_skipped():
    assert one({"vib": 0, "__deleted": "true"}) is None


@pytest.mark.parametrize("bad", [b"NaN", b"-Infinity", b"1e999", b"1" + b"0" * 400, b'"#VALUE!"', b'"nan"'], ids=len)
def test_a_bad_value_costs_only_itself(bad):
    reading = one(b'{"id": "NaN", "features": {"a": %s, "b": "OFF", "c": "20.1 \xc2\xb0C"}}' % bad)
    assert (reading.id, features(reading)) == ("NaN", {"a": None, "b": 0, "c": 20.1})


def test_confluents_framing_round_json_is_read_and_protobuf_is_named():
    assert features(one(b'\0\0\0\0\7{"vib": 2.4}')) == {"vib": 2.4}
    assert "Protobuf" in one(b"\0\0\0\0\7\0\x08\x01").reason


@pytest.mark.parametrize("message", [{"key": " p7 ", "features": [1]}, {"asset": "p7 ", "a": 1}])
def test_spaces_round_a_key_make_no_other_machine(message):
    assert one(message).key == one([1], kafka_key=b" p7").key == "p7"


def metric(name, value, **more):
    return {"name": name, "timestamp": EIGHT, "dataType": "Float", "value": value} | more


@pytest.mark.parametrize(
    "message",
    [
        {"payload": {"metrics": [metric("vib", 2.4)], "seq": 1}, "qos": 0, "retain": False},
        {"timestamp": EIGHT, "metrics": [{"name": "vib", "datatype": 9, "float_value": 2.4}]},
        {"metrics": [metric("vib", 2.4, isHistorical=False, properties={"Quality": {"value": 192}})]},
        {"metrics": [metric("vib", 2.4), metric("Serviced", EIGHT, dataType="DateTime"), metric("Radio/RSSI", -70)]},
        {"id": "vib", "v": 2.4, "q": True, "t": EIGHT},
        [{"id": "vib", "v": 2.4, "q": True, "t": EIGHT}, {"id": "plc._System._Error", "v": False, "q": True}],
        [{"bt": EIGHT // 1000, "n": "vib", "u": "mm/s", "v": 2.4}],
        {"Items": [{"Name": "vib", "Value": 2.4, "Timestamp": ISO, "Good": True, "Questionable": False}]},
        {"NodeId": "vib", "Value": {"Value": 2.4, "SourceTimestamp": ISO}},
        {"tagName": "vib", "value": 2.4, "statusCode": 0, "timestamp": "2026-03-02 08:00:00 UTC"},
        {"header": {"timestamp": ISO}, "vib": 2.4},
        change(tag="vib", value={"scale": 1, "value": packed(24)}),
        change(vib=2.4, date=20514, installed_at="2020-01-01T00:00:00Z", folder="/tmp"),
        change(vib=2.4, measured_at=EIGHT * 1000) | {"source": {"ts_ms": EIGHT + 5000}},
    ],
)
def test_other_senders_of_the_same_kinds(message):
    reading = one(message)
    assert (features(reading), reading.ts) == ({"vib": 2.4}, EIGHT)


@pytest.mark.parametrize(
    ("message", "key"),
    [
        ({"topic": "spBv1.0/G/DDATA/E/D", "payload": {"metrics": [metric("vib", 2.4)]}}, "G/E/D"),
        ({"topic": {"groupId": "G", "edgeNodeId": "E"}, "payload": {"metrics": [metric("vib", 2.4)]}}, "G/E"),
        ({"end_device_ids": {"device_id": "p7"}, "uplink_message": {"vib": 2.4, "settings": {"frequency": "8"}}}, "p7"),
        ({"devEUI": "a1", "confirmedUplink": False, "object": {"vib": 2.4}}, "a1"),
        ({"device": {"friendlyName": "p7"}, "vib": 2.4, "update_available": False}, "p7"),
        ({"data": [{"device": "p7", "tag": "vib", "value": 2.4}]}, "p7"),
        ({"machineId": "p7", "vib": 2.4}, "p7"),
    ],
)
def test_the_machine_is_found_where_its_gateway_puts_it(message, key):
    reading = one(message)
    assert (reading.key, list(reading.values)) == (key, [2.4])


def test_sparkplugs_nulls_templates_and_unsigned_numbers():
    metrics = [
        {"name": "oil", "dataType": "Float", "isNull": True},
        {"name": "temp", "datatype": 3, "intValue": 2**32 - 5},
        metric("Pump1", {"metrics": [metric("vib", 2.4)]}),
    ]
    assert features(one({"metrics": metrics})) == {"oil": None, "temp": -5, "Pump1/vib": 2.4}


def test_every_list_of_a_message_is_read_by_name():
    assert features(one({"analog": [metric("a", 1)], "digital": [metric("b", True)]})) == {"a": 1, "b": 1}


def test_a_list_that_is_grouped_by_sensor_is_put_in_time_order():
    history = [metric(name, n, timestamp=EIGHT + n) for name in "ab" for n in range(2)]
    assert [features(each) for each in read({"metrics": history})] == [{"a": 0, "b": 0}, {"a": 1, "b": 1}]


def test_a_quality_inside_a_field_is_no_sensor():
    message = {"vib": {"value": 2.4, "quality": 192}, "rpm": {"value": 0, "quality": "Bad"}}
    assert features(one(message)) == {"vib.value": 2.4, "rpm.value": None}


def test_sensors_whose_names_resemble_metadata_are_kept():
    message = {"conversion": 0.9, "IP": 3.5, "DR": 2}
    assert features(one(message | {"appVersion": 2, "dr": 5})) == message


def test_metadata_that_was_chosen_survives_feeding():
    chosen = one({"metrics": [metric("rssi", -70)]}, feature=("rssi",))
    assert features(one(encode_reading(chosen))) == {"rssi": -70}


@pytest.mark.parametrize("message", [{"a": 1, "vib": packed(253), "__op": "c"}, change(tag="vib", value=packed(253))])
def test_a_decimal_with_no_scale_is_refused_in_an_unwrapped_row_and_in_a_pair(message):
    assert "decimal.handling.mode=double" in one(message).reason


def test_a_truncation_is_skipped():
    assert one({"op": "t", "source": {"connector": "mysql", "pos": 4}}) is None


def test_a_list_of_timed_rows_is_a_batch_of_the_machine_beside_it():
    rows = [{"ts": 1_772_438_400 + n, "vib": n, "rpm": 1480} for n in range(3)]
    entries = MAPPING.entries({"device": "p7", "data": rows}, Line(1))
    assert [(each.key, each.ts // 1000, each.values.tolist()) for each in entries] == [
        ("p7", row["ts"], [row["vib"], 1480]) for row in rows
    ]
