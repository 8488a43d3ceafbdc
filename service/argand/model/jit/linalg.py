"""This module has the little linear algebra that the kernels share. Numba's own would need SciPy."""

import math

import numpy as np

from argand.model.jit.kernels import allocating_kernel, inlined_kernel, kernel
from argand.model.jit.records import Floats
from argand.model.jit.simd import SIMD_WIDTH, simd_dot


@kernel
def clamp(value: float, bound: float) -> float:
    """Limit `value` to ±`bound`. NaN stays NaN."""
    if value > bound:
        return bound
    return -bound if value < -bound else value


@kernel
def argmin(values: Floats) -> int:
    """Return the index of the first least value."""
    index, value = 0, values[0]
    for i in range(1, len(values)):
        if values[i] < value:
            index, value = i, values[i]
    return index


@inlined_kernel
def dot(left: Floats, right: Floats) -> float:
    """Return Σ left_i · right_i."""
    total = simd_dot(left, right)
    for i in range(len(left) // SIMD_WIDTH * SIMD_WIDTH, len(left)):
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
    """Return Σ left_i · right_i over a range widened to whole vectors. The products that this adds must be zero."""
    start, stop = start // SIMD_WIDTH * SIMD_WIDTH, (stop + SIMD_WIDTH - 1) // SIMD_WIDTH * SIMD_WIDTH
    return simd_dot(left[start:stop], right[start:stop])


@allocating_kernel
def zero_square(size: int) -> Floats:
    """Return a square of zeros, with its rows padded to whole vectors."""
    square = np.empty((size, (size + SIMD_WIDTH - 1) // SIMD_WIDTH * SIMD_WIDTH))
    for row in range(size):
        fill(square[row], 0.0)
    return square


@allocating_kernel
def cholesky(matrix: Floats, ridge: float) -> Floats:
    """Return the Cholesky factor L, with LLᵀ = matrix + ridge · I. Only the matrix's lower triangle is read."""
    lower = zero_square(len(matrix))
    for j in range(len(matrix)):
        root = math.sqrt(matrix[j, j] + ridge - padded_dot(lower[j], lower[j], 0, j))
        for i in range(j + 1, len(matrix)):
            lower[i, j] = (matrix[i, j] - padded_dot(lower[i], lower[j], 0, j)) / root
        lower[j, j] = root
    return lower


@kernel
def solve(lower: Floats, vector: Floats) -> None:
    """Replace `vector` with (LLᵀ)⁻¹ · vector, by forward and back substitution."""
    for i in range(len(lower)):
        vector[i] = (vector[i] - dot(lower[i][:i], vector)) / lower[i, i]
    for i in range(len(lower) - 1, -1, -1):
        vector[i] /= lower[i, i]
        add_multiple(vector[:i], -vector[i], lower[i])


@allocating_kernel
def inner_products(rows: Floats) -> Floats:
    """Return the Gram matrix, which has the dot product of every two rows."""
    products = np.empty((len(rows), len(rows)))
    for i in range(len(rows)):
        for j in range(i + 1):
            products[i, j] = products[j, i] = dot(rows[i], rows[j])
    return products
