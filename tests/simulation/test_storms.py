"""Seeded runs with every kind of fault. ARGAND_SEEDS=17 reruns one seed, and ARGAND_SEEDS=0-999 searches wider."""

import os
from collections import Counter

import pytest

from tests.simulation.modes import KEY, MODES, NAMES, SINGLE
from tests.simulation.storm import network_storm, storm
from tests.simulation.world import World

FIRST, _, LAST = os.environ.get("ARGAND_SEEDS", "0-4").partition("-")


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("script", [storm, network_storm])
def test_the_promise_holds_in_a_storm(script, mode, seed):
    try:
        World(MODES[mode], seed).run(script)
    except Exception as error:
        error.add_note(f"rerun it: ARGAND_SEEDS={seed} pytest tests/simulation -k 'in_a_storm and {mode}'")
        raise


def test_a_run_depends_only_on_its_seed():
    def trace(seed):
        world = World(KEY, seed).run(storm)
        entries = [entry for name in world.log.topics for entry in world.log.committed(name)]
        return world.network.calls, [(entry.offset, entry.timestamp, entry.key, entry.value) for entry in entries]

    assert trace(1) == trace(1) != trace(2)


def test_storms_strike_in_every_way_and_cross_the_warm_up():
    worlds = [World(mode, seed).run(storm) for mode in (SINGLE, KEY) for seed in range(6)]
    struck = sum((world.log.tally for world in worlds), Counter())
    wanted = {"killed", "stopped", "paused", "session timed out", "fenced", "failed call", "compacted"}
    assert struck.keys() >= wanted | {"aborted input", "added partition", "bumped", "cut off"}
    results = worlds[0].log.committed(NAMES.output_topic)
    assert b'"cluster":null' in results[0].value and b'"cluster":null' not in results[-1].value
    assert worlds[-1].log.committed(NAMES.inbox_topic) and worlds[-1].log.committed(NAMES.rejected_topic)
