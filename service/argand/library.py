"""`StreamMap`: the map that the service runs, with River's verbs."""

import math
import sys
from array import array
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from argand.engine.checkpoint import Checkpoint, CheckpointError
from argand.engine.engine import WHOLE_TOPIC, Engine
from argand.engine.layout import conform
from argand.engine.mapper import Mapper, as_matrix
from argand.engine.profiles import Profile, profiles
from argand.model.online_map import OnlineMap, Placements
from argand.model.settings import MAX_FEATURES, ModelSettings
from argand.readings.features import read_features
from argand.readings.reading import Layout, Line, Reading, Rejected
from argand.storage import read_checkpoint, write_checkpoint

Features = Mapping[Any, Any] | ArrayLike
Table = Iterable[Features]

MAX_QUEUED = 256
_KEYLESS = Reading(Layout(0, None, False), array("d"), None, None, None, Line(0))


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
        self._mapper = Mapper(self.settings)
        self._queued: list[array[float]] = []
        # River's pipelines silently skip a last step that is not one of its transformers.
        if river := sys.modules.get("river.base"):
            river.MiniBatchTransformer.register(type(self))

    def __repr__(self) -> str:
        return f"StreamMap({', '.join(f'{name}={value!r}' for name, value in self.settings)})"

    def learn_one(self, x: Features) -> None:
        layout, values = _read(x)
        if self._mapper.is_settled:
            self._queued.append(self._conform(layout, values))
            if len(self._queued) == MAX_QUEUED:
                self._current()
        else:
            self._learn_while_electing(layout, values)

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
        learned = 0
        while not self._mapper.is_settled and learned < len(rows):
            self._learn_while_electing(*_read(_named(names, rows[learned])))
            learned += 1
        if learned < len(rows):
            self._current()
            self._learn(self._matrix(names, rows[learned:]))

    def transform_many(self, X: Table) -> NDArray[np.float64]:
        """A row of (re, im) for each reading."""
        placed = self._locate(X)
        return np.column_stack([placed.re, placed.im])

    def predict_many(self, X: Table) -> NDArray[np.int64]:
        """Each reading's cluster, or −1 for none."""
        return self._locate(X).cluster

    def score_many(self, X: Table) -> NDArray[np.float64]:
        names, rows = _split(X)
        if not self._mapper.id or (slot := self._current().machines.slots.get(None)) is None:
            return np.zeros(len(rows))
        return self._current().machines.watch.score(self._matrix(names, rows), slot)

    @property
    def clusters(self) -> list[Profile]:
        return profiles(self._current()) if self._mapper.id else []

    def clone(self, new_params: Mapping[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """A map with the same settings. It has learned nothing, unless `include_attributes` is set."""
        clone = type(self)(**self.settings.model_dump() | dict(new_params or {}))
        if include_attributes and self._mapper.id:
            clone._mapper = Mapper.restore(clone.settings, self._current().save())
        return clone

    def save(self, path: str | PathLike[str]) -> None:
        """Write a checkpoint atomically, in the format of `argand map --checkpoint`."""
        maps = {WHOLE_TOPIC: self._current().save()} if self._mapper.id else {}
        write_checkpoint(Path(path), Checkpoint(Engine(self.settings).identity, maps))

    @classmethod
    def load(cls, path: str | PathLike[str], key: str = WHOLE_TOPIC) -> Self:
        """Open a checkpoint with the settings that made it, or raise `CheckpointError`.

        Where it has a map for each key, `key` says which.
        """
        checkpoint = read_checkpoint(Path(path))
        model = cls(**{name: value for name, value in checkpoint.settings.items() if name != "map_per"})
        if key in checkpoint.maps:
            model._mapper = Mapper.restore(model.settings, checkpoint.maps[key])
        elif checkpoint.maps:
            raise CheckpointError(f"it has no map for the key {key!r}; its keys include {list(checkpoint.maps)[:5]}")
        return model

    def _current(self) -> Mapper:
        """The map, once it has learned what is queued. Batches change no result, and a call costs more than a row."""
        if self._queued:
            rows, self._queued = as_matrix(self._queued), []
            self._learn(rows)
        return self._mapper

    def _learn(self, rows: NDArray[np.float64]) -> None:
        """The whole stream counts as one machine, with no key."""
        self._mapper.model.step(rows)
        machines = self._mapper.machines
        machines.observe([_KEYLESS] * len(rows), rows, max_machines=len(machines.slots) + 1)
        machines.unsent.clear()

    def _learn_while_electing(self, layout: Layout, values: "array[float]") -> None:
        if self._mapper.id and not (layout.is_complex and layout.count == self._mapper.layout.count):
            self._conform(layout, values)  # a caller's wrong layout is a mistake to raise, not a vote
        (outcome,) = self._mapper.map([Reading(layout, values, None, None, None, Line(0))])
        if isinstance(outcome, Rejected):
            raise outcome

    def _locate(self, X: Table) -> Placements:
        names, rows = _split(X)
        if not self._mapper.id:  # nothing is learned yet, so every reading is as a blank one
            return OnlineMap(self.settings, 1, False).locate(np.full((len(rows), 1), math.nan))
        return self._current().model.locate(self._matrix(names, rows))

    def _matrix(self, names: tuple[str, ...] | None, rows: Any) -> NDArray[np.float64]:
        layout = self._mapper.layout
        is_plain = isinstance(rows, np.ndarray) and rows.dtype.kind in "fiub" and not layout.is_complex
        if is_plain and names == layout.names and rows.shape[1] == layout.count and not np.isinf(rows).any():
            return np.ascontiguousarray(rows, np.float64)
        if not len(rows):
            return np.empty((0, layout.count * (1 + layout.is_complex)))
        return as_matrix([self._conform(*_read(_named(names, row))) for row in rows])

    def _conform(self, layout: Layout, values: "array[float]") -> "array[float]":
        return values if layout is self._mapper.layout else conform(values, layout, self._mapper.layout)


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


def _read(x: Any) -> "tuple[Layout, array[float]]":
    names = None
    if isinstance(x, np.ndarray):
        values = x.tolist()
    elif hasattr(x, "keys"):
        x = x if type(x) is dict else dict(x)
        names, values = _names(tuple(x)), list(x.values())
    else:
        values = list(x)
    try:
        if 0 < len(values) <= MAX_FEATURES and isinstance(total := sum(values), float | int) and math.isfinite(total):
            return Layout.shared(len(values), names, False), array("d", values)
    except (TypeError, OverflowError):
        pass
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    values = [None if isinstance(value, float | complex) and value != value else value for value in values]
    return read_features(dict(zip(names, values, strict=True)) if names else values)
