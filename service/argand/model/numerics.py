"""How kernels are declared, and the little linear algebra they share. Numba's own would need SciPy."""

from collections.abc import Callable
from typing import TypeVar, cast

from numba.extending import register_jitable

from argand.model.lanes import LANES, dot_in_lanes
from argand.model.state import Floats

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile `function` into the batch loop that calls it. From Python it stays a plain function."""
    return cast(Function, register_jitable(error_model="numpy")(function))


@kernel
def clamp(value: float, bound: float) -> float:
    """Limit `value` to ±`bound`. NaN stays NaN."""
    if value > bound:
        return bound
    return -bound if value < -bound else value


@kernel
def dot(left: Floats, right: Floats) -> float:
    """Return Σ left_i · right_i."""
    total = dot_in_lanes(left, right)
    for i in range(len(left) // LANES * LANES, len(left)):
        total += left[i] * right[i]
    return total


@kernel
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    """Add factor · source to `target`."""
    for i in range(len(target)):
        target[i] += factor * source[i]


@kernel
def fill(target: Floats, value: float) -> None:
    """Set every element. Slice assignment does the same, but takes far longer to compile."""
    for i in range(len(target)):
        target[i] = value


@kernel
def invert(matrix: Floats) -> None:
    """Invert a positive definite matrix in place, by Gauss-Jordan elimination. Such a matrix needs no pivoting."""
    for pivot in range(len(matrix)):
        reciprocal = 1.0 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1.0
        for column in range(len(matrix)):
            matrix[pivot, column] *= reciprocal
        for row in range(len(matrix)):
            if row != pivot:
                factor = matrix[row, pivot]
                matrix[row, pivot] = 0.0
                add_multiple(matrix[row], -factor, matrix[pivot])
