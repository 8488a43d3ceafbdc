from itertools import pairwise
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand.engine.commands import Reply
from argand.engine.engine import Engine
from argand.engine.results import encode
from argand.engine.state.codec import seal, unseal
from argand.engine.state.migrations import VERSION
from argand.engine.state.snapshot import CheckpointError, Snapshot
from argand.kafka.runtime.state_topic import Head, Progress
from argand.model.settings import ModelSettings
from argand.readings.reading import Rejected
from argand.summaries.messages import Events, Summary
from tests.support import blobs, reading, reading_in, readings_of

STREAM = [reading([1.0]), *readings_of(blobs(1)), reading({"odd": 1}), *readings_of(blobs(1200))]


def comparable(outcomes):
    return [outcome.reason if isinstance(outcome, Rejected) else encode(outcome) for outcome in outcomes]


@pytest.fixture(scope="module")
def sealed():
    engine = Engine(ModelSettings())
    engine.process(STREAM)
    return seal(engine.snapshot())


@pytest.mark.parametrize("rule", ["lateral", "snap"])
@settings(max_examples=20)
@given(cuts=st.lists(st.integers(0, 20) | st.integers(0, len(STREAM)), max_size=6))
def test_going_on_from_checkpoints_equals_one_run(rule, cuts):
    model = ModelSettings(rule=rule)
    uninterrupted, engine, outcomes = Engine(model), Engine(model), []
    for start, end in pairwise([0, *sorted(cuts), len(STREAM)]):
        outcomes += engine.process(STREAM[start:end]).outcomes
        saved, engine = seal(engine.snapshot()), Engine(model)
        engine.restore(unseal(saved, Snapshot))
    assert comparable(outcomes) == comparable(uninterrupted.process(STREAM).outcomes)
    assert seal(engine.snapshot()) == seal(uninterrupted.snapshot())


@given(place=st.integers(0, 60) | st.integers(0, 10**6), bit=st.integers(0, 7))
def test_any_flipped_bit_or_lost_tail_is_noticed(sealed, place, bit):
    place %= len(sealed)
    for damaged in (sealed[:place], sealed[:place] + bytes([sealed[place] ^ 1 << bit]) + sealed[place + 1 :]):
        with pytest.raises(CheckpointError):
            unseal(damaged, Snapshot)


def test_a_later_format_is_named(sealed):
    with pytest.raises(CheckpointError, match="a newer release of Argand wrote it, in format version 99"):
        unseal(sealed[:6] + (99).to_bytes(2) + sealed[8:], Snapshot)


def test_other_settings_are_named(sealed):
    with pytest.raises(CheckpointError, match=r"--seed 0 \(now 5\)"):
        Engine(ModelSettings(seed=5)).restore(unseal(sealed, Snapshot))


def test_maps_from_other_settings_or_data_have_other_ids():
    runs = [(0, STREAM[3:9]), (1, STREAM[3:9]), (0, STREAM[9:20])]
    assert len({Engine(ModelSettings(seed=seed)).process(readings).outcomes[-1].map for seed, readings in runs}) == 3


def test_a_setting_that_the_snapshot_lacks_takes_its_default(sealed):
    snapshot = unseal(sealed, Snapshot)
    del snapshot.settings["neuron"]
    Engine(ModelSettings()).restore(snapshot)
    with pytest.raises(CheckpointError, match=r"--neuron quadratic \(now linear\)"):
        Engine(ModelSettings(neuron="linear")).restore(snapshot)


@pytest.mark.parametrize("setting", [{"colour": "blue"}, {"rule": "yet to be invented"}])
def test_a_setting_from_a_newer_release_is_named(sealed, setting):
    snapshot = unseal(sealed, Snapshot)
    snapshot.settings |= setting
    with pytest.raises(CheckpointError, match=f"a newer release .* --{next(iter(setting))}"):
        Engine(ModelSettings()).restore(snapshot)


def test_a_snapshot_shares_nothing_with_an_engine():
    pieces = [reading_in({"tag": tag, "value": n}, n) for n in range(9) for tag in "abc"]
    first, second = Engine(ModelSettings()), Engine(ModelSettings())
    first.process(pieces[:10])
    before = seal(snapshot := first.snapshot())
    second.restore(snapshot)
    assert first.process(pieces[10:]).outcomes == second.process(pieces[10:]).outcomes
    assert seal(snapshot) == before


def test_the_stored_names_are_those_of_the_format():
    """If this fails, users' state no longer opens. Add a migration, and only then renew the list."""
    _, types = msgspec.json.schema_components([Snapshot, Head, Progress, Reply, Summary, Events])
    names = [f"{name}: {' '.join(kind.get('properties', ()))}".strip() for name, kind in sorted(types.items())]
    engine = Engine(ModelSettings())
    engine.process(readings_of(blobs(20, 3)))
    snapshot = engine.snapshot()
    (stored,) = snapshot.maps[""].maps
    owners = {
        "map": stored.arrays,
        "clocks": stored.clocks,
        "partitions": snapshot.partitions,
        "outage": snapshot.outage,
    }
    owners |= {"sensor_types": stored.fleet.sensor_types} | stored.fleet.known.parts | stored.fleet.watched.parts
    for owner, arrays in owners.items():
        names += [f"{owner} {name}: {array.dtype} {array.shape}" for name, array in sorted(arrays.items())]
    assert "\n".join(names) + "\n" == Path(__file__).with_name(f"format-{VERSION}.txt").read_text()


def test_a_snapshot_is_not_spelled_out_when_asyncio_formats_a_result():
    engine = Engine(ModelSettings())
    engine.process(STREAM)
    assert len(repr([Reply("applied", replaced=engine.snapshot())])) < 500
