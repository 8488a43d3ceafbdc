from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand.model.grid import Grid
from tests.unit.model.streams import Machine, new_map

SPACINGS = ["0.1", "0.01", "0.03", "0.25", "0.007", "0.00001", "0.7"]


def assert_on_grid(value: float, spacing: str, limit: float) -> None:
    assert Decimal(repr(value)) % Decimal(spacing) == 0
    assert repr(value) != "-0.0"
    assert abs(value) <= limit


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(SPACINGS), st.floats(-2, 2) | st.floats(allow_nan=False))
def test_snapped_values_print_as_grid_values(spacing: str, value: float) -> None:
    point = Grid(float(spacing), 1.0).snap(complex(value, -value))
    assert_on_grid(point.real, spacing, 1.0)
    assert_on_grid(point.imag, spacing, 1.0)


@settings(derandomize=True, deadline=None)
@given(st.floats(-1, 1))
def test_snapping_picks_the_nearest_line(value: float) -> None:
    assert abs(Grid(0.05, 1.0).snap(value).real - value) <= 0.025 + 1e-12


def test_the_edge_is_the_last_line_within_the_limit() -> None:
    assert Grid(0.1, 0.3).snap(5 - 5j) == 0.3 - 0.3j
    assert Grid(0.3, 1.0).snap(5 - 5j) == 0.9 - 0.9j


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize("rule", ["lateral", "snap"])
def test_a_map_publishes_grid_values(rule: str, spacing: str) -> None:
    placed = new_map(3, rule=rule, grid_spacing=float(spacing), grid_limit=2.5).step(Machine(3, 3).rows(600))
    for value in placed.re.tolist() + placed.im.tolist():
        assert_on_grid(value, spacing, 2.5)


@pytest.mark.parametrize(("spacing", "limit"), [(0, 1), (-0.1, 1), (2, 1), (float("nan"), 1)])
def test_an_impossible_grid_is_refused(spacing: float, limit: float) -> None:
    with pytest.raises(ValueError, match="spacing"):
        Grid(spacing, limit)
    with pytest.raises(ValueError, match="spacing"):
        new_map(1, grid_spacing=spacing, grid_limit=limit)


def test_a_rectangle_clamps_each_side_to_its_last_line() -> None:
    grid = Grid.rectangle(0.1, 0.25 - 3j, 0.7 - 1.05j)
    assert [grid.snap(point) for point in (-9 - 9j, 9 + 9j, 0.44 - 2.06j)] == [0.3 - 3j, 0.7 - 1.1j, 0.4 - 2.1j]


def test_an_infinite_grid_only_rounds() -> None:
    assert Grid.infinite(0.1).snap(123456.78 - 0.31j) == 123456.8 - 0.3j


@pytest.mark.parametrize("corners", [(1 + 1j, 0j), (0.01, 0.09 + 1j), (complex("nan"), 1j)])
def test_a_rectangle_without_grid_points_is_refused(corners: tuple[complex, complex]) -> None:
    with pytest.raises(ValueError, match="corners"):
        Grid.rectangle(0.1, *corners)


@pytest.mark.parametrize("grid", [Grid(0.03, 1.0), Grid.infinite(0.1), Grid.rectangle(0.25, 1 - 2j, 3 + 0j)])
def test_snapping_many_equals_snapping_each(grid: Grid) -> None:
    points = np.random.default_rng(0).normal(scale=2, size=400).view(complex)
    assert grid.snap_many(points).tolist() == [grid.snap(point) for point in points]
