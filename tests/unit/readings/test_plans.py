import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand.readings.mapping import FieldMapping
from argand.readings.reading import Line
from argand.readings.settings import ReadingSettings
from tests.unit.readings.similar import OPTIONS, shown, similar_messages


@settings(max_examples=1500)
@given(similar_messages(), st.sampled_from(OPTIONS), st.lists(st.sampled_from([None, "k"]), min_size=8, max_size=8))
def test_what_came_before_never_changes_a_reading(messages, options, keys):
    seasoned = FieldMapping(ReadingSettings(**options))
    for n, (message, key) in enumerate(zip(messages, keys, strict=False)):
        fresh = FieldMapping(ReadingSettings(**options))
        assert shown(seasoned.entries(message, Line(n), key, n)) == shown(fresh.entries(message, Line(n), key, n))


@pytest.mark.parametrize("name", ["tagid", "sensorid"])
def test_a_field_that_names_the_sensor_when_it_is_whole_is_judged_each_time(name):
    seasoned, message = FieldMapping(ReadingSettings()), {"asset": "p7", name: 5, "value": 2.4}
    seasoned.entries(message | {name: 5.0}, Line(1))
    assert shown(seasoned.entries(message, Line(2))) == shown(FieldMapping(ReadingSettings()).entries(message, Line(2)))
