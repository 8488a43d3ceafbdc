"""Today's replicas take over the topics that each release left, on the simulated log."""

import asyncio
import json

import pytest

from argand.engine.results import encode
from argand.engine.settings import EngineSettings
from argand.engine.state.codec import unseal
from argand.engine.state.migrations import VERSION
from argand.engine.state.snapshot import IncidentRecord, Snapshot
from argand.kafka.ports import Partition
from argand.kafka.tools.control import export_checkpoint, export_replaced
from argand.page.answers.fleet import fleet
from argand.page.answers.incidents import incident
from argand.page.local import temporary_database
from tests.released.pinned import assert_goes_on, every_format, names, pinned, turns, warming
from tests.simulation.checker import told_to_page
from tests.simulation.modes import NAMES, Mode
from tests.simulation.virtual_time import RUNNING_IN, Process, VirtualLoop
from tests.simulation.world import World


def world_of(case):
    class Released(Mode):
        checkpoint = case["seed"] and unseal(case["seed"], Snapshot)

    world = World(Released("released", case["partitions"], EngineSettings(**case["settings"])), seed=0)
    for name, topic in case["topics"].items():
        world.log.load(name, topic["partitions"], topic["configs"])
    world.log.group_offsets = {(NAMES.group, Partition(*place)): offset for *place, offset in case["group_offsets"]}
    return world


def run(coroutine):
    async def as_a_process():
        RUNNING_IN.set(Process("test"))
        return await coroutine

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(as_a_process())


async def serve(world, messages):
    node = world.start()
    await asyncio.sleep(15)
    for message in messages:
        partition = world.log.topics[NAMES.input_topic].partition(int(message["key"][1]))
        world.log.append(partition, [(message["key"].encode(), encode(message))])
    await world.drained()
    node.stop()
    await node.task


def by_machine(messages):
    """Kafka orders only each machine's own."""
    return sorted(messages, key=lambda message: message["key"])


def published(world, topic):
    return by_machine(json.loads(entry.value) for entry in world.log.committed(topic))


@pytest.mark.parametrize("name", names("topics"))
def test_it_goes_on_as_pinned(name):
    """Two restarts follow the upgrade."""
    world = world_of(case := pinned(name))

    async def upgrade():
        for messages in ([], case["input"][:1], case["input"][1:]):
            await serve(world, messages)

    run(upgrade())
    results, expected = published(world, NAMES.output_topic), by_machine(case["results"])
    assert_goes_on(results, expected)
    assert warming(results) == warming(expected)
    assert turns(published(world, NAMES.alerts_topic)) == turns(by_machine(case["alerts"]))


def test_an_upgrade_keeps_the_record_of_each_incident_and_rewrites_every_piece():
    world = world_of(case := pinned("format-2/topics-plant"))
    announced = {alert["incident"] for alert in published(world, NAMES.alerts_topic)}
    run(serve(world, []))
    latest = {entry.key: entry.value for entry in world.log.committed(NAMES.state_topic)}
    pieces = {key: value[4:] for key, value in latest.items() if value and not key.startswith(b"progress/")}
    assert {int.from_bytes(value[6:8]) for value in pieces.values()} == {VERSION}
    records = [unseal(value, IncidentRecord) for key, value in pieces.items() if b"incident/" in key]
    assert {record.alert.incident for record in records} == announced == {each["incident"] for each in case["alerts"]}
    assert all(record.sensors[0].before for record in records)


def test_the_page_shows_the_incidents_that_were_stored_with_their_charts():
    world = world_of(case := pinned("format-2/topics-plant"))
    run(serve(world, []))
    with temporary_database() as database:
        database.add(told_to_page(world.log))
        with database.transaction() as db:
            shown = [incident(db, name) for name in {each["incident"] for each in case["alerts"]}]
            assert sum(each["status"] == "alarm" for each in fleet(db)["machines"]) == len(
                {each["key"] for each in shown if each["end_ms"] is None}
            )
    assert shown and all(len(each["charts"][0]["points"]) > 40 for each in shown)


@every_format
def test_it_can_be_exported_before_any_new_replica_has_run(folder):
    snapshot = run(export_checkpoint(world_of(pinned(f"{folder}/topics-map-per-key")).cluster, NAMES))
    assert {key: stored.maps[0].cluster_names for key, stored in snapshot.maps.items()} == {
        "p1": {1: "running"},
        "p2": {},
        "p3": {},
    }


@every_format
def test_what_a_reset_replaced_can_still_be_exported(folder):
    snapshot = run(export_replaced(world_of(pinned(f"{folder}/topics-reset-and-import")).cluster, NAMES, "1"))
    assert snapshot.maps[""].maps[0].fleet.keys == ["p1", "p2", "p3"]
