"""A schedule is a function from a count, of passes or of readings, to a value such as a learning rate."""

import math
from collections.abc import Callable
from dataclasses import dataclass

Schedule = Callable[[int], float]


@dataclass(frozen=True)
class Constant:
    """A schedule with the same value at every count."""

    value: float

    def __call__(self, count: int) -> float:
        return self.value


@dataclass(frozen=True)
class PaperDecay:
    """The schedule start · exp(−n(n + 3) / k), equation 12 of Georgiou and Voigt, with their constants as defaults.

    >>> round(PaperDecay()(100), 5)
    0.00357
    """

    start: float = 0.01
    k: float = 10_000

    def __post_init__(self) -> None:
        if not self.k > 0:
            raise ValueError(f"k must be positive, not {self.k}")

    def __call__(self, count: int) -> float:
        return self.start * math.exp(-count * (count + 3) / self.k)


@dataclass(frozen=True)
class ExponentialDecay:
    """The schedule floor + (start − floor) · exp(−n / time_constant), which needs no stream length.

    >>> round(ExponentialDecay(start=0.5, floor=0.1, time_constant=100)(100), 3)
    0.247
    """

    start: float
    floor: float
    time_constant: float

    def __post_init__(self) -> None:
        if not self.time_constant > 0:
            raise ValueError(f"the time constant must be positive, not {self.time_constant}")

    def __call__(self, count: int) -> float:
        return self.floor + (self.start - self.floor) * math.exp(-count / self.time_constant)


def as_schedule(value: float | Schedule) -> Schedule:
    """Let a plain number stand for a constant schedule."""
    return value if callable(value) else Constant(value)
