"""This module defines the grid that outputs snap to. Its points are never stored, only computed by rounding."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from argand.model.jit.kernels import kernel

# An axis holds the spacing's numerator and denominator, and the numbers of the first and last grid lines.
Axis = tuple[float, float, float, float]


@kernel
def snap_between(value: float, numerator: float, denominator: float, first: float, last: float) -> float:
    """Round to the nearest of the lines k · numerator / denominator, for whole k from `first` to `last`.

    Dividing two whole numbers gives the float nearest to the decimal: 3 / 10 is 0.3, but 3 · 0.1 is not.
    """
    line = min(max(np.rint(value * denominator / numerator), first), last)
    return float(line * numerator / denominator + 0.0)  # adding zero turns -0.0 into 0.0


@kernel
def snap_part(value: float, numerator: float, denominator: float, lines: float) -> float:
    """Round to the nearest line of a grid with `lines` lines on each side of zero."""
    return snap_between(value, numerator, denominator, -lines, lines)


@dataclass(frozen=True)
class Grid:
    """A grid on the complex plane, with lines `spacing` apart and none beyond ±`limit` or outside `corners`.

    >>> Grid(spacing=0.1, limit=1.0).snap(0.31 - 7j)
    (0.3-1j)
    >>> Grid.infinite(0.1).snap(0.31 - 7j)
    (0.3-7j)
    >>> Grid.rectangle(0.1, 1 - 2j, 4 + 3j).snap(0.31 - 7j)
    (1-2j)
    """

    spacing: float = 0.01
    limit: float = 1.0
    corners: tuple[complex, complex] | None = None

    def __post_init__(self) -> None:
        if not (0 < self.spacing <= self.limit and self.spacing < math.inf):
            raise ValueError(f"the spacing must be finite, above 0 and at most limit={self.limit}, not {self.spacing}")
        if self.corners and (
            np.isnan(self.corners).any() or not all(last - first >= 0 for *_, first, last in self.axes)
        ):
            raise ValueError(f"with spacing {self.spacing}, no grid point lies between the corners {self.corners}")

    @classmethod
    def infinite(cls, spacing: float) -> Self:
        """Return a grid over the whole plane."""
        return cls(spacing, math.inf)

    @classmethod
    def rectangle(cls, spacing: float, lower_left: complex, upper_right: complex) -> Self:
        """Return the grid of those multiples of `spacing` that lie between two corners."""
        return cls(spacing, math.inf, (lower_left, upper_right))

    @cached_property
    def snap_arguments(self) -> tuple[float, float, float]:
        """Return the arguments of `snap_part`: the spacing as a fraction, and the lines on each side of zero."""
        spacing = Fraction(str(self.spacing))
        return float(spacing.numerator), float(spacing.denominator), self._last_line(self.limit)

    @cached_property
    def axes(self) -> tuple[Axis, Axis]:
        """Return the arguments of `snap_between` for the real part and for the imaginary part."""
        numerator, denominator, lines = self.snap_arguments

        def axis(low: float, high: float) -> Axis:
            return numerator, denominator, max(-self._last_line(-low), -lines), min(self._last_line(high), lines)

        low, high = self.corners or (complex(-math.inf, -math.inf), complex(math.inf, math.inf))
        return axis(low.real, high.real), axis(low.imag, high.imag)

    @cached_property
    def width(self) -> float:
        """Return the length of the longer side, which is infinite for an unbounded grid."""
        return self.spacing * max(last - first for *_, first, last in self.axes)

    def snap(self, point: complex) -> complex:
        """Return the grid point nearest to `point`."""
        return complex(snap_between(point.real, *self.axes[0]), snap_between(point.imag, *self.axes[1]))

    def snap_many(self, points: NDArray[np.complex128]) -> NDArray[np.complex128]:
        """Return the grid point nearest to each of `points`."""
        snapped = np.empty(points.shape, np.complex128)
        snapped.real, snapped.imag = (
            np.rint(part * denominator / numerator).clip(first, last) * numerator / denominator + 0.0
            for part, (numerator, denominator, first, last) in zip((points.real, points.imag), self.axes, strict=True)
        )
        return snapped

    def _last_line(self, edge: float) -> float:
        return edge if math.isinf(edge) else float(Fraction(str(edge)) // Fraction(str(self.spacing)))
