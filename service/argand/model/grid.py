"""The virtual grid: its points are never stored, only computed by rounding."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from argand.model.numerics import kernel


@kernel
def snap_part(value: float, numerator: float, denominator: float, lines: float) -> float:
    """Round to the nearest of the lines k · numerator / denominator, for whole k with |k| ≤ lines.

    Dividing two whole numbers gives the float nearest to the decimal: 3 / 10 is 0.3, but 3 · 0.1 is not.
    """
    line = min(max(np.rint(value * denominator / numerator), -lines), lines)
    return float(line * numerator / denominator + 0.0)  # adding zero turns -0.0 into 0.0


@dataclass(frozen=True)
class Grid:
    """A square grid on the complex plane, with lines `spacing` apart and none beyond ±`limit`.

    >>> Grid(spacing=0.1, limit=1.0).snap(0.31 - 7j)
    (0.3-1j)
    """

    spacing: float = 0.01
    limit: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.spacing <= self.limit < math.inf:
            raise ValueError(f"a grid needs 0 < spacing <= limit < inf, not {self.spacing} and {self.limit}")

    @cached_property
    def ruling(self) -> tuple[float, float, float]:
        """The spacing's numerator and denominator as a decimal, and the number of lines on each side of zero."""
        spacing = Fraction(str(self.spacing))
        return float(spacing.numerator), float(spacing.denominator), float(Fraction(str(self.limit)) // spacing)

    def snap(self, point: complex) -> complex:
        """Return the grid point nearest to `point`."""
        return complex(snap_part(point.real, *self.ruling), snap_part(point.imag, *self.ruling))
