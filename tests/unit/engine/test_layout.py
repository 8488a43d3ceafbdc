import pytest

from argand.engine.engine import Engine
from argand.engine.results import Result
from argand.engine.roster import SETTLED_READINGS
from argand.model.settings import ModelSettings
from argand.readings.reading import Rejected
from tests.support import blobs, reading
from tests.unit.engine.plant import healthy, run, sent

ROWS = blobs(60, 3).tolist()
LISTS = [reading(row) for row in ROWS]
NAMED = [reading(dict(zip("abc", row, strict=True))) for row in ROWS]


def process(readings):
    return Engine(ModelSettings()).process(readings).outcomes


@pytest.mark.parametrize("good", [LISTS, NAMED], ids=["lists", "named"])
@pytest.mark.parametrize("odd", [[1.0], [1.0] * 7, {"hello": 1}])
@pytest.mark.parametrize("place", [0, 1, 2, 40])
def test_one_odd_message_changes_no_other_result(good, odd, place):
    outcomes = process([*good[:place], reading(odd), *good[place:]])
    odd_outcome = outcomes.pop(place)
    assert outcomes == process(good)
    if place < SETTLED_READINGS or isinstance(odd, dict):
        assert odd_outcome.map != outcomes[-1].map
    else:
        assert odd_outcome.kind == "wrong_layout"


def test_a_list_of_another_length_is_a_mistake_until_it_persists():
    outcomes = process(LISTS + [reading([1.0])] * 2 + LISTS + [reading([1.0])] * 5 + [reading([1.0, 2.0], key="new")])
    assert [n for n, outcome in enumerate(outcomes) if isinstance(outcome, Rejected)] == [60, 61, 122, 123]
    assert outcomes[60].reason == "the map has a list of 3 features, and this reading has a list of 1 features"


def test_a_stream_whose_first_readings_are_real_by_chance_has_one_complex_map():
    mixed = [reading([row[:2], row[2]] if n % 3 == 2 else row[:2]) for n, row in enumerate(ROWS)]
    assert len({outcome.map for outcome in process(mixed)[2:]}) == 1


def test_a_partial_first_message_does_not_hide_the_other_features():
    engine = Engine(ModelSettings())
    engine.process([reading({"b": 1.0}), *NAMED])
    assert engine.view.map_for(None).layout.names == ("a", "b", "c")


def test_named_features_match_in_any_order():
    reordered = [reading(dict(zip("cba", row[::-1], strict=True))) for row in ROWS]
    assert process(NAMED[:1] + reordered[1:]) == process(NAMED)


def test_an_absent_feature_is_unknown():
    assert process([*NAMED, reading({"a": 1, "c": 2})]) == process([*NAMED, reading({"a": 1, "b": None, "c": 2})])


def test_a_complex_map_takes_real_values_but_not_the_reverse():
    complex_readings = [reading([row[:2], row[2]]) for row in ROWS]
    assert process([*complex_readings, reading([1, 2])]) == process([*complex_readings, reading([[1, 0], [2, 0]])])
    assert process([*LISTS, reading([[1, 1], 2, 3])])[-1].kind == "wrong_layout"


@pytest.mark.parametrize(("odd", "good"), [({"a": 1, "b": 1, "c": 1, "junk": 2}, NAMED), ({"a": 1, "junk": 2}, NAMED)])
def test_what_only_one_early_message_had_is_dropped(odd, good):
    engine = Engine(ModelSettings())
    engine.process([reading(odd), *good])
    assert engine.view.map_for(None).layout == good[0].layout


def test_a_maps_layout_stays_the_shared_one_however_many_others_pass():
    """Only a reading with that very object takes the fast path."""
    engine = Engine(ModelSettings())
    engine.process([reading({"only": value, "here": 1}) for value in range(400)])
    engine.process([reading({f"other {n}": 1}) for n in range(1000)])
    assert reading({"here": 2, "only": 1}).layout is engine.view.map_for(None).layout


def test_the_papers_rule_has_a_lower_limit_on_features():
    readings = sent(healthy(3, [f"s{n}" for n in range(1025)]))
    assert {type(each) for each in run(readings).outcomes} == {Result}
    assert {each.reason for each in run(readings, rule="snap").outcomes} == {
        "1025 features are more than --rule snap's limit of 1024"
    }
