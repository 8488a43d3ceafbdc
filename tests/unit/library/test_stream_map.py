import math
import pickle
import subprocess
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import preprocessing

from argand import CheckpointError, StreamMap
from argand.engine.engine import Engine
from argand.engine.settings import EngineSettings
from argand.engine.state.codec import seal
from argand.model.settings import ModelSettings
from argand.storage import read_checkpoint, write_checkpoint
from tests.support import blobs, json_lines, readings_of, run_argand, write_csv

ROWS = blobs(1500)
DICTS = [{f"s{j}": value for j, value in enumerate(row)} for row in ROWS.tolist()]


@pytest.fixture(scope="module")
def trained():
    model = StreamMap()
    model.learn_many(ROWS)
    return model


def test_dicts_arrays_and_batches_agree(trained):
    for readings in (DICTS, ROWS, ROWS.tolist()):
        model = StreamMap()
        for x in readings:
            model.learn_one(x)
        assert np.array_equal(model.transform_many(readings), trained.transform_many(ROWS))
        assert list(model.transform_one(readings[7]).values()) == trained.transform_many(ROWS)[7].tolist()
        assert model.predict_one(readings[7]) == trained.predict_many(ROWS)[7]


def test_it_gives_what_the_command_gives_and_they_share_checkpoints(tmp_path):
    checkpoint = tmp_path / "map.argand"
    published = json_lines(run_argand("map", write_csv(tmp_path / "all.csv", ROWS)).stdout)
    model = StreamMap()
    model.learn_many(DICTS[:500])
    model.save(checkpoint)
    run_argand("map", write_csv(tmp_path / "part.csv", ROWS[500:1000]), "--checkpoint", checkpoint)
    model = StreamMap.load(checkpoint)
    for x, result in zip(DICTS[1000:], published[1000:], strict=True):
        assert model.transform_one(x) == {"re": result["re"], "im": result["im"]}
        assert model.predict_one(x) == result["cluster"]
        assert model.score_one(x) == pytest.approx(result["novelty"], abs=1e-4)
        model.learn_one(x)


def test_inside_a_river_pipeline():
    pipeline = preprocessing.StandardScaler() | StreamMap()
    for x in DICTS:
        pipeline.learn_one(x)
    assert set(pipeline.transform_one(DICTS[0])) == {"re", "im"}
    assert len({pipeline.predict_one(x) for x in DICTS} - {None}) == 3
    assert pipeline.clone().predict_one(DICTS[0]) is None


def test_profiles_are_in_the_users_units():
    random, model = np.random.default_rng(0), StreamMap()
    for is_on in random.random(3000) < 0.3:
        model.learn_one({"pascals": random.normal(5e5 if is_on else 1e5, 5e3), "g": random.normal(0.02, 0.001)})
    off, on = sorted(model.clusters, key=lambda cluster: cluster.centre["pascals"])
    assert (off.size, on.size) == pytest.approx((2100, 900), rel=0.1)
    assert on.centre == pytest.approx({"pascals": 5e5, "g": 0.02}, rel=0.01)
    assert on.spread == pytest.approx({"pascals": 5e3, "g": 0.001}, rel=0.15)
    assert [(d.sensor, d.contrast > 0) for d in on.set_apart_by] == [("pascals", True)]


def test_none_and_nan_are_unknown(trained):
    assert trained.transform_one([1, None, 3, 4]) == trained.transform_one(np.array([1, math.nan, 3, 4]))


@pytest.mark.parametrize("kind", [np.complex64, np.complex128])
def test_complex_readings_keep_their_imaginary_parts(kind):
    rows = (1 + 1j * blobs(1000)).astype(kind)
    for readings in (rows, [list(row) for row in rows]):
        model = StreamMap()
        model.learn_many(readings)
        assert len(set(model.predict_many(readings)) - {-1}) == 3


@pytest.mark.parametrize("learned", [1, 100])
@pytest.mark.parametrize(
    ("x", "cause"), [([1, 2], "list of 4"), ([1, 2, math.inf, 4], "inf"), ([1, "a", 3, 4], "'a'"), ([0] * 4097, "4096")]
)
def test_bad_input_is_raised_and_changes_nothing(learned, x, cause):
    model = StreamMap()
    model.learn_many(ROWS[:learned])
    before = model.transform_many(ROWS)
    with pytest.raises(ValueError, match=cause):
        model.learn_one(x)
    assert np.array_equal(model.transform_many(ROWS), before)


