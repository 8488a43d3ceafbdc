"""A TCP proxy between a client and Kafka's nodes, which can delay, drop and reorder single requests.

It rewrites the ports that the nodes advertise, so a client that is given its `address` talks to no node directly.
"""

import asyncio
import threading
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from random import Random

from tests.kafka.broker import HOST

DELAY = "delay"
DROP = "drop"  # the connection is reset, and the request never arrives
LOSE_REPLY = "lose reply"  # the connection is reset, and the request arrives at once
OVERTAKE = "overtake"  # the connection is reset, and the request arrives after its retry
FAULTS = DELAY, DROP, LOSE_REPLY, OVERTAKE
DELAY_S = 0.02, 0.9


class Api(IntEnum):
    PRODUCE = 0
    FETCH = 1
    LIST_OFFSETS = 2
    METADATA = 3
    OFFSET_COMMIT = 8
    OFFSET_FETCH = 9
    FIND_COORDINATOR = 10
    JOIN_GROUP = 11
    HEARTBEAT = 12
    LEAVE_GROUP = 13
    SYNC_GROUP = 14
    API_VERSIONS = 18
    CREATE_TOPICS = 19
    INIT_PRODUCER_ID = 22
    ADD_PARTITIONS_TO_TXN = 24
    ADD_OFFSETS_TO_TXN = 25
    END_TXN = 26
    TXN_OFFSET_COMMIT = 28
    DESCRIBE_CONFIGS = 32


@dataclass
class Trap:
    """A fault that waits for the next request of one kind."""

    fault: str
    api: Api
    sprung: threading.Event = field(default_factory=threading.Event)


class Network:
    """Runs any number of proxies on a thread of its own, and decides which requests meet a fault."""

    def __init__(self, brokers, seed=0):
        self.ports = [int(address.rpartition(":")[2]) for address in brokers.split(",")]
        self.random = Random(seed)
        self.noise = 0.0  # the share of all requests that meet a random fault
        self.struck = Counter()  # the requests that have met a fault, by their kind
        self._traps = deque()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        async def cancel_all():
            for task in (tasks := asyncio.all_tasks() - {asyncio.current_task()}):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        self._run(cancel_all())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def proxy(self, hides_empty_cluster=False):
        self._run((proxy := Proxy(self, hides_empty_cluster)).listen())
        return proxy

    def close(self, proxy):
        """Requests that it is holding back still arrive."""
        for server in proxy.servers:
            self._loop.call_soon_threadsafe(server.close)

    def set_trap(self, fault, api):
        """Return an event that is set once a request has met the fault."""
        self._loop.call_soon_threadsafe(self._traps.append, trap := Trap(fault, api))
        return trap.sprung

    def fault_for(self, api):
        fault = self.random.choice(FAULTS) if self.random.random() < self.noise else None
        if trap := next((trap for trap in self._traps if trap.api == api), None):
            self._traps.remove(trap)
            trap.sprung.set()
            fault = trap.fault
        if fault:
            self.struck[Api(api).name] += 1
        return fault

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()


class Proxy:
    """One client's way to the cluster. Traffic with the nodes in `cut_off`, counted from 0, stands still.

    With `hides_empty_cluster`, a metadata reply that lists no node resets the connection instead of arriving. A lone
    node sends such replies while it shuts down. librdkafka then forgets every address, and now and then does not go
    back to its bootstrap servers (https://github.com/confluentinc/librdkafka/issues/5301).
    """

    def __init__(self, network, hides_empty_cluster):
        self._network, self.servers, self.cut_off = network, [], set()
        self._hides_empty_cluster = hides_empty_cluster
        self._next_produce = {}  # an event for each transactional id whose next accepted batch is awaited
        self._tasks = set()  # the loop holds them only weakly

    @property
    def address(self):
        return ",".join(f"{HOST}:{port}" for port in self._own_ports)

    async def listen(self):
        for node in range(len(self._network.ports)):
            self.servers.append(await asyncio.start_server(lambda *ends, n=node: self._connect(n, *ends), HOST, 0))
        self._own_ports = [server.sockets[0].getsockname()[1] for server in self.servers]

    async def _connect(self, node, from_client, to_client):
        self._tasks.add(task := asyncio.current_task())
        with suppress(OSError, EOFError, asyncio.CancelledError):
            from_node, to_node = await asyncio.open_connection(HOST, self._network.ports[node])
            unanswered = deque()
            replying = asyncio.create_task(self._pass_replies(node, from_node, to_client, unanswered))
            try:
                await self._pass_requests(node, from_client, to_client, to_node, unanswered)
                await asyncio.wait([replying], timeout=5)  # a node ignores a request whose sender has hung up
            finally:
                replying.cancel()
                to_node.close()
        to_client.transport.abort()
        self._tasks.remove(task)

    async def _pass_requests(self, node, from_client, to_client, to_node, unanswered):
        """Return once a fault has reset the connection, and its request has been dealt with."""
        while True:
            request = await self._read(node, from_client)
            api = int.from_bytes(request[4:6])
            unanswered.append((api, _transactional_id(request) if api == Api.PRODUCE else None))
            fault, delay_s = self._network.fault_for(api), self._network.random.uniform(*DELAY_S)
            if is_reset := fault in (DROP, LOSE_REPLY, OVERTAKE):
                to_client.transport.abort()
            if fault == OVERTAKE and api == Api.END_TXN:
                await self._await_next_transaction(request)
            elif fault in (DELAY, OVERTAKE):
                await asyncio.sleep(delay_s)
            if fault != DROP:
                to_node.write(request)
            if is_reset:
                return

    async def _await_next_transaction(self, end_txn):
        """A late commit does most harm while the next transaction is being sent."""
        event = self._next_produce.setdefault(_transactional_id(end_txn), asyncio.Event())
        with suppress(TimeoutError):
            await asyncio.wait_for(event.wait(), 5)

    async def _pass_replies(self, node, from_node, to_client, unanswered):
        with suppress(OSError, EOFError):
            while True:
                reply = await self._read(node, from_node)
                api, transactional_id = unanswered.popleft()
                if event := self._next_produce.pop(transactional_id, None):
                    event.set()
                    await asyncio.sleep(0.005)  # the late commit gets ahead of the next batch
                if self._hides_empty_cluster and api == Api.METADATA and HOST.encode() not in reply:
                    break
                if api in (Api.METADATA, Api.FIND_COORDINATOR):
                    for real, own in zip(self._network.ports, self._own_ports, strict=True):
                        reply = reply.replace(HOST.encode() + real.to_bytes(4), HOST.encode() + own.to_bytes(4))
                if not to_client.is_closing():
                    to_client.write(reply)
        to_client.transport.abort()

    async def _read(self, node, reader):
        """Read a request or a reply, with the size in front of it."""
        size = await reader.readexactly(4)
        frame = size + await reader.readexactly(int.from_bytes(size))
        while node in self.cut_off:  # noqa: ASYNC110  (another thread changes it)
            await asyncio.sleep(0.05)
        return frame


def _transactional_id(request):
    """It is the first field of a Produce or an EndTxn request, after the header's client id."""
    start = 14 + int.from_bytes(request[12:14])
    return request[start + 2 : start + 2 + int.from_bytes(request[start : start + 2])]
