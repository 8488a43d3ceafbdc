"""The mathematics of grouping is compared with what NumPy makes of the same points."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand.model.clusters.gaussians import Gaussians, merge_gaussians, project
from argand.model.clusters.profiles import contrasts
from argand.model.clusters.repeats import distinct_readings
from argand.model.clusters.separation import along_fishers_line, dimensions, separation, separation_and_threshold
from argand.model.map.state import MAX_LANDMARKS, NO_CLUSTER
from tests.unit.model.streams import new_map

seeded = settings(max_examples=20)
STATE = SimpleNamespace(config=SimpleNamespace(detail=1.0, window_error=0.0))


def gaussians_of(*parts):
    """Put each part in a slot, as if the readings had come in random order."""
    size, shares = parts[0].shape[1], np.zeros(MAX_LANDMARKS)
    means, covariances = np.zeros((size, MAX_LANDMARKS)), np.zeros((MAX_LANDMARKS, size, size))
    for slot, part in enumerate(parts):
        shares[slot] = len(part) / sum(map(len, parts))
        means[:, slot], covariances[slot] = part.mean(0), np.cov(part.T, bias=True)
    variances, clusters = np.trace(covariances, axis1=1, axis2=2), np.full(MAX_LANDMARKS, NO_CLUSTER)
    step_variance = np.vstack(parts).var(0).sum()
    return Gaussians(
        shares,
        0 * shares,
        np.zeros((MAX_LANDMARKS, 2)),
        means,
        covariances,
        variances,
        clusters,
        0 * covariances[0],
        step_variance,
        1.0,
    )


def are_apart(first, second):
    found, needed = separation_and_threshold(STATE, gaussians_of(first, second), 0, 1)
    return found > needed


def separation_of(first, second):
    both = gaussians_of(first, second)
    return separation(both, 0, 1, along_fishers_line(both, 0, 1), has_window=False)


@seeded
@given(seed=st.integers(0, 1000), size=st.integers(1, 12), cut=st.integers(20, 180))
def test_a_union_is_the_gaussian_of_all_the_points(seed, size, cut):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(200, size)) @ random.normal(size=(size, size)) + (np.arange(200) < cut)[:, None]
    both, whole = gaussians_of(rows[:cut], rows[cut:]), gaussians_of(rows)
    merge_gaussians(both, 0, 1, np.empty(size))
    np.testing.assert_allclose(both.shares, whole.shares)
    np.testing.assert_allclose(both.means[:, 0], whole.means[:, 0])
    np.testing.assert_allclose(both.covariances[0], whole.covariances[0], atol=1e-12)
    assert both.variances[0] == pytest.approx(whole.variances[0])


@seeded
@given(seed=st.integers(0, 1000), size=st.integers(1, 12))
def test_a_rotation_takes_each_landmarks_mean_and_covariance_along(seed, size):
    random = np.random.default_rng(seed)
    axes = np.linalg.qr(random.normal(size=(size, size)))[0]
    points, variances = random.random((2, size, MAX_LANDMARKS))
    means, covariances = project(axes, points, variances)
    np.testing.assert_allclose(means, axes @ points, atol=1e-12)
    np.testing.assert_allclose(covariances, np.einsum("kj,js,ij->ski", axes, variances, axes), atol=1e-12)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize(
    ("shape", "expected"), [("normal", math.sqrt(2 / (math.pi - 2))), ("uniform", math.sqrt(3))], ids=str
)
def test_the_separation_of_a_clouds_halves_has_its_closed_form_in_any_unit(shape, expected, unit):
    rows = unit * np.sort(getattr(np.random.default_rng(0), shape)(size=200_000))[:, None]
    assert separation_of(*np.split(rows, 2)) == pytest.approx(expected, rel=0.01)


@seeded
@given(seed=st.integers(0, 1000), size=st.integers(1, 12), cut=st.floats(0.05, 0.95))
@pytest.mark.parametrize("shape", ["normal", "uniform", "exponential", "laplace", "lognormal"])
def test_no_cut_parts_one_cloud(shape, seed, size, cut):
    random = np.random.default_rng(seed)
    rows = getattr(random, shape)(size=(20_000, size))
    along = rows @ random.normal(size=size)
    is_first = along < np.quantile(along, cut)
    assert not are_apart(rows[is_first], rows[~is_first])


@seeded
@given(seed=st.integers(0, 1000), size=st.integers(1, 12))
def test_round_clouds_six_deviations_apart_are_apart_and_have_every_dimension(seed, size):
    first, second = np.random.default_rng(seed).normal(size=(2, 20_000, size))
    second += 6 / math.sqrt(size)
    assert separation_of(first, second) == pytest.approx(3, rel=0.03)
    assert dimensions(gaussians_of(first, second), 0, 1) == pytest.approx(size, rel=0.01)
    assert are_apart(first, second)


@pytest.mark.parametrize("count", [300, 1000, 3000])
@pytest.mark.parametrize("kind", ["floats", "whole numbers"])
def test_repeated_rows_are_counted_once(kind, count):
    random, online_map = np.random.default_rng(0), new_map(3)
    rows = random.normal(size=(count, 3)) if kind == "floats" else np.mgrid[:30, :10, :10].reshape(3, -1).T[:count]
    online_map.step(np.tile(rows, (5, 1)))
    state = SimpleNamespace(registry=SimpleNamespace(fingerprints=online_map.state()["fingerprints"]))
    assert distinct_readings(state) == pytest.approx(count, rel=0.1)


@seeded
@given(seed=st.integers(0, 1000))
def test_a_contrast_is_the_difference_over_the_deviation_of_both_clusters_together(seed):
    random = np.random.default_rng(seed)
    parts = random.normal(random.normal(size=(2, 1, 4)), random.random((2, 1, 4)), (2, 100, 4))
    other, of_levels, _ = contrasts(parts.mean(1), parts.var(1), 0)
    assert other == 1
    np.testing.assert_allclose(of_levels, (parts[0].mean(0) - parts[1].mean(0)) / np.vstack(parts).std(0))


def test_a_cluster_whose_sensors_are_unknown_is_not_the_most_like():
    centres = np.array([[0.0, 0.0], [np.nan, np.nan], [0.0, 9.0]])
    assert contrasts(centres, 1 + 0 * centres, 0)[0] == 2
