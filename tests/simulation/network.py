"""Carries calls to the log: each is delayed, and may fail before it takes effect or after."""

import asyncio
from contextvars import Context

from tests.simulation.virtual_time import RUNNING_IN

BEFORE, AFTER, LATE = "before", "after", "late"
LATE_S = 5


class Network:
    def __init__(self, random):
        self.random = random
        self.calls = []  # the name of each so far
        self.fault_for = lambda number, name: None  # or a fault; it may also pause or kill the caller
        self.slow_share = 0.0

    def delay_s(self):
        return (
            self.random.uniform(0.1, 3) if self.random.random() < self.slow_share else self.random.uniform(1e-3, 8e-3)
        )

    async def call(self, name, effect):
        """A request that has been sent arrives, even if its sender is cancelled, paused or killed meanwhile."""
        if RUNNING_IN.get().is_dead:
            raise ConnectionError("the process is dead")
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
            loop.call_later(self.delay_s(), lambda: reply.done() or reply.set_result(outcome))

        loop.call_later(LATE_S if fault == LATE else self.delay_s(), arrive, context=Context())
        answer, error = await reply
        if error:
            raise error
        return answer
