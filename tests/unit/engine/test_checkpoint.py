from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand.engine.checkpoint import Checkpoint, CheckpointError, seal, unseal
from argand.engine.engine import Engine
from argand.engine.results import encode
from argand.model.settings import ModelSettings
from argand.readings.reading import Rejected
from tests.support import blobs, reading, readings_of

STREAM = [reading([1.0]), *readings_of(blobs(1)), reading({"odd": 1}), *readings_of(blobs(1200))]


def comparable(outcomes):
    return [outcome.reason if isinstance(outcome, Rejected) else encode(outcome) for outcome in outcomes]


@pytest.fixture(scope="module")
def sealed():
    engine = Engine(ModelSettings())
    engine.process(STREAM)
    return seal(engine.save())


@pytest.mark.parametrize("rule", ["lateral", "snap"])
@settings(max_examples=20)
@given(cuts=st.lists(st.integers(0, 20) | st.integers(0, len(STREAM)), max_size=6))
def test_going_on_from_checkpoints_equals_one_run(rule, cuts):
    model = ModelSettings(rule=rule)
    uninterrupted, engine, outcomes = Engine(model), Engine(model), []
    for start, end in pairwise([0, *sorted(cuts), len(STREAM)]):
        outcomes += engine.process(STREAM[start:end])
        saved, engine = seal(engine.save()), Engine(model)
        engine.restore(unseal(saved, Checkpoint))
    assert comparable(outcomes) == comparable(uninterrupted.process(STREAM))
    assert seal(engine.save()) == seal(uninterrupted.save())


@given(place=st.integers(0, 60) | st.integers(0, 10**6), bit=st.integers(0, 7))
def test_any_flipped_bit_or_lost_tail_is_noticed(sealed, place, bit):
    place %= len(sealed)
    for damaged in (sealed[:place], sealed[:place] + bytes([sealed[place] ^ 1 << bit]) + sealed[place + 1 :]):
        with pytest.raises(CheckpointError):
            unseal(damaged, Checkpoint)


def test_a_later_format_is_named(sealed):
    with pytest.raises(CheckpointError, match="format version 99"):
        unseal(sealed[:6] + (99).to_bytes(2) + sealed[8:], Checkpoint)


def test_other_settings_are_named(sealed):
    with pytest.raises(CheckpointError, match=r"--seed 0 \(now 5\)"):
        Engine(ModelSettings(seed=5)).restore(unseal(sealed, Checkpoint))


def test_maps_from_other_settings_or_data_have_other_ids():
    runs = [(0, STREAM[3:9]), (1, STREAM[3:9]), (0, STREAM[9:20])]
    assert len({Engine(ModelSettings(seed=seed)).process(readings)[-1].map for seed, readings in runs}) == 3
