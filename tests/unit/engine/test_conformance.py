"""Every part of the engine passes these checks, because they run whole engines on plants where everything happens.

Cutting a stream into other batches, or restoring from a checkpoint at any point, must change nothing.
"""

import math
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand.engine import fleet, stored_fleet
from argand.engine.commands import Command
from argand.engine.engine import Engine
from argand.engine.output import Output
from argand.engine.results import encode
from argand.engine.settings import EngineSettings
from argand.engine.state.codec import seal, unseal
from argand.engine.state.snapshot import CheckpointError, Snapshot, StoredBlock, StoredMapGroup
from argand.model.settings import ModelSettings
from argand.readings.reading import Rejected
from tests.unit.engine.plant import healthy, in_time_order, sent

MINUTES = 900
SETTINGS = {
    "shared": ({}, {}),
    "window": ({"window": 6}, {}),
    "per key": ({}, {"map_per": "key"}),
    "crowded": ({}, {"max_keys": 8}),
}
every_setting = pytest.mark.parametrize("setting", SETTINGS)


@pytest.fixture(autouse=True, scope="module")
def small_limits():
    """A few machines then fill several blocks, and the later ones have to prove themselves."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stored_fleet, "BLOCK_COLUMNS", 1)
        patch.setattr(fleet, "SENSORS_WATCHED_AT_ONCE", 15)
        yield


@cache
def plant():
    """Return the readings of a simulated plant, and the commands that come before some of them."""
    machines, minutes = [], np.arange(MINUTES)
    for number in range(4):
        columns = healthy(MINUTES, "ab", seed=number)
        columns["kwh"] = np.cumsum(healthy(MINUTES, "a", seed=10 + number)["a"])
        columns["vane"] = (40 * np.sin(minutes / 4) + columns["a"]) % 360
        columns["leak"] = np.maximum(minutes - 405.0, 0) ** 1.1 * (number == 0)
        columns["late"] = np.where(minutes < 300, math.nan, columns["b"] ** 2)
        columns["a"][500:560] += 40 * (number == 1)
        columns["b"][530:560] += 40 * (number == 1)
        if number > 1:
            columns["b"][600:700] = math.nan if number == 2 else 10
        machines.append(
            [each for n, each in enumerate(sent(columns, f"m{number}")) if number != 1 or not 720 < n < 780]
        )
    for number, first in enumerate(range(440, 700, 23)):  # These join late, and some report only once.
        columns = healthy((1, 2, 120)[number % 3], ["a", "b", "kwh", "vane", "leak"], seed=20 + number)
        columns["kwh"], columns["leak"] = np.cumsum(columns["kwh"]), 0 * columns["leak"]
        machines.append(sent(columns, f"late{number}", first))
    machines.append(sent(healthy(200, "xy"), "fan", 750))
    readings = in_time_order(*machines)
    commands = {
        3000: Command("1", "mute", "m3", sensor="a", duration_ms=3_600_000),
        3700: Command("2", "forget", "late0"),
        4100: Command("3", "reset", "m2"),
    }
    return readings, commands


def new_engine(setting):
    model, engine = SETTINGS[setting]
    return Engine(ModelSettings(**model), EngineSettings(**engine))


def play(setting, cuts, between=lambda engine, _: engine):
    """Return all that the engine gave out, and its last state. `between` may replace the engine at each cut."""
    (readings, commands), engine, whole = plant(), new_engine(setting), Output([])
    for start, stop in pairwise(sorted({0, *cuts, *commands, len(readings)})):
        output = engine.execute(commands[start], readings[start].ts) if start in commands else Output()
        output.add_effects(mapped := engine.process(readings[start:stop]))
        whole.outcomes += mapped.outcomes
        whole.add_effects(output)
        engine = between(engine, output)
    return {
        "outcomes": [each.reason if isinstance(each, Rejected) else each for each in whole.outcomes],
        # Only each machine's own events on each map have an order.
        "alerts": sorted(whole.alerts, key=lambda each: (each.key, each.map)),
        "changes of mode": sorted(whole.mode_changes, key=lambda each: (each.key, each.map)),
        "state": seal(engine.snapshot()),
    }


@cache
def uncut(setting):
    return play(setting, [])


def assert_same(played, setting):
    for name, expected in uncut(setting).items():
        differing = [both for both in zip(played[name], expected, strict=False) if both[0] != both[1]]
        assert (name, len(played[name]), differing[:1]) == (name, len(expected), [])


def test_everything_happens_in_the_plant():
    alerts = uncut("shared")["alerts"]
    assert {alert.kind for alert in alerts} == {"unusual", "stuck", "missing", "silent"}
    assert {alert.event for alert in alerts} == {"opened", "updated", "closed"}
    (engine := new_engine("shared")).restore(snapshot := unseal(uncut("shared")["state"], Snapshot))
    main, _ = engine.view.maps()
    assert {"total", "angle"} == set(main.sensor_types().values()) and "late" in main.layout.names
    stored = snapshot.maps[""].maps[0].fleet
    assert len(stored.watched_keys) < len(stored.keys)


@every_setting
@pytest.mark.parametrize("size", [1, 100])
def test_the_size_of_the_batches_changes_nothing(setting, size):
    assert_same(play(setting, range(0, len(plant()[0]), size)), setting)


def add_monitor(monkeypatch, kind):
    def make_with_monitor(self, *arguments):
        make(self, *arguments)
        self.monitors.append(kind(self.watched))

    make = fleet.Fleet.__init__
    monkeypatch.setattr(fleet.Fleet, "__init__", make_with_monitor)


class Peeker:
    """This faulty part counts the table's rows, which include machines that come later in the batch."""

    def __init__(self, table):
        self._table, self.sums = table, table.declare("peek", np.zeros((), [("sum", "i8")]), "machine", 3)

    def observe(self, frame):
        np.add.at(self.sums.array["sum"], frame.machines[frame.machines >= 0], len(self._table))
        return []


