import pytest
from hypothesis import given
from hypothesis import strategies as st

from argand.engine.state.codec import seal, unseal
from argand.engine.state.snapshot import Snapshot
from argand.readings.formats.standard import encode_reading
from argand.readings.reading import Reading, Rejected
from tests import sparkplug
from tests.sparkplug import DOUBLE, INT_16, INT_32, START_MS, metric, payload
from tests.support import FakeRecord
from tests.unit.readings.mapped import entries_of, known, mapped, new_engine, outcomes_of

PUMP = "plant/edge/p7"


def sent(kind, *metrics, second=0, device="/p7"):
    return FakeRecord(payload(*metrics, second=second), f"spBv1.0/plant/{kind}/edge{device}".encode())


def birth(second=0, device="/p7", vib_alias=1, temp_alias=2):
    vib = metric(name="vib", alias=vib_alias, datatype=DOUBLE, double_value=2.5)
    temp = metric(name="temp", alias=temp_alias, datatype=INT_32, int_value=20)
    return sent("DBIRTH", vib, temp, second=second, device=device)


def node(kind, session):
    return sent(kind, metric(name="bdSeq", datatype=sparkplug.INT_64, long_value=session), device="")


def data(second=1, device="/p7", **fields):
    return sent("DDATA", metric(**fields), second=second, device=device)


def read(*records, **options):
    return mapped(records, format="sparkplug", **options)


def test_a_birth_gives_later_messages_their_names_and_types():
    assert read(birth(), data(alias=2, int_value=2**32 - 5), data(2, alias=1, double_value=3.0)) == [
        (PUMP, {"vib": 2.5, "temp": 20}),
        (PUMP, {"vib": 2.5, "temp": -5}),
        (PUMP, {"vib": 3.0, "temp": -5}),
    ]


@pytest.mark.parametrize(
    ("datatype", "fields", "value"),
    [
        (sparkplug.INT_8, {"int_value": 251}, -5),
        (sparkplug.INT_8, {"int_value": 2**32 - 5}, -5),
        (INT_16, {"int_value": 2**16 - 5}, -5),
        (sparkplug.INT_64, {"long_value": 2**64 - 5}, -5),
        (sparkplug.UINT_32, {"int_value": 2**32 - 5}, 2**32 - 5),
        (sparkplug.UINT_32, {"long_value": 2**32 - 5}, 2**32 - 5),
        (sparkplug.UINT_64, {"long_value": 2**63 + 2**20}, 2**63 + 2**20),
        (sparkplug.BOOLEAN, {"boolean_value": 0}, 0),
        (sparkplug.BOOLEAN, {"boolean_value": 1}, 1),
    ],
)
def test_each_type_reads_the_same_at_birth_and_later(datatype, fields, value):
    born = sent("DBIRTH", metric(name="x", alias=0, datatype=datatype, **fields))
    assert read(born, data(alias=0, **fields)) == [(PUMP, {"x": value})] * 2


def test_an_unchanged_value_stays_valid_however_old_it_is():
    records = [data(second, alias=1, double_value=3.0) for second in range(1000, 5000, 1000)]
    assert read(birth(), *records)[-1] == (PUMP, {"vib": 3, "temp": 20})


@pytest.mark.parametrize(
    ("deaths", "values"),
    [
        ([sent("DDEATH")], {"vib": 3}),
        ([node("NDEATH", 4)], {"vib": 3}),
        ([node("NDEATH", 3)], {"vib": 3, "temp": 20}),  # The broker tells of an earlier session's end.
        ([sent("DDEATH", device="/p8")], {"vib": 3, "temp": 20}),
    ],
)
def test_values_end_when_their_device_or_its_node_dies(deaths, values):
    assert read(node("NBIRTH", 4), birth(), *deaths, data(alias=1, double_value=3.0))[1:] == [(PUMP, values)]


def test_aliases_belong_to_one_device_and_one_birth():
    other, again = birth(device="/p8", vib_alias=2, temp_alias=1), birth(2, vib_alias=7, temp_alias=1)
    records = birth(), other, data(alias=1, double_value=9.0), again, data(3, alias=1, int_value=30)
    assert read(*records)[2::2] == [(PUMP, {"vib": 9, "temp": 20}), (PUMP, {"vib": 2.5, "temp": 30})]


def test_an_alias_with_no_birth_is_rejected_with_the_remedy():
    (reason,) = read(data(alias=1, double_value=3.0))
    assert "alias 1" in reason and "Node Control/Rebirth" in reason


def test_with_no_birth_a_number_whose_sign_is_in_doubt_is_unknown():
    metrics = metric(name="temp", int_value=2**32 - 5), metric(name="rpm", int_value=1480)
    assert read(sent("DDATA", *metrics)) == [(PUMP, {"rpm": 1480})]


@pytest.mark.parametrize(
    ("fields", "is_known"),
    [({"quality": 192}, True), ({"quality": 0}, False), ({"quality": 500}, False), ({"is_null": 1}, False)],
)
def test_a_value_of_bad_quality_is_unknown(fields, is_known):
    assert ("temp" in read(birth(), data(alias=2, int_value=21, **fields))[1][1]) == is_known