def test_before_any_learning():
    assert (StreamMap().predict_one([1.0]), StreamMap().clusters) == (None, [])


def test_a_damaged_file_is_refused(trained, tmp_path):
    trained.save(tmp_path / "map")
    (tmp_path / "map").write_bytes((tmp_path / "map").read_bytes()[:-9])
    with pytest.raises(CheckpointError, match="damaged"):
        StreamMap.load(tmp_path / "map")


def test_the_library_and_the_command_store_the_same_bits(tmp_path):
    model = StreamMap()
    model.learn_many(DICTS)
    model.save(tmp_path / "here")
    run_argand("map", write_csv(tmp_path / "all.csv", ROWS), "--checkpoint", tmp_path / "there")
    here, there = (read_checkpoint(tmp_path / name).maps[""].maps[0].arrays for name in ("here", "there"))
    assert here == there


@pytest.mark.parametrize(
    "ask",
    [
        lambda model: model.transform_many(ROWS).tolist(),
        lambda model: model.score_many(ROWS).tolist(),
        lambda model: model.clusters,
        lambda model: model.clone(include_attributes=True).transform_many(ROWS).tolist(),
    ],
)
def test_every_question_sees_every_reading_learned_before_it(trained, ask):
    model = StreamMap()
    for part in np.array_split(ROWS, [500, 1000]):
        model.learn_many(part[:100])
        for x in part[100:]:
            model.learn_one(x)
    assert ask(model) == ask(trained)


def keyed_checkpoint(path, map_per, keys):
    engine = Engine(ModelSettings(), EngineSettings(map_per=map_per))
    for seed, key in enumerate(keys):
        engine.process(readings_of(blobs(600, 3, seed), key))
    write_checkpoint(path, engine.snapshot())
    return engine


@pytest.mark.parametrize(
    ("map_per", "keys", "key"),
    [("key", ["fan", "pump"], "pump"), ("topic", ["fan", "pump"], "pump"), ("topic", ["pump"], None)],
)
def test_a_loaded_machine_scores_and_learns_as_it_would_in_the_engine(tmp_path, map_per, keys, key):
    engine, model = keyed_checkpoint(tmp_path / "map", map_per, keys), StreamMap.load(tmp_path / "map", key)
    for row in [*blobs(20, 3, len(keys) - 1), np.full(3, 1e6)]:
        (result,) = engine.process(readings_of(row[None], "pump")).outcomes
        assert model.score_one(row) == pytest.approx(result.novelty, abs=1e-4)
        model.learn_one(row)
    assert result.novelty > 1
    model.save(tmp_path / "again")
    assert (
        StreamMap.load(tmp_path / "again", "pump").score_one(row)
        == model.clone(include_attributes=True).score_one(row)
        > 1
    )


@pytest.mark.parametrize("map_per", ["topic", "key"])
def test_an_unknown_key_is_refused(tmp_path, map_per):
    keyed_checkpoint(tmp_path / "map", map_per, ["pump"])
    with pytest.raises(CheckpointError, match=r"'fan'; its keys include \['pump'\]"):
        StreamMap.load(tmp_path / "map", "fan")


@pytest.mark.parametrize("verb", ["learn", "transform", "predict", "score"])
def test_a_table_refuses_the_blank_row_that_a_single_call_refuses(trained, verb):
    model, blank = trained.clone(include_attributes=True), np.full(4, math.nan)
    for call, x in ((f"{verb}_one", blank), (f"{verb}_many", np.array([ROWS[0], blank]))):
        with pytest.raises(ValueError, match="no feature values"):
            getattr(model, call)(x)
    assert model.clusters == trained.clusters


def test_tables_leave_the_state_that_the_engine_would_have(tmp_path):
    model, engine = StreamMap(), Engine(ModelSettings())
    model.learn_many(ROWS)
    model.save(tmp_path / "map")
    engine.process(readings_of(ROWS))
    assert read_checkpoint(tmp_path / "map").maps[""].maps[0].changes
    assert (tmp_path / "map").read_bytes() == seal(engine.snapshot())


@pytest.fixture(scope="module")
def named():
    model = StreamMap()
    model.learn_many(DICTS)
    return model


