import math

import numpy as np
import pytest

from argand.engine.assembly import assemble
from argand.engine.engine import Engine
from argand.engine.settings import EngineSettings
from argand.engine.state.codec import seal, unseal
from argand.engine.state.snapshot import Snapshot
from argand.model.settings import MAX_FEATURES, ModelSettings
from tests.support import blobs, reading_in

SENSORS = ("vib", "temp", "rpm")


def piece(tag, value, second=0, asset="p7", **fields):
    return reading_in({"asset": asset, "tag": tag, "value": value, "ts": second, **fields})


def vectors(pieces, max_age_s=300):
    """The known values of each vector."""
    machines = {}
    found = filter(None, [assemble(machines, each, max_age_s, 10) for each in pieces])
    pairs = [zip(vector.layout.names, vector.values, strict=True) for vector in found]
    return [{name: value for name, value in pair if not math.isnan(value)} for pair in pairs]


def plant(assets, rounds):
    """The same scans as wide readings, and as pieces with every machine's first sensor first."""
    wide, pieces = [], []
    for second, scan in enumerate(blobs(rounds * len(assets), 3).reshape(rounds, -1, 3).tolist()):
        rows = {asset: dict(zip(SENSORS, row, strict=True)) for asset, row in zip(assets, scan, strict=True)}
        wide += [reading_in({"asset": asset, "ts": second, **row}) for asset, row in rows.items()]
        pieces += [piece(tag, row[tag], second, asset) for tag in SENSORS for asset, row in rows.items()]
    return wide, pieces


@pytest.mark.parametrize(("machines", "map_per"), [(1, "topic"), (25, "topic"), (4, "key")])
def test_pieces_give_the_results_of_the_wide_form(machines, map_per):
    wide, pieces = plant([f"p{n}" for n in range(machines)], rounds=500 // machines)
    expected, outcomes = (
        Engine(ModelSettings(), EngineSettings(map_per=map_per)).process(stream).outcomes for stream in (wide, pieces)
    )
    assert len(outcomes) == len(pieces)
    assert [outcome for outcome in outcomes if outcome is not None] == expected


def test_rounds_that_share_a_timestamp_are_all_kept():
    assert vectors(piece(tag, n) for n in range(3) for tag in "ab") == [{"a": n, "b": n} for n in range(3)]


def test_a_value_is_held_up_to_the_age_limit():
    pieces = [piece("slow", 7), *(piece("fast", second, second) for second in (0, 10, 11, 12)), piece("slow", 8, 12)]
    assert vectors(pieces, max_age_s=10) == [
        {"slow": 7, "fast": 0},
        {"slow": 7, "fast": 10},
        {"fast": 11},
        {"slow": 8, "fast": 12},
    ]


@pytest.mark.parametrize(
    ("quality", "is_good"),
    [("Good", True), ("OK", True), (0, True), (None, True), ("Bad", False), ("Uncertain", False), (False, False)],
)
def test_a_bad_value_is_unknown_and_ends_the_holding(quality, is_good):
    pieces = [piece("a", 1), piece("b", 2), piece("a", 3, quality=quality), piece("b", 4)]
    assert vectors(pieces)[1] == ({"a": 3, "b": 4} if is_good else {"b": 4})


def test_a_round_with_no_known_value_gives_nothing():
    assert vectors(piece(tag, None) for tag in "ababab") == []


def test_machines_and_sensors_are_bounded():
    machines = {}
    assert not any(assemble(machines, piece(f"s{n}", 1), 300, 1) for n in range(MAX_FEATURES))
    assert assemble(machines, piece("one more", 1), 300, 1).kind == "too_large"
    assert assemble(machines, piece("s0", 1, asset="p8"), 300, 1).kind == "too_many_keys"
    assert assemble(machines, piece("s0", 1), 300, 1).layout.count == MAX_FEATURES


def test_a_checkpoint_at_any_point_changes_nothing():
    pieces = [each for place, each in enumerate(plant(["p1", None], rounds=12)[1]) if place % 7]
    pieces[20:20] = [piece("vib", 1, 3, "p1", quality="Bad"), piece("late", 1, -999, "p1")]
    uninterrupted = Engine(ModelSettings())
    expected = uninterrupted.process(pieces).outcomes
    assert sum(outcome is not None for outcome in expected) > 15
    for cut in range(len(pieces) + 1):
        before, after = Engine(ModelSettings()), Engine(ModelSettings())
        outcomes = list(before.process(pieces[:cut]).outcomes)
        after.restore(unseal(seal(before.snapshot()), Snapshot))
        assert [*outcomes, *after.process(pieces[cut:]).outcomes] == expected
        assert seal(after.snapshot()) == seal(uninterrupted.snapshot())


def test_a_sensor_that_stops_is_missing_and_never_stuck():
    rows = np.random.default_rng(0).normal(size=(1200, 3)).tolist()
    pieces = [piece(tag, value, 10 * n) for n, row in enumerate(rows) for tag, value in zip(SENSORS, row, strict=True)]
    alerts = Engine(ModelSettings()).process([p for p in pieces if p.ts < 1e7 or p.layout.names != ("vib",)]).alerts
    assert [(alert.kind, alert.reasons[0].sensor) for alert in alerts] == [("missing", "vib")]
