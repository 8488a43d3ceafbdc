"""Each release left a copy of every machine of a frozen map on each shard."""

import pytest

from argand.engine.engine import Engine
from argand.engine.state.codec import unseal
from argand.engine.state.snapshot import Snapshot, StoredMapGroup
from argand.kafka.client.partitioning import partition_for
from argand.kafka.ports import Refused
from argand.kafka.runtime.topics import Topics
from argand.kafka.tools.control import export_checkpoint
from tests.released.pinned import every_format, pinned
from tests.released.test_topics import published, run, serve, world_of
from tests.simulation.modes import MODEL, NAMES

PUMPS = ["p1", "p2", "p3"]


def stored_keys(world):
    """Return the shard and the key of every machine in the state topic."""
    latest = {(entry.partition, entry.key): entry.value for entry in world.log.committed(NAMES.state_topic)}
    map_groups = [(shard, value) for (shard, key), value in latest.items() if value and b"map/" in key]
    return sorted(
        (shard, key) for shard, value in map_groups for key in unseal(value[4:], StoredMapGroup).roster.machines
    )


def exported(world):
    engine = Engine(MODEL)
    engine.restore(run(export_checkpoint(world.cluster, NAMES)))
    (view,) = engine.view.maps()
    assert sorted(view.fleet().keys) == PUMPS
    return view


@every_format
def test_the_copies_go_and_nothing_is_published(folder):
    world = world_of(pinned(f"{folder}/topics-frozen"))
    assert len(stored_keys(world)) == 6
    before = published(world, NAMES.alerts_topic)
    run(serve(world, []))
    assert stored_keys(world) == sorted((partition_for(key, 2), key) for key in PUMPS)
    assert published(world, NAMES.alerts_topic) == before
    assert [alert.incident for alert in exported(world).fleet().open] == [before[-1]["incident"]]


@every_format
def test_an_export_has_each_machine_once_before_the_upgrade_and_from_its_home_after(folder):
    world = world_of(case := pinned(f"{folder}/topics-frozen"))
    exported(world)
    run(serve(world, case["input"]))
    view = exported(world)
    assert {view.time_ms(key) for key in PUMPS} == {1000 * case["input"][-1]["ts"]}


def test_an_export_that_would_lack_a_shards_machines_is_refused():
    case = pinned("format-2/topics-frozen")
    case["topics"][NAMES.state_topic]["partitions"][1] = []
    with pytest.raises(Refused, match=r"the shards \[1\] have not checkpointed"):
        exported(world_of(case))


def test_a_file_of_a_release_is_shared_out_with_each_open_incident_once():
    case = pinned("format-2/file-plant")
    seed, whole, shards = unseal(case["checkpoint"], Snapshot), Engine(MODEL), [Engine(MODEL) for _ in range(4)]
    whole.deploy(seed)
    for shard, engine in enumerate(shards):
        engine.deploy(seed, lambda key, shard=shard: partition_for(key, 4) == shard)

    def statuses(*engines):
        fleets = [view.fleet() for engine in engines for view in engine.view.maps()]
        return sorted(pair for fleet in fleets for pair in zip(fleet.keys, fleet.statuses.tolist(), strict=True))

    assert statuses(*shards) == statuses(whole)


def test_copies_go_from_a_fleet_that_is_stored_in_blocks(monkeypatch):
    """A service that had them ends with the same machines as one that never did."""
    monkeypatch.setattr("argand.engine.stored_fleet.BLOCK_COLUMNS", 6)
    case = pinned("format-2/file-plant")
    settings = {"seed": case["checkpoint"], "partitions": 4, "settings": {"frozen": True}}
    upgraded, fresh = (world_of(settings | {"topics": {}, "group_offsets": []}) for _ in range(2))
    with monkeypatch.context() as patch:
        patch.setattr(Topics, "at_home", lambda topics, shard: lambda key: True)
        run(serve(upgraded, []))
    assert len(stored_keys(upgraded)) == 4 * 25
    for world in (upgraded, fresh):
        for messages in ([], case["input"][:100]):
            run(serve(world, messages))
    assert len(stored_keys(upgraded)) == 25
    ours, theirs = (run(export_checkpoint(world.cluster, NAMES)).maps[""].maps for world in (upgraded, fresh))
    for name in ("watched_keys", "watched"):
        assert [getattr(each.fleet, name) for each in ours] == [getattr(each.fleet, name) for each in theirs]
