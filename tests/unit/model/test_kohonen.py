"""`KohonenMap` is compared with MiniSom, and with the training law in plain NumPy."""

import numpy as np
import pytest
from minisom import MiniSom

from argand.model.kohonen import KohonenMap
from argand.model.schedules import ExponentialDecay
from argand.model.training import train

ROWS = np.random.default_rng(0).normal(size=(300, 4))
every_weighting = pytest.mark.parametrize("weighting", ["box", "gaussian", "mexican_hat"])
every_winner = pytest.mark.parametrize("winner", ["nearest", "dot"])


@every_weighting
@pytest.mark.filterwarnings("ignore:sigma should be an integer")
@pytest.mark.parametrize("shape", [(1, 9), (5, 7), (12, 12)])
def test_each_step_is_minisoms(shape: tuple[int, int], weighting: str) -> None:
    # MiniSom's box leaves out its edge and ours keeps it, so the radius is never a whole number here.
    radius, rate = np.pi, 0.3
    theirs = MiniSom(*shape, 4, radius, rate, neighborhood_function=weighting.replace("box", "bubble"), random_seed=0)
    ours = KohonenMap(
        shape,
        4,
        weighting=weighting,
        learning_rate=lambda n: rate / (1 + 2 * n / len(ROWS)),
        radius=lambda n: radius / (1 + 2 * n / len(ROWS)),
    )
    ours.weights = theirs.get_weights()
    for n, x in enumerate(ROWS):
        row, column = theirs.winner(x)
        assert ours.transform_one(x) == complex(column, row)
        theirs.update(x, (row, column), n, len(ROWS))
        ours.learn_one(x)
        np.testing.assert_allclose(ours.weights, theirs.get_weights(), rtol=1e-9, atol=1e-12)
    assert ours.error(ROWS) == pytest.approx(theirs.quantization_error(ROWS))


def test_raos_law_on_unit_vectors() -> None:
    line = KohonenMap(9, 4, winner="dot", weighting="box", learning_rate=0.3, radius=lambda n: 2 - n // 100)
    weights = line.weights[0]
    for n, row in enumerate(ROWS):
        x = row / np.linalg.norm(row)
        winner = (weights @ x).argmax()
        assert line.transform_one(row) == winner
        near = np.abs(np.arange(9) - winner) <= 2 - n // 100
        weights[near] += 0.3 * (x - weights[near])
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        line.learn_one(row)
        np.testing.assert_allclose(line.weights[0], weights, atol=1e-12)


@every_weighting
@every_winner
def test_a_batch_equals_single_rows_and_asking_changes_nothing(winner: str, weighting: str) -> None:
    whole, single = (KohonenMap((4, 5), 4, winner=winner, weighting=weighting) for _ in range(2))
    whole.learn_pass(ROWS)
    for x in ROWS:
        single.transform_one(x)
        single.learn_one(x)
    assert whole.weights.tobytes() == single.weights.tobytes()
    assert whole.transform_many(ROWS).tolist() == [single.transform_one(x) for x in ROWS]


def test_the_seed_matters() -> None:
    assert (KohonenMap(5, 2, seed=0).weights != KohonenMap(5, 2, seed=1).weights).all()


@every_weighting
def test_a_radius_of_zero_moves_only_the_winner(weighting: str) -> None:
    square = KohonenMap((3, 3), 4, weighting=weighting, learning_rate=0.5, radius=0)
    expected, cell = square.weights, square.transform_one(ROWS[0])
    expected[int(cell.imag), int(cell.real)] += 0.5 * (ROWS[0] - expected[int(cell.imag), int(cell.real)])
    square.learn_one(ROWS[0])
    np.testing.assert_allclose(square.weights, expected)


@pytest.mark.parametrize("seed", range(5))
def test_training_puts_a_line_in_order(seed: int) -> None:
    rows, line = np.random.default_rng(seed).random((500, 1)), KohonenMap(10, 1, seed=seed)
    errors = train(line, rows, passes=10)
    assert abs(np.sign(np.diff(line.weights.ravel())).sum()) == 9
    assert errors[-1] < min(errors[0], 0.03)  # evenly spaced neurons would give 0.025


def test_divergence_names_the_learning_rate_and_changes_nothing() -> None:
    line = KohonenMap(3, 4, weighting="box", learning_rate=ExponentialDecay(50, 40, 100), radius=3)
    before = line.weights
    with pytest.raises(OverflowError, match="learning_rate=50"):
        line.learn_pass(ROWS)
    assert (line.weights == before).all()
    assert line.seen == 0


@pytest.mark.parametrize(
    ("settings", "x", "message"),
    [
        ({"shape": (0, 3)}, [1, 2], "at least 1"),
        ({"shape": (2, 2, 2)}, [1, 2], "one or two sides"),
        ({"winner": "cosine"}, [1, 2], "'nearest' or 'dot'"),
        ({"weighting": "bubble"}, [1, 2], "weighting"),
        ({"radius": -1}, [1, 2], "not negative"),
        ({"learning_rate": np.nan}, [1, 2], "finite"),
        ({"winner": "dot"}, [0, 0], "length zero"),
        ({}, [1, 2, 3], "rows of 2 values"),
        ({}, [1, np.nan], "finite"),
        ({}, [1, 2j], "real values"),
    ],
)
def test_bad_input_is_refused(settings: dict, x: list, message: str) -> None:
    with pytest.raises(ValueError, match=message):
        KohonenMap(**{"shape": 3, "features": 2} | settings).learn_one(x)
