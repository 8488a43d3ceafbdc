"""The mathematics of grouping, beside what NumPy makes of the same points."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand.model.clusters.gaussians import Gaussians, log_spread, unite
from argand.model.clusters.separation import gap_gain, gap_worth, shape_worth
from argand.model.clusters.tree import join_costs, ward_costs
from argand.model.map.state import MAX_LANDMARKS

seeded = settings(derandomize=True, deadline=None, max_examples=20)
STATE = SimpleNamespace(config=SimpleNamespace(detail=1.0, readings_per_sample=1.0, window_error=0.0))


def gaussians_of(first, second):
    parts = first, second, first
    covariances = np.array([np.atleast_2d(np.cov(part.T, bias=True)) for part in parts])
    counts, means = np.array([len(part) for part in parts], float), np.array([part.mean(0) for part in parts])
    both = Gaussians(counts, means, covariances, np.full(3, -1), counts[:2].sum(), 1e9, first.shape[1])
    unite(both, 0, 1, 2)
    return both


@seeded
@given(seed=st.integers(0, 1000), size=st.integers(1, 12), cut=st.integers(20, 180))
def test_a_union_is_the_gaussian_of_all_the_points(seed, size, cut):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(200, size)) @ random.normal(size=(size, size)) + (np.arange(200) < cut)[:, None]
    both, covariance = gaussians_of(rows[:cut], rows[cut:]), np.atleast_2d(np.cov(rows.T, bias=True))
    np.testing.assert_allclose(both.means[2], rows.mean(0))
    np.testing.assert_allclose(both.covariances[2], covariance, atol=1e-12)
    assert log_spread(both, 2, 0.0) == pytest.approx(np.linalg.slogdet(covariance)[1] / 2)


@seeded
@given(seed=st.integers(0, 1000), size=st.integers(1, 12), cut=st.floats(-2, 2))
def test_no_cut_of_a_gaussian_cloud_is_worth_making(seed, size, cut):
    random = np.random.default_rng(seed)
    round_rows = random.normal(size=(20_000, size))
    rows, is_first = round_rows @ random.normal(size=(size, size)), round_rows[:, 0] < cut
    both = gaussians_of(rows[is_first], rows[~is_first])
    assert shape_worth(STATE, both, 0, 1, [log_spread(both, node, 0.0) for node in range(3)]) < 0
    assert gap_worth(STATE, both, 0, 1) < 0


@pytest.mark.parametrize("distance", [3, 10, 1000])
def test_the_gain_of_a_gap_has_its_closed_form(distance):
    first = np.array([[-1.0], [1.0]])
    gain, squared = gap_gain(gaussians_of(first, first + distance), 0, 1, 0.5)
    assert (gain, squared) == pytest.approx((math.log(1 + distance**2 / 4) / 2 - math.log(2), distance**2))


@seeded
@given(seed=st.integers(0, 1000))
def test_joined_costs_are_those_of_the_joined_point(seed):
    random = np.random.default_rng(seed)
    weights, points = 1 + 9 * random.random(MAX_LANDMARKS), random.normal(size=(2, MAX_LANDMARKS))
    costs = ward_costs(weights, points)
    points[:, 0] = np.average(points[:, :2], axis=1, weights=weights[:2])
    join_costs(costs, weights, 0, 1)
    np.testing.assert_allclose(costs[0, 2:], ward_costs(weights, points)[0, 2:])
