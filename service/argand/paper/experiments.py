"""Each of the paper's experiments is a function of a seed. A setting that the paper omits is marked as our choice."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_iris

from argand.model.grid import Grid
from argand.model.grid_descent import Complexes, DivergenceError, GridNeuron
from argand.model.jit.records import Floats
from argand.model.map.online_map import OnlineMap
from argand.model.neurons import LinearNeuron, QuadraticNeuron
from argand.model.schedules import Constant, PaperDecay, Schedule
from argand.model.settings import ModelSettings
from argand.model.training import train

Labels = NDArray[np.int64]

PASSES = 10  # Every experiment is measured after this many passes over its rows.
BALL_STAGES = (45, 100, 250)  # The paper describes its runs on the balls after these passes.
BALL_RATES: dict[str, Schedule] = {"0.01": Constant(0.01), "0.001": Constant(0.001), "decaying": PaperDecay()}
# The centres are our choice. With them, steps overshoot at rate 0.01 (α‖x‖⁴ is about 7) and settle at 0.001, which is
# what the paper describes.
BALL_CENTRES = np.array([[2.5, 1.5] * 3, [1.5, 2.5] * 3])


@dataclass
class Run:
    """A run has the outputs after each recorded number of passes. One that diverged lacks the later ones."""

    outputs: dict[int, Complexes]
    errors: list[float] = field(default_factory=list)


def lattice() -> Floats:
    """Return the 21 × 21 evenly spread points from (−1, −1) to (1, 1)."""
    steps = np.arange(-10, 11) / 10
    return np.array([(first, second) for first in steps for second in steps])


@cache
def iris() -> tuple[Floats, Labels]:
    """Return Fisher's iris measurements in centimetres, species by species, and the species of each row."""
    rows, species = load_iris(return_X_y=True)
    return rows, species


def balls(seed: int) -> tuple[Floats, Labels]:
    """Return fifty points from each of two unit balls in six dimensions, uniform by volume, and the ball of each."""
    random, labels = np.random.default_rng([seed, 1]), np.repeat([0, 1], 50)
    directions = random.normal(size=(100, 6))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return BALL_CENTRES[labels] + directions * random.random((100, 1)) ** (1 / 6), labels


def random_weights(seed: int, bound: float, *shape: int) -> Complexes:
    """Return weights whose real and imaginary parts are uniform within ±`bound`."""
    re, im = np.random.default_rng(seed).uniform(-bound, bound, (2, *shape))
    return np.asarray(re + 1j * im)


def lattice_neuron(seed: int) -> QuadraticNeuron:
    """Return the neuron for section II-C. Its settings are our choice, taken from the experiment on the balls."""
    return QuadraticNeuron(random_weights(seed, 1.0, 2, 2), Grid.infinite(0.1), learning_rate=0.01)


def run_lattice(seed: int) -> Run:
    return _record(lattice_neuron(seed), lattice(), (PASSES,))


def run_iris(seed: int, neuron: Literal["quadratic", "linear"]) -> Run:
    """Run the experiment of section IV-A, or with the linear neuron that of IV-C."""
    kind, shape = (QuadraticNeuron, (4, 4)) if neuron == "quadratic" else (LinearNeuron, (4,))
    model = kind(random_weights(seed, 0.01, *shape), Grid(spacing=0.01, limit=1.0), learning_rate=0.001)
    return _record(model, iris()[0], (PASSES,))


def run_balls(seed: int, rate: Schedule) -> Run:
    """Run the experiment of section IV-B. The range of the starting weights is our choice."""
    neuron = QuadraticNeuron(random_weights(seed, 1.0, 6, 6), Grid.infinite(0.1), rate)
    return _record(neuron, balls(seed)[0], (PASSES, *BALL_STAGES))


def run_service(seed: int, rule: Literal["lateral", "kohonen"], rows: Floats) -> Run:
    """Train the service's own map on the rows. It has no untrained outputs, as it must first learn their scale."""
    online_map = OnlineMap(ModelSettings(rule=rule, seed=seed), rows.shape[1], is_complex=False)
    online_map.step(np.tile(rows, (PASSES, 1)))
    placed = online_map.locate(np.asarray(rows, np.float64))
    return Run({PASSES: np.asarray(placed.re + 1j * placed.im)})


@dataclass
class Results:
    """This holds every experiment's runs, by method and then by seed."""

    lattice: dict[str, list[Run]]
    iris: dict[str, list[Run]]
    balls: dict[str, list[Run]]


def run_all(seeds: int) -> Results:
    """Run everything with seeds 0 to `seeds` − 1."""

    def beside_service(rows: Callable[[int], Floats], runs: dict[str, list[Run]]) -> dict[str, list[Run]]:
        return runs | {
            "default rule": [run_service(seed, "lateral", rows(seed)) for seed in every],
            "Kohonen map": [run_service(seed, "kohonen", rows(seed)) for seed in every],
        }

    every = range(seeds)
    on_lattice = {"quadratic": [run_lattice(seed) for seed in every]}
    on_iris = {
        "quadratic": [run_iris(seed, "quadratic") for seed in every],
        "linear": [run_iris(seed, "linear") for seed in every],
    }
    on_balls = {name: [run_balls(seed, rate) for seed in every] for name, rate in BALL_RATES.items()}
    return Results(
        beside_service(lambda _: lattice(), on_lattice),
        beside_service(lambda _: iris()[0], on_iris),
        beside_service(lambda seed: balls(seed)[0], on_balls),
    )


def _record(neuron: GridNeuron, rows: Floats, stages: tuple[int, ...]) -> Run:
    """Train a neuron, and record its outputs at the start and after each of these numbers of passes."""
    run = Run({0: neuron.outputs(rows)})
    for passes in stages:
        try:
            run.errors += train(neuron, rows, passes - neuron.passes)
        except DivergenceError:
            break
        run.outputs[passes] = neuron.outputs(rows)
    return run
