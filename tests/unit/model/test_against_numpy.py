"""The compiled loop beside the formulas of docs/algorithm.md, written with whole matrices in plain NumPy."""

import numpy as np
import pytest

from argand.model.grid import Grid
from argand.model.map import competition, landmarks, lateral, revision, snap
from argand.model.map.online_map import OnlineMap
from argand.model.map.projection import SATURATION
from argand.model.map.state import COMPONENTS, MAX_LANDMARKS, NEIGHBOURS
from argand.model.neurons import QuadraticNeuron
from tests.unit.model.streams import Machine, new_map, points

GRID = Grid(0.01, 1.0)


class Reference:
    """What a map should do next, worked out from its saved state."""

    def __init__(self, online_map: OnlineMap, neuron: str = "quadratic") -> None:
        self.state = state = online_map.state()
        self.now = state["readings_learned"]
        self.live = state["landmark_readings"] > 0
        self.wins, self.visits, self.last_seen, self.mass, re, im = (
            state[f"landmark_{name}"][self.live].astype(float)
            for name in ("readings", "visits", "last_won_at", "masses", "re", "im")
        )
        self.places = re + 1j * im
        self.means = state["landmark_means"].T[self.live]
        self.axes = state["principal_axes"][:, : min(self.means.shape[1], COMPONENTS)]
        self.triangle = np.tril_indices(self.axes.shape[1] + 1)
        self.root_two = np.where(self.triangle[0] == self.triangle[1], 1, np.sqrt(2))
        self.kept = (self.triangle[1] == 0) | (neuron == "quadratic")  # a linear neuron has only the terms 1 · x_j
        size = len(self.root_two)
        self.weights = (state["weights_re"] + 1j * state["weights_im"])[:size]
        self.gain = state["gain_matrix"][:size, :size]

    def scaled(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.state["scaling_centres"]) * self.state["scaling_factors"]

    def saturated(self, rows: np.ndarray) -> np.ndarray:
        bound = SATURATION / np.sqrt(rows.shape[-1])
        return self.scaled(rows).clip(-bound, bound)

    def x(self, row: np.ndarray) -> np.ndarray:
        return np.append(1, self.saturated(row) @ self.axes)

    def terms(self, row: np.ndarray) -> np.ndarray:
        return np.outer(self.x(row), self.x(row))[self.triangle] * self.root_two * self.kept

    def output(self, row: np.ndarray) -> complex:
        x = self.x(row)
        matrix = np.zeros((len(x), len(x)), complex)
        matrix[self.triangle] = matrix.T[self.triangle] = self.weights / self.root_two
        return complex(x @ matrix @ x)

    def lateral_step(self, row: np.ndarray) -> tuple[complex, complex, np.ndarray]:
        """Return the output, its error and the new weights."""
        distances = np.nansum((self.scaled(self.means) - self.scaled(row)) ** 2, axis=1)
        near = distances.argsort()[:NEIGHBOURS]
        winner, row = near[0], np.where(np.isnan(row), self.means[near[0]], row)
        y = self.output(row)

        towards = self.places - y
        apart = np.abs(towards / lateral.WIDTH) ** 2
        focus = np.exp(-lateral.FOCUS * (distances[near] - distances[winner]) / np.ptp(distances[near]))
        pull = np.average((towards / (1 + lateral.RELEASE * apart))[near], weights=focus)
        shove = np.average(-towards / (1 + apart), weights=self.mass / (1 + apart))
        target = y + pull + lateral.REPULSION * shove
        error = GRID.snap(complex(*np.clip([target.real, target.imag], -lateral.WALL, lateral.WALL))) - y

        wins = 1 if distances[winner] > self.state["founding_distance"] else self.wins[winner] + 1
        weight = min((self.now - self.last_seen[winner]) / landmarks.REFRACTORY, 1) / (1 + wins / lateral.HABITUATION)
        terms = self.terms(row)
        direction = weight * self.gain @ terms
        return y, error, self.weights + error * direction / (1 + terms @ direction)


@pytest.mark.parametrize("features", [1, 3, 16, 40])
@pytest.mark.parametrize("neuron", ["quadratic", "linear"])
def test_lateral_steps(features: int, neuron: str) -> None:
    machine, online_map = Machine(4, features), new_map(features, neuron=neuron)
    online_map.step(machine.rows(1000))
    rows = machine.rows(150)
    rows[::5, 1::2] = np.nan
    compared = 0
    for row in rows:
        before = Reference(online_map, neuron)
        y, error, weights = before.lateral_step(row)
        placed = online_map.step(row[None])
        assert points(placed)[0] == GRID.snap(y)
        assert placed.error[0] == pytest.approx(abs(error), abs=1e-5)
        after = Reference(online_map)
        if after.state["next_revision_at"] == before.state["next_revision_at"]:
            np.testing.assert_allclose(after.weights, weights, atol=1e-5)
            compared += 1
    assert compared > 140
    assert not after.weights[~before.kept].any()


@pytest.mark.parametrize("is_complex", [False, True])
def test_snap_steps_are_the_papers(is_complex: bool) -> None:
    machine, online_map = Machine(3, 8 if is_complex else 4), new_map(4, is_complex, rule="snap")
    online_map.step(machine.rows(500))
    neuron = QuadraticNeuron(online_map.state()["published_rule_weights"].view(complex), GRID, snap.LEARNING_RATE)
    for row in machine.rows(200):
        x = unit_input(online_map, row, is_complex)
        placed = online_map.step(row[None])
        assert points(placed)[0] == neuron.transform_one(x)
        assert placed.error[0] == pytest.approx(abs(neuron.transform_one(x) - neuron.output(x)))
        neuron.learn_one(x)
    np.testing.assert_allclose(online_map.state()["published_rule_weights"].view(complex), neuron.weights)


