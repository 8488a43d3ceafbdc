"""A bounded sample of committed results, for the live map.

A small batch is kept whole and a large one is thinned, so a slow stream shows every point and a fast one
pays little. Results are kept by reference, and all other work waits until someone asks.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from argand.engine.results import Outcome, Result

MAX_FROM_BATCH = 512
SAMPLE_KEPT = 8000
TRAIL_KEPT = 600
MAX_TRAILS = 32
TRAIL_LIFE = 2_000_000  # outcomes that may pass before a trail that nobody asks for is dropped


class Sampler:
    def __init__(self) -> None:
        self._sample: deque[Outcome] = deque(maxlen=SAMPLE_KEPT)
        self._trails: dict[str | None, deque[Result]] = {}  # the one asked for longest ago comes first
        self._asked_at: dict[str | None, int] = {}
        self._outcomes = 0
        self._random = np.random.default_rng(0)

    def observe(self, outcomes: Sequence[Outcome]) -> None:
        self._outcomes += len(outcomes)
        if len(outcomes) <= MAX_FROM_BATCH:
            self._sample.extend(outcomes)
        else:  # at random, since any fixed stride misses some of the machines that report in turn
            places = np.sort(self._random.choice(len(outcomes), MAX_FROM_BATCH, replace=False))
            self._sample.extend([outcomes[place] for place in places.tolist()])
        if trails := self._trails:
            for result in [outcome for outcome in outcomes if type(outcome) is Result and outcome.key in trails]:
                if not result.late:
                    trails[result.key].append(result)
            if self._outcomes - self._asked_at[next(iter(trails))] > TRAIL_LIFE:
                self._drop_oldest_trail()

    def sample(self) -> list[Result]:
        """Oldest first."""
        return [outcome for outcome in self._sample if type(outcome) is Result]

    def trail(self, key: str | None) -> list[Result]:
        """One machine's timely results, oldest first: what the sample had at the first call, and every one since."""
        trail = self._trails.pop(key, None)
        if trail is None:
            trail = deque((result for result in self.sample() if result.key == key and not result.late), TRAIL_KEPT)
        self._trails[key], self._asked_at[key] = trail, self._outcomes
        if len(self._trails) > MAX_TRAILS:
            self._drop_oldest_trail()
        return list(trail)

    def _drop_oldest_trail(self) -> None:
        key = next(iter(self._trails))
        del self._trails[key], self._asked_at[key]
