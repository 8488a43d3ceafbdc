"""This module schedules the faults in overlapping bursts. Between bursts the service must recover."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from random import Random

from benchmarks.campaign import faults, network_faults
from benchmarks.campaign.rig import Rig

Fault = Callable[[Rig, Random], bool]

# How many in a hundred, and a lane. Faults in one lane would undo or wait for each other, so they take turns.
PROCESS_KINDS: dict[Fault, tuple[int, str | None]] = {
    faults.kill: (16, None),
    faults.sigterm: (10, None),
    faults.abort_input: (18, None),
    faults.command: (18, None),
    faults.refuse_sends: (10, "limit"),
    faults.pause: (6, "group"),
    faults.rebalance_during_restore: (4, "group"),
    faults.add_partition: (4, "partitions"),
    faults.restore_after_compaction: (4, "cleaner"),
    faults.restart_leader: (2, "broker"),
    faults.kill_leader: (5, "broker"),
    faults.pause_leader: (3, "broker"),
}
NETWORK_KINDS: dict[Fault, tuple[int, str | None]] = {
    network_faults.delay_request: (15, None),
    network_faults.drop_request: (15, None),
    network_faults.lose_reply: (15, None),
    network_faults.overtake_request: (25, None),
    network_faults.late_commit: (20, None),
    network_faults.noisy_takeover: (5, "noise"),
    network_faults.cut_off: (5, "cut"),
}
KINDS = PROCESS_KINDS | NETWORK_KINDS
SPREAD_S = 2
MAX_MISSES = 10


def draw(kinds: dict[Fault, tuple[int, str | None]], count: int, chance: Random) -> list[Fault]:
    """Draw every kind once, and then the rest in proportion."""
    deck = [fault for fault, (share, _) in kinds.items() for _ in range(share - 1)]
    extra = max(0, count - len(kinds))
    return [*kinds, *chance.sample(deck * -(-extra // len(deck)), extra)]


def inflict(rig: Rig, waiting: list[Fault], burst: int, chance: Random, say: Callable[[str], None]) -> Counter[str]:
    """Count the faults that landed. One that missed is tried again."""
    landed, misses, waiting = Counter[str](), 0, chance.sample(waiting, len(waiting))
    lanes = {lane: threading.Lock() for _, lane in KINDS.values() if lane}

    def strike(fault: Fault, own: Random) -> bool:
        time.sleep(own.uniform(0, SPREAD_S))
        with lanes.get(KINDS[fault][1], threading.Lock()):
            return fault(rig, own)

    while waiting:
        now, waiting = waiting[:burst], waiting[burst:]
        say(f"{landed.total()} faults so far; now {', '.join(fault.__name__ for fault in now)}")
        with ThreadPoolExecutor(burst) as pool:
            hits = list(pool.map(strike, now, [Random(chance.random()) for _ in now]))
        landed.update(fault.__name__ for fault, hit in zip(now, hits, strict=True) if hit)
        waiting += [fault for fault, hit in zip(now, hits, strict=True) if not hit]
        misses += hits.count(False)
        assert misses <= MAX_MISSES, "too many faults missed"
        if faults.refuse_sends in now:
            faults.lift_limits(rig)
        rig.fleet.await_service()
    return landed
