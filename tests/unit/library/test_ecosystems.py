"""`StreamMap` under scikit-learn's and River's own checks, and in their pipelines."""

import random
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from river import checks, compose, linear_model, preprocessing
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from argand import StreamMap
from tests.support import blobs

ROWS = blobs(1500)
FRAME = pd.DataFrame(ROWS, columns=["d", "c", "b", "a"], index=range(100, 1600))

with warnings.catch_warnings(action="ignore"):  # It warns that the class does not derive from its BaseEstimator.
    SKLEARN_CHECKS = [
        check
        for _, check in estimator_checks.estimator_checks_generator(StreamMap())
        if check.func.__name__ != "check_complex_data"  # It demands that complex input be refused.
    ]
RIVER_CHECKS = [
    check for check in checks.yield_checks(StreamMap()) if check.__name__ not in StreamMap()._unit_test_skips()
]


@pytest.mark.parametrize("check", SKLEARN_CHECKS, ids=lambda check: check.func.__name__)
def test_scikit_learns_checks(check):
    check(StreamMap())


@pytest.mark.parametrize("check", RIVER_CHECKS, ids=lambda check: check.__name__)
def test_rivers_checks(check):
    random.seed(0)
    check(StreamMap())


def test_fit_starts_afresh_and_partial_fit_continues():
    streamed, fitted, in_parts = StreamMap(), StreamMap().fit(-ROWS).fit(ROWS), StreamMap()
    streamed.learn_many(ROWS)
    for part in np.array_split(ROWS, 7):
        in_parts.partial_fit(part)
    for model in (fitted, in_parts):
        assert np.array_equal(model.transform(ROWS), streamed.transform_many(ROWS))
        assert np.array_equal(model.predict(ROWS), streamed.predict_many(ROWS))


def test_a_short_table_has_clusters():
    X, species = load_iris(return_X_y=True)
    clusters = StreamMap().fit_predict(X)
    (setosa,) = set(clusters[species == 0]) - {-1}
    assert setosa not in clusters[species > 0]


def test_columns_match_by_name_or_else_by_position():
    model = StreamMap().fit(FRAME)
    assert list(model.feature_names_in_) == ["d", "c", "b", "a"]
    for same in (ROWS, ROWS.tolist(), FRAME[["a", "b", "c", "d"]], FRAME.to_dict("records")):
        assert np.array_equal(model.transform(same), model.transform(FRAME))
    with pytest.raises(ValueError, match="X has 3 features"):
        model.transform(FRAME[["a", "b", "c"]])
    with pytest.raises(ValueError, match="no sensor 'A'"):
        model.partial_fit(FRAME.rename(columns={"a": "A"}))


def test_an_array_is_refused_if_the_order_of_the_columns_is_not_known(tmp_path):
    StreamMap().fit(FRAME).save(tmp_path / "map")
    with pytest.raises(ValueError, match="4 named features"):
        StreamMap.load(tmp_path / "map").predict(ROWS)


def test_a_generator_is_read_once():
    assert np.array_equal(StreamMap().fit_transform(row for row in ROWS), StreamMap().fit_transform(ROWS))
    assert np.array_equal(StreamMap().fit_predict(row for row in ROWS), StreamMap().fit(ROWS).predict(ROWS))


@pytest.mark.parametrize(
    "name",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
        "check_clusterer_compute_labels_predict",
    ],
)
def test_scikit_learns_optional_checks(name):
    getattr(estimator_checks, name)("StreamMap", StreamMap())


def test_in_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), StreamMap(), LogisticRegression())
    search = GridSearchCV(pipeline, {"streammap__seed": [1, 2]}, cv=2).fit(ROWS, StreamMap().fit_predict(ROWS))
    assert search.best_score_ > 0.95
    assert search.best_estimator_["streammap"].seed == search.best_params_["streammap__seed"]


def test_a_pipeline_can_ask_for_frames():
    pipeline = sklearn.clone(make_pipeline(StandardScaler(), StreamMap()).set_output(transform="pandas"))
    places = pipeline.fit_transform(FRAME)
    assert list(places.columns) == list(pipeline.get_feature_names_out()) == ["re", "im"]
    assert places.index.equals(FRAME.index)
    with sklearn.config_context(transform_output="polars"):
        assert isinstance(StreamMap().fit_transform(ROWS), pl.DataFrame)


@pytest.mark.parametrize("frame", [FRAME, pl.from_pandas(FRAME)], ids=["pandas", "polars"])
def test_river_pipelines_learn_from_tables(frame):
    alone = StreamMap().fit(frame)
    last = compose.Select("a", "b", "c", "d") | StreamMap()
    last.learn_many(frame)
    assert type(last.transform_many(frame)) is type(frame)
    assert np.array_equal(last.transform_many(frame), alone.transform(frame))
    assert np.array_equal(last.predict_many(frame), alone.predict(frame))

    first = StreamMap() | preprocessing.StandardScaler() | linear_model.LinearRegression()
    first.learn_many(frame, frame["a"])
    assert set(first[-1].weights) == {"re", "im"}
    assert "StreamMap" in first._repr_html_()
