"""The tracker holds the machines' state, and calls the compiled loop that updates it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from argand.model.jit.records import Floats
from argand.model.novelty.loop import COMPLETE, CONFIG, END_BLOCK, PROBE, detector_loop
from argand.model.novelty.state import State, blank_scratch, blank_state
from argand.model.ticks import Ticks, timeless_ticks

NONE_HELD = np.zeros((0, 0), np.bool_)


class Tracker:
    def __init__(self, state: State) -> None:
        self.width = state.baselines.shape[2]
        self.config, self.scratch = np.zeros(1, CONFIG), blank_scratch(self.width)
        self.faults = np.zeros((0, self.width))  # These readings are examples of known faults.
        self.replace_state(state)

    def __getitem__(self, row: int) -> State:
        return State._make(array[row] for array in self.state)

    def replace_state(self, state: State) -> None:
        self._room = self.state = state

    def resize(self, count: int) -> None:
        """Set the number of rows. New ones are blank."""
        if count > len(self._room.machine):
            old, used = list(self._room), len(self.state.machine)
            self._room = self.state = blank_state(max(count, len(old[0]) * 5 // 4), self.width)
            for new in self._room:  # Each old array is freed once copied, so a large fleet is never held twice.
                new[:used] = old.pop(0)[:used]
        self.state = State._make(array[:count] for array in self._room)

    def run(
        self,
        mode: int,
        rows: Floats,
        indices: NDArray[np.int64],
        ticks: Ticks,
        start: int,
        verdicts: tuple[Floats, NDArray[np.int8], Floats],
        held: NDArray[np.bool_] = NONE_HELD,
    ) -> int:
        self.config["mode"] = mode
        loop = detector_loop()
        return loop(self.state, self.scratch, self.config, self.faults, rows, held, indices, ticks, start, *verdicts)

    def judge(self, mode: int, row: int, values: Floats) -> NDArray[np.float64]:
        """Return the novelty of each row of `values` for the machine in `row`, which learns nothing."""
        count = len(values)
        verdicts = np.empty(count), np.empty(count, np.int8), np.empty((count, 0))
        self.run(mode, values, np.full(count, row), timeless_ticks(count), 0, verdicts)
        return verdicts[0]

    def probe(self, row: int, values: Floats, left_out: Sequence[int] = ()) -> NDArray[np.float64]:
        """Judge each row of `values` by itself. The working space then describes the last of them."""
        self.scratch.work["is_left_out"][list(left_out)] = True
        novelty = self.judge(PROBE, row, np.ascontiguousarray(np.atleast_2d(values)))
        self.scratch.work["is_left_out"] = False
        return novelty

    def end_block(self, row: int, most_taught: float, is_trusted: bool) -> None:
        self.config["most_taught"], self.config["is_trusted"] = most_taught, is_trusted
        self.judge(END_BLOCK, row, np.full((1, self.width), np.nan))

    def complete(self, row: int) -> None:
        self.judge(COMPLETE, row, np.full((1, self.width), np.nan))
