"""`StreamMap` is the map that the service runs, with River's and scikit-learn's verbs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from argand.engine.profiles import Profile
from argand.engine.state.compatibility import stored_model
from argand.engine.state.snapshot import CheckpointError
from argand.engine.view import MapView
from argand.library import frames
from argand.library.conventions import Estimator
from argand.library.inputs import Features, Table, TableLike, check_names, read
from argand.library.learner import Learner
from argand.library.options import settings_from
from argand.model.settings import ModelSettings
from argand.readings.reading import Layout
from argand.storage import read_checkpoint, write_checkpoint

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DEFAULTS = ModelSettings()
COORDINATES = ("re", "im")
# A map has no clusters during its warm-up, and still finds new ones soon after. `fit` learns at least this many rows.
FEWEST_READINGS = 1000


@dataclass(kw_only=True, eq=False, repr=False)
class StreamMap(Estimator):
    """Learns a 2-D map and its clusters from a stream, one reading at a time.

    A reading is a dict or a sequence of numbers, real or complex. None, NaN and pandas' NA are unknown. A table is
    a 2-D array, a pandas or Polars frame, or a list of readings. Bad input raises ValueError.

    The settings are the model options of `argand map`. As in scikit-learn, they are checked when they are first used.

    >>> model = StreamMap(seed=1)
    >>> model.learn_one({"vibration": 2.4, "pressure": 101325})
    >>> sorted(model.transform_one({"pressure": 101400, "vibration": 2.5}))
    ['im', 're']
    """

    seed: int = DEFAULTS.seed
    window: int | None = DEFAULTS.window
    detail: float = DEFAULTS.detail
    warm_up: int | str | None = DEFAULTS.warm_up
    sensitivity: float = DEFAULTS.sensitivity
    context: Sequence[str] = DEFAULTS.context
    total: Sequence[str] = DEFAULTS.total
    angle: Sequence[str] = DEFAULTS.angle
    level: Sequence[str] = DEFAULTS.level
    rule: Literal["lateral", "snap", "kohonen"] = DEFAULTS.rule
    neuron: Literal["quadratic", "linear"] = DEFAULTS.neuron
    grid_spacing: float = DEFAULTS.grid_spacing
    grid_limit: float = DEFAULTS.grid_limit

    def __post_init__(self) -> None:
        super().__post_init__()
        self._learner: Learner | None = None
        self._fitted_columns: Layout | None = None  # The first table that `fit` or `partial_fit` took had these.

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in ModelSettings.model_fields:
            self._has_new_settings = True

    # River's verbs

    def learn_one(self, x: Features) -> None:
        self._ready().learn_reading(*read(x))

    def transform_one(self, x: Features) -> dict[str, float]:
        """Return the reading's place on the map."""
        placed = self._ready().locate(Table(None, [x]))
        return {"re": float(placed.re[0]), "im": float(placed.im[0])}

    def predict_one(self, x: Features) -> int | None:
        """Return the reading's cluster, or None if it belongs to none."""
        cluster = int(self._ready().locate(Table(None, [x])).cluster[0])
        return None if cluster < 0 else cluster

    def score_one(self, x: Features) -> float:
        """Return the novelty that the reading would get next. Higher is stranger, and 1 is the alarm level."""
        return float(self._ready().score(Table(None, [x]))[0])

    def learn_many(self, X: TableLike) -> None:
        """Learn each row in turn, as `learn_one` would but far faster."""
        self._ready().learn_table(Table.of(X))

    def transform_many(self, X: TableLike) -> Any:
        """Return each reading's `re` and `im`: as a frame if `X` is a frame, and otherwise as an array."""
        places, library = self._places(Table.of(X)), frames.library_of(X)
        return frames.frame_of(places, COORDINATES, library, like=X) if library else places

    def predict_many(self, X: TableLike) -> NDArray[np.int64]:
        """Return each reading's cluster, or −1 for none."""
        return self._ready().locate(Table.of(X)).cluster

    def score_many(self, X: TableLike) -> NDArray[np.float64]:
        """Return the novelty that each reading would get if it came next."""
        return self._ready().score(Table.of(X))

    # scikit-learn's verbs

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Forget what was learned, and learn the rows in order. A short table is repeated until the map has settled."""
        table, learner = _not_empty(Table.of(X)), Learner(self.settings)
        for _ in range(0, FEWEST_READINGS, len(table.rows)):
            learner.learn_table(table)
        self._learner, self._has_new_settings, self._fitted_columns = learner, False, table.reading(0)[0]
        self.labels_ = learner.locate(table).cluster
        return self

    def partial_fit(self, X: TableLike, y: object = None) -> Self:
        """Learn the rows once, in order, on top of what was learned before."""
        table = _not_empty(Table.of(X))
        if self.__sklearn_is_fitted__():
            self._ready().learn_table(self._with_fitted_columns(table))
        else:
            self._ready().learn_table(table)
            self._fitted_columns = table.reading(0)[0]
        return self

    def transform(self, X: TableLike) -> Any:
        """Return each reading's `re` and `im`, as an array unless `set_output` asks for a frame."""
        places, library = self._places(self._with_fitted_columns(Table.of(X))), self._output_library()
        return places if library == "default" else frames.frame_of(places, COORDINATES, library, like=X)

    def predict(self, X: TableLike) -> NDArray[np.int64]:
        """Return each reading's cluster, or −1 for none."""
        return self._ready().locate(self._with_fitted_columns(Table.of(X))).cluster

    def fit_transform(self, X: TableLike, y: object = None) -> Any:
        X = list(X) if isinstance(X, Iterator) else X
        return self.fit(X).transform(X)

    def fit_predict(self, X: TableLike, y: object = None) -> NDArray[np.int64]:
        return self.fit(X).labels_

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> NDArray[np.object_]:
        columns = self._columns()
        if input_features is not None and columns.names and tuple(input_features) != columns.names:
            raise ValueError("input_features is not equal to feature_names_in_")
        if input_features is not None and len(input_features) != columns.count:
            raise ValueError(f"input_features should have length equal to the number of features, {columns.count}")
        return np.array(COORDINATES, object)

    @property
    def n_features_in_(self) -> int:
        if not self.__sklearn_is_fitted__():
            raise AttributeError("n_features_in_ is set once the map has learned")
        return self._columns().count

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if not self.__sklearn_is_fitted__() or self._columns().names is None:
            raise AttributeError("feature_names_in_ is set once the map has learned from named sensors")
        return np.array(self._columns().names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self._learner and self._learner.map())

    # Argand's own

    @property
    def settings(self) -> ModelSettings:
        return settings_from(ModelSettings, self.get_params())

    @property
    def clusters(self) -> list[Profile]:
        """The profile of each cluster, in the sensors' own units."""
        learned = self._ready().map()
        return learned.profiles() if learned else []

    def plot(self, X: TableLike | None = None, color: Sequence[Any] | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the readings on the map with Matplotlib, and mark the centre of each cluster with its id.

        With no readings, this draws the map's landmarks, which are its own typical readings. The points are coloured
        by cluster, or by `color`, which has a label or a number for each reading.
        """
        from argand.offline.plot import draw_on_pyplot

        learned = self._fitted_map()
        placed = (
            learned.locate_landmarks() if X is None else self._ready().locate(self._with_fitted_columns(Table.of(X)))
        )
        clusters = [None if cluster < 0 else cluster for cluster in placed.cluster.tolist()]
        return draw_on_pyplot(ax, learned, self.grid_limit, np.column_stack([placed.re, placed.im]), clusters, color)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a checkpoint atomically, in the format of `argand map --checkpoint`."""
        write_checkpoint(Path(path), self._ready().snapshot())

    @classmethod
    def load(cls, path: str | PathLike[str], key: str | None = None, **settings: Any) -> Self:
        """Open a checkpoint with the settings that made it, or raise `CheckpointError`.

        If it has several machines, `key` says which of them the stream continues. `settings` may change `detail` and
        the settings of alarms. The stored `warm_up` described the stored history, so it is not applied again.
        """
        snapshot = read_checkpoint(Path(path))
        model = cls(**stored_model(snapshot.settings).model_dump()).set_params(**{"warm_up": None} | settings)
        model._learner, model._has_new_settings = Learner.from_checkpoint(snapshot, model.settings, key), False
        return model

    def _ready(self) -> Learner:
        """Return the learner, after checking and applying any settings that have been set since the last call."""
        if self._learner and not self._has_new_settings:
            return self._learner
        if self._learner and self._learner.map():
            try:
                self._learner.reconfigure(self.settings)
            except CheckpointError as error:
                raise ValueError(f"the map cannot continue, because {error}. Call fit to start a new one") from None
        else:
            self._learner = Learner(self.settings)
        self._has_new_settings = False
        return self._learner

    def _fitted_map(self) -> MapView:
        if learned := self._ready().map():
            return learned
        raise self._not_fitted()

    def _columns(self) -> Layout:
        return self._fitted_columns or self._fitted_map().layout

    def _with_fitted_columns(self, table: Table) -> Table:
        """Check a table against the columns that were fitted. If either has no names, columns match by position."""
        columns = self._columns()
        if not len(table.rows):
            return table
        first = table.rows[0]
        if hasattr(first, "keys"):  # Readings that are dicts name their own sensors.
            return table
        given = table.real_layout or table.reading(0)[0]
        if given.count != columns.count:
            raise ValueError(
                f"X has {given.count} features, but StreamMap is expecting {columns.count} features as input"
            )
        check_names(given, columns)
        # Without `fit`, the order in which the columns came is not known, so names cannot be given to an array.
        if (table.names and columns.names) or not self._fitted_columns:
            return table
        return Table(columns.names, table.rows)

    def _places(self, table: Table) -> NDArray[np.float64]:
        placed = self._ready().locate(table)
        return np.column_stack([placed.re, placed.im])


def _not_empty(table: Table) -> Table:
    if not len(table.rows):
        raise ValueError("X has no rows to learn from")
    if table.real_layout and not table.real_layout.count:
        raise ValueError(f"X has 0 feature(s) (shape={table.rows.shape}) while a minimum of 1 is required.")
    return table
