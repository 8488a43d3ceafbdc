"""A scan is what a machine measures at one time. It may come as several messages, each with some of the sensors.

A message continues a scan if it has the same time and brings a new sensor. It is then filled in with the scan's earlier
values. Where a machine's scans usually have several messages, only the last of them is judged.

Some sensors may always be dated a little before the others. Their messages count as having the machine's present time.
"""

import math
from typing import Any, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from argand.machines.table import MachineTable
from argand.model.jit.kernels import batch_loop, kernel
from argand.model.jit.records import Floats
from argand.model.ticks import BEHIND, LATE, ON_TIME, PARTIAL, TICK, Tick, Ticks

# A scan with fewer messages than expected is never judged. So the expected number falls at once, and rises only as an
# average over this many scans.
SCAN_MEMORY = 16.0

Scan: TypeAlias = Any
SCAN = np.dtype([(name, "f8") for name in ("scans", "messages", "expected_messages", "step_ms", "active_ms")])
SCAN_VALUE = np.dtype([("value", "f8"), ("time_ms", "f8")])  # The time is that of its latest value in any scan.


@kernel
def brings_news(kept: Scan, row: Floats) -> bool:
    """Say whether a message has a sensor that the scan lacks."""
    has_news = False
    for j in range(len(row)):
        has_news |= math.isnan(kept[j].value) and not math.isnan(row[j])
    return has_news


@kernel
def is_superseded(kept: Scan, row: Floats, time_ms: float) -> bool:
    """Say whether any sensor of a message has already had a value that is no older."""
    has_newer = False
    for j in range(len(row)):
        has_newer |= kept[j].time_ms >= time_ms and not math.isnan(row[j])
    return has_newer


@kernel
def take_message(scan: Scan, kept: Scan, row: Floats, tick: Tick) -> None:
    """Add a message to its machine's scan, or begin the next scan. Mark its tick as partial if more are expected."""
    for j in range(len(row)):
        kept[j].time_ms = kept[j].time_ms if math.isnan(row[j]) else tick.time_ms
    if tick.step_ms == 0.0 and scan.messages > 0.0 and brings_news(kept, row):
        for j in range(len(row)):
            row[j] = kept[j].value if math.isnan(row[j]) else row[j]
    elif scan.messages > 0.0:
        scan.scans = min(scan.scans + 1.0, SCAN_MEMORY)
        risen = scan.expected_messages + (scan.messages - scan.expected_messages) / scan.scans
        scan.expected_messages, scan.messages = min(risen, scan.messages), 0.0
    for j in range(len(row)):
        kept[j].value = row[j]
    scan.messages += 1.0
    # The time that has passed waits for the message that is judged.
    scan.step_ms, scan.active_ms = scan.step_ms + tick.step_ms, scan.active_ms + tick.active_ms
    if scan.messages + 0.5 < scan.expected_messages:
        tick.timeliness = PARTIAL
    else:
        tick.step_ms, tick.active_ms, scan.step_ms, scan.active_ms = scan.step_ms, scan.active_ms, 0.0, 0.0


@batch_loop(
    *(numba.from_dtype(SCAN)[::1], numba.from_dtype(SCAN_VALUE)[:, ::1]),
    *(numba.int64[::1], numba.float64[:, ::1], numba.from_dtype(TICK)[::1], numba.int64[::1]),
    allocates=False,
)
def scan_loop(
    scans: Scan, kept: Scan, indices: NDArray[np.int64], rows: Floats, ticks: Tick, judged: NDArray[np.int64]
) -> None:
    for i in range(len(rows)):
        machine, tick = indices[i], ticks[i]
        if tick.timeliness == BEHIND:
            tick.timeliness = LATE if machine < 0 or is_superseded(kept[machine], rows[i], tick.time_ms) else ON_TIME
        if machine >= 0 and tick.timeliness != LATE and not math.isnan(tick.time_ms):
            take_message(scans[machine], kept[machine], rows[i], tick)
        judged[i] = machine if tick.timeliness < LATE else -1


class Scans:
    """These are the latest scans of one map's machines."""

    def __init__(self, table: MachineTable) -> None:
        self._scans = table.declare("scans", np.zeros((), SCAN), per="machine", since_format=3)
        self._values = table.declare(
            "scan_values", np.array((math.nan, -math.inf), SCAN_VALUE), per="sensor", since_format=3
        )

    def step(self, rows: NDArray[np.float64], machines: NDArray[np.int64], ticks: Ticks) -> NDArray[np.int64]:
        """Fill in the rows and mark the partial ticks, in place. Return the machines, with −1 for rows not judged."""
        if rows.shape != (len(ticks), len(self._values.blank)) or len(machines) != len(rows):
            raise ValueError(f"expected rows of {len(self._values.blank)} values, not an array of shape {rows.shape}")
        judged = np.empty(len(rows), np.int64)
        scan_loop()(self._scans.array, self._values.array, machines, rows, ticks, judged)
        return judged
