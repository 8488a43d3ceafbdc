"""Simulated machines, and a detector to watch them."""

from itertools import islice

import numpy as np
import pytest

from argand.model.novelty.detector import NoveltyDetector
from argand.model.settings import ModelSettings
from argand.model.ticks import timeless_ticks
from argand.readings.pumps import simulate_pumps
from benchmarks.ticks import ticks_of

DAY = 1440  # readings, at one a minute
every_seed = pytest.mark.parametrize("seed", range(5))


def noise(seed, count, width=6):
    return np.random.default_rng(seed).normal(size=(count, width))


def two_modes(seed, count):
    return noise(seed, count) + 30.0 * (np.arange(count) // 100 % 2)[:, None]


def cycle(count, period=DAY, phase=0.0):
    return np.sin(2 * np.pi * (np.arange(count) / period + phase))


def pumps(count, readings, seed, fault_from=None):
    return np.array([reading.values for reading in islice(simulate_pumps(count, seed, fault_from), readings)])


def minutes(count, start=0):
    return 1.77e12 + 60e3 * np.arange(start, start + count)


def watching(width, machines=1, **settings):
    detector = NoveltyDetector(width, ModelSettings(**settings))
    assert [detector.add() for _ in range(machines)] == list(range(machines))
    return detector


def feed(detector, rows, times=None, machines=None):
    """By default the machines take turns, and the readings have no times."""
    machines = np.arange(len(rows)) % len(detector) if machines is None else np.broadcast_to(machines, len(rows))
    return detector.step(rows, machines, timeless_ticks(len(rows)) if times is None else ticks_of(times, machines))


def judge(rows, times=None, machines=1, **settings):
    return feed(watching(rows.shape[1], machines, **settings), rows, times)


def openings(verdicts):
    return [row for row, incident in verdicts.events if incident.event == "opened"]


def endings(verdicts):
    return [incident.ending for _, incident in verdicts.events if incident.event == "closed"]


def blamed(incident):
    return [finding.sensor for finding in incident.findings]


def same_state(left, right):
    return left.keys() == right.keys() and all(left[name].tobytes() == right[name].tobytes() for name in left)
