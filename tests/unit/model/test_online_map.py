"""Checks that every rule must pass."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from argand.model.map.state import MAP, SENSOR, STORED_MAP, STORED_SENSOR
from argand.model.settings import MAX_FEATURES, MAX_SNAP_FEATURES
from tests.unit.model.streams import Machine, assert_same_state, new_map, points, table

MODELS = [{"rule": rule, "neuron": neuron} for rule in ("lateral", "snap") for neuron in ("quadratic", "linear")]
every_rule = pytest.mark.parametrize(
    "model", [*MODELS, {"rule": "kohonen"}], ids=lambda model: "-".join(model.values())
)
HOSTILE = [0.0, 5e-324, 1e-200, 1.0, -1e6, 1e150, -1e200, sys.float_info.max, np.inf, -np.inf, np.nan]


def rough_rows(count: int) -> np.ndarray:
    machine = Machine(4, 6)
    rows = machine.rows(count)
    rows[machine.random.random(rows.shape) < 0.05] = np.nan
    rows[::97, 2], rows[::211] = 1e9, np.nan
    return rows


@every_rule
@pytest.mark.parametrize("is_complex", [False, True])
def test_a_batch_equals_single_rows(model: dict[str, str], is_complex: bool) -> None:
    rows = rough_rows(4000)
    whole, single = (new_map(3 if is_complex else 6, is_complex, **model) for _ in range(2))
    batch, one_by_one = whole.step(rows), [single.step(row[None]) for row in rows]
    assert table(batch).tobytes() == np.hstack([table(placed) for placed in one_by_one]).tobytes()
    assert batch.changes == [(i, change) for i, placed in enumerate(one_by_one) for _, change in placed.changes] != []
    assert_same_state(whole, single)


@every_rule
@settings(derandomize=True, deadline=None, max_examples=25)
@given(cut=st.integers(0, 4000))
def test_restore_is_exact(model: dict[str, str], cut: int) -> None:
    rows = rough_rows(4000)
    original, restored = new_map(6, **model), new_map(6, **model)
    original.step(rows[:cut])
    saved = original.state()
    expected = table(original.step(rows[cut:]))
    restored.step(-rows[:700])  # none of this may survive
    restored.restore(saved)
    assert table(restored.step(rows[cut:])).tobytes() == expected.tobytes()
    assert_same_state(original, restored)


@every_rule
@pytest.mark.parametrize("seen", [0, 1, 399, 400, 3000])
def test_locate_foretells_step_and_changes_nothing(model: dict[str, str], seen: int) -> None:
    rows = rough_rows(3500)
    asked, left_alone = new_map(6, **model), new_map(6, **model)
    asked.step(rows[:seen])
    left_alone.step(rows[:seen])
    located = table(asked.locate(rows[seen:]))
    asked.clusters()
    assert_same_state(asked, left_alone)
    stepped = table(asked.step(rows[seen:]))
    np.testing.assert_array_equal(stepped, table(left_alone.step(rows[seen:])))
    np.testing.assert_array_equal(located[:, 0], stepped[:, 0])


@every_rule
@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    palette=arrays(float, st.tuples(st.integers(1, 8), st.sampled_from([2, 4, 14])), elements=st.sampled_from(HOSTILE)),
    share=st.sampled_from([0.01, 0.5, 1.0]),
    is_complex=st.booleans(),
    start=st.sampled_from([0, 200, 1000]),
)
def test_no_input_breaks_the_weights(
    model: dict[str, str], palette: np.ndarray, share: float, is_complex: bool, start: int
) -> None:
    machine = Machine(3, palette.shape[1])
    rows = machine.rows(2500)
    hit = start + np.flatnonzero(machine.random.random(1000) < share)
    rows[hit] = machine.random.choice(palette, len(hit))
    online_map = new_map(palette.shape[1] // (1 + is_complex), is_complex, **model)
    assert np.isfinite(table(online_map.step(rows))).all()
    for profile in online_map.clusters():
        assert np.isfinite([*profile.contrast, profile.re, profile.im]).all()
        assert not np.isinf([profile.centre, profile.spread]).any()
    for name, array in online_map.state().items():
        assert np.isfinite(array).all() or name == "landmark_means", name


@every_rule
def test_exactly_the_first_400_readings_are_warming(model: dict[str, str]) -> None:
    assert new_map(6, **model).step(rough_rows(500)).warming.tolist() == [True] * 400 + [False] * 100


@every_rule
def test_the_seed_matters(model: dict[str, str]) -> None:
    first, second = (points(new_map(6, seed=seed, **model).step(rough_rows(1000))) for seed in (0, 1))
    assert (first != second).mean() > 0.9


@every_rule
def test_the_widest_complex_input_works(model: dict[str, str]) -> None:
    features = MAX_SNAP_FEATURES if model["rule"] == "snap" else MAX_FEATURES
    placed = new_map(features, True, **model).step(Machine(2, 2 * features).rows(20))
    assert np.isfinite(table(placed)).all()
    assert len(set(points(placed))) > 1


@pytest.mark.parametrize("model", [{}, {"neuron": "linear"}, {"rule": "kohonen"}], ids=str)
def test_modes_fall_apart_on_the_plane(model: dict[str, str]) -> None:
    """The paper's rule does not promise this: its map is mostly the one that it started with."""
    machine, online_map = Machine(3, 16), new_map(16, **model)
    online_map.step(machine.rows(3000))
    assert machine.separation(online_map) > 0.95


@every_rule
def test_only_the_papers_quadratic_neuron_has_a_field_of_values(model: dict[str, str]) -> None:
    assert (new_map(3, **model).field_weights() is not None) == (model == {"rule": "snap", "neuron": "quadratic"})


def test_the_kohonen_rule_refuses_the_linear_neuron() -> None:
    with pytest.raises(ValueError, match="the linear neuron needs the 'lateral' or 'snap' rule"):
        new_map(3, rule="kohonen", neuron="linear")


@every_rule
def test_state_is_small_and_does_not_grow(model: dict[str, str]) -> None:
    online_map = new_map(16, **model)
    size = sum(array.nbytes for array in online_map.state().values())
    online_map.step(Machine(5, 16).rows(5000))
    assert sum(array.nbytes for array in online_map.state().values()) == size
    assert size - online_map.state()["published_rule_weights"].nbytes < 130_000
    assert online_map.state()["published_rule_weights"].nbytes <= (0 if model["rule"] == "lateral" else 144 * 16 * 8)


def test_wrong_shapes_are_refused() -> None:
    for features in (0, MAX_FEATURES + 1):
        with pytest.raises(ValueError, match="1 to 4096 features"):
            new_map(features)
    with pytest.raises(ValueError, match="rows of 6 values"):
        new_map(3, is_complex=True).step(np.zeros((1, 3)))
    with pytest.raises(ValueError, match="shape"):
        new_map(3).restore(new_map(4).state())
    with pytest.raises(ValueError, match="readings_learned"):
        new_map(3).restore({})


def test_settings_load_no_numerical_library() -> None:
    code = "import sys, argand.model.settings; print({'numpy', 'numba'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_every_lasting_field_is_stored() -> None:
    lasting = set(MAP.names) - {"config", "work", "change_log"}
    assert set(STORED_MAP.values()) == {(record, field) for record in lasting for field in MAP[record].names}
    assert set(STORED_SENSOR.values()) == set(SENSOR.names) - {"is_paired"}
