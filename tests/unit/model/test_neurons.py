import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand import (
    DivergenceError,
    ExponentialDecay,
    Grid,
    LinearNeuron,
    PaperDecay,
    QuadraticNeuron,
    TwoRealNeurons,
    field_of_values,
    train,
)

FORMULAS = {QuadraticNeuron: lambda a, x: np.vdot(x, a @ x), LinearNeuron: lambda w, x: w @ x}
both_neurons = pytest.mark.parametrize(("kind", "shape"), [(QuadraticNeuron, (3, 3)), (LinearNeuron, (3,))])


def complex_normal(seed: int, *shape: int) -> np.ndarray:
    re, im = np.random.default_rng(seed).normal(size=(2, *shape))
    return re + 1j * im


@both_neurons
@pytest.mark.parametrize(("count", "batch"), [(1, False), (6, True)])
def test_a_step_follows_the_numerical_gradient_on_complex_input(
    kind: type, shape: tuple[int, ...], count: int, batch: bool
) -> None:
    weights, rows = complex_normal(0, *shape), complex_normal(1, count, 3)
    neuron = kind(weights, Grid(0.5, 100.0), learning_rate=0.001, batch=batch)
    desired = [neuron.transform_one(x) for x in rows]

    def error(at: np.ndarray) -> float:
        return sum(abs(d - FORMULAS[kind](at, x)) ** 2 for d, x in zip(desired, rows, strict=True)) / 2

    def slope(nudge: np.ndarray) -> float:
        return (error(weights + 1e-6 * nudge) - error(weights - 1e-6 * nudge)) / 2e-6

    gradient = np.array([slope(entry) + 1j * slope(1j * entry) for entry in np.eye(weights.size).reshape(-1, *shape)])
    assert neuron.error(rows) == pytest.approx(error(weights))
    neuron.learn_pass(rows)
    np.testing.assert_allclose((neuron.weights - weights).ravel(), -0.001 * gradient, rtol=1e-5)


@both_neurons
def test_online_passes_equal_single_steps_at_the_scheduled_rate(kind: type, shape: tuple[int, ...]) -> None:
    weights, rows, grid = complex_normal(0, *shape), complex_normal(1, 20, 3), Grid.rectangle(0.1, -1 - 2j, 3 + 1j)
    trained, stepped = kind(weights, grid, PaperDecay(k=10)), kind(weights, grid)
    train(trained, rows, passes=3)
    for n in range(3):
        stepped.learning_rate = 0.01 * np.exp(-n * (n + 3) / 10)
        for x in rows:
            stepped.learn_one(x)
    np.testing.assert_allclose(trained.weights, stepped.weights)


@pytest.mark.parametrize("shape", [(3,), (3, 3)])
def test_two_real_neurons_each_learn_their_own_coordinate(shape: tuple[int, ...]) -> None:
    random = np.random.default_rng(0)
    weights, rows = random.normal(size=(2, *shape)), random.normal(size=(30, 3))
    pair = TwoRealNeurons(*weights, Grid.infinite(0.1), learning_rate=0.01)
    pair.learn_pass(rows)
    for own in weights:
        for x in rows:
            terms = x if own.ndim == 1 else np.outer(x, x)
            y = (own * terms).sum()
            own += 0.01 * (round(y, 1) - y) * terms
    np.testing.assert_allclose([pair.weights.real, pair.weights.imag], weights)
    with pytest.raises(ValueError, match="real values"):
        pair.learn_one([1j, 0, 0])


def test_training_stops_at_the_passes_or_the_minimum_error() -> None:
    def errors(min_error: float) -> list[float]:
        return train(LinearNeuron([0.4], Grid.infinite(1.0), learning_rate=0.5), [[1.0]], 4, min_error)

    assert errors(0) == pytest.approx([0.2**2 / 2, 0.1**2 / 2, 0.05**2 / 2, 0.025**2 / 2])
    assert errors(0.006) == errors(0)[:2]


def test_exponential_decay_runs_from_its_start_to_its_floor() -> None:
    decay = ExponentialDecay(start=0.5, floor=0.1, time_constant=10)
    assert [decay(0), decay(10), decay(10**6)] == pytest.approx([0.5, 0.1 + 0.4 / np.e, 0.1])


def test_a_map_is_scaled_turned_and_moved_through_its_weights() -> None:
    neuron, rows = QuadraticNeuron(complex_normal(0, 3, 3)), complex_normal(1, 10, 3)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    before = neuron.outputs(rows)
    neuron.scale(2)
    neuron.turn(np.pi / 2)
    neuron.move(1 - 3j)
    np.testing.assert_allclose(neuron.outputs(rows), 2j * before + 1 - 3j)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 2**32), st.integers(1, 6))
def test_unit_inputs_stay_inside_the_field_of_values(seed: int, size: int) -> None:
    weights, rows = complex_normal(seed, size, size), complex_normal(seed + 1, 200, size)
    y = QuadraticNeuron(weights).outputs(rows / np.linalg.norm(rows, axis=1, keepdims=True))
    outward = np.exp(2j * np.pi * np.arange(48) / 48)
    assert ((y[:, None] - field_of_values(weights, 48)) / outward).real.max() < 1e-9


def test_known_fields_of_values() -> None:
    np.testing.assert_allclose(abs(field_of_values([[3j, 2], [0, 3j]]) - 3j), 1)
    assert set(field_of_values(np.diag([0, 2, 1j]), 7).round(9)) == {0, 2, 1j}


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize(("grid", "x"), [(Grid(), 3.0), (Grid.infinite(0.1), 31.0), (Grid(), 1e200)])
def test_divergence_names_the_learning_rate_long_before_overflow(grid: Grid, x: float, batch: bool) -> None:
    neuron = QuadraticNeuron([[0.123]], grid, learning_rate=0.5, batch=batch)
    with pytest.raises(DivergenceError, match=r"learning_rate=0\.5"):
        train(neuron, [[x]], passes=20)
    assert abs(neuron.weights[0, 0]) < 100


def test_a_refused_step_keeps_the_weights() -> None:
    neuron = QuadraticNeuron([[0.123]], learning_rate=0.5)
    with pytest.raises(OverflowError, match="learning_rate"):
        neuron.learn_one([1e200])
    assert neuron.weights[0, 0] == 0.123


@pytest.mark.parametrize("batch", [False, True])
def test_a_stable_rate_may_start_far_outside_the_grid(batch: bool) -> None:
    neuron = LinearNeuron([1e9], learning_rate=0.5, batch=batch)
    train(neuron, [[1.0]], passes=60)
    assert neuron.output([1.0]) == pytest.approx(1)


@pytest.mark.parametrize("x", [[1.0], [1.0, np.nan], [[1.0, 2.0]], 1.0])
def test_bad_input_is_refused(x: list[float]) -> None:
    with pytest.raises(ValueError, match="value"):
        QuadraticNeuron(np.eye(2)).learn_one(x)
