"""The fleet's state together with the compiled loop that moves it on."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from argand.model.novelty.loop import COMPLETE, CONFIG, PROBE, detector_loop
from argand.model.novelty.state import (
    ASSESSMENT,
    BLOCK,
    PRECISION,
    PROTOTYPES,
    TREND,
    FleetState,
    blank_fleet,
    block_width,
)
from argand.model.ticks import Ticks, timeless_ticks

_NONE_HELD = np.zeros((0, 0), np.bool_)


class Tracker:
    def __init__(self, fleet: FleetState) -> None:
        sensors = fleet.baselines.shape[2]
        self.sensors, width = sensors, block_width(sensors)
        self.config = np.zeros(1, CONFIG)
        self.work, self._trends = np.zeros(sensors + 1, ASSESSMENT), np.zeros(sensors + 1, TREND)
        self._scratch = (
            np.zeros(PROTOTYPES),
            np.zeros((2, (sensors - 1) // BLOCK * BLOCK + width), np.float32),
            np.zeros((sensors, width), np.float32),
            np.zeros((width, width)),
        )
        self._room = self.fleet = fleet

    def resize(self, count: int) -> None:
        """Have rows for so many machines. New ones are blank."""
        if count > len(self._room.machines):
            old, used = list(self._room), len(self.fleet.machines)
            self._room = self.fleet = blank_fleet(max(count, len(old[0]) * 5 // 4), self.sensors)
            for new in self._room:  # each is let go once it is copied, so a large fleet is never held twice
                new[:used] = old.pop(0)[:used]
        self.fleet = FleetState._make(array[:count] for array in self._room)

    def run(
        self,
        mode: int,
        rows: NDArray[np.float64],
        indices: NDArray[np.int64],
        ticks: Ticks,
        start: int,
        verdicts: tuple[NDArray[np.float64], NDArray[np.int8], NDArray[np.float64]],
        held: NDArray[np.bool_] | None = None,
    ) -> int:
        self.config["mode"] = mode
        return detector_loop()(
            *self.fleet,
            self.config,
            self.work,
            self._trends,
            *self._scratch,
            rows,
            _NONE_HELD if held is None else held,
            indices,
            ticks,
            start,
            *verdicts,
        )

    def complete(self) -> None:
        """Work out what machines lack that were migrated, or whose sensors have changed."""
        lacking = np.flatnonzero(self.fleet.correlations[:, PRECISION, 0, 0] == 0)
        for row in lacking[self.fleet.machines["next_promotion"][lacking] > 0].tolist():
            self.judge(COMPLETE, row, np.full((1, self.sensors), math.nan))

    def judge(self, mode: int, row: int, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the novelty of each row of `values` for the machine in `row`, which learns nothing."""
        count = len(values)
        verdicts = np.empty(count), np.empty(count, np.int8), np.empty((count, 0))
        self.run(mode, values, np.full(count, row), timeless_ticks(count), 0, verdicts)
        return verdicts[0]

    def probe(self, row: int, values: NDArray[np.float64], left_out: ArrayLike = ()) -> NDArray[np.float64]:
        """Judge `values` in turn as if the machine had no recent past. `work` then describes the last of them."""
        self._trends[:] = np.zeros((), TREND)
        self.work["is_left_out"][np.array(left_out, np.int64)] = True
        novelty = self.judge(PROBE, row, np.ascontiguousarray(np.atleast_2d(values)))
        self.work["is_left_out"] = False
        return novelty
