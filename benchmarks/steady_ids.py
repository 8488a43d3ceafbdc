"""Count the cluster ids that a map gives out on simulated streams whose states never change.

python -m benchmarks.steady_ids [MILLIONS_OF_ROWS]
"""

import sys

import numpy as np

from argand.model.map.online_map import OnlineMap
from argand.model.settings import ModelSettings

FEATURES, BATCH, STAY = 10, 100_000, 500
NOISES = {
    "skewed": lambda random, shape: random.lognormal(size=shape),
    "heavy-tailed": lambda random, shape: random.standard_t(2.5, shape),
    "rounded": lambda random, shape: random.normal(size=shape).round(),
}


def ids_over_time(noise: str, states: int, rows: int) -> dict[int, int]:
    """Return how many ids had been given after 100,000 rows, after a million, and at the end."""
    random, online_map = np.random.default_rng(0), OnlineMap(ModelSettings(), FEATURES, is_complex=False)
    centres, given, counts = 10 * random.normal(size=(states, FEATURES)), 0, {}
    for seen in range(BATCH, rows + 1, BATCH):
        levels = np.repeat(random.choice(centres, BATCH // STAY), STAY, axis=0)
        changes = online_map.step(levels + NOISES[noise](random, levels.shape)).changes
        given += sum(change.event in ("appeared", "split") for _, change in changes)
        if seen in (BATCH, 1_000_000, rows):
            counts[seen] = given
    return counts


def main() -> None:
    rows = 1_000_000 * int(sys.argv[1] if len(sys.argv) > 1 else 10)
    for states in (1, 6):
        for noise in NOISES:
            counts = ", ".join(f"{ids} after {seen:,}" for seen, ids in ids_over_time(noise, states, rows).items())
            print(f"{states} {noise} state(s): {counts}", flush=True)


if __name__ == "__main__":
    main()
