"""Follow the map's spread, clusters and cost over ten million simulated readings whose modes wander.

python -m benchmarks.drift
"""

import time

import numpy as np

from argand.engine.compiling import compile_kernels
from argand.model.map.online_map import OnlineMap
from argand.model.settings import ModelSettings
from tests.support import drifting

BLOCK_ROWS, BLOCKS_A_LINE = 10_000, 100


def main() -> None:
    compile_kernels()
    model, cpu_s = OnlineMap(ModelSettings(), 16, False), 0.0
    print("millions  µs a message  spread  on the edge  clusters  state KB")
    for block, rows in enumerate(drifting(blocks=1000, block_rows=BLOCK_ROWS, features=16), start=1):
        started_s = time.process_time()
        placed = model.step(rows)
        cpu_s += time.process_time() - started_s
        if block % BLOCKS_A_LINE == 0:
            places = np.column_stack([placed.re, placed.im])
            state_kb = sum(array.nbytes for array in model.state().values()) / 1000
            print(
                f"{block // BLOCKS_A_LINE:8}  {cpu_s:12.2f}  {places.std(0).mean():6.2f}  "
                f"{(abs(places).max(1) == 1).mean():11.2%}  {len(model.clusters()):8}  {state_kb:8.0f}"
            )
            cpu_s = 0.0


if __name__ == "__main__":
    main()
