"""The admin client against nodes that disagree, which a mock plays."""

from types import SimpleNamespace

import pytest

from argand.kafka.client.admin import EARLIEST, KafkaAdmin
from argand.kafka.client.protocol import DescribeTopics
from argand.kafka.ports import Extent, Partition


class SplitCluster:
    """One node is cut off from the others. It believes that it still leads, and its log has fallen behind."""

    def __init__(self, deposed, unreachable):
        self._deposed, self._successor, self._unreachable = deposed, (deposed + 1) % 3, unreachable
        self.cluster = SimpleNamespace(brokers=lambda: [SimpleNamespace(nodeId=node) for node in range(3)])

    async def ready(self, node):
        return node != self._unreachable

    async def send(self, node, request):
        leader, epoch, end = (node, 4, 100) if node == self._deposed else (self._successor, 5, 200)
        if isinstance(request, DescribeTopics):
            partition = {"partition": 0, "leader": leader, "leader_epoch": epoch, "replicas": [0, 1, 2]}
        else:
            ((_, ((_, which),)),) = request._topics
            partition = {"partition": 0, "error_code": 0, "offset": 0 if which == EARLIEST else end}
        reply = {"topics": [{"topic": "state", "error_code": 0, "partitions": [partition]}]}
        return SimpleNamespace(to_object=lambda: reply)


@pytest.mark.parametrize(("deposed", "unreachable"), [(0, None), (1, None), (2, None), (0, 2)])
async def test_a_leader_that_has_been_replaced_is_not_believed(deposed, unreachable):
    state = Partition("state", 0)
    assert await KafkaAdmin(SplitCluster(deposed, unreachable)).extents([state]) == {state: Extent(0, 200)}
