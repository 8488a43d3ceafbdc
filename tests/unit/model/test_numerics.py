"""The compiled linear algebra is compared with NumPy's."""

import numba
import numpy as np
import pytest

from argand.model.jit.linalg import cholesky, solve
from argand.model.jit.records import CACHE_LINE, blank_records
from argand.model.jit.simd import combine_rows
from argand.model.map.state import MAP, MAX_LANDMARKS, SENSOR


@numba.njit
def compiled_combine_rows(target, factors, matrix):
    combine_rows(target, factors, matrix)


@pytest.mark.parametrize(("kind", "width"), [(np.float32, 96), (np.float64, MAX_LANDMARKS)])
@pytest.mark.parametrize("rows", [0, 1, 91])
def test_rows_are_combined_in_order(kind: type, width: int, rows: int) -> None:
    random = np.random.default_rng(0)
    factors, matrix = random.normal(size=rows), random.normal(size=(96, width)).astype(kind)
    target, expected = np.ones(width, kind), np.zeros(width, kind)
    for factor, row in zip(factors.astype(kind), matrix, strict=False):
        expected += factor * row
    compiled_combine_rows(target, factors, matrix)
    np.testing.assert_array_equal(target, expected)


@pytest.mark.parametrize("size", [1, 3, 8, 21])
def test_cholesky_solves(size: int) -> None:
    random = np.random.default_rng(size)
    points, vector = random.normal(size=(size, 5)), random.normal(size=size)
    inverse = np.linalg.inv(points @ points.T + 0.1 * np.eye(size))
    lower, expected = cholesky(points @ points.T, 0.1), inverse @ vector
    solve(lower, vector)
    np.testing.assert_allclose(vector, expected)


def test_long_fields_begin_cache_lines() -> None:
    places, scaled = blank_records(1, MAP)["landmarks"]["re"], blank_records(3, SENSOR)["scaled"]
    assert places.ctypes.data % CACHE_LINE == scaled[1].ctypes.data % CACHE_LINE == 0
