"""`StreamMap`: the map that the service runs, with River's verbs."""

import cmath
import math
import sys
from array import array
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from argand.engine.engine import Engine
from argand.engine.layout import are_alike, as_matrix, conform, in_order, origins
from argand.engine.profiles import Profile
from argand.engine.roster import SETTLED
from argand.engine.settings import WHOLE_TOPIC, EngineSettings
from argand.engine.state.compatibility import check_settings, stored_model
from argand.engine.state.snapshot import CheckpointError, StoredMapGroup
from argand.engine.view import MapView
from argand.model.map.online_map import OnlineMap, Placements
from argand.model.settings import MAX_FEATURES, ModelSettings
from argand.readings.features import finite_cells, read_features
from argand.readings.reading import Layout, Line, Reading, Rejected
from argand.readings.values import number_in
from argand.storage import read_checkpoint, write_checkpoint

Features = Mapping[Any, Any] | ArrayLike
Table = Iterable[Features]

MAX_QUEUED = 256
ANY_NUMBER_OF_KEYS = EngineSettings(max_keys=sys.maxsize)


class StreamMap:
    """Learns a 2-D map and its clusters from a stream, one reading at a time.

    A reading is a dict or a sequence of numbers, real or complex. None and NaN are unknown. A table is
    a 2-D array, a DataFrame or a list of readings. Bad input raises ValueError. The settings are the
    model options of `argand map`: `rule`, `seed` and so on.

    >>> model = StreamMap(seed=1)
    >>> model.learn_one({"vibration": 2.4, "pressure": 101325})
    >>> sorted(model.transform_one({"pressure": 101400, "vibration": 2.5}))
    ['im', 're']
    """

    _supervised = False  # River's pipelines ask

    def __init__(self, **settings: Any) -> None:
        self.settings = ModelSettings(**settings)
        self._engine = Engine(self.settings, ANY_NUMBER_OF_KEYS, most_kinds=1)
        self._key: str | None = None  # the machine that the whole stream counts as
        self._learned: MapView | None = None
        self._layout: Layout | None = None  # the map's, which the queued rows have
        self._queued: list[array[float]] = []
        # River's pipelines silently skip a last step that is not one of its transformers.
        if river := sys.modules.get("river.base"):  # Before 0.28, River has a subclass for those that take tables.
            getattr(river, "MiniBatchTransformer", river.Transformer).register(type(self))

    def __repr__(self) -> str:
        return f"StreamMap({', '.join(f'{name}={value!r}' for name, value in self.settings)})"

    def learn_one(self, x: Features) -> None:
        layout, values = _read(x)
        if not self._is_whole(layout):
            self._learn_alone(layout, values)
            return
        self._queued.append(
            values if layout is self._layout or not self._layout else conform(values, layout, self._layout)
        )
        if len(self._queued) == MAX_QUEUED:
            self._flush()

    def transform_one(self, x: Features) -> dict[str, float]:
        """The reading's place on the map."""
        placed = self._locate([x])
        return {"re": float(placed.re[0]), "im": float(placed.im[0])}

    def predict_one(self, x: Features) -> int | None:
        """The reading's cluster, or None where it belongs to none."""
        cluster = int(self._locate([x]).cluster[0])
        return None if cluster < 0 else cluster

    def score_one(self, x: Features) -> float:
        """The novelty that the reading would get if it came next. Higher is stranger, and 1 is the alarm level."""
        return float(self.score_many([x])[0])

    def learn_many(self, X: Table) -> None:
        """The same as `learn_one` on each row in turn, and far faster."""
        names, rows = _split(X)
        if isinstance(rows, np.ndarray) and rows.dtype.kind in "fiub":
            learned = 0
            while learned < len(rows) and not self._is_whole(Layout.shared(rows.shape[1], names, False)):
                self.learn_one(_named(names, rows[learned]))
                learned += 1
            if self._layout and learned < len(rows):
                self._flush().learn_rows(self._layout, _matrix(names, rows[learned:], self._layout), self._key)
            return
        for row in rows:
            self.learn_one(_named(names, row))

    def transform_many(self, X: Table) -> NDArray[np.float64]:
        """A row of (re, im) for each reading."""
        placed = self._locate(X)
        return np.column_stack([placed.re, placed.im])

    def predict_many(self, X: Table) -> NDArray[np.int64]:
        """Each reading's cluster, or −1 for none."""
        return self._locate(X).cluster

    def score_many(self, X: Table) -> NDArray[np.float64]:
        names, rows = _split(X)
        learned = self._map()
        return learned.score(_matrix(names, rows, learned.layout), self._key) if learned else np.zeros(len(rows))

    @property
    def clusters(self) -> list[Profile]:
        return learned.profiles() if (learned := self._map()) else []

    def clone(self, new_params: Mapping[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """A map with the same settings. It has learned nothing, unless `include_attributes` is set."""
        clone = type(self)(**self.settings.model_dump() | dict(new_params or {}))
        if include_attributes and (stored := self._flush().snapshot_map_group(WHOLE_TOPIC)):
            clone._take_up(stored, self._key)
        return clone

    def save(self, path: str | PathLike[str]) -> None:
        """Write a checkpoint atomically, in the format of `argand map --checkpoint`."""
        write_checkpoint(Path(path), self._flush().snapshot())

    @classmethod
    def load(cls, path: str | PathLike[str], key: str | None = None, **settings: Any) -> Self:
        """Open a checkpoint with the settings that made it, or raise `CheckpointError`.

        Where it has several machines, `key` says which one the stream goes on as, and so whose map to open.
        `settings` may change `detail` and those of alarms. The file's `warm_up` was for its own history, so it goes.
        """
        snapshot = read_checkpoint(Path(path))
        model = cls(**stored_model(snapshot.settings).model_dump() | {"warm_up": None} | settings)
        check_settings(snapshot.settings | {"map_per": "topic"}, model.settings, ANY_NUMBER_OF_KEYS)
        if not snapshot.maps:
            return model
        stored = snapshot.maps.get((key or "") if snapshot.settings.get("map_per") == "key" else WHOLE_TOPIC)
        if stored is None or (key and key not in stored.roster.machines):
            keys = [name for each in snapshot.maps.values() for name in each.roster.machines][:5]
            raise CheckpointError(f"it has no map for the key {key!r}; its keys include {keys}")
        keys = list(stored.roster.machines)
        key = keys[0] if len(keys) == 1 else key if key in keys else None
        kind, main = max(
            zip(stored.roster.kinds, stored.maps, strict=True),
            key=lambda both: (both[0].machines.get(key, 0), both[0].readings),
        )
        model._take_up(StoredMapGroup(replace(stored.roster, kinds=[kind]), [main]), key)
        return model

    def _take_up(self, stored: StoredMapGroup, key: str | None) -> None:
        self._engine.restore_map_group(WHOLE_TOPIC, stored)
        self._key = key
        self._note_map()

    def _note_map(self) -> None:
        self._learned = self._engine.view.map_for(self._key)
        self._layout = self._learned.layout if self._learned else None

    def _is_whole(self, layout: Layout) -> bool:
        """Whether a reading has just the map's features, in any order."""
        return layout is self._layout or (self._layout is not None and are_alike(layout, self._layout))

    def _flush(self) -> Engine:
        """The engine, with the queue learned. Batches change no result, and a call costs more than a row."""
        if self._queued and self._layout:
            rows, self._queued = as_matrix(self._queued), []
            self._engine.learn_rows(self._layout, rows, self._key)
        return self._engine

    def _map(self) -> MapView | None:
        self._flush()
        return self._learned

    def _learn_alone(self, layout: Layout, values: "array[float]") -> None:
        """It may begin the map, or change its features."""
        if learned := self._map():
            may_turn_complex = layout.count == learned.layout.count and learned.readings_learned < SETTLED
            if not (
                may_turn_complex and layout.is_complex and in_order(layout).names == in_order(learned.layout).names
            ):
                conform(values, layout, learned.layout)  # a caller's wrong layout is a mistake, and not another kind
        (outcome,) = self._engine.process([Reading(layout, values, None, self._key, None, Line(0))]).outcomes
        self._note_map()
        if isinstance(outcome, Rejected):
            raise outcome

    def _locate(self, X: Table) -> Placements:
        names, rows = _split(X)
        if learned := self._map():
            return learned.locate(_matrix(names, rows, learned.layout), self._key)
        # Nothing is learned yet, so every reading is as a blank one.
        return OnlineMap(self.settings.model_copy(update={"window": None}), 1, False).locate(
            np.full((len(rows), 1), math.nan)
        )


def _matrix(names: tuple[str, ...] | None, rows: Any, layout: Layout) -> NDArray[np.float64]:
    is_plain = isinstance(rows, np.ndarray) and rows.dtype.kind in "fiub" and not layout.is_complex
    if is_plain and are_alike(given := Layout.shared(rows.shape[1], names, False), layout) and _are_readings(rows):
        return np.ascontiguousarray(rows if given is layout else rows[:, origins(given, layout)], np.float64)
    if not len(rows):
        return np.empty((0, layout.width))
    return as_matrix([_conform(*_read(_named(names, row)), layout) for row in rows])


def _are_readings(rows: NDArray[Any]) -> bool:
    """No value is infinite, and each row has a known one. Other tables go row by row, which finds the cause."""
    finite = np.isfinite(rows)
    return bool(finite.all() or (finite.any(axis=1).all() and not np.isinf(rows).any()))


def _conform(layout: Layout, values: "array[float]", wanted: Layout) -> "array[float]":
    return values if layout is wanted else conform(values, layout, wanted)


def _split(X: Any) -> tuple[tuple[str, ...] | None, Any]:
    """A table's column names, if it has them, and its rows."""
    names = _names(tuple(X.columns)) if hasattr(X, "columns") else None
    rows = np.asarray(X) if hasattr(X, "__array__") else list(X)
    if isinstance(rows, np.ndarray) and rows.ndim != 2:
        raise ValueError(f"a table has rows and columns, and this has the shape {rows.shape}")
    return names, rows


def _named(names: tuple[str, ...] | None, row: Any) -> Any:
    return row if names is None else dict(zip(names, row.tolist(), strict=True))


@lru_cache(maxsize=256)
def _names(keys: tuple[Hashable, ...]) -> tuple[str, ...]:
    return tuple(map(str, keys))


def _is_finite(value: str | float | complex) -> bool:
    number = number_in(value) if isinstance(value, str) else value
    return number is not None and cmath.isfinite(number)


def _read(x: Any) -> "tuple[Layout, array[float]]":
    names = None
    if isinstance(x, np.ndarray):
        values = x.tolist()
    elif hasattr(x, "keys"):
        x = x if type(x) is dict else dict(x)
        names, values = _names(tuple(x)), list(x.values())
    else:
        values = list(x)
    if len(values) <= MAX_FEATURES and (cells := finite_cells(values)):
        return Layout.shared(len(values), names, False), cells
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    values = [None if isinstance(value, float | complex) and value != value else value for value in values]
    if bad := [value for value in values if isinstance(value, str | float | complex) and not _is_finite(value)]:
        raise ValueError(f"{bad[0]!r} is not a finite number; give None for an unknown value")
    return read_features(dict(zip(names, values, strict=True)) if names else values)
