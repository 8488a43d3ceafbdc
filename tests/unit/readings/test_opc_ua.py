import pytest

from tests.unit.readings.mapped import mapped, outcomes_of, values_of

BAD, UNCERTAIN = 0x80320000, 0x40900000


def data_set(writer, fields, **header):
    return {"DataSetWriterId": writer, "Timestamp": "2026-03-02T08:00:00Z", "Payload": fields, **header}


def network(*data_sets, kind="ua-data"):
    return {"MessageId": "7", "MessageType": kind, "PublisherId": "line1", "Messages": list(data_sets)}


def test_each_writer_is_a_machine_wherever_it_is_in_the_message():
    one, two = data_set(1, {"temp": 20}), data_set(2, {"temp": 90})
    expected = [("line1/1", {"temp": 20}), ("line1/2", {"temp": 90})]
    assert mapped([network(one, two), network(two, one)]) == expected + expected[::-1]


def test_writers_of_one_machine_keep_their_sensors_apart():
    message = network(data_set(1, {"temp": 20}), data_set(2, {"temp": 90}))
    assert mapped([message, message], key="PublisherId")[-1] == ("line1", {"1/temp": 20, "2/temp": 90})


@pytest.mark.parametrize(
    "value",
    [
        2.5,
        {"Type": 11, "Body": 2.5},
        {"UaType": 11, "Value": 2.5},
        {"Value": 2.5, "SourceTimestamp": "2020-01-01T00:00:00Z"},
        {"Value": {"Type": 11, "Body": 2.5}, "StatusCode": {"Code": 0, "Symbol": "Good"}},
    ],
)
def test_each_encoding_of_a_field_gives_its_value(value):
    (result,) = outcomes_of([network(data_set(1, {"vib": value}))])
    assert (values_of(result), result.ts) == ({"vib": 2.5}, 1_772_438_400_000)


@pytest.mark.parametrize(
    "value",
    [
        {"Value": 0, "StatusCode": BAD},
        {"Value": 0, "Status": UNCERTAIN},
        {"Value": 0, "StatusCode": {"Symbol": "BadNotConnected"}},
        {"StatusCode": {"Code": BAD, "Symbol": "BadNotConnected"}},
        {"Code": BAD, "Symbol": "BadNotConnected"},  # Where fields are Variants, a bad one is replaced by its status.
        {"Type": 19, "Body": BAD},
        {"UaType": 19, "Value": {"Code": BAD}},
    ],
)
def test_a_bad_status_makes_the_value_unknown(value):
    messages = [network(data_set(1, {"vib": each, "rpm": 1480})) for each in (2.5, value)]
    assert mapped(messages)[1] == ("line1/1", {"rpm": 1480})


def test_a_delta_frame_keeps_the_other_fields_and_other_messages_are_no_readings():
    messages = [
        network(data_set(1, {"vib": 2.5, "rpm": 1480}, MessageType="ua-keyframe")),
        network(data_set(1, {}, MessageType="ua-keepalive")),
        network(data_set(1, {"Severity": 500}, MessageType="ua-event")),
        {"MessageType": "ua-metadata", "DataSetWriterId": 1, "MetaData": {"Fields": [{"BuiltInType": 11}]}},
        network(data_set(1, {"vib": 3}, MessageType="ua-deltaframe", Timestamp="2026-03-02T12:00:00Z")),
    ]
    assert mapped(messages) == [("line1/1", {"vib": 2.5, "rpm": 1480}), ("line1/1", {"vib": 3, "rpm": 1480})]


def test_the_network_header_may_be_absent():
    assert mapped([data_set(1, {"vib": 2.5}), [data_set(2, {"vib": 3})]]) == [("1", {"vib": 2.5}), ("2", {"vib": 3})]


def test_with_no_headers_types_and_statuses_are_still_no_sensors():
    message = {"a": {"UaType": 11, "Value": 1}, "b": {"Value": 2, "Status": {"Code": BAD}}, "c": {"Type": 6, "Body": 3}}
    assert mapped([message | {"key": "p7"}]) == [("p7", {"a.Value": 1, "c.Body": 3})]


def test_a_null_time_gives_way_to_a_real_one():
    field = {"Value": 1, "SourceTimestamp": "1601-01-01T00:00:00Z", "ServerTimestamp": "2026-03-02T08:01:00Z"}
    (result,) = outcomes_of([network(data_set(1, {"vib": field}, Timestamp="0001-01-01T00:00:00Z"))])
    assert result.ts == 1_772_438_460_000
