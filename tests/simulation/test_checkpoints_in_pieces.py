"""A fleet's checkpoint takes many transactions, and is whole wherever they stop."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack

from argand.engine import stored_fleet
from argand.engine.commands import Command
from argand.engine.engine import Engine
from argand.kafka.runtime import shard
from argand.kafka.tools.control import export_checkpoint
from argand.readings.messages import MessageReader
from argand.readings.settings import ReadingSettings
from tests.released.test_topics import run
from tests.simulation.modes import MODEL, NAMES, SINGLE
from tests.simulation.storm import storm
from tests.simulation.world import World
from tests.unit.engine.plant import healthy, in_time_order, new_engine, sent


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(stored_fleet, "BLOCK_COLUMNS", 1)
    monkeypatch.setattr(shard, "AHEAD_RECORDS", 2)
    monkeypatch.setattr(shard, "MAX_BYTES", 10_000)


@pytest.mark.parametrize("seed", range(6))
def test_the_stored_fleet_is_that_of_an_uninterrupted_run(small_pieces, seed):
    world = World(SINGLE, seed)
    world.log.max_bytes = 8000
    world.run(storm)
    engine = Engine(MODEL)
    origins, entries = MessageReader(ReadingSettings()).read(world.log.committed(NAMES.input_topic))
    engine.process(entries, [origin.timestamp for origin in origins])
    assert msgpack.encode(run(export_checkpoint(world.cluster, NAMES)).maps) == msgpack.encode(engine.snapshot().maps)
    assert any(entry.key.startswith((b"block/", b"b/block/")) for entry in world.log.committed(NAMES.state_topic))


def blocks_of(engine):
    return {
        (each.id, number): (machines, engine.snapshot_block("", each.id, machines))
        for each in engine.snapshot_map_group("", with_blocks=False).maps
        for number, machines in enumerate(each.fleet.blocks())
    }


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    steps=st.lists(
        st.tuples(
            st.sampled_from(["abc", "ab", "abcd", "xy", "accept", "mute", "reset", "forget", "undo"]), st.integers(0, 7)
        ),
        max_size=12,
    )
)
def test_every_block_that_changes_is_reported(steps):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stored_fleet, "BLOCK_COLUMNS", 1)
        engine, saved = new_engine(), None
        engine.process(in_time_order(*(sent(healthy(450, seed=n), f"m{n}") for n in range(7))))
        for place, (what, machine) in enumerate(steps):
            before, key = blocks_of(engine), f"m{machine}"
            if what == "undo":
                output = engine.execute(Command("1", "import"), upload=saved)
            elif what in ("accept", "mute", "reset", "forget"):
                output = engine.execute(Command("1", what, key, duration_ms=1), 0)
                saved = output.reply.replaced or saved
            else:
                columns = {name: values + 20 * (place % 2) for name, values in healthy(120, what).items()}
                output = engine.process(sent(columns, key, 450 + 120 * place))
            changed = {block for block, now in blocks_of(engine).items() if before.get(block, now) != now}
            assert changed <= output.changed_blocks