def test_a_part_that_depends_on_the_rest_of_its_batch_is_caught(monkeypatch):
    add_monitor(monkeypatch, Peeker)
    assert play("shared", range(0, 4200, 100))["state"] != play("shared", [])["state"]


class PieceStore:
    """This keeps a checkpoint as the state topic does: a piece is written again only if the engine says it changed."""

    def __init__(self, setting):
        self._setting, self._map_groups, self._blocks = setting, {}, {}

    def __call__(self, engine, output):
        for name in output.changed_maps:
            map_group = engine.snapshot_map_group(name, with_blocks=False)
            self._map_groups[name] = map_group and seal(map_group)
            for map_id, number, machines in self._places(map_group):
                if (map_id, number) in output.changed_blocks or (map_id, number) not in self._blocks:
                    self._blocks[map_id, number] = seal(engine.snapshot_block(name, map_id, machines))
        (restored := new_engine(self._setting)).restore(unseal(seal(engine.snapshot(with_maps=False)), Snapshot))
        for name, sealed in self._map_groups.items():
            if sealed:
                restored.restore_map_group(name, map_group := unseal(sealed, StoredMapGroup))
                for map_id, number, machines in self._places(map_group):
                    restored.restore_block(name, map_id, machines, unseal(self._blocks[map_id, number], StoredBlock))
        for record in engine.view.incident_records().values():
            restored.restore_incident(record)
        return restored

    def _places(self, map_group):
        return [
            (each.id, *block)
            for each in (map_group.maps if map_group else ())
            for block in enumerate(each.fleet.blocks())
        ]


@every_setting
@settings(max_examples=5)
@given(cuts=st.lists(st.integers(0, 4200), min_size=3, max_size=8))
def test_a_restore_at_any_point_changes_nothing(setting, cuts):
    assert_same(play(setting, [cut + step for cut in cuts for step in (0, 1)], PieceStore(setting)), setting)


def test_a_restore_that_lacks_any_array_fails():
    snapshot = unseal(uncut("window")["state"], Snapshot)
    stored = snapshot.maps[""].maps[0]
    parts = stored.fleet.known.parts, stored.fleet.watched.parts
    owners = [stored.arrays, stored.clocks, stored.fleet.sensor_types, snapshot.partitions, snapshot.outage]
    owners += [*parts, *(arrays for part in parts for arrays in part.values())]
    for owner in owners:
        assert owner
        for name in list(owner):
            array = owner.pop(name)
            with pytest.raises(CheckpointError):
                new_engine("window").restore(snapshot)
            owner[name] = array
    new_engine("window").restore(snapshot)


class Peak:
    """A new statistic: the highest value of each of a machine's sensors."""

    def __init__(self, table):
        self.peaks = table.declare("peak", np.array(-math.inf, [("value", "f8")]), per="sensor", since_format=3)

    def observe(self, frame):
        is_watched = frame.machines >= 0
        np.fmax.at(self.peaks.array["value"], frame.machines[is_watched], frame.values[is_watched])
        return []


def test_a_new_statistic_needs_only_to_be_listed(monkeypatch):
    add_monitor(monkeypatch, Peak)
    state = play("shared", range(0, 4200, 401), PieceStore("shared"))["state"]
    stored = unseal(state, Snapshot).maps[""].maps[0]
    peaks = np.frombuffer(stored.fleet.watched.parts["peak"]["value"].data).reshape(-1, stored.layout.count)
    highest = max(each.values[each.layout.names.index("a")] for each in plant()[0] if each.key == "m1")
    assert peaks[stored.fleet.watched_keys.index("m1"), stored.layout.names.index("a")] == highest
    assert encode(state) == encode(play("shared", [])["state"])