def test_pandas_na_and_masked_values_are_unknown(named, trained):
    unknown = named.transform_one(DICTS[0] | {"s1": None})
    assert unknown != named.transform_one(DICTS[0] | {"s1": 0})
    frame = pd.DataFrame([DICTS[0] | {"s1": pd.NA}])
    assert named.transform_one(DICTS[0] | {"s1": pd.NA}) == named.transform_one(frame.iloc[0]) == unknown
    for table in (frame, frame.astype("Float64"), pl.DataFrame([DICTS[0] | {"s1": None}])):
        assert np.asarray(named.transform_many(table)).tolist() == [list(unknown.values())]
    masked = np.ma.masked_array(ROWS[:1], [[False, True, False, False]])
    assert trained.transform_many(masked).tolist() == [list(unknown.values())]


@pytest.mark.parametrize("verb", ["transform", "predict", "score"])
def test_a_misspelt_sensor_is_named(named, verb):
    misspelt = {name.replace("s1", "S1"): value for name, value in DICTS[0].items()}
    for call, x in ((f"{verb}_one", misspelt), (f"{verb}_many", pd.DataFrame([misspelt]))):
        with pytest.raises(ValueError, match="has no sensor 'S1', and the reading lacks 's1'"):
            getattr(named, call)(x)


def test_an_extra_sensor_alone_or_an_absent_one_alone_is_accepted(named):
    assert named.transform_one(DICTS[0] | {"spare": 7}) == named.transform_one(DICTS[0])
    without = {name: value for name, value in DICTS[0].items() if name != "s1"}
    assert named.transform_one(without) == named.transform_one(without | {"s1": None, "spare": 7})


def test_only_a_young_map_takes_a_reading_with_none_of_its_sensors(named):
    young = StreamMap()
    for x in ({"a": 1}, {"b": 2}, {"b": 3}):
        young.learn_one(x)
    assert list(young.feature_names_in_) == ["a", "b"]
    with pytest.raises(ValueError, match="no value for any of the map's"):
        named.clone(include_attributes=True).learn_one({"b": 2})


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("value", ["pump-1", datetime(2026, 1, 1)])
def test_a_column_that_holds_no_numbers_is_named(library, value):
    with pytest.raises(ValueError, match="feature 'other'"):
        StreamMap().learn_many(library.DataFrame({"vib": [1.0, 2.0], "other": [value] * 2}))


@pytest.mark.parametrize("settings", [{}, {"window": 8}, {"rule": "kohonen"}])
def test_a_pickled_map_continues_as_the_original_does(settings):
    model = StreamMap(**settings)
    for x in DICTS[:700]:
        model.learn_one(x)
    restored = pickle.loads(pickle.dumps(model))
    for each in (model, restored):
        each.learn_many(DICTS[700:])
    assert np.array_equal(restored.transform_many(DICTS), model.transform_many(DICTS))
    assert np.array_equal(restored.score_many(DICTS), model.score_many(DICTS))


def test_a_new_setting_applies_to_a_map_that_has_learned(trained):
    model = trained.clone(include_attributes=True)
    model.sensitivity = 2
    assert model.score_one(ROWS[0] + 50) > trained.score_one(ROWS[0] + 50)
    with pytest.raises(ValueError, match=r"seed 0 \(now 1\).*Call fit"):
        model.set_params(seed=1).learn_one(ROWS[0])
    assert np.array_equal(model.fit(ROWS).transform(ROWS), StreamMap(seed=1).fit_transform(ROWS))


def test_the_settings_are_the_models_and_are_checked_on_first_use():
    assert StreamMap().get_params() == ModelSettings().model_dump()
    assert StreamMap(context="weather", warm_up=500).settings == ModelSettings(context=["weather"], warm_up="500")
    with pytest.raises(ValueError, match=r"^rule: .*'lateral'"):
        StreamMap(rule="best").learn_one([1, 2])


@pytest.mark.parametrize("form", [np.array, list])
def test_a_table_with_a_bad_value_names_its_row_and_teaches_nothing(form):
    rows, model = ROWS.copy(), StreamMap()
    rows[1200, 2] = math.inf
    with pytest.raises(ValueError, match="position 1200: feature 2: inf"):
        model.learn_many(form(rows))
    assert not hasattr(model, "n_features_in_")


def test_a_context_that_names_no_sensor_is_warned_of():
    with pytest.warns(UserWarning, match="'S1' is no sensor"):
        StreamMap(context="S1", warm_up=np.int64(100)).fit(DICTS)


def test_the_library_loads_nothing_that_it_does_not_need():
    code = "import sys, argand; argand.StreamMap().fit([[1, 2], [3, 4]] * 500); argand.map_table; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "argand.library.tables" in loaded
    assert not {"aiohttp", "aiokafka", "matplotlib", "pandas", "polars", "river", "sklearn"} & set(loaded)