def test_commands_and_the_states_of_hosts_are_no_readings():
    command, state = sent("DCMD", metric(alias=2, int_value=99)), FakeRecord(b'{"online":true}', b"spBv1.0/STATE/scada")
    assert read(birth(), command, state, data(alias=1, double_value=3.0))[1:] == [(PUMP, {"vib": 3, "temp": 20})]


def test_what_is_no_measurement_is_left_out_under_its_alias_too():
    metrics = [
        metric(name="vib", alias=1, datatype=DOUBLE, double_value=2.5),
        metric(name="Device Control/Scan Rate", alias=2, datatype=INT_32, int_value=1000),
        metric(name="serviced", alias=3, datatype=sparkplug.DATE_TIME, long_value=START_MS),
        metric(name="model", alias=4, datatype=sparkplug.TEXT, string_value="KSB"),
        metric(name="hours", alias=5, datatype=INT_32, int_value=7),
    ]
    changes = [metric(alias=alias, long_value=8) for alias in (1, 2, 3, 5)]
    found = read(sent("DBIRTH", *metrics), sent("DDATA", *changes, second=1), ignore=("hours",))
    assert found == [(PUMP, {"vib": 2.5}), (PUMP, {"vib": 8})]


def test_a_templates_members_are_named_after_it():
    born = metric(
        name="Motor", alias=1, datatype=sparkplug.TEMPLATE, members=[metric(name="t", datatype=INT_16, int_value=4)]
    )
    changed = data(alias=1, members=[metric(name="t", int_value=2**16 - 1)])
    assert read(sent("DBIRTH", born), changed) == [(PUMP, {"Motor/t": 4}), (PUMP, {"Motor/t": -1})]


def test_history_keeps_its_own_time_and_stays_out_of_live_readings():
    past = metric(alias=2, int_value=5, is_historical=1, timestamp=START_MS + 50_000)
    records = birth(100), sent("DDATA", past, second=101), data(102, alias=1, double_value=3.0)
    outcomes = outcomes_of(records, format="sparkplug")
    assert [(each.ts - START_MS) // 1000 for each in outcomes] == [100, 50, 102]
    assert known(outcomes)[2] == (PUMP, {"vib": 3, "temp": 20})


def test_the_topic_may_be_in_a_header():
    records = [FakeRecord(each.value, headers=[("topic", each.key)]) for each in (birth(), data(alias=2, int_value=7))]
    assert read(*records, key_header="topic")[1] == (PUMP, {"vib": 2.5, "temp": 7})


def test_json_has_the_same_meaning():
    def message(kind, **fields):
        return {"topic": f"spBv1.0/plant/{kind}/edge/p7", "payload": {"timestamp": START_MS, "metrics": [fields]}}

    messages = message("DBIRTH", name="t", alias=2, type="Int32", value=20), message("DDATA", alias=2, value=2**32 - 5)
    assert mapped(messages) == [(PUMP, {"t": 20}), (PUMP, {"t": -5})]


STREAM = [
    node("NBIRTH", 1),
    birth(),
    data(alias=2, int_value=2**32 - 5),
    sent("DDEATH"),
    data(2, alias=1, double_value=1.0),
]


@pytest.mark.parametrize("cut", range(len(STREAM)))
def test_a_checkpoint_remembers_the_birth(cut):
    entries, first, second = entries_of(STREAM, format="sparkplug"), new_engine(), new_engine()
    outcomes = first.process(entries[:cut]).outcomes
    second.restore(unseal(seal(first.snapshot()), Snapshot))
    assert known([*outcomes, *second.process(entries[cut:]).outcomes]) == read(*STREAM)


def test_feeding_keeps_the_meaning():
    fed = [FakeRecord(encode_reading(entry)) for entry in entries_of(STREAM, format="sparkplug") if entry]
    assert mapped(fed) == read(*STREAM)


@given(st.integers(0, len(birth().value)), st.binary(max_size=4), st.sampled_from([None, birth().key]))
def test_damage_gives_a_reading_or_a_rejection(place, damage, key):
    whole = birth().value
    entries = entries_of([FakeRecord(whole[:place] + damage + whole[place + 1 :], key)], format="sparkplug")
    assert all(isinstance(entry, Reading | Rejected | None) for entry in entries)
    assert len(new_engine().process(entries).outcomes) == len(entries)


def test_a_change_holds_even_if_its_own_time_is_before_the_birth():
    change = data(alias=2, int_value=30, timestamp=START_MS - 200)
    assert read(birth(), change, data(600, alias=1, double_value=3.0))[-1] == (PUMP, {"vib": 3, "temp": 30})


def test_the_topic_may_be_written_with_dots():
    records = [FakeRecord(each.value, each.key.replace(b"/", b".")) for each in (birth(), data(alias=2, int_value=7))]
    assert read(*records)[1] == (PUMP, {"vib": 2.5, "temp": 7})


def test_what_would_be_misread_is_rejected_with_the_remedy():
    in_header = FakeRecord(birth().value, headers=[("mqtt.topic", birth().key)])
    compressed = FakeRecord(payload() + b"\x22\x12SPBV1.0_COMPRESSED", birth().key)
    reasons = read(in_header, compressed)
    assert "--key-header mqtt.topic" in reasons[0] and "turn compression off" in reasons[1]
