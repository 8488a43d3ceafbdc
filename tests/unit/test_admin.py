"""The admin client against nodes that disagree or say nothing, which a mock plays."""

import asyncio
from types import SimpleNamespace

import pytest
from aiokafka import errors

from argand.kafka.client import admin
from argand.kafka.client.admin import EARLIEST, KafkaAdmin
from argand.kafka.client.protocol import DescribeTopics
from argand.kafka.ports import Extent, Partition

STATE, NO_LEADER = Partition("state", 0), -1


class MockCluster:
    """A `deposed` node believes that it still leads, and its log has fallen behind. A `silent` one never answers."""

    def __init__(self, leader, deposed=None, silent=()):
        self._leader, self._deposed, self._silent = leader, deposed, silent
        self.cluster = SimpleNamespace(brokers=lambda: [SimpleNamespace(nodeId=node) for node in range(3)])

    async def ready(self, node):
        if node in self._silent:
            await asyncio.Event().wait()
        return True

    async def send(self, node, request):
        leader, end = (node, 100) if node == self._deposed else (self._leader, 200)
        if isinstance(request, DescribeTopics):
            partition = {"partition": 0, "leader": leader}
        else:
            ((_, ((_, which),)),) = request._topics
            partition = {"partition": 0, "error_code": 0, "offset": 0 if which == EARLIEST else end}
        reply = {"topics": [{"topic": STATE.topic, "error_code": 0, "partitions": [partition]}]}
        return SimpleNamespace(to_object=lambda: reply)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(admin, "NODE_DEADLINE_S", 0.05)
    monkeypatch.setattr(admin, "REACH_DEADLINE_S", 0.05)


@pytest.mark.parametrize("deposed", range(3))
async def test_a_leader_that_has_been_replaced_is_not_believed(deposed):
    cluster = MockCluster((deposed + 1) % 3, deposed)
    assert await KafkaAdmin(cluster).extents([STATE]) == {STATE: Extent(0, 200)}


async def test_two_nodes_that_disagree_give_no_offsets(impatient):
    with pytest.raises(errors.LeaderNotAvailableError, match="disagree"):
        await KafkaAdmin(MockCluster(1, deposed=0, silent=[2])).extents([STATE])


async def test_a_node_is_believed_if_no_other_answers(impatient):
    assert await KafkaAdmin(MockCluster(2, silent=[0, 1])).extents([STATE]) == {STATE: Extent(0, 200)}


async def test_only_a_leader_that_does_not_answer_counts_as_being_cut_off(impatient):
    await KafkaAdmin(MockCluster(NO_LEADER)).reach_leaders([STATE.topic])
    await KafkaAdmin(MockCluster(1, silent=[0])).reach_leaders([STATE.topic])
    with pytest.raises(TimeoutError):
        await KafkaAdmin(MockCluster(0, silent=[0])).reach_leaders([STATE.topic])
