"""These tests fail each broker call of a short run in turn, and show that this sweep catches a broken runtime."""

import pytest

from argand.kafka.ports import BATCH_BYTES
from argand.kafka.runtime.restore import Restore
from argand.kafka.runtime.transaction import Transaction
from tests.simulation.checker import Violation
from tests.simulation.modes import MODES, SINGLE
from tests.simulation.network import AFTER, BEFORE
from tests.simulation.world import World

# For any other call, a lost reply and a lost request leave the same log.
WRITES = {"ensure", "join", "leave", "open writer", "send", "send offsets", "commit"}


def run_failing(mode, failing=None, when=None):
    """Start, serve, fail, restore with a replay, serve and stop. Return the calls that this made."""
    calls = []

    async def script(world):
        lose_a_poll = []

        def fault_for(number, name):
            if name == "poll" and lose_a_poll:
                return lose_a_poll.pop()
            return when if number == failing else None

        world.network.fault_for = fault_for
        node = world.start()
        world.produce(12)
        await world.drained()
        lose_a_poll.append(BEFORE)
        world.produce(12)
        await world.drained()
        node.stop()
        await world.until(node.task.done, "the replica to stop")
        calls.extend(world.network.calls)

    World(mode, seed=0).run(script)
    return calls


def sweep(mode):
    calls = run_failing(mode)
    assert WRITES.issubset(calls) and calls.count("open writer") >= 2
    for number, name in enumerate(calls):
        for when in (BEFORE, AFTER) if name in WRITES else (BEFORE,):
            try:
                assert run_failing(mode, number, when)[: number + 1] == calls[: number + 1]
            except Exception as error:
                error.add_note(f"in the mode {mode.name}, call {number} ({name}) failed {when} taking effect")
                raise


@pytest.mark.parametrize(
    "mode", [mode if mode == "single" else pytest.param(mode, marks=pytest.mark.slow) for mode in MODES]
)
def test_the_promise_holds_whichever_call_fails(mode):
    sweep(MODES[mode])


@pytest.mark.parametrize(("state_first", "complaint"), [(False, "has 2 answers"), (True, "has 0 answers")])
def test_state_committed_apart_from_results_is_caught(monkeypatch, state_first, complaint):
    commit = Transaction.commit

    async def commit_in_two(self, writer, admin, state, *others, **options):
        if not state_first:
            await commit(self, writer, admin, [], *others, **options)
            await writer.begin()
        await writer.send(self._topics.state.partition(self._shard), state, BATCH_BYTES)
        await writer.commit()
        if state_first:
            await writer.begin()
            await commit(self, writer, admin, [], *others, **options)

    monkeypatch.setattr(Transaction, "commit", commit_in_two)
    run_failing(SINGLE)  # it takes a fault at the wrong moment to show
    with pytest.raises(Violation, match=complaint):
        sweep(SINGLE)


@pytest.mark.parametrize("mode", ["single", "topic", "key"])
def test_a_missing_replay_is_caught(monkeypatch, mode):
    async def skip(*arguments):
        return None

    monkeypatch.setattr(Restore, "_replay", skip)
    with pytest.raises(Violation, match=r"results from the maps|learned \d+ readings|maps are stored for"):
        run_failing(MODES[mode])
