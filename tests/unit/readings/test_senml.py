import pytest

from tests.support import FakeRecord
from tests.unit.readings.mapped import mapped, outcomes_of, values_of

START_S = 1_772_438_400


def test_a_base_name_is_the_machine_until_another_takes_its_place():
    pack = [
        {"bn": "urn:dev:mac:0024be:", "bt": START_S, "n": "temp", "u": "Cel", "v": 23.1},
        {"n": "open", "vb": True},
        {"n": "label", "vs": "Pump room"},
        {"bn": "plant/p8/", "n": "temp", "v": 30},
    ]
    assert mapped([pack]) == [("urn:dev:mac:0024be", {"temp": 23.1, "open": 1}), ("plant/p8", {"temp": 30})]


def test_times_and_values_count_from_their_bases():
    pack = [{"bn": "p7/", "bt": START_S, "bv": 100, "n": "amps", "t": -2, "v": 1}, {"n": "amps", "v": 2}]
    found = [(each.ts, values_of(each)) for each in outcomes_of([pack])]
    assert found == [(1000 * (START_S - 2), {"amps": 101}), (1000 * START_S, {"amps": 102})]


def test_a_small_time_counts_from_that_of_the_record():
    (result,) = outcomes_of([[{"bn": "p7/", "n": "amps", "t": -5, "v": 1}]])
    assert result.ts == FakeRecord(b"").timestamp - 5000


def test_one_name_with_several_units_is_several_sensors():
    pack = [{"bn": "urn:dev:ow:10e2", "bt": START_S, "bu": "%RH", "v": 20}, {"u": "lat", "v": 60.1}]
    assert mapped([pack]) == [("urn:dev:ow:10e2", {"%RH": 20, "lat": 60.1})]


def test_a_base_name_that_is_a_path_names_no_machine():
    record = FakeRecord(b'[{"bn":"/3303/0/","n":"5700","v":21},{"bn":"/3304/0/","n":"5700","v":40}]', b"p7")
    assert mapped([record]) == [("p7", {"/3303/0/5700": 21, "/3304/0/5700": 40})]


@pytest.mark.parametrize(
    ("fields", "cause"), [({"scale_": 2}, "must be understood"), ({"t": "now"}, "must be a number")]
)
def test_a_pack_that_cannot_be_understood_is_rejected(fields, cause):
    (reason,) = mapped([[{"bn": "p7/", "n": "amps", "v": 1} | fields]])
    assert cause in reason


def test_a_value_is_not_moved_to_the_time_of_another_sensor():
    pack = [{"bn": "p7/", "bt": START_S, "n": "volts", "v": 120}, *({"n": "amps", "t": t, "v": t} for t in (-2, -1, 0))]
    assert [(each.ts // 1000 - START_S, values_of(each)["amps"]) for each in outcomes_of([pack])] == [
        (t, t) for t in (-2, -1, 0)
    ]


def test_an_address_with_colons_is_one_machine():
    assert mapped([[{"n": "urn:dev:mac:00:24:be:80:4f:f1:temp", "v": 1}]]) == [
        ("urn:dev:mac:00:24:be:80:4f:f1", {"temp": 1})
    ]
