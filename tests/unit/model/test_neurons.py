import numpy as np
import pytest

from argand.model.grid import Grid
from argand.model.neurons import QuadraticNeuron


def test_a_step_follows_the_numerical_gradient_on_complex_input() -> None:
    random = np.random.default_rng(0)
    weights, x = random.normal(size=(3, 6)).view(complex), random.normal(size=6).view(complex)
    neuron = QuadraticNeuron(weights, Grid(0.5, 100.0), learning_rate=0.001)
    desired = neuron.transform_one(x)

    def slope(nudge: np.ndarray) -> float:
        errors = [abs(desired - np.vdot(x, (weights + h * nudge) @ x)) ** 2 / 2 for h in (1e-6, -1e-6)]
        return (errors[0] - errors[1]) / 2e-6

    gradient = np.array([slope(entry) + 1j * slope(1j * entry) for entry in np.eye(9).reshape(9, 3, 3)])
    neuron.learn_one(x)
    np.testing.assert_allclose((neuron.weights - weights).ravel(), -0.001 * gradient, rtol=1e-5)


def test_divergence_names_the_learning_rate_and_keeps_the_weights() -> None:
    neuron = QuadraticNeuron([[0.123]], learning_rate=0.5)
    with pytest.raises(OverflowError, match="learning_rate"):
        neuron.learn_one([1e200])
    assert neuron.weights[0, 0] == 0.123


@pytest.mark.parametrize("x", [[1.0], [1.0, np.nan], [[1.0, 2.0]]])
def test_bad_input_is_refused(x: list[float]) -> None:
    with pytest.raises(ValueError, match="value"):
        QuadraticNeuron(np.eye(2)).learn_one(x)
