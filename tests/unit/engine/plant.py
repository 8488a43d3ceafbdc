"""Simulated machines with named sensors and times, and the engine's rules of replay."""

import math
from array import array
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from argand.engine.engine import Engine
from argand.engine.output import Output
from argand.engine.results import encode
from argand.engine.settings import EngineSettings
from argand.engine.state.codec import seal, unseal
from argand.engine.state.snapshot import Snapshot
from argand.model.settings import ModelSettings
from argand.readings.reading import Layout, Line, Reading, Rejected

START_MS, MINUTE_MS = 1_773_446_400_000, 60_000


def healthy(count, names="abc", seed=0):
    return dict(zip(names, np.random.default_rng(seed).normal(10, 1, (len(names), count)), strict=True))


def sent(columns, key="m", first=0, step_ms=MINUTE_MS):
    """A reading a minute. A sensor is left out of the message where it is NaN."""
    readings = []
    for n, row in enumerate(np.column_stack(list(columns.values())).tolist(), first):
        if known := {name: value for name, value in zip(columns, row, strict=True) if not math.isnan(value)}:
            layout = Layout.shared(len(known), tuple(known), False)
            readings.append(Reading(layout, array("d", known.values()), None, key, START_MS + n * step_ms, Line(n)))
    return readings


def in_time_order(*machines):
    return sorted((reading for readings in machines for reading in readings), key=lambda reading: reading.ts)


def shifted(readings, by_ms):
    return [replace(reading, ts=reading.ts + by_ms) for reading in readings]


def new_engine(map_per="topic", **model):
    return Engine(ModelSettings(**model), EngineSettings(map_per=map_per))


def run(readings, **settings):
    return new_engine(**settings).process(readings)


def told(output):
    return [(a.key, a.kind, a.resolution or a.event, *(reason.sensor for reason in a.reasons)) for a in output.alerts]


def minute_of(alert):
    return (alert.ts - START_MS) // MINUTE_MS


def assert_replays(readings, cuts, **settings):
    """Check that the results, events and state are the same when the input is cut, with a restore at each cut."""
    whole, engine, pieces = new_engine(**settings), new_engine(**settings), Output([])
    expected = whole.process(readings)
    for start, stop in pairwise([0, *sorted(cuts), len(readings)]):
        stored, engine = seal(engine.snapshot()), new_engine(**settings)
        engine.restore(unseal(stored, Snapshot))
        output = engine.process(readings[start:stop])
        pieces.outcomes += output.outcomes
        pieces.alerts += output.alerts
    assert [*map(_comparable, pieces.outcomes)] == [*map(_comparable, expected.outcomes)]
    assert sorted(map(encode, pieces.alerts)) == sorted(map(encode, expected.alerts))
    assert seal(engine.snapshot()) == seal(whole.snapshot())


def _comparable(outcome):
    return outcome.reason if isinstance(outcome, Rejected) else outcome
