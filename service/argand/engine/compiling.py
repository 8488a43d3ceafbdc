"""This module compiles the engine's Numba loops. `python -m argand.engine.compiling` fills the cache ahead of time."""

import gc
import os
import sys

from argand.machines.feed import feed_loop
from argand.machines.modes import mode_loop
from argand.machines.monitors.missing import presence_loop
from argand.machines.scans import scan_loop
from argand.machines.transforms.sensor_types import conversion_loop
from argand.machines.transforms.windows import window_loop
from argand.model.jit import filling
from argand.model.jit.whole_program import optimise_loops_whole
from argand.model.map.loop import map_loop
from argand.model.novelty.loop import detector_loop

# `model/jit/filling.py` starts a process for each of these two lists, which take about as long to compile.
LOOPS_BY_PROCESS = (
    (map_loop, feed_loop),
    (detector_loop, presence_loop, scan_loop, conversion_loop, mode_loop),
)


def compile_kernels(has_window: bool = True) -> None:
    """Compile the loops, or load them from the cache. They serve every rule and feature count."""
    for loop in (*LOOPS_BY_PROCESS[0], *LOOPS_BY_PROCESS[1]):
        loop()
    if has_window:
        window_loop()


def _fill(process: int) -> None:
    """Compile one list of loops into the cache, and end the process."""
    gc.disable()
    sys.modules.setdefault("scipy", None)  # type: ignore[arg-type]  # Numba would load it, and no kernel uses it.
    filling.is_done.set()
    optimise_loops_whole()
    for loop in LOOPS_BY_PROCESS[process]:
        loop()
    os._exit(0)  # Freeing the compiler's objects would keep the parent waiting.


if __name__ == "__main__":
    if sys.argv[1:]:
        _fill(int(sys.argv[1]))
    else:
        compile_kernels()
