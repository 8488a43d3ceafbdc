"""A machine borrows a baseline from its peers, and lets them vouch for a mode."""

import numpy as np
import pytest

from argand.model.novelty.verdicts import ALARM, OK, WARMING
from tests.unit.model.machines import every_seed, feed, judge, noise, openings, two_modes, watching


def engines(seed, count, life=200):
    """Simulate engines that are each built a little differently, and decline ever faster in their last 80 readings."""
    wear = np.clip((np.arange(life) - life + 80) / 80, 0, None) ** 3
    builds = 0.4 * noise(seed + 100, count, 10)[:, None]
    return noise(seed, count * life, 10).reshape(count, life, 10) + builds + wear[:, None] * np.linspace(-8, 8, 10)


@every_seed
@pytest.mark.parametrize("in_turn", [True, False])
def test_machines_that_all_die_young_are_watched(seed, in_turn):
    lives, machines = engines(seed, 60), np.arange(60)[:, None].repeat(200, 1)
    order = np.arange(12_000).reshape(60, 200).T.ravel() if in_turn else np.arange(12_000)
    verdicts = feed(watching(10, 60), lives.reshape(-1, 10)[order], machines=machines.ravel()[order])
    status = verdicts.status[np.argsort(order)].reshape(60, 200)
    assert np.mean(status[:, -10] == ALARM) >= (0.95 if in_turn else 0.6)  # the first have no one to ask
    assert not (status[:, :120] == ALARM).any()


@every_seed
def test_differences_between_machines_do_not_become_the_pools_limits(seed):
    lives = engines(seed, 100) + 3 * noise(seed + 200, 100, 10)[:, None]
    lives[:, 160:, 0] += 30
    verdicts = feed(watching(10, 100), lives.reshape(-1, 10), machines=np.arange(100).repeat(200))
    assert np.mean(verdicts.status.reshape(100, 200)[:, -10] == ALARM) >= 0.8


@every_seed
def test_a_new_machine_is_watched_at_once_and_knows_its_lenders_modes(seed):
    feed(detector := watching(6, 2), two_modes(seed, 2000), machines=0)
    rows = two_modes(seed + 100, 330)
    rows[320:, 0] += 15
    verdicts = feed(detector, rows, machines=1)
    assert (verdicts.status[84], openings(verdicts)) == (OK, [pytest.approx(322, abs=1)])


def test_a_warm_up_that_was_asked_for_is_never_cut_short():
    feed(detector := watching(6, 2, warm_up=400), noise(0, 2000), machines=0)
    assert (feed(detector, noise(1, 400), machines=1).status == WARMING).all()


def test_unlike_machines_do_not_affect_each_other():
    machines = np.random.default_rng(0).integers(3, size=4000)
    rows = noise(0, 4000) + 100 * machines[:, None]
    rows[3000:, 0] += 6
    together = feed(watching(6, 3), rows, machines=machines)
    assert len(openings(together)) == 3
    for machine in range(3):
        assert judge(rows[machines == machine]).novelty.tolist() == together.novelty[machines == machine].tolist()


@pytest.mark.parametrize("count", [15, 80])
def test_what_is_normal_for_other_machines_in_the_pool_does_not_stay_normal(count):
    machines = np.arange(1500 * count) % count
    rows = noise(0, len(machines)) + 100 * machines[:, None]
    rows[-10 * count + 3 :: count] += 100
    assert [row % count for row in openings(judge(rows, machines=count))] == [3]


@every_seed
@pytest.mark.parametrize(("peers", "is_alike", "expected"), [(2, True, 0), (2, False, 1), (1, True, 1)])
def test_only_several_like_machines_vouch_for_a_mode(seed, peers, is_alike, expected):
    rows = noise(seed, 1000 * (1 + peers)).reshape(1000, 1 + peers, -1)
    rows[:200, 1:] += 0 if is_alike else -30
    rows[200:, 1:] += 30
    rows[750:, 0] += 30
    assert len(openings(judge(rows.reshape(-1, 6), machines=1 + peers))) == expected
