from array import array

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from argand.engine.layout import conform, table_of
from argand.readings.batch import Batch
from argand.readings.reading import Layout, Line, Offset, Reading

NUMBERS, ITEMS = st.integers(0, 2**62), st.none() | st.integers(0, 1000)
LAYOUTS = st.builds(
    lambda names, is_complex: Layout.shared(len(names), tuple(names), is_complex),
    st.lists(st.sampled_from("abcd"), min_size=1, unique=True),
    st.booleans(),
)


@st.composite
def readings(draw):
    layout = draw(LAYOUTS)
    values = draw(st.lists(st.floats(-1e9, 1e9), min_size=layout.width, max_size=layout.width))
    return Reading(
        layout,
        array("d", values),
        draw(st.none() | st.text() | st.integers()),
        draw(st.none() | st.text()),
        draw(st.none() | st.integers(-(2**50), 2**50)),
        draw(st.builds(Line, NUMBERS, ITEMS) | st.builds(Offset, st.integers(0, 99), NUMBERS, ITEMS)),
    )


@given(st.lists(readings(), min_size=1, max_size=8), st.data())
def test_any_rows_of_a_batch_give_back_their_readings(originals, data):
    rows = data.draw(st.lists(st.integers(0, len(originals) - 1)))
    part = Batch.of(originals).take(np.array(rows, int))
    values = [array("d", part.values(row)) for row in range(len(part))]
    columns = part.layouts, values, part.ids, part.keys, part.timestamps(), part.sources.tolist()
    assert list(map(Reading, *columns)) == [originals[row] for row in rows]
    assert part.positions.tolist() == rows


@given(st.lists(readings(), min_size=1, max_size=8), st.booleans())
def test_a_table_has_each_reading_as_it_would_be_arranged_alone(originals, may_be_real):
    for reading in originals[::2]:
        if reading.layout.count > 1 and not reading.layout.is_complex:
            reading.values[0] = np.nan
    is_real = may_be_real and not any(reading.layout.is_complex for reading in originals)
    wanted = Layout.shared(4, ("d", "b", "c", "a"), not is_real)
    expected = [conform(reading.values, reading.layout, wanted) for reading in originals]
    np.testing.assert_array_equal(table_of(Batch.of(originals), wanted), expected)
