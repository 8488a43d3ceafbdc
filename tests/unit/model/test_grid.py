from decimal import Decimal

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
