"""Rows are checked against plain sums over the readings that they stand for."""

from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from argand.page.local import temporary_database
from argand.page.store import pyramid
from argand.page.store.pyramid import Range
from argand.summaries.rows import DAY_MS, HEAD, Rows

# Each reading has a series, a mode, a time and a value.
READINGS = st.lists(
    st.tuples(
        st.integers(0, 2),
        st.integers(-1, 1),
        st.integers(-DAY_MS, 40 * DAY_MS) | st.integers(0, 200_000),
        st.floats(-1e6, 1e6, width=32) | st.just(np.nan),
    ),
    min_size=1,
    max_size=40,
)


def rows_of(readings):
    head, values = np.zeros(len(readings), HEAD), np.array([[each[3]] for each in readings], np.float32)
    head["series"], head["mode"], head["first_ms"] = zip(*(each[:3] for each in readings), strict=True)
    head["last_ms"], head["readings"], head["active_ms"] = head["first_ms"], 1, 1
    return Rows(head, values, values, values, values)


def assert_stand_for(rows, readings, width_ms):
    groups = defaultdict(list)
    for series, mode, ms, value in readings:
        groups[series, ms // width_ms, mode].append((ms, value))
    assert rows.size == len(groups)
    for head, low, high, mean in zip(rows.head, rows.low, rows.high, rows.mean, strict=True):
        times, values = zip(*groups[head["series"], head["first_ms"] // width_ms, head["mode"]], strict=True)
        known = [value for value in values if not np.isnan(value)] or [np.nan]
        assert (head["first_ms"], head["last_ms"], head["readings"]) == (min(times), max(times), len(times))
        np.testing.assert_array_equal([low[0], high[0]], [min(known), max(known)])
        if len(known) == len(values):
            assert mean[0] == pytest.approx(np.mean(known), abs=0.2, nan_ok=True)


@given(READINGS, st.sampled_from([1, 1000, DAY_MS]))
def test_merging_keeps_each_groups_extremes_and_mean(readings, width_ms):
    assert_stand_for(rows_of(readings).merged(width_ms), readings, width_ms)
    assert_stand_for(rows_of(readings).merged(min(width_ms, 1000)).merged(width_ms), readings, width_ms)


def test_the_pyramid_has_each_reading_once_on_each_level_and_sums_any_range_exactly():
    with temporary_database() as database:

        @given(
            READINGS, READINGS, st.integers(-DAY_MS, 40 * DAY_MS) | st.integers(0, 200_000), st.integers(0, 40 * DAY_MS)
        )
        def check(early, late, from_ms, length_ms):
            database.clear()
            with database.transaction() as db:
                for readings in (early, late):
                    pyramid.add(db, rows_of(readings))
                for level, width_ms in enumerate(pyramid.WIDTHS_MS):
                    assert_stand_for(pyramid.read(db, level, [0, 1, 2], Range(), 1), early + late, width_ms)
                span = Range(from_ms, from_ms + length_ms)
                inside = [each for each in early + late if span.from_ms <= each[2] <= span.to_ms]
                assert sum(ms for *_, ms in pyramid.time_in_modes(db, None, span)) == len(inside)
                assert sum(ms for *_, ms in pyramid.time_in_modes(db, [1], span)) == sum(
                    each[0] == 1 for each in inside
                )

        check()
