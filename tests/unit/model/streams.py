"""Simulated streams, and ways to judge a map of them."""

from typing import Any

import numpy as np

from argand.model.map.online_map import OnlineMap, Placements
from argand.model.settings import ModelSettings


def new_map(features: int, is_complex: bool = False, **settings: Any) -> OnlineMap:
    return OnlineMap(ModelSettings(**settings), features, is_complex)


def points(placed: Placements) -> np.ndarray:
    return placed.re + 1j * placed.im


def table(placed: Placements) -> np.ndarray:
    """Return everything published for each reading, one column each."""
    return np.array([placed.re, placed.im, placed.error, placed.warming, placed.cluster])


def assert_same_state(left: OnlineMap, right: OnlineMap) -> None:
    theirs = right.state()
    assert [name for name, array in left.state().items() if array.tobytes() != theirs[name].tobytes()] == []


class Machine:
    """Operating modes with random centres and unit noise."""

    def __init__(self, modes: int, features: int, seed: int = 0) -> None:
        self.random = np.random.default_rng(seed)
        self.centres = 4 * self.random.normal(size=(modes, features))

    def rows(self, count: int, modes: list[int] | None = None) -> np.ndarray:
        centres = self.random.choice(self.centres if modes is None else self.centres[modes], count)
        return centres + self.random.normal(size=centres.shape)

    def clouds(self, online_map: OnlineMap) -> np.ndarray:
        """Return where fresh readings fall, one row for each mode."""
        return np.array([points(online_map.locate(self.rows(200, [mode]))) for mode in range(len(self.centres))])

    def places(self, online_map: OnlineMap) -> np.ndarray:
        return self.clouds(online_map).mean(axis=1)

    def separation(self, online_map: OnlineMap) -> float:
        """Return the share of readings that fall nearest to their own mode's place."""
        clouds = self.clouds(online_map)
        nearest = np.abs(clouds[:, :, None] - clouds.mean(axis=1)).argmin(axis=2)
        return float((nearest == np.arange(len(clouds))[:, None]).mean())
