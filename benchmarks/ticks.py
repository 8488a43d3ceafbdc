"""This module makes ticks for the parts of the engine that are run alone."""

import numpy as np
from msgspec.structs import replace

from argand.machines.feed import Feed
from argand.model.ticks import timeless_ticks
from argand.readings.batch import Batch
from argand.readings.reading import Layout


def ticks_of(times_ms: np.ndarray, machines: np.ndarray) -> np.ndarray:
    """Pass the times through the clocks of new machines."""
    feed, ticks, row = Feed(), timeless_ticks(len(times_ms)), -1
    feed.machines.resize(machines.max(initial=0) + 1)
    batch = Batch.of_table(Layout(1, None, False), np.zeros((len(ticks), 1)), None)
    batch = replace(batch, times_ms=np.array(times_ms, np.float64))
    while row + 1 < len(ticks):
        row = feed.step(np.array(machines, np.int64), batch, ticks, row + 1)
        feed.take_outage()
    return ticks
