import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from argand.engine import wire
from argand.readings.columns import Readings
from argand.readings.formats.standard import encode_reading
from argand.readings.mapping import MIN_FOR_COLUMNS
from argand.readings.messages import MessageReader
from argand.readings.reading import MAX_MESSAGE_BYTES, Offset, Reading, Rejected
from argand.readings.settings import ReadingSettings
from tests.support import FakeRecord
from tests.unit.readings.similar import shown

numbers = st.floats(allow_nan=False, allow_infinity=False)
values = numbers | st.none() | st.tuples(numbers, numbers)
messages = st.fixed_dictionaries(
    {
        "features": st.lists(values, max_size=6).map(lambda rest: [1.5, *rest])
        | st.dictionaries(st.text(min_size=4), values, max_size=6).map(lambda rest: {"a": 1.5, **rest})
    },
    optional={"id": st.text() | st.integers(0, 2**62), "key": st.text(), "ts": st.integers(0, 10**13)},
)
any_json = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["features", "id", "key", "ts", "x"]), inner),
)


def read(message, settings=None, **record):
    value = message if isinstance(message, bytes) else json.dumps(message).encode()
    _, (entry, *_) = MessageReader(settings or ReadingSettings()).read([FakeRecord(value, **record)])
    return entry


def test_a_full_reading():
    entry = read({"id": "r-17", "key": "pump-7", "ts": "2026-03-02T08:00:00Z", "features": [2.4, 61.5, 1480]}, offset=9)
    assert (entry.id, entry.key, entry.ts, entry.source) == ("r-17", "pump-7", 1772438400000, Offset(0, 9))
    assert list(entry.values) == [2.4, 61.5, 1480.0]


def test_key_and_time_default_to_the_records():
    entry = read({"features": [1]}, key=b"pump\xff", timestamp=1234)
    assert (entry.key, entry.ts) == ("pump\\xff", 1234)


@pytest.mark.parametrize(
    "ts",
    [
        1772438400,
        1772438400.0,
        1772438400000,
        1772438400 * 10**6,
        1772438400 * 10**9,
        "1772438400",
        "2026-03-02T09:00:00+01:00",
        "2026-03-02 08:00:00",
    ],
)
def test_times_in_any_unit(ts):
    assert read({"features": [1], "ts": ts}).ts == 1772438400000


def test_complex_and_unknown_values():
    entry = read({"features": [[1, 2], 3, None]})
    assert entry.layout.is_complex
    assert list(entry.values[:4]) == [1, 2, 3, 0]
    assert all(map(math.isnan, entry.values[4:]))


def test_ignored_fields_and_the_key_are_not_features():
    settings = ReadingSettings(key="pump", ignore=("label",))
    entry = read({"features": {"pump": 7, "vib": 2.4, "label": "worn"}}, settings)
    assert (entry.key, entry.layout.names) == ("7", ("vib",))


@pytest.mark.parametrize(
    ("message", "kind", "cause"),
    [
        (b'{"features": [1,', "malformed", "not JSON"),
        (b"", "malformed", "not JSON"),
        (b'{"features": [1], "key": "\xff"}', "malformed", "not JSON"),
        (b'{"features": [-Infinity, NaN]}', "no_features", "no feature values"),
        ({"features": {"vib": "high"}}, "no_features", "no feature values"),
        ({"features": [[1, 2, 3]]}, "bad_field", "[re, im]"),
        ({"features": [1], "ts": "yesterday"}, "bad_field", "'yesterday'"),
        ({"features": [1], "id": [1]}, "bad_field", "the id"),
        ({"features": []}, "no_features", "no feature values"),
        ({"features": [None]}, "no_features", "no feature values"),
        ({"features": [0] * 4097}, "too_large", "4096"),
        ({"features": [1], "key": "k" * 1025}, "too_large", "the key"),
        pytest.param(b" " * (MAX_MESSAGE_BYTES + 1), "too_large", "limit", id="long"),
        pytest.param(b"[" * 100_000, "too_large", "nested", id="deep"),
    ],
)
def test_a_bad_message_names_its_cause(message, kind, cause):
    rejected = read(message)
    assert rejected.kind == kind
    assert cause in rejected.reason


@pytest.mark.parametrize("bad", ["NaN", "-Infinity", "1e999", '"nan"', "1" + "0" * 400, '"high"'], ids=lambda t: t[:9])
def test_a_bad_value_is_unknown_and_the_rest_is_read(bad):
    assert str(read(f'{{"features": [1, {bad}]}}'.encode()).values.tolist()) == "[1.0, nan]"


@given(st.binary() | any_json)
def test_any_message_gives_a_reading_or_a_rejection(message):
    assert isinstance(read(message), Reading | Rejected | None)


@given(messages)
def test_the_fast_reader_agrees_with_the_wire_model(message):
    defined, entry = wire.Reading.model_validate_json(json.dumps(message)), read(message)
    features = defined.features.values() if isinstance(defined.features, dict) else defined.features
    known = [complex(*value) if isinstance(value, tuple) else value for value in features if value is not None]
    parts = [value for value in entry.values if not math.isnan(value)]
    assert known == (list(map(complex, parts[::2], parts[1::2])) if entry.layout.is_complex else parts)
    assert (entry.id, entry.key) == (defined.id, defined.key and defined.key.strip().replace("\u00a0", " "))


@given(messages)
def test_an_encoded_reading_reads_back_the_same(message):
    first = read(message)
    second = read(encode_reading(first))
    assert second.values.tobytes() == first.values.tobytes()
    assert (second.layout, second.id, second.key, second.ts) == (first.layout, first.id, first.key, first.ts)


@given(messages | any_json, st.none() | st.binary(max_size=3))
def test_any_message_reads_by_the_column_as_it_does_alone(message, key):
    records, reader = [FakeRecord(json.dumps(message).encode(), key)], MessageReader(ReadingSettings())
    alone = shown(reader.read(records)[1])
    assert shown(reader.read(records * MIN_FOR_COLUMNS)[1]) == alone * MIN_FOR_COLUMNS


def test_standard_messages_are_read_by_the_column():
    for features in ([1, 2.5], {"a": 1, "b": 2.5}):
        message = {"id": 3, "key": "p", "ts": "2026-03-02T08:00:00Z", "features": features}
        records = [FakeRecord(json.dumps(message).encode())] * MIN_FOR_COLUMNS
        _, entries = MessageReader(ReadingSettings()).read(records)
        assert isinstance(entries, Readings)
        assert list(entries) == [read(message)] * MIN_FOR_COLUMNS


@pytest.mark.parametrize("message", [b"junk", b'{"features": ["a"]}', b'[{"ts": "x", "a": 1}, {"features": [[]]}]'])
def test_a_rejection_does_not_hold_on_to_its_message(message):
    _, entries = MessageReader(ReadingSettings()).read([FakeRecord(message)])
    assert {(entry.__traceback__, entry.__context__) for entry in entries} == {(None, None)}


def test_a_huge_kafka_key_is_rejected_though_a_header_names_the_machine():
    record = FakeRecord(b"[1]", bytes(200_000), headers=(("machine", b"p7"),))
    assert MessageReader(ReadingSettings(key_header="machine")).read([record])[1][0].kind == "too_large"
