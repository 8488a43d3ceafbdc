"""Messages that are read together, by the column, give just what each gives alone."""

import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import astuple

from argand.readings import column_walk
from argand.readings.batch import Batch
from argand.readings.columns import Readings, apply_distinct, flattened, joined
from argand.readings.messages import MessageReader
from argand.readings.reading import Reading
from argand.readings.settings import ReadingSettings
from tests.support import FakeRecord
from tests.unit.readings.similar import OPTIONS, VALUES, shown, similar_messages

ROW = {"pump": "p7", "vib": 2.5, "rpm": 1400, "ts": "2026-03-02T08:00:00Z"}
SHAPES = {
    "a list": {"features": [1.5, 2, None], "id": 3, "key": " p "},
    "named features": {"features": {"a": 1.5, "b": None}, "ts": 1772438400},
    "flat": ROW | {"on": True, "note": "fine", "quality": "Good"},
    "nested": {"device": "p7", "motor": {"amps": [1.0, 2.0], "temp": 60}, "sent": 1772438400000},
    "scaled": {"device": "p7", "axis": {"scale": 2, "value": 1.5}},
    "Telegraf": {"name": "pump", "tags": {"host": "a", "bay": "2"}, "fields": {"vib": 1.5}, "timestamp": 1772438400},
    "numbered": ROW | {"seq": 5, "topic": "plant/p7"},
    "Connect": {"schema": None, "payload": ROW},
    "Debezium": {"op": "u", "before": None, "after": ROW, "source": {"ts_ms": 1772438400000}},
}
ODD_VALUES = VALUES | st.sampled_from(
    [
        *[-0.0, 1e308, "2.5 kW", "unavailable", "d", "k" * 1025, "AQI=", '{"a": 1}', "yesterday", [], [{"a": 1}]],
        *[[1.0, 2.0], [1.0, "x", 3], {"$numberLong": "5"}, {"scale": 2, "value": "AQI="}, {"b": 1, "a": 2}],
    ]
)
KAFKA_KEYS = st.sampled_from([None, b"k", b'{"id": 1}', b"\xff", b"k" * 1025, b"spBv1.0/g/NDATA/n"])


def paths_in(node):
    members = node.items() if type(node) is dict else enumerate(node) if type(node) is list else ()
    return [(), *((name, *rest) for name, member in members for rest in paths_in(member))]


def replaced(node, path, value):
    if not path:
        return value
    copy = node.copy()
    copy[path[0]] = replaced(node[path[0]], path[1:], value)
    return copy


@st.composite
def spoilt(draw):
    """Draw one of the shapes, and copies of it in which some part has been replaced."""
    shape = draw(st.sampled_from(list(SHAPES.values())))
    changes = draw(st.lists(st.tuples(st.sampled_from(paths_in(shape)), ODD_VALUES), max_size=5))
    return [shape, shape, *(replaced(shape, *change) for change in changes)]


def records_of(messages, keys=(None,)):
    return [
        FakeRecord(json.dumps(message).encode(), keys[offset % len(keys)], offset=offset, timestamp=offset)
        for offset, message in enumerate(messages)
    ]


@settings(max_examples=700)
@given(
    spoilt() | similar_messages(),
    st.sampled_from(OPTIONS),
    st.lists(KAFKA_KEYS, min_size=1, max_size=2),
    st.integers(0, 99),
)
def test_messages_read_together_as_they_do_alone(messages, options, keys, seed):
    records = records_of(random.Random(seed).choices(messages, k=40), keys)
    records[seed % 40].value = [None, b"{", records[0].value][seed % 3]
    reader = MessageReader(ReadingSettings(**options))
    alone = [entry for record in records for entry in reader.read([record])[1]]
    assert shown(MessageReader(ReadingSettings(**options)).read(records)[1]) == shown(alone)


@pytest.mark.parametrize("shape", SHAPES)
def test_messages_of_one_shape_stay_columns_and_make_the_same_batch(shape):
    entries = MessageReader(ReadingSettings()).read(records_of([SHAPES[shape]] * 2500))[1]
    assert isinstance(entries, Readings)
    sent_ms = list(range(2500))
    np.testing.assert_equal(astuple(Batch.of(entries, sent_ms)), astuple(Batch.of(list(entries), sent_ms)))


@pytest.mark.parametrize("wide", [ROW | {f"n{at}": "x" for at in range(4000)}, {"features": [1] * 4000}])
def test_small_messages_are_not_padded_to_the_width_of_a_wide_one(wide, monkeypatch):
    small, sizes = {"features": [1]} if "features" in wide else ROW, []
    monkeypatch.setattr(column_walk, "flattened", lambda parts: sizes.append(len(cells := flattened(parts))) or cells)
    entries = MessageReader(ReadingSettings()).read(records_of([*[small] * 500, wide, *[small] * 499]))[1]
    assert [type(entry) for entry in entries] == [Reading] * 1000
    assert 0 < max(sizes) <= column_walk.MAX_CELLS


def test_reading_stops_at_the_record_that_brings_enough_entries():
    origins, entries = MessageReader(ReadingSettings()).read(records := records_of([ROW] * 2500), enough=1200)
    assert origins == records[:1200]
    assert [entry.source.offset for entry in entries] == list(range(1200))


def test_readings_of_two_layouts_are_joined_in_their_order():
    first, second = (
        MessageReader(ReadingSettings()).read(records_of([SHAPES[shape]] * 20))[1] for shape in ("flat", "nested")
    )
    assert list(joined([first, [], second, [None]])) == [*first, *second, None]


def test_values_that_are_equal_but_of_different_types_are_not_taken_for_one():
    assert apply_distinct(repr, set(), [1, 1.0, True, 0.0, -0.0]) == ["1", "1.0", "True", "0.0", "-0.0"]
