"""Every machine and alarm of this replica, ranked. With a map for each key, that is a walk over every map."""

import heapq
import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from argand.engine.activity import Activity
from argand.engine.alerts import Alert

STATUSES = ("warming", "ok", "alarm")
MAX_CLOSED_ALARMS = 20
REUSE_FACTOR = 100  # a census is reused for this many times as long as it took


@dataclass(frozen=True)
class Census:
    keys: list[str | None]
    novelties: NDArray[np.float64]
    statuses: NDArray[np.int8]
    worst_first: list[int]  # places in the three above
    open: list[Alert]  # newest first, as is `closed`
    closed: list[Alert]
    stale_at_s: float

    def count(self, status: str) -> int:
        return int(np.count_nonzero(self.statuses == STATUSES.index(status)))


def take_census(activity: Activity) -> Census:
    start_s = time.thread_time()
    keys: list[str | None] = []
    novelty_parts, status_parts = [np.zeros(0)], [np.zeros(0, np.int8)]
    open_: list[Alert] = []
    closed: list[Alert] = []
    for engine in activity.engines.values():
        for mapper in engine.mappers.values():
            machines = mapper.machines
            keys += machines.slots  # which are given out in order
            novelty_parts.append(machines.watch.novelties())
            status_parts.append(machines.watch.statuses())
            if machines.open or machines.recent:
                open_ += machines.open.values()
                closed += [alert for alert in reversed(machines.recent) if alert.event == "closed"]
    novelties, statuses = np.concatenate(novelty_parts), np.concatenate(status_parts)
    return Census(
        keys,
        novelties,
        statuses,
        np.lexsort((-novelties * (statuses > 0), -statuses)).tolist(),  # warming machines keep their order
        sorted(open_, key=_time, reverse=True),
        heapq.nlargest(MAX_CLOSED_ALARMS, closed, key=_time),
        time.monotonic() + REUSE_FACTOR * (time.thread_time() - start_s),
    )


def _time(alert: Alert) -> int:
    return alert.ts or 0
