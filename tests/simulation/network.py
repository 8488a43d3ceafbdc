"""The simulated network carries calls to the log. Each is delayed, and may meet a fault or an unreachable node."""

import asyncio
from contextlib import suppress
from contextvars import Context

from tests.simulation.virtual_time import RUNNING_IN

BEFORE, AFTER = "before", "after"  # the call fails, before it takes effect or after
LATE = "late"
OVERTAKEN = "overtaken"  # the connection breaks, the client sends the request again, and the first copy arrives later
LATE_S, DEADLINE_S = 5, 20
NODES = range(3)


class Network:
    def __init__(self, random):
        self.random = random
        self.calls = []  # the name of each call so far
        self.fault_for = lambda number, name: None  # It returns a fault or None, and may pause or kill the caller.
        self.slow_share = 0.0
        self.cuts = set()  # pairs of a process and a node that it cannot reach
        # How many more writes reach the log before the first copy of an overtaken request does.
        self.overtaking_writes = lambda: self.random.randrange(12)
        self._overtaken = []

    def delay_s(self):
        return (
            self.random.uniform(0.1, 3) if self.random.random() < self.slow_share else self.random.uniform(1e-3, 8e-3)
        )

    def reaches(self, node):
        return (RUNNING_IN.get(), node) not in self.cuts

    async def call(self, name, effect, nodes=(), on_retry=None):
        """Apply `effect` at the broker after a delay, even if the sender is cancelled, paused or killed meanwhile.

        The call needs each of the `nodes`. A write has `on_retry`, which tells its client that it was sent twice.
        """
        if RUNNING_IN.get().is_dead:
            raise ConnectionError("the process is dead")
        if not all(map(self.reaches, nodes)):
            await asyncio.sleep(DEADLINE_S)
            raise TimeoutError(f"the node for {name} did not answer")
        self.calls.append(name)
        fault = self.fault_for(len(self.calls) - 1, name)
        loop = asyncio.get_running_loop()
        reply = loop.create_future()

        def arrive():
            try:
                if fault == BEFORE:
                    raise ConnectionError(f"the request to {name} was lost")
                outcome = effect(), None
                if fault == AFTER:
                    raise TimeoutError(f"the reply to {name} was lost")
            except Exception as error:
                outcome = None, error
            if on_retry:
                self._deliver_overtaken()
            if fault == OVERTAKEN:
                self._overtaken.append([self.overtaking_writes(), effect])
            loop.call_later(self.delay_s(), lambda: reply.done() or reply.set_result(outcome))

        if fault == OVERTAKEN and on_retry:
            on_retry()
        loop.call_later(LATE_S if fault == LATE else self.delay_s(), arrive, context=Context())
        answer, error = await reply
        if error:
            raise error
        return answer

    def _deliver_overtaken(self):
        due = [effect for writes_left, effect in self._overtaken if not writes_left]
        self._overtaken = [[writes_left - 1, effect] for writes_left, effect in self._overtaken if writes_left]
        for effect in due:
            with suppress(OSError):  # the broker refuses it, and nobody is listening
                effect()
