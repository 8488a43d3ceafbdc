import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from argand.machines.history import (
    BUCKETS,
    EARLIER,
    LATEST,
    MODES_KEPT,
    STRIDE,
    History,
    Recording,
    condensed,
    in_order,
)
from argand.machines.table import MachineTable


def ramp(count, places=None):
    numbers = np.arange(count, dtype=float)
    return Recording(
        1000 * numbers if places is None else places, numbers[:, None] * [1, 2], -numbers[:, None] * [1, 2]
    )


def followed(readings, modes=None):
    history, count = History(table := MachineTable(2)), len(readings.places)
    table.add([None])
    history.step(readings, np.zeros(count, np.int64), np.full(count, -1) if modes is None else modes, 0, count)
    return history


@given(st.integers(0, 3 * EARLIER * STRIDE))
def test_it_has_every_latest_reading_and_a_stride_of_earlier_ones(count):
    latest = list(range(count)[-LATEST:])
    wanted = [n for n in range(0, count, STRIDE)[-EARLIER:] if n not in latest] + latest
    points = followed(ramp(count)).recording(0).points(1)
    assert points.tolist() == [[1000 * n, 2 * n, -2 * n] for n in wanted]


def test_a_reading_with_no_time_takes_the_last_one_or_else_its_number():
    places = np.array([np.nan, np.nan, 5000, np.nan])
    assert followed(ramp(4, places)).recording(0).places.tolist() == [1, 2, 5000, 5000]


def test_recent_modes_are_the_last_changes():
    history = followed(ramp(200), np.arange(200) // 10)
    assert history.recent_modes(0) == [(mode, 10_000 * mode) for mode in range(20 - MODES_KEPT, 20)]


@given(st.integers(1, 3000), st.lists(st.integers(0, 3000), max_size=5), st.integers(0, 99))
def test_condensing_keeps_the_worst_and_the_latest_however_it_is_cut(count, cuts, seed):
    values = np.random.default_rng(seed).normal(size=(count, 1))
    readings, kept, so_far = Recording(np.arange(count, dtype=float), values, np.zeros((count, 1))), b"", 0
    for rows in np.split(np.arange(count), sorted(cuts)):
        kept, so_far = condensed(kept, so_far, readings, rows, 0), so_far + len(rows)
    size = next(2**n for n in range(99) if 2**n * BUCKETS >= count)
    worst = {start + abs(values[start : start + size]).argmax() for start in range(0, count, size)}
    wanted = [[n, values[n, 0], 0] for n in sorted(worst | {count - 1})]
    assert in_order(np.frombuffer(kept).reshape(-1, 3)).tolist() == wanted


def test_a_wrong_clock_is_left_out_and_a_weekend_is_not():
    week = [1_772_438_400_000 + 60_000 * n for n in [-4000, *range(40)]]
    assert in_order(np.array([[place] for place in [*week, 0]], float))[:, 0].tolist() == week
