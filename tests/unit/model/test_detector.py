"""Checks that any detector must pass."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand.model.novelty.relations import RIDGE, condition, invert, marginalise
from argand.model.novelty.state import ASSESSMENT, SENSOR_BASELINE, blank_state, group_width
from argand.model.novelty.verdicts import OK, WARMING
from benchmarks.ticks import ticks_of
from tests.unit.model.machines import blamed, every_seed, feed, judge, minutes, noise, pumps, same_state, watching


def test_unwatched_and_blank_rows_teach_nothing():
    detector, rows = watching(6), noise(0, 1500)
    rows[2::3] = np.nan
    verdicts = feed(detector, rows, machines=np.minimum(np.arange(1500) % 3 - 1, 0))
    assert verdicts.status[1::3].tolist() == [WARMING] * 400 + [OK] * 100
    assert not (verdicts.status[::3].any() or verdicts.novelty[::3].any() or verdicts.novelty[2::3].any())
    assert detector.describe(0).seen == 500


@every_seed
@pytest.mark.parametrize("machines", [1, 14])
def test_any_input_leaves_finite_results_and_a_state_that_restores(seed, machines):
    values = [0.0, 5e-324, 1e-200, 1.0, -1e36, -1e200, 1e308, np.inf, -np.inf, np.nan]
    random, detector = np.random.default_rng(seed), watching(3, machines)
    for _ in range(30):
        rows = random.choice(values, (100, 3)).repeat(random.integers(1, 12, 100), axis=0)
        verdicts = feed(detector, rows, random.choice([np.nan, 0, 1e12, -9e18], len(rows)))
        assert np.isfinite(verdicts.novelty).all()
        assert all(np.isfinite(each[:5]).all() for _, incident in verdicts.events for each in incident.findings)
        assert np.isfinite(detector.describe(0).strangeness).all()
        detector.accept(0)
        assert all(np.isfinite(array).all() for array in detector.state().values())
        watching(3).restore(detector.state())


def test_a_machine_whose_state_is_not_finite_warms_up_again_and_the_others_go_on():
    detector = watching(3, 2)
    feed(detector, noise(0, 1000, 3), minutes(1000), np.arange(1000) % 2)
    state = detector.state()
    state["highs"][0, 1, 0] = np.nan
    detector.restore(state)
    assert [detector.describe(machine).seen for machine in range(2)] == [0, 500]


def test_units_do_not_matter():
    rows = pumps(4, 6000, 0, fault_from=3000)
    plain, scaled = (
        judge(each, machines=4) for each in (rows, rows * [1e-30, -1e30, 1e-3, 7, 1, 1] + [0, 0, 0, 0, 1000, 0])
    )
    assert scaled.novelty == pytest.approx(plain.novelty, abs=0.01)
    assert scaled.status.tolist() == plain.status.tolist()


def comparable(turn):
    return turn._replace(example=[np.asarray(part).tobytes() for part in turn.example])


@settings(max_examples=10)
@given(cuts=st.lists(st.integers(0, 12_000), max_size=30), count=st.sampled_from([1, 4, 14]))
def test_batches_restores_and_questions_change_nothing(cuts, count):
    """Machines are added with the batch in which they first come, as the engine does."""
    rows, machines, times = pumps(count, 12_000, 1, fault_from=3000), np.arange(12_000) % count, minutes(12_000)
    rows[noise(0, 12_000) > 2] = np.nan
    rows[8000:, 4] += 30
    whole, pieces, ticks = watching(6, count), watching(6), ticks_of(times, machines)
    expected, parts = whole.step(rows, machines, ticks), []
    for part in np.split(np.arange(12_000), sorted(cuts)):
        state, pieces = pieces.state(), watching(6, 0)
        pieces.restore(state)
        while len(pieces) <= machines[part].max(initial=0):
            pieces.add()
        pieces.describe(0), pieces.score(rows[:3], 0)
        parts.append(pieces.step(rows[part], machines[part], ticks[part]))
    assert np.concatenate([part.novelty for part in parts]).tolist() == expected.novelty.tolist()
    assert (
        [comparable(turn) for part in parts for _, turn in part.events]
        == [comparable(turn) for _, turn in expected.events]
        != []
    )
    assert same_state(pieces.state(), whole.state())


def test_score_foretells_step():
    detector, rows = watching(6), noise(0, 700)
    rows[600:, 0] += 3
    rows[650:, 1] = 0.1
    for row in rows[:, None]:
        assert detector.score(row, 0)[0] == feed(detector, row).novelty[0] == detector.novelties()[0]


def test_reset_forgets_one_machine_and_adding_keeps_the_rest():
    detector = watching(6, 2)
    feed(detector, noise(0, 1000))
    detector.reset(0)
    for _ in range(20):
        detector.add()
    assert detector.statuses().tolist() == [WARMING, OK] + [WARMING] * 20
    rows = noise(1, 600) + 50
    assert feed(detector, rows, machines=0).novelty.tolist() == judge(rows).novelty.tolist()


def test_a_machine_of_16_sensors_takes_about_40_kb_for_good():
    detector = watching(16)
    before = sum(array.nbytes for array in detector.state().values())
    feed(detector, noise(0, 5000, 16))
    assert sum(array.nbytes for array in detector.state().values()) == before < 41_000


def test_the_widest_reading_is_watched():
    rows = noise(0, 700, 1024)
    rows[650:, 1000] += 10
    [(row, opening)] = judge(rows).events
    assert (row, blamed(opening)) == (pytest.approx(655, abs=5), [1000])


def test_bad_arguments_are_refused_and_change_nothing():
    detector = watching(6)
    before = detector.state()
    with pytest.raises(ValueError, match="index below 1"):
        feed(detector, noise(0, 2), machines=np.array([0, 1]))
    with pytest.raises(ValueError, match="rows of 6 values"):
        feed(detector, noise(0, 2, 5))
    with pytest.raises(ValueError, match="no machine"):
        detector.describe(-1)
    for state in ({}, watching(5).state(), before | {"leading_sensor": np.array([99])}):
        with pytest.raises(ValueError, match="the state"):
            detector.restore(state)
    assert same_state(detector.state(), before)


def test_every_field_is_stored_under_a_name_of_its_own():
    assert len(watching(1).state()) == sum(len(array.dtype.names or [None]) for array in blank_state(1, 1))


@given(seed=st.integers(0, 1000), width=st.integers(2, 9), unknown=st.integers(0, 7))
def test_usual_is_the_conditional_mean_given_the_known_sensors(seed, width, unknown):
    random = np.random.default_rng(seed)
    mixing = random.normal(size=(width, width))
    correlations, precision = np.zeros((2, width, group_width(width)), np.float32)
    correlations[:, :width] = mixing @ mixing.T
    baseline = np.zeros(width, SENSOR_BASELINE).view(np.recarray)
    baseline.related, baseline.pooled_variance = 1e12, 1
    invert(correlations, baseline, precision, np.zeros((width, width)))
    covariance = mixing @ mixing.T + np.eye(width)
    covariance[np.diag_indices(width)] += RIDGE * (covariance.diagonal() + 1)

    work, reduced = np.zeros(width, ASSESSMENT).view(np.recarray), np.empty_like(precision)
    work.residual, work.spread, work.takes_part = (
        random.normal(size=width),
        1,
        np.arange(width) >= min(unknown, width - 1),
    )
    marginalise(precision, work, reduced)
    condition(reduced, work, np.zeros(group_width(width), np.float32))
    for j in range(width):
        given = work.takes_part & (np.arange(width) != j)
        expected = covariance[j, given] @ np.linalg.solve(covariance[np.ix_(given, given)], work.residual[given])
        assert work.usual[j] == pytest.approx(expected, abs=1e-3)
