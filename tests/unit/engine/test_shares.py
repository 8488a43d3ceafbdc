"""A frozen map's machines are shared out among shards, and joined again."""

from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from argand.engine.commands import Command
from argand.engine.engine import Engine
from argand.engine.settings import EngineSettings
from argand.engine.state.codec import seal, unseal
from argand.engine.state.shares import join
from argand.engine.state.snapshot import CheckpointError, Snapshot
from argand.model.settings import ModelSettings
from tests.support import closed_incidents
from tests.unit.engine.plant import MINUTE_MS, START_MS, healthy, in_time_order, new_engine, sent, told

SHARDS, EMPTY = range(4), 3  # The last is home to none of the file's machines.


def home_of(key):
    return EMPTY if key.startswith("new") else int(key[1:]) % 3


def at_home(shard):
    return lambda key: key is None or home_of(key) == shard


def pump(key, start, stop, fault=0.0, names="abc"):
    """Simulate a machine that changes mode every 100 minutes."""
    columns = healthy(stop - start, names, seed=[start, *repr(key).encode()])
    columns = {name: values + 30 * (np.arange(start, stop) // 100 % 2) for name, values in columns.items()}
    columns[names[0]] += fault
    return sent(columns, key, start)


def keys_of(count):
    return [f"p{number}" for number in range(count)]


@cache
def sealed_file(count=22, names="abc", keyless=False):
    """Return a checkpoint of some pumps, and of two fans as a second kind of machine."""
    engine = new_engine()
    pumps = [pump(key, 0, 600, names=names) for key in keys_of(count) + [None] * keyless]
    engine.process(in_time_order(*pumps, *(pump(key, 0, 600, names="xy") for key in ("f0", "f1"))))
    return seal(engine.snapshot())


def file(**options):
    return unseal(sealed_file(**options), Snapshot)


def frozen():
    return Engine(ModelSettings(), EngineSettings(frozen=True))


def serving(seed, shard=None):
    """Return a shard's engine. Without a shard it has every machine, as each shard had in format 2."""
    engine = frozen()
    engine.deploy(seed) if shard is None else engine.deploy(seed, at_home(shard))
    return engine


def restarted(engine):
    (new := frozen()).restore(unseal(seal(engine.snapshot()), Snapshot))
    return new


def listed(engine):
    return sorted((key for each in engine.view.maps() for key in each.fleet().keys), key=str)


def order(engine, action, key, **arguments):
    return engine.execute(Command("1", action, key, **arguments), START_MS + 620 * MINUTE_MS).reply


def exported(engines):
    map_group = join([engine.snapshot().maps[""] for engine in engines], home_of)
    return unseal(seal(Snapshot(file().settings, {"": map_group})), Snapshot)


def verdicts(engine, readings):
    return [(each.re, each.im, each.novelty, each.status, each.mode) for each in engine.process(readings).outcomes]


@pytest.mark.parametrize("shard", SHARDS)
def test_a_shard_has_its_own_machines_and_judges_them_as_the_whole_fleet_does(shard):
    engine, own = restarted(serving(file(), shard)), sorted(filter(at_home(shard), [*keys_of(22), "f0", "f1"]))
    assert listed(engine) == own
    assert engine.view.totals().machines == order(engine, "status", None).status.machines == len(own)
    assert engine.view.map_count == 2
    readings = in_time_order(*(pump(key, 600, 640, fault=15) for key in own if key[0] == "p"))
    assert verdicts(engine, readings) == verdicts(serving(file()), readings)
    assert len(engine.view.open_incidents()) == sum(key[0] == "p" for key in own)


@pytest.mark.parametrize("action", ["accept", "mute", "reset", "forget"])
def test_a_command_acts_only_on_the_machines_home(action):
    engines = [serving(file(), shard) for shard in SHARDS]
    engines[1].process(pump("p4", 600, 620, fault=15))
    replies = [order(engine, action, "p4", duration_ms=MINUTE_MS) for engine in engines]
    assert [reply.outcome for reply in replies] == ["elsewhere", "applied", "elsewhere", "elsewhere"]
    assert not engines[1].view.open_incidents()


@pytest.mark.parametrize("count", [1, 3, 22])
def test_a_new_machine_on_an_empty_shard_borrows_a_baseline_that_knows_both_modes(count):
    engine = restarted(serving(file(count=count), EMPTY))
    output = engine.process(pump("new", 600, 800) + pump("new", 800, 820, fault=15))
    assert [each.status for each in output.outcomes[20:200]] == ["ok"] * 180
    assert told(output) == [("new", "unusual", "opened", "a")]
    assert listed(engine) == ["new"]


def test_the_pool_of_a_young_fleet_reaches_an_empty_shard_and_an_export():
    """No machine is old enough to lend its own baseline."""
    # A pool lends only once it has seen a day, so the machines start at different hours.
    starts = dict(zip(keys_of(22), range(0, 2200, 100), strict=True))
    (young := new_engine()).process(in_time_order(*(pump(key, start, start + 90) for key, start in starts.items())))
    seed = young.snapshot()
    again = exported([serving(seed, shard) for shard in SHARDS])
    expected = verdicts(serving(seed), readings := pump("new", 2200, 2290))
    assert expected[-1][3] == "ok"
    assert verdicts(serving(seed, EMPTY), readings) == verdicts(serving(again, EMPTY), readings) == expected


def with_copies(shard):
    """Format 2 applied a mute on every shard. On their home, p4 is in alarm and p7 has reported."""
    engine = serving(file())
    order(engine, "mute", "p1", duration_ms=1000 * MINUTE_MS)
    if shard == 1:
        engine.process(in_time_order(pump("p4", 600, 620, fault=15), pump("p7", 600, 620)))
    return restarted(engine)


@pytest.mark.parametrize("shard", SHARDS)
def test_stored_copies_go_in_silence_and_the_real_machines_keep_everything(shard):
    engine, untouched = with_copies(shard), with_copies(shard)
    output = engine.deploy(file(), at_home(shard))
    assert (output.alerts, output.mode_changes) == ([], [])
    assert listed(engine) == listed(serving(file(), shard))
    status = order(engine := restarted(engine), "status", None).status
    assert [mute.key for mute in status.mutes] == ["p1"] * (shard == 1)
    assert status.open_alarms == untouched.view.open_incidents()
    if shard == 1:  # p4 recovers, p1 is muted, and p7 falls silent.
        readings = in_time_order(pump("p4", 620, 800), pump("p1", 620, 800, fault=15))
        ours, theirs = engine.process(readings), untouched.process(readings)
        assert (ours.outcomes, ours.alerts) == (theirs.outcomes, theirs.alerts)
        assert {event[:3] for event in told(ours)} == {("p4", "unusual", "recovered"), ("p7", "silent", "opened")}


def test_a_file_with_the_same_sensors_takes_over_the_shards_machines():
    engine, other = with_copies(1), file(count=3)
    other.maps[""].maps[0].id = "another"
    assert engine.deploy(other, at_home(1)).alerts == []
    assert listed(engine) == listed(serving(file(), 1))
    output = engine.process(pump("p4", 620, 800))
    assert output.outcomes[0].map == "another"
    assert told(output) == [("p7", "silent", "opened"), ("p4", "unusual", "recovered", "a")]


def test_a_file_with_other_sensors_brings_only_the_shards_machines():
    engine = with_copies(1)
    output = engine.deploy(file(count=3, names="uvw"), at_home(1))
    assert told(output) == [("p4", "unusual", "reset", "a")]
    assert listed(engine) == ["f1", "p1"]


@pytest.mark.parametrize("has_copies", [False, True])
def test_an_export_has_each_machine_as_its_home_has_it(has_copies):
    engines, whole = [serving(file(), None if has_copies else shard) for shard in SHARDS], serving(file())
    for key, fault in (("p4", 15), ("p5", 0), ("p21", 0), ("new", 0)):
        for engine in (engines[home_of(key)], whole):
            engine.process(pump(key, 600, 620, fault))
    for engine in (engines[2], whole):
        order(engine, "mute", "p2", duration_ms=1000 * MINUTE_MS)
    for engine in (engines[0], whole):
        order(engine, "forget", "p3")
    seeded, expected = serving(snapshot := exported(engines)), serving(whole.snapshot())
    assert listed(seeded) == listed(whole)
    assert all(sorted(each.fleet.watched_keys) == sorted(each.fleet.keys) for each in snapshot.maps[""].maps)
    assert snapshot.maps[""].roster.machines == whole.snapshot().maps[""].roster.machines
    readings = in_time_order(*(pump(key, 620, 660, 15 * (key in ("p2", "p4"))) for key in keys_of(22) if key != "p3"))
    assert verdicts(seeded, readings) == verdicts(expected, readings)
    assert [alert.key for alert in seeded.view.open_incidents()] == ["p4"]


def test_every_shard_has_the_files_keyless_stream_and_an_export_has_the_busiest():
    engines = [serving(file(count=3, keyless=True), shard) for shard in SHARDS]
    for shard, count in ((0, 5), (2, 30)):
        assert {each.status for each in engines[shard].process(pump(None, 600, 600 + count)).outcomes} == {"ok"}
    seeded = serving(exported(engines))
    assert listed(seeded).count(None) == 1
    assert seeded.view.map_holding(None).machine(None).seen == 630


def test_shards_that_serve_different_files_are_not_joined():
    with pytest.raises(CheckpointError, match="different maps"):
        exported([serving(file(count=3, names="uvw" if shard else "abc"), shard) for shard in SHARDS])


def test_a_file_whose_machines_do_not_match_their_rows_is_refused():
    seed = file()
    pumps = seed.maps[""].maps[0]
    pumps.fleet = replace(pumps.fleet, watched_keys=pumps.fleet.watched_keys[1:])
    with pytest.raises(CheckpointError, match="does not have a row for each"):
        serving(seed, 0)


def test_a_cluster_that_two_maps_have_is_named_on_every_shard_or_on_none():
    engines = [serving(file(), shard) for shard in SHARDS]
    fans = engines[1].view.map_holding("f1")
    assert {order(engine, "name", None, cluster=1, name="idle").outcome for engine in engines} == {"refused"}
    for engine in engines:
        order(engine, "name", "f1", cluster=1, name="idle", map=fans.id)
        assert [each.cluster_names() for each in engine.view.maps()] == [{}, {1: "idle"}]


@pytest.mark.parametrize("has_copies", [False, True])
def test_a_closed_incident_that_came_in_a_file_of_format_1_is_on_its_machines_home_alone(has_copies):
    seed = file()
    _, closed = serving(seed).process(pump("p4", 600, 620, fault=15) + pump("p4", 620, 800)).alerts
    seed.maps[""].maps[0].fleet.closed = [closed]
    for shard in SHARDS:
        engine = serving(seed) if has_copies else frozen()
        engine.deploy(seed, at_home(shard))
        assert closed_incidents(engine.view) == [closed] * (shard == 1)
