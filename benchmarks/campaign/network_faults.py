"""These faults strike the network between the replicas and Kafka. Each returns whether it was seen to land."""

import time
from random import Random

from benchmarks.campaign import faults
from benchmarks.campaign.fleet import PATIENCE_S
from benchmarks.campaign.rig import Rig
from tests.kafka.proxy import DELAY, DROP, LOSE_REPLY, OVERTAKE, Api

# A replica that is serving sends all of these every few seconds. `noisy_takeover` reaches the other kinds.
STEADY_REQUESTS = (
    Api.PRODUCE,
    Api.FETCH,
    Api.METADATA,
    Api.HEARTBEAT,
    Api.ADD_PARTITIONS_TO_TXN,
    Api.ADD_OFFSETS_TO_TXN,
    Api.TXN_OFFSET_COMMIT,
    Api.END_TXN,
)
CUT_S = 2, 25
NOISE, NOISE_S = 0.03, 6


def delay_request(rig: Rig, chance: Random) -> bool:
    return _strike(rig, DELAY, chance.choice(STEADY_REQUESTS))


def drop_request(rig: Rig, chance: Random) -> bool:
    return _strike(rig, DROP, chance.choice(STEADY_REQUESTS))


def lose_reply(rig: Rig, chance: Random) -> bool:
    return _strike(rig, LOSE_REPLY, chance.choice(STEADY_REQUESTS))


def overtake_request(rig: Rig, chance: Random) -> bool:
    return _strike(rig, OVERTAKE, chance.choice(STEADY_REQUESTS))


def late_commit(rig: Rig, _: Random) -> bool:
    return _strike(rig, OVERTAKE, Api.END_TXN)


def noisy_takeover(rig: Rig, chance: Random) -> bool:
    """Any request may meet any fault while a replica leaves, another joins and shards are restored."""
    network = rig.fleet.network
    before, network.noise = network.struck.total(), NOISE
    faults.sigterm(rig, chance)
    time.sleep(NOISE_S)
    network.noise = 0
    return network.struck.total() > before


def cut_off(rig: Rig, chance: Random) -> bool:
    """A replica's traffic with some of the nodes stands still. What it sent meanwhile arrives afterwards."""
    nodes = range(len(rig.broker.nodes))
    with rig.fleet.victim(chance) as replica:
        proxy = rig.fleet.proxies[replica]
        proxy.cut_off = set(chance.sample(nodes, chance.randint(1, max(1, len(nodes) - 1))))
        time.sleep(chance.uniform(*CUT_S))
        proxy.cut_off = set()
    return True


def _strike(rig: Rig, fault: str, api: Api) -> bool:
    return rig.fleet.network.set_trap(fault, api).wait(PATIENCE_S)
