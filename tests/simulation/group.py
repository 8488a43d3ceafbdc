"""This module simulates a consumer group's coordinator, with eager rebalances and sessions that time out."""

import asyncio

SESSION_TIMEOUT_S = 8


class Group:
    def __init__(self, log, topic, random):
        self._log, self._topic, self._random = log, topic, random
        self._heard_s, self._rejoined = {}, set()
        self._assignment = None

    def heartbeat(self, member):
        """Return the member's partitions, or None until all have rejoined. A new member joins by this call."""
        now_s = asyncio.get_running_loop().time()
        for silent in [other for other, heard_s in self._heard_s.items() if now_s - heard_s > SESSION_TIMEOUT_S]:
            self._log.tally["session timed out"] += 1
            self.leave(silent)
        if member not in self._heard_s:
            self.rebalance()
        self._heard_s[member] = now_s
        self._rejoined.add(member)
        if self._assignment is None and self._rejoined >= self._heard_s.keys():
            # Any assignor is allowed, so this one moves partitions as much as it can.
            members = self._random.sample(list(self._heard_s), len(self._heard_s))
            numbers = range(self._log.topics[self._topic].partitions)
            self._assignment = {one: frozenset(numbers[place :: len(members)]) for place, one in enumerate(members)}
        return self._assignment and self._assignment[member]

    def leave(self, member):
        if self._heard_s.pop(member, None) is not None:
            self.rebalance()

    def rebalance(self):
        self._assignment, self._rejoined = None, set()