def unit_input(online_map: OnlineMap, row: np.ndarray, is_complex: bool) -> np.ndarray:
    scaled = Reference(online_map).saturated(row)
    x = np.append(1, scaled.view(complex) if is_complex else scaled)
    return x / np.linalg.norm(x)


@pytest.mark.parametrize("is_complex", [False, True])
def test_linear_snap_steps_are_the_papers(is_complex: bool) -> None:
    machine, online_map = Machine(3, 8 if is_complex else 4), new_map(4, is_complex, rule="snap", neuron="linear")
    online_map.step(machine.rows(500))
    weights = online_map.state()["published_rule_weights"].view(complex)[0]
    for row in machine.rows(200):
        x = unit_input(online_map, row, is_complex)
        y, placed = weights @ x, online_map.step(row[None])
        assert points(placed)[0] == GRID.snap(y)
        assert placed.error[0] == pytest.approx(abs(GRID.snap(y) - y))
        weights += snap.LEARNING_RATE * (GRID.snap(y) - y) * x.conj()
    np.testing.assert_allclose(online_map.state()["published_rule_weights"].view(complex)[0], weights)


def test_field_weights_give_the_outputs_in_grid_units() -> None:
    machine, online_map = Machine(3, 8), new_map(4, True, rule="snap", grid_limit=7.0)
    online_map.step(machine.rows(500))
    for row in machine.rows(50):
        x = unit_input(online_map, row, True)
        y = x.conj() @ online_map.field_weights() @ x
        assert points(online_map.locate(row[None]))[0] == Grid(0.01, 7.0).snap(y)


@pytest.mark.parametrize("seen", [500, 50_000])
def test_kohonen_steps(seen: int) -> None:
    machine, online_map = Machine(3, 5), new_map(5, rule="kohonen", grid_limit=2.0)
    online_map.step(machine.rows(seen))
    weights, rows = online_map.state()["published_rule_weights"].T, machine.rows(200)
    rows[::20, 1] = 1e6
    centres = np.linspace(-2, 2, 25)[1::2]
    cells = (centres + 1j * centres[:, None]).ravel()
    for n, row in enumerate(rows, seen):
        x = Reference(online_map).saturated(row)
        distances, placed = np.linalg.norm(x - weights, axis=1), online_map.step(row[None])
        cell = cells[distances.argmin()]
        assert points(placed)[0] == Grid(0.01, 2.0).snap(cell)
        assert placed.error[0] == pytest.approx(distances.min())
        gain = max(competition.FIRST_GAIN / (1 + n / competition.HALVING), competition.LAST_GAIN)
        radius = max(competition.FIRST_RADIUS / (1 + n / competition.HALVING), competition.LAST_RADIUS)
        apart = np.abs(cells - cell) / (centres[1] - centres[0])
        weights += gain * np.exp(-((apart / radius) ** 2) / 2)[:, None] * (x - weights)
    np.testing.assert_allclose(online_map.state()["published_rule_weights"].T, weights)


def test_scaling_and_axes_match_the_data() -> None:
    rows, online_map = Machine(5, 20).rows(MAX_LANDMARKS // 2), new_map(20)
    online_map.step(rows)  # each row is still a landmark, and the last one brings a revision
    reference = Reference(online_map)
    np.testing.assert_allclose(reference.state["scaling_centres"], rows.mean(axis=0))
    np.testing.assert_allclose(reference.state["scaling_factors"], 1 / rows.std(axis=0) / np.sqrt(20))
    scaled = reference.scaled(rows)
    np.testing.assert_allclose(reference.axes.T @ reference.axes, np.eye(COMPONENTS), atol=1e-9)
    # Axes of nearly equal variance may mix, so compare the variances and not the directions.
    principal = np.linalg.eigvalsh(scaled.T @ scaled / len(rows))[::-1]
    np.testing.assert_allclose((scaled @ reference.axes).var(axis=0)[:4], principal[:4], rtol=0.05)


def test_the_gain_is_the_inverse_of_the_landmarks_moments() -> None:
    online_map = new_map(16)
    online_map.step(Machine(4, 16).rows(revision.WARM_UP))
    reference = Reference(online_map)
    terms = np.array([reference.terms(mean) for mean in reference.means])
    moments = terms.T * reference.mass / reference.mass.sum() @ terms
    expected = np.linalg.inv(moments + lateral.GAIN_RIDGE / len(moments) * np.eye(len(moments))) / MAX_LANDMARKS
    np.testing.assert_allclose(reference.gain, expected, atol=1e-4)


def test_new_scaling_keeps_a_settled_maps_outputs() -> None:
    machine, online_map = Machine(4, 8), new_map(8)
    online_map.step(machine.rows(10_000))
    state = online_map.state()
    state["scaling_factors"] *= 0.6  # a scaling that the next revision must replace
    state["landmark_scaled_means"] *= 0.6
    state["next_revision_at"][...] = 0
    online_map.restore(state)
    rows = machine.rows(500)
    before = points(online_map.locate(rows))
    online_map.step(machine.rows(1))
    assert (online_map.state()["scaling_factors"] > 1.3 * state["scaling_factors"]).all()
    assert np.abs(points(online_map.locate(rows)) - before).mean() < GRID.spacing
