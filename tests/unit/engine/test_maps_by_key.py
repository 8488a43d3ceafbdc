import pytest

from argand.engine.engine import Engine
from argand.engine.settings import EngineSettings
from argand.engine.state.snapshot import CheckpointError
from argand.model.settings import ModelSettings
from tests.support import blobs, reading, readings_of

STREAMS = {key: readings_of(blobs(500, features, seed=features), key) for key, features in (("a", 2), ("b", 5))}
INTERLEAVED = [one for pair in zip(*STREAMS.values(), strict=True) for one in pair]


def engine(**settings):
    return Engine(ModelSettings(), EngineSettings(**settings))


def test_each_key_gets_the_map_that_it_would_get_alone():
    results = engine(map_per="key").process(INTERLEAVED).outcomes
    assert results[::2] == engine().process(STREAMS["a"]).outcomes
    assert results[1::2] == engine().process(STREAMS["b"]).outcomes


def test_keys_past_the_cap_are_rejected_and_no_map_is_lost():
    full = engine(map_per="key")
    full.process(INTERLEAVED)
    capped = engine(map_per="key", max_keys=1)
    capped.restore(full.snapshot())
    new, keyless, known = capped.process([reading([1], key="c"), reading([1]), STREAMS["b"][0]]).outcomes
    assert (new.kind, keyless.kind, known.map) == ("too_many_keys", "no_map", full.view.map_for("b").id)


def test_a_frozen_map_gives_one_place_for_one_reading_and_learns_nothing():
    trained, frozen = engine(map_per="key"), engine(map_per="key", frozen=True)
    trained.process(INTERLEAVED)
    frozen.restore(trained.snapshot())
    forwards, backwards = frozen.process(INTERLEAVED).outcomes, frozen.process(INTERLEAVED[::-1]).outcomes[::-1]
    assert [(r.re, r.im, r.cluster) for r in forwards] == [(r.re, r.im, r.cluster) for r in backwards]
    assert frozen.snapshot_map_group("a").maps[0].arrays == trained.snapshot_map_group("a").maps[0].arrays
    assert frozen.process([reading([1], key="c")]).outcomes[0].kind == "no_map"


def test_maps_by_key_do_not_open_as_one_map():
    with pytest.raises(CheckpointError, match=r"--map-per key \(now topic\)"):
        engine().restore(engine(map_per="key").snapshot())
