"""A frame is a batch of one map's readings, together with what has been worked out about them so far."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from argand.model.ticks import Ticks
from argand.readings.batch import Batch

NO_ROW = -1  # A reading has this for its machine if the table has no row for its key.


@dataclass
class Sensors:
    """These are a map's sensors, as its alerts name them."""

    names: list[str]
    totals: set[str] = field(default_factory=set)  # These are judged by their rates.


@dataclass(slots=True)
class Frame:
    """The monitors observe a frame. Each of its arrays has a row for each reading."""

    batch: Batch
    ticks: Ticks
    watched_rows: NDArray[np.int64]  # This is each reading's row in the table of watched machines.
    machines: NDArray[np.int64]  # This is the same, but NO_ROW for a late or partial reading, which must teach nothing.
    values: NDArray[np.float64]  # It has a column for each sensor, and NaN for an unknown value.
    columns: NDArray[np.float64]  # This is what the models see: a total's rate, and an angle's cosine and sine.
    modes: NDArray[np.int64]
    muted: NDArray[np.bool_] | None  # This marks the `values` that are muted. It is None if no machine has a mute.
    # The novelty monitor runs first, and fills these in.
    novelty: NDArray[np.float64] = field(init=False)
    is_warming: NDArray[np.bool_] = field(init=False)
    usual: NDArray[np.float64] = field(init=False)  # This is what each of the columns should have been, or NaN.
