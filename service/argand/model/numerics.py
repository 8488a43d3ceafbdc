"""How kernels are declared, and the little linear algebra they share. Numba's own would need SciPy."""

import math
from collections.abc import Callable
from typing import TypeVar

import numba
import numpy as np
from numba.core.typing.templates import infer_global

from argand.model.lanes import LANES, dot_in_lanes
from argand.model.state import Floats

Function = TypeVar("Function", bound=Callable[..., object])

_DISPATCHERS: list[object] = []  # Numba holds them only weakly


def _declare(function: Function, counts_references: bool, is_inlined: bool) -> Function:
    # Numba's `register_jitable` would compile a kernel again for each set of options that its callers have.
    options = {
        "_nrt": counts_references,
        "forceinline": is_inlined,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }
    _DISPATCHERS.append(numba.njit(error_model="numpy", **options)(function))
    infer_global(function, numba.typeof(_DISPATCHERS[-1]))
    return function


def kernel(function: Function) -> Function:
    """Compile `function` into the batch loop that calls it. From Python it stays a plain function.

    It counts no references, since each count is an atomic operation, so it cannot create or return an array.
    """
    return _declare(function, counts_references=False, is_inlined=False)


def inlined_kernel(function: Function) -> Function:
    """Declare a kernel so short that a call would cost as much as its work."""
    return _declare(function, counts_references=False, is_inlined=True)


def allocating_kernel(function: Function) -> Function:
    """Declare a kernel that creates arrays, or is returned some."""
    return _declare(function, counts_references=True, is_inlined=False)


@kernel
def clamp(value: float, bound: float) -> float:
    """Limit `value` to ±`bound`. NaN stays NaN."""
    if value > bound:
        return bound
    return -bound if value < -bound else value


@inlined_kernel
def dot(left: Floats, right: Floats) -> float:
    """Return Σ left_i · right_i."""
    total = dot_in_lanes(left, right)
    for i in range(len(left) // LANES * LANES, len(left)):
        total += left[i] * right[i]
    return total


@inlined_kernel
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    """Add factor · source to `target`."""
    for i in range(len(target)):
        target[i] += factor * source[i]


@inlined_kernel
def fill(target: Floats, value: float) -> None:
    """Set every element. Slice assignment does the same, but takes far longer to compile."""
    for i in range(len(target)):
        target[i] = value


@inlined_kernel
def padded_dot(left: Floats, right: Floats, start: int, stop: int) -> float:
    """Return Σ left_i · right_i over a range widened to whole LANES. The products that this adds must be zero."""
    start, stop = start // LANES * LANES, (stop + LANES - 1) // LANES * LANES
    return dot_in_lanes(left[start:stop], right[start:stop])


@allocating_kernel
def zero_square(size: int) -> Floats:
    """Return a square of zeros, with its rows padded to whole LANES."""
    square = np.empty((size, (size + LANES - 1) // LANES * LANES))
    for row in range(size):
        fill(square[row], 0.0)
    return square


@allocating_kernel
def cholesky(matrix: Floats, ridge: float) -> Floats:
    """Return the lower triangular L with LLᵀ = matrix + ridge · I. Only the matrix's lower triangle is read."""
    lower = zero_square(len(matrix))
    for j in range(len(matrix)):
        root = math.sqrt(matrix[j, j] + ridge - padded_dot(lower[j], lower[j], 0, j))
        for i in range(j + 1, len(matrix)):
            lower[i, j] = (matrix[i, j] - padded_dot(lower[i], lower[j], 0, j)) / root
        lower[j, j] = root
    return lower


@kernel
def solve(lower: Floats, vector: Floats) -> None:
    """Replace `vector` with (LLᵀ)⁻¹ · vector."""
    for i in range(len(lower)):
        vector[i] = (vector[i] - dot(lower[i][:i], vector)) / lower[i, i]
    for i in range(len(lower) - 1, -1, -1):
        vector[i] /= lower[i, i]
        add_multiple(vector[:i], -vector[i], lower[i])


@allocating_kernel
def invert_transposed(lower: Floats) -> Floats:
    """Return the upper triangular U = (Lᵀ)⁻¹, for which (LLᵀ)⁻¹ = UUᵀ."""
    upper = zero_square(len(lower))
    for i in range(len(lower)):
        upper[i, i] = 1.0 / lower[i, i]
        for j in range(i):
            upper[j, i] = -padded_dot(lower[i], upper[j], j, i) * upper[i, i]
    return upper


@allocating_kernel
def inner_products(rows: Floats) -> Floats:
    """Return the dot product of each row with each."""
    products = np.empty((len(rows), len(rows)))
    for i in range(len(rows)):
        for j in range(i + 1):
            products[i, j] = products[j, i] = dot(rows[i], rows[j])
    return products
