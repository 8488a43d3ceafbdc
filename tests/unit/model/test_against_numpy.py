"""The compiled loop is compared with the formulas in its docstrings, written with whole matrices in plain NumPy."""

import numpy as np
import pytest

from argand.model.grid import Grid
from argand.model.map import competition, encoding, landmarks, lateral, placing, snap
from argand.model.map.online_map import OnlineMap
from argand.model.map.scaling import SATURATION
from argand.model.map.state import ACTIVE, MAX_LANDMARKS, NEIGHBOURS, WARM_UP
from argand.model.neurons import QuadraticNeuron
from tests.unit.model.streams import Machine, new_map, points

GRID = Grid(0.01, 1.0)


class Reference:
    """What a map should do next, worked out from its saved state."""

    def __init__(self, online_map: OnlineMap) -> None:
        self.state = state = online_map.state()
        self.live, self.means = state["landmark_readings"] > 0, state["landmark_means"].T
        self.places = state["landmark_re"].astype(float) + 1j * state["landmark_im"]
        self.is_place = np.arange(MAX_LANDMARKS + self.means.shape[1]) < MAX_LANDMARKS
        # x has the landmarks' activities, and then the residual.
        self.matrix = np.diag(np.pad(self.places, (0, self.means.shape[1])))
        self.matrix[:MAX_LANDMARKS, MAX_LANDMARKS:] = (state["landmark_slopes"] @ [1, 1j]).T

    def scaled(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.state["scaling_centres"]) * self.state["scaling_factors"]

    def saturated(self, rows: np.ndarray) -> np.ndarray:
        bound = SATURATION / np.sqrt(rows.shape[-1])
        return self.scaled(rows).clip(-bound, bound)

    def neighbours(self, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances = np.where(self.live, np.nansum((self.scaled(self.means) - self.scaled(row)) ** 2, axis=1), np.inf)
        return (near := distances.argsort()[:NEIGHBOURS]), distances[near]

    def x(self, row: np.ndarray) -> np.ndarray:
        near, distances = self.neighbours(row)
        active, own, last = near[:ACTIVE], distances[:ACTIVE], distances[ACTIVE]
        apart = abs(self.places[active] - self.places[near[0]]) / encoding.INHIBITION
        shares = ((last - own) / own) ** 2 / (1 + apart**2)
        shares /= shares.sum()
        residual = self.scaled(np.where(np.isnan(row), self.means[near[0]], row)) - shares @ self.scaled(
            self.means[active]
        )
        spread = shares @ self.state["landmark_spreads"][active] + landmarks.LEAST_SPREAD
        length = max(np.sqrt(spread), np.linalg.norm(residual) / encoding.LONGEST_RESIDUAL)
        activities = np.zeros(MAX_LANDMARKS)
        activities[active] = np.sqrt(shares)
        return np.append(activities, residual / length / activities.sum())

    def lateral_step(self, row: np.ndarray, neuron: str) -> tuple[complex, complex, np.ndarray]:
        """Return the output, its error and the new matrix."""
        x, ((winner, *others), (nearest, *distances)) = self.x(row), self.neighbours(row)
        y = complex(x.conj() @ self.matrix @ x)

        towards, visits = self.places - y, self.state["landmark_visits"]
        closeness, weights = 1 / (1 + abs(towards / lateral.WIDTH) ** 2), (nearest / np.array(distances)) ** 3
        pull = np.average((towards * closeness)[others], weights=weights)
        torn = weights * (abs(towards[others]) > lateral.TEAR_DISTANCE)
        spring = torn @ towards[others] / max(torn.sum(), 1) / (1 + (visits[winner] / lateral.SPRING_VISITS) ** 4)
        shove = np.average(-towards * closeness, weights=closeness * self.live * (np.arange(MAX_LANDMARKS) != winner))
        target = y + pull + spring + lateral.REPULSION * shove
        error = GRID.snap(complex(*np.clip([target.real, target.imag], -lateral.WALL, lateral.WALL))) - y

        rates = np.zeros(self.matrix.shape)
        rates[:MAX_LANDMARKS, MAX_LANDMARKS:] = lateral.SLOPE_RATE * (neuron == "quadratic")
        rates[self.is_place, self.is_place] = lateral.PLACE_RATE
        rates[:MAX_LANDMARKS] /= 1 + (visits[:, None] / lateral.SETTLING_VISITS) ** 4
        rested = self.state["readings_learned"] - self.state["landmark_last_won_at"][winner]
        return y, error, self.matrix + min(rested / landmarks.REFRACTORY, 1) * rates * error * np.outer(x, x.conj())


@pytest.mark.parametrize("features", [1, 3, 16, 40])
@pytest.mark.parametrize("neuron", ["quadratic", "linear"])
def test_a_point_is_the_snapped_quadratic_form_and_a_step_is_the_papers(features: int, neuron: str) -> None:
    machine, online_map = Machine(4, features), new_map(features, neuron=neuron)
    online_map.step(machine.rows(1000))
    rows = machine.rows(150)
    rows[::5, 1::2] = np.nan
    compared = 0
    for row in rows:
        before = Reference(online_map)
        y, error, matrix = before.lateral_step(row, neuron)
        placed = online_map.step(row[None])
        assert points(placed)[0] == GRID.snap(y)
        assert placed.error[0] == pytest.approx(abs(error), abs=1e-5)
        after = Reference(online_map)
        if np.array_equal(after.live, before.live):
            np.testing.assert_allclose(after.matrix, matrix, atol=1e-5)
            compared += 1
    assert compared > 140
    assert after.state["landmark_slopes"].any() == (neuron == "quadratic")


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


def test_the_scaling_matches_the_data() -> None:
    rows, online_map = Machine(5, 20).rows(MAX_LANDMARKS // 2), new_map(20, rule="snap")
    online_map.step(rows)  # each row is still a landmark, and the last one brings a revision
    state = online_map.state()
    np.testing.assert_allclose(state["scaling_centres"], rows.mean(axis=0))
    np.testing.assert_allclose(state["scaling_factors"], 1 / rows.std(axis=0) / np.sqrt(20))


def test_warm_up_ends_on_the_principal_plane() -> None:
    online_map = new_map(20)
    online_map.step(Machine(5, 20).rows(WARM_UP))
    reference = Reference(online_map)
    shares = (mass := reference.state["landmark_masses"][reference.live]) / mass.sum()
    scaled, places = reference.scaled(reference.means[reference.live]), reference.places[reference.live]
    plane = scaled @ np.linalg.eigh(scaled.T * shares @ scaled)[1][:, -2:] @ [1, 1j]
    assert np.corrcoef(abs(places - places[:, None]).ravel(), abs(plane - plane[:, None]).ravel())[0, 1] > 0.99
    assert np.sqrt(shares @ abs(places) ** 2 / 2) == pytest.approx(placing.GUIDE_SPREAD, rel=0.05)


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
